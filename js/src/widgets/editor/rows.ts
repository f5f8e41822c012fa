// The rows that the kernel sends. See nodetool_jupyter/widgets.
import type { PauseRow } from "../chat/Pause";

export interface PortRow {
  name: string;
  type: string;
  /** An input's value, while it has no edge. */
  text?: string;
}

export interface NodeRow {
  type: string;
  role: "step" | "input" | "output" | "preview" | "comment" | "group" | "unknown";
  title: string;
  label: string;
  inputs: PortRow[];
  outputs: PortRow[];
  summary?: string;
  takesNewInputs?: boolean;
  /** Whether it has room for a large thumbnail. */
  pictures?: boolean;
  bypassed?: boolean;
  parent?: string;
  proposed?: "added" | "changed" | "removed";
  diffs?: Record<string, string>;
  x: number;
  y: number;
  width: number;
  /** For a card, an estimate with room for a result. */
  height: number;
}

export const isNote = ({ role }: NodeRow) => role === "comment" || role === "group";

export interface EdgeRow {
  source: string;
  sourceHandle: string;
  target: string;
  targetHandle: string;
  stream: boolean;
  proposed: "added" | "removed" | null;
}

export interface Problem {
  severity: "error" | "warning";
  port: string | null;
  message: string;
  fix: string;
}

export interface StatusRow {
  state: "waiting" | "running" | "completed" | "failed" | "skipped" | "cancelled";
  seconds: number;
  items?: number;
  cached?: boolean;
  tokens?: number;
  cost?: string;
  preview?: string;
  isTable?: boolean;
  isPicture?: boolean;
  error?: string;
  traceback?: string;
  logs?: string[];
  progress?: number;
  message?: string;
}

export type Mark = "stale" | "pinned";

export interface TypeRow {
  title: string;
  category: string;
  help: string;
  listed: boolean;
}

export interface ConflictRow {
  label: string;
  local: string;
  remote: string;
}

export interface DocumentRow {
  name: string;
  revision: number;
  undo: string | null;
  redo: string | null;
  save: "no_file" | "draft" | "saving" | "saved" | "changed_on_disk" | "failed";
  saveDetail: string;
  /** Why the file on disk is not a readable workflow. */
  fileProblem: string | null;
  conflicts: ConflictRow[];
  notices: string[];
  draftOffer: string | null;
  /** How many inputs the form has values for. */
  inputsSet: number;
  agentWorking: boolean;
  agentPause: PauseRow | null;
}

export interface RunRow {
  status: "running" | "completed" | "failed" | "cancelled";
  holdsCell: boolean;
  seconds: number | null;
  cost: string | null;
  notes: string[];
  outdated: boolean;
}

/** Sends a request, shows its refusal if any, and gives its result. */
export type Act = (action: string, details?: object) => Promise<unknown>;

/** The handle on which a wire makes a new input. No real port can have this name. */
export const NEW_INPUT = "+ new input";

export const CONTROL = "__control__";

export function duration(seconds: number): string {
  if (seconds < 0.001) return "<1 ms";
  return seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`;
}
