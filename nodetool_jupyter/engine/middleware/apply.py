"""A plan with a run's options built into its steps. With none that apply, it is the plan itself."""

import asyncio
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

from ...core.values import Json
from ..job import Job
from ..plan import Plan, Step
from .call_adapters import Results, results_of, wrapped
from .executors import apply_executor
from .memoization import apply_cache
from .retries import call_with_retries
from .sharing import apply_sharing, apply_single_call
from .side_effects import apply_journal


def apply_middleware(plan: Plan, job: Job, *, for_rows: bool, row_inputs: Collection[str] | None = None) -> Plan:
    """`row_inputs` are the ids of the input nodes that a batch fills from its rows."""
    options = job.options
    has_options = options.executor or options.retries or options.timeout or (options.cache and plan.caches)
    if not (for_rows or has_options or plan.needs_middleware):
        return plan
    steps = list(plan.steps)
    row_dependent = plan.find_downstream(row_inputs or ())
    for index, step in enumerate(steps) if row_inputs is not None else ():
        if index not in row_dependent:
            is_constant = all(steps[source].runs_once for source in step.sources) and _is_constant(step, job)
            steps[index] = replace(step, is_row_independent=True, runs_once=is_constant)
    return replace(plan, steps=[_apply_to_step(step, steps, job, for_rows) for step in steps])


def _is_constant(step: Step, job: Job) -> bool:
    """Return whether the node would give every row the same single result, given the same inputs."""
    habits = step.habits
    if step.gives_stream or step.gathers or step.pulls or step.controls:
        return False
    if step.replays or step.kind.role == "input" or habits.is_constant or habits.cache == "single":
        return True
    is_cached_model = habits.effects == {"model"} and not habits.inner and not _has_conversation_state(step)
    return job.options.cache and (habits.cache == "always" or is_cached_model)


def _has_conversation_state(step: Step) -> bool:
    """An Agent with tools is not cached, and one with a thread remembers its calls."""
    wired = {feed.port.name for feed in step.feeds}
    return any(step.values.get(name) or name in wired for name in ("tools", "thread_id"))


def _apply_to_step(step: Step, steps: list[Step], job: Job, for_rows: bool) -> Step:
    options, habits = job.options, step.habits
    if step.replays:
        return step
    if step.copies_arguments and (for_rows or step.depth):
        ports = [feed.port.name for feed in step.feeds if all(steps[i].is_row_independent for i, _ in feed.sources)]
        step = replace(apply_sharing(step, job, ports), copies_result=True)
    # What has been read from a stream cannot be read again, so such a call is neither repeated nor compared.
    if step.gathers or step.pulls:
        return step
    if options.executor is not None and habits.remote:
        step = apply_executor(step, job)
    if not habits.is_idempotent:
        step = apply_journal(step)
    if habits.effects and not habits.inner and (options.retries or options.timeout):
        step = wrapped(step, partial(call_with_retries, options))
    if for_rows and "python" in habits.effects and habits.concurrency and not (step.yields or habits.inner):
        step = wrapped(step, partial(_call_with_semaphore, asyncio.Semaphore(habits.concurrency)))
    if options.cache and (habits.cache == "always" or (habits.cache == "single" and not (step.depth or for_rows))):
        step = apply_cache(step, job)
    return apply_single_call(step, job) if step.runs_once else step


async def _call_with_semaphore(semaphore: asyncio.Semaphore, step: Step, context: Any, arguments: Json) -> Results:
    """Keep a function's own concurrency limit across the rows of a batch."""
    async with semaphore:
        results = [result async for result in results_of(step, context, arguments)]
    yield results[0]
