import "./inspector.css";
import { memo, use, useMemo, useState } from "react";
import { Button } from "../Button";
import { Diffs } from "../Code";
import { ActionsContext } from "../editor/actions";
import { CommandButton } from "../editor/CommandButton";
import type { Perform } from "../editor/commands";
import { duration, isNote, type Mark, type NodeRow, type Problem, type StatusRow, type TypeRow } from "../editor/rows";
import { useMirror, useQuery, useRow, useUncommittedText, useWaiting } from "../hooks";
import { FieldEditor } from "./FieldEditor";
import type { Field } from "./field";
import { Preview } from "./Preview";
import { ScriptPanel } from "./ScriptPanel";

const CODE = "nodetool.code.Code";

interface Props {
  id: string;
  perform: Perform;
  onClose: () => void;
}

export const Inspector = memo(function Inspector({ id, perform, onClose }: Props) {
  const row = useRow<NodeRow>("nodes", id);
  const type = useRow<TypeRow>("types", row?.type ?? "");
  const problems = useRow<Problem[]>("problems", id) ?? [];
  const status = useRow<StatusRow>("status", id);
  const mark = useRow<Mark>("marks", id);
  const { askToFix } = use(ActionsContext);
  if (!row) return null;
  const facts = status && [
    mark ?? (status.cached ? "cached" : duration(status.seconds)),
    status.tokens && `${status.tokens} tokens`,
    status.cost,
  ];

  return (
    <aside
      className="nt-inspector nt-panel"
      aria-label="Node settings"
      data-wide={row.type === CODE || status?.isTable || undefined}
    >
      <div className="nt-bar">
        <Name id={id} row={row} />
        <Button label="Close settings" icon="close" iconOnly onClick={onClose} />
      </div>
      <div className="nt-bar nt-node-tools">
        {!isNote(row) && (
          <>
            <CommandButton name="until" perform={perform} />
            <CommandButton name="onwards" perform={perform} />
            <CommandButton name="pin" perform={perform} pressed={mark === "pinned"} />
            <CommandButton name="bypass" perform={perform} pressed={!!row.bypassed} />
          </>
        )}
        <span className="nt-bar-text" />
        <CommandButton name="duplicate" perform={perform} />
        <CommandButton name="remove" perform={perform} label="Delete node" />
      </div>
      <div className="nt-inspector-body">
        {row.diffs && <Diffs diffs={row.diffs} />}
        {problems.map(({ severity, port, message, fix }) => (
          <div key={`${port} ${message}`} className={`nt-${severity}`}>
            {port && <strong>{port}: </strong>}
            {message} {fix}
          </div>
        ))}
        {status?.traceback && <Section title="Error" text={status.traceback} look="nt-error" />}
        {(status?.error || problems.some(({ severity }) => severity === "error")) && (
          <Button label="Ask the agent to fix this" icon="chat" onClick={() => askToFix(id)} />
        )}
        {(status?.preview !== undefined || mark === "pinned") && (
          <section className="nt-preview" aria-label="Result">
            <div className="nt-field-head">
              <strong>Result</strong>
              <span className="nt-muted">{facts?.filter(Boolean).join(" · ")}</span>
            </div>
            <Preview node={id} status={status} />
          </section>
        )}
        {row.proposed === "added" && <div className="nt-muted">It can be edited once it is accepted.</div>}
        <div className="nt-stack" inert={row.proposed === "added"}>
          <Fields id={id} row={row} />
        </div>
        {status?.logs && <Section title="Latest logs" text={status.logs.join("\n")} />}
        <div className="nt-field-help nt-muted">
          <code>
            {id}: {row.type}
          </code>
          <div className="nt-inspector-help">{type?.help}</div>
        </div>
      </div>
    </aside>
  );
});

function Name({ id, row }: { id: string; row: NodeRow }) {
  const mirror = useMirror();
  const { tell } = use(ActionsContext);
  const [typedText, setTypedText] = useState<string | null>(null);

  async function commit(text: string) {
    if (text !== row.title) {
      const { error } = await mirror.request("rename", { node: id, text });
      tell(error);
      if (error) return;
    }
    setTypedText((current) => (current === text ? null : current));
  }
  useUncommittedText(typedText !== null && typedText !== row.title, () => commit(typedText ?? row.title));

  return (
    <input
      className="nt-input nt-name"
      aria-label="Title"
      value={typedText ?? row.title}
      placeholder={row.label}
      onChange={({ target }) => setTypedText(target.value)}
      onBlur={({ target }) => commit(target.value)}
      onKeyDown={({ key, currentTarget }) => {
        if (key === "Escape") {
          currentTarget.value = row.title; // The blur below reads it before the next render.
          setTypedText(null);
        }
        if (key === "Enter" || key === "Escape") currentTarget.closest<HTMLElement>(".nt")?.focus();
      }}
    />
  );
}

function Fields({ id, row }: { id: string; row: NodeRow }) {
  const mirror = useMirror();
  const [sent, setSent] = useState(0);
  const version = useMemo(() => [row, sent], [row, sent]);
  const fields = useQuery<Field[]>("fields", { node: id }, version);
  const waiting = useWaiting();
  if (!fields) return waiting && <div className="nt-muted">Waiting for the kernel…</div>;
  const inputs = fields.filter(({ dynamic }) => dynamic).map(({ name }) => name);
  const isCode = row.type === CODE;
  const isRare = ({ dynamic, control }: Field) => isCode && !dynamic && control !== "code";

  const editor = (field: Field) => (
    <FieldEditor
      key={field.name}
      {...{ field, inputs }}
      node={id}
      send={async (text, baseText) => {
        const reply = await mirror.request(text === undefined ? "reset" : "set", {
          node: id,
          name: field.name,
          text,
          baseText,
        });
        setSent((count) => count + 1);
        return reply;
      }}
    />
  );
  return (
    <>
      {fields.filter((field) => !isRare(field)).map(editor)}
      {row.takesNewInputs && <NewInput node={id} />}
      {isCode && <ScriptPanel node={id} version={version} />}
      {isCode && (
        <details>
          <summary className="nt-muted">Limits and secrets</summary>
          <div className="nt-stack">{fields.filter(isRare).map(editor)}</div>
        </details>
      )}
    </>
  );
}

function NewInput({ node }: { node: string }) {
  const { act } = use(ActionsContext);
  const [name, setName] = useState("");
  const add = () => name.trim() && act("add_input", { node, name: name.trim() }).then(() => setName(""));
  return (
    <div className="nt-beside">
      <input
        className="nt-input"
        aria-label="Name of a new input"
        placeholder="Name of a new input"
        value={name}
        onChange={({ target }) => setName(target.value)}
        onKeyDown={({ key }) => key === "Enter" && add()}
      />
      <Button label="Add input" icon="add" iconOnly unavailable={!name.trim()} onClick={add} />
    </div>
  );
}

function Section({ title, text, look = "" }: { title: string; text: string; look?: string }) {
  return (
    <section aria-label={title}>
      <div className="nt-field-head">
        <strong>{title}</strong>
      </div>
      <pre className={`nt-section ${look}`}>{text}</pre>
    </section>
  );
}

export function SelectionTools({ count, perform }: { count: number; perform: Perform }) {
  return (
    <div className="nt-selection-tools nt-panel" role="toolbar" aria-label="Selection">
      <span className="nt-muted">{count.toLocaleString("en")} nodes</span>
      {(["group", "bypass", "duplicate", "remove"] as const).map((name) => (
        <CommandButton key={name} name={name} perform={perform} />
      ))}
    </div>
  );
}
