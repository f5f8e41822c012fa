// Not imported by users: it is loaded for a body that can create a date, and makes QuickJS's Date behave as Node's.
// The worker's time zone is UTC.
import { parseDate } from "./date/parser";

type Method = (this: Date, ...parameters: unknown[]) => unknown;

const NativeDate = Date;

function wrapMethod(name: string, wrap: (native: Method) => Method): void {
  Reflect.set(NativeDate.prototype, name, wrap(Reflect.get(NativeDate.prototype, name)));
}

function mapText(name: string, transform: (text: string) => string): void {
  wrapMethod(
    name,
    (native) =>
      function (...parameters) {
        return transform(native.apply(this, parameters) as string);
      },
  );
}

function patchDate(): DateConstructor {
  const { prototype } = NativeDate;
  const { getTime, setTime } = prototype;
  for (const name of Object.getOwnPropertyNames(prototype).filter((name) => /^set(?!Time)/.test(name))) {
    // Given NaN or Infinity, a native setter returns NaN but leaves the date valid.
    wrapMethod(
      name,
      (native) =>
        function (...parameters) {
          const timestamp = native.apply(this, parameters);
          return Number.isNaN(timestamp) ? setTime.call(this, Number.NaN) : timestamp;
        },
    );
  }
  wrapMethod(
    "toISOString",
    (native) =>
      function () {
        if (Number.isNaN(getTime.call(this))) throw new RangeError("Invalid time value");
        return native.call(this);
      },
  );
  for (const name of ["toString", "toTimeString"]) {
    mapText(name, (text) => text.replace(/GMT\+0000$/, "$& (Coordinated Universal Time)"));
  }
  for (const name of ["toLocaleString", "toLocaleDateString", "toLocaleTimeString"]) {
    mapText(name, (text) => text.replace(/(^|[/ ])0+(?=\d)/g, "$1"));
  }
  NativeDate.parse = (text) => parseDate(`${text}`);
  prototype.constructor = new Proxy(NativeDate, {
    apply: () => String(new NativeDate()),
    construct(target, parameters, newTarget) {
      const [value] = parameters;
      const isText =
        parameters.length === 1 && (typeof value === "string" || value instanceof String || Array.isArray(value));
      return Reflect.construct(target, isText ? [parseDate(`${value}`)] : parameters, newTarget);
    },
  });
  return prototype.constructor as DateConstructor;
}

globalThis.Date = patchDate();
