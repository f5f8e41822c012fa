// A prebuilt JupyterLab extension is a module federation container: `init` is given what JupyterLab shares,
// and `get` gives the plugins. Writing those two keeps webpack, and minutes, out of every install.
import type { Shared } from "./jupyter";
import { plugins } from "./plugins";

type Scope = Record<string, Record<string, { get(): Promise<() => unknown> }> | undefined>;

const NEEDED: (keyof Shared)[] = [
  "@jupyterlab/application",
  "@jupyterlab/apputils",
  "@jupyterlab/codemirror",
  "@jupyterlab/docregistry",
  "@jupyterlab/launcher",
  "@jupyterlab/notebook",
  "@jupyterlab/services",
  "@jupyterlab/ui-components",
  "@lumino/widgets",
];

let scope: Scope = {};

async function shared(name: string): Promise<[string, unknown]> {
  const [version] = Object.values(scope[name] ?? {});
  return [name, (await version?.get())?.()];
}

const page = globalThis as { _JUPYTERLAB?: Record<string, unknown> };
page._JUPYTERLAB ??= {};
page._JUPYTERLAB["nodetool-jupyter"] = {
  init(given: Scope) {
    scope = given;
  },
  async get() {
    const modules = Object.fromEntries(await Promise.all(NEEDED.map(shared))) as unknown as Shared;
    return () => ({ __esModule: true, default: plugins(modules) });
  },
};
