// openpyxl does the work, in a process of its own. See sandbox/bridges/documents.py.
import { host } from "./facade";

export const parse = (bytes: Uint8Array, options = {}) => host.ask("xlsx.parse", bytes, options);
export const write = (sheets: object, options = {}) => host.ask("xlsx.write", sheets, options);

export default { parse, write };
