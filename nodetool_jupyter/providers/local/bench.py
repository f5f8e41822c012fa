"""The one thread that local models work on, and the few that stay loaded. Each of them uses every core anyway."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

from ...core.errors import NodetoolError, ProviderError
from ...core.loop import after_fork
from ..metering import current_call_handler
from ..transport import Connection
from . import hub

MOST_LOADED = 4

_loaded: dict[object, Any] = {}


@cache
def _thread() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, "nodetool-local-model")


after_fork(_thread.cache_clear)


class Bench:
    """For one call. Make it on the loop; its methods but `run` are for the thread."""

    def __init__(self, connection: Connection) -> None:
        self.profile, self._credentials = connection.profile, connection.credentials
        self._node, self._stopped = current_call_handler.get(), threading.Event()

    async def run[T](self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.wrap_future(_thread().submit(work))
        except NodetoolError:
            raise
        except Exception as error:
            raise ProviderError(f"{self.profile.model} failed: {type(error).__name__}: {error}", "server") from error
        finally:
            self._stopped.set()

    def go_on(self) -> None:
        if self._stopped.is_set():
            raise ProviderError("The call was cancelled.", "cancelled")

    def progress(self, fraction: float, message: str) -> None:
        self.go_on()
        if self._node:
            self._node.progress(100 * fraction, message)

    def model(self, load: Callable[[Path], Any], use: str, voice: str = "") -> Any:
        profile = self.profile
        name = hub.file_named(profile.model, voice)
        place = Path(name).expanduser().resolve() if hub.is_path(name) else profile.base_url
        key = use, name, place, profile.device, profile.context_length
        if key not in _loaded:
            path = hub.fetch(profile, self._credentials, voice, self.progress if self._node else None)
            self.progress(0, f"Loading {profile.model}")
            while len(_loaded) >= MOST_LOADED:
                del _loaded[next(iter(_loaded))]
            try:
                _loaded[key] = load(path)
            except (OSError, ValueError, RuntimeError, AssertionError) as error:
                where = f" on {profile.device}" if profile.device else ""
                raise ProviderError(
                    f"{profile.model} cannot be loaded for {use}{where}: {error}"[:600], "model"
                ) from None
        self.progress(0, "Working")
        _loaded[key] = _loaded.pop(key)
        return _loaded[key]
