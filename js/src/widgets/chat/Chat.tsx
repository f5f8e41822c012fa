import "./chat.css";
import { type ReactNode, useCallback, useLayoutEffect, useRef, useState } from "react";
import { Button } from "../Button";
import { Frame } from "../Frame";
import { useMirror, useRow, useTable, useWaiting } from "../hooks";
import { SettingsBody } from "../settings/Settings";
import { Exchange, type TaskRow } from "./Exchange";

interface ModelRow {
  mode: keyof typeof MODES;
  profiles: { name: string; model: string }[];
  profile?: string | null;
  name?: string;
  problem?: string;
}

const MODES = {
  agent: ["Agent", "Ask for a change to the graph. It appears on the canvas, and one undo takes it back."],
  assist: ["Assist", "Ask for a change. The canvas shows it as a proposal, for you to accept or reject."],
  ask: ["Ask", "Ask about the graph. In this mode nothing is changed or run."],
};

export function Chat() {
  const root = useRef<HTMLDivElement>(null);
  return (
    <Frame ref={root} className="nt-chat" label="Agent chat">
      <ChatBody />
    </Frame>
  );
}

/** `children` go at the end of its bar. */
export function ChatBody({ children }: { children?: ReactNode }) {
  const mirror = useMirror();
  const model = useRow<ModelRow>("state", "model");
  const undo = useRow<{ undoable: number | null; undone: number[] }>("state", "undo");
  const tasks = useTable<TaskRow>("tasks");
  const waiting = useWaiting();
  const [text, setText] = useState("");
  const [sending, setSending] = useState(false);
  const [refusal, setRefusal] = useState<string>();
  const last = tasks.at(-1)?.[1];
  const busy = sending || last?.status === "running";
  const needsSetUp = !!model?.problem && !model.profiles.length;
  const log = useFollowedEnd(!needsSetUp);

  const act = useCallback(
    async (action: string, details?: object) => {
      const { error, result } = await mirror.request(action, details);
      setRefusal(error ?? ((result as string) || undefined));
      return !error;
    },
    [mirror],
  );

  async function send() {
    if (busy || !text.trim()) return;
    setSending(true);
    const taken = await (last?.pause ? act("respond", { pause: last.pause.id, text }) : act("ask", { text }));
    setSending(false);
    if (taken) setText((now) => (now === text ? "" : now));
  }

  return (
    <>
      <div className="nt-bar">
        {model && <Pickers model={model} choose={(choice) => act("choose", choice)} />}
        <span className="nt-bar-text nt-muted nt-clipped">{waiting && "Waiting for the kernel…"}</span>
        {children}
      </div>
      <div className="nt-chat-log" role="log" {...log}>
        {needsSetUp && <SettingsBody />}
        {!tasks.length && model && !model.problem && <div className="nt-muted">{MODES[model.mode][1]}</div>}
        {tasks.map(([key, task], index) => (
          <Exchange
            key={key}
            {...{ index, task, act }}
            isLast={task === last}
            undo={undo?.undoable === index ? "possible" : undo?.undone.includes(index) ? "done" : undefined}
          />
        ))}
        {model?.problem && !needsSetUp && <div className="nt-error">{model.problem}</div>}
      </div>
      {refusal && (
        <div className="nt-banner" role="alert">
          <span>{refusal}</span>
        </div>
      )}
      <div className="nt-chat-compose">
        <textarea
          className="nt-input"
          aria-label="Message"
          placeholder={last?.pause ? "Answer, or say what you want instead" : "Describe a change, or ask a question"}
          rows={1}
          value={text}
          onChange={(event) => setText(event.target.value)}
          onKeyDown={(event) => {
            if (event.key === "Escape") event.currentTarget.closest<HTMLElement>(".nt")?.focus();
            if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
            event.preventDefault();
            void send();
          }}
        />
        {(busy || last?.pause) && <Button label="Stop" icon="stop" primary={busy} onClick={() => act("stop_task")} />}
        {!busy && <Button label="Send" primary unavailable={!text.trim()} onClick={send} />}
      </div>
    </>
  );
}

function Pickers({ model, choose }: { model: ModelRow; choose: (choice: object) => void }) {
  return (
    <>
      <select
        className="nt-select"
        aria-label="Mode"
        value={model.mode}
        onChange={(e) => choose({ mode: e.target.value })}
      >
        {Object.entries(MODES).map(([mode, [title, help]]) => (
          <option key={mode} value={mode} title={help}>
            {title}
          </option>
        ))}
      </select>
      <select
        className="nt-select nt-chat-model"
        aria-label="Profile"
        value={model.profile ?? ""}
        onChange={(event) => choose({ profile: event.target.value })}
      >
        {!model.profile && <option value="">{model.name ?? "No model yet"}</option>}
        {model.profiles.map(({ name, model: id }) => (
          <option key={name} value={name}>
            {name} · {name === model.profile ? model.name : id}
          </option>
        ))}
      </select>
    </>
  );
}

/** Keeps a log scrolled to its end, unless the user has scrolled up to read. */
function useFollowedEnd(enabled: boolean) {
  const ref = useRef<HTMLDivElement>(null);
  const following = useRef(true);
  useLayoutEffect(() => {
    if (enabled && following.current && ref.current) ref.current.scrollTop = ref.current.scrollHeight;
  });
  function onScroll() {
    const log = ref.current;
    following.current = !log || log.scrollHeight - log.scrollTop - log.clientHeight < 30;
  }
  return { ref, onScroll };
}
