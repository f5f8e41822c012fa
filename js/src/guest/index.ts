// The prelude of every sandbox context. It leaves `$control`, through which the worker drives it.
import { capabilities, defineMedia } from "./capabilities";
import { guestConsole, warnOfPitfalls } from "./console";
import { encoding } from "./encoding";
import { Handles } from "./handles";
import { pending, type Reply, settle, tell } from "./host";
import { defineNodes, definePack, defineTools, importModule, NoFunction } from "./modules";
import { promises, track, watchPromises } from "./rejections";
import { startStreams, stream, takeItems } from "./streams";
import { decode } from "./values";

type Body = () => Promise<unknown> | AsyncGenerator<unknown, unknown>;

interface Opening {
  outputs: string[] | null;
  returns: boolean;
  tools: Record<string, string[]>;
  nodes: Record<string, Record<string, string>>;
}

interface Call {
  inputs: Record<string, unknown>;
  streams?: [names: string[], open: string[]];
}

// With a constructor of its own, awaiting it skips the getter in rejections.ts.
const SETTLED = Object.defineProperty(Promise.resolve(), "constructor", { value: Promise });
const { keys } = Object;
let body: Body;
let opening: Opening;
let handles = new Handles(null);
let phase: "idle" | "running" | "returned" = "idle";
let replies = 0;

Object.assign(globalThis, capabilities, encoding, {
  inputs: {},
  state: {},
  stream,
  console: guestConsole,
  emit(name: string, value: unknown) {
    handles.emit(name, value);
    return SETTLED;
  },
  output(name: string, value: unknown) {
    handles.output(name, value);
    return SETTLED;
  },
  progress(percent: number, message = "") {
    tell("progress", [Math.min(100, Math.max(0, Number(percent) || 0)), String(message)]);
  },
});

function forbidCodeFromStrings(): void {
  for (const sample of [() => {}, async () => {}, function* () {}, async function* () {}]) {
    Object.defineProperty(Object.getPrototypeOf(sample), "constructor", { value: NoFunction });
  }
  for (const name of ["eval", "Function"]) Reflect.deleteProperty(globalThis, name);
}

async function run(call: Call): Promise<void> {
  phase = "running";
  handles = new Handles(opening.outputs);
  Object.assign(globalThis, { inputs: call.inputs });
  if (call.streams) startStreams(...call.streams);
  try {
    const started = body();
    if (Symbol.asyncIterator in started) {
      const yielded = [];
      let step = await started.next();
      for (; !step.done; step = await started.next()) yielded.push(step.value);
      for (const value of [...yielded, step.value]) handles.giveReturned(value, "emit");
    } else {
      const returned = await started;
      if (opening.returns) handles.giveReturned(returned, "output");
    }
    phase = "returned";
  } catch (error) {
    fail(error);
  }
}

function fail(error: unknown, prefix = ""): void {
  phase = "idle";
  // QuickJS throws null when it has no memory left for an error object.
  if (error === null) tell("fail", ["InternalError: out of memory", ""]);
  else if (error instanceof Error) tell("fail", [prefix + String(error), String(error.stack)]);
  else
    tell("fail", [`${prefix || "Uncaught "}${typeof error === "object" ? JSON.stringify(error) : String(error)}`, ""]);
}

/** A call that the body started and did not await still finishes, unless it only lost a race. */
function hasWorkLeft(): boolean {
  for (const { name, racesBefore } of pending.values()) {
    const lostRace = promises.races > racesBefore && (name === "sleep" || name === "fetch");
    if (name !== "stream" && !lostRace) return true;
  }
  return false;
}

const verbs = {
  pack: definePack,
  open(wrapper: (...helpers: unknown[]) => Body, text: string) {
    opening = decode(text) as Opening;
    for (const specifier of keys(opening.tools)) defineTools(specifier, opening.tools[specifier] ?? []);
    for (const specifier of keys(opening.nodes)) defineNodes(specifier, opening.nodes[specifier] ?? {});
    body = wrapper(importModule, track);
  },
  call: (text: string) => void run(decode(text) as Call),
  reply(text: string) {
    const reply = decode(text) as Reply;
    replies++;
    if (reply.open) takeItems(pending.get(reply.id)?.name === "stream" && reply.value, reply.open);
    settle(reply);
  },
  /** No JavaScript is left to run: say whether the call has ended or waits for the kernel. */
  rest() {
    if (phase === "idle") return;
    if (phase === "running" && !pending.size) {
      const [
        reason = new Error("The body awaits a promise that nothing will ever settle, or ran out of memory (memory_mb)"),
      ] = promises.takeUnhandled();
      return fail(reason);
    }
    if (phase === "running" || hasWorkLeft()) return tell("wait", replies);
    for (const reason of promises.takeUnhandled()) return fail(reason, "Unhandled rejection: ");
    phase = "idle";
    pending.clear();
    handles.release();
    tell("done", null);
  },
};

Reflect.set(Error, "stackTraceLimit", 64); // Deep enough to reach the user's line from inside a pack.
// So that JSON.stringify writes a long integer as it came, where it would otherwise throw.
Reflect.set(BigInt.prototype, "toJSON", function (this: bigint) {
  return Reflect.get(JSON, "rawJSON")(String(this));
});
defineMedia();
forbidCodeFromStrings();
warnOfPitfalls();
watchPromises();
Object.assign(globalThis, {
  $control: (verb: keyof typeof verbs, first: never, second: never) => void verbs[verb](first, second),
});
