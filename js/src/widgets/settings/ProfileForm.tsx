import { type InputHTMLAttributes, type ReactNode, useEffect, useEffectEvent, useId, useState } from "react";
import { Button } from "../Button";
import { type Fields, type Job, type Preset, type ProfileRow, useJob } from "./rows";

interface Props {
  preset: Preset;
  saved?: ProfileRow;
  taken: string[];
  saving: Job;
  onClose: () => void;
}

const NUMBERS = {
  context_length: "Context length",
  max_tokens: "Most tokens in an answer",
  input_price: "$ per million tokens in",
  output_price: "$ per million tokens out",
  connect_timeout: "Connect timeout, s",
  idle_timeout: "Idle timeout, s",
  request_timeout: "Request timeout, s",
};
const CHOICES: [name: string, label: string, options: Record<string, unknown>][] = [
  ["tools", "Tool calls", { Native: "native", "As JSON text": "json" }],
  [
    "structured_output",
    "Structured output",
    { "Enforced by the server": "schema", "Asked for in the prompt": "prompt" },
  ],
  ["vision", "Images", { Yes: true, No: false }],
  ["reasoning", "Reasoning effort", { Low: "low", Medium: "medium", High: "high" }],
];

const originOf = (address: string) => (URL.canParse(address) ? new URL(address).origin : address);
const isExposed = (address: string) => /^http:\/\/(?!(localhost|127\.[\d.]+|\[::1\])([:/]|$))/.test(address);

function freeName(wish: string, taken: string[]): string {
  let name = wish;
  for (let number = 2; taken.includes(name); number++) name = `${wish}-${number}`;
  return name;
}

export function ProfileForm({ preset, saved, taken, saving, onClose }: Props) {
  const [first] = useState(saved?.fields ?? preset.fields);
  const [fields, setFields] = useState<Fields>(first);
  const [name, setName] = useState(saved?.name ?? freeName(preset.id, taken));
  const [key, setKey] = useState("");
  const [keepKey, setKeepKey] = useState(false);
  const [listing, testing, listId] = [useJob(), useJob(), useId()];

  const set = (field: string, value: unknown) =>
    setFields((now) => ({ ...now, [field]: value === "" ? undefined : value }));
  const [address, firstAddress] = [fields.endpoint ?? preset.endpoint, first.endpoint ?? preset.endpoint];
  const variableIsSet = !!fields.env_var && [saved?.keySource, ...preset.variablesSet].includes(fields.env_var);
  const hadKey = !!saved?.keySource || preset.variablesSet.includes(first.env_var ?? "");
  const moved = !!firstAddress && originOf(address) !== originOf(firstAddress);
  const withheld = moved && !keepKey && fields.env_var === first.env_var;
  const models = listing.models ?? preset.models;
  const model = fields.model ?? "";

  function start(job: Job, action: string) {
    const sent = { ...fields, env_var: withheld ? undefined : fields.env_var };
    void job.start(action, { name, secret: key, keepKey, isNew: !saved, fields: sent });
  }

  const listAtOnce = useEffectEvent(() => {
    if (!saved && address && (hadKey || !preset.needsKey)) start(listing, "list_models");
  });
  useEffect(() => listAtOnce(), []);
  const firstListed = listing.models?.[0];
  useEffect(() => setFields((now) => (now.model ? now : { ...now, model: firstListed })), [firstListed]);

  const text = (field: string, label: string, more: InputHTMLAttributes<HTMLInputElement> = {}, note?: ReactNode) => (
    <Labelled key={field} label={label} note={note}>
      {(id) => (
        <input
          id={id}
          className="nt-input"
          spellCheck={false}
          value={String(fields[field] ?? "")}
          onChange={({ target }) =>
            set(field, more.type === "number" && target.value ? Number(target.value) : target.value)
          }
          {...more}
        />
      )}
    </Labelled>
  );

  function keyNote(): ReactNode {
    if (key) return "It is kept in the keyring where there is a secure one, and never in the notebook.";
    if (hadKey && !(moved && !keepKey)) {
      return <span className="nt-success">✓ Uses the key from {saved?.keySource ?? first.env_var}.</span>;
    }
    return fields.env_var && !withheld && !variableIsSet ? `Type one, or set ${fields.env_var}.` : null;
  }

  return (
    <div className="nt-settings-body">
      <strong>{preset.title}</strong>
      <div className="nt-form">
        {text(
          "model",
          "Model",
          { list: listId },
          listing.models && `${listing.models.length} listed. Any other name works too.`,
        )}
        <Labelled label={preset.needsKey ? "API key" : "API key (optional)"} note={keyNote()}>
          {(id) => (
            <input
              id={id}
              className="nt-input"
              type="password"
              autoComplete="off"
              value={key}
              onChange={(event) => setKey(event.target.value)}
            />
          )}
        </Labelled>
        {text("endpoint", "Endpoint", { placeholder: preset.endpoint.replace("{region}", String(fields.region)) })}
        {text("name", "Profile name", {
          value: name,
          disabled: !!saved,
          onChange: (event) => setName(event.target.value),
        })}
        {"region" in first && text("region", "Region")}
      </div>
      <datalist id={listId}>
        {models.map((option) => (
          <option key={option} value={option} />
        ))}
      </datalist>
      {moved && hadKey && <Tick label="Send the existing key to this new host" value={keepKey} onChange={setKeepKey} />}
      {isExposed(address) && (
        <Tick
          label="Allow a key to be sent there unencrypted"
          value={!!fields.allow_insecure_http}
          onChange={(value) => set("allow_insecure_http", value)}
        />
      )}
      <details>
        <summary>Advanced</summary>
        <div className="nt-form">
          {text("env_var", "Key variable")}
          {text("auth_header", "Header for the key")}
          {"region" in first && text("access_key_env_var", "Access key id variable")}
          {CHOICES.map(([field, label, options]) => (
            <Labelled key={field} label={label}>
              {(id) => (
                <select
                  id={id}
                  className="nt-input"
                  value={Object.keys(options).find((option) => options[option] === fields[field]) ?? "Automatic"}
                  onChange={(event) => set(field, options[event.target.value])}
                >
                  {["Automatic", ...Object.keys(options)].map((option) => (
                    <option key={option}>{option}</option>
                  ))}
                </select>
              )}
            </Labelled>
          ))}
          {Object.entries(NUMBERS).map(([field, label]) => text(field, label, { type: "number", min: 0, step: "any" }))}
        </div>
      </details>
      <JobMessage job={listing} running="Asking for the models…" />
      <JobMessage job={testing} running="Testing with a real call…" />
      <JobMessage job={saving} running="Saving…" />
      <div className="nt-form-buttons">
        <Button label="Save" primary unavailable={!model} onClick={() => start(saving, "save_profile")} />
        <Button label="Test Connection" unavailable={!model} onClick={() => start(testing, "test_connection")} />
        <Button label="Refresh Models" onClick={() => start(listing, "list_models")} />
        <Button label="Cancel" onClick={onClose} />
      </div>
    </div>
  );
}

function Labelled({ label, note, children }: { label: string; note?: ReactNode; children: (id: string) => ReactNode }) {
  const id = useId();
  return (
    <div>
      <label htmlFor={id}>{label}</label>
      {children(id)}
      {note && <div className="nt-form-note nt-muted">{note}</div>}
    </div>
  );
}

function Tick({ label, value, onChange }: { label: string; value: boolean; onChange: (value: boolean) => void }) {
  return (
    <label className="nt-warning">
      <input type="checkbox" checked={value} onChange={(event) => onChange(event.target.checked)} /> {label}
    </label>
  );
}

export function JobMessage({ job, running }: { job: Job; running?: string }) {
  if (job.status === "running" && running) {
    return (
      <div className="nt-form-buttons nt-muted" role="status">
        {running} <Button label="Stop" onClick={() => job.start("cancel_job")} />
      </div>
    );
  }
  const look = job.status === "failed" ? "nt-error" : job.isWarning ? "nt-warning" : "nt-success";
  return job.message && <output className={look}>{job.message}</output>;
}
