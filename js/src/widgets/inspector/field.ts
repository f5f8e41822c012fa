// See nodetool_jupyter/widgets/fields.py.
export interface Field {
  name: string;
  type: string;
  help: string;
  control: "line" | "lines" | "text" | "code" | "number" | "switch" | "choice" | "color" | "model" | "json" | "locked";
  choices: string[];
  text: string;
  stored: boolean;
  wirable: boolean;
  dynamic: boolean;
  uploads: boolean;
  range?: [number, number];
  /** Which models to offer. */
  purpose?: string;
  from?: string | null;
  label?: string;
}

/** What a control needs: the text to show, and ways to change it. */
export interface Editing {
  id: string;
  field: Field;
  text: string;
  invalid: boolean;
  /** While the user types. */
  type: (text: string) => void;
  /** When they leave the control, or press Enter. */
  commit: () => void;
  /** Both at once. */
  choose: (text: string) => void;
}

export function parsed(text: string): Record<string, string | undefined> {
  try {
    return JSON.parse(text) ?? {};
  } catch {
    return {};
  }
}
