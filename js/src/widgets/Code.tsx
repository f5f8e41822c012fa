// Code and diffs as React elements.
import { classHighlighter, highlightCode } from "@lezer/highlight";
import { parser as javascript } from "@lezer/javascript";
import { parser as python } from "@lezer/python";
import { type ReactNode, useMemo } from "react";

const MOST_CHARACTERS_HIGHLIGHTED = 20_000;
const expression = javascript.configure({ top: "SingleExpression" });
const PARSERS = new Map([
  ...["js", "javascript", "ts", "typescript"].map((name) => [name, javascript] as const),
  ...["py", "python"].map((name) => [name, python] as const),
  ["json", expression],
]);

function highlighted(text: string, language: string): ReactNode {
  const parser = PARSERS.get(language.toLowerCase());
  if (!parser || text.length > MOST_CHARACTERS_HIGHLIGHTED) return text;
  const parts: ReactNode[] = [];
  const put = (piece: string, classes: string) =>
    parts.push(
      <span key={parts.length} className={classes}>
        {piece}
      </span>,
    );
  highlightCode(text, parser.parse(text), classHighlighter, put, () => parts.push("\n"));
  return parts;
}

export function Code({ text, language = "" }: { text: string; language?: string }) {
  return <pre className="nt-code">{useMemo(() => highlighted(text, language), [text, language])}</pre>;
}

export function Diffs({ diffs }: { diffs: Record<string, string> }) {
  return Object.entries(diffs).map(([place, diff]) => (
    <section key={place} aria-label={`Changes to ${place}`}>
      <small className="nt-muted">{place}</small>
      <pre className="nt-code nt-diff">
        {diff.split("\n").map((line, index) => (
          // biome-ignore lint/suspicious/noArrayIndexKey: lines have no identity but their place
          <div key={index} data-sign={line[0]}>
            {line}
          </div>
        ))}
      </pre>
    </section>
  ));
}
