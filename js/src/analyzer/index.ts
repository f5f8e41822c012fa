// Runs in QuickJS inside the kernel. It parses a body and never runs it.
import { type Facts, findFacts } from "./facts";
import { parseBody, type SyntaxFault } from "./parse";

function analyze(code: string): string {
  const parsed = parseBody(code);
  const answer: Facts | { fault: SyntaxFault } = "fault" in parsed ? parsed : findFacts(parsed);
  return JSON.stringify(answer);
}

Object.assign(globalThis, { analyze: (encoded: string) => analyze(JSON.parse(encoded)) });
