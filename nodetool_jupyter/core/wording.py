"""Pieces that messages for people and models share."""

import difflib
import reprlib
from collections.abc import Iterable

_MOST_NAMES_LISTED = 12

_short = reprlib.Repr()
_short.maxstring = _short.maxother = 60


def brief(value: object) -> str:
    """A repr short enough to sit inside a sentence."""
    return _short.repr(value)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def nearest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_lower = {option.lower(): option for option in known}
    matches = difflib.get_close_matches(name.lower(), by_lower, n=1, cutoff=cutoff)
    return by_lower[matches[0]] if matches else None


def suggest(name: str, known: Iterable[str], kind: str) -> str:
    """A sentence that points from a wrong name to the right ones. `kind` is plural: "inputs"."""
    names = list(known)
    if not names:
        return f"There are no {kind}."
    close = nearest(name, names)
    listed = ", ".join(names[:_MOST_NAMES_LISTED]) + (", …" if len(names) > _MOST_NAMES_LISTED else "")
    return (f"Did you mean {close!r}? " if close else "") + f"The {kind} are: {listed}."


def dollars(amount: float | None) -> str:
    if amount is None:
        return "an unknown cost"
    return (
        f"${amount:,.2f}"
        if amount >= 0.995 or amount == 0
        else f"${float(f'{amount:.3g}'):.10f}".rstrip("0").ljust(5, "0")
    )


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
