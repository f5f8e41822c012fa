// QuickJS has these natively, ahead of TypeScript's ES2024 library.
interface Codecs {
  toBase64(): string;
}
interface Decoders {
  fromBase64(text: string): Uint8Array;
}

export const bytesToBase64 = (bytes: Uint8Array): string => (bytes as unknown as Codecs).toBase64();
export const bytesFromBase64 = (text: string): Uint8Array => (Uint8Array as unknown as Decoders).fromBase64(text);
