"""`graph.run`: the agent tries its draft. What the user's own runs show is left alone."""

from collections.abc import Sequence

from ..core.consent import require_consent
from ..core.deadline import OutOfTimeError, limited
from ..core.loop import wait_async
from ..core.values import Json
from ..engine.result import RunError, RunResult
from ..engine.runner import Runner
from ..graph.document import Graph
from ..graph.store import Store
from .outline import short

RUN_SECONDS = 120

_MOST_VALUES = 10
_VALUE_CHARACTERS = 600
_TRACEBACK_CHARACTERS = 2500
_DOING = {"python": "your Python in", "model": "model calls in", "network": "requests in", "files": "files in"}


async def try_graph(graph: Graph, inputs: Json, until: Sequence[str]) -> Json:
    runner = Runner(Store(graph))
    try:
        effects = {kind: ids for kind, ids in runner.effects(until).items() if kind in _DOING}
        doing = "; ".join(
            f"{_DOING[kind]} {', '.join(ids[:8])}{', …' * (len(ids) > 8)}" for kind, ids in effects.items()
        )
        await require_consent(effects, f"run the workflow{f' on {short(inputs, 300)}' * bool(inputs)}, with {doing}")
        async with limited(RUN_SECONDS):
            run = runner.start(inputs, until=until, holds_cell=True, typed_by_user=False)
            return _report(await wait_async(run.future, run.cancel))
    except RunError as refusal:
        return {"ok": False, "status": "failed", "error": str(refusal)}
    except OutOfTimeError:
        return _report(run.future.result()) | {"error": f"It was stopped after {RUN_SECONDS} s."}


def _report(result: RunResult) -> Json:
    outputs = {
        name: [short(value, _VALUE_CHARACTERS) for value in values[:_MOST_VALUES]]
        + [f"[{len(values):,} values in all]"] * (len(values) > _MOST_VALUES)
        for name, values in result.outputs.items()
    }
    nodes = result.nodes.items()
    details = {
        "error": result.error,
        "tracebacks": {id: node.traceback[-_TRACEBACK_CHARACTERS:] for id, node in nodes if node.error},
        "logs": {id: [line[:300] for line in node.logs[-_MOST_VALUES:]] for id, node in nodes if node.logs},
        "notes": result.notes[:_MOST_VALUES],
    }
    return {"ok": result.status == "completed", "status": result.status, "outputs": outputs} | {
        name: value for name, value in details.items() if value
    }
