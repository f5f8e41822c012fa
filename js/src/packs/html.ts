import { type CheerioAPI, load } from "cheerio";
import type { AnyNode, ParentNode, Element as Tag } from "domhandler";
import Turndown from "turndown";
import { type Options, promised, textOf } from "./facade";
import { expandSpans } from "./html/spans";

const UNSEEN = new Set(["script", "style", "noscript", "template"]);
const FURNITURE = "nav, aside, footer, form, body > header, [role=navigation], [aria-hidden=true]";
const BLOCKS = new Set(
  "p div li tr h1 h2 h3 h4 h5 h6 section article header footer blockquote pre dt dd br hr".split(" "),
);
const ROW_GROUPS = new Set(["thead", "tbody", "tfoot"]);
const LINE_END = "\u2029";

const pageOf = (html: unknown) => load(textOf(html, "The html pack"));

export const select = promised(
  (html: unknown, selector: string, { attr, limit }: { attr?: string; limit?: number } = {}) => {
    if (limit !== undefined && !(limit >= 0))
      throw new RangeError(`html.select: limit must be 0 or more, not ${limit}`);
    const page = pageOf(html);
    page("br").replaceWith("\n");
    const texts = page(selector)
      .toArray()
      .map((element) => (attr ? page(element).attr(attr) : page(element).text()));
    const found = texts.flatMap((text) => text?.trim() ?? []);
    return found.slice(0, limit);
  },
);

/** Without a caret, 10<sup>2</sup> would read as 102. */
const formatSuperscript = (precedingText: string, text: string) =>
  /\d$/.test(precedingText) && /^[-+−]?\d/.test(text) ? `^${text}` : text;

const findChildren = (parent: Element, ...names: string[]) =>
  Array.from(parent.children).filter((child) => names.includes(child.localName));

/** Turndown alone would give each cell as a paragraph. Markdown has no spans, so a spanning cell is repeated. */
function writeTables(turndown: Turndown): void {
  const cellTexts = new Map<Element | undefined, string>();
  turndown.addRule("cell", {
    filter: ["th", "td"],
    replacement(text, cell) {
      cellTexts.set(
        cell,
        text
          .trim()
          .replaceAll("|", "\\|")
          .replace(/\s*\n\s*/g, " "),
      );
      return "";
    },
  });
  turndown.addRule("table", {
    filter: "table",
    replacement(caption, table) {
      const grid = ["thead", "tbody", "tfoot"]
        .flatMap((name) => findChildren(table, name))
        .map((group) => findChildren(group, "tr").map((row) => findChildren(row, "th", "td")))
        .flatMap((rows) => expandSpans(rows, (cell, name) => cell.getAttribute(name)))
        .filter((slots) => slots.length);
      // Markdown drops the cells that lie beyond the header's last column.
      const length = grid.reduce((width, slots) => Math.max(width, slots.length), 0);
      const lines = grid.map(
        (slots) => `| ${Array.from({ length }, (_, index) => cellTexts.get(slots[index]) ?? "").join(" | ")} |`,
      );
      if (lines.length) lines.splice(1, 0, `|${" --- |".repeat(length)}`);
      return `\n\n${`${caption.trim()}\n\n${lines.join("\n")}`.trim()}\n\n`;
    },
  });
}

export const toMarkdown = promised((html: unknown, { turndown }: { turndown?: Options } = {}) =>
  new Turndown({ headingStyle: "atx", codeBlockStyle: "fenced", ...turndown })
    .remove(["script", "style", "noscript", "title"])
    .use(writeTables)
    .addRule("superscript", {
      filter: "sup",
      replacement: (text, node) => formatSuperscript(node.previousSibling?.textContent ?? "", text),
    })
    .turndown(textOf(html, "html.toMarkdown")),
);

const isTag = (node: AnyNode): node is Tag => node.type === "tag";

function getTrailingText(node: AnyNode | null): string {
  if (node?.type === "text") return node.data;
  return node && isTag(node) ? getTrailingText(node.lastChild) : "";
}

function textsIn(node: AnyNode): string {
  if (node.type === "text") return node.data;
  if (!("name" in node && "children" in node) || UNSEEN.has(node.name)) return "";
  if (ROW_GROUPS.has(node.name)) return formatRowGroup(node);
  if (node.name === "sup") return formatSuperscript(getTrailingText(node.prev), node.children.map(textsIn).join(""));
  const edge = BLOCKS.has(node.name) ? LINE_END : node.name === "td" || node.name === "th" ? " " : "";
  return edge + node.children.map(textsIn).join("") + edge;
}

/** A cell is repeated on the line of each row that it spans. */
function formatRowGroup(group: ParentNode): string {
  const rows = group.children.filter(isTag).map((row) => row.children.filter(isTag));
  return expandSpans(rows, (cell, name) => cell.attribs[name])
    .map((slots) => LINE_END + [...new Set(slots)].map((cell) => (cell ? textsIn(cell) : "")).join("") + LINE_END)
    .join("");
}

/** A line for each block, with other white space collapsed as a browser does. */
function visibleText(page: CheerioAPI, root: string): string {
  const lines = page(root).toArray().map(textsIn).join("").split(LINE_END);
  return lines
    .map((line) => line.replace(/\s+/g, " ").trim())
    .filter(Boolean)
    .join("\n");
}

export const toText = promised((html: unknown) => visibleText(pageOf(html), "body"));

export const extractReadableText = promised((html: unknown) => {
  const page = pageOf(html);
  page(FURNITURE).remove();
  return visibleText(page, ["article", "main"].find((root) => page(root).length === 1) ?? "body");
});

function resolved(address: string, base?: string): string {
  return base && URL.canParse(address, base) ? new URL(address, base).href : address;
}

export const extractLinks = promised((html: unknown, given?: string) => {
  const page = pageOf(html);
  const own = resolved(page("base[href]").attr("href") ?? "", given);
  const base = URL.canParse(own) ? own : given;
  const home = base ?? "https://page.invalid";
  return page("a[href]")
    .toArray()
    .map((link) => {
      const href = link.attribs.href?.trim() ?? "";
      const isInternal = URL.canParse(href, home) && new URL(href, home).host === new URL(home).host;
      return { href: resolved(href, base), text: page(link).text().trim(), type: isInternal ? "internal" : "external" };
    });
});

const sourcesOf = (selector: string) =>
  promised((html: unknown, base?: string) =>
    pageOf(html)(selector)
      .toArray()
      .flatMap((element) => {
        const source = "attribs" in element && element.attribs.src?.trim();
        return source ? resolved(source, base) : [];
      }),
  );

export const extractImages = sourcesOf("img");
export const extractAudio = sourcesOf("audio, audio source");
export const extractVideos = sourcesOf("video, video source, iframe");

export const extractMetadata = promised((html: unknown) => {
  const page = pageOf(html);
  const meta = (name: string) => page(`meta[name="${name}" i]`).attr("content") ?? null;
  return {
    title: page("title").first().text().trim() || null,
    description: meta("description"),
    keywords: meta("keywords"),
  };
});

export default {
  select,
  toMarkdown,
  toText,
  extractReadableText,
  extractLinks,
  extractImages,
  extractAudio,
  extractVideos,
  extractMetadata,
};
