import "./settings.css";
import { useEffect, useRef, useState } from "react";
import { Button } from "../Button";
import { Frame } from "../Frame";
import { useMirror, useRow } from "../hooks";
import { JobMessage, ProfileForm } from "./ProfileForm";
import { type Preset, type ProfileRow, type SettingsRow, useJob } from "./rows";

export function Settings() {
  const root = useRef<HTMLDivElement>(null);
  return (
    <Frame ref={root} className="nt-settings" label="Model settings">
      <div className="nt-bar">
        <strong className="nt-bar-text">Models</strong>
      </div>
      <SettingsBody />
    </Frame>
  );
}

export function SettingsBody() {
  const settings = useRow<SettingsRow>("state", "settings");
  const [editing, setEditing] = useState<{ preset: Preset; saved?: ProfileRow } | null>(null);
  const saving = useJob();
  useEffect(() => {
    if (saving.status === "done") setEditing(null);
  }, [saving.status]);
  if (!settings) return null;
  const { presets, profiles, problem } = settings;

  function edit(preset?: Preset, saved?: ProfileRow) {
    void saving.start("cancel_job");
    setEditing(preset ? { preset, saved } : null);
  }

  if (editing) {
    return <ProfileForm {...editing} taken={profiles.map(({ name }) => name)} saving={saving} onClose={() => edit()} />;
  }
  return (
    <div className="nt-settings-body">
      {problem && <div className="nt-error">{problem}</div>}
      <JobMessage job={saving} />
      {profiles.map((row) => (
        <SavedProfile
          key={row.name}
          row={row}
          onEdit={() =>
            edit(
              presets.find(({ id }) => id === row.fields?.provider),
              row,
            )
          }
          onDelete={() => saving.start("delete_profile", { name: row.name })}
        />
      ))}
      <div className="nt-muted">{profiles.length ? "Add another profile" : "Choose where your models run."}</div>
      <div className="nt-presets">
        {presets
          .toSorted((a, b) => Number(b.variablesSet.length > 0) - Number(a.variablesSet.length > 0))
          .map((preset) => (
            <button key={preset.id} type="button" className="nt-preset" onClick={() => edit(preset)}>
              <strong className="nt-clipped">{preset.title}</strong>
              <span className={`nt-clipped ${preset.variablesSet.length ? "nt-success" : "nt-muted"}`}>
                {hintOf(preset)}
              </span>
            </button>
          ))}
      </div>
    </div>
  );
}

function hintOf({ variablesSet: [set], fields, needsKey }: Preset): string {
  return set ? `✓ ${set} is set` : (fields.env_var ?? (needsKey ? "Needs a key" : "No key needed"));
}

function SavedProfile({ row, onEdit, onDelete }: { row: ProfileRow; onEdit: () => void; onDelete: () => void }) {
  const mirror = useMirror();
  const [confirming, setConfirming] = useState(false);
  const key = row.keySource
    ? `key from ${row.keySource}`
    : row.fields?.env_var
      ? `${row.fields.env_var} is not set`
      : "no key";
  const facts = [row.fields?.provider, row.fields?.model, key, !row.isOwn && "set by your administrator"];
  return (
    <div className="nt-profile" data-name={row.name}>
      <div>
        <strong>{row.name}</strong> {row.isDefault && <span className="nt-badge">default</span>}
        <div className={row.problem ? "nt-error" : "nt-muted"}>{row.problem ?? facts.filter(Boolean).join(" · ")}</div>
      </div>
      {row.fields && !row.isDefault && (
        <Button label="Make default" onClick={() => mirror.request("make_default", { name: row.name })} />
      )}
      {row.fields && <Button label="Edit" onClick={onEdit} />}
      {row.isOwn && (
        <Button
          label={confirming ? "Delete it and its key?" : "Delete"}
          onClick={confirming ? onDelete : () => setConfirming(true)}
        />
      )}
    </div>
  );
}
