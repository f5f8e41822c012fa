// js-yaml, with defaults that read the files people have: its own would read `<<` as a key and a date as text.
import * as library from "js-yaml";

export * from "js-yaml";

const { intCoreTag, mapTag } = library;

const intTag: typeof intCoreTag = {
  ...intCoreTag,
  // The explicit form also covers 0b11 and -0x1f.
  resolve: (source, _, tagName) => intCoreTag.resolve(source, true, tagName),
  checkPattern: (source) => /^[-+]?(\d+|0b[01]+|0o[0-7]+|0x[\da-fA-F]+)$/.test(source),
};

const formatKey = (key: unknown) => (key instanceof Date ? key.toISOString().replace("T00:00:00.000Z", "") : key);

const objectTag: typeof mapTag = {
  ...mapTag,
  addPair: (object, key, value) => mapTag.addPair(object, formatKey(key), value),
  has: (object, key) => mapTag.has(object, formatKey(key)),
  identify: (value) => Object.prototype.toString.call(value) === "[object Object]",
};

export const CORE_SCHEMA = library.CORE_SCHEMA.withTags(intTag, objectTag);
/** The library's own reads `~` and an empty value as text. */
export const JSON_SCHEMA = CORE_SCHEMA;
export const DEFAULT_SCHEMA = CORE_SCHEMA.withTags(
  library.timestampTag,
  library.mergeTag,
  library.binaryTag,
  library.omapTag,
  library.pairsTag,
  { ...objectTag, tagName: library.setTag.tagName, identify: () => false },
);
export const DUMP_SCHEMA = library.DUMP_SCHEMA.withTags(objectTag);

type Visitor = (document: unknown) => void;

export function loadAll(text: string, second?: Visitor | library.LoadOptions | null, third?: library.LoadOptions) {
  const options = typeof second === "object" && second ? second : third;
  const documents = library.loadAll(text, { ...options, schema: options?.schema ?? DEFAULT_SCHEMA });
  return typeof second === "function" ? documents.forEach((document) => void second(document)) : documents;
}

/** An empty file gives undefined. */
export function load(text: string, options?: library.LoadOptions): unknown {
  const documents = loadAll(text, options) ?? [];
  if (documents.length > 1) throw new library.YAMLException("expected a single document in the stream, but found more");
  return documents[0];
}

type Replacer = (this: unknown, key: string, value: unknown) => unknown;

/** The options of js-yaml 4 that version 5 would ignore without an error. */
interface DumpOptions extends library.DumpOptions {
  quotingType?: string;
  noArrayIndent?: boolean;
  noCompatMode?: boolean;
  condenseFlow?: boolean;
  replacer?: Replacer;
  styles?: Record<string, string>;
}

function applyReplacer(replacer: Replacer, parent: object, key: string): unknown {
  const value = replacer.call(parent, key, Reflect.get(parent, key)) as object;
  if (Array.isArray(value)) return value.map((_, index) => applyReplacer(replacer, value, String(index)));
  if (!objectTag.identify(value)) return value;
  return Object.fromEntries(Object.keys(value).map((name) => [name, applyReplacer(replacer, value, name)]));
}

const formatInteger = (prefix: string, radix: number) => (text: string) =>
  text.replace(/\d+/, (digits) => prefix + Number(digits).toString(radix).toUpperCase());

const STYLES: Record<string, (text: string) => string> = {
  canonical: () => "~",
  empty: () => "",
  lowercase: String,
  uppercase: (text) => text.replace(/^\W*\D+$/, (word) => word.toUpperCase()),
  camelcase: (text) => text.replace(/(?<=^\W*)[a-z]/, (first) => first.toUpperCase()).replace("Nan", "NaN"),
  decimal: String,
  binary: formatInteger("0b", 2),
  octal: formatInteger("0o", 8),
  hexadecimal: formatInteger("0x", 16),
};

function applyStyle(schema: library.Schema, [tagName, style]: [string, string]): library.Schema {
  const tag = schema.lookupScalarTag(tagName.replace("!!", "tag:yaml.org,2002:"));
  const format = Object.entries(STYLES).find(([name]) => name.startsWith(style))?.[1]; // Such as "hex".
  if (!tag || !format) {
    throw new TypeError(`yaml.dump has no style "${style}" for ${tagName}. Styles: ${Object.keys(STYLES).join(", ")}`);
  }
  return schema.withTags({ ...tag, represent: (value) => format(tag.represent(value)) });
}

/** Strings such as "yes" are quoted, since a YAML 1.1 parser would read them as other values. */
function selectDumpSchema(schema: library.Schema, noCompatMode = false): library.Schema {
  if (noCompatMode) return schema;
  if (schema === DEFAULT_SCHEMA) return DUMP_SCHEMA;
  return schema === CORE_SCHEMA ? schema.withTags(library.boolYaml11Tag) : schema;
}

export function dump(value: unknown, options?: DumpOptions): string {
  const {
    quotingType,
    noArrayIndent,
    noCompatMode,
    condenseFlow,
    replacer,
    styles = {},
    schema,
    ...others
  } = options ?? {};
  return library.dump(replacer ? applyReplacer(replacer, { "": value }, "") : value, {
    ...(quotingType === '"' && { quoteStyle: "double" }),
    ...(noArrayIndent && { seqNoIndent: true }),
    ...(condenseFlow && { flowSkipCommaSpace: true, flowSkipColonSpace: true, quoteFlowKeys: true }),
    ...others,
    schema: Object.entries(styles).reduce(applyStyle, selectDumpSchema(schema ?? DEFAULT_SCHEMA, noCompatMode)),
  });
}
