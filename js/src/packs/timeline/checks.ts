// Names and times are checked here, where an error has a line. The kernel checks the other values on saving.
export type Options = Record<string, unknown>;

export const shown = (value: unknown) =>
  typeof value === "string" || Array.isArray(value) ? JSON.stringify(value).slice(0, 60) : String(value);

/** `known` holds names, with spaces between them. */
export function options(call: string, given: unknown, known: string, noun = "option"): Options {
  if (given === undefined) return {};
  if (typeof given !== "object" || given === null || Array.isArray(given)) {
    throw new TypeError(`${call} takes an object, not ${shown(given)}`);
  }
  const names = known.split(" ");
  const unknown = Object.keys(given).find((key) => !names.includes(key));
  if (unknown === undefined) return given as Options;
  const advice = known ? `There are: ${names.join(", ")}` : "It takes none";
  throw new TypeError(`${call}: the ${noun} "${unknown}" is not supported. ${advice}`);
}

/** Seconds as milliseconds, without the dust of floating point. */
export function time(call: string, name: string, seconds: unknown): number {
  if (typeof seconds !== "number" || !Number.isFinite(seconds) || seconds < -1e-9) {
    throw new RangeError(`${call}: ${name} must be seconds, from 0, not ${shown(seconds)}`);
  }
  return Math.round(Math.abs(seconds) * 1e6) / 1e3;
}

export function length(call: string, name: string, seconds: unknown): number {
  const milliseconds = time(call, name, seconds);
  if (!milliseconds) throw new RangeError(`${call}: ${name} must be above 0`);
  return milliseconds;
}

/** Calls a function that adds elements, which must all be there when it returns. */
export function build<P extends unknown[]>(call: string, work: unknown, ...parameters: P): void {
  if (typeof work !== "function") throw new TypeError(`${call} takes a function last, not ${shown(work)}`);
  if (work(...parameters) instanceof Promise) {
    throw new TypeError(`${call} does not support an async function. Await what it needs before the call`);
  }
}
