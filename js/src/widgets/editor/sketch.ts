// The graph drawn on a 2D canvas: thousands of nodes at the cost of a few in the DOM.
import type { Viewport } from "@xyflow/react";
import type { Mirror } from "../mirror";
import { type EdgeRow, isNote, type NodeRow, type StatusRow } from "./rows";

const COLOURS: Record<string, string> = {
  input: "#2f80ed",
  output: "#27ae60",
  preview: "#27ae60",
  comment: "#e0b40055",
  group: "#88888833",
  failed: "#e53935",
  running: "#ef8a00",
  selected: "#9c5fe0",
};
const PLAIN = "#8a94a0";
const ROOM_FOR_A_RESULT = 60;
const PORT_HEIGHT = 30;

export interface Skipped {
  nodes: Set<string>;
  selection: Set<string>;
}

/** Leaves out the nodes, and the edges between them, that React Flow draws. */
export function sketch(canvas: HTMLCanvasElement, mirror: Mirror, view: Viewport, skipped?: Skipped): void {
  const [width, height, density] = [canvas.clientWidth, canvas.clientHeight, window.devicePixelRatio];
  Object.assign(canvas, { width: width * density, height: height * density });
  const pen = canvas.getContext("2d");
  if (!pen) return;
  pen.scale(density, density);
  const [nodes, status] = [mirror.table<NodeRow>("nodes"), mirror.table<StatusRow>("status")];
  const across = (x: number) => x * view.zoom + view.x;
  const down = (y: number) => y * view.zoom + view.y;

  pen.strokeStyle = `${PLAIN}99`;
  pen.beginPath();
  for (const edge of mirror.table<EdgeRow>("edges").values()) {
    const [source, target] = [nodes.get(edge.source), nodes.get(edge.target)];
    if (!source || !target || (skipped?.nodes.has(edge.source) && skipped.nodes.has(edge.target))) continue;
    const [x1, y1] = [across(source.x + source.width), down(source.y + PORT_HEIGHT)];
    const [x2, y2] = [across(target.x), down(target.y + PORT_HEIGHT)];
    const isOutside =
      Math.max(x1, x2) < 0 || Math.min(x1, x2) > width || Math.max(y1, y2) < 0 || Math.min(y1, y2) > height;
    if (isOutside || Math.abs(x2 - x1) + Math.abs(y2 - y1) < 3) continue;
    pen.moveTo(x1, y1);
    pen.lineTo(x2, y2);
  }
  pen.stroke();

  let colour = "";
  for (const [id, row] of nodes) {
    const [x, y, wide] = [across(row.x), down(row.y), row.width * view.zoom];
    const high = (isNote(row) ? row.height : row.height - ROOM_FOR_A_RESULT) * view.zoom;
    if (x > width || y > height || x + wide < 0 || y + high < 0 || skipped?.nodes.has(id)) continue;
    const state = skipped?.selection.has(id) ? "selected" : status.get(id)?.state;
    const wanted = COLOURS[state ?? ""] ?? COLOURS[row.role] ?? PLAIN;
    if (wanted !== colour) pen.fillStyle = colour = wanted;
    pen.fillRect(Math.round(x), Math.round(y), Math.max(1, Math.round(wide)), Math.max(1, Math.round(high)));
  }
}
