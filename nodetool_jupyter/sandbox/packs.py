"""The modules that a body may import: libraries that ship here, the user's own, and groups of tools."""

import json
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import quote, unquote

from ..core.errors import ScriptError
from ..core.static import static_path
from ..core.storage import user_folder
from ..core.values import Json
from ..core.wording import nearest, suggest
from ..graph.registry import registry

PREFIX = "@nodetool-ai/sandbox-"
MANIFEST_VERSION = 1
FLOW = f"{PREFIX}flow"
FLOW_CAPABILITY = f"{PREFIX}nodetool/flow"

_RESERVED_WORDS = {"if", "switch", "default", "for", "while", "do", "new", "delete", "import", "export", "function"}
_RESERVED_WORDS |= {"return", "class", "try", "catch", "case", "in", "with", "break", "continue", "var", "const", "let"}


@dataclass(frozen=True)
class Pack:
    specifier: str
    summary: str
    exports: tuple[str, ...]
    docs: str = ""
    path: Path | None = None
    """Its bundle. Without one, its exports are tools."""
    needs_url: bool = False
    needs_date: bool = False
    heap_per_byte: int = 0
    """The room that it needs for each byte that it parses."""
    revision: int = 0
    """Tells a worker that a pack was compiled again."""
    nodes: Mapping[str, str] | None = None
    """For a module of nodes, the type behind each export."""

    @property
    def key(self) -> str:
        return f"{self.path} {self.revision}"

    @property
    def tools(self) -> list[str]:
        return [] if self.path or self.nodes is not None else [name for name in self.exports if name != "default"]


def _manifest_of(bundle: Path) -> Json:
    manifest: Json = json.loads(bundle.with_suffix(".json").read_bytes())
    if manifest["version"] > MANIFEST_VERSION:
        raise ScriptError(f"A newer nodetool-jupyter compiled {bundle}. Upgrade, or compile it again.")
    return manifest


@cache
def _shipped() -> dict[str, Pack]:
    table = tomllib.loads(Path(__file__).with_name("packs.toml").read_text(encoding="utf-8"))
    packs = []
    for name, entry in table.items():
        path = None if "tools" in entry else static_path(f"packs/{name}.js")
        exports = _manifest_of(path)["exports"] if path else ("default", *entry["tools"])
        nodes = {"callNode": ""} if PREFIX + name == FLOW else None
        docs = f"{entry['summary']}\n\n{entry['docs'].strip()}\n\n```js\n{entry['example'].strip()}\n```"
        packs.append(
            Pack(
                PREFIX + name,
                entry["summary"],
                tuple(exports),
                docs,
                path,
                needs_url=entry.get("url", False),
                heap_per_byte=entry.get("heap_per_byte", 0),
                needs_date=entry.get("date", False),
                nodes=nodes,
            )
        )
    return {pack.specifier: pack for pack in packs}


def tool_names() -> list[str]:
    return [name for pack in _shipped().values() for name in pack.tools]


@cache
def get_global_pack(name: str) -> Pack:
    """A pack that defines globals. The prelude would load it for every run, also for those that do not use it."""
    return Pack(name, "", (), path=static_path(f"packs/{name}.js"))


def compiled_path(library: str) -> Path:
    return user_folder() / "packs" / f"{quote(library, safe='')}.js"


def _compiled(library: str) -> Pack | None:
    path = compiled_path(library)
    try:
        manifest, revision = _manifest_of(path), path.stat().st_mtime_ns
    except OSError:
        return None
    summary = f"{manifest['library']}, compiled from npm. {manifest['description']}".strip()
    docs = f"{summary}\n\nIt exports: {', '.join(manifest['exports'])}."
    return Pack(
        library, summary, tuple(manifest["exports"]), docs, path, needs_url=True, needs_date=True, revision=revision
    )


def function_name(type_name: str) -> str:
    """TextToImage gives textToImage, HSB hsb, SVGGenerator svgGenerator, and If if_."""
    name = re.sub(
        r"^[A-Z\d]+$|^[A-Z]+(?=[A-Z][a-z])|^[A-Z]", lambda lead: lead[0].lower(), type_name.rpartition(".")[2]
    )
    return f"{name}_" if name in _RESERVED_WORDS else name


def _node_module(specifier: str) -> Pack | None:
    namespace = specifier.removeprefix(f"{FLOW}/")
    types = [name for name in registry.names() if name.rpartition(".")[0] == namespace and registry[name].function]
    nodes = {function_name(name): name for name in types}
    docs = "\n".join(
        f"{name}({{{', '.join(registry[kind].inputs)}}}): {registry[kind].help}" for name, kind in nodes.items()
    )
    return Pack(specifier, f"The nodes of {namespace}.", ("default", *nodes), docs, nodes=nodes) if nodes else None


def is_host_module(specifier: str) -> bool:
    return specifier.startswith((FLOW, f"{PREFIX}nodetool/"))


def find_pack(specifier: str) -> Pack | None:
    """A compiled library goes by its npm name, with or without the prefix."""
    if specifier.startswith(f"{FLOW}/"):
        return _node_module(specifier)
    return _shipped().get(specifier) or _compiled(specifier.removeprefix(PREFIX))


def all_packs() -> list[Pack]:
    own = (_compiled(unquote(path.stem)) for path in sorted((user_folder() / "packs").glob("*.js")))
    return [*_shipped().values(), *filter(None, own)]


def require_pack(specifier: str) -> Pack:
    if pack := find_pack(specifier):
        return pack
    raise ScriptError(unavailable(specifier))


def unavailable(specifier: str) -> str:
    if specifier.startswith(f"{FLOW}/"):
        namespaces = dict.fromkeys(name.rpartition(".")[0] for name in registry.names())
        return (
            f"No node type is in {specifier}. {suggest(specifier.removeprefix(f'{FLOW}/'), namespaces, 'namespaces')}"
        )
    by_name = {pack.specifier.removeprefix(PREFIX): pack for pack in all_packs()}
    name = specifier.removeprefix(PREFIX)
    holding = (key for key, pack in by_name.items() if pack.summary.split()[0].rstrip(":,") == name)
    if close := next(holding, None) or nearest(name, by_name, cutoff=0.75):
        advice = f'Or did you mean "{by_name[close].specifier}"?'
    elif name == specifier:
        advice = f"For an npm library, run: nodetool-jupyter packs compile {name}"
    else:
        advice = "`nodetool-jupyter packs list` shows the packs here, and `packs compile` adds an npm library."
    return f"Install `{specifier}`. {advice}"
