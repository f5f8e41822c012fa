"""Text nodes."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..core.types import STR
from ..graph.document import Node
from ..graph.nodetypes import PURE, Finding, NodeContext, NodeType, Port, ports
from ..graph.ports import declared_order
from .templates import as_text, fill, placeholders, unusable_filters

_TEXT_OUTPUT = ports(Port("output", STR))


def template_findings(node: Node, field: str, template: str, wired: set[str]) -> Iterator[Finding]:
    if field in wired:
        return
    for message, fix in unusable_filters(template):
        yield Finding("warning", "unknown_filter", field, message, fix)
    input_names = {*wired, *node.properties}
    for name, written in placeholders(template, input_names).items():
        if name not in input_names:
            message = f"Nothing fills {written}, so it will stay as written."
            yield Finding("warning", "unfilled_placeholder", name, message, "Connect it or set a value.")


def _template_node(name: str, field: str) -> NodeType:
    """`field` is the property that holds the template."""

    def template_of(node: Node) -> str:
        stored = node.properties.get(field)
        return stored if isinstance(stored, str) else ""

    def render(**values: Any) -> str:
        return fill(as_text(values.pop(field)), values)

    def find_inputs(node: Node) -> list[Port]:
        return [Port(name, dynamic=True) for name in placeholders(template_of(node), node.properties)]

    def check(node: Node, wired: set[str]) -> Iterator[Finding]:
        return template_findings(node, field, template_of(node), wired)

    filters = "upper, lower, capitalize, title, trim, truncate(n), default(v)"
    return NodeType(
        f"nodetool.text.{name}",
        name,
        f"Fills each {{{{ name }}}} in its text from the input of that name. "
        f"Filters, as in {{{{ name|trim }}}}: {filters}.",
        render,
        inputs=ports(Port(field, STR, "", setting=True, editor="text")),
        outputs=_TEXT_OUTPUT,
        open_inputs=True,
        find_inputs=find_inputs,
        check=check,
        habits=PURE,
        summary=field,
        category="Text",
    )


def _concat(context: NodeContext, /, **values: Any) -> str:
    order = dict.fromkeys([*declared_order(context.node), *values])
    return "".join(as_text(values.get(name)) for name in order)


TYPES = [
    _template_node("Prompt", "prompt"),
    _template_node("Template", "string"),
    replace(_template_node("FormatText", "template"), title="Prompt", listed=False),
    NodeType(
        "nodetool.text.Concat",
        "Concat",
        "Joins its inputs as text, in their order, with no separator. Inputs may have any names.",
        _concat,
        outputs=_TEXT_OUTPUT,
        takes_context=True,
        open_inputs=True,
        ordered_inputs=True,
        habits=PURE,
        category="Text",
        starting_values={"a": "", "b": ""},
    ),
]
