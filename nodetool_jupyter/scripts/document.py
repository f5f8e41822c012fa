"""NodeTool's JS script document. Keys that we do not know are kept."""

import copy
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.errors import ScriptError
from ..core.values import MAX_DEPTH, Json, nesting_exceeds
from ..core.wording import brief

SCHEMA_VERSION = 1
DEFAULT_TIMEOUT = 30
MAX_FILE_BYTES = 64 << 20

FIELDS = ("description", "code", "inputs", "outputs", "secrets", "timeoutSeconds", "tests", "palette")
# What a run, and so a linked node, depends on.
_RUNNING_KEYS = ("code", "inputs", "outputs", "secrets", "timeout")


def _parsed(text: str | bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ScriptError(f"The script document is not valid JSON: {error}.") from None


@dataclass(frozen=True)
class ScriptDocument:
    record: Json

    @classmethod
    def read(cls, data: Any) -> tuple[ScriptDocument, str | None]:
        """From a bare document or `{name, document}`. Gives the document and any name."""
        name = None
        if isinstance(data, dict) and "document" in data:
            name, data = data.get("name"), data["document"]
        if isinstance(data, str):
            data = _parsed(data)
        if not isinstance(data, dict) or "schemaVersion" not in data or not isinstance(data.get("code"), str):
            raise ScriptError(f"A script document is an object with schemaVersion and code, not {brief(data)}.")
        if nesting_exceeds(data, MAX_DEPTH):
            raise ScriptError(f"The script document is nested more than {MAX_DEPTH} deep.")
        return cls(copy.deepcopy(data)), name if isinstance(name, str) else None

    @classmethod
    def load(cls, path: Path) -> tuple[ScriptDocument, str]:
        """From a file. Its name stands in for one that the file does not give."""
        try:
            if path.stat().st_size > MAX_FILE_BYTES:
                raise ScriptError(f"It is over {MAX_FILE_BYTES >> 20} MB.")
            document, name = cls.read(_parsed(path.read_bytes()))
        except OSError as error:
            raise ScriptError(f"Cannot open {path}: {error.strerror}.") from None
        except ScriptError as error:
            raise ScriptError(f"Cannot open {path}: {error}") from None
        return document, name or path.name.partition(".")[0]

    @classmethod
    def new(cls, code: str, **fields: Any) -> ScriptDocument:
        blank = {"description": "", "code": code, "inputs": [], "outputs": [], "secrets": []}
        return cls({"schemaVersion": SCHEMA_VERSION, **blank, "timeoutSeconds": DEFAULT_TIMEOUT, "tests": []} | fields)

    def with_fields(self, **fields: Any) -> ScriptDocument:
        return ScriptDocument(self.record | fields)

    def linked_to(self, timeline_id: str | None) -> ScriptDocument:
        return self.with_fields(linkedTimelineId=timeline_id) if timeline_id else self

    @property
    def timeline_id(self) -> str | None:
        linked = self.record.get("linkedTimelineId")
        return linked if isinstance(linked, str) else None

    def runs_like(self, other: ScriptDocument) -> bool:
        return all(getattr(self, key) == getattr(other, key) for key in _RUNNING_KEYS)

    def get_running_fields(self) -> Json:
        keys = ("code", "inputs", "outputs", "secrets", "timeoutSeconds")
        return {key: self.record[key] for key in keys if key in self.record}

    @property
    def secrets(self) -> list[str]:
        return self.record.get("secrets") or []

    @property
    def code(self) -> str:
        return str(self.record["code"])

    @property
    def description(self) -> str:
        return str(self.record.get("description") or "")

    @property
    def timeout(self) -> float:
        seconds: float = self.record.get("timeoutSeconds", DEFAULT_TIMEOUT)
        # Some JSON tools rewrite 30 as 30.0, which must not change a digest.
        return int(seconds) if isinstance(seconds, float) and seconds.is_integer() else seconds

    @property
    def tests(self) -> list[Json]:
        return self.record.get("tests") or []

    @property
    def inputs(self) -> dict[str, str]:
        """Each input's type, by name."""
        return self._ports("inputs")

    @property
    def outputs(self) -> dict[str, str]:
        return self._ports("outputs")

    def _ports(self, side: str) -> dict[str, str]:
        return {port["name"]: port.get("type") or "any" for port in self.record.get(side) or []}
