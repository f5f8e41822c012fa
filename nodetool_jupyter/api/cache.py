"""`nt.cache`."""

from pathlib import Path

from ..core.wording import plural
from ..engine.caching.journal_files import delete_if_idle, list_journals
from ..engine.caching.migration import delete_v1_stores
from ..engine.caching.record_log import UNFINISHED_SUFFIX
from ..engine.caching.store import get_cache, get_max_bytes


class ResultCache:
    """The results of model calls, pure nodes and functions with `cache=True`, for all of your projects."""

    @property
    def path(self) -> Path:
        return get_cache().path

    def __len__(self) -> int:
        return get_cache().measure()[0]

    @property
    def size(self) -> int:
        """In bytes."""
        return get_cache().measure()[1]

    def clear(self, *, journals: bool = False) -> None:
        """With `journals`, also delete the journals, with the paid calls of failed and unfinished runs."""
        get_cache().clear()
        delete_v1_stores(journals=journals)
        for path in list_journals() if journals else ():
            delete_if_idle(path)

    def __repr__(self) -> str:
        count, size = get_cache().measure()
        unfinished = sum(path.suffix == UNFINISHED_SUFFIX for path in list_journals())
        room = f"{size / 2**20:,.1f} of {get_max_bytes() / 2**20:,.0f} MB"
        return f"<Cache: {plural(count, 'result')}, {room}; {plural(unfinished, 'unfinished journal')}>"


cache = ResultCache()
