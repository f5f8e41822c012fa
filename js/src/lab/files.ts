// Registers workflow files, and their editor tab, with JupyterLab.
import { FACTORY, SUFFIX, WorkflowDocument } from "./document";
import type { App, Context, Restorer, Shared } from "./jupyter";
import { createTab } from "./tab";

const FILE_TYPE = "nodetool-workflow";

export function registerWorkflowFiles(shared: Shared, app: App, icon: unknown, restorer?: Restorer): void {
  const tracker = new shared["@jupyterlab/apputils"].WidgetTracker({ namespace: "nodetool-jupyter" });
  restorer?.restore(tracker, {
    command: "docmanager:open",
    args: ({ context }: { context: Context }) => ({ path: context.path, factory: FACTORY }),
    name: ({ context }: { context: Context }) => context.path,
  });
  const { ABCWidgetFactory, TextModelFactory } = shared["@jupyterlab/docregistry"];

  // With a model type of its own, the tab shares no context with a text editor on the same file.
  class ModelFactory extends TextModelFactory {
    get name() {
      return FILE_TYPE;
    }
    /** JupyterLab loads no content for a null format, so it holds no text that could become stale. */
    get fileFormat() {
      return null;
    }
  }

  const documents = new WeakMap<Context, WorkflowDocument>();
  class TabFactory extends ABCWidgetFactory {
    createNewWidget(context: Context) {
      const workflow = documents.get(context) ?? new WorkflowDocument(shared, app, context);
      documents.set(context, workflow);
      const tab = createTab(shared, workflow);
      tab.title.icon = icon;
      tracker.add(tab);
      context.pathChanged.connect(() => tab.isDisposed || tracker.save(tab));
      return tab;
    }
  }

  app.docRegistry.addFileType({
    name: FILE_TYPE,
    displayName: "Workflow",
    extensions: [SUFFIX],
    mimeTypes: ["application/json"],
    icon,
  });
  app.docRegistry.addModelFactory(new ModelFactory(false));
  // `readOnly` only disables JupyterLab's "Save your work" dialog, which `WorkflowDocument.confirmClose` replaces.
  const fileTypes = [FILE_TYPE];
  app.docRegistry.addWidgetFactory(
    new TabFactory({ name: FACTORY, modelName: FILE_TYPE, fileTypes, defaultFor: fileTypes, readOnly: true }),
  );
}

export async function createWorkflow(app: App, folder: string): Promise<unknown> {
  const { contents } = app.serviceManager;
  const taken = new Set((await contents.get(folder, { content: true })).content.map(({ name }) => name));
  let name = `Untitled${SUFFIX}`;
  for (let number = 1; taken.has(name); number++) name = `Untitled${number}${SUFFIX}`;
  const path = folder ? `${folder}/${name}` : name;
  const content = `${JSON.stringify({ graph: { nodes: [], edges: [] } }, null, 2)}\n`;
  await contents.save(path, { type: "file", format: "text", content });
  return app.commands.execute("docmanager:open", { path, factory: FACTORY });
}
