// Which nodes of a large graph React Flow gets. Its cost grows with every node that it holds, drawn or not.
import type { Rect } from "@xyflow/react";
import type { Mirror } from "../mirror";
import { overlaps } from "./geometry";
import type { EdgeRow, NodeRow } from "./rows";

export const MOST_NODES_IN_THE_DOM = 150;
const MOST_NEIGHBOURS = 60;

/** Those in view, if they are few. `wanted` always are, as far as they fit. So are the neighbours of both. */
export function windowOf(mirror: Mirror, view: Rect, wanted: Iterable<string>): Set<string> {
  const rows = mirror.table<NodeRow>("nodes");
  if (rows.size <= MOST_NODES_IN_THE_DOM) return new Set(rows.keys());
  const inView: string[] = [];
  for (const [id, row] of rows) {
    if (overlaps(row, view) && inView.push(id) > MOST_NODES_IN_THE_DOM) break;
  }
  const chosen = [...wanted].filter((id) => rows.has(id)).slice(0, MOST_NODES_IN_THE_DOM);
  const core = new Set(inView.length > MOST_NODES_IN_THE_DOM ? chosen : [...inView, ...chosen]);
  const found = new Set(core);
  for (const { source, target } of mirror.table<EdgeRow>("edges").values()) {
    if (found.size >= core.size + MOST_NEIGHBOURS) break;
    if (core.has(source) || core.has(target)) found.add(source).add(target);
  }
  return found;
}

export const sameMembers = (a: Set<string>, b: Set<string>) => a.size === b.size && [...a].every((id) => b.has(id));
