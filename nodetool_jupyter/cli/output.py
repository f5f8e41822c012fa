"""Keeping standard output for the command's own answer."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any

from ..core.errors import NodetoolError
from ..core.refs import ImageRef, MediaRef
from ..core.values import is_pil_image, to_display_json
from ..media import assets
from ..nodes.templates import as_text


@contextmanager
def prints_to_stderr() -> Iterator[None]:
    """Covers the user's own `print`, and programs that their nodes start."""
    sys.stdout.flush()
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(original, 1)
        os.close(original)


def print_json(value: Any) -> None:
    print(json.dumps(to_display_json(value), indent=2))


def answer(options: Namespace, value: Any, text: str) -> int:
    """Print the value for --json, and the text otherwise. Gives the status for success."""
    if options.json:
        print_json(value)
    elif text:
        print(text)
    return 0


def as_line(name: str, value: Any) -> str:
    """Media is named by its file, which a person can open."""
    ref = ImageRef.of(value) if is_pil_image(value) else value
    if isinstance(ref, MediaRef) and ref.asset_id:
        with suppress(NodetoolError):
            return f"{name}: {assets.find(ref.asset_id)}"
    return f"{name}: {as_text(value)}"
