import { use, useEffect, useEffectEvent, useId, useRef, useState } from "react";
import { ActionsContext } from "../editor/actions";
import { useConnected, useMirror, useQuery, useUncommittedText } from "../hooks";
import type { Mirror, Reply } from "../mirror";
import { CodeField } from "./CodeField";
import { Control } from "./Controls";
import type { Field } from "./field";

interface Props {
  node: string;
  field: Field;
  /** Without text, the field goes back to its default. `baseText` is what it showed when the typing began. */
  send: (text?: string, baseText?: string) => Promise<Reply>;
  /** The node's own inputs, for completion in code. */
  inputs?: string[];
}

// A message near 10 MB would drop the kernel's connection.
const UPLOAD_PIECE_BYTES = 1 << 20;

export function FieldEditor({ node, field, send, inputs = [] }: Props) {
  const mirror = useMirror();
  const { act, tell } = use(ActionsContext);
  const id = useId();
  // What the user has typed. It is shown until the kernel has taken it and says what the field holds.
  const [typed, setTyped] = useState<string | null>(null);
  const [refusal, setRefusal] = useState<string>();
  const [acceptedText, setAcceptedText] = useState<string | null>(null);
  const live = useRef({ typed, taken: null as string | null, isShown: true });
  const pendingCommit = useRef<{ text: string; done: Promise<void> }>(undefined);
  const baseText = useRef<string>(undefined);
  useEffect(() => {
    const state = live.current;
    return () => {
      state.isShown = false;
    };
  }, []);

  function type(text: string | null) {
    if (live.current.typed === null) baseText.current = field.text;
    Object.assign(live.current, { typed: text, taken: null });
    setTyped(text);
    setAcceptedText(null);
  }
  // biome-ignore lint/correctness/useExhaustiveDependencies: each answer of the kernel is a new `field`
  useEffect(() => {
    if (live.current.taken !== null && live.current.taken === live.current.typed) type(null);
  }, [field]);

  async function submit(text?: string) {
    const base = baseText.current;
    baseText.current = undefined; // Further typing continues from this text, which is not a conflict.
    const { error } = await send(text, base);
    if (error) baseText.current = base;
    if (error && !live.current.isShown) tell(`${node}.${field.name} was not changed. ${error}`);
    if (!error) tell();
    setRefusal(error);
    if (!error && text === undefined) type(null);
    else if (!error) {
      live.current.taken = text ?? null;
      setAcceptedText(text ?? null);
    }
  }

  function commit() {
    const { typed: text, taken } = live.current;
    if (text === null || text === taken) return;
    // A save and a blur can both commit before the kernel replies.
    if (text === pendingCommit.current?.text) return pendingCommit.current.done;
    if (text === field.text && !pendingCommit.current && taken === null) {
      type(null);
      return setRefusal(undefined);
    }
    const done = submit(text).then(() => {
      if (pendingCommit.current?.done === done) pendingCommit.current = undefined;
    });
    pendingCommit.current = { text, done };
    return done;
  }
  useUncommittedText(typed !== null && typed !== field.text && typed !== acceptedText, commit);

  // A commit that failed without a kernel is sent to the next one.
  const connected = useConnected();
  const retryCommit = useEffectEvent(() => refusal && commit());
  useEffect(() => {
    if (connected) void retryCommit();
  }, [connected]);

  function choose(text: string) {
    type(text);
    baseText.current = undefined;
    void submit(text);
  }

  async function pick(file?: File) {
    const { result, error } = file ? await upload(mirror, node, field.name, file) : ({} as Reply);
    setRefusal(error);
    if (result) choose(result as string);
  }

  const editing = { id, field, text: typed ?? field.text, invalid: !!refusal, type, commit, choose };
  const label = field.label ?? field.name;
  const link = (text: string, onClick: () => void) => (
    <button type="button" className="nt-link" aria-label={`${text} ${label}`} onClick={onClick}>
      {text}
    </button>
  );
  return (
    <div className="nt-field">
      <div className="nt-field-head">
        <label htmlFor={id} className="nt-clipped">
          {label}
        </label>
        <span className="nt-field-type nt-muted nt-clipped">{field.type}</span>
        {field.uploads && !field.from && (
          <label className="nt-link nt-upload">
            Upload
            <input type="file" aria-label={`Upload ${label}`} onChange={({ target }) => pick(target.files?.[0])} />
          </label>
        )}
        {field.stored && !field.from && link(field.dynamic ? "Remove" : "Reset", () => submit())}
        {field.from
          ? link("Disconnect", () => act("disconnect", { node, name: field.name }))
          : field.wirable && <Sources node={node} name={field.name} />}
      </div>
      {field.from ? (
        <div className="nt-muted nt-clipped">From {field.from}</div>
      ) : field.control === "code" ? (
        <CodeField {...editing} inputs={inputs} />
      ) : (
        <Control {...editing} />
      )}
      {refusal ? (
        <div className="nt-field-help nt-error" role="alert">
          {refusal}
        </div>
      ) : (
        field.help && <div className="nt-field-help nt-muted">{field.help}</div>
      )}
    </div>
  );
}

/** Wires an input without a mouse, and reaches those that show no dot on the canvas. */
function Sources({ node, name }: { node: string; name: string }) {
  const { act } = use(ActionsContext);
  const [opened, setOpened] = useState(0);
  const sources = useQuery<string[][]>("sources", opened ? { node, name } : null, opened) ?? [];
  const look = () => setOpened((count) => count + 1);
  return (
    <select
      className="nt-link nt-sources"
      aria-label={`Connect ${name}`}
      value=""
      onFocus={look}
      onPointerEnter={look}
      onChange={({ target }) => act("connect", { from: sources[Number(target.value)], to: [node, name] })}
    >
      <option value="">Connect</option>
      {sources.map((source, index) => (
        <option key={source.join(".")} value={index}>
          {source.join(".")}
        </option>
      ))}
    </select>
  );
}

async function upload(mirror: Mirror, node: string, name: string, file: File): Promise<Reply> {
  const details = { node, name, upload: String(Math.random()), file: file.name, size: file.size };
  for (let start = 0; ; start += UPLOAD_PIECE_BYTES) {
    const buffer = await file.slice(start, start + UPLOAD_PIECE_BYTES).arrayBuffer();
    const reply = await mirror.request("upload", { ...details, start, buffer });
    if (reply.error || start + UPLOAD_PIECE_BYTES >= file.size) return reply;
  }
}
