"""The `nodetool-jupyter` command."""

import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from ..core.errors import NodetoolError
from .parser import build_parser

_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = build_parser()
    options, rest = parser.parse_known_args(arguments)
    options.rest = rest
    if options.rest and options.command != "lab":
        if options.command == "secrets":  # The extra argument is likely the value itself.
            parser.error("a secret's value is typed at the prompt or piped in, never given as an argument")
        parser.error(f"unrecognized arguments: {' '.join(options.rest)}")
    module, _, function = options.handler.partition(".")
    try:
        # Imported only now, so that --help is quick.
        with import_module(".context", __name__).use_command_context(options):
            status: int = getattr(import_module(f".{module}", __name__), function)(options)
    except NodetoolError as error:
        if getattr(options, "json", False):
            import_module(".output", __name__).print_json({"ok": False, "error": str(error)})
        print(error, file=sys.stderr)
        return 1
    except BrokenPipeError:  # A reader such as `head` has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    return status
