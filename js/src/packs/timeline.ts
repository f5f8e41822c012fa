// Builds a timeline's document. nodetool_jupyter/media/timelines checks, stores and renders it.
import { closed } from "../guest/closed";
import { promised } from "./facade";
import { build, length, type Options, options, shown } from "./timeline/checks";
import { type Look, type Sheet, scope } from "./timeline/scope";

interface Scene {
  name: string;
  durationMs: number;
  sheet: Sheet;
}

interface Placed {
  scene: Scene;
  startMs: number;
  fadeMs: number;
}

interface Timelines {
  setDocument(id: unknown, document: object, options: object): Promise<{ warnings: string[] }>;
}

const TRACKS = [
  { id: "picture", name: "Picture", type: "video", index: 0 },
  { id: "sound", name: "Sound", type: "audio", index: 1 },
];

/** Each part is a scene, or the milliseconds of a crossfade. */
function inSeries(parts: (Scene | number)[]): Placed[] {
  const placed: Placed[] = [];
  parts.forEach((scene, index) => {
    const [before, last] = [parts[index - 1], placed.at(-1)];
    if (typeof scene === "number") {
      if (typeof before === "object" && typeof parts[index + 1] === "object") return;
      throw new TypeError("v.series: a transition goes between two scenes");
    }
    const fadeMs = typeof before === "number" ? before : 0;
    const tooShort = last && last.fadeMs + fadeMs > last.scene.durationMs + 1e-6 ? last.scene : undefined;
    if (tooShort || fadeMs > scene.durationMs) {
      throw new RangeError(`v.series: the scene "${(tooShort ?? scene).name}" is shorter than its transitions`);
    }
    placed.push({ scene, fadeMs, startMs: last ? last.startMs + last.scene.durationMs - fadeMs : 0 });
  });
  return placed;
}

/** A scene may be placed twice, so ids start with its place. */
function clipsOf({ scene, startMs, fadeMs }: Placed, index: number): Options[] {
  const id = `scene${index + 1}`;
  const transitionIn = fadeMs ? { type: "crossfade", durationMs: fadeMs } : undefined;
  const inside = scene.sheet.clips.map((clip) => ({
    ...clip,
    id: `${id}.${clip.id}`,
    parentId: clip.parentId ? `${id}.${clip.parentId}` : id,
    startMs: startMs + clip.startMs,
  }));
  return [{ id, name: scene.name, mediaType: "group", startMs, durationMs: scene.durationMs, transitionIn }, ...inside];
}

export function video(given?: unknown) {
  const settings = options("video", given, "width height fps palette fonts");
  const { width = 1920, height = 1080, fps = 30, palette = {}, fonts = {} } = settings;
  const look = { width, height, palette, fonts } as Look;
  let count = 0;
  const newSheet = (): Sheet => ({ look, clips: [], nextId: () => `#${++count}`, staggerMs: 0 });
  const parts = new Map<unknown, Scene | number>();
  const soundtrack = newSheet();
  let series: Placed[] = [];

  function endMs(call: string): number {
    const last = series.at(-1);
    if (!last) throw new Error(`${call} comes after v.series([...])`);
    return last.startMs + last.scene.durationMs;
  }

  function part(name: string, members: object, meaning: Scene | number): object {
    const token = closed(name, members);
    parts.set(token, meaning);
    return token;
  }

  return closed("v", {
    ...look,
    fps,
    get durationMs() {
      return endMs("v.durationMs");
    },
    scene(name: unknown, seconds: unknown, work: unknown) {
      if (typeof name !== "string") throw new TypeError(`v.scene takes a name first, not ${shown(name)}`);
      const scene = { name, durationMs: length("v.scene", "its length", seconds), sheet: newSheet() };
      build("v.scene", work, scope(scene.sheet, 0, scene.durationMs));
      return part("scene", { name, durationMs: scene.durationMs }, scene);
    },
    transition(type: unknown, seconds: unknown = 0.5, more?: unknown) {
      if (type !== "crossfade") throw new TypeError(`The transition ${shown(type)} is not supported. Use "crossfade"`);
      options("v.transition", more, "");
      const durationMs = length("v.transition", "its length", seconds);
      return part("transition", { type, durationMs }, durationMs);
    },
    series(items: unknown, more?: unknown) {
      if (series.length) throw new Error("v.series was called twice. Give it all the scenes at once");
      if (!Array.isArray(items) || !items.length || !items.every((item) => parts.has(item))) {
        throw new TypeError("v.series takes an array of this video's scenes and transitions");
      }
      options("v.series", more, "");
      series = inSeries(items.map((item) => parts.get(item) as Scene | number));
    },
    audio: (source: unknown, more?: unknown) => scope(soundtrack, 0, endMs("v.audio"), "v").audio(source, more),
    save: promised(async (timelines: Timelines | undefined, more?: unknown) => {
      if (typeof timelines?.setDocument !== "function") throw new TypeError("v.save takes nodetool.timelines first");
      const { name, timeline_id = null } = options("v.save", more, "name timeline_id");
      endMs("v.save");
      const clips = [...series.flatMap(clipsOf), ...soundtrack.clips].map((clip) => ({
        ...clip,
        trackId: clip.mediaType === "audio" ? "sound" : "picture",
      }));
      const document = { width, height, fps, tracks: TRACKS, clips, markers: [] };
      const saved = await timelines.setDocument(timeline_id, document, { name });
      for (const scene of parts.values()) {
        if (typeof scene === "object" && !series.some((placed) => placed.scene === scene)) {
          saved.warnings.push(`The scene "${scene.name}" is not in the series.`);
        }
      }
      return saved;
    }),
  });
}
