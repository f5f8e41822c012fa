// Runs unchanged in the sandbox and on Node. Each case records its result, or its error, as text.
const results = {};

// The engines' Math functions can differ in the last bit.
const formatNumber = (value) => (Number.isInteger(value) ? String(value) : String(Number(value.toPrecision(10))));

function formatValue(value, depth = 0) {
  if (typeof value === "number") return Math.abs(value) < 1e-12 ? "0" : formatNumber(value);
  if (typeof value === "string") return JSON.stringify(value);
  if (typeof value === "function") return "function";
  if (typeof value !== "object" || value === null) return String(value);
  if (value instanceof Date) return `Date(${value.getTime()})`;
  if (depth > 8) return "...";
  const entries = Symbol.iterator in value ? [...value].entries() : Object.entries(value);
  return `{${[...entries].map(([key, item]) => `${key}: ${formatValue(item, depth + 1)}`).join(", ")}}`;
}

async function record(label, compute) {
  try {
    results[label] = formatValue(await compute());
  } catch (error) {
    // Each engine words these errors in its own way.
    const isNative = /^(Type|Syntax|URI)Error$/.test(error.name) || /array length/i.test(error.message);
    results[label] = `throws ${error.name}${isNative ? "" : `: ${error.message}`}`;
  }
}

async function recordEach(label, values, compute) {
  for (const [index, value] of values.entries()) await record(`${label} #${index} ${formatValue(value)}`, () => compute(value));
}

/** Calls every exported function whose name does not match `excluded`, with each list of arguments. */
async function recordExports(library, excluded, createArgumentLists) {
  for (const name of Object.keys(library).filter((name) => name !== "default" && !excluded.test(name))) {
    if (typeof library[name] === "function") await recordEach(name, createArgumentLists(), (list) => library[name](...list));
  }
}
