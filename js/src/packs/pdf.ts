// pypdf does the work, in a process of its own. See sandbox/bridges/documents.py.
import { host } from "./facade";

const texts = (bytes: Uint8Array) => host.ask<string[]>("pdf.pages", bytes);

export const extractText = (bytes: Uint8Array) => texts(bytes).then((pages) => pages.join("\n\n"));
export const extractPages = (bytes: Uint8Array) =>
  texts(bytes).then((pages) => pages.map((text, index) => ({ index, pageNumber: index + 1, text })));

export default { extractText, extractPages };
