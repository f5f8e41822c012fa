import { useOnViewportChange, useReactFlow } from "@xyflow/react";
import { type RefObject, useEffect, useState } from "react";
import { Button } from "../Button";
import { useMirror } from "../hooks";
import type { NodeRow } from "./rows";

interface Props {
  area: RefObject<HTMLDivElement | null>;
  onShow: () => void;
}

/** Edits from elsewhere never move the viewport, so this says when one has put a node outside it. */
export function OutOfView({ area, onShow }: Props) {
  const mirror = useMirror();
  const flow = useReactFlow();
  const [hidden, setHidden] = useState(false);

  useEffect(() => {
    const rows = mirror.table<NodeRow>("nodes");
    const known = new Set(rows.keys());
    return mirror.subscribe((changes) => {
      const changed = [...(changes.get("nodes") ?? [])];
      const grew = known.size > 0 && changed.some((id) => !known.has(id));
      for (const id of changed) known[rows.has(id) ? "add" : "delete"](id);
      const box = grew && area.current?.getBoundingClientRect();
      if (!box) return;
      const isOutside = (row: NodeRow) => {
        const { x, y } = flow.flowToScreenPosition({ x: row.x + row.width / 2, y: row.y + 30 });
        return x < box.left || x > box.right || y < box.top || y > box.bottom;
      };
      if (changed.flatMap((id) => rows.get(id) ?? []).some(isOutside)) setHidden(true);
    });
  }, [mirror, flow, area]);

  useOnViewportChange({ onEnd: () => setHidden(false) });

  return (
    hidden && (
      <div className="nt-out-of-view nt-panel">
        <Button label="The graph has grown. Show all" icon="fit" onClick={onShow} />
      </div>
    )
  );
}
