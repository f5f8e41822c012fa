// Shows one of the kernel's widgets outside a notebook's output, by speaking the widget protocol on its comm.
import { importBundle } from "../widgets/bundles";
import type { Bundle } from "../widgets/index";
import { type Disconnection, Mirror, type Model } from "../widgets/mirror";
import type { Kernel, Message, Shared } from "./jupyter";

type Listener = (message?: unknown) => void;
type Messages = Shared["@jupyterlab/services"]["KernelMessage"];

class RemoteModel {
  private state: Record<string, unknown> = {};
  private listeners = new Map<string, Listener>();

  constructor(
    private kernel: Kernel,
    private messages: Messages,
    private id: string,
  ) {
    kernel.iopubMessage.connect(this.receive);
  }

  private receive = (_: unknown, { header, content }: Message) => {
    if (header.msg_type !== "comm_msg" || content.comm_id !== this.id) return;
    if (content.data?.method === "custom") return this.listeners.get("msg:custom")?.(content.data.content);
    Object.assign(this.state, content.data?.state);
    for (const name of Object.keys(content.data?.state ?? {})) this.listeners.get(`change:${name}`)?.();
  };

  private post(data: object, buffers: ArrayBuffer[] = []) {
    const envelope = { msgType: "comm_msg", channel: "shell", session: this.kernel.clientId, buffers };
    this.kernel.sendShellMessage(this.messages.createMessage({ ...envelope, content: { comm_id: this.id, data } }));
  }

  load(): Promise<this> {
    return new Promise((resolve) => {
      this.on("change:_esm", () => resolve(this));
      this.post({ method: "request_state" });
    });
  }

  get = (name: string) => this.state[name] as string;
  on = (event: string, listener: Listener) => void this.listeners.set(event, listener);
  send = (content: unknown, _?: unknown, buffers?: ArrayBuffer[]) => this.post({ method: "custom", content }, buffers);
  close = () => this.kernel.iopubMessage.disconnect(this.receive);
}

/** The text that a Python expression gives. It leaves no trace in the notebook. */
export async function evaluate(kernel: Kernel, expression: string): Promise<string> {
  const request = { code: "", silent: true, user_expressions: { it: `(${expression}).encode().hex()` } };
  const answer = (await kernel.requestExecute(request).done).content.user_expressions?.it;
  if (answer?.status !== "ok") throw new Error(answer?.evalue ?? "The kernel did not answer.");
  const bytes = (answer.data?.["text/plain"]?.match(/[0-9a-f]{2}/g) ?? []).map((pair) => Number.parseInt(pair, 16));
  return new TextDecoder().decode(new Uint8Array(bytes));
}

export const LAB_MODULE = '__import__("importlib").import_module("nodetool_jupyter.api.lab")';

/** Calls a function of nodetool_jupyter/api/lab.py. */
export function callKernel(kernel: Kernel, name: string, ...args: string[]): Promise<string> {
  return evaluate(kernel, `${LAB_MODULE}.${name}(*${JSON.stringify(args)})`);
}

/** A widget of a kernel with any number of views. The views outlive a change of kernel. */
export class RemoteWidget {
  readonly mirror: Mirror;

  constructor(
    private model: RemoteModel,
    private bundle: Bundle,
  ) {
    this.mirror = new Mirror(model as unknown as Model);
    this.mirror.greet();
  }

  replaceModel(model: RemoteModel): void {
    this.model.close();
    this.model = model;
    this.mirror.replaceModel(model as unknown as Model);
  }

  /** Returns the function that unmounts the view. */
  mount(element: HTMLElement): () => void {
    element.replaceChildren();
    return this.bundle.mount(this.model.get("_kind") as "editor" | "chat", this.mirror, element);
  }
}

export type LoadedWidget = [RemoteModel, Bundle];

export async function loadWidget(shared: Shared, kernel: Kernel, id: string): Promise<LoadedWidget> {
  const messages = shared["@jupyterlab/services"].KernelMessage;
  const model = await new RemoteModel(kernel, messages, id).load();
  const bundle = await importBundle(model.get("_bundle"), async () => {
    const source = await new RemoteModel(kernel, messages, model.get("_bundle")).load();
    source.close();
    return source;
  });
  return [model, bundle];
}

/** Replaces the content of `element`. It needs no widget bundle, so it works without a kernel. */
export function showMessage(element: HTMLElement, { message, action }: Disconnection): void {
  const style = "padding: 12px; color: var(--jp-ui-font-color2); font-size: 13px; white-space: pre-wrap";
  element.replaceChildren(Object.assign(document.createElement("div"), { textContent: message, style }));
  if (!action) return;
  const button = { textContent: action.label, onclick: action.run, className: "jp-mod-styled jp-mod-accept" };
  element.append(Object.assign(document.createElement("button"), button, { style: "margin-left: 12px" }));
}
