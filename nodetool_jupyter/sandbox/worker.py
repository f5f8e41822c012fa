"""A sandbox process. It runs as a script, with an empty environment, and imports nothing of the package.

Each line that it reads starts with a letter. P gives it a pack to keep. O opens a body in a fresh context,
C calls it, R replies to one of its calls, and X closes it. Each line that it writes is a JSON array from the guest.
"""

import binascii
import codecs
import contextlib
import json
import os
import sys
import threading
import time
from typing import Any

_JS_STACK_BYTES = 8 << 20
_PARENT_CHECK_SECONDS = 0.25
_FLUSH_SECONDS = 0.001
_MOST_RANDOM_BYTES = 65536

# Looked up now, because no file can be opened later. As in browsers, Latin-1 and ASCII mean Windows-1252.
_DECODERS = {name: codecs.getincrementaldecoder(name) for name in ("utf-8", "utf-16le", "utf-16be", "windows-1252")}
_LABELS = {"utf8": "utf-8", "utf-16": "utf-16le"} | dict.fromkeys(("latin1", "iso-8859-1", "ascii"), "windows-1252")


def base64(content: bytes) -> str:
    return binascii.b2a_base64(content, newline=False).decode()


def random(count: object) -> str:
    if not isinstance(count, int) or not 0 <= count <= _MOST_RANDOM_BYTES:
        raise ValueError(f"getRandomValues takes a number of bytes from 0 to {_MOST_RANDOM_BYTES}")
    return base64(os.urandom(count))


def encoding(label: str) -> str:
    name = _LABELS.get(label.lower(), label.lower())
    if name not in _DECODERS:
        raise ValueError(f"The encoding {label!r} is not available. These are: {', '.join(_DECODERS)}")
    return name


def decode(pieces: list[str], name: str, fatal: bool, final: bool) -> tuple[str, str]:
    decoder = _DECODERS[encoding(name)]("strict" if fatal else "replace")
    return decoder.decode(b"".join(map(binascii.a2b_base64, pieces)), final), base64(decoder.getstate()[0])


NATIVES: dict[str, Any] = {"random": random, "encoding": encoding, "decode": decode}


def native(request: str) -> str:
    name, *arguments = json.loads(request)
    try:
        return json.dumps({"value": NATIVES[name](*arguments)})
    except (ValueError, TypeError) as error:
        return json.dumps({"error": str(error)})


class Outbox:
    """A system call for each line would cost more than making the line, so lines wait for a millisecond."""

    def __init__(self) -> None:
        self._file = sys.stdout.buffer
        self._bell = threading.Lock()
        self._bell.acquire()
        self._rung = False

    def write(self, line: str) -> None:
        self._file.write(f"{line}\n".encode())
        if not self._rung:
            self._rung = True
            self._bell.release()

    def flush(self) -> None:
        self._file.flush()

    def flush_when_due(self, patience: float) -> None:
        """For another thread, since JavaScript may go on computing."""
        if self._bell.acquire(timeout=patience):
            time.sleep(_FLUSH_SECONDS)
            self._rung = False
            self.flush()


outbox = Outbox()


class Guest:
    def __init__(self, quickjs: Any, prelude: bytes) -> None:
        self.context = context = quickjs.Context()
        context.set_max_stack_size(_JS_STACK_BYTES)
        context.add_callable("$write", outbox.write)
        context.add_callable("$native", native)
        context.eval_bytecode(prelude)
        self.control = context.eval("{ const control = $control; delete globalThis.$control; control }")

    def open(self, source: str, opening: str, packs: dict[str, bytes], heap: int) -> None:
        context = self.context
        context.set_memory_limit(heap)
        for specifier, bytecode in packs.items():
            self.control("pack", specifier, context.eval_bytecode(bytecode))
        self.control("open", context.eval_bytecode(context.compile(source, "<body>")), opening)

    def give(self, verb: str, line: bytes) -> None:
        heap, _, text = line.partition(b" ")
        self.context.set_memory_limit(int(heap))
        self.control(verb, text.decode())
        for _ in iter(self.context.execute_pending_job, False):
            pass
        self.control("rest")
        outbox.flush()


def serve(prelude_path: str) -> None:
    import _quickjs

    with open(prelude_path, encoding="utf-8") as file:  # noqa: PTH123 - pathlib is slow to import
        prelude = _quickjs.Context().compile(file.read(), "<prelude>")
    restrict()
    packs: dict[str, bytes] = {}
    guest = Guest(_quickjs, prelude)
    for line in sys.stdin.buffer:
        letter, line = line[:1], line[1:]
        try:
            if letter in b"CR":
                guest.give("call" if letter == b"C" else "reply", line)
            elif letter == b"O":
                source, opening, wanted, heap = json.loads(line)
                guest.open(source, opening, {specifier: packs[key] for specifier, key in wanted.items()}, heap)
            elif letter == b"P":
                key, source = json.loads(line)
                packs[key] = _quickjs.Context().compile(source, "<pack>")
            else:
                del guest
                guest = Guest(_quickjs, prelude)
        except _quickjs.JSException as error:
            message, _, stack = str(error).partition("\n")
            # Without memory, QuickJS cannot even describe its error.
            outbox.write(
                json.dumps(["fail", [message if "Error: " in message else "InternalError: out of memory", stack]])
            )
            outbox.flush()
            return


def restrict() -> None:
    """QuickJS is native code. Should a bug in it be exploited, leave little to work with."""
    if sys.platform != "win32":
        import resource

        for limit in (resource.RLIMIT_CORE, resource.RLIMIT_FSIZE, resource.RLIMIT_NOFILE, resource.RLIMIT_NPROC):
            with contextlib.suppress(ValueError, OSError):
                resource.setrlimit(limit, (0, 0))


def main() -> None:
    binding_folder, prelude_path, parent = sys.argv[1:]
    sys.path.append(binding_folder)
    # JavaScript gets a thread whose stack is larger than its own limit, while this one watches the kernel.
    threading.stack_size(2 * _JS_STACK_BYTES)
    server = threading.Thread(target=serve, args=(prelude_path,), daemon=True)
    server.start()
    with contextlib.suppress(OSError):
        while server.is_alive() and (sys.platform == "win32" or os.getppid() == int(parent)):
            outbox.flush_when_due(_PARENT_CHECK_SECONDS)
    os._exit(0)


if __name__ == "__main__":
    main()
