// Runs each workload that it is sent in @sebastianwessel/quickjs, and answers with its own time and the result.
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import variant from "@jitl/quickjs-ng-wasmfile-release-sync";
import { loadQuickJs } from "@sebastianwessel/quickjs";

const { runSandboxed } = await loadQuickJs(variant);
const yaml = `export default ${readFileSync(process.argv[2], "utf8")}().default`;

for await (const line of createInterface(process.stdin)) {
  const { code, inputs, usesYaml } = JSON.parse(line);
  const began = performance.now();
  const streamed = [];
  // Rows cross as JSON text, which is this library's fastest way.
  const env = { inputs: JSON.stringify(inputs), emit: (name, value) => void streamed.push({ name, value }) };
  const module = `${usesYaml ? 'import yaml from "yaml";' : ""}
    const inputs = JSON.parse(env.inputs), { emit } = env, outputs = {};
    const output = (name, value) => { outputs[name] = value };
    ${code}
    export default JSON.stringify(outputs);`;
  const options = { env, nodeModules: usesYaml ? { yaml: { "index.js": yaml } } : undefined };
  const result = await runSandboxed(({ evalCode }) => evalCode(module), options);
  if (!result.ok) throw new Error(JSON.stringify(result.error));
  const outputs = JSON.parse(result.data);
  console.log(JSON.stringify({ seconds: (performance.now() - began) / 1000, outputs, emits: streamed.length }));
}
