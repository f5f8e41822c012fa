// The parts of the editor that are sketched: what lies outside React Flow's share of a large graph, and the minimap.
import { getViewportForBounds, useReactFlow, useViewport } from "@xyflow/react";
import { type PointerEvent, type RefObject, useEffect, useLayoutEffect, useRef, useState } from "react";
import { useMirror } from "../hooks";
import { boundsOf } from "./geometry";
import type { NodeRow } from "./rows";
import { type Skipped, sketch } from "./sketch";

const MAP = { width: 160, height: 100 };
const REDRAW_MS = 250;

/** Changes a moment after the graph or its status does. A redraw must not hold up the edit itself. */
function useLaterRevision(): number {
  const mirror = useMirror();
  const [revision, setRevision] = useState(0);
  useEffect(() => {
    let timer = 0;
    const stop = mirror.subscribe((changes) => {
      if (timer || !["nodes", "edges", "status"].some((table) => changes.has(table))) return;
      timer = window.setTimeout(() => {
        timer = 0;
        setRevision((count) => count + 1);
      }, REDRAW_MS);
    });
    return () => {
      stop();
      clearTimeout(timer);
    };
  }, [mirror]);
  return revision;
}

export function Backdrop({ nodes, selection }: Skipped) {
  const mirror = useMirror();
  const canvas = useRef<HTMLCanvasElement>(null);
  const { x, y, zoom } = useViewport();
  const revision = useLaterRevision();
  // biome-ignore lint/correctness/useExhaustiveDependencies: `revision` stands for the mirror's tables
  useLayoutEffect(() => {
    if (canvas.current) sketch(canvas.current, mirror, { x, y, zoom }, { nodes, selection });
  }, [mirror, x, y, zoom, nodes, selection, revision]);
  return <canvas ref={canvas} className="nt-backdrop" />;
}

export function Minimap({ area }: { area: RefObject<HTMLDivElement | null> }) {
  const mirror = useMirror();
  const flow = useReactFlow();
  const canvas = useRef<HTMLCanvasElement>(null);
  const view = useViewport();
  const revision = useLaterRevision();
  const [map, setMap] = useState({ x: 0, y: 0, zoom: 1 });
  // biome-ignore lint/correctness/useExhaustiveDependencies: `revision` stands for the mirror's tables
  useEffect(() => {
    const bounds = boundsOf(mirror.table<NodeRow>("nodes").values());
    const fitted = getViewportForBounds(bounds, MAP.width, MAP.height, 0.0001, 0.15, "6px");
    if (canvas.current) sketch(canvas.current, mirror, fitted);
    setMap(fitted);
  }, [mirror, revision]);

  function follow(event: PointerEvent) {
    if (!event.buttons) return;
    const box = event.currentTarget.getBoundingClientRect();
    const [x, y] = [(event.clientX - box.x - map.x) / map.zoom, (event.clientY - box.y - map.y) / map.zoom];
    void flow.setCenter(x, y, { zoom: view.zoom });
  }

  const scale = map.zoom / view.zoom;
  const shown = {
    left: map.x - view.x * scale,
    top: map.y - view.y * scale,
    width: (area.current?.clientWidth ?? 0) * scale,
    height: (area.current?.clientHeight ?? 0) * scale,
  };
  return (
    <div className="nt-minimap nt-panel" role="img" aria-label="Minimap" onPointerDown={follow} onPointerMove={follow}>
      <canvas ref={canvas} style={MAP} />
      <div style={shown} />
    </div>
  );
}
