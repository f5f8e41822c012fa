"""Running from the canvas: the form for the inputs, pins, triggers, and previews of what the nodes gave."""

import asyncio
from typing import Any

from ..core.errors import EditError, NodetoolError
from ..core.values import Json, same
from ..engine.run import Run
from ..engine.runner import Runner
from ..graph.commands import Command
from ..graph.document import Graph, Node
from ..graph.edit import Edit
from ..graph.nodetypes import NOTHING
from ..graph.ports import public_name
from ..graph.registry import registry
from ..graph.rules import value_problem
from . import fields
from .previews import preview_page
from .runview import RunView, shown_value

ACTIONS = ("run", "stop", "pin", "fire", "preview", "input_fields", "set_input")


def input_nodes(graph: Graph) -> dict[str, Node]:
    nodes = (node for node in graph.ordered_nodes() if (kind := registry.get(node.type)) and kind.role == "input")
    return {public_name(node): node for node in nodes if not node.bypassed}


class Controls:
    def __init__(self, runner: Runner, view: RunView) -> None:
        self.inputs: Json = {}
        """Values for runs from the canvas. They are not part of the file."""
        self._runner, self._view = runner, view
        self._last_given: Json = {}

    def handle(self, graph: Graph, action: str, request: Json) -> Any:
        run, shown = self._runner.latest, self._runner.shown
        match action:
            case "run":
                if run and not run.done:
                    raise NodetoolError("A run is in progress.")
                self.run(graph, request.get("until", ()), request.get("startAt", ()))
            case "stop" if run:
                run.cancel()
            case "pin" if not shown.pins.pop(request["node"], None):
                shown.pin(request["node"], shown.kept(request["node"]))
            case "fire" if isinstance(run, Run):
                node = Edit(graph).node(request["node"])
                run.fire(node.properties.get("name", "manual_trigger") or public_name(node))
            case "preview":
                return self._preview(request)
            case "input_fields":
                return [self._field(graph, name, node) for name, node in input_nodes(graph).items()]
            case "set_input":
                self._set_input(Edit(graph).node(request["node"]), request.get("text"))
        return None

    def note_edit(self, commands: list[Command]) -> None:
        """An input's own value, once edited, takes over again from the form's."""
        for before, after in ((command.before, command.after) for command in commands if self.inputs):
            if isinstance(before, Node) and before.type.endswith("Input"):
                stays = isinstance(after, Node) and same(before.properties.get("value"), after.properties.get("value"))
                self.inputs = {name: one for name, one in self.inputs.items() if stays or name != public_name(before)}

    def run(self, graph: Graph, until: Any = (), start_at: Any = ()) -> None:
        known = input_nodes(graph)
        given = {name: value for name, value in self.inputs.items() if name in known}
        # From a node onwards, an input that has not changed must not make everything below it run again.
        new = {name: value for name, value in given.items() if self._last_given.get(name, NOTHING) is not value}
        self._runner.start(new if start_at else given, until=until, start_at=start_at, is_from_form=True)
        self._last_given = given

    async def _preview(self, request: Json) -> Json | None:
        pin, task = self._runner.shown.pins.get(request["node"]), self._view.tasks.get(request["node"])
        if not (pin and pin.singles) and not (task and task.items):
            return None
        value = self._runner.shown.value(request["node"]) if pin and pin.singles else task and shown_value(task)
        try:
            return await asyncio.to_thread(preview_page, value, request["path"], request["offset"])
        except Exception as error:  # It runs the user's own code, on a value that a node may still be changing.
            return {"kind": "text", "text": f"It cannot be shown: {type(error).__name__}", "total": 0, "size": 1}

    def _field(self, graph: Graph, name: str, node: Node) -> Json:
        params = graph.envelope.get("params")
        value = ((params if isinstance(params, dict) else {}) | self.inputs).get(name, NOTHING)
        field = fields.field_of(node, registry[node.type].inputs["value"], value)
        help = str(node.properties.get("description") or "")
        return field | {"node": node.id, "label": name, "help": help, "stored": name in self.inputs, "wirable": False}

    def _set_input(self, node: Node, text: str | None) -> None:
        port, name = registry[node.type].inputs["value"], public_name(node)
        value = NOTHING if text is None else fields.read(port, text)
        if value is not NOTHING and (problem := value_problem(name, port, value)):
            raise EditError(f"{problem.message} {problem.fix}")
        self.inputs = {key: one for key, one in (self.inputs | {name: value}).items() if one is not NOTHING}
