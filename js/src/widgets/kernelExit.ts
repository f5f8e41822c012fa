// Detects the end of a kernel process through a JupyterLab kernel connection.

export interface Signal<Value = unknown> {
  connect(slot: (sender: unknown, value: Value) => void): void;
  disconnect(slot: (sender: unknown, value: Value) => void): void;
}

export interface KernelSignals {
  disposed: Signal;
  statusChanged: Signal<string>;
  iopubMessage: Signal<{ header: { msg_type: string }; content: { restart?: boolean } }>;
}

/** After "restart", which includes a crash, the server starts a new process under the same kernel id. */
export type KernelExit = "restart" | "shutdown";

const exits = new WeakMap<KernelSignals, Promise<KernelExit>>();

/** Resolves when the kernel's current process ends. All callers share one set of listeners. */
export function waitForKernelExit(kernel: KernelSignals): Promise<KernelExit> {
  const known = exits.get(kernel);
  if (known) return known;
  const { promise, resolve } = Promise.withResolvers<KernelExit>();
  const finish = (exit: KernelExit) => {
    exits.delete(kernel);
    kernel.disposed.disconnect(onDisposed);
    kernel.statusChanged.disconnect(onStatus);
    kernel.iopubMessage.disconnect(onMessage);
    resolve(exit);
  };
  const onDisposed = () => finish("shutdown");
  const onStatus = (_: unknown, status: string) => {
    if (status === "restarting" || status === "autorestarting") finish("restart");
  };
  // When another client restarts or shuts down the kernel, this message is the only immediate notice.
  const onMessage: Parameters<KernelSignals["iopubMessage"]["connect"]>[0] = (_, { header, content }) => {
    if (header.msg_type === "shutdown_reply") finish(content.restart ? "restart" : "shutdown");
  };
  kernel.disposed.connect(onDisposed);
  kernel.statusChanged.connect(onStatus);
  kernel.iopubMessage.connect(onMessage);
  exits.set(kernel, promise);
  return promise;
}
