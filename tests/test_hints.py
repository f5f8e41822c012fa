"""Deferred annotations, type aliases, type parameters and Python 3.15's additions as port types."""

import builtins
import runpy
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, NotRequired, ReadOnly, TypedDict

import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.core.hints import type_from_hint
from nodetool_jupyter.nodes.python import node_type_of

if TYPE_CHECKING:
    from decimal import Decimal

requires_315 = pytest.mark.skipif(sys.version_info < (3, 15), reason="the syntax is new in Python 3.15")

type Count = int
type Many[T] = list[T]
type Same[T] = T
type Second[A, B = str] = list[B] | dict[A, B]
type Tree = int | list[Tree]
type Nest[T] = list[Nest[list[T]]]
type Loop = Loop
type Amounts = list[Decimal]
type MaybeCount = int | None
type Mood = Literal["good", "bad"]
type Stream[T] = Iterator[T]


@pytest.mark.parametrize(
    ("hint", "expected"),
    [
        (Count, "int"),
        (Many[Count], "list[int]"),
        (Many[Many[str]], "list[list[str]]"),
        (Many, "list[any]"),
        (Same[Same[float]], "float"),
        (Second[int], "list[str] | dict"),
        (Second[int, bool], "list[bool] | dict"),
        (Tree, "int | list[any]"),
        (Loop, "any"),
        (Amounts, "list[any]"),
    ],
)
def test_alias_gives_the_type_of_its_value(hint, expected):
    assert str(type_from_hint(hint)) == expected


def test_alias_keeps_optional_and_choices_and_endless_expansion_terminates():
    assert type_from_hint(MaybeCount | str).optional
    assert type_from_hint(Mood).choices == ("good", "bad")
    assert str(type_from_hint(Nest[int])).strip("list[]") == "any"


def get_port_types(function):
    node_type = node_type_of(function)
    return {name: str(port.type) for name, port in (*node_type.inputs.items(), *node_type.outputs.items())}


def test_undefined_name_affects_only_its_own_part_of_a_hint():
    def total(a: Decimal, b: list[Decimal], c: "list[Decimal]", d: Count, e: list["Count"], f: "a b") -> int: ...  # noqa

    assert list(get_port_types(total).values()) == ["any", "list[any]", "list[any]", "int", "list[int]", "any", "int"]


class Totals[T](TypedDict):
    amount: Decimal
    items: ReadOnly[Many[T]]
    count: NotRequired[Count]


class Pair[T](NamedTuple):
    amount: Decimal
    value: T


type IntegerTotals = Totals[int]


def test_generic_records_give_an_output_for_each_field():
    def get_totals() -> IntegerTotals: ...
    def get_pairs() -> Stream[Pair[str]]: ...

    assert get_port_types(get_totals) == {"amount": "any", "items": "list[int]", "count": "int"}
    assert get_port_types(get_pairs) == {"amount": "any", "value": "str"}
    assert node_type_of(get_pairs).outputs["value"].stream


def test_aliases_and_bounds_convert_stored_values_and_gather_streams(wf):
    def count_up() -> Stream[int]:
        yield from range(4)

    def describe[P: Path, U: Decimal](numbers: Stream[int], path: P, paths: Many[Path], other: U) -> list:
        return [sum(numbers), path.suffix, paths[0].stem, other]

    wf.add(describe, "out", numbers=wf.add(count_up), path="a.txt", paths=["b.csv"], other=1)
    assert wf.run()["out"] == [6, ".txt", "b", 1]


@requires_315
def test_lazy_imports_and_frozendict_are_hints():
    Path("nodes.py").write_text(
        "lazy import pathlib as paths\nlazy import not_installed\nlazy from not_installed import Thing\n"
        "def f(a: paths.Path, b: not_installed.X, c: 'Thing', d: Thing, e: frozendict[str, int]) -> 'paths.Path': ..."
    )
    function = runpy.run_path("nodes.py")["f"]
    assert list(get_port_types(function).values()) == ["str", "any", "any", "any", "dict", "str"]


def test_typeddict_with_an_undefined_field_type_runs(wf):
    def get_totals() -> Totals[int]:
        return {"amount": 1, "items": [2], "count": 3}

    wf.add("nodetool.output.Output", "out", value=wf.add(nt.node(get_totals))["items"])
    assert wf.run()["out"] == [2]


@requires_315
def test_frozendict_is_a_default_a_stored_value_and_a_result(wf):
    frozendict = builtins.frozendict
    default = frozendict(c=3)

    def merge(a: frozendict[str, int], b: dict, c: frozendict = default) -> frozendict:
        return a | b | c

    def get_type_name(value: dict) -> str:
        return f"{type(value).__name__} {dict(value)}"

    wf.add(get_type_name, "out", value=wf.add(merge, a=frozendict(a=1), b=frozendict(b=2)))
    assert wf.run()["out"] == "frozendict {'a': 1, 'b': 2, 'c': 3}"
