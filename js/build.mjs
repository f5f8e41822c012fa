// Builds everything in nodetool_jupyter/static, with the licences of what it bundles.
import { mkdir, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { runInNewContext } from "node:vm";
import { build } from "esbuild";

const outdir = "../nodetool_jupyter/static";
const shared = {
  bundle: true,
  minify: true,
  metafile: true,
  outdir,
  target: "es2023",
  legalComments: "none",
  banner: { js: "/* Licences of bundled code: THIRD_PARTY_NOTICES.txt */" },
  define: { "process.env.NODE_ENV": '"production"' },
};

async function notice(folder) {
  const { name, version, license } = JSON.parse(await readFile(`${folder}/package.json`, "utf8"));
  const file = (await readdir(folder)).find((entry) => /^licen[sc]e/i.test(entry));
  // A few packages carry their licence only at the top of their source.
  const text = file ? await readFile(`${folder}/${file}`, "utf8") : await leadingComment(folder, name);
  return `${name} ${version} (${license})\n\n${text.trim()}\n`;
}

async function leadingComment(folder, name) {
  for (const path of inputs.filter((input) => input.startsWith(`${folder}/`))) {
    const comment = (await readFile(path, "utf8")).match(/\/\*[\s\S]*?copyright[\s\S]*?\*\//i);
    if (comment) return comment[0];
  }
  return `${name} ships no licence text. Its package names the licence above.`;
}

// js-yaml has no option to accept a multi-line `[...]` or "..." that continues at its key's own indentation.
// The specification forbids that, but it is common in files, and PyYAML reads it.
const lenientYamlIndentation = {
  name: "lenient-yaml-indentation",
  setup: ({ onLoad }) =>
    onLoad({ filter: /js-yaml\.mjs$/ }, async ({ path }) => ({
      contents: (await readFile(path, "utf8")).replaceAll('throwError(state, "deficient indentation")', "void 0"),
    })),
};

await rm(outdir, { recursive: true, force: true });
await mkdir(outdir, { recursive: true });
const packs = (await readdir("src/packs")).filter((file) => /^\w+\.ts$/.test(file) && file !== "facade.ts");
const results = await Promise.all([
  // The same form as nodetool_jupyter/sandbox/compiling.py gives to a user's packs. The timers stay undefined:
  // some libraries name them as they load.
  build({
    ...shared,
    format: "iife",
    globalName: "pack",
    banner: { js: `${shared.banner.js}(function($host,Function,setTimeout,clearTimeout,setInterval,clearInterval){` },
    footer: { js: "return pack})" },
    // Not "browser", under which turndown wants a real DOM.
    platform: "neutral",
    mainFields: ["module", "main"],
    conditions: ["browser"],
    alias: { papaparse: "papaparse/papaparse.min.js" },
    plugins: [lenientYamlIndentation],
    outdir: `${outdir}/packs`,
    entryPoints: packs.map((file) => `src/packs/${file}`),
  }),
  build({
    ...shared,
    format: "esm",
    entryPoints: { widgets: "src/widgets/index.tsx", loader: "src/widgets/loader.ts" },
  }),
  build({
    ...shared,
    format: "iife",
    entryPoints: { guest: "src/guest/index.ts", analyzer: "src/analyzer/index.ts" },
  }),
  build({
    ...shared,
    format: "iife",
    outdir: `${outdir}/labextension/static`,
    entryNames: "remoteEntry.[hash]",
    entryPoints: ["src/lab/index.ts"],
  }),
]);

const [entry] = await readdir(`${outdir}/labextension/static`);
const version = (await readFile("../pyproject.toml", "utf8")).match(/^version = "(.*)"/m)[1];
const jupyterlab = { extension: true, _build: { load: `static/${entry}`, extension: "./extension" } };
const manifest = {
  name: "nodetool-jupyter",
  version,
  description: "Workflow files, and the agent's panel.",
  jupyterlab,
};
await writeFile(`${outdir}/labextension/package.json`, JSON.stringify(manifest, null, 2));

// The validator reads what each pack exports from a file beside it.
for (const file of await readdir(`${outdir}/packs`)) {
  const path = `${outdir}/packs/${file}`;
  const pack = runInNewContext(await readFile(path, "utf8"), { atob, TextEncoder, TextDecoder })({}, Function);
  await writeFile(`${path}on`, JSON.stringify({ version: 1, exports: Object.keys({ default: null, ...pack }) }));
}

const inputs = results.flatMap((result) => Object.keys(result.metafile.inputs));
const folders = new Set(inputs.flatMap((path) => path.match(/^.*node_modules\/(@[^/]+\/)?[^/]+/)?.[0] ?? []));
const notices = await Promise.all([...folders].sort().map(notice));
await writeFile(`${outdir}/THIRD_PARTY_NOTICES.txt`, notices.join(`\n${"-".repeat(79)}\n\n`));
