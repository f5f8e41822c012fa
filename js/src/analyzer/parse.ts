import { type FunctionDeclaration, type Node, type Program, parse, type Token, tokTypes } from "acorn";

export interface Place {
  line: number;
  column: number;
}

export interface SyntaxFault extends Place {
  message: string;
}

// On a line of its own, so that the user's columns stay as they are.
const OPENING = "async function* $body() {\n";
const LINE_BREAK = /\r\n|[\n\r\u2028\u2029]/g;

/** The user's code inside a function, which is what gets parsed. Offsets count from the start of `text`. */
export class Source {
  readonly text: string;
  readonly start = OPENING.length;
  readonly end: number;
  private lineStarts: number[];
  private hasPairs: boolean;

  constructor(code: string) {
    this.text = `${OPENING}${code}\n}`;
    this.end = this.start + code.length;
    this.lineStarts = [...this.text.matchAll(LINE_BREAK)].map((found) => found.index + found[0].length);
    this.hasPairs = /[\ud800-\udbff]/.test(code);
  }

  /** Counted from 1, in characters as Python counts them: an emoji is one. */
  place(offset: number): Place {
    let [low, high] = [0, this.lineStarts.length];
    while (high - low > 1) {
      const middle = (low + high) >> 1;
      if ((this.lineStarts[middle] ?? 0) <= offset) low = middle;
      else high = middle;
    }
    const from = this.lineStarts[low] ?? 0;
    return { line: low + 1, column: 1 + (this.hasPairs ? [...this.text.slice(from, offset)].length : offset - from) };
  }
}

export interface ParsedBody {
  source: Source;
  program: Program;
  body: FunctionDeclaration;
  /** Where parentheses are, leaving out those in comments and strings. */
  parentheses: Set<number>;
}

export function parseBody(code: string): ParsedBody | { fault: SyntaxFault } {
  const source = new Source(code);
  const parentheses = new Set<number>();
  let program: Program;
  try {
    program = parse(source.text, {
      ecmaVersion: "latest",
      sourceType: "module",
      allowImportExportEverywhere: true,
      ranges: true,
      onToken: ({ type, start }: Token) => {
        if (type === tokTypes.parenL || type === tokTypes.parenR) parentheses.add(start);
      },
    });
  } catch (error) {
    return { fault: faultOf(error, source) };
  }
  const [body, stray] = program.body;
  if (body?.type !== "FunctionDeclaration" || stray) {
    return { fault: { message: "Unexpected }", ...source.place((body as Node).end - 1) } };
  }
  return { source, program, body, parentheses };
}

function faultOf(error: unknown, source: Source): SyntaxFault {
  const { message, pos } = error as { message: string; pos?: number };
  const end = Math.max(source.start, source.text.slice(0, source.end).trimEnd().length);
  if (pos === undefined) return { message: "The code is nested too deeply", line: 1, column: 1 };
  if (pos >= end) return { message: "Unexpected end of code; check the brackets", ...source.place(end) };
  return { message: message.replace(/ \(\d+:\d+\)$/, ""), ...source.place(pos) };
}
