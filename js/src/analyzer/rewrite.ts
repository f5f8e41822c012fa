// The body as QuickJS runs it. Lines stay where they are, and each insertion is recorded to correct columns.
import type { AnyNode, Function as FunctionNode, ImportDeclaration } from "acorn";
import type { ParsedBody } from "./parse";

export interface Rewritten {
  /** A function of the helpers in guest/index.ts that gives the body. The user's code starts on its second line. */
  source: string;
  /** Each as [line, column, length]. */
  insertions: [number, number, number][];
}

interface Edit {
  at: number;
  text: string;
  /** How many characters it takes the place of. An edit that replaces keeps the length. */
  replaces: number;
  order: number;
}

/** Feed it inner nodes before outer ones. */
export class Rewriter {
  private edits: Edit[] = [];
  private header = "";

  constructor(private parsed: ParsedBody) {}

  /** The binding has no modules, so an import becomes a constant at the top. */
  hoist(node: ImportDeclaration): void {
    const module = `$$import(${JSON.stringify(node.source.value)})`;
    for (const specifier of node.specifiers) {
      const name = importedName(specifier);
      this.header += `const ${specifier.local.name}=${module}${name === null ? "" : `[${JSON.stringify(name)}]`};`;
    }
    this.blank(node.start, node.end, ";");
  }

  /** An async function becomes a plain one that calls it and hands its promise to `track`. */
  trackPromiseOf(node: FunctionNode & AnyNode, parent: AnyNode | undefined): void {
    const { source, parentheses } = this.parsed;
    if (node.type === "ArrowFunctionExpression") {
      this.open(node.start, "(...$$)=>{return $$track((");
    } else {
      const isMethod = parentheses.has(node.start) && parent;
      const from = isMethod ? parent.start : node.start;
      const keyword = source.text.indexOf("async", from);
      let [opening, closing] = [node.id?.end ?? node.start, node.body.start];
      while (!parentheses.has(opening)) opening++;
      while (!parentheses.has(closing)) closing--;
      this.blank(keyword, keyword + "async".length);
      this.open(opening, "(...$$){return $$track((async");
      this.close(closing + 1, "=>");
    }
    this.close(node.end, ")(...$$))}");
  }

  open(at: number, text: string): void {
    this.edits.push({ at, text, replaces: 0, order: Number.MAX_SAFE_INTEGER - this.edits.length });
  }

  private close(at: number, text: string): void {
    this.edits.push({ at, text, replaces: 0, order: this.edits.length });
  }

  private blank(at: number, end: number, first = " "): void {
    const rest = this.parsed.source.text.slice(at + 1, end).replace(/./gu, " ");
    this.edits.push({ at, text: first + rest, replaces: end - at, order: Number.POSITIVE_INFINITY });
  }

  finish(yields: boolean): Rewritten {
    const { source } = this.parsed;
    const insertions: Rewritten["insertions"] = [];
    let [code, done] = ["", source.start];
    for (const { at, text, replaces } of this.edits.sort((a, b) => a.at - b.at || a.order - b.order)) {
      code += source.text.slice(done, at) + text;
      done = at + replaces;
      const { line, column } = source.place(at);
      if (!replaces) insertions.push([line, column, text.length]);
    }
    const opening = `(($$import,$$track)=>async function${yields ? "*" : ""}(){"use strict";${this.header}\n`;
    return { source: `${opening}${code}${source.text.slice(done, source.end)}\n})`, insertions };
  }
}

/** Null for `* as name`. */
export function importedName(specifier: ImportDeclaration["specifiers"][number]): string | null {
  if (specifier.type !== "ImportSpecifier") return specifier.type === "ImportDefaultSpecifier" ? "default" : null;
  return specifier.imported.type === "Identifier" ? specifier.imported.name : String(specifier.imported.value);
}
