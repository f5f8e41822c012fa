"""The xlsx and pdf packs, and unzip. They read untrusted files, so they run in a process that can be killed."""

import asyncio
import os
import sys
from typing import Any

from ...core.errors import ScriptError
from ..pool import bare_environment
from ..values import decode, encode

MAX_DOCUMENT_MB = 50

# The kernel's own import path, which may have come from its environment.
_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__package__}.converter import main; main()"


async def convert(name: str, arguments: list[Any]) -> Any:
    if name != "xlsx.write" and not isinstance(arguments[0], bytes):
        raise ScriptError(f"{name} takes the file's bytes, as a Uint8Array")
    if isinstance(arguments[0], bytes) and len(arguments[0]) > MAX_DOCUMENT_MB << 20:
        raise ScriptError(f"Document limit: {name} reads files of up to {MAX_DOCUMENT_MB} MB")
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-I", "-c", _START, *filter(None, sys.path)),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
        env=bare_environment(),
        start_new_session=True,
    )
    try:
        answer, _ = await process.communicate(encode([os.getpid(), name, arguments]))
    finally:
        if process.returncode is None:
            process.kill()
    reply = decode(answer) if process.returncode == 0 else {"error": "the document needs too much memory"}
    if "error" in reply:
        raise ScriptError(f"{name}: {reply['error']}")
    return reply["value"]
