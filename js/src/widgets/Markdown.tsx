// Markdown as React elements. No HTML string is ever built, so markup in the text stays text.
import { lexer, type MarkedToken, type Token, type Tokens } from "marked";
import { Children, type ReactNode, useMemo } from "react";
import { Code } from "./Code";

export function Markdown({ text }: { text: string }) {
  return <div className="nt-markdown">{useMemo(() => all(lexer(text)), [text])}</div>;
}

const keyed = <Item,>(items: Item[], draw: (item: Item) => ReactNode) =>
  // biome-ignore lint/suspicious/noArrayIndexKey: tokens have no identity but their place
  items.map((item, index) => <Slot key={index}>{draw(item)}</Slot>);
const Slot = ({ children }: { children: ReactNode }) => Children.toArray(children);
const all = (tokens: Token[] = []) => keyed(tokens as MarkedToken[], element);
const cells = (row: Tokens.TableCell[], Cell: "th" | "td") => (
  <tr>
    {keyed(row, (cell) => (
      <Cell>{all(cell.tokens)}</Cell>
    ))}
  </tr>
);

function element(token: MarkedToken): ReactNode {
  switch (token.type) {
    case "heading":
      return <div className={`nt-heading nt-heading-${token.depth}`}>{all(token.tokens)}</div>;
    case "paragraph":
      return <p>{all(token.tokens)}</p>;
    case "blockquote":
    case "strong":
    case "em":
    case "del":
      return <token.type>{all(token.tokens)}</token.type>;
    case "list": {
      const items = keyed(token.items, (item) => <li>{all(item.tokens)}</li>);
      return token.ordered ? <ol start={token.start || 1}>{items}</ol> : <ul>{items}</ul>;
    }
    case "table":
      return (
        <table>
          <thead>{cells(token.header, "th")}</thead>
          <tbody>{keyed(token.rows, (row) => cells(row, "td"))}</tbody>
        </table>
      );
    case "code":
      return <Code text={token.text} language={token.lang} />;
    case "codespan":
      return <code>{token.text}</code>;
    // An image is shown as a link: loading it would tell its host that, and what, the user is reading.
    case "link":
    case "image":
      if (!/^https?:\/\//i.test(token.href)) return token.text;
      return (
        <a href={token.href} target="_blank" rel="noopener noreferrer">
          {token.type === "link" ? all(token.tokens) : token.text || token.href}
        </a>
      );
    case "br":
    case "hr":
      return <token.type />;
    case "text":
      return token.tokens ? all(token.tokens) : token.text;
    case "escape":
      return token.text;
    case "space":
    case "def":
      return null;
    default:
      return token.raw;
  }
}
