// What `s.text` and its kin give: an element, with its motion.
import { closed } from "../../guest/closed";
import { length, type Options, options, shown, time } from "./checks";

/** As in the document, but with times from the start of its scene. */
export interface Clip extends Options {
  id: string;
  parentId?: string;
  mediaType: string;
  startMs: number;
  durationMs: number;
  animations: Options[];
}

const AT_REST: Record<string, number> = { opacity: 1, scale: 1, offsetX: 0, offsetY: 0, rotation: 0, blur: 0 };
const USUAL_SECONDS = 0.5;

function properties(call: string, given: unknown): [string, unknown][] {
  const entries = Object.entries(options(call, given, Object.keys(AT_REST).join(" "), "property"));
  if (!entries.length) throw new TypeError(`${call} needs a property, such as opacity`);
  return entries;
}

function keyframes(call: string, property: string, way: unknown, ease: unknown): Options[] {
  const points = Array.isArray(way) ? way : [];
  if (points.length >= 2 && points.every((point) => Array.isArray(point) && point.length <= 3)) {
    return points.map(([t, value, easing = ease]) => ({ t, value, easing }));
  }
  const [from, to, easing = ease, ...rest] = points;
  if (typeof from !== "number" || typeof to !== "number" || typeof easing === "number" || rest.length) {
    throw new TypeError(`${call}: ${property} takes [from, to] or [[t, value], ...], not ${shown(way)}`);
  }
  return [
    { t: 0, value: from },
    { t: 1, value: to, easing },
  ];
}

/** `stagger` tells how many milliseconds later the motion that is added now starts. */
export function element(clip: Clip, stagger: () => number) {
  function add(call: string, role: string, ways: [string, unknown][], at: number, durationMs: number, ease: unknown) {
    const delayMs = at + stagger();
    if (delayMs >= clip.durationMs) {
      throw new RangeError(`${call} starts at ${delayMs / 1000} s, but its element lasts ${clip.durationMs / 1000} s`);
    }
    const curves = ways.map(([property, way]) => ({ property, keyframes: keyframes(call, property, way, ease) }));
    const id = `${role}${clip.animations.length + 1}`;
    clip.animations.push({ id, role, preset: "custom", delayMs, durationMs, custom: { curves } });
    return self;
  }

  const self: object = closed("element", {
    id: clip.id,
    enter(given?: unknown) {
      const o = options("enter", given, "from at dur ease");
      const ways = properties("enter", o.from ?? { opacity: 0 });
      const dur = length("enter", "dur", o.dur ?? USUAL_SECONDS);
      const toRest = ways.map(([name, value]): [string, unknown] => [name, [value, AT_REST[name]]]);
      return add("enter", "in", toRest, time("enter", "at", o.at ?? 0), dur, o.ease ?? "out");
    },
    exit(given?: unknown) {
      const o = options("exit", given, "to at dur ease");
      const ways = properties("exit", o.to ?? { opacity: 0 });
      const dur = length("exit", "dur", o.dur ?? Math.min(USUAL_SECONDS, clip.durationMs / 1000));
      const at = o.at === undefined ? Math.max(0, clip.durationMs - dur) - stagger() : time("exit", "at", o.at);
      const fromRest = ways.map(([name, value]): [string, unknown] => [name, [AT_REST[name], value]]);
      return add("exit", "out", fromRest, at, dur, o.ease ?? "in");
    },
    animate(ways: unknown, given?: unknown) {
      const o = options("animate", given, "at dur ease");
      const at = time("animate", "at", o.at ?? 0);
      const dur = o.dur === undefined ? clip.durationMs - at - stagger() : length("animate", "dur", o.dur);
      return add("animate", "emphasis", properties("animate", ways), at, dur, o.ease ?? "inOut");
    },
    loop(ways: unknown, period: unknown, given?: unknown) {
      const o = options("loop", given, "at ease");
      const at = time("loop", "at", o.at ?? 0);
      return add("loop", "loop", properties("loop", ways), at, length("loop", "period", period), o.ease ?? "linear");
    },
  });
  return self;
}
