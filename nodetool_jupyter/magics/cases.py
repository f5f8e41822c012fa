"""Test cases from the text of a cell."""

import contextlib
import json
import re
from typing import Any

import yaml

from ..core.errors import ScriptError
from ..core.values import Json, to_json
from ..scripts.testing import as_saved


class _JsonScalars(yaml.SafeLoader):
    """Only what JSON would read as a number, a boolean or null is one. `no`, `007` and dates stay text."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012 - PyYAML's own class attribute

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:  # The second would hide the first, which may be a check.
                raise ValueError(f"line {key.start_mark.line + 1} repeats the key {key.value!r}")
        return super().construct_mapping(node, deep)


for _tag, _pattern in (
    ("null", r"~|null|"),
    ("bool", r"true|false|True|False"),
    ("int", r"-?(0|[1-9]\d*)"),
    ("float", r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?"),
    ("merge", r"<<"),
):
    _JsonScalars.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)


def _load(text: str) -> Any:
    # YAML refuses some JSON: tabs, and escapes of characters such as emoji.
    with contextlib.suppress(ValueError):
        return json.loads(text)
    return yaml.load(text, _JsonScalars)


def read_cases(text: str) -> list[Json]:
    try:
        cases = to_json(_load(text))
    except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
        raise ScriptError(f"The test cases cannot be read: {error}".replace(' in "<unicode string>",', " at")) from None
    cases = [cases] if isinstance(cases, dict) else cases
    if not cases or not isinstance(cases, list) or not all(isinstance(case, dict) for case in cases):
        raise ScriptError("Write a list of cases, each with a name, inputs and expect.")
    return [as_saved(case) | {"name": str(case.get("name", f"case {number}"))} for number, case in enumerate(cases, 1)]
