// The front end's code comes from the kernel, once for all its widgets.
import type { Bundle } from "./index";

const page = globalThis as { nodetoolBundles?: Map<string, Promise<Bundle>> };

type Source = { get(name: string): string };

async function load(source: Source): Promise<Bundle> {
  const url = URL.createObjectURL(new Blob([source.get("script")], { type: "text/javascript" }));
  const style = document.getElementById("nodetool-styles") ?? document.createElement("style");
  document.head.append(Object.assign(style, { id: "nodetool-styles", textContent: source.get("style_sheet") }));
  try {
    return (await import(url)).default;
  } finally {
    URL.revokeObjectURL(url);
  }
}

export function importBundle(id: string, findSource: () => Promise<Source>): Promise<Bundle> {
  page.nodetoolBundles ??= new Map();
  const bundle = page.nodetoolBundles.get(id) ?? findSource().then(load);
  page.nodetoolBundles.set(id, bundle);
  return bundle;
}
