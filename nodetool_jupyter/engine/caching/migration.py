"""Reads the caches and journals of format version 1. No other module knows that format.

Version 1 hashed the pickles of requests and pickled responses, so both contain class paths and field names. They are
written out here, and are independent of today's classes.
"""

import contextlib
import copyreg
import hashlib
import io
import os
import pickle
import sqlite3
import struct
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ...core.storage import user_folder
from ...core.values import Json
from ...providers.generation.orders import File, Order
from ...providers.messages import Image, Request, Say, ToolCall, ToolResult, Turn
from ...providers.metering import ModelCall
from .journal_files import get_journal_directory, number_occurrences

_FIRST_LINE = b"nodetool-jupyter journal 1\n"
_FRAME = struct.Struct("<QI")
_MESSAGES = "nodetool_jupyter.providers.messages"
_ORDERS = "nodetool_jupyter.providers.generation.orders"
_PROFILE_FIELDS = (
    *("provider", "base_url", "model", "tools", "structured_output", "context_length", "max_tokens"),
    *("temperature", "reasoning", "extra_body"),
)
_RESPONSE_TYPES = {"Turn": "turn", "Embeddings": "embeddings", "Product": "media"}


# Keys


def _describe_v1_object(value: Any) -> tuple[str, str, Json] | None:
    """Return the module, class name and fields that the value had in version 1."""
    match value:
        case Say():
            return _MESSAGES, "Say", {"role": value.role, "text": value.text, "images": value.images}
        case Image():
            return _MESSAGES, "Image", {"content": value.content, "media_type": value.media_type}
        case ToolCall():
            fields: Json = {"id": value.id, "name": value.name, "arguments": value.arguments, "fault": value.fault}
            return _MESSAGES, "ToolCall", fields
        case ToolResult():
            return _MESSAGES, "ToolResult", {"call": value.call, "text": value.text}
        case File():
            return _ORDERS, "File", {"content": value.content, "media_type": value.media_type, "source": value.source}
        case Order():
            fields = {"settings": value.settings, "defaults": value.defaults, "options": value.options}
            return _ORDERS, "Order", {"capability": value.capability, **fields}
    return None


class _V1Pickler(pickle._Pickler):
    """The Python pickler, since the C one can name only classes that exist."""

    def save(self: Any, value: Any, save_persistent_id: bool = True) -> None:
        if (description := _describe_v1_object(value)) is None:
            super().save(value, save_persistent_id)  # type: ignore[misc]
            return
        module, name, fields = description
        self.save(module)
        self.save(name)
        self.write(pickle.STACK_GLOBAL)
        self.save(())
        self.write(pickle.NEWOBJ)
        self.save(fields)
        self.write(pickle.BUILD)


def _hash_v1(value: Any, pickler_class: Any = pickle.Pickler) -> bytes:
    digest = hashlib.blake2b(digest_size=16)
    pickler = pickler_class(SimpleNamespace(write=digest.update), 4)
    pickler.fast = True
    try:
        pickler.dump(value)
    except Exception:  # Version 1 then hashed something else, which cannot be matched.
        return os.urandom(16)
    return digest.digest()


def get_v1_call_key(path: tuple[str, ...], call: ModelCall, key: bytes) -> bytes:
    """Return the version 1 key of the call whose key is `key` today. Both end with the occurrence."""
    question = call.request
    if isinstance(request := call.request, Request):
        entries = [(entry.text, entry.tool_calls) if isinstance(entry, Turn) else entry for entry in request.entries]
        question = entries, [(tool.name, tool.description, tool.parameters) for tool in request.tools], request.schema
    profile = tuple(getattr(call.profile, name) for name in _PROFILE_FIELDS)
    return _hash_v1((path, profile, question), pickle.Pickler if isinstance(question, list) else _V1Pickler) + key[-4:]


# Responses


class _V1Object(list[Any]):
    """Stands for any class of a version 1 response. `Embeddings` was a list."""


class _V1Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.startswith("nodetool_jupyter.providers."):
            return type(name, (_V1Object,), {})
        return copyreg.__dict__[name] if module == "copyreg" else super().find_class(module, name)


def _to_plain_data(value: Any) -> Any:
    if isinstance(value, _V1Object):
        return {name: _to_plain_data(member) for name, member in vars(value).items()}
    if isinstance(value, list | tuple):
        return [*map(_to_plain_data, value)]
    return {name: _to_plain_data(member) for name, member in value.items()} if isinstance(value, dict) else value


def _read_v1_response(content: bytes) -> Json | None:
    """Return the response as the plain data of `model_calls.serialization`, or None if it is unreadable."""
    with contextlib.suppress(Exception):
        response = _V1Unpickler(io.BytesIO(content)).load()
        data: Json = {"type": _RESPONSE_TYPES[type(response).__name__], **_to_plain_data(response)}
        return data | {"vectors": list(response)} if data["type"] == "embeddings" else data
    return None


# Stores


def get_v1_cache_path() -> Path:
    return user_folder("cache") / "results" / "v1.sqlite"


def delete_v1_stores(*, journals: bool) -> None:
    for path in [get_v1_cache_path(), *(get_journal_directory().glob("*.journal") if journals else ())]:
        path.unlink(missing_ok=True)


def _read_v1_records(path: Path) -> Iterator[tuple[Any, ...]]:
    with contextlib.suppress(Exception), path.open("rb") as file:  # A torn record ends the journal.
        is_v1 = file.read(len(_FIRST_LINE)) == _FIRST_LINE
        while is_v1:
            size, checksum = _FRAME.unpack(file.read(_FRAME.size))
            if not size or zlib.crc32(content := file.read(size)) != checksum:
                return
            yield _V1Unpickler(io.BytesIO(content)).load()


class V1Stores:
    """The version 1 cache, and the version 1 journals of one workflow. They are read, and never written."""

    def __init__(self, projects: Sequence[str], workflow: object, request: object, rows: Sequence[Json] | None) -> None:
        """`projects` are the data directories that it may have run in. `workflow` is its path, or its sorted ids and
        types. A run has a `request`, and a batch has `rows`."""
        self.spending = 0.0
        """What the same run or batch had spent."""
        self.rows: dict[int, tuple[bytes, list[bytes]]] = {}
        """The pickled outputs of that batch's finished rows by index, with the keys of their calls."""
        self._responses: dict[bytes, tuple[bytes, Path]] = {}
        self._jobs: dict[bytes, tuple[Json | None, float, Path]] = {}
        self._unused_counts: dict[Path, int] = {}
        self._cache: sqlite3.Connection | None = None
        if (cache_path := get_v1_cache_path()).exists():
            with contextlib.suppress(sqlite3.Error):
                self._cache = sqlite3.connect(f"{cache_path.as_uri()}?mode=ro", uri=True, check_same_thread=False)
        paths = sorted(get_journal_directory().glob("*-*.journal"))
        prefixes = tuple(_hash_v1((project, str(workflow))).hex() for project in projects) if paths else ()
        if paths := [path for path in paths if path.name.startswith(prefixes)]:
            row_keys = number_occurrences(map(_hash_v1, rows or ()))
            own_suffix = _hash_v1(request if rows is None else row_keys).hex()
            for path in paths:
                self._read_journal(path, row_keys, is_own=path.stem.endswith(own_suffix))

    def __bool__(self) -> bool:
        return bool(self._cache or self._unused_counts)

    def _read_journal(self, path: Path, row_keys: list[bytes], *, is_own: bool) -> None:
        costs, lost_costs, rows = dict[bytes, float](), dict[bytes, float](), {}
        for tag, key, *fields in _read_v1_records(path):
            if tag == "call":
                self._responses[key], costs[key] = (fields[0], path), fields[1]
                self._jobs.pop(key, None)
            elif tag == "slip":
                ticket, costs[key], lost_costs[key] = fields
                self._jobs[key] = _to_plain_data(ticket), costs[key], path
            else:
                rows[key] = fields[1], fields[2]
        self.rows |= {index: rows[key] for index, key in enumerate(row_keys) if key in rows}
        # Another job's journal is deleted only once most of it has been used.
        self._unused_counts[path] = 0 if is_own else len(costs) // 2 + 1
        if is_own:
            self.spending = sum(costs.values()) + sum(lost_costs.values())

    def find_response(self, key: bytes, *, reads_journals: bool, reads_cache: bool) -> Json | None:
        if reads_journals and key in self._responses:
            content, path = self._responses[key]
            self._unused_counts[path] -= 1
            return _read_v1_response(content)
        with contextlib.suppress(sqlite3.Error):
            query = "select content from contents where key = ?"
            if reads_cache and self._cache and (row := self._cache.execute(query, (key,)).fetchone()):
                return _read_v1_response(row[0])
        return None

    def find_media_job(self, key: bytes) -> Json | None:
        """Return the ticket of a pending order, as plain data."""
        if key not in self._jobs:
            return None
        ticket, cost, path = self._jobs[key]
        self._unused_counts[path] -= 1
        self.spending = max(0, self.spending - cost) if ticket is not None else self.spending
        return None if ticket is None else {"ticket": ticket, "cost": cost}

    def close(self, *, is_completed: bool) -> None:
        if self._cache:
            self._cache.close()
        for path, unused_count in self._unused_counts.items() if is_completed else ():
            if unused_count <= 0:
                path.unlink(missing_ok=True)
