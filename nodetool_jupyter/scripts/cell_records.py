"""What a script's `%%jsscript` and `%%jstest` cells held when they last ran, to recognize an unchanged cell.

The records are committed with the script, because a fresh clone has no history. They are text and not digests,
so that git merges them wherever it merges the cells.
"""

import json
from pathlib import Path
from typing import Literal

from ..core.values import Json
from .document import ScriptDocument
from .file_format import encode_text

type Magic = Literal["jsscript", "jstest"]
type RecordKind = Magic | Literal["name", "calls", "migrated"]

CELL_RECORD_KINDS: tuple[RecordKind, ...] = ("jsscript", "jstest", "name", "calls")
"""Deleted with their script. A `migrated` record must outlive it."""

HEADER = "# nodetool-jupyter cell record, format 1. Generated: after a merge conflict, keep either side."


def get_record_path(directory: Path, id: str, kind: RecordKind) -> Path:
    return directory / ".cells" / f"{id}.{kind}"


def format_definition(document: ScriptDocument) -> bytes:
    """Return the record of the `%%jsscript` cell that defines `document`."""
    options = {
        "description": document.description,
        "inputs": document.inputs,
        "outputs": document.outputs,
        "secrets": document.secrets,
        "timeout": document.timeout,
    }
    return encode_text(f"{HEADER}\n{json.dumps(options, indent=2)}\n\n{document.code}")


def format_tests(cases: list[Json]) -> bytes:
    """Return the record of the `%%jstest` cell that holds `cases`."""
    return encode_text(f"{HEADER}\n{json.dumps(cases, indent=2)}")
