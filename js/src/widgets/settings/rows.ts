// The rows that the kernel sends. See nodetool_jupyter/widgets/settings.py.
import { useId } from "react";
import { useMirror, useRow } from "../hooks";

/** The fields of a `Profile` that differ from their defaults. */
export type Fields = Record<string, unknown> & {
  provider: string;
  model?: string;
  endpoint?: string;
  env_var?: string;
};

export interface Preset {
  id: string;
  title: string;
  fields: Fields;
  endpoint: string;
  models: string[];
  needsKey: boolean;
  variablesSet: string[];
}

export interface ProfileRow {
  name: string;
  isOwn: boolean;
  isDefault: boolean;
  fields?: Fields;
  keySource?: string | null;
  problem?: string;
}

export interface SettingsRow {
  presets: Preset[];
  profiles: ProfileRow[];
  problem?: string;
}

export interface JobRow {
  status: "idle" | "running" | "done" | "failed";
  message?: string;
  isWarning?: boolean;
  models?: string[];
}

/** Work that the kernel does in the background for one view. Starting it again replaces what was running. */
export function useJob() {
  const mirror = useMirror();
  const job = useId();
  const row = useRow<JobRow>("jobs", job);
  return { ...row, start: (action: string, details: object = {}) => mirror.request(action, { ...details, job }) };
}

export type Job = ReturnType<typeof useJob>;
