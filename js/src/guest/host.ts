// The guest's ways out. The worker defines `$write` and `$native`, and they are hidden before any user code runs.
import { NativePromise, promises, track } from "./rejections";
import { encode } from "./values";

declare const $write: (line: string) => void;
declare const $native: (request: string) => string;
const write = $write;
const callWorker = $native;
for (const name of ["$write", "$native"]) Reflect.deleteProperty(globalThis, name);

const { parse, stringify } = JSON;

export interface Reply {
  id: number;
  value?: unknown;
  error?: string;
  /** The input streams that may still give an item. */
  open?: string[];
}

interface Pending {
  name: string;
  resolve: (value: never) => void;
  reject: (error: Error) => void;
  /** Made when the call was, so that its stack points at the user's line. */
  error: Error;
  racesBefore: number;
}

export const pending = new Map<number, Pending>();
let lastId = 0;

export function tell(kind: string, value: unknown): void {
  write(`["${kind}",${encode(value, kind)}]`);
}

export function tellNamed(kind: string, name: string, encoded: string): void {
  write(`["${kind}",${stringify(name)},${encoded}]`);
}

/** A call to the kernel. It starts now, not when it is awaited. */
export function ask<T = unknown>(name: string, ...parameters: unknown[]): Promise<T> {
  const error = new Error();
  return track(
    new NativePromise<T>((resolve, reject) => {
      const id = ++lastId;
      write(`["ask",${id},${stringify(name)},${encode(parameters, `An argument of ${name}`)}]`);
      pending.set(id, { name, resolve, reject, error, racesBefore: promises.races });
    }),
  );
}

export function settle({ id, value, error }: Reply): void {
  const call = pending.get(id);
  pending.delete(id);
  if (error === undefined) call?.resolve(value as never);
  else call?.reject(Object.assign(call.error, { message: error }));
}

/** A synchronous call to the worker process, for what QuickJS lacks. See `NATIVES` in sandbox/worker.py. */
export function native<T>(name: string, ...parameters: unknown[]): T {
  const { value, error } = parse(callWorker(stringify([name, ...parameters])));
  if (error) throw new TypeError(error);
  return value;
}
