// The mirror's rows as React Flow's nodes and edges. Selection and a drag in progress belong to one view.
import {
  type Edge,
  type Node,
  type OnEdgesChange,
  type OnNodesChange,
  useReactFlow,
  type XYPosition,
} from "@xyflow/react";
import { type RefObject, useCallback, useEffect, useRef, useState } from "react";
import { useMirror } from "../hooks";
import { type Act, type EdgeRow, isNote, type NodeRow } from "./rows";
import { sameMembers, windowOf } from "./windowing";

export type FlowNode = Node<{ row: NodeRow }>;
type FlowEdge = Edge<{ row: EdgeRow }>;

const VIEW_MARGIN = 60;

function flowNode(id: string, row: NodeRow, old: FlowNode | undefined, held: boolean, selected: boolean): FlowNode {
  const position = held && old ? old.position : { x: row.x, y: row.y };
  const stays = old?.position.x === position.x && old.position.y === position.y;
  if (stays && old.data.row === row && !!old.selected === selected) return old;
  return {
    ...old,
    id,
    type: isNote(row) ? "note" : "card",
    data: old?.data.row === row ? old.data : { row },
    position,
    selected,
    width: row.width,
    height: isNote(row) ? row.height : undefined,
    initialHeight: row.height,
    zIndex: row.role === "group" ? -2 : isNote(row) ? -1 : 0,
    draggable: row.proposed !== "added",
    ariaLabel: `${row.title} (${row.label})`,
  };
}

function flowEdge(id: string, row: EdgeRow, old?: FlowEdge): FlowEdge {
  if (old?.data?.row === row) return old;
  const { stream, proposed, ...ends } = row;
  const className = `${stream ? "nt-stream" : ""} ${proposed ? `nt-${proposed}` : ""}`;
  return { ...old, ...ends, id, className, data: { row } };
}

/** An unchanged list stays the same object, and so does an unchanged item, so React Flow does not draw it again. */
function rebuilt<Item extends { id: string }>(items: Item[], ids: string[], make: (id: string, old?: Item) => Item) {
  const old = new Map(items.map((item) => [item.id, item]));
  const made = ids.map((id) => make(id, old.get(id)));
  return made.length === items.length && made.every((item, index) => item === items[index]) ? items : made;
}

/** `dropped` may take over a drop, by giving the action and the details that go with the new positions. */
export function useFlow(
  act: Act,
  area: RefObject<HTMLDivElement | null>,
  dropped: RefObject<() => object | undefined>,
) {
  const mirror = useMirror();
  const flow = useReactFlow<FlowNode>();
  const [nodes, setNodes] = useState<FlowNode[]>([]);
  const [edges, setEdges] = useState<FlowEdge[]>([]);
  const [selection, setSelection] = useState(new Set<string>());
  const [inTheDom, setInTheDom] = useState(new Set<string>());
  const [count, setCount] = useState(mirror.table("nodes").size);
  const live = useRef({ selection, hovered: [] as string[], moves: 0 });
  // Nodes under the pointer, or whose move the kernel has yet to confirm, with the number of their latest move.
  const held = useRef(new Map<string, number>());

  const read = useCallback(() => {
    const [rows, wires] = [mirror.table<NodeRow>("nodes"), mirror.table<EdgeRow>("edges")];
    const { x, y, zoom } = flow.getViewport();
    const { clientWidth = 0, clientHeight = 0 } = area.current ?? {};
    const [width, height] = [(clientWidth + 2 * VIEW_MARGIN) / zoom, (clientHeight + 2 * VIEW_MARGIN) / zoom];
    const view = { x: (-x - VIEW_MARGIN) / zoom, y: (-y - VIEW_MARGIN) / zoom, width, height };
    const { selection: chosen, hovered } = live.current;
    const shown = windowOf(mirror, view, [...held.current.keys(), ...hovered, ...chosen]);
    const ids = [...rows.keys()].filter((id) => shown.has(id));
    const keys: string[] = [];
    for (const [key, { source, target }] of wires) if (shown.has(source) && shown.has(target)) keys.push(key);
    const [nodeRows, edgeRows] = [
      new Map(ids.map((id) => [id, rows.get(id)])),
      new Map(keys.map((k) => [k, wires.get(k)])),
    ];
    setNodes((items) =>
      rebuilt(items, ids, (id, old) =>
        flowNode(id, nodeRows.get(id) as NodeRow, old, held.current.has(id), chosen.has(id)),
      ),
    );
    setEdges((items) => rebuilt(items, keys, (key, old) => flowEdge(key, edgeRows.get(key) as EdgeRow, old)));
    setInTheDom((old) => (sameMembers(old, shown) ? old : shown));
    setCount(rows.size);
  }, [mirror, flow, area]);

  const choose = useCallback(
    (ids: Iterable<string>) => {
      live.current.selection = new Set(ids);
      setSelection(live.current.selection);
      read();
    },
    [read],
  );

  useEffect(() => {
    read();
    return mirror.subscribe((changes) => {
      if (!changes.has("nodes") && !changes.has("edges")) return;
      const left = [...live.current.selection].filter((id) => mirror.table("nodes").has(id));
      if (left.length < live.current.selection.size) choose(left);
      else read();
    });
  }, [mirror, read, choose]);

  const drop = useCallback(
    (positions: Record<string, XYPosition>, move: number) => {
      const rows = mirror.table<NodeRow>("nodes");
      const [first, place] = Object.entries(positions)[0] ?? [];
      const start = rows.get(first ?? "");
      // React Flow moves only the selected nodes that it holds.
      for (const id of start && place && live.current.selection.has(first ?? "") ? live.current.selection : []) {
        const row = rows.get(id);
        if (row && start && place) positions[id] ??= { x: row.x + place.x - start.x, y: row.y + place.y - start.y };
      }
      const { action = "move", ...details } = (dropped.current() ?? {}) as { action?: string };
      void act(action, { positions, ...details }).then(() => {
        for (const [id, latest] of held.current) if (latest === move) held.current.delete(id);
        read();
      });
    },
    [mirror, act, read, dropped],
  );

  const onNodesChange: OnNodesChange<FlowNode> = useCallback(
    (changes) => {
      const moved = changes.getByType("position");
      const move = ++live.current.moves;
      for (const { id } of moved) held.current.set(id, move);
      setNodes((items) => withMembers(items, changes.applyTo(items)));
      const toggled = changes.getByType("select");
      if (toggled.length) {
        const chosen = new Set(live.current.selection);
        // A click that deselects others means those that React Flow does not hold, too.
        if (toggled.length > 1 && toggled.some(({ selected }) => !selected)) {
          for (const id of chosen) if (!flow.getNode(id)) chosen.delete(id);
        }
        for (const { id, selected } of toggled) chosen[selected ? "add" : "delete"](id);
        choose(chosen);
      }
      const ended = moved.filter((change) => change.dragging === false && change.position);
      if (ended.length) drop(Object.fromEntries(ended.map(({ id, position }) => [id, position as XYPosition])), move);
    },
    [flow, choose, drop],
  );

  const onEdgesChange: OnEdgesChange<FlowEdge> = useCallback(
    (changes) => setEdges((items) => changes.applyTo(items)),
    [],
  );

  const select = useCallback(
    (ids: Iterable<string>) => {
      choose(ids);
      setEdges((items) => items.map((edge) => (edge.selected ? { ...edge, selected: false } : edge)));
    },
    [choose],
  );

  /** Brings a sketched node into the DOM, so that it can be clicked and dragged. */
  const hover = useCallback(
    (id: string) => {
      live.current.hovered = [id];
      read();
    },
    [read],
  );

  const release = useCallback((id: string) => void held.current.delete(id), []);

  const latestSelection = () => [...live.current.selection].join("\n");

  const controls = { onNodesChange, onEdgesChange, select, latestSelection, hover, read, release };
  return { nodes, edges, count, selection, inTheDom, ...controls };
}

/** A group that is being dragged takes its members along. */
function withMembers(before: FlowNode[], after: FlowNode[]): FlowNode[] {
  const shifts = new Map<string, XYPosition>();
  after.forEach(({ id, data, position, dragging }, index) => {
    const old = before[index]?.position;
    if (dragging && data.row.role === "group" && old) shifts.set(id, { x: position.x - old.x, y: position.y - old.y });
  });
  if (!shifts.size) return after;
  return after.map((node) => {
    const shift = !node.dragging && shifts.get(node.data.row.parent ?? "");
    return shift ? { ...node, position: { x: node.position.x + shift.x, y: node.position.y + shift.y } } : node;
  });
}

export type Flow = ReturnType<typeof useFlow>;
