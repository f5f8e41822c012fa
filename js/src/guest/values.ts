// Values cross as JSON. What JSON cannot hold travels as {[MARK]: [kind, text]}; see sandbox/values.py.
import { bytesFromBase64, bytesToBase64 } from "./base64";

const MARK = "\u0000nt";
const ESCAPED_MARK = '"\\u0000nt"';
const MAX_DEPTH = 100;
const { stringify, parse } = JSON;
const { isArray } = Array;
const { getPrototypeOf, values } = Object;
const PLAIN = Object.prototype;

export function decode(text: string): unknown {
  return text.includes(ESCAPED_MARK) ? parse(text, revive) : parse(text);
}

function revive(_: string, value: unknown): unknown {
  const tagged = (value as Record<string, [string, string]> | null)?.[MARK];
  if (!tagged) return value;
  const [kind, text] = tagged;
  return kind === "bytes" ? bytesFromBase64(text) : kind === "int" ? BigInt(text) : Number(text);
}

/** Errors call the value `label`, or with a name, `label("name")`. */
export function encode(value: unknown, label: string, name?: string): string {
  return stringify(arePlain([value], 0) ? value : toPlain(value, name ? `${label}("${name}")` : label, [])) ?? "null";
}

/** The usual case, checked without copying anything. A call for each item would double the time. */
function arePlain(items: unknown[], depth: number): boolean {
  for (let index = items.length - 1; index >= 0; index--) {
    const item = items[index];
    const kind = typeof item;
    if (kind === "string") continue;
    if (kind === "number") {
      if ((item as number) <= 9007199254740991 && (item as number) >= -9007199254740991) continue;
      return false;
    }
    if (kind === "boolean" || item == null) continue;
    const members = getPrototypeOf(item) === PLAIN ? values(item) : isArray(item) && item;
    if (!members || depth >= MAX_DEPTH || !arePlain(members, depth + 1)) return false;
  }
  return true;
}

function toPlain(value: unknown, path: string, parents: unknown[]): unknown {
  const refuse = (reason: string) => new TypeError(`${path} ${reason}`);
  if (typeof value === "function" || typeof value === "symbol") {
    throw refuse(`is a ${typeof value}, which cannot leave the sandbox`);
  }
  if (typeof value === "bigint") return { [MARK]: ["int", String(value)] };
  // Beyond 2^53 a number is no longer an exact integer, so Python must not read it as one.
  if (typeof value === "number") return arePlain([value], 0) ? value : { [MARK]: ["float", String(value)] };
  if (typeof value !== "object" || value === null) return value;
  if (parents.includes(value)) throw refuse("holds itself; a cycle cannot leave the sandbox");
  if (parents.length >= MAX_DEPTH) throw refuse(`is nested more than ${MAX_DEPTH} deep`);
  if (value instanceof Promise) throw refuse("is a promise; await it first");
  if (value instanceof ArrayBuffer) return { [MARK]: ["bytes", bytesToBase64(new Uint8Array(value))] };
  if (value instanceof Uint8Array) return { [MARK]: ["bytes", bytesToBase64(value)] };
  if (value instanceof Error || value instanceof RegExp) return String(value);

  const inner = [...parents, value];
  if ("toJSON" in value && typeof value.toJSON === "function") return toPlain(value.toJSON(), path, inner);
  if (Symbol.iterator in value && !(value instanceof Map)) {
    return Array.from(value as Iterable<unknown>, (item, index) => toPlain(item, `${path}[${index}]`, inner));
  }
  const entries = value instanceof Map ? [...value] : Object.entries(value);
  if (entries.some(([key]) => typeof key === "object" && key)) throw refuse("is a Map with objects as keys");
  return Object.fromEntries(entries.map(([key, item]) => [key, toPlain(item, `${path}.${String(key)}`, inner)]));
}
