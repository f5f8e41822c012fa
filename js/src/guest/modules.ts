// What static imports are rewritten to use. See analyzer/rewrite.ts.
import { toBytes, toText } from "./encoding";
import { nodeFunction } from "./flow";
import { ask } from "./host";
import { track } from "./rejections";

type Exports = Record<string, unknown>;

/** What a pack may use besides the globals. */
export const packHost = { ask, track, toBytes, toText };
export type PackHost = typeof packHost;

const modules = new Map<string, Exports>();

/** Stands for `Function`, whose prototype libraries use. */
export const NoFunction = Object.assign(
  () => {
    throw new EvalError("Making code from strings is not available in the sandbox");
  },
  { prototype: Function.prototype },
);

export function definePack(specifier: string, build: (host: PackHost, noFunction: unknown) => Exports): void {
  const exports = build(packHost, NoFunction);
  modules.set(specifier, { default: exports, ...exports });
}

export function defineTools(specifier: string, names: string[]): void {
  const tools = Object.fromEntries(names.map((name) => [name, (input = {}) => ask(`tool.${name}`, input)]));
  modules.set(specifier, { ...tools, default: tools });
}

export function defineNodes(specifier: string, types: Record<string, string>): void {
  const nodes = Object.fromEntries(Object.entries(types).map(([name, type]) => [name, nodeFunction(type)]));
  modules.set(specifier, { ...nodes, default: nodes });
}

export function importModule(specifier: string): Exports | undefined {
  return modules.get(specifier);
}
