// The side panel with the chat of the active workflow tab or notebook.
import { waitForKernelExit } from "../widgets/kernelExit";
import { NO_KERNEL } from "../widgets/mirror";
import type { KernelConnection } from "./connection";
import { evaluate, LAB_MODULE, type LoadedWidget, loadWidget, RemoteWidget, showMessage } from "./host";
import type { App, Kernel, Notebooks, Shared } from "./jupyter";
import { documentsByTab } from "./tab";

// A notebook that does not use the package is not made to import it.
const GET_CHAT = `${LAB_MODULE}.get_chat() if "nodetool_jupyter" in __import__("sys").modules else ""`;
const NO_WORKFLOW = "Open or display a workflow in a notebook, and its agent appears here.";

interface Chat {
  id: string;
  widget: RemoteWidget;
  element: HTMLElement;
}

export function addChat(shared: Shared, app: App, notebooks: Notebooks, icon: unknown): void {
  const panel = new shared["@lumino/widgets"].Widget();
  const heading = document.createElement("div");
  Object.assign(panel, { id: "nodetool-jupyter-chat", onAfterShow: bind });
  Object.assign(panel.title, { icon, caption: "Workflow agent" });
  panel.node.style.cssText =
    "display: grid; grid-template: auto minmax(0, 1fr) / minmax(0, 1fr); min-width: 300px; background: var(--jp-layout-color1)";
  app.shell.add(panel, "right", { rank: 200 });

  // By tab or notebook. A chat keeps the message being typed while another is shown, and across kernels.
  const chats = new WeakMap<object, Chat>();
  let observedConnection: KernelConnection | undefined;
  let latestCall = 0;

  async function bind() {
    if (!panel.isVisible) return;
    const call = ++latestCall;
    const tab = app.shell.currentWidget;
    const connection = (tab && documentsByTab.get(tab)?.connection) ?? undefined;
    observedConnection?.listeners.delete(bind);
    observedConnection = connection;
    connection?.listeners.add(bind);
    const owner = connection ?? notebooks.currentWidget;
    const kernel = connection ? connection.kernel : notebooks.currentWidget?.sessionContext.session?.kernel;
    const [id = "", ...name] = (kernel ? await evaluate(kernel, GET_CHAT).catch(() => "") : "").split(" ");
    if (call !== latestCall) return;
    if (!id || !kernel || !owner) {
      showMessage(heading, { message: connection?.disconnection?.message ?? NO_WORKFLOW });
      return panel.node.replaceChildren(heading);
    }
    let chat = chats.get(owner);
    if (chat?.id !== id || !chat.widget.mirror.connected) {
      const loaded = await loadWidget(shared, kernel, id);
      if (call !== latestCall) return loaded[0].close();
      chat = attachChat(chat, id, loaded, kernel);
      chats.set(owner, chat);
    }
    showMessage(heading, { message: name.join(" ") });
    if (!chat.element.isConnected) panel.node.replaceChildren(heading, chat.element);
  }
  app.shell.currentChanged?.connect(bind);
  shared["@jupyterlab/notebook"].NotebookActions.executed.connect(bind);
}

function attachChat(existing: Chat | undefined, id: string, [model, bundle]: LoadedWidget, kernel: Kernel): Chat {
  const element = existing?.element ?? Object.assign(document.createElement("div"), { className: "nt-host" });
  const widget = existing?.widget ?? new RemoteWidget(model, bundle);
  if (existing) widget.replaceModel(model);
  else widget.mount(element);
  void waitForKernelExit(kernel).then(() => widget.mirror.setDisconnection(NO_KERNEL));
  return { id, widget, element };
}
