// The `s` that a scene's function is given.
import { closed } from "../../guest/closed";
import { build, length, type Options, options, shown, time } from "./checks";
import { type Clip, element } from "./motion";

export interface Look {
  width: unknown;
  height: unknown;
  palette: Options;
  fonts: Options;
}

/** What a scene and its sequences share. */
export interface Sheet {
  look: Look;
  clips: Clip[];
  nextId: () => string;
  staggerMs: number;
}

const PLACE = "name at dur x y scale rotation opacity parent";
const SOUND = "from volumeDb fadeIn fadeOut";

function sound(call: string, o: Options): Options {
  const [inPointMs, fadeInMs, fadeOutMs] = ["from", "fadeIn", "fadeOut"].map((key) => time(call, key, o[key] ?? 0));
  return { inPointMs, fadeInMs, fadeOutMs, volumeDb: o.volumeDb, muted: o.mute };
}

function media(call: string, source: unknown, o: Options): Options {
  if (!source || source instanceof Promise) {
    throw new TypeError(`${call} takes a ref, a handle, an asset's id or a path, not ${shown(source)}`);
  }
  const name = typeof source === "string" ? source.slice(0, 40) : undefined;
  return { name, currentAssetId: source, box: { width: o.w, height: o.h, fit: o.fit } };
}

export function scope(sheet: Sheet, startMs: number, durationMs: number, prefix = "s") {
  const { look, clips } = sheet;

  function span(call: string, at: unknown, dur: unknown): [number, number] {
    const offset = time(call, "at", at ?? 0);
    if (offset >= durationMs) {
      throw new RangeError(`${call}: at is ${at} s, which is not within the ${durationMs / 1000} s around it`);
    }
    return [startMs + offset, Math.min(dur === undefined ? Infinity : length(call, "dur", dur), durationMs - offset)];
  }

  function parentOf(call: string, parent: unknown): string | undefined {
    if (parent == null) return undefined;
    const id = typeof parent === "object" ? (parent as Clip).id : parent;
    if (clips.some((clip) => clip.id === id && clip.mediaType === "group")) return id as string;
    throw new TypeError(`${call}: parent must be a group of this scene, or its id`);
  }

  function add(call: string, mediaType: string, o: Options, content: Options): Clip {
    const [start, duration] = span(call, o.at, o.dur);
    const id = sheet.nextId();
    const scale = o.scale ?? 1;
    const clip = {
      ...content,
      id,
      name: o.name ?? content.name ?? `${call} ${id}`,
      mediaType,
      startMs: start,
      durationMs: duration,
      parentId: parentOf(call, o.parent),
      opacity: o.opacity,
      transform: { position: { x: o.x ?? 0, y: o.y ?? 0 }, scale: { x: scale, y: scale }, rotation: o.rotation },
      animations: [],
    };
    clips.push(clip);
    return clip;
  }

  function visible(call: string, type: string, given: unknown, own: string, content: (o: Options) => Options) {
    const o = options(call, given, `${own} ${PLACE}`.trim());
    return element(add(call, type, o, content(o)), () => sheet.staggerMs);
  }

  function shape(call: string, given: unknown, own: string, style: (o: Options) => Options) {
    return visible(call, "shape", given, `${own} stroke sw`.trim(), (o) => {
      const shapeStyle: Options = { stroke: o.stroke, strokeWidthPx: o.sw, ...style(o) };
      if (!shapeStyle.fill && !shapeStyle.stroke) throw new TypeError(`${call} needs a fill or a stroke`);
      return { shapeStyle };
    });
  }

  const self: object = closed(prefix, {
    text: (text: unknown, given?: unknown) =>
      visible("s.text", "text", given, "size weight italic color font anchor tracking mw", (o) => {
        if (typeof text !== "string" && typeof text !== "number") {
          throw new TypeError(`s.text takes text, not ${shown(text)}`);
        }
        const font = o.font === undefined ? look.fonts.body : o.font;
        const textStyle = {
          text: String(text),
          fontSizePx: o.size,
          fontWeight: o.weight,
          italic: o.italic,
          color: o.color ?? look.palette.text,
          fontFamily: typeof font === "string" && Object.hasOwn(look.fonts, font) ? look.fonts[font] : font,
          align: o.anchor,
          tracking: o.tracking,
          maxWidthFrac: o.mw,
        };
        return { name: [...String(text).slice(0, 80)].slice(0, 40).join(""), textStyle };
      }),
    rect: (widthPx: unknown = null, heightPx: unknown = null, fill?: unknown, given?: unknown) =>
      shape("s.rect", given, "r", (o) => ({ kind: "rect", widthPx, heightPx, fill, radiusPx: o.r })),
    ellipse: (diameter: unknown = null, fill?: unknown, given?: unknown) =>
      shape("s.ellipse", given, "", () => ({ kind: "ellipse", widthPx: diameter, heightPx: diameter, fill })),
    path: (points: unknown, given?: unknown) =>
      shape("s.path", given, "fill", (o) => {
        if (!Array.isArray(points) || points.length < 2 || !points.every(Array.isArray)) {
          throw new TypeError(`s.path takes two or more points, such as [[0, 0], [90, 40]], not ${shown(points)}`);
        }
        const segments = points.map((p, n) => (typeof p[0] === "string" ? [...p] : [n ? "L" : "M", ...p]));
        return { kind: "path", segments, fill: o.fill };
      }),
    fill: (fill: unknown, given?: unknown) =>
      // Two pixels more, so that no edge shows in a frame with an odd side.
      shape("s.fill", given, "", () => ({
        kind: "rect",
        widthPx: Number(look.width) + 2,
        heightPx: Number(look.height) + 2,
        fill,
      })),
    image: (source: unknown, given?: unknown) =>
      visible("s.image", "image", given, "w h fit", (o) => media("s.image", source, o)),
    video: (source: unknown, given?: unknown) =>
      visible("s.video", "video", given, `w h fit mute ${SOUND}`, (o) => ({
        ...media("s.video", source, o),
        ...sound("s.video", o),
      })),
    audio(source: unknown, given?: unknown) {
      const call = `${prefix}.audio`;
      const o = options(call, given, `name at dur ${SOUND}`);
      return closed("audio", { id: add(call, "audio", o, { ...media(call, source, o), ...sound(call, o) }).id });
    },
    group: (given?: unknown) => visible("s.group", "group", given, "", () => ({})),
    seq(at: unknown, dur: unknown, work: unknown) {
      build("s.seq", work, scope(sheet, ...span("s.seq", at, dur)));
    },
    stagger(items: Iterable<unknown>, offset: unknown, work: unknown) {
      const [before, step] = [sheet.staggerMs, time("s.stagger", "offset", offset)];
      try {
        [...items].forEach((item, index) => {
          sheet.staggerMs = before + index * step;
          build("s.stagger", work, item, index);
        });
      } finally {
        sheet.staggerMs = before;
      }
    },
  });
  return self as { audio(source: unknown, given?: unknown): object };
}
