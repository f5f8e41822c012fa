// The browser's copy of a widget's tables. See nodetool_jupyter/widgets/synced.py.
import type { AnyModel } from "@anywidget/types";

export type Model = Pick<AnyModel, "get" | "on" | "send">;

type Tables = Record<string, Record<string, unknown>>;

interface Snapshot {
  sequence: number;
  tables: Tables;
}

export interface Reply {
  error?: string;
  result?: unknown;
  /** The kernel's own reply did not arrive before a resynchronization, so the outcome is unknown. */
  isLost?: boolean;
}

interface Patch extends Snapshot {
  replies: (Reply & { id: string })[];
}

/** The keys that changed in each table. */
export type Changes = Map<string, Set<string>>;

/** Why a widget has no kernel, and the action that gets one. */
export interface Disconnection {
  message: string;
  action?: { label: string; run: () => void };
}

const WAITING_DELAY_MS = 1500;
// Requests that change nothing and do not go through `requestIdempotent`.
const READ_ACTIONS = ["select", "fits", "check_code", "copy", "run", "stop", "open_chat"];
export const NO_KERNEL: Disconnection = {
  message: "The kernel behind this view is gone, so it takes no edits. Run its cell again.",
};

export class Mirror {
  /** Whether a request has gone unanswered for long, as it does while a cell runs. */
  waiting = false;
  disconnection: Disconnection | null = null;
  private tables = new Map<string, Map<string, unknown>>();
  private sequence = -1;
  private greeted = false;
  private resynchronising = false;
  private listeners = new Set<(changes: Changes) => void>();
  private pending = new Map<string, { resolve: (reply: Reply) => void; timer: number; isEdit: boolean }>();
  private uncommittedTexts = new Set<() => unknown>();

  constructor(private model: Model) {
    this.observeModel();
  }

  get connected(): boolean {
    return this.disconnection === null;
  }

  get hasUncommittedText(): boolean {
    return this.uncommittedTexts.size > 0;
  }

  /** Whether the kernel lacks an edit: text being typed, or a request that it is too busy to take. */
  get hasUnsentEdits(): boolean {
    return this.hasUncommittedText || (this.waiting && [...this.pending.values()].some(({ isEdit }) => isEdit));
  }

  /** Continues on another widget, such as that of a new kernel. Views stay mounted, and keep their uncommitted text. */
  replaceModel(model: Model): void {
    this.setDisconnection(this.disconnection ?? NO_KERNEL);
    this.model = model;
    this.sequence = -1;
    this.resynchronising = false;
    this.observeModel();
    this.setDisconnection(null);
  }

  /** Registers a control whose text the kernel lacks. Returns the function that unregisters it. */
  addUncommittedText(commit: () => unknown): () => void {
    this.uncommittedTexts.add(commit);
    this.notifyListeners();
    return () => {
      this.uncommittedTexts.delete(commit);
      this.notifyListeners();
    };
  }

  /** Sends the text being typed, and writes the workflow if this widget is an editor. */
  async save(): Promise<Reply> {
    // The kernel handles requests in order, so "save" need not wait for the replies to the commits.
    const commits = [...this.uncommittedTexts].map((commit) => commit());
    const reply = this.table("state").has("document") ? this.requestIdempotent("save") : {};
    await Promise.all(commits);
    return reply;
  }

  table<Row>(name: string): Map<string, Row> {
    if (!this.tables.has(name)) this.tables.set(name, new Map());
    return this.tables.get(name) as Map<string, Row>;
  }

  subscribe = (listener: (changes: Changes) => void): (() => void) => {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  };

  greet(): void {
    if (!this.greeted && this.connected) this.sayHello();
    this.greeted = true;
  }

  countView(change: 1 | -1): void {
    if (this.connected) this.send({ action: "views", change });
  }

  /** A `secret` travels as a buffer, because a kernel's debug log prints the content of each message. */
  request(action: string, given: object = {}, isEdit = !READ_ACTIONS.includes(action)): Promise<Reply> {
    const { secret, buffer, ...details } = given as { secret?: string | null; buffer?: ArrayBuffer };
    const bytes = secret ? new TextEncoder().encode(secret).buffer : buffer;
    if (this.disconnection) return Promise.resolve({ error: this.disconnection.message });
    const id = Math.random().toString(36).slice(2);
    return new Promise((resolve) => {
      const timer = window.setTimeout(() => this.setWaiting(true), WAITING_DELAY_MS);
      this.pending.set(id, { resolve, timer, isEdit });
      if (isEdit && this.waiting) this.notifyListeners();
      this.send({ ...details, id, action }, bytes ? [bytes] : []);
    });
  }

  /** Repeats the request until its reply is not lost. */
  async requestIdempotent(action: string, details?: object): Promise<Reply> {
    const reply = await this.request(action, details, false);
    return reply.isLost ? this.requestIdempotent(action, details) : reply;
  }

  /** A disconnection fails every pending request. `null` reconnects. */
  setDisconnection(disconnection: Disconnection | null): void {
    if (disconnection === this.disconnection) return;
    this.disconnection = disconnection;
    if (!disconnection) this.sayHello();
    else for (const id of [...this.pending.keys()]) this.settle(id, { error: disconnection.message });
    this.notifyListeners();
  }

  private observeModel(): void {
    this.model.on("change:_snapshot", () => this.takeSnapshot());
    this.model.on("msg:custom", (patch: Patch) => this.takePatch(patch));
    this.takeSnapshot();
  }

  private notifyListeners(changes: Changes = new Map()): void {
    for (const listener of this.listeners) listener(changes);
  }

  /** JupyterLab throws if the comm is disposed, as it is while a notebook closes. */
  private send(content: object, buffers: ArrayBuffer[] = []): void {
    try {
      this.model.send(content, undefined, buffers);
    } catch {
      this.setDisconnection(NO_KERNEL);
    }
  }

  private sayHello(): void {
    this.send({ action: "hello", sequence: this.sequence });
  }

  private takeSnapshot(): void {
    const snapshot: Snapshot = JSON.parse(this.model.get("_snapshot"));
    if (snapshot.sequence < this.sequence) return;
    const changes: Changes = new Map();
    for (const [name, rows] of this.tables) {
      const fresh = snapshot.tables[name] ?? {};
      const gone = [...rows.keys()].filter((key) => !Object.hasOwn(fresh, key));
      for (const key of gone) rows.delete(key);
      changes.set(name, new Set(gone));
    }
    this.apply(snapshot, changes);
    // Replies may have been lost in the gap, and the snapshot shows what came of their requests.
    if (this.resynchronising) for (const id of [...this.pending.keys()]) this.settle(id, { isLost: true });
    this.resynchronising = false;
  }

  private takePatch(patch: Patch): void {
    if (patch.sequence === this.sequence + 1) {
      this.apply(patch, new Map());
    } else if (patch.sequence > this.sequence && !this.resynchronising) {
      this.resynchronising = true;
      this.sayHello();
    }
    for (const reply of patch.replies) this.settle(reply.id, reply);
  }

  private apply({ sequence, tables }: Snapshot, changes: Changes): void {
    this.sequence = sequence;
    for (const [name, rows] of Object.entries(tables)) {
      const table = this.table(name);
      const keys = changes.get(name) ?? new Set();
      for (const [key, row] of Object.entries(rows)) {
        if (row === null) table.delete(key);
        else table.set(key, row);
        keys.add(key);
      }
      changes.set(name, keys);
    }
    this.notifyListeners(changes);
  }

  private settle(id: string, reply: Reply): void {
    const request = this.pending.get(id);
    if (!request) return;
    this.pending.delete(id);
    clearTimeout(request.timer);
    request.resolve(reply);
    if (!this.pending.size) this.setWaiting(false);
  }

  private setWaiting(waiting: boolean): void {
    if (waiting === this.waiting) return;
    this.waiting = waiting;
    this.notifyListeners();
  }
}
