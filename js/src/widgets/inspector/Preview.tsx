// A node's result. The value stays in the kernel, and only the page that is shown is fetched.
import { useState } from "react";
import { Button } from "../Button";
import type { StatusRow } from "../editor/rows";
import { useQuery } from "../hooks";
import { Markdown } from "../Markdown";

type Paged = { total: number; size: number };
type Page =
  | { kind: "image" | "audio" | "video"; url: string }
  | (Paged & { kind: "text"; text: string })
  | (Paged & { kind: "table"; columns: string[]; rows: string[][] })
  | (Paged & { kind: "tree"; members: { key: string; summary: string; opens: boolean }[] });

interface Props {
  node: string;
  status?: StatusRow;
  path?: number[];
}

const LOOKS_LIKE_MARKDOWN = /^(#{1,6} |[-*] |\d+\. |```|\|)|\*\*\S/m;

export function Thumbnail({ node, status }: Props) {
  const page = useQuery<Page | null>("preview", { node, path: [], offset: 0 }, status);
  if (page?.kind === "image") return <img src={page.url} alt={`The result of ${node}`} draggable={false} />;
  return <div className="nt-lines">{status?.preview}</div>;
}

export function Preview({ node, status, path = [] }: Props) {
  const [offset, setOffset] = useState(0);
  const page = useQuery<Page | null>("preview", { node, path, offset }, status);
  if (!page) return null;
  if ("url" in page) {
    if (page.kind === "image") return <img src={page.url} alt={`The result of ${node}`} />;
    return <page.kind src={page.url} controls aria-label={`The result of ${node}`} />;
  }
  const { total, size } = page;
  const [first, last, all] = [offset + 1, Math.min(offset + size, total), total].map((n) => n.toLocaleString("en"));
  return (
    <>
      {page.kind === "text" && <Text text={page.text} />}
      {page.kind === "table" && <Table {...page} />}
      {page.kind === "tree" &&
        page.members.map((member, index) => (
          <Member key={member.key} {...{ node, status, member }} path={[...path, offset + index]} />
        ))}
      {(total > size || offset > 0) && (
        <div className="nt-pager nt-muted">
          {first}–{last} of {all}
          <Button
            label="Previous page"
            icon="back"
            iconOnly
            unavailable={!offset}
            onClick={() => setOffset(Math.max(0, offset - size))}
          />
          <Button
            label="Next page"
            icon="next"
            iconOnly
            unavailable={offset + size >= total}
            onClick={() => setOffset(offset + size)}
          />
        </div>
      )}
    </>
  );
}

function Text({ text }: { text: string }) {
  const [wantsSource, setWantsSource] = useState(false);
  const isMarkdown = LOOKS_LIKE_MARKDOWN.test(text);
  return (
    <>
      <div className="nt-section">{isMarkdown && !wantsSource ? <Markdown text={text} /> : <pre>{text}</pre>}</div>
      {isMarkdown && (
        <button type="button" className="nt-link" onClick={() => setWantsSource(!wantsSource)}>
          {wantsSource ? "Show as Markdown" : "Show the text"}
        </button>
      )}
    </>
  );
}

function Table({ columns, rows }: { columns: string[]; rows: string[][] }) {
  const line = (cells: string[], Cell: "th" | "td", key: number) => (
    <tr key={key}>
      {cells.map((cell, index) => (
        // biome-ignore lint/suspicious/noArrayIndexKey: cells have no identity but their place
        <Cell key={index} title={cell}>
          {cell}
        </Cell>
      ))}
    </tr>
  );
  return (
    <div className="nt-section nt-table">
      <table>
        <thead>{line(columns, "th", 0)}</thead>
        <tbody>{rows.map((cells, index) => line(cells, "td", index))}</tbody>
      </table>
    </div>
  );
}

function Member({ member, ...props }: Props & { member: { key: string; summary: string; opens: boolean } }) {
  const [isOpen, setIsOpen] = useState(false);
  const label = (
    <>
      <span className="nt-muted">{member.key}:</span> {member.summary}
    </>
  );
  if (!member.opens) return <div className="nt-member nt-clipped">{label}</div>;
  return (
    <details className="nt-member" onToggle={({ currentTarget }) => setIsOpen(currentTarget.open)}>
      <summary className="nt-clipped">{label}</summary>
      {isOpen && <Preview {...props} />}
    </details>
  );
}
