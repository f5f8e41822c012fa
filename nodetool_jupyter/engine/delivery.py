"""What a node gave, by output, and sending it on."""

from typing import Any

from ..core.errors import NodetoolError
from ..core.values import Json
from ..core.wording import brief
from ..graph.nodetypes import NOTHING, Tag
from .flow import Flow
from .plan import Step
from .snapshots import Recording
from .tasks import Task

Counts = dict[str, int]
"""How many values each output has sent in one call."""


def by_handle(step: Step, result: Any) -> Json:
    """The result by output. An output that a Python function leaves out sends nothing for this item."""
    outputs = step.all_outputs
    if hasattr(result, "_asdict"):
        result = result._asdict()
    elif isinstance(result, tuple) and len(result) == len(outputs):
        result = dict(zip(outputs, result, strict=True))
    if not isinstance(result, dict):
        raise NodetoolError(f"It must give a dict with its outputs ({', '.join(outputs)}), not {brief(result)}.")
    if unknown := [name for name in result if name not in outputs]:
        raise NodetoolError(f"It gave {unknown[0]!r}, which is not among its outputs ({', '.join(outputs)}).")
    fills = not step.yields or (step.kind.own_defaults and not step.replays)
    return dict.fromkeys(outputs, NOTHING) | result if fills else result


def deliver(flow: Flow, task: Task, tag: Tag, result: Any, counts: Counts | None, keeps: bool) -> None:
    """Send on one result or one yielded item. `keeps` asks for what pinning it would need."""
    if task.done:
        return
    step = task.step
    if step.by_handle:
        result = _deliver_by_handle(flow, task, tag, result, counts, keeps and not tag)
    else:
        for name, port in step.outputs.items() if task.outputs_to else ():
            flow.send(task, name, tag if counts is None else _next_tag(tag, counts, name, port.stream), result)
        if keeps and not tag and step.gives_stream:
            _record(task, result)
    if result is not NOTHING:
        task.last = result
        task.items += 1
        if task.results is not None:
            task.results.append(result)


def _deliver_by_handle(flow: Flow, task: Task, tag: Tag, result: Json, counts: Counts | None, keeps: bool) -> Any:
    step = task.step
    outputs, present = step.outputs, {}
    for name, value in result.items():
        if port := outputs.get(name):
            flow.send(task, name, tag if counts is None else _next_tag(tag, counts, name, port.stream), value)
            if value is not NOTHING:
                present[name] = value
    given = {name: value for name, value in result.items() if value is not NOTHING}
    task.latest = task.latest | given if task.latest else given
    if keeps and (streamed := {name: value for name, value in given.items() if step.all_outputs[name].stream}):
        _record(task, streamed)
    return NOTHING if not present else present if len(outputs) != 1 else present[next(iter(outputs))]


def _next_tag(outer: Tag, counts: Counts, output: str, is_stream: bool) -> Tag:
    index = counts.get(output, 0)
    counts[output] = index + 1
    return (*outer, index) if is_stream else outer


def _record(task: Task, item: Any) -> None:
    if task.recording is None:
        task.recording = Recording()
    task.recording.add(item)
