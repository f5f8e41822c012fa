"""Nodes that compute nothing: results, previews, reroutes and notes."""

from typing import Any

from ..core.types import ANY, STR
from ..graph.nodetypes import Habits, NodeType, Port, ports

_SHOWS_FAILURES = Habits(takes_failures=True)


def _value(value: Any, **_: Any) -> Any:
    return value


def _reroute(input_value: Any) -> Any:
    return input_value


def _label(name: str, help: str = "") -> Port:
    return Port(name, STR, "", setting=True, wirable=False, help=help)


TYPES = [
    NodeType(
        "nodetool.output.Output",
        "Output",
        "A named result of the workflow. It keeps every item of a stream.",
        _value,
        inputs=ports(
            _label("name", "The result's name. The node's id is used while this is empty."),
            Port("value", ANY, None),
            _label("description"),
        ),
        outputs=ports(Port("output")),
        role="output",
        habits=_SHOWS_FAILURES,
        category="Outputs",
    ),
    NodeType(
        "nodetool.workflows.base_node.Preview",
        "Preview",
        "Shows a value on the canvas.",
        _value,
        inputs=ports(Port("value", ANY, None), _label("name")),
        role="preview",
        habits=_SHOWS_FAILURES,
        category="Outputs",
    ),
    NodeType(
        "nodetool.control.Reroute",
        "Reroute",
        "Passes its value on unchanged.",
        _reroute,
        inputs=ports(Port("input_value", ANY, [])),
        outputs=ports(Port("output")),
        category="Canvas",
    ),
    NodeType(
        "nodetool.workflows.base_node.Comment",
        "Comment",
        "A Markdown note on the canvas.",
        None,
        inputs=ports(_label("headline"), Port("comment", ANY, "", setting=True, wirable=False, editor="text")),
        role="comment",
        summary="comment",
        category="Canvas",
    ),
    NodeType(
        "nodetool.workflows.base_node.Group",
        "Group",
        "A frame around other nodes.",
        None,
        inputs=ports(_label("headline")),
        role="group",
        listed=False,
    ),
]
