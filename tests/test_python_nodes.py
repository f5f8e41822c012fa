import dataclasses
import enum
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import pandas as pd
import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.graph.registry import registry

from .support import INTEGER, OUTPUT, STRING, node, shout, workflow


class Tone(enum.Enum):
    WARM = "warm"
    COLD = "cold"


@dataclasses.dataclass
class Point:
    x: int


def test_ports_come_from_hints_and_help_from_the_docstring(wf):
    @nt.node
    def many(
        a: str,
        b: list[int],
        c: Annotated[float, "x"] | None,
        d: dict[str, Any],
        e: nt.ImageRef,
        f: pd.DataFrame,
        g: Literal["x", "y"],
        h: Point,
        i: NotDefinedAnywhere,  # noqa: F821
        j=None,
    ) -> int | str:
        """Does much.

        Args:
            a: The first.
        """
        return 7

    added = wf.add(many)
    assert list(added.inputs.values()) == [
        *("str", "list[int]", "float", "dict", "image", "dataframe", "str", "Point", "any", "any")
    ]
    assert added.outputs == {"output": "int | str"}
    kind = registry["python.many"]
    assert (kind.help.splitlines()[0], kind.inputs["a"].help) == ("Does much.", "The first.")
    assert many(*range(9)) == 7


@pytest.mark.parametrize(
    ("hint", "stored", "expected"),
    [
        (Tone, Tone.WARM, Tone.WARM),
        (Path, Path("a/b"), Path("a/b")),
        (tuple[int, ...], (1, 2), (1, 2)),
        (list[str], "one", ["one"]),
        (int, 2.0, 2),
        (Point, Point(1), Point(1)),
        (int | None, None, None),
        (nt.ImageRef, {"type": "image", "uri": "a.png"}, nt.ImageRef(uri="a.png")),
    ],
)
def test_a_stored_value_arrives_as_the_hint_asks(wf, hint, stored, expected):
    def echo(value: hint = "default"):
        return value

    wf.add(echo, "echo", value=stored)
    value = nt.Workflow.from_dict(wf.to_dict()).run()["echo"]
    assert (value, type(value)) == (expected, type(expected))


def test_a_table_arrives_as_a_dataframe_whether_stored_or_given(wf):
    def total(table: pd.DataFrame) -> int:
        return int(table["n"].sum())

    stored = nt.DataframeRef(columns=[{"name": "n", "data_type": "int"}], data=[[1], [2]])
    wf.add(total, "total", table=wf.add("nodetool.input.DataframeInput", "table", value=stored))
    assert (wf.run()["total"], wf.run({"table": pd.DataFrame({"n": [5, 6]})})["total"]) == (3, 11)


def test_objects_pass_between_nodes_as_they_are(wf):
    token = object()
    wf.add(OUTPUT, "out", value=wf.add("notebook.input.ObjectInput", "thing"))
    assert wf.run({"thing": token})["out"] is token


def test_a_named_tuple_gives_several_outputs(wf):
    class Halves(NamedTuple):
        head: str
        tail: str

    def halve(text: str) -> Halves:
        return Halves(text[:1], text[1:])

    halves = wf.add(halve, text="abc")
    with pytest.raises(nt.EditError, match="head, tail"):
        wf.add(OUTPUT, value=halves)
    wf.add(OUTPUT, "out", value=halves["tail"])
    assert wf.run()["out"] == "bc"


def test_keyword_arguments_are_open_inputs(wf):
    def gather(**values):
        return values

    wf.add(gather, "all", a=1, id=wf.add(INTEGER, value=2), kind="k")
    assert wf.run()["all"] == {"a": 1, "id": 2, "kind": "k"}


def test_a_decorated_async_function_is_awaited(wf):
    def passing(function):
        return functools.wraps(function)(lambda **values: function(**values))

    @passing
    async def double(x: int) -> int:
        return 2 * x

    wf.add(double, "out", x=2)
    assert wf.run()["out"] == 4


def test_defining_a_function_again_updates_every_graph(wf):
    @nt.node
    def step(text: str, old: int = 0) -> str:
        return text + "1"

    other = nt.Workflow()
    for graph in (wf, other):
        graph.add(step, "step", text=graph.add(STRING, value="v"), old=1)
        assert graph.run()["step"] == "v1"

    @nt.node
    def step(text: str) -> str:
        return text + "2"

    assert wf.run()["step"] == other.run()["step"] == "v2"
    assert [problem.code for problem in wf.validate()] == ["unused_value"]


def test_a_file_names_its_functions_and_finds_them_once_defined():
    wf = workflow([node("a", "python.defined_later")])
    assert not wf.validate().ok

    @nt.node
    def defined_later() -> int:
        return 1

    assert wf.run()["a"] == 1


def test_two_functions_of_one_name_cannot_silently_become_one(wf):
    def adder(amount):
        def add(x: int) -> int:
            return x + amount

        return add

    first = wf.add(adder(1), x=0)
    with pytest.raises(nt.EditError, match="another function named 'add'"):
        wf.add(adder(10), x=first)
    wf.add(nt.node(adder(10), name="add_ten"), "out", x=first)
    assert wf.run()["out"] == 11


def test_positional_parameters_are_refused():
    with pytest.raises(nt.EditError, match="positional"):
        nt.node(lambda *values: values, name="star")


def test_a_returned_iterator_is_a_stream(wf):
    def letters(text: str) -> Iterator[str]:
        return iter(text)

    wf.add(shout, "loud", text=wf.add(letters, text="ab"))
    assert dict(wf.run()) == {"loud": ["A!", "B!"]}


def test_a_value_that_would_change_in_the_file_is_refused(wf):
    @dataclasses.dataclass
    class Job:
        source: Path

    def work(job: Job = None, table: dict | None = None, text: str = ""):
        return job

    node = wf.add(work, "work", job=Job("a"))
    for values, message in (
        ({"job": Job(Path("a"))}, "field 'source'"),
        ({"table": {1: "a"}}, "key 1"),
        ({"text": f"hello {node}"}, "not its value"),
    ):
        with pytest.raises(nt.EditError, match=message):
            wf.set("work", **values)
    assert wf.run()["work"] == Job("a")
