import { zipSync } from "fflate/browser";
import { host, promised } from "./facade";

export const zip = promised((files: Record<string, string | Uint8Array>) =>
  zipSync(Object.fromEntries(Object.entries(files).map(([path, content]) => [path, host.toBytes(content)]))),
);

// fflate does not check what it unpacks, so Python does this. See sandbox/bridges/documents.py.
export const unzip = (bytes: Uint8Array) => host.ask("zip.unzip", bytes);

export default { zip, unzip };
