"""Running a body once, outside a graph."""

from collections import deque
from collections.abc import Collection, Iterable, Mapping
from contextlib import aclosing
from decimal import Decimal
from pathlib import PurePath
from time import perf_counter
from typing import Any

from ..core.errors import NodetoolError, ScriptError
from ..core.refs import MEDIA
from ..core.types import DataType, accepts, parse_type
from ..core.values import Json, frame_records, has_labels, is_dataframe, is_series, simplify
from ..core.wording import brief, suggest
from ..sandbox.access import Access
from ..sandbox.analysis import analyze, names
from ..sandbox.limits import Limits
from ..sandbox.session import Session
from .document import ScriptDocument
from .results import ScriptRun
from .validation import errors_of_body

# A run outside a graph keeps all that it sends, so this needs a bound.
MAX_BYTES_OUT = 512 << 20


class StagedStreams:
    """Lists as streams. `stream.any` sees them in turn: each one's first item, then each one's second."""

    def __init__(self, names: list[str], staged: Mapping[str, list[Any]]) -> None:
        self._queues = {name: deque(enumerate(staged[name])) for name in names if name in staged}

    def open(self) -> list[str]:
        return [name for name, queue in self._queues.items() if queue]

    async def pull(self, names: Collection[str], most: int) -> list[tuple[str, Any]]:
        items: list[tuple[str, Any]] = []
        while len(items) < most and (ready := [name for name in self.open() if name in names]):
            name = min(ready, key=lambda name: self._queues[name][0][0])
            items.append((name, self._queues[name].popleft()[1]))
        return items


async def run_document(
    document: ScriptDocument,
    access: Access,
    inputs: Mapping[str, Any] | None = None,
    input_streams: Mapping[str, Iterable[Any]] | None = None,
    *,
    limits: Json | None = None,
    run: ScriptRun | None = None,
    as_node: bool = False,
) -> ScriptRun:
    """A failure of any kind is reported in the result. Pass `run` to watch it being filled.

    `as_node` is for a Code node's body: any port goes, and so does the older return contract.
    """
    run, began = run or ScriptRun(), perf_counter()
    try:
        if errors := errors_of_body(document, as_node=as_node):
            raise ScriptError(errors)
        inputs, staged = _by_name("inputs", inputs), _by_name("input_streams", input_streams)
        staged = {name: _items(name, items) for name, items in staged.items()}
        if not as_node:
            inputs = {name: _with_ref(document.inputs.get(name), value) for name, value in inputs.items()}
            _check_inputs(document.inputs, {name: [value] for name, value in inputs.items()})
            _check_inputs(document.inputs, staged)
        chosen = Limits.of({"timeout": document.timeout} | (limits or {}), run.warn)
        run.emitted = names(analyze(document.code).emits)
        outputs = None if as_node else list(document.outputs)
        with Session(
            document.code,
            outputs=outputs,
            limits=chosen,
            access=access,
            return_contract=as_node,
            streamable=[*document.inputs, *staged],
        ) as session:
            await _collect(session, inputs, _streams(document, inputs, staged, run), run)
        run.ok = True
    except NodetoolError as error:
        run.error = str(error)
    run.duration_ms = (perf_counter() - began) * 1000
    return run


async def _collect(session: Session, inputs: Json, streams: StagedStreams | None, run: ScriptRun) -> None:
    most, finals = session.limits.max_emits, {}
    async with aclosing(session.call(inputs, run, streams, MAX_BYTES_OUT)) as sent:
        async for name, value, final in sent:
            if final:
                finals[name] = value
            elif len(run.streamed) < most:
                run.streamed.append({"name": name, "value": value})
            else:
                raise ScriptError(f"Emit limit: the body emitted more than {most:,.0f} items (max_emits).")
    run.outputs = finals


def _streams(document: ScriptDocument, inputs: Json, staged: Json, run: ScriptRun) -> StagedStreams | None:
    analysis = analyze(document.code)
    if not analysis.pulls:
        if staged:
            run.warn("The body does not use stream, so input_streams is not read.")
        return None
    for name in names(analysis.streams):
        if name in inputs and name not in staged:
            run.warn(f"The body streams {name!r}, so give it in input_streams. In inputs it is not read.")
    return StagedStreams([*document.inputs, *staged], staged)


def _by_name(argument: str, values: Any) -> Json:
    if not isinstance(values, Mapping | None):
        raise ScriptError(f"{argument} is a dict by input name, not a {type(values).__name__}.")
    return dict(values or {})


def _items(name: str, items: Any) -> list[Any]:
    if is_dataframe(items):
        return frame_records(items)
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise ScriptError(f"The stream {name!r} takes a list of items, not {brief(items)}.")
    return list(items)


def _with_ref(declared: str | None, value: Any) -> Any:
    """Only Python can give a path or an array, which would otherwise enter as text or as a list."""
    is_raw = isinstance(value, PurePath | bytes) or hasattr(value, "__array__")
    return MEDIA[declared].of(value) if declared in MEDIA and is_raw else value


def _check_inputs(declared: dict[str, str], given: dict[str, list[Any]]) -> None:
    for name, values in given.items():
        if name not in declared:
            raise ScriptError(f"There is no input {name!r}. {suggest(str(name), declared, 'inputs')}")
        kind = parse_type(declared[name])
        for value in values:
            if not _arrives_as(kind, value):
                raise ScriptError(f"The input {name!r} takes {declared[name]}, not {brief(value)}.")


def _arrives_as(kind: DataType, value: Any) -> bool:
    """Judged by what the body will see: a date is text there, and NaN is null, which any input may be."""
    if value is None or (isinstance(value, float) and value != value):
        return True
    if isinstance(value, Decimal):
        return _arrives_as(kind, float("nan" if value.is_nan() else value))
    if kind.name == "list":
        items = value if isinstance(value, list | tuple) else None
        return all(_arrives_as(kind.item, item) for item in items) if items is not None else _is_listed(value)
    try:
        return accepts(kind, value) or _arrives_as(kind, simplify(value))
    except TypeError:
        return False


def _is_listed(value: Any) -> bool:
    is_array = getattr(value, "ndim", 0) > 0 and not (is_series(value) and has_labels(value))
    return isinstance(value, set | frozenset | range) or is_array
