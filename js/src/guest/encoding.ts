// Text, bytes, base64 and hex.
import { bytesFromBase64, bytesToBase64 } from "./base64";
import { native } from "./host";

type Data = string | ArrayBuffer | ArrayBufferView;

export function toBytes(data: Data): Uint8Array {
  if (typeof data === "string") return bytesFromBase64(btoa(unescape(encodeURIComponent(data.toWellFormed()))));
  if (ArrayBuffer.isView(data)) return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  if (data instanceof ArrayBuffer) return new Uint8Array(data);
  throw new TypeError(`Expected text or a Uint8Array, not ${data === null ? "null" : typeof data}`);
}

class TextEncoder {
  readonly encoding = "utf-8";

  encode(text = ""): Uint8Array {
    return toBytes(String(text));
  }
}

class TextDecoder {
  readonly encoding: string;
  readonly fatal: boolean;
  readonly ignoreBOM: boolean;
  /** The start of a character that the last piece ended in. */
  #rest: Uint8Array = new Uint8Array();
  #started = false;

  constructor(label = "utf-8", { fatal = false, ignoreBOM = false } = {}) {
    [this.encoding, this.fatal, this.ignoreBOM] = [native("encoding", String(label)), fatal, ignoreBOM];
  }

  decode(data: Data = "", { stream = false } = {}): string {
    const pieces = [this.#rest, toBytes(data)].map(bytesToBase64);
    const [text, rest] = native<[string, string]>("decode", pieces, this.encoding, this.fatal, !stream);
    const hasMark = !this.#started && !this.ignoreBOM && text.startsWith("\ufeff");
    this.#rest = bytesFromBase64(rest);
    this.#started = stream && (this.#started || text !== "");
    return hasMark ? text.slice(1) : text;
  }
}

export const toText = (data: Data): string => (typeof data === "string" ? data : new TextDecoder().decode(data));

export const encoding = {
  TextEncoder,
  TextDecoder,
  toBase64: (data: Data) => bytesToBase64(toBytes(data)),
  fromBase64: (text: string) => bytesFromBase64(text.replaceAll("-", "+").replaceAll("_", "/")),
  toHex: (data: Data): string => Reflect.get(Uint8Array.prototype, "toHex").call(toBytes(data)),
  fromHex: (text: string): Uint8Array => Reflect.get(Uint8Array, "fromHex")(text),
};
