// One view of a workflow document.
import type { WorkflowDocument } from "./document";
import { showMessage } from "./host";
import type { Shared, Widget } from "./jupyter";

export const documentsByTab = new WeakMap<Widget, WorkflowDocument>();

export function createTab(shared: Shared, workflow: WorkflowDocument): Widget {
  class Tab extends shared["@jupyterlab/docregistry"].DocumentWidget {
    override async close() {
      if (await workflow.confirmClose(this)) super.close();
    }
  }
  const content = new shared["@lumino/widgets"].Widget();
  content.addClass("nt-host");
  const tab = new Tab({ content, context: workflow.context });
  tab.toolbar.hide();

  const { connection } = workflow;
  let unmount: (() => void) | undefined;
  // Once the editor is mounted, its own banner shows a disconnection.
  const render = () => {
    if (connection.editor) unmount ??= connection.editor.mount(content.node);
    else if (connection.disconnection) showMessage(content.node, connection.disconnection);
  };
  render();
  connection.listeners.add(render);
  workflow.tabs.add(tab);
  documentsByTab.set(tab, workflow);
  tab.disposed.connect(() => {
    connection.listeners.delete(render);
    workflow.removeTab(tab);
    unmount?.();
  });
  return tab;
}
