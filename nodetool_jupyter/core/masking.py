"""Keeping secret values out of text that is shown or stored."""

import base64
import json
import re
import threading
from collections.abc import Callable
from typing import Any
from urllib.parse import quote, quote_plus

_SHORTEST_PIECE = 10
_MIN_SECRET_LENGTH = 12
_MIN_PASSWORD_LENGTH = 8
_PLACEHOLDER = re.compile(r"(sk-)?(no[t-]|dummy|placeholder)[a-z_-]{0,14}", re.IGNORECASE)

_add_lock = threading.Lock()


def is_distinctive(value: str) -> bool:
    """Return whether a secret can be told from ordinary text. Local servers accept any word as a key."""
    is_password = len(value) >= _MIN_PASSWORD_LENGTH and re.search(r"\d", value) and re.search(r"[^\W\d]", value)
    return bool(len(value) >= _MIN_SECRET_LENGTH or is_password) and not _PLACEHOLDER.fullmatch(value)


def _forms(value: str) -> set[str]:
    """The forms that code usually puts a secret in."""
    raw = value.encode(errors="replace")
    forms = {value, value.strip(), repr(value)[1:-1], quote(raw, "!'()*"), quote_plus(raw), raw.hex()}
    forms |= {json.dumps(value, ensure_ascii=ascii_only)[1:-1] for ascii_only in (True, False)}
    forms.add(base64.b64encode(raw).decode().rstrip("="))
    # Inside a longer text, as in Basic authentication, its base64 depends on where it starts.
    for inner in (raw[start : start + (len(raw) - start) // 3 * 3] for start in range(3)):
        forms |= {base64.b64encode(inner).decode()} if len(inner) > 5 else set()
    return forms - {""}


class Mask:
    """Replaces each secret that it was told of with its label. With `pieces`, also what is left of a shortened one."""

    def __init__(self, *, pieces: bool = False) -> None:
        self._wants_pieces = pieces
        self._labels: dict[str, str] = {}
        self._pieces: tuple[tuple[frozenset[str], str], ...] = ()
        self._values: tuple[str, ...] = ()

    def add(self, value: str, label: str) -> None:
        if value in self._labels:
            return
        # Readers take no lock, so each collection is replaced and never mutated.
        with _add_lock:
            labels = self._labels | dict.fromkeys(_forms(value), label)
            self._values += (value,)
            if self._wants_pieces and len(value) > _SHORTEST_PIECE:
                starts = range(len(value) - _SHORTEST_PIECE + 1)
                self._pieces += ((frozenset(value[start : start + _SHORTEST_PIECE] for start in starts), label),)
            self._labels = dict(sorted(labels.items(), key=lambda item: -len(item[0])))

    def __bool__(self) -> bool:
        return bool(self._labels)

    def is_found_in(self, text: str) -> bool:
        """Return whether `text` contains a whole secret, in any of its encodings."""
        return any(map(text.__contains__, self._labels))

    def replace_whole(self, text: str) -> str:
        """Replace only whole secrets, for text that is data and may resemble a part of one."""
        for form, label in self._labels.items():
            text = text.replace(form, f"[{label}]")
        return text

    def __call__(self, text: str) -> str:
        text = self.replace_whole(text)
        for windows, label in self._pieces:
            text = _without_pieces(text, windows, f"[{label}]")
        return text

    def in_json(self, value: Any) -> Any:
        text = json.dumps(value) if self._labels else ""
        return value if (masked := self(text)) == text else json.loads(masked)

    def split_arriving(self, text: str) -> tuple[str, str]:
        """For a stream: what can be shown now, and an end that may turn out to be the start of a secret."""
        text = self(text)
        end = len(text)
        for value in self._values:
            start = text.find(value[0], max(0, len(text) - len(value)))
            while start >= 0 and not value.startswith(text[start:]):
                start = text.find(value[0], start + 1)
            end = min(end, start) if start >= 0 else end
        return text[:end], text[end:]


def _without_pieces(text: str, windows: frozenset[str], label: str) -> str:
    present = [re.escape(window) for window in windows if window in text]
    if not present:
        return text
    starts = re.finditer(f"(?={'|'.join(present)})", text)
    parts, end = [], -1
    for start in (found.start() for found in starts):
        if start > end:
            parts += [text[max(end, 0) : start], label]
        end = start + _SHORTEST_PIECE
    return "".join([*parts, text[max(end, 0) :]])


known_secrets = Mask(pieces=True)
"""Every key and secret that has been registered. `load_known_secrets` brings it up to date."""

secret_loaders: list[Callable[[], None]] = []
"""Each calls `register_secret` for the current values of one source, such as the environment."""


def register_secret(value: str, label: str = "key") -> None:
    """Refuse `value` in edits and mask it in errors for the rest of this process."""
    if is_distinctive(value := value.strip()):
        known_secrets.add(value, label)


def load_known_secrets() -> Mask:
    """Register every key and secret that this process can read without opening the keyring."""
    for load in secret_loaders:
        load()
    return known_secrets


def mask_secrets(text: str) -> str:
    return load_known_secrets()(text)
