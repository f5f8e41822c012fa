"""Labels, decimals and unusual values on their way through nodes, and tables at stream nodes."""

import csv
import datetime
import enum
import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.cli import main
from nodetool_jupyter.core.values import to_display_json
from nodetool_jupyter.nodes.frames import column_of, frame_of

from .support import CODE, OUTPUT

OBJECT, FOR_EACH_ROW = "notebook.input.ObjectInput", "nodetool.data.ForEachRow"
STRING_INPUT = "nodetool.input.StringInput"
TABLE = pd.DataFrame({"qty": [1, 9, 9]})


def run_code(expression, value):
    wf = nt.Workflow()
    wf.add(CODE, "code", code=f"const v = inputs.v; await output('out', {expression});", v=wf.add(OBJECT, "v"))
    return wf.run({"v": value})["code"]


@pytest.mark.parametrize(
    ("value", "expected_json", "expected_csv"),
    [
        (pd.Series([0, 0, 1]).value_counts(), {"0": 2, "1": 1}, "index,count 0,2 1,1"),
        (TABLE["qty"].value_counts(), {"9": 2, "1": 1}, "qty,count 9,2 1,1"),
        (pd.Series({17: 5, 42: 7}), {"17": 5, "42": 7}, "index,value 17,5 42,7"),
        (pd.Series({2024: 7}, name="sales"), {"2024": 7}, "index,sales 2024,7"),
        (pd.DataFrame({"n": [5]}, index=[2023]), [{"index": 2023, "n": 5}], "index,n 2023,5"),
        (pd.Series([9, 9]).value_counts().to_frame(), [{"index": 9, "count": 2}], "index,count 9,2"),
        (TABLE[1:].groupby("qty").agg({"qty": "sum"}), [{"qty_index": 9, "qty": 18}], "qty_index,qty 9,18"),
        (TABLE[:1].set_index("qty", drop=False), [{"qty": 1}], "qty 1"),
        (pd.DataFrame({"index": [5]}, index=["a"]), [{"level_0": "a", "index": 5}], "level_0,index a,5"),
        (TABLE[TABLE["qty"] > 5], [{"qty": 9}, {"qty": 9}], "qty 9 9"),
        (TABLE["qty"][1:], [9, 9], "qty 9 9"),
        (pd.Series([3, 1]).sort_values(), [1, 3], "value 1 3"),
    ],
)
def test_labels_reach_a_prompt_code_and_csv_and_row_numbers_do_not(wf, value, expected_json, expected_csv):
    source = wf.add(OBJECT, "v")
    wf.add("nodetool.text.Template", "prompt", string="{{ v }}", v=source)
    wf.add("notebook.files.WriteCSV", data=source, path="out.csv")
    assert json.loads(wf.run({"v": value})["prompt"]) == run_code("v", value) == expected_json
    assert Path("out.csv").read_text().split() == expected_csv.split()


def test_decimals_are_numbers_in_javascript():
    assert run_code("v[0] + v[1]", [Decimal("1.25"), Decimal("2.50")]) == 3.75
    assert run_code("v[0].price * 2", pd.DataFrame({"price": [Decimal("19.99")]})) == 39.98
    assert run_code("v + 1n", Decimal(2**70)) == 2**70 + 1
    assert run_code("v.map(String)", [Decimal("NaN"), Decimal("-Infinity")]) == ["null", "-Infinity"]


@pytest.mark.parametrize(
    "value", [Decimal(1) / 3, Decimal("12345678901234567.89"), Decimal("1e-400"), Decimal("1e400")]
)
def test_a_decimal_that_a_number_cannot_hold_is_refused(value):
    with pytest.raises(nt.RunError, match="more digits than a JavaScript number"):
        run_code("v", {"amount": value})


@pytest.mark.parametrize(
    ("frame", "output", "expected"),
    [
        (pd.DataFrame({"index": ["a", "b"]}), "index", ["a", "b"]),
        (pd.DataFrame({"text": ["a", "b"]}, index=[7, 3]), "index", [0, 1]),
        (pd.DataFrame({2024: [5, 7]}), "2024", [5, 7]),
        (pd.DataFrame({"row": [5, 7]}), "row", [{"row": 5}, {"row": 7}]),
    ],
)
def test_for_each_row_sends_the_column_of_an_output(wf, frame, output, expected):
    wf.add(OUTPUT, "out", value=wf.add(FOR_EACH_ROW, dataframe=wf.add(OBJECT, "table"))[output])
    assert wf.run({"table": frame})["out"] == expected


def test_record_keeps_fields_named_row_and_error(wf):
    failing = wf.add(CODE, code="throw Error(inputs.n); output('o', 1)", n=wf.add("nodetool.control.RepeatCount"))
    wf.add("notebook.data.Record", "record", row=wf.add(OBJECT, "number"), error="E42", answer=failing)
    [record] = wf.run({"number": 5}, keep_going=True)["record"]
    assert (record["row"], record["error"], "failed" in record["error_output"]) == (5, "E42", True)


ITEM_PORTS = [(name, "input_item") for name in ("FilterCode", "DropWhile", "Take", "Count", "Last", "Chunk")]
ITEM_PORTS += [(name, side) for name in ("Zip", "Cross") for side in ("left", "right")]


@pytest.mark.parametrize(("name", "port"), ITEM_PORTS)
def test_a_table_of_known_type_at_a_stream_node_fails_validation(wf, name, port):
    wf.add(f"nodetool.control.{name}", **{port: wf.add("notebook.files.ReadCSV", path="t.csv")})
    [error] = wf.validate().errors
    assert (error.code, error.port, "ForEachRow" in error.fix) == ("table_into_stream", port, True)


@pytest.mark.parametrize("table", [TABLE, nt.DataframeRef(columns=[{"name": "qty"}], data=[[1]])])
@pytest.mark.parametrize(("name", "port"), ITEM_PORTS)
def test_a_table_of_unknown_type_at_a_stream_node_fails_the_run(wf, name, port, table):
    wf.add(f"nodetool.control.{name}", **{port: wf.add(OBJECT, "table")})
    with pytest.raises(nt.RunError, match=f"{port} takes the items of a stream.*ForEachRow"):
        wf.run({"table": table})


def test_a_dataframe_input_at_a_stream_node_is_a_warning(wf):
    wf.add("nodetool.control.Take", input_item=wf.add("nodetool.input.DataframeInput"))
    assert [(problem.severity, problem.code) for problem in wf.validate()] == [("warning", "table_into_stream")]


def test_a_stream_of_tables_can_be_filtered_and_counted(wf):
    Path("data").mkdir()
    Path("data/a.csv").write_text("n\n1\n")
    Path("data/b.csv").write_text("n\n1\n2\n")
    tables = wf.add("notebook.files.ReadCSV", path=wf.add("notebook.files.ListFiles", folder="data"))
    long_tables = wf.add("nodetool.control.FilterCode", input_item=tables, predicate="item.length > 1")
    wf.add("nodetool.control.Count", "count", input_item=long_tables)
    assert wf.run()["count"] == 1


class Color(enum.StrEnum):
    RED = "red"


class Unprintable:
    def __str__(self):
        raise RuntimeError

    model_dump = __str__


@pytest.mark.parametrize(
    "values",
    [
        ["a", "\ud83d"],
        [10**400, 1],
        [2**63, -1],
        [2**63, None],
        [2**53 + 1, None],
        [2**53 + 1, 0.5],
        [True, 1, "1"],
        [Color.RED],
        [Unprintable()],
        [np.zeros((2, 2)), np.zeros((2, 3))],
        [TABLE],
        [datetime.timedelta.max],
        [datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC), datetime.datetime.fromisoformat("0001-01-01")],
    ],
)
def test_a_column_holds_any_value_unchanged(values):
    for column in (column_of(values), frame_of([{"\ud83d": value} for value in values])["\ud83d"]):
        for actual, expected in zip(column.tolist(), values, strict=True):
            is_equal = actual is expected or (actual is pd.NA and expected is None) or actual == expected
            assert is_equal
            assert expected is None or type(actual) is type(expected)


def test_display_json_keeps_what_json_cannot_hold():
    cycle = [1]
    cycle.append(cycle)
    assert to_display_json(cycle) == [1, "<circular reference>"]
    assert to_display_json({1: "a", "1": "b"}) == {"1 (int)": "a", "1": "b"}
    repeated = pd.Series([1, 2], index=["a", "a"])
    assert to_display_json(repeated) == {"columns": ["index", "value"], "data": [["a", 1], ["a", 2]]}
    assert "Unprintable object" in to_display_json(Unprintable())


@pytest.mark.parametrize("output", ["out.csv", "out.jsonl", None])
def test_map_writes_every_row_whatever_its_value(wf, capsys, output):
    @nt.node
    def convert(text: str):
        return ["\ud83d", 10**5000, b"a", float("inf"), Decimal("1.10"), 1j, {(1, 2): 2**70}][int(text)]

    wf.add(OUTPUT, "out", value=wf.add(convert, text=wf.add(STRING_INPUT, "text")))
    Path("in.csv").write_text("text\n" + "\n".join("0123456"))
    assert main(["run", str(wf.save("w.json")), "--map", "in.csv", *(["--output", output] if output else [])]) == 0
    lines = (Path(output).read_text() if output else capsys.readouterr().out).splitlines()
    expected = ["\ud83d", "1" + "0" * 5000, {"type": "bytes", "base64": "YQ=="}, "inf", "1.10", "1j", {"(1, 2)": 2**70}]
    if output == "out.csv":
        cells = [value if isinstance(value, str) else json.dumps(value) for value in expected[1:]]
        assert [row["out"] for row in csv.DictReader(lines)] == ["\\ud83d", *cells]
    else:
        assert [json.loads(line)["out"] for line in lines] == expected


@pytest.fixture
def map_command(wf):
    wf.add(OUTPUT, "out", value=wf.add(STRING_INPUT, "text"))
    return ["run", str(wf.save("w.json")), "--map", "in.csv", "--output", "out.csv"]


def test_map_output_replaces_no_column(map_command):
    Path("in.csv").write_text("text,out,out_output,error\na,b,c,d\n")
    assert main(map_command) == 0
    header = "text,out,out_output,error,out_output_output,error_output"
    assert Path("out.csv").read_text().split() == [header, "a,b,c,d,a,"]


def test_a_trial_replaces_no_file(map_command, capsys):
    Path("in.csv").write_text("text\na\nb\nc\nd\n")
    for flags in (["--trial", "1"], [], ["--trial", "2"], ["--trial", "3"]):
        assert main([*map_command, *flags]) == 0
    row_counts = {path.name: len(pd.read_csv(path)) for path in Path().glob("out*")}
    assert row_counts == {"out.csv": 4, "out.trial-1.csv": 2, "out.trial-2.csv": 3}
    assert "written to out.trial-2.csv" in capsys.readouterr().err
