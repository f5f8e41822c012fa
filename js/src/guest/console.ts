import { tell } from "./host";

function show(value: unknown): string {
  if (typeof value !== "object" || value === null || value instanceof Error || value instanceof RegExp) {
    return String(value);
  }
  try {
    return JSON.stringify(value, (_, item) => {
      if (item instanceof Map) return Object.fromEntries(item);
      if (item instanceof Set || item instanceof Uint8Array) return [...item];
      return typeof item === "bigint" ? `${item}n` : item;
    });
  } catch {
    return "[an object that holds itself]";
  }
}

const logger =
  (prefix: string) =>
  (...values: unknown[]) =>
    tell("log", prefix + values.map(show).join(" "));

export const guestConsole = {
  log: logger(""),
  info: logger(""),
  debug: logger(""),
  warn: logger("[warn] "),
  error: logger("[error] "),
};

const warned = new Set<string>();

function warnOnce(message: string): void {
  if (!warned.has(message)) guestConsole.warn(message);
  warned.add(message);
}

/** Mistakes that JavaScript here would let pass without a word. */
export function warnOfPitfalls(): void {
  // QuickJS has no `Intl`. The number is how many arguments a method really reads.
  const localised = [
    [Number.prototype, "toLocaleString", -1],
    [String.prototype, "localeCompare", 1],
    ...["", "Date", "Time"].map((part) => [Date.prototype, `toLocale${part}String`, -1] as const),
  ] as const;
  for (const [owner, name, heeded] of localised) {
    const original = Reflect.get(owner, name);
    const advice = heeded < 0 ? "Use format.number or format.date." : "It compares code points.";
    Reflect.set(owner, name, function (this: unknown, ...parameters: unknown[]) {
      if (parameters.length > heeded) warnOnce(`${name} ignores locales and options here. ${advice}`);
      return original.apply(this, parameters);
    });
  }
  for (const name of ["length", "ok", "body", "json", "text"]) {
    const get = () => warnOnce(`.${name} was read from a promise. Is an await missing?`);
    Object.defineProperty(Promise.prototype, name, { get, configurable: true });
  }
}
