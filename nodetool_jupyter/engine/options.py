"""The options of a run or a batch."""

import numbers
from collections.abc import Callable, Collection
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from ..core.errors import NodetoolError
from ..core.wording import brief, suggest

DEFAULT_CONCURRENCY = 8
MAX_CONCURRENCY = 1024


@dataclass(frozen=True)
class Options:
    """See docs/batches.md."""

    cache: bool = True
    executor: Any = None
    concurrency: int | None = None
    retries: int = 0
    timeout: float | None = None
    max_cost: float | None = None
    keep_going: bool = False
    resume: bool = True
    refresh: Collection[str] = ()
    only_failed: bool = False

    @classmethod
    def of(cls, **given: Any) -> Options:
        names = [field.name for field in fields(cls)]
        if unknown := [name for name in given if name not in names]:
            raise NodetoolError(f"There is no option {unknown[0]!r}. {suggest(unknown[0], names, 'options')}")
        return cls(**given)

    def __post_init__(self) -> None:
        rules: tuple[tuple[str, type, Callable[[Any], bool], str], ...] = (
            ("concurrency", numbers.Integral, lambda n: 0 < n <= MAX_CONCURRENCY, f"from 1 to {MAX_CONCURRENCY:,}"),
            ("retries", numbers.Integral, lambda n: n >= 0, "of 0 or more"),
            ("timeout", numbers.Real, lambda n: n > 0, "of seconds above 0"),
            ("max_cost", numbers.Real, lambda n: n >= 0, "of dollars, 0 or more"),
        )
        for name, kind, fits, words in rules:
            value = getattr(self, name)
            if (value is not None or name == "retries") and not (isinstance(value, kind) and fits(value)):
                whole = "whole " * (kind is numbers.Integral)
                raise NodetoolError(f"{name} must be a {whole}number {words}, not {brief(value)}.")
        if self.only_failed and not self.resume:
            raise NodetoolError("only_failed=True keeps earlier rows, and resume=False discards them. Pass only one.")
        if self.executor is not None and (isinstance(self.executor, type) or not hasattr(self.executor, "submit")):
            raise NodetoolError(
                f"executor is an instance of a concurrent.futures.Executor, or a Dask client, not {self.executor!r}."
            )

    @cached_property
    def width(self) -> int:
        if self.concurrency or self.executor is None:
            return int(self.concurrency or DEFAULT_CONCURRENCY)
        is_dask = hasattr(self.executor, "nthreads")
        workers = sum(self.executor.nthreads().values()) if is_dask else getattr(self.executor, "_max_workers", 0)
        return int(min(max(DEFAULT_CONCURRENCY, 2 * workers), MAX_CONCURRENCY))
