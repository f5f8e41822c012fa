import { getViewportForBounds, useReactFlow, type XYPosition } from "@xyflow/react";
import { type RefObject, useCallback, useEffect, useRef } from "react";
import { useMirror } from "../hooks";
import { boundsOf, overlaps } from "./geometry";
import { isNote, type NodeRow } from "./rows";

export const LEAST_ZOOM = 0.01;
const READABLE_ZOOM = 0.7;
const MARGIN = 24;
const ROOM_FOR_TOOLS = 20;
const NEW_NODE = { width: 200, height: 110 };

export function useViewport(area: RefObject<HTMLDivElement | null>, hasNodes: boolean) {
  const mirror = useMirror();
  const flow = useReactFlow();

  /** Shows the nodes, or their start where all of them would be smaller than `minZoom`. */
  const fit = useCallback(
    (minZoom = LEAST_ZOOM, only?: string[]) => {
      const { clientWidth: width = 0, clientHeight = 0 } = area.current ?? {};
      const height = Math.max(0, clientHeight - ROOM_FOR_TOOLS);
      const table = mirror.table<NodeRow>("nodes");
      const rows = only ? only.flatMap((id) => table.get(id) ?? []) : [...table.values()];
      if (!width || !height || !rows.length) return false;
      const place = (boxes: NodeRow[]) => {
        const bounds = boundsOf(boxes);
        return { bounds, ...getViewportForBounds(bounds, width, height, minZoom, 1, `${MARGIN}px`) };
      };
      const working = rows.filter((row) => !isNote(row));
      // Where not everything fits, the nodes that do the work matter more than the notes.
      const { bounds, y, zoom } = place(rows).zoom > minZoom || !working.length ? place(rows) : place(working);
      const first = working.filter((row) => (row.x - bounds.x) * zoom < width - MARGIN);
      const top = bounds.height * zoom > height && first.length ? MARGIN - boundsOf(first).y * zoom : y;
      // To the left, since graphs grow to the right and the inspector opens there.
      void flow.setViewport({ x: MARGIN - bounds.x * zoom, y: top, zoom });
      return true;
    },
    [area, flow, mirror],
  );

  // Once, when there is first something to see and somewhere to see it. After that the view is the user's.
  const fitted = useRef(false);
  useEffect(() => {
    if (!hasNodes || !area.current || !flow.viewportInitialized) return;
    const observer = new ResizeObserver(() => {
      fitted.current ||= fit(READABLE_ZOOM);
    });
    observer.observe(area.current);
    return () => observer.disconnect();
  }, [area, fit, flow.viewportInitialized, hasNodes]);

  /** Where a new node should go: at a point on screen, or else at the free spot nearest the middle. */
  function spotFor(point?: XYPosition): XYPosition {
    fitted.current = true;
    if (point) return flow.screenToFlowPosition(point);
    const box = area.current?.getBoundingClientRect() ?? new DOMRect();
    const rows = [...mirror.table<NodeRow>("nodes").values()];
    // The inspector is about to cover the right-hand side.
    const spots = [0.4, 0.2, 0.6, 0.05, 0.78]
      .flatMap((down) => [0.35, 0.2, 0.5, 0.04].map((across) => [across, down] as const))
      .map(([across, down]) => ({ x: box.x + box.width * across, y: box.y + box.height * down }))
      .map((spot) => flow.screenToFlowPosition(spot));
    const free = spots.find((spot) => !rows.some((row) => overlaps(row, { ...spot, ...NEW_NODE })));
    return free ?? spots[0] ?? { x: 0, y: 0 };
  }

  /** Pans just enough that the inspector does not hide the node that it shows. */
  const uncover = useCallback(
    (id?: string) => {
      const row = mirror.table<NodeRow>("nodes").get(id ?? "");
      const panel = area.current?.parentElement?.querySelector(".nt-inspector")?.getBoundingClientRect();
      if (!row || !panel || !area.current) return;
      const { x, y, zoom } = flow.getViewport();
      const corner = flow.flowToScreenPosition(row);
      const covered = corner.x + row.width * zoom + MARGIN / 2 - panel.left;
      const shift = Math.min(covered, corner.x - area.current.getBoundingClientRect().left);
      if (shift > 0) void flow.setViewport({ x: x - shift, y, zoom });
    },
    [area, flow, mirror],
  );

  return { fit, spotFor, uncover };
}
