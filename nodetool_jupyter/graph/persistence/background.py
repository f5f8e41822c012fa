"""The process-wide triggers of savers: polling for external changes, the end of a cell, and exit."""

import atexit
import threading
import time
import traceback
import weakref
from typing import Protocol

from ...core.ipython import get_shell

POLL_INTERVAL_SECONDS = 0.25


class _Saver(Protocol):
    def poll(self) -> None: ...
    def flush(self) -> None: ...
    def close(self) -> None: ...


_savers: weakref.WeakSet[_Saver] = weakref.WeakSet()
_lock = threading.Lock()
_poller: threading.Thread | None = None


def register_saver(saver: _Saver) -> None:
    global _poller
    with _lock:
        _savers.add(saver)
        if _poller is None or not _poller.is_alive():
            _poller = threading.Thread(target=_poll_forever, name="nodetool-file-poller", daemon=True)
            _poller.start()
    if shell := get_shell():
        shell.events.register("post_run_cell", flush_all)  # Registering it again has no effect.


def unregister_saver(saver: _Saver) -> None:
    with _lock:
        _savers.discard(saver)


def flush_all(*_: object) -> None:
    for saver in _list_savers():
        saver.flush()


@atexit.register
def close_all() -> None:
    for saver in _list_savers():
        saver.close()


def _list_savers() -> list[_Saver]:
    with _lock:
        return list(_savers)


def _poll_forever() -> None:
    # File system notifications would miss changes that other machines make on NFS.
    while True:
        time.sleep(POLL_INTERVAL_SECONDS)
        _poll_all()


def _poll_all() -> None:
    for saver in _list_savers():
        try:
            saver.poll()
        except Exception:  # One workflow's failure must not end the polling of the others.
            traceback.print_exc()
