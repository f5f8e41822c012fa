// A 2D context that only records. The kernel draws; see nodetool_jupyter/media/canvas.py.
import { ask } from "./host";

const MOST_CALLS = 10000;
const METHODS =
  "translate scale rotate transform setTransform resetTransform setLineDash beginPath closePath moveTo lineTo " +
  "quadraticCurveTo bezierCurveTo arc arcTo ellipse rect roundRect fill stroke clip fillRect strokeRect clearRect " +
  "fillText strokeText drawImage";
const MISSING =
  "getImageData putImageData createImageData createPattern createConicGradient getTransform isPointInPath";

interface Call {
  op: string;
  args: unknown[];
}

function gradient(kind: string, place: number[]) {
  const stops: unknown[] = [];
  const addColorStop = (offset: number, color: string) => void stops.push([offset, color]);
  return Object.defineProperty({ kind, place, stops }, "addColorStop", { value: addColorStop });
}

function refusing(message: string) {
  return () => {
    throw new TypeError(message);
  };
}

function recorder(canvas: object, calls: Call[]) {
  let styles: Record<string | symbol, unknown> = {
    fillStyle: "#000000",
    strokeStyle: "#000000",
    lineWidth: 1,
    globalAlpha: 1,
    font: "10px sans-serif",
    textAlign: "start",
    textBaseline: "alphabetic",
  };
  const saved: (typeof styles)[] = [];
  function record(op: string, ...args: unknown[]): void {
    if (calls.length >= MOST_CALLS) throw new RangeError("Canvas limit: more than 10,000 calls");
    // A canvas that is drawn on another, and an array, count as they are now.
    const now = (value: unknown) =>
      Array.isArray(value) ? [...value] : ((value as { toSpec?: () => unknown } | null)?.toSpec?.() ?? value);
    calls.push({ op, args: args.map(now) });
  }
  const members: Record<string | symbol, unknown> = {
    canvas,
    save() {
      record("save");
      saved.push({ ...styles });
    },
    restore() {
      record("restore");
      styles = saved.pop() ?? styles;
    },
    createLinearGradient: (...place: number[]) => gradient("linear", place),
    createRadialGradient: (...place: number[]) => gradient("radial", place),
    measureText: refusing("Use await canvas.measureText(text, font)"),
  };
  for (const name of METHODS.split(" ")) members[name] = record.bind(null, name);
  for (const name of MISSING.split(" ")) members[name] = refusing(`${name} is not supported on this canvas`);
  return new Proxy(members, {
    get: (_, name) => members[name] ?? styles[name],
    set(_, name, value) {
      record("set", String(name), value);
      styles[name] = value;
      return true;
    },
  });
}

export function createCanvas(width: number, height: number) {
  const calls: Call[] = [];
  const surface = {
    width,
    height,
    getContext(kind = "2d") {
      if (kind !== "2d") throw new TypeError('A canvas has only the context "2d"');
      return context;
    },
    toSpec: (): object => ({ width: surface.width, height: surface.height, ops: [...calls] }),
    toBytes: (options?: object): Promise<Uint8Array> => ask("canvas.render", surface.toSpec(), options),
  };
  const context: object = recorder(surface, calls);
  return surface;
}
