import { XMLParser, XMLValidator } from "fast-xml-parser";
import { promised, textOf } from "./facade";

export const parse = promised((data: unknown, { attributes = true } = {}) => {
  const text = textOf(data, "xml.parse").trimStart();
  const verdict = XMLValidator.validate(text);
  if (verdict !== true) throw new Error(`xml.parse: ${verdict.err.msg} (line ${verdict.err.line} of the XML)`);
  const options = {
    ignoreAttributes: !attributes,
    attributeNamePrefix: "@_",
    parseTagValue: false,
    htmlEntities: true,
  };
  return new XMLParser(options).parse(text);
});

export default { parse };
