import { Background, ReactFlow, useReactFlow, type XYPosition } from "@xyflow/react";
import { type PointerEvent, type RefObject, useEffect, useId } from "react";
import { useMirror } from "../hooks";
import { Card, Note } from "./Card";
import { holds } from "./geometry";
import type { Act, NodeRow } from "./rows";
import { Backdrop } from "./Sketches";
import type { Flow } from "./useFlow";
import { LEAST_ZOOM } from "./useViewport";
import { type End, litPorts, useWiring } from "./useWiring";
import { MOST_NODES_IN_THE_DOM } from "./windowing";

const NODE_TYPES = { card: Card, note: Note };
const MULTI_SELECT_KEYS = ["Control", "Meta"];

interface Props {
  flow: Flow;
  act: Act;
  area: RefObject<HTMLDivElement | null>;
  dropped: RefObject<() => object | undefined>;
  onLooseEnd: (end: End, at: XYPosition) => void;
  onDragging: (dragging: boolean) => void;
}

export function Canvas({ flow, act, area, dropped, onLooseEnd, onDragging }: Props) {
  useWheelOnlyWhenFocused(area);
  const [id, mirror, view] = [useId(), useMirror(), useReactFlow()];
  const { lit, handlers } = useWiring(act, onLooseEnd, dropped);
  const isLarge = flow.count > MOST_NODES_IN_THE_DOM;

  function findSketchedNode(event: PointerEvent) {
    if (!(event.target as Element).matches(".react-flow__pane")) return;
    const point = view.screenToFlowPosition({ x: event.clientX, y: event.clientY });
    for (const [key, row] of event.buttons ? [] : mirror.table<NodeRow>("nodes")) {
      if (holds(row, point) && !flow.inTheDom.has(key)) return flow.hover(key);
    }
  }

  return (
    <ReactFlow
      id={id}
      nodes={flow.nodes}
      edges={flow.edges}
      nodeTypes={NODE_TYPES}
      onNodesChange={flow.onNodesChange}
      onEdgesChange={flow.onEdgesChange}
      {...handlers}
      onNodeDragStart={(...details) => {
        onDragging(true);
        handlers.onNodeDragStart(...details);
      }}
      onNodeDragStop={() => onDragging(false)}
      onMove={isLarge ? flow.read : undefined}
      onPointerMove={isLarge ? findSketchedNode : undefined}
      onPaneClick={() => flow.select([])}
      // These keys are heard on the whole page: they would act on every editor, and take Space from cells.
      deleteKeyCode={null}
      panActivationKeyCode={null}
      multiSelectionKeyCode={MULTI_SELECT_KEYS}
      selectNodesOnDrag={false}
      elevateNodesOnSelect={false}
      zoomOnDoubleClick={false}
      nodeDragThreshold={3}
      minZoom={LEAST_ZOOM}
      maxZoom={2}
    >
      {isLarge ? (
        <Backdrop nodes={flow.inTheDom} selection={flow.selection} />
      ) : (
        <Background gap={20} color="var(--nt-line)" />
      )}
      {lit && <style>{litPorts(id, lit)}</style>}
    </ReactFlow>
  );
}

/** Scrolling past an editor scrolls the notebook. */
function useWheelOnlyWhenFocused(area: RefObject<HTMLDivElement | null>) {
  useEffect(() => {
    const element = area.current;
    const guard = (event: WheelEvent) => {
      if (!event.ctrlKey && !element?.closest(".nt")?.matches(":focus-within")) event.stopPropagation();
    };
    element?.addEventListener("wheel", guard, { capture: true, passive: true });
    return () => element?.removeEventListener("wheel", guard, { capture: true });
  }, [area]);
}
