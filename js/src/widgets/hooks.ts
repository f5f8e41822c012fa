import { createContext, use, useEffect, useEffectEvent, useRef, useState, useSyncExternalStore } from "react";
import type { Disconnection, Mirror } from "./mirror";

export const MirrorContext = createContext<Mirror | null>(null);

export function useMirror(): Mirror {
  const mirror = use(MirrorContext);
  if (!mirror) throw new Error("A widget's components need its mirror");
  return mirror;
}

/** One row. The component draws again only when that row changes. */
export function useRow<Row>(table: string, key: string): Row | undefined {
  const mirror = useMirror();
  return useSyncExternalStore(mirror.subscribe, () => mirror.table<Row>(table).get(key));
}

export function useTable<Row>(table: string): [string, Row][] {
  const mirror = useMirror();
  const [rows, setRows] = useState(() => [...mirror.table<Row>(table)]);
  useEffect(() => {
    const read = () => setRows([...mirror.table<Row>(table)]);
    read();
    return mirror.subscribe((changes) => changes.has(table) && read());
  }, [mirror, table]);
  return rows;
}

export function useWaiting(): boolean {
  const mirror = useMirror();
  return useSyncExternalStore(mirror.subscribe, () => mirror.waiting);
}

export function useUnsentEdits(): boolean {
  const mirror = useMirror();
  return useSyncExternalStore(mirror.subscribe, () => mirror.hasUnsentEdits);
}

export function useConnected(): boolean {
  return useDisconnection() === null;
}

export function useDisconnection(): Disconnection | null {
  const mirror = useMirror();
  return useSyncExternalStore(mirror.subscribe, () => mirror.disconnection);
}

/** While `isUncommitted`, the document is dirty, and saving it or leaving the widget calls `commit`. */
export function useUncommittedText(isUncommitted: boolean, commit: () => unknown): void {
  const mirror = useMirror();
  const onCommit = useEffectEvent(commit);
  useEffect(() => {
    if (!isUncommitted) return;
    const onUnload = () => void onCommit();
    // A click that closes a notebook does not move the focus, so it causes no blur while the comm is open.
    const onPointerDown = ({ target }: Event) => (target as Element).closest(".nt") || onCommit();
    const unregister = mirror.addUncommittedText(() => onCommit());
    window.addEventListener("beforeunload", onUnload);
    window.addEventListener("pointerdown", onPointerDown, true);
    return () => {
      unregister();
      window.removeEventListener("beforeunload", onUnload);
      window.removeEventListener("pointerdown", onPointerDown, true);
    };
  }, [mirror, isUncommitted]);
}

/** The kernel's answer to a question, asked again whenever `version` or the kernel changes. One question is out at a time. */
export function useQuery<Result>(action: string, details: object | null, version?: unknown): Result | undefined {
  const mirror = useMirror();
  const connected = useConnected();
  const [answer, setAnswer] = useState<Result>();
  const question = JSON.stringify(details);
  const line = useRef<{ next?: () => Promise<void>; busy?: boolean }>({});
  // biome-ignore lint/correctness/useExhaustiveDependencies: `version` is there to ask again
  useEffect(() => {
    const queue = line.current;
    if (question === "null" || !connected) return;
    queue.next = async () => {
      const { result, error } = await mirror.requestIdempotent(action, JSON.parse(question));
      if (!error) setAnswer(result as Result);
    };
    if (!queue.busy) void drain(queue);
    return () => {
      queue.next = undefined;
    };
  }, [mirror, action, question, version, connected]);
  return answer;
}

async function drain(queue: { next?: () => Promise<void>; busy?: boolean }): Promise<void> {
  queue.busy = true;
  for (let ask = queue.next; ask; ask = queue.next) {
    queue.next = undefined;
    await ask();
  }
  queue.busy = false;
}
