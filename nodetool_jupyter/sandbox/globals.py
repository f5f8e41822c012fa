"""The globals that a body may use. The validator, the agent and the docs all read this one table."""

import json
from functools import cache

from ..core.static import static_text
from .engine import quickjs_module

GLOBALS = {
    "inputs": ("inputs.name", "The value of an input."),
    "output": ("await output(name, value)", "Sets an output, once. Outputs leave together when the body succeeds."),
    "emit": ("await emit(name, value)", "Sends one item of a stream at once, and waits while its reader is behind."),
    "stream": (
        "stream(name), stream.any(), await stream.first(name), stream.open(name)",
        "Iterates one input, or `[name, item]` of all; takes the next item; tells whether more may come.",
    ),
    "state": ("state", "An object that lasts across the items of one run."),
    "progress": ("progress(percent, message)", "Drives the progress bar."),
    "console": ("console.log(...)", "Adds a line to the logs. Also `info`, `debug`, `warn` and `error`."),
    "sleep": ("await sleep(milliseconds)", "Waits. There are no timers."),
    "parallelMap": (
        "await parallelMap(items, fn, concurrency = 5)",
        "Maps in order, up to 32 at once, and stops at the first failure.",
    ),
    "fetch": (
        "await fetch(url, {method, headers, body})",
        "Gives `ok`, `status`, `statusText`, `url`, `headers`, `body` (text), `json` (a value, not a method), "
        "`text()`, `bytes()` and `arrayBuffer()`. An object as the body is sent as JSON.",
    ),
    "workspace": (
        "await workspace.read(path)",
        "Also `write`, `readBytes`, `writeBytes`, `list`, `stat`, `copy`, `move`, `mkdir`, `remove` and `root`.",
    ),
    "getSecret": ("await getSecret(name)", "A declared and granted secret, or undefined if it is not set."),
    "nodetool": (
        "await nodetool.secrets.get(name)",
        "The same, but throws if it is not set. Also `tryGet`, which gives null, and `list`. "
        "`nodetool.models` and `nodetool.settings` are for [models](providers.md#from-javascript), "
        "and `nodetool.timelines` is for [timelines](timelines.md#from-javascript).",
    ),
    "crypto": (
        "crypto.randomUUID(), crypto.getRandomValues(count), await crypto.digest(algorithm, data), "
        "await crypto.hmac(algorithm, key, data)",
        "SHA-1, SHA-256, SHA-384 or SHA-512. Results are bytes.",
    ),
    "format": (
        "await format.number(n, options), format.date(ms, options), format.relativeTime(n, unit, options), "
        "format.list(items, options)",
        "In place of `Intl`, with its main options and `locale`. The defaults are en-US and UTC.",
    ),
    "media": (
        "await media.bytes(ref), media.text(ref, {encoding}), media.info(ref), media.toImage(bytes, {mimeType})",
        "Reads a ref, or makes one. Also `toAudio`, `toVideo` and `toDocument`.",
    ),
    "image": (
        "await image.resize(image, {width, height, fit})",
        "Also `info`, `stats`, `decode`, `blank`, `crop`, `pad`, `rotate`, `flip`, `adjust`, `composite`, `grid`, "
        "`convert`, `bytes` and `toAsset`. Transforms give [handles](media.md#from-javascript).",
    ),
    "audio": (
        "await audio.trim(audio, {start, end})",
        "Also `info`, `normalize`, `reverse`, `concat`, `mix`, `fadeIn`, `fadeOut`, `repeat`, `bytes` and `toAsset`.",
    ),
    "video": (
        "await video.trim(video, {start, end})",
        "Also `info`, `resize`, `rotate`, `addAudio`, `extractAudio`, `extractFrame`, `bytes` and `toAsset`.",
    ),
    "createCanvas": (
        "createCanvas(width, height), await canvas.measureText(text, font)",
        'A surface with `getContext("2d")`, `toSpec()` and `await toBytes({format, quality, background})`.',
    ),
    "assetToSandbox": (
        "await assetToSandbox(assetId, path), await sandboxToAsset(path)",
        "Copies an asset into the workspace; stores a file as an asset, and gives its ref.",
    ),
    "toBase64": ("toBase64(data), fromBase64(text), toHex(data), fromHex(text)", "Data is text or bytes."),
    "TextEncoder": ("TextEncoder, TextDecoder, URL, URLSearchParams", "As in browsers."),
}

# They come from a pack of their own, loaded only for a body that can reach them.
URL_GLOBALS = frozenset({"URL", "URLSearchParams"})
MEDIA_GLOBALS = ("media", "image", "audio", "video", "canvas")
# Globals whose members are fixed, so that a mistyped one is an error.
_CLOSED = ("stream", "console", "workspace", "format", "crypto", "nodetool", *MEDIA_GLOBALS)


def overview() -> str:
    first, others = list(GLOBALS.values())[:3], list(GLOBALS)[3:]
    return " ".join(f"{usage}: {meaning}" for usage, meaning in first) + f" Other globals: {', '.join(others)}."


@cache
def defined_names() -> dict[str, list[str] | None]:
    """Everything that really is a global in the guest, JavaScript's own included, with its members if fixed."""
    context = quickjs_module().Context()
    for name in ("$write", "$native"):
        context.add_callable(name, lambda text: None)
    context.eval(static_text("guest.js"))
    listed = context.eval("Object.getOwnPropertyNames(globalThis).join(' ')").split()
    members = {name: json.loads(context.eval(f"JSON.stringify(Object.keys({name}))")) for name in _CLOSED}
    return {name: members.get(name) for name in (*listed, *URL_GLOBALS) if not name.startswith("$")}
