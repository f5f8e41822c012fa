"""Making a pack of an npm library."""

import json
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from ..core.errors import ScriptError
from ..core.loop import run_blocking
from ..core.storage import write_atomically
from .access import Access
from .limits import Limits
from .packs import MANIFEST_VERSION, PREFIX, Pack, compiled_path, find_pack, require_pack
from .session import Session

_REQUEST = re.compile(r"(?P<name>(@\w[\w.-]*/)?\w[\w.-]*)(@[\w.^~*<>= -]+)?")
# The same form as js/build.mjs gives to the packs that ship, but without `$host`.
_BUNDLING = (
    *("--bundle", "--minify", "--format=iife", "--global-name=pack", "--target=es2023", "--platform=browser"),
    "--banner:js=(function(_,Function,setTimeout,clearTimeout,setInterval,clearInterval){",
    *("--footer:js=return pack})", "--log-level=error", "--log-limit=3"),
    '--define:process.env.NODE_ENV="production"',
    "--define:global=globalThis",
)


def compile_pack(request: str) -> Pack:
    """`request` is a package name with an optional version. None of its code runs outside the sandbox."""
    parsed = _REQUEST.fullmatch(request)
    if parsed is None:
        raise ScriptError(f"{request!r} is not an npm package name, such as slugify or slugify@1.6.")
    name = parsed["name"]
    if (shipped := find_pack(name)) and shipped.specifier.startswith(PREFIX):
        raise ScriptError(f"{name} already ships with this package.")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "package.json").write_text("{}")
        (folder / "entry.js").write_text(f"module.exports = require({json.dumps(name)});")
        _npm(folder, f"Cannot install {request}", "install", "--ignore-scripts", "--no-audit", request, "esbuild")
        failure = f"Cannot bundle {name}. A library that needs Node's own modules cannot run in the sandbox"
        bundle = _npm(folder, failure, "exec", "--no", "--", "esbuild", "entry.js", *_BUNDLING)
        package = json.loads((folder / "node_modules" / name / "package.json").read_bytes())
        (folder / "pack.js").write_bytes(bundle)
        exports = run_blocking(_exports_of(Pack(name, "", (), path=folder / "pack.js", needs_url=True)))
    manifest = {
        "version": MANIFEST_VERSION,
        "library": f"{name} {package['version']}",
        "description": package.get("description") or "",
        "exports": exports,
    }
    write_atomically(compiled_path(name), bundle)
    write_atomically(compiled_path(name).with_suffix(".json"), json.dumps(manifest).encode())
    return require_pack(name)


def _npm(folder: Path, failure: str, *arguments: str) -> bytes:
    if (npm := shutil.which("npm")) is None:
        raise ScriptError("Compiling a pack requires Node.js 26 or newer, and npm is not on PATH.")
    done = subprocess.run([npm, "--loglevel=error", *arguments], cwd=folder, capture_output=True, check=False)
    if done.returncode:
        raise ScriptError(f"{failure}:\n{done.stderr.decode(errors='replace').strip()[:2000]}")
    return done.stdout


async def _exports_of(pack: Pack) -> list[str]:
    code = f"import * as pack from {json.dumps(pack.specifier)}; await output('names', Object.keys(pack))"
    with Session(code, outputs=None, limits=Limits(), access=Access(), packs=[pack]) as session:
        try:
            return [name async for sent in session.call({}) for name in sent.value]
        except ScriptError as error:
            raise ScriptError(f"{pack.specifier} does not load in the sandbox: {error}") from None
