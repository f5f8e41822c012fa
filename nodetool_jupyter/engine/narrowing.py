"""The part of a plan that runs, given pins and where to start and stop."""

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from ..core.errors import NodetoolError
from ..core.values import Json
from ..core.wording import suggest
from ..graph.topology import reached_from
from .plan import Plan, Step
from .shown import Kept, Shown


def position_of(plan: Plan, id: str) -> int:
    if id not in plan.index:
        raise NodetoolError(f"There is no node {id!r} that runs. {suggest(str(id), plan.index, 'nodes')}")
    return plan.index[id]


def narrowed(
    plan: Plan, shown: Shown, until: Collection[str], start_at: Collection[str], *, for_rows: bool = False
) -> tuple[Plan, dict[str, Kept]]:
    """Also the results that it sends in place of running their nodes."""
    steps = plan.steps
    replayed = {plan.index[id]: kept for id, kept in shown.pins.items() if id in plan.index}
    if not (replayed or until or start_at):
        return plan, {}
    ends = {position_of(plan, id) for id in until}
    starts = [position_of(plan, id) for id in start_at]
    fresh = reached_from(starts, lambda at: () if at in replayed and at not in starts else plan.readers[at])
    above_pins = reached_from((s for at in replayed for s in steps[at].sources), lambda at: steps[at].sources)
    wanted = ends or (fresh if starts else set(range(len(steps)))) - above_pins

    def needs(position: int) -> list[int]:
        if starts and position not in fresh and position not in replayed:
            with contextlib.suppress(NodetoolError):  # Then it runs.
                replayed[position] = shown.kept(steps[position].node.id)
        return [] if position in replayed else steps[position].sources

    moved = {old: new for new, old in enumerate(sorted(reached_from(wanted, needs)))}
    kept = [
        _replaying(steps[old], replayed[old], for_rows) if old in replayed else _moved(steps[old], moved)
        for old in moved
    ]
    for old in ends:
        step = kept[moved[old]]
        kept[moved[old]] = replace(step, result_name=step.result_name or step.node.id)
    return replace(plan, steps=kept), {step.node.id: step.replays for step in kept if step.replays}


def _moved(step: Step, moved: dict[int, int]) -> Step:
    feeds = (replace(feed, sources=tuple((moved[old], name) for old, name in feed.sources)) for feed in step.feeds)
    return replace(step, feeds=tuple(feeds))


def _replaying(step: Step, kept: Kept, for_rows: bool) -> Step:
    if step.depth:
        raise NodetoolError(f"{step.node.id!r} is pinned, and now runs inside a stream. Unpin it.")
    streams = [name for name, port in step.all_outputs.items() if port.stream]
    was_by_handle = kept.origin.step.by_handle if kept.origin else True

    def replay(**_: Any) -> Iterator[Json]:
        for result in kept.results(streams, was_by_handle, is_shared=for_rows):
            yield {name: value for name, value in result.items() if name in step.all_outputs}

    return replace(
        step,
        function=replay,
        replays=kept,
        takes_context=False,
        is_async=False,
        pulls=False,
        gathers=False,
        copies_arguments=False,
        by_handle=True,
        yields=True,
        feeds=(),
        preparations=(),
        waits_for=0,
    )
