// JupyterLab's document operations on a workflow file. The kernel is the only writer of the file, so each operation
// of the context that would write or load text is replaced by a request to the kernel.
import type { DocumentRow, RunRow } from "../widgets/editor/rows";
import type { Mirror, Reply } from "../widgets/mirror";
import { getFileName, KernelConnection, REQUEST_TIMEOUT_MS } from "./connection";
import type { App, Context, FileChange, FileModel, Shared, Widget } from "./jupyter";
import { waitUntil, withTimeout } from "./timeouts";

export const FACTORY = "Workflow editor";
export const SUFFIX = ".workflow.json";
const CLOSE_TIMEOUT_MS = 10_000;
const RENDER_TIMEOUT_MS = 500;
const WRITABLE_POLL_INTERVAL_MS = 2000;
const REJECTED_TEXT = "A field holds text that was not applied, and closing the tab discards it.";
const NO_COPY = "The file no longer exists, and the kernel that held the graph has stopped.";
const ACTIVE_RUN = "A run is in progress, and closing the tab stops it.";

export class WorkflowDocument {
  readonly connection: KernelConnection;
  readonly tabs = new Set<Widget>();
  private isCloseConfirmed = false;
  /** The views that wait for `pendingClose`. */
  private closingTabs = new Set<Widget>();
  private pendingClose?: Promise<boolean>;
  private lastFlush: Promise<unknown> = Promise.resolve();
  /** Updates the tab's tooltip. The context's model has no content to load. */
  private refreshMetadata: () => Promise<void>;

  constructor(
    private shared: Shared,
    private app: App,
    readonly context: Context,
  ) {
    this.connection = new KernelConnection(shared, app, context);
    const observeEditor = () => {
      if (!this.mirror) return;
      this.connection.listeners.delete(observeEditor);
      this.observeMirror(this.mirror);
    };
    this.connection.listeners.add(observeEditor);

    const download = context.download.bind(context);
    this.refreshMetadata = context.revert.bind(context);
    context.save = () => this.reportFailure("save", () => this.save());
    context.saveAs = () => this.reportFailure("save a copy of", () => this.saveAs());
    context.revert = () => this.reportFailure("reload", () => this.reload());
    context.download = () => this.reportFailure("download", () => this.flush().then(download));
    // Disables JupyterLab's autosave, which would commit half-typed text. The context reads `canSave` for its
    // first checkpoint, and initializes its session after that.
    void context.sessionContext.ready.then(() => Object.defineProperty(context, "canSave", { value: false }));
    const { fileChanged } = app.serviceManager.contents;
    const onFileChanged = (_: unknown, { type, oldValue }: FileChange) => {
      if (type === "delete" && oldValue?.path === context.path) this.isCloseConfirmed = true;
    };
    fileChanged.connect(onFileChanged);
    const timer = setInterval(() => this.refreshWritable().catch(console.warn), WRITABLE_POLL_INTERVAL_MS);
    context.disposed.connect(() => {
      clearInterval(timer);
      fileChanged.disconnect(onFileChanged);
      this.connection.close(this.lastFlush);
    });
  }

  /** Views that close together, as with Close All Tabs, share one confirmation. */
  confirmClose(tab: Widget): Promise<boolean> {
    this.closingTabs.add(tab);
    this.pendingClose ??= this.confirmClosingTabs().finally(() => {
      this.closingTabs.clear();
      this.pendingClose = undefined;
    });
    return this.pendingClose;
  }

  /** Saves, and asks the user if closing the last views would leave edits out of the file or stop a run. */
  private async confirmClosingTabs(): Promise<boolean> {
    const { mirror } = this;
    if (!mirror) return true;
    const error = await this.getFlushError(mirror);
    if ([...this.tabs].some((tab) => !this.closingTabs.has(tab))) return true;
    const problem = (await this.getMissingFileError(mirror)) ?? error ?? (await this.getRejectedTextError(mirror));
    const title = `${this.name} is ${problem ? "not saved" : "running"}`;
    const body = [problem, this.isRunning && ACTIVE_RUN].filter(Boolean).join(" ");
    this.isCloseConfirmed = !body || (await this.confirm(title, body, "Close"));
    return this.isCloseConfirmed;
  }

  /** Call before the view is unmounted. The document manager can dispose a tab without `confirmClose`. */
  removeTab(tab: Widget): void {
    this.tabs.delete(tab);
    if (this.isCloseConfirmed || !this.mirror || !this.isDirty) return;
    const flush = this.getFlushError(this.mirror);
    this.lastFlush = flush;
    if (this.tabs.size) return;
    const { showErrorMessage } = this.shared["@jupyterlab/apputils"];
    void flush.then((error) => {
      if (error) void showErrorMessage(`${this.name} is not saved`, error);
    });
  }

  private get name(): string {
    return getFileName(this.context.path);
  }

  private get mirror(): Mirror | undefined {
    return this.connection.editor?.mirror;
  }

  private get row(): DocumentRow | undefined {
    return this.mirror?.table<DocumentRow>("state").get("document");
  }

  private get isDirty(): boolean {
    return !!this.mirror?.hasUncommittedText || (this.row?.save ?? "saved") !== "saved";
  }

  private get isRunning(): boolean {
    return !!this.mirror?.connected && this.mirror.table<RunRow>("state").get("run")?.status === "running";
  }

  /** JupyterLab refuses Save while its cached `writable` is false, and only a load or a save updates that. */
  private async refreshWritable(): Promise<void> {
    if (this.context.contentsModel?.writable !== false || ![...this.tabs].some((tab) => tab.isVisible)) return;
    if ((await this.findFile(this.context.path))?.writable) await this.refreshMetadata();
  }

  private observeMirror(mirror: Mirror): void {
    // A move to another directory keeps the name, but adds a notice.
    const getMoveKey = () => `${this.row?.name} ${this.row?.notices.at(-1)}`;
    let moveKey = getMoveKey();
    const update = () => {
      if (!this.tabs.size) return;
      this.context.model.dirty = this.isDirty;
      if (moveKey !== getMoveKey()) this.followExternalMove().catch(console.warn);
      moveKey = getMoveKey();
    };
    mirror.subscribe(update);
    update();
  }

  /** The kernel follows a file that is moved outside JupyterLab, which JupyterLab does not detect. */
  private async followExternalMove(): Promise<void> {
    const { path, localPath } = this.context;
    const newPath = await this.connection.call("find_moved_tab", localPath);
    const newValue = newPath && (await this.findFile(newPath));
    if (!newValue || path !== this.context.path) return;
    this.app.serviceManager.contents.fileChanged.emit({ type: "rename", oldValue: { path }, newValue });
  }

  private async save(): Promise<void> {
    this.context.saveState.emit("started");
    try {
      if (!this.connection.kernel && !(await this.findFile(this.context.path))) {
        // Only a kernel that still holds the graph, as after a dropped websocket, can recreate the file.
        await this.connection.connect().catch((error) => {
          throw this.mirror ? new Error(`${NO_COPY} Restore the file, then click Retry.`) : error;
        });
      }
      await this.flush().catch(async (error) => {
        if (await this.findFile(this.context.path)) throw error;
        await this.request((mirror) => mirror.request("keep_mine")); // Saving recreates a deleted file.
      });
      if (await this.findFile(this.context.path)) await this.refreshMetadata();
      this.context.saveState.emit("completed");
    } catch (error) {
      this.context.saveState.emit("failed");
      throw error;
    }
  }

  /** Makes the file hold what the tab shows. */
  private async flush(): Promise<void> {
    if (!this.connection.kernel && !this.isDirty) return;
    try {
      await this.request((mirror) => mirror.save());
    } finally {
      if (this.connection.kernel) await this.followExternalMove().catch(console.warn);
    }
  }

  private async saveAs(): Promise<boolean> {
    const { InputDialog } = this.shared["@jupyterlab/apputils"];
    const { localPath } = this.context;
    const selectionRange = localPath.replace(/(\.workflow)?\.json$/, "").length;
    const input = await InputDialog.getText({
      title: "Save Workflow As…",
      text: localPath,
      selectionRange,
      okLabel: "Save",
    });
    const text = input.button.accept && input.value;
    if (!text) return false;
    const normalizedPath = normalizeFilePath(text);
    const path = normalizedPath.endsWith(".json") ? normalizedPath : `${normalizedPath}${SUFFIX}`;
    if ([normalizedPath, path].includes(localPath)) return this.save().then(() => true);
    const existing = await this.findFile(path);
    if (existing?.type === "directory") throw new Error(`${path} is a directory.`);
    if (existing && !(await this.confirm("Replace the file?", `${path} already exists.`, "Overwrite"))) return false;
    const runWarning = "A run is in progress. The copy opens with a new kernel, which stops the run.";
    if (this.isRunning && !(await this.confirm(`${this.name} is running`, runWarning, "Save"))) return false;
    await this.connection.connect();
    // This commits typed text. The copy must be written even if the tab's own file cannot be.
    if (this.mirror) await this.getFlushError(this.mirror);
    await this.connection.call("save_tab_copy", path);
    const [tab] = this.tabs;
    await this.app.commands.execute("docmanager:open", { path, factory: FACTORY, options: { ref: tab?.id } });
    this.isCloseConfirmed = true;
    for (const oldTab of [...this.tabs]) oldTab.dispose();
    return true;
  }

  private async reload(): Promise<void> {
    await this.request((mirror) => mirror.request("reload"));
    await this.refreshMetadata();
  }

  private async request(send: (mirror: Mirror) => Promise<Reply>): Promise<void> {
    await this.connection.connect();
    const { error } = await withTimeout(send(this.mirror as Mirror), REQUEST_TIMEOUT_MS);
    if (error) throw new Error(error);
  }

  /** Saves without starting a kernel. Returns why edits are not in the file, which names their draft if one exists. */
  private async getFlushError(mirror: Mirror): Promise<string | undefined> {
    const { error } = await withTimeout(mirror.save(), CLOSE_TIMEOUT_MS).catch(({ message }) => ({ error: message }));
    if (!error || (!mirror.connected && !this.isDirty)) return undefined;
    return this.row?.saveDetail || `The latest edits could not be written. ${error}`;
  }

  /** Without a kernel, `getFlushError` cannot detect a deleted file. */
  private async getMissingFileError(mirror: Mirror): Promise<string | undefined> {
    if (mirror.connected) return undefined;
    // An unreachable server must not prevent closing.
    const exists = await withTimeout(this.findFile(this.context.path), CLOSE_TIMEOUT_MS).catch(() => true);
    if (exists) return undefined;
    return [NO_COPY, this.row?.saveDetail, "Closing the tab discards the displayed graph."].filter(Boolean).join(" ");
  }

  private async getRejectedTextError(mirror: Mirror): Promise<string | undefined> {
    // Accepted text stays registered until React has rendered the reply.
    const isCommitted = await waitUntil(async () => !mirror.hasUncommittedText, RENDER_TIMEOUT_MS);
    return isCommitted ? undefined : REJECTED_TEXT;
  }

  private async findFile(path: string): Promise<FileModel | undefined> {
    try {
      return await this.app.serviceManager.contents.get(path, { content: false });
    } catch (error) {
      if ((error as { response?: Response }).response?.status === 404) return undefined;
      throw error;
    }
  }

  private async confirm(title: string, body: string, label: string): Promise<boolean> {
    const { Dialog, showDialog } = this.shared["@jupyterlab/apputils"];
    const buttons = [Dialog.cancelButton(), Dialog.warnButton({ label })];
    return (await showDialog({ title, body, buttons })).button.accept;
  }

  private async reportFailure<Result>(verb: string, operation: () => Promise<Result>): Promise<Result> {
    try {
      return await operation();
    } catch (error) {
      const { showErrorMessage } = this.shared["@jupyterlab/apputils"];
      void showErrorMessage(`Cannot ${verb} ${this.name}`, (error as Error).message);
      throw error;
    }
  }
}

/** Removes empty and "." segments, so that the result can be compared with a path of JupyterLab. */
function normalizeFilePath(path: string): string {
  const segments = path.split("/");
  if (segments.includes("..")) throw new Error(`The path must not contain "..": ${path}`);
  if (["", "."].includes(getFileName(path))) throw new Error(`The path must end in a file name: ${path}`);
  return segments.filter((segment) => segment && segment !== ".").join("/");
}
