// Dragging a wire, and dragging a node onto one. The kernel says what fits.
import type { Connection, OnConnectEnd, OnConnectStart, OnNodeDrag, XYPosition } from "@xyflow/react";
import { type RefObject, useCallback, useRef, useState } from "react";
import { useMirror } from "../hooks";
import { type Act, CONTROL, type EdgeRow, isNote, NEW_INPUT } from "./rows";
import type { FlowNode } from "./useFlow";

/** The end of a wire that is fixed already. */
export type End = { from: [string, string] } | { to: [string, string | null] };

export interface Fitting {
  types: string[];
  kinds: string[];
}

const named = (handle: string | null) => (handle === NEW_INPUT ? null : handle);

export function useWiring(
  act: Act,
  onLooseEnd: (end: End, at: XYPosition) => void,
  dropped: RefObject<() => object | undefined>,
) {
  const mirror = useMirror();
  const [lit, setLit] = useState<{ side: string; types: string[] }>();
  const end = useRef<End>(undefined);

  const onConnectStart: OnConnectStart = useCallback(
    async (_, { nodeId, handleId, handleType }) => {
      const [id, side] = [nodeId ?? "", handleType === "source" ? "target" : "source"];
      const own: End = side === "target" ? { from: [id, handleId ?? ""] } : { to: [id, named(handleId)] };
      end.current = own;
      if (handleId === CONTROL) return;
      const { result } = await mirror.request("fits", own);
      if (result && end.current === own) setLit({ side, types: (result as Fitting).types });
    },
    [mirror],
  );

  const onConnect = useCallback(
    ({ source, sourceHandle, target, targetHandle }: Connection) => {
      end.current = undefined;
      void act("connect", { from: [source, sourceHandle], to: [target, named(targetHandle)] });
    },
    [act],
  );

  const onConnectEnd: OnConnectEnd = useCallback(
    (event) => {
      const own = end.current;
      end.current = undefined;
      setLit(undefined);
      const { clientX: x, clientY: y } = "changedTouches" in event ? (event.changedTouches[0] as Touch) : event;
      const under = document.elementFromPoint(x, y);
      const node = under?.closest<HTMLElement>(".react-flow__node-card")?.dataset.id;
      if (!own) return;
      if ("from" in own && own.from[1] === CONTROL) {
        if (node) void act("connect", { ...own, to: [node, CONTROL] });
      } else if (under?.matches(".react-flow__pane") || under?.closest(".react-flow__node-note"))
        onLooseEnd(own, { x, y });
    },
    [act, onLooseEnd],
  );

  const wireUnder = useRef<Element>(undefined);
  const isLoose = useRef(false);
  const onNodeDragStart: OnNodeDrag<FlowNode> = useCallback(
    (_, { id, data: { row } }, nodes) => {
      const wires = [...mirror.table<EdgeRow>("edges").values()];
      const hasBothSides = row.outputs.length > 0 && (row.inputs.length > 0 || !!row.takesNewInputs);
      isLoose.current =
        nodes.length === 1 && !isNote(row) && hasBothSides && !wires.some((e) => e.source === id || e.target === id);
      dropped.current = () => {
        const edge = wireUnder.current?.getAttribute("data-id");
        wireUnder.current?.classList.remove("nt-taking");
        wireUnder.current = undefined;
        return edge ? { action: "splice", node: id, edge } : undefined;
      };
    },
    [mirror, dropped],
  );
  const onNodeDrag: OnNodeDrag<FlowNode> = useCallback((event) => {
    if (!isLoose.current || !("clientX" in event)) return;
    const near = [0, -14, 14].flatMap((shift) => document.elementsFromPoint(event.clientX, event.clientY + shift));
    wireUnder.current?.classList.remove("nt-taking");
    wireUnder.current = near.map((element) => element.closest(".react-flow__edge")).find(Boolean) ?? undefined;
    wireUnder.current?.classList.add("nt-taking");
  }, []);

  return { lit, handlers: { onConnectStart, onConnect, onConnectEnd, onNodeDragStart, onNodeDrag } };
}

/** Style rules, so that lighting ports up draws no node again. */
export function litPorts(scope: string, { side, types }: { side: string; types: string[] }): string {
  const fitting = types.map((type) => `[data-type="${CSS.escape(type)}"]`).join();
  const port = `#${CSS.escape(scope)} .react-flow__handle`;
  return `${port} { opacity: 0.25; } ${port}.${side}:is(${fitting}) { opacity: 1; box-shadow: 0 0 0 3px var(--nt-glow); }`;
}
