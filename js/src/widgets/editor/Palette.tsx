import { useMirror, useQuery, useTable } from "../hooks";
import { Picker } from "./Picker";
import type { NodeRow, TypeRow } from "./rows";
import type { End, Fitting } from "./useWiring";

interface Props {
  onPick: (key: string) => void;
  onClose: () => void;
}

const FIRST = [
  "Your functions",
  "Your scripts",
  "Models",
  "Code",
  "Inputs",
  "Outputs",
  "Data",
  "Files",
  "Streams",
  "Control",
];
const rank = ({ category }: TypeRow) => (FIRST.includes(category) ? FIRST.indexOf(category) : FIRST.length);

/** With `end`, it offers only the types that fit that wire. */
export function Palette({ end, ...props }: Props & { end?: End }) {
  const scripts = useQuery<Record<string, TypeRow>>("scripts", {}) ?? {};
  const fitting = useQuery<Fitting>("fits", end ?? null);
  const types = useTable<TypeRow>("types").filter(
    ([key, { listed }]) => listed && (!end || fitting?.kinds.includes(key)),
  );
  const choices = [...types, ...Object.entries(scripts)]
    .sort(([, a], [, b]) => rank(a) - rank(b) || a.category.localeCompare(b.category) || a.title.localeCompare(b.title))
    .map(([key, type]) => ({ key, ...type }));
  return <Picker label="Search nodes" choices={choices} {...props} />;
}

export function Finder(props: Props) {
  const rows = [...useMirror().table<NodeRow>("nodes")];
  const choices = rows.map(([key, row]) => ({
    key,
    title: row.title || row.label,
    category: row.label,
    help: row.summary ?? "",
  }));
  return <Picker label="Find in this workflow" choices={choices} {...props} />;
}
