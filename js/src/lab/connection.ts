// The kernel of a workflow file. All views of the file share it, and it outlives a page reload.
import { type KernelExit, waitForKernelExit } from "../widgets/kernelExit";
import type { Disconnection } from "../widgets/mirror";
import { callKernel, loadWidget, RemoteWidget } from "./host";
import type { App, Context, Kernel, Session, SessionModel, Shared } from "./jupyter";
import { waitUntil, withTimeout } from "./timeouts";

const START_TIMEOUT_MS = 60_000;
const RESTART_TIMEOUT_MS = 20_000;
const INFO_TIMEOUT_MS = 1000;
export const REQUEST_TIMEOUT_MS = 20_000;

type Loss = KernelExit | "network";

// Under the file's own path, the context would connect to the session too, and close each comm that it does not know.
const toSessionPath = (path: string) => `${path}.editor`;
const getDirectory = (path: string) => path.slice(0, path.lastIndexOf("/") + 1);
export const getFileName = (path: string) => path.slice(path.lastIndexOf("/") + 1);

/** By path. A tab that is reopened at once must not connect to the kernel that is being shut down. */
const pendingShutdowns = new Map<string, Promise<unknown>>();
/** By session path. The server lists a session before the connection that starts it knows its id. */
const pendingAcquisitions = new Map<string, Promise<unknown>>();
/** Each connection of this page, until it has released its session. */
const connections = new Set<KernelConnection>();

export class KernelConnection {
  /** Set by the first connection. Later ones reuse it, so its views stay mounted. */
  editor?: RemoteWidget;
  disconnection: Disconnection | null = { message: "Starting a kernel…" };
  /** Called when `disconnection` changes, and when the kernel has followed a move. */
  readonly listeners = new Set<() => void>();
  private session?: Session;
  private startDirectory = "";
  /** The connection attempt that is pending or has succeeded. */
  private attempt?: Promise<Kernel>;
  private lastMove: Promise<unknown> = Promise.resolve();
  private exitedKernelId?: string;
  private previousShutdown?: Promise<unknown>;
  private isClosed = false;

  constructor(
    private shared: Shared,
    private app: App,
    private context: Context,
  ) {
    this.previousShutdown = pendingShutdowns.get(context.path);
    connections.add(this);
    context.pathChanged.connect(() => this.followMove());
    this.reconnect();
  }

  get kernel(): Kernel | undefined {
    return (!this.disconnection && this.session?.kernel) || undefined;
  }

  /** Resolves when a kernel has the file open at its current path. Starts a kernel if there is none. */
  async connect(): Promise<Kernel> {
    await this.lastMove;
    return this.attempt ?? this.startAttempt("Starting a kernel…");
  }

  async call(name: string, ...args: string[]): Promise<string> {
    return withTimeout(callKernel(await this.connect(), name, ...args), REQUEST_TIMEOUT_MS);
  }

  /** Shuts the kernel down after `lastRequest`, unless another browser window is connected to it. */
  close(lastRequest: Promise<unknown>): void {
    const { path } = this.context;
    this.isClosed = true;
    const shutdown = Promise.allSettled([lastRequest, this.attempt, this.previousShutdown])
      .then(() => this.releaseSession())
      .catch(console.warn)
      .finally(() => {
        connections.delete(this);
        if (pendingShutdowns.get(path) === shutdown) pendingShutdowns.delete(path);
      });
    pendingShutdowns.set(path, shutdown);
  }

  private async releaseSession(): Promise<void> {
    const { kernel } = this.session ?? {};
    if (!kernel || kernel.isDisposed) return;
    const { KernelAPI } = this.shared["@jupyterlab/services"];
    const model = await KernelAPI.getKernelModel(kernel.id, this.app.serviceManager.serverSettings);
    const ownConnectionCount = kernel.connectionStatus === "connected" ? 1 : 0;
    if ((model?.connections ?? 0) <= ownConnectionCount) await this.session?.shutdown();
    this.session?.dispose();
  }

  /** A failure is shown through `disconnection`. */
  private reconnect = () => void this.connect().catch(() => {});

  private startAttempt(message: string, prepare?: () => Promise<void>): Promise<Kernel> {
    if (this.isClosed) return Promise.reject(new Error("The tab is closed."));
    this.setDisconnection({ message });
    this.attempt = (async () => {
      try {
        await prepare?.();
        return await this.openEditor();
      } catch (error) {
        const name = getFileName(this.context.path);
        this.offerReconnection(`${name} cannot be opened in the workflow editor. ${(error as Error).message}`, "Retry");
        throw error;
      }
    })();
    return this.attempt;
  }

  private offerReconnection(message: string, label: string): void {
    this.attempt = undefined;
    this.setDisconnection({ message, action: { label, run: this.reconnect } });
  }

  private setDisconnection(disconnection: Disconnection | null): void {
    this.disconnection = disconnection;
    this.editor?.mirror.setDisconnection(disconnection);
    this.notifyListeners();
  }

  private notifyListeners(): void {
    for (const listener of [...this.listeners]) listener();
  }

  private async openEditor(): Promise<Kernel> {
    const session = await this.getSession();
    const { kernel } = session;
    if (!kernel) throw new Error("No kernel started.");
    kernel.registerCommTarget("jupyter.widget", () => {}); // JupyterLab closes a comm whose target is unregistered.
    const loss = waitForLoss(kernel);
    const load = async () => {
      let path: string;
      let id: string;
      // If the file is renamed before the kernel replies, `path` can name another file by then.
      do {
        path = this.context.localPath;
        id = await callKernel(kernel, "open_tab", session.path, path);
      } while (path !== this.context.localPath);
      return [await loadWidget(this.shared, kernel, id), await getProcessId(kernel)] as const;
    };
    const failure = loss.then(() => Promise.reject(new Error("The kernel stopped while it opened the file.")));
    const [[model, bundle], processId] = await withTimeout(Promise.race([load(), failure]), START_TIMEOUT_MS);
    if (this.editor) this.editor.replaceModel(model);
    else this.editor = new RemoteWidget(model, bundle);
    void loss.then((kind) => this.recover(kernel, kind, processId));
    void this.renameSession().catch(console.warn);
    this.setDisconnection(null);
    return kernel;
  }

  private async getSession(): Promise<Session> {
    if (this.session?.kernel?.connectionStatus === "connected") return this.session;
    this.session?.dispose();
    await Promise.all([this.app.serviceManager.kernelspecs.ready, this.previousShutdown]);
    const { localPath } = this.context;
    const path = toSessionPath(localPath);
    const acquisition = Promise.allSettled([pendingAcquisitions.get(path)])
      .then(() => this.acquireSession(localPath))
      .finally(() => pendingAcquisitions.get(path) === acquisition && pendingAcquisitions.delete(path));
    pendingAcquisitions.set(path, acquisition);
    return acquisition;
  }

  /** Connects to the session of `localPath`, or starts one. A renamed document's session can still have that path. */
  private async acquireSession(localPath: string): Promise<Session> {
    const { sessions, kernelspecs, serverSettings } = this.app.serviceManager;
    let path = toSessionPath(localPath);
    let models: SessionModel[] = [];
    let model: SessionModel | undefined;
    const isOwned = (id: string) => [...connections].some(({ session }) => session?.id === id);
    // The server lists a session until the process of its kernel has exited.
    await waitUntil(async () => {
      // `sessions.findByPath` reads a cache, which can hold a session that has ended.
      models = await this.shared["@jupyterlab/services"].SessionAPI.listRunning(serverSettings);
      model =
        models.find(({ id }) => id === this.session?.id) ??
        models.find((candidate) => candidate.path === path && !isOwned(candidate.id));
      return !model || model.kernel?.id !== this.exitedKernelId;
    }, RESTART_TIMEOUT_MS);
    // For a path that is in use, the server returns the existing session. `renameSession` removes the random part.
    if (models.some((candidate) => candidate.path === path)) {
      path = toSessionPath(`${localPath}.${Math.random().toString(36).slice(2)}`);
    }
    const name = getFileName(localPath);
    this.startDirectory = getDirectory(localPath);
    this.session = model
      ? sessions.connectTo({ model })
      : await sessions.startNew({ path, name, type: "file", kernel: { name: kernelspecs.specs?.default } });
    return this.session;
  }

  private recover(kernel: Kernel, loss: Loss, processId: string | undefined): void {
    if (this.isClosed) {
      this.setDisconnection({ message: "The kernel stopped." });
    } else if (loss === "shutdown") {
      this.exitedKernelId = kernel.id;
      this.session?.dispose();
      this.offerReconnection("The kernel of this tab was shut down, so it takes no edits.", "Start a new kernel");
    } else if (loss === "restart") {
      const prepare = () => this.waitForRestart(kernel, processId);
      this.startAttempt("The kernel stopped. Starting a new one…", prepare).catch(() => {});
    } else {
      const prepare = () => waitForNetwork(kernel);
      this.startAttempt("The connection to the kernel was lost. Reconnecting…", prepare).catch(() => {});
    }
  }

  /** Discards the session if its kernel does not restart. */
  private async waitForRestart(kernel: Kernel, oldProcessId: string | undefined): Promise<void> {
    // The server restarts a kernel in its first directory, which may not exist after a move.
    const canRestart = this.startDirectory === getDirectory(this.context.localPath);
    const isSettled = async () => kernel.isDisposed || ![undefined, oldProcessId].includes(await getProcessId(kernel));
    if (canRestart && (await waitUntil(isSettled, RESTART_TIMEOUT_MS)) && !kernel.isDisposed) return;
    const { session } = this;
    if (!session) return;
    session.dispose();
    const { SessionAPI } = this.shared["@jupyterlab/services"];
    const tryShutdown = () =>
      withTimeout(
        SessionAPI.shutdownSession(session.id, this.app.serviceManager.serverSettings),
        RESTART_TIMEOUT_MS,
      ).then(
        () => true,
        () => false,
      );
    // The server fails this request while it is restarting the kernel.
    await waitUntil(tryShutdown, RESTART_TIMEOUT_MS);
  }

  private followMove(): void {
    const { attempt } = this;
    if (!attempt) {
      // Frees the old path. Until a file is open, `open_tab` needs the directory in which the kernel started.
      const canRename = this.session?.kernel && this.startDirectory === getDirectory(this.context.localPath);
      if (canRename) this.lastMove = this.lastMove.then(() => this.renameSession()).catch(console.warn);
      return;
    }
    const move = async (kernel: Kernel) => {
      await withTimeout(callKernel(kernel, "move_tab", this.context.localPath), REQUEST_TIMEOUT_MS);
      await this.renameSession();
      this.notifyListeners();
    };
    // An attempt that was pending during the move fails on the old path.
    this.lastMove = this.lastMove.then(() => attempt.then(move, this.reconnect)).catch(console.warn);
  }

  /** A reloaded page finds the session by its path. */
  private async renameSession(): Promise<void> {
    const path = toSessionPath(this.context.localPath);
    if (this.session?.path === path) return;
    await this.session?.setPath(path);
    await this.session?.setName(getFileName(this.context.path));
  }
}

function waitForLoss(kernel: Kernel): Promise<Loss> {
  const network = Promise.withResolvers<Loss>();
  const onStatus = (_: unknown, status: string) => status === "connected" || network.resolve("network");
  kernel.connectionStatusChanged.connect(onStatus);
  const loss = Promise.race([waitForKernelExit(kernel), network.promise]);
  return loss.finally(() => kernel.connectionStatusChanged.disconnect(onStatus));
}

/** JupyterLab reconnects a dropped websocket itself, and ends in "disconnected" when it gives up. */
async function waitForNetwork(kernel: Kernel): Promise<void> {
  await waitUntil(async () => kernel.connectionStatus !== "connecting", START_TIMEOUT_MS);
  if (kernel.connectionStatus !== "connected") throw new Error("The connection to its kernel was lost.");
}

/** Identifies the kernel's process, which the kernel id does not. Undefined if the kernel does not reply. */
async function getProcessId(kernel: Kernel): Promise<string | undefined> {
  const reply = await withTimeout(kernel.requestKernelInfo(), INFO_TIMEOUT_MS).catch(() => undefined);
  return reply?.header.session;
}
