"""Refusing an edit that would write a known key or secret into the graph."""

from collections.abc import Iterator
from typing import Any

from ..core.errors import EditError
from ..core.masking import Mask, load_known_secrets
from ..core.secrets import load_keyring_secrets
from .document import Item, Node


class SecretCheck:
    """Checks the changes of one edit. Unchanged values pass, so a file that already holds a key stays editable."""

    def __init__(self) -> None:
        self._secrets: Mask | None = None

    def __call__(self, before: Item | None, after: Item) -> None:
        if self._secrets is None:
            load_keyring_secrets()
            self._secrets = load_known_secrets()
        for path, text in _iterate_new_strings(before.record if before else None, after.record, ()):
            if self._secrets.is_found_in(text):
                # A node's values are inside a section of its record, such as "data".
                name = ".".join([after.id, *path[1:2]]) if isinstance(after, Node) else "The workflow"
                raise EditError(
                    f"{name}: The value contains an API key or secret, which a workflow must not store. Read it from "
                    "os.environ inside a Python node, or declare it in the `secrets` of a Code or HTTP node."
                )


def _iterate_new_strings(old: Any, new: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    if new is old or new == old:
        return
    if isinstance(new, str):
        yield path, new
    elif isinstance(new, dict):
        old = old if isinstance(old, dict) else {}
        for name, value in new.items():
            if name not in old:
                yield path, name
            yield from _iterate_new_strings(old.get(name), value, (*path, name))
    elif isinstance(new, list):
        for item in new:
            yield from _iterate_new_strings(None, item, path)
