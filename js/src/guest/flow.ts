// Nodes as async functions. See nodes/guest.py for the other side.
import { ask } from "./host";

type Outputs = Record<string, unknown>;

async function* streamNode(type: string, inputs: unknown = {}): AsyncGenerator<Outputs> {
  const id = await ask<number>("flow.open", type, inputs);
  try {
    for (;;) {
      const outputs = await ask<Outputs | null>("flow.next", id);
      if (!outputs) return;
      yield outputs;
    }
  } finally {
    await ask("flow.end", id);
  }
}

function callNode(type: string, inputs: unknown = {}): Promise<Outputs> {
  return ask("flow.call", type, inputs);
}

/** With no type, it takes the type as its first argument. */
export function nodeFunction(type: string): unknown {
  if (!type) return Object.assign(callNode, { stream: streamNode });
  return Object.assign((inputs: unknown) => callNode(type, inputs), {
    stream: (inputs: unknown) => streamNode(type, inputs),
  });
}
