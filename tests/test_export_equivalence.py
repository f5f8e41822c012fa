"""An exported program gives its workflow's result in a new process, or names what it cannot carry."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.nodes.python import options_of

from .support import CODE, STRING, document, node, write
from .test_export import rebuilt
from .test_hints import requires_315

PRELUDE = "import contextlib, dataclasses, enum, functools, os, typing\nimport nodetool_jupyter as nt\n"
EXPORT = """
wf = nt.Workflow()
wf.add(job, "job")
print("EXPORTING")
with open("exported.py", "w") as file:
    file.write(wf.to_python())
print(repr(wf.run()["job"]))
"""
RUN_CELLS = """
import sys
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
for cell in open("original.py").read().split("# %%"):
    shell.run_cell(cell, store_history=True).raise_error()
"""
SETTINGS = """
RATE, UNUSED = 7, open
LIMITS = {"a": 1}
OFFSET = 0
class Options:
    depth = 1
def get_limit(extra=0):
    return LIMITS["a"] + OFFSET + extra
def get_name():
    return "original"
"""

CARRIED = {
    "decorators": (
        """
        HANDLERS = []
        def register(function):
            print("side effect")
            HANDLERS.append(function)
            return function
        def scaled(factor):
            def decorate(function):
                @functools.wraps(function)
                def wrapper(x):
                    return factor * function(x)
                return wrapper
            return decorate
        FACTOR = 2
        @register
        @scaled(FACTOR)  # A comment.
        def base(x):
            return x
        FACTOR = 100
        old, base = base, scaled(5)(base)
        # %%
        @functools.singledispatch
        def describe(x):
            return "other"
        @describe.register
        def _(x: int):
            return "int"
        describe.register(str, lambda x: "text")
        def fibonacci(n):
            return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)
        fibonacci = functools.cache(fibonacci)
        @contextlib.contextmanager
        def opened():
            yield 3
        base.unit = "m"
        def job():
            with opened() as value:
                return [old(1), base(1), base.__name__, base.unit, len(HANDLERS), HANDLERS[0] is old,
                        describe(1), describe(""), describe(1.0), fibonacci(60), value]
        """,
        [2, 10, "base", "m", 1, True, "int", "text", "other", 1548008755920, 3],
    ),
    "defaults and closures": (
        """
        CONFIG, SHARED, MISSING = {"k": 1}, [], object()
        ALIAS = SHARED
        INNER = [0]
        OUTER = {'inner': INNER}
        def make_counter():
            count = 0
            def increment():
                nonlocal count
                count += 1
                return (lambda count: count)(count=count)
            return increment
        first, second = make_counter(), make_counter()
        def collect(x, seen=[], *, step=CONFIG["k"], marker=MISSING):
            seen.append(x)
            return [len(seen), step, marker is MISSING]
        collect(0)
        def late(a, b=1):
            return a + b
        late.__defaults__ = (10, 20)
        adders = [lambda x, n=n: x + n for n in range(3)]
        pair = (lambda: "a", lambda: "b")
        CONFIG["k"] = 2
        def job():
            SHARED.append(OUTER['inner'] is INNER)
            return [first(), first(), second(), collect(1), late(), adders[1](1), pair[1](), ALIAS, CONFIG["k"]]
        """,
        [1, 2, 1, [2, 1, True], 30, 2, "b", [True], 2],
    ),
    "classes": (
        """
        import pydantic
        SIZE = 1
        def twice(method):
            return lambda self: 2 * method(self)
        class Color(enum.Enum):
            RED = SIZE
            BLUE = enum.auto()
        class Base:
            _scale = 1
            __hidden = 4
            tags = []
            def make(self):
                return Child()
            @twice
            def get(self):
                return self._scale
            def replaced(self):
                return "old"
            @property
            def hidden(self):
                return self.__hidden
        # %%
        class Child(Base):
            def get(self, extra=SIZE):
                return super().get() + extra
        @dataclasses.dataclass
        class Box:
            width: int = SIZE
            height: int = dataclasses.field(default=SIZE + 1)
            items: list = dataclasses.field(default_factory=list)
        class Order(pydantic.BaseModel):
            model_config = pydantic.ConfigDict(frozen=True)
            count: int = pydantic.Field(SIZE, le=SIZE)
            @pydantic.field_validator("count")
            @classmethod
            def check(cls, value):
                return value
        class Point(typing.NamedTuple):
            x: int = SIZE
        SIZE, Base._scale, Base.color = 50, 10, Color.BLUE
        Base.tags.append("a")
        Base.replaced = lambda self: "new"
        Base.__len__ = lambda self: 9
        def job():
            base = Base()
            return [base.make().get(), base.replaced(), base.tags, base.hidden, len(base), base.color.value,
                    dataclasses.astuple(Box()), Order().count, Point().x, SIZE]
        """,
        [21, "new", ["a"], 4, 9, 2, (1, 2, []), 1, 1, 50],
    ),
    "modules": (
        """
        import settings, string
        import xml.dom.minidom
        settings.RATE, settings.OFFSET, settings.Options.depth, string.digits = 19, 100, 3, "01"
        settings.LIMITS["a"] = 5
        settings.get_name = lambda: "patched"
        def job():
            return [settings.RATE, settings.get_limit(), settings.get_name(), settings.Options.depth, string.digits,
                    xml.dom.minidom.Document().nodeType]
        """,
        [19, 105, "patched", 3, "01", 9],
    ),
    "names in strings": (
        """
        import pandas as pd
        LOW, HIGH, STEP, QUERY = 1, 4, 10, "a < @HIGH"
        def job():
            table = pd.DataFrame({"a": [1, 2, 3, 4]})
            return [len(table.query("a > @LOW").query(QUERY)), int(table.eval("a * @STEP").sum()), eval("LOW + 1")]
        """,
        [2, 100, 2],
    ),
    "annotations": (
        """
        from pathlib import Path
        if typing.TYPE_CHECKING:
            from decimal import Decimal
        T = typing.TypeVar("T")
        Names = list[str] | None
        type Tree[L] = L | list[Tree[L]]
        type Location = Path
        lock = open(os.devnull)
        type Mode = typing.Annotated[typing.Literal['lock', 'b'], 'lock']
        # %%
        class Row[V](typing.TypedDict):
            amount: Decimal
            mode: Mode
            value: V
        def first[I: Decimal](items: list[I], names: Names = None, other: T = None) -> Row[I]:
            return {"amount": 1, "value": items[0]}
        def job(tree: Tree[int] = 1, path: Location = "a.txt", quoted: "Location" = "b.csv", x: Decimal = 0) -> list:
            return [first([tree])["value"], str(path), str(quoted)]
        """,
        [1, "a.txt", "b.csv"],
    ),
}


def run_python(*arguments):
    process = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, env=os.environ)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def export_program(source, *, in_notebook=False):
    """Return the lines that the export printed, and the workflow's own result."""
    Path("settings.py").write_text(SETTINGS)
    Path("original.py").write_text(PRELUDE + textwrap.dedent(source) + EXPORT)
    output = run_python(*(("-c", RUN_CELLS) if in_notebook else ("original.py",)))
    *printed, result = output.partition("EXPORTING\n")[2].splitlines()
    return printed, result


def run_exported():
    return run_python("-c", "from exported import wf; print(repr(wf.run()['job']))").strip()


@pytest.mark.parametrize("in_notebook", [False, True])
@pytest.mark.parametrize("name", CARRIED)
def test_export_gives_the_same_result(name, in_notebook):
    source, expected = CARRIED[name]
    assert export_program(source, in_notebook=in_notebook) == ([], repr(expected))
    assert run_exported() == repr(expected)


@requires_315
def test_lazy_imports_stay_lazy_and_frozendict_is_carried():
    Path("noisy.py").write_text("print('imported')\nVALUE = 1\n")
    source = """
        lazy import noisy, colorsys as colors
        lazy from fractions import Fraction
        RATES = frozendict(a=frozendict(b=2))
        def job(rates=frozendict(c=3)):
            return [RATES, rates, str(Fraction(1, 2)), colors.ONE_THIRD > 0 or noisy.VALUE]
    """
    printed, result = export_program(source)
    assert (printed, run_exported()) == ([], result)
    assert "lazy import noisy\n" in Path("exported.py").read_text()


def test_what_cannot_be_carried_is_named_in_the_program_and_printed():
    source = """
        import collections, pydantic, threading, settings
        LIMIT = 1
        class Order(pydantic.BaseModel):
            count: typing.Annotated[int, pydantic.Field(le=LIMIT)]
        import pandas as pd
        os.environ["EXPORT_MODE"] = "fast"
        settings.OFFSET = collections.Counter().total
        class Plain:
            x: int = 1
            lock = threading.Lock()
        Plain = dataclasses.dataclass(Plain)
        def opened():
            yield 1
        opened = contextlib.contextmanager(opened)
        def edited():
            return "before"
        text = open(__file__).read()
        open(__file__, "w").write(text.replace('"bef' + 'ore"', '"after"'))
        def job(condition="a > 0", counts=collections.Counter("ab")):
            pd.DataFrame([Order(count=1).model_dump() | {"a": 1}]).query(condition)
            return [os.environ["EXPORT_MODE"], Plain.x, opened.__name__, edited(), callable(settings.OFFSET)]
    """
    printed, _ = export_program(source)
    names = [line.removeprefix("Not carried: ").partition(" (")[0] for line in printed]
    assert set(names) == {
        *("os.environ['EXPORT_MODE']", "settings.OFFSET", "Plain", "Plain.lock", "opened", "edited"),
        *("Order.count", "job.__defaults__", "the variables that job reads by name"),
    }
    assert all(f"#   {name}: " in Path("exported.py").read_text() for name in names)


def test_subclasses_found_at_run_time_are_named():
    source = """
        class Rule: ...
        class Trim(Rule): ...
        def job():
            return [cls.__name__ for cls in Rule.__subclasses__()]
    """
    [line], result = export_program(source)
    assert result == "['Trim']"
    assert line.startswith("Not carried: the subclasses that job lists")


@pytest.mark.parametrize("name", ["\N{MICRO SIGN}g", "คำถาม", "\N{FULLWIDTH LATIN CAPITAL LETTER A}"])
def test_input_name_is_not_normalized(wf, name):
    wf.add(CODE, "code", code=f"await output('out', inputs['{name}'])", **{name: 4})
    assert rebuilt(wf).run()["code"] == 4


def test_options_and_functions_that_code_calls_are_registered(wf):
    @nt.node(name="doubled", cache=True, concurrency=2)
    def double(x: int) -> int:
        return 2 * x

    code = 'import { doubled } from "@nodetool-ai/sandbox-flow/python"; await output("out", await doubled({x: 2}));'
    wf.add(CODE, "code", code=code)
    exec(wf.to_python(), program := {"__name__": "exported"})
    assert options_of(program["double"]) == options_of(double)


def test_key_in_an_existing_file_is_masked_and_named(monkeypatch, capsys):
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-test-0123456789abcdefghijklmnop")
    wf = nt.Workflow.open(write("a.json", document([node("text", STRING, value=f"Bearer {key}")])))
    assert rebuilt(wf).run()["text"] == "Bearer [key]"
    assert "Not carried: a value of the node 'text'" in capsys.readouterr().out


def test_grant_and_pin_are_named_and_a_typed_path_is_carried(wf, capsys):
    Path("note.txt").write_text(json.dumps("note"))
    wf.add("notebook.files.ReadText", "read", path="note.txt")
    wf.add(CODE, "code", code="await output('out', 1)")
    wf.grant("code", local_network=True)
    wf.run()
    wf.pin("read")
    assert rebuilt(wf).run()["read"] == '"note"'
    assert [line.partition(" (")[0] for line in capsys.readouterr().out.splitlines()] == [
        "Not carried: the grant of the node 'code'",
        "Not carried: the pinned result of 'read'",
    ]
