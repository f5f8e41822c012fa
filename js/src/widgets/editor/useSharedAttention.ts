import { useEffect, useEffectEvent, useRef } from "react";
import { useMirror, useRow } from "../hooks";

const MOST_TOLD = 40;

/** Tells the agent what is selected, and shows the nodes that its chat points at. */
export function useSharedAttention(selected: string[], show: (ids: string[]) => void) {
  const mirror = useMirror();
  const selection = JSON.stringify(selected.slice(0, MOST_TOLD));
  const told = useRef("[]");
  useEffect(() => {
    if (told.current !== selection) void mirror.request("select", { nodes: JSON.parse(selection) });
    told.current = selection;
  }, [mirror, selection]);

  const focus = useRow<{ count: number; nodes: string[] }>("state", "focus");
  const shown = useRef(focus?.count);
  const onFocus = useEffectEvent(show);
  useEffect(() => {
    if (focus && focus.count !== shown.current) onFocus(focus.nodes);
    shown.current = focus?.count;
  }, [focus]);
}
