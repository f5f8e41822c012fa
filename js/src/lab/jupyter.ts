// The parts of JupyterLab that the extension uses. Its own packages are not installed: it shares them at run time.
import type { KernelSignals, Signal } from "../widgets/kernelExit";

interface Emitter<Value> extends Signal<Value> {
  emit(value: Value): void;
}

export interface Widget {
  id: string;
  node: HTMLElement;
  title: { label: string; caption: string; icon?: unknown };
  isVisible: boolean;
  isDisposed: boolean;
  disposed: Signal;
  addClass(name: string): void;
  close(): void;
  dispose(): void;
}

export interface Message {
  header: { msg_type: string; session: string };
  content: { restart?: boolean; comm_id?: string; data?: { method: string; state?: object; content?: unknown } };
}

interface Evaluated {
  status: string;
  evalue?: string;
  data?: Record<string, string>;
}

export interface Kernel extends KernelSignals {
  id: string;
  clientId: string;
  isDisposed: boolean;
  connectionStatus: string;
  connectionStatusChanged: Signal<string>;
  iopubMessage: Signal<Message>;
  requestKernelInfo(): Promise<Message | undefined>;
  registerCommTarget(name: string, onOpen: () => void): void;
  requestExecute(content: object): { done: Promise<{ content: { user_expressions?: Record<string, Evaluated> } }> };
  sendShellMessage(message: unknown): void;
}

export interface Session {
  id: string;
  kernel: Kernel | null;
  path: string;
  setPath(path: string): Promise<void>;
  setName(name: string): Promise<void>;
  dispose(): void;
  shutdown(): Promise<void>;
}

export interface SessionModel {
  id: string;
  path: string;
  kernel: { id: string } | null;
}

export interface CellModel {
  type: string;
  mimeType: string;
  sharedModel: { getSource(): string; changed: Signal };
  mimeTypeChanged: Signal;
}

export interface NotebookPanel {
  content: { codeMimetype: string };
  model: { cells: Iterable<CellModel> & { changed: Signal } } | null;
  sessionContext: { session: Session | null };
}

export interface Notebooks {
  currentWidget: NotebookPanel | null;
  widgetAdded: Signal<NotebookPanel>;
}

export interface Languages {
  getLanguage(mimeType: string): Promise<unknown>;
}

export interface Context {
  path: string;
  localPath: string;
  pathChanged: Signal;
  disposed: Signal;
  saveState: Emitter<"started" | "completed" | "failed">;
  model: { dirty: boolean };
  contentsModel: { writable: boolean } | null;
  sessionContext: { ready: Promise<void> };
  save(): Promise<void>;
  saveAs(): Promise<boolean>;
  revert(): Promise<void>;
  download(): Promise<void>;
}

export interface FileModel {
  path: string;
  type: string;
  writable: boolean;
  content: { name: string }[];
}

export interface FileChange {
  type: "new" | "delete" | "rename" | "save";
  oldValue: { path: string } | null;
  newValue: FileModel | null;
}

export interface Contents {
  fileChanged: Emitter<FileChange>;
  get(path: string, options: object): Promise<FileModel>;
  save(path: string, model: object): Promise<unknown>;
}

interface DialogResult<Value = null> {
  button: { accept: boolean };
  value: Value | null;
}

export interface App {
  shell: {
    add(widget: Widget, area: string, options?: object): void;
    currentWidget: Widget | null;
    currentChanged?: Signal;
  };
  commands: { addCommand(id: string, options: object): void; execute(id: string, details?: object): Promise<unknown> };
  docRegistry: {
    addFileType(type: object): void;
    addModelFactory(factory: unknown): void;
    addWidgetFactory(factory: unknown): void;
  };
  serviceManager: {
    contents: Contents;
    serverSettings: object;
    kernelspecs: { ready: Promise<void>; specs: { default: string } | null };
    sessions: {
      startNew(options: object): Promise<Session>;
      connectTo(options: object): Session;
    };
  };
}

export interface Restorer {
  restore(tracker: object, options: object): void;
}

export interface Shared {
  "@jupyterlab/application": { ILayoutRestorer: unknown };
  "@jupyterlab/apputils": {
    WidgetTracker: new (options: object) => { add(w: Widget): void; save(w: Widget): void };
    Dialog: Record<"cancelButton" | "warnButton", (options?: { label: string }) => object>;
    InputDialog: { getText(options: object): Promise<DialogResult<string>> };
    showDialog(options: object): Promise<DialogResult>;
    showErrorMessage(title: string, message: string): Promise<void>;
  };
  "@jupyterlab/codemirror": { IEditorLanguageRegistry: unknown };
  "@jupyterlab/docregistry": {
    ABCWidgetFactory: new (options: object) => object;
    TextModelFactory: new (collaborative: boolean) => object;
    DocumentWidget: new (options: { content: Widget; context: Context }) => Widget & { toolbar: { hide(): void } };
  };
  "@jupyterlab/launcher": { ILauncher: unknown };
  "@jupyterlab/notebook": { INotebookTracker: unknown; NotebookActions: { executed: Signal } };
  "@jupyterlab/services": {
    KernelAPI: { getKernelModel(id: string, settings: object): Promise<{ connections?: number } | undefined> };
    SessionAPI: {
      listRunning(settings: object): Promise<SessionModel[]>;
      shutdownSession(id: string, settings: object): Promise<void>;
    };
    KernelMessage: { createMessage(options: object): unknown };
  };
  "@jupyterlab/ui-components": { LabIcon: new (options: { name: string; svgstr: string }) => unknown };
  "@lumino/widgets": { Widget: new () => Widget };
}
