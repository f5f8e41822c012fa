// What the async packs share. The build wraps each pack in a function that is given `$host`.
import type { PackHost } from "../guest/modules";

declare const $host: PackHost;
export const host = $host;

/** Options that users pass on to a library. */
export type Options = Record<string, never>;

/** A synchronous function as an async one, whose rejection fails the run if nothing handles it. */
export function promised<P extends unknown[], R>(work: (...parameters: P) => R) {
  return (...parameters: P) => host.track((async () => work(...parameters))());
}

export function textOf(data: unknown, caller: string): string {
  if (typeof data === "string") return data.replace(/^\ufeff/, "");
  if (data instanceof Uint8Array) return host.toText(data);
  throw new TypeError(`${caller} takes text, not ${data === null ? "null" : typeof data}`);
}
