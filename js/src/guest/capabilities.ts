// The globals that the kernel carries out. See nodetool_jupyter/sandbox/bridges.
import { bytesFromBase64 } from "./base64";
import { createCanvas } from "./canvas";
import { closed } from "./closed";
import { toBytes } from "./encoding";
import { ask, native } from "./host";
import { track } from "./rejections";

function bridge(prefix: string, names: string) {
  const members = names.split(" ").map((name) => [name, ask.bind(null, `${prefix}.${name}`)]);
  return Object.fromEntries(members);
}

interface Received {
  status: number;
  statusText: string;
  url: string;
  headers: Record<string, string>;
  body: string;
  /** Left out where they are just the body in UTF-8. */
  bytes?: Uint8Array;
}

function responseOf({ bytes, headers, ...fields }: Received) {
  let parsed: [unknown] | undefined;
  const content = () => bytes ?? toBytes(fields.body);
  const get = (name: string) => (Object.hasOwn(headers, name.toLowerCase()) ? headers[name.toLowerCase()] : null);
  const response = {
    ...fields,
    ok: fields.status >= 200 && fields.status < 300,
    headers: Object.defineProperty(headers, "get", { value: get }),
    get json() {
      parsed ??= [jsonOrUndefined(fields.body)];
      return parsed[0];
    },
  };
  // Not enumerable, so that a whole response can be an output.
  return Object.defineProperties(response, {
    text: { value: async () => fields.body },
    bytes: { value: async () => content() },
    arrayBuffer: { value: async () => content().slice().buffer },
  });
}

function keepLongIntegers(_: string, value: unknown, { source = "" } = {}): unknown {
  return /^-?\d{16,}$/.test(source) && !Number.isSafeInteger(value) ? BigInt(source) : value;
}

function jsonOrUndefined(text: string): unknown {
  try {
    return JSON.parse(text, /\d{16}/.test(text) ? keepLongIntegers : undefined);
  } catch {
    return undefined;
  }
}

function fetch(url: unknown, { method, headers, body }: Record<string, unknown> = {}) {
  const isForm = Object.prototype.toString.call(body) === "[object URLSearchParams]";
  const content = isForm ? String(body) : ArrayBuffer.isView(body) ? toBytes(body) : body;
  return ask<Received>("fetch", String(url), method, headers, content, isForm).then(responseOf);
}

const MOST_AT_ONCE = 32;

async function parallelMap<T, R>(items: Iterable<T>, work: (item: T, index: number) => R, concurrency = 5) {
  if (!(concurrency >= 1)) throw new RangeError("parallelMap takes a concurrency of at least 1 as its third argument");
  const all = [...items];
  const results = new Array<Awaited<R>>(all.length);
  let taken = 0;
  async function lane() {
    try {
      while (taken < all.length) {
        const index = taken++;
        results[index] = await work(all[index] as T, index);
      }
    } finally {
      taken = all.length; // After a failure no further item starts.
    }
  }
  await Promise.all(Array.from({ length: Math.min(concurrency, MOST_AT_ONCE) }, lane));
  return results;
}

function getRandomValues(wanted: number | ArrayBufferView) {
  if (!ArrayBuffer.isView(wanted)) return bytesFromBase64(native("random", wanted));
  toBytes(wanted).set(bytesFromBase64(native("random", wanted.byteLength)));
  return wanted;
}

function randomUUID(): string {
  const bytes = getRandomValues(32) as Uint8Array;
  let at = 0;
  return "xxxxxxxx-xxxx-4xxx-yxxx-xxxxxxxxxxxx".replace(/[xy]/g, (place) => {
    const digit = (bytes[at++] ?? 0) & 15;
    return (place === "x" ? digit : 8 | (digit & 3)).toString(16);
  });
}

const secrets = bridge("secrets", "get tryGet list");

const tool = (name: string, input: object = {}) => ask<Record<string, unknown>>(`tool.${name}`, input);

const models = {
  find: (capability: string, options = {}) => tool("find_model", { capability, ...options }),
  pick: (capability: string, options = {}) =>
    models.find(capability, { ...options, limit: 1 }).then(({ results }) => (results as unknown[])[0]),
  list: (options = {}) => tool("list_models", options),
  forProvider: (provider: string, options = {}) => tool("list_provider_models", { provider, ...options }),
  providers: () => tool("list_providers"),
};

const settings = {
  list: () => tool("list_settings"),
  get: (key: string) => tool("get_setting", { key }),
  set: (key: string, value: unknown) => tool("set_setting", { key, value }),
  secrets: () => tool("list_secrets"),
  requestSecret: (key: string, options = {}) => tool("request_secret", { key, ...options }),
};

const timelines = closed("nodetool.timelines", bridge("timelines", "list get versions setDocument render"));

/** Every context runs this file, and most bodies touch no media, so each global is made when it is first read. */
export function defineMedia(): void {
  const members = {
    media: "bytes text info toImage toAudio toVideo toDocument",
    image: "bytes toAsset info decode stats blank pad grid resize crop rotate flip adjust composite convert",
    audio: "bytes toAsset info normalize reverse trim concat mix fadeIn fadeOut repeat",
    video: "bytes toAsset info trim resize rotate addAudio extractAudio extractFrame",
    canvas: "measureText render",
  };
  for (const [name, names] of Object.entries(members)) {
    let made: unknown;
    Object.defineProperty(globalThis, name, { configurable: true, get: () => (made ??= bridge(name, names)) });
  }
}

export const capabilities = {
  fetch,
  sleep: (milliseconds: number) => ask("sleep", milliseconds).then(() => {}),
  workspace: bridge("workspace", "read write readBytes writeBytes list root copy move mkdir remove stat"),
  format: bridge("format", "number date relativeTime list"),
  crypto: { ...bridge("crypto", "digest hmac"), getRandomValues, randomUUID },
  createCanvas,
  assetToSandbox: (asset: unknown, path: string) => ask("workspace.fromAsset", asset, path),
  sandboxToAsset: (path: string) => ask("workspace.toAsset", path),
  getSecret: (name: string) => secrets.tryGet(name).then((value: string | null) => value ?? undefined),
  nodetool: { secrets, models, settings, timelines },
  parallelMap: (...parameters: Parameters<typeof parallelMap>) => track(parallelMap(...parameters)),
};
