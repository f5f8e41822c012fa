// `stream`: the items of wired inputs, pulled as the body asks for them.
import { ask } from "./host";

type Item = [name: string, value: unknown];

let names: string[] = [];
let open: string[] = [];
/** Items that the kernel sent ahead, in order of arrival. */
let arrived: Item[] = [];
const pulls = new Map<string, Promise<void>>();

export function startStreams(inputs: string[], stillOpen: string[]): void {
  [names, open, arrived] = [inputs, stillOpen, []];
}

export function takeItems(items: unknown, stillOpen: string[]): void {
  open = stillOpen;
  if (items) arrived.push(...(items as Item[]));
}

function checked(name: string): string[] {
  if (names.includes(name)) return [name];
  throw new Error(`There is no input "${name}" to stream. The inputs are: ${names.join(", ") || "none"}`);
}

/** Readers of the same inputs share one request. */
function pull(wanted: string[]): Promise<void> {
  const key = wanted.join();
  const request = pulls.get(key) ?? ask("stream", wanted).then(() => void pulls.delete(key));
  pulls.set(key, request);
  return request;
}

async function next(wanted: string[]): Promise<Item | undefined> {
  for (;;) {
    const index = arrived.findIndex(([name]) => wanted.includes(name));
    if (index >= 0) return arrived.splice(index, 1)[0];
    if (!wanted.some((name) => open.includes(name))) return undefined;
    await pull(wanted);
  }
}

function iterate<T>(wanted: string[], shape: (item: Item) => T): AsyncIterableIterator<T> {
  return {
    async next() {
      const item = await next(wanted);
      return item ? { done: false, value: shape(item) } : { done: true, value: undefined };
    },
    [Symbol.asyncIterator]() {
      return this;
    },
  };
}

export const stream = Object.assign((name: string) => iterate(checked(name), (item) => item[1]), {
  any: () => iterate(names, (item) => item),
  first: async (name: string) => (await next(checked(name)))?.[1],
  open: (name: string) => checked(name).some(() => open.includes(name) || arrived.some((item) => item[0] === name)),
});
