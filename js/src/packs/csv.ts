import Papa from "papaparse";
import { promised, textOf } from "./facade";

interface Options {
  header?: boolean;
  delimiter?: string;
  escapeFormulae?: boolean;
}

// Stands for the "" that starts a row of empty cells, which tells such a row from a blank line.
const KEPT_EMPTY = "\ufffe";

function refuseOthers(caller: string, others: object): void {
  const [name] = Object.keys(others);
  if (name) throw new Error(`${caller} has no option "${name}". Its documentation lists them`);
}

export const parse = promised((data: unknown, { header = true, delimiter, ...others }: Options = {}) => {
  refuseOthers("csv.parse", others);
  // A file may mix its line endings, and Papa Parse picks one. Those inside quotes are data.
  const whole = textOf(data, "csv.parse").replace(/(^""(?=[,;\t|]*$))|(?:"[^"]*")+|\r\n?/gm, (found, empty) =>
    empty ? KEPT_EMPTY : found[0] === '"' ? found : "\n",
  );
  // Excel may name the delimiter on a first line of its own.
  const [hint = "", named] = /^sep=(.)\n/.exec(whole) ?? [];
  const text = whole.slice(hint.length);
  const settings = {
    delimiter: delimiter ?? named ?? delimiterOf(text),
    newline: "\n",
    skipEmptyLines: "greedy",
  } as const;
  const { data: rows, errors } = Papa.parse<string[]>(text, settings);
  for (const { type, message, index = 0 } of errors) {
    if (type === "Quotes") throw new Error(`csv.parse: ${message}, on line ${text.slice(0, index).split("\n").length}`);
  }
  for (const row of rows) if (row[0] === KEPT_EMPTY) row[0] = "";
  return header ? records(rows) : rows;
});

/** Papa Parse's own guess takes a one-column file, or one with decimal commas, for something else. */
function delimiterOf(text: string): string {
  const widths = (delimiter: string) =>
    Papa.parse<string[]>(text.slice(0, 65536), { delimiter, newline: "\n", skipEmptyLines: "greedy" }).data.map(
      (row) => row.length,
    );
  const scored = [",", ";", "\t", "|"].map((delimiter) => {
    const [first = 1, ...rest] = widths(delimiter);
    const even = rest.filter((width) => width === first).length;
    return { delimiter, score: first > 1 ? 1 + even + first / 1e6 : 0 };
  });
  return scored.reduce((best, next) => (next.score > best.score ? next : best)).delimiter;
}

function records([names = [], ...rows]: string[][]): Record<string, string>[] {
  const unique: string[] = [];
  for (const name of names) {
    let candidate = name;
    for (let copy = 1; unique.includes(candidate); copy++) candidate = `${name}_${copy}`;
    unique.push(candidate);
  }
  return rows.map((row, index) => {
    if (row.slice(names.length).some(Boolean)) {
      const counts = `${row.length} cells, and the header has ${names.length}`;
      const advice = "Check the delimiter, the quotes and that the first row is the header, or use {header: false}";
      throw new Error(`csv.parse: data row ${index + 1} has ${counts}. ${advice}`);
    }
    return Object.fromEntries(unique.map((name, column) => [name, row[column] ?? ""]));
  });
}

export const stringify = promised(
  (rows: object[], { header = true, delimiter = ",", escapeFormulae, ...others }: Options = {}) => {
    refuseOthers("csv.stringify", others);
    if (!Array.isArray(rows)) throw new TypeError("csv.stringify takes a list of records or of rows");
    const cell = (value: unknown) =>
      typeof value === "object" && value && !(value instanceof Date) ? JSON.stringify(value) : value;
    // Every key of every record: the first alone would drop columns.
    const names = Array.isArray(rows[0]) ? null : [...new Set(rows.flatMap((row) => Object.keys(row)))];
    const cells = rows.map((row) => (names?.map((name) => Reflect.get(row, name)) ?? (row as unknown[])).map(cell));
    for (const row of cells)
      if (row.every((value) => value == null || value === "")) (row as unknown[])[0] = KEPT_EMPTY;
    return Papa.unparse(names?.length && header ? [names, ...cells] : cells, {
      delimiter,
      newline: "\n",
      escapeFormulae,
    }).replaceAll(KEPT_EMPTY, '""');
  },
);

export default { parse, stringify };
