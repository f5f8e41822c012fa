// A control for each kind of field.
import type { KeyboardEvent } from "react";
import { useQuery } from "../hooks";
import { type Editing, parsed } from "./field";

function Text({ id, field, text, invalid, type, commit }: Editing) {
  function onKeyDown(event: KeyboardEvent<HTMLTextAreaElement>) {
    const command = event.ctrlKey || event.metaKey;
    const takesLines = ["text", "lines", "json"].includes(field.control);
    if (event.nativeEvent.isComposing) return;
    if (event.key === "Enter" && (command || !(takesLines || event.shiftKey))) {
      event.preventDefault();
      commit();
    } else if (event.key === "Escape") event.currentTarget.closest<HTMLElement>(".nt")?.focus();
  }

  return (
    <textarea
      id={id}
      className={`nt-input nt-control-${field.control}`}
      rows={field.control === "text" ? 5 : 1}
      placeholder={field.control === "lines" ? "One on each line" : undefined}
      spellCheck={false}
      aria-invalid={invalid}
      value={text === "null" && ["json", "number", "color"].includes(field.control) ? "" : text}
      onChange={(event) => type(event.target.value)}
      onBlur={commit}
      onKeyDown={onKeyDown}
    />
  );
}

function Amount(editing: Editing) {
  const { field, text, type, commit } = editing;
  if (!field.range) return <Text {...editing} />;
  const [min, max] = field.range;
  return (
    <div className="nt-beside">
      <input
        type="range"
        aria-label={`${field.label ?? field.name}, from ${min} to ${max}`}
        {...{ min, max }}
        step={field.type === "int" ? 1 : (max - min) / 100}
        value={Number(text) || 0}
        onChange={(event) => type(event.target.value)}
        onPointerUp={commit}
        onKeyUp={commit}
      />
      <Text {...editing} />
    </div>
  );
}

function Switch({ id, text, choose }: Editing) {
  return <input id={id} type="checkbox" checked={text === "true"} onChange={() => choose(String(text !== "true"))} />;
}

function Choice({ id, field, text, choose }: Editing) {
  return (
    <select id={id} className="nt-input" value={text} onChange={(event) => choose(event.target.value)}>
      {(field.choices.includes(text) ? field.choices : [text, ...field.choices]).map((choice) => (
        <option key={choice} value={choice}>
          {choice.replace(/^"(.*)"$/, "$1")}
        </option>
      ))}
    </select>
  );
}

function Colour({ id, text, type, commit }: Editing) {
  const { value = "" } = parsed(text);
  return (
    <div className="nt-beside">
      <input
        id={id}
        type="color"
        value={value?.slice(0, 7) || "#000000"}
        onChange={(event) => type(JSON.stringify({ type: "color", value: event.target.value }))}
        onBlur={commit}
      />
      <code>{value}</code>
    </div>
  );
}

function Model({ id, field, text, type, commit, choose }: Editing) {
  const models =
    useQuery<{ profile: string; provider: string; id: string }[]>("models", { purpose: field.purpose }) ?? [];
  const profiles = models.filter(({ profile }, index) => profile !== models[index - 1]?.profile);
  const ref = parsed(text);
  const chosen = ref.profile ?? (ref.provider && ref.provider !== "empty" ? `${ref.provider}/` : "");
  const usual = profiles.find(({ profile }) => profile === chosen);
  return (
    <>
      <select
        id={id}
        className="nt-input"
        value={chosen}
        onChange={({ target: { value } }) => choose(value && JSON.stringify({ type: field.type, profile: value }))}
      >
        <option value="">The default model</option>
        {chosen && !usual && <option value={chosen}>{chosen.replace(/\/$/, "")}</option>}
        {profiles.map(({ profile, provider }) => (
          <option key={profile} value={profile}>
            {profile} ({provider})
          </option>
        ))}
      </select>
      {chosen && (
        <input
          className="nt-input"
          aria-label="Model name"
          list={`${id}-models`}
          placeholder={usual?.id}
          value={ref.id ?? ""}
          onChange={({ target: { value } }) => type(JSON.stringify({ ...ref, id: value, name: value }))}
          onBlur={commit}
          onKeyDown={({ key }) => key === "Enter" && commit()}
        />
      )}
      <datalist id={`${id}-models`}>
        {models.map((model) => model.profile === chosen && <option key={model.id} value={model.id} />)}
      </datalist>
    </>
  );
}

const Locked = () => <div className="nt-muted">Too long to edit here. Use wf.set().</div>;

const CONTROLS = { number: Amount, switch: Switch, choice: Choice, color: Colour, model: Model, locked: Locked };

export function Control(editing: Editing) {
  const Chosen = CONTROLS[editing.field.control as keyof typeof CONTROLS] ?? Text;
  return <Chosen {...editing} />;
}
