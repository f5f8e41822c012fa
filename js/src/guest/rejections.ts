// Unhandled rejections, which the QuickJS binding does not report.
//
// `await` and `then` both read a promise's `constructor`, so a getter there tells which promises are handled.
// Promises are tracked where they are made: here, in `ask`, and by the rewriting in analyzer/rewrite.ts.

export const NativePromise = Promise;
const { then } = Promise.prototype;
const handled = new WeakSet<object>();
const unhandled = new Map<object, unknown>();
let watching = true;

export const promises = {
  /** How often the body has let calls race. It means to leave the losers behind. */
  races: 0,
  /** The reason of the first rejection that nothing has handled, in a list. */
  takeUnhandled(): unknown[] {
    const reasons = [...unhandled.values()].slice(0, 1);
    unhandled.clear();
    return reasons;
  },
};

export function track<P extends Promise<unknown>>(promise: P): P {
  watching = false;
  then.call(promise, undefined, (reason) => {
    if (!handled.has(promise)) unhandled.set(promise, reason);
  });
  watching = true;
  return promise;
}

export function watchPromises(): void {
  Object.defineProperty(NativePromise.prototype, "constructor", {
    get() {
      if (watching) {
        handled.add(this);
        unhandled.delete(this);
      }
      return NativePromise;
    },
  });
  // biome-ignore lint/suspicious/noThenProperty: this is the real one
  Object.defineProperty(NativePromise.prototype, "then", {
    value(this: Promise<unknown>, ...handlers: []) {
      return track(then.apply(this, handlers));
    },
  });
  for (const name of ["reject", "all", "any", "race", "try", "withResolvers"]) {
    const original = Reflect.get(NativePromise, name);
    Reflect.set(NativePromise, name, (...parameters: unknown[]) => {
      if (name === "race" || name === "any") promises.races++;
      const made = original.apply(NativePromise, parameters);
      track(name === "withResolvers" ? made.promise : made);
      return made;
    });
  }
  globalThis.Promise = new Proxy(NativePromise, {
    construct: (target, parameters, subclass) => track(Reflect.construct(target, parameters, subclass)),
  });
  const { resolve } = NativePromise;
  NativePromise.resolve = resolve.bind(NativePromise) as typeof resolve;
}
