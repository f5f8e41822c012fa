"""What one call of a body may use. Passing a limit fails the call; nothing is cut short silently."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any

from ..core.errors import ScriptError
from ..core.wording import brief, suggest

# JavaScript objects take several times the room of their JSON, and a body needs room to work on them.
HEAP_PER_INPUT_BYTE = 24
MAX_HEAP_MB = 4096
MAX_TIMEOUT = 120


def _limit(default: float, ceiling: float, meaning: str) -> Any:
    return field(default=default, metadata={"ceiling": ceiling, "meaning": meaning})


@dataclass(frozen=True)
class Limits:
    timeout: float = _limit(30, MAX_TIMEOUT, "Seconds of running, not counting waits for other nodes.")
    memory_mb: float = _limit(64, MAX_HEAP_MB, "The heap, apart from room for the values that it is given.")
    max_fetches: float = _limit(20, 100, "Calls of fetch.")
    fetch_timeout: float = _limit(15, 120, "Seconds for one fetch.")
    max_response_mb: float = _limit(1, 50, "The size of one fetched body.")
    max_model_calls: float = _limit(100, 100_000, "Calls of generate_text and of model nodes.")
    max_sleep: float = _limit(5, MAX_TIMEOUT, "Seconds for one sleep.")
    max_log_lines: float = _limit(10_000, 1_000_000, "Lines of logs, at 400 characters each.")
    max_emits: float = _limit(1_000_000, 20_000_000, "Emits that a script run keeps. A node keeps none.")

    @classmethod
    def of(cls, wishes: dict[str, Any], warn: Callable[[str], None]) -> Limits:
        """A wish above its ceiling gets the ceiling, and a warning."""
        chosen = {}
        for name, wish in wishes.items():
            if name not in CEILINGS:
                raise ScriptError(f"There is no limit {name!r}. {suggest(name, CEILINGS, 'limits')}")
            if isinstance(wish, bool) or not isinstance(wish, int | float) or not wish > 0:
                raise ScriptError(f"The limit {name} must be a number above 0, not {brief(wish)}.")
            chosen[name] = min(wish, CEILINGS[name])
            if wish > CEILINGS[name]:
                warn(f"{name}={wish:g} is above its ceiling, so {CEILINGS[name]:,} was used.")
        return cls(**chosen)


CEILINGS: dict[str, float] = {limit.name: limit.metadata["ceiling"] for limit in fields(Limits)}
MEANINGS: dict[str, str] = {limit.name: limit.metadata["meaning"] for limit in fields(Limits)}
