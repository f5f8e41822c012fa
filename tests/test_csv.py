"""ReadCSV, WriteCSV and `--map` on tables as people save them."""

import csv
import io
import json
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

import nodetool_jupyter as nt
from nodetool_jupyter.cli import main
from nodetool_jupyter.nodes.data.csv_columns import ColumnParser
from nodetool_jupyter.nodes.data.csv_reader import CsvOptions, read_csv
from nodetool_jupyter.nodes.data.csv_writer import encode_csv
from nodetool_jupyter.nodes.frames import frame_of

from .support import OUTPUT

PEOPLE = {"id": [1, 2], "name": ["Ann", "Bob"]}


def get_columns(frame):
    return {name: [None if pd.isna(value) else value for value in frame[name].tolist()] for name in frame}


def read_table(content, **options):
    """The columns and the notes."""
    Path("t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    wf = nt.Workflow()
    wf.add("notebook.files.ReadCSV", "table", path="t.csv", **options)
    result = wf.run()
    return get_columns(result["table"]), " ".join(result.notes)


@pytest.mark.parametrize(
    "preamble",
    [
        "Staff\n",
        "Staff\n\n",
        "Staff,\n,\n",
        "Staff\nSecond quarter\nDraft\n",
        "# Exported: 2020-02-02\n# Source: HR\n",
        "#exported\n",
        "# Exported by Ann, 2020\n",
        "# a, b, c; d\n",
        '"Big" report\n\n',
    ],
)
def test_lines_above_the_header_are_skipped_with_a_note(preamble):
    columns, notes = read_table(preamble + "id,name\n1,Ann\n2,Bob\n")
    assert columns == PEOPLE
    assert f"the header is line {preamble.count('\n') + 1}" in notes


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("Staff, 2024\nFrom: Oslo, Norway\nid;name\n1;Ann\n2;Bob\n", PEOPLE),
        ("Date,2020-02-02\nUser,Ann\n\na,b,c\nx,y,z\n", {"a": ["x"], "b": ["y"], "c": ["z"]}),
        ("Sales\n\nland,2023,2024\nNO,5,7\n", {"land": ["NO"], "2023": [5], "2024": [7]}),
        ("sep=;\nStaff\nid;name\n1;Ann\n2;Bob\n", PEOPLE),
        ("id,name\n1,Ann\n,\n# checked\n2,Bob\n", PEOPLE),
        ("# exported\ntext\nhello\n", {"text": ["hello"]}),
        ("#,name\n1,Ann\n", {"#": [1], "name": ["Ann"]}),
        ("# x,y\n1,2\n", {"# x": [1], "y": [2]}),
        ("color,n\n#fff,1\n# 2,2\n", {"color": ["#fff", "# 2"], "n": [1, 2]}),
        (",a\n0,x\n", {"column_1": [0], "a": ["x"]}),
        ("text\nhello, you\nplain\nmore\nagain\n", {"text": ["hello, you", "plain", "more", "again"]}),
        ("amount\n1,5\n2,25\n", {"amount": [1.5, 2.25]}),
        ('id, name\n1, "Lee, Ann"\n2, Bob\n', {"id": [1, 2], "name": ["Lee, Ann", "Bob"]}),
        ("id,name\n1, Ann\n2, Bob\n", PEOPLE),
        ("id,name\n 1 , Ann\n2,Bob\n", {"id": [1, 2], "name": [" Ann", "Bob"]}),
        ("id,name,\n1,Ann\n2,Bob\n", PEOPLE),
        ("a,b\n1\n2,x\n3\n", {"a": [1, 2, 3], "b": [None, "x", None]}),
        ("id,name\r\r\n1,Ann\r\r\n2,Bob\r\r\n", PEOPLE),
    ],
)
def test_a_layout_gives_the_expected_table(content, expected):
    assert read_table(content)[0] == expected


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.234,5", "7,25", "−3"], [1234.5, 7.25, -3.0]),
        (["1,234.5", "1,200"], [1234.5, 1200.0]),
        (["1\u00a0234,5", "1 000,25"], [1234.5, 1000.25]),
        (["2.50", "3.10", "4"], [2.5, 3.1, 4.0]),
        (["0.125", "1.234"], [0.125, 1.234]),
        (["1e-05", "1.2E+03", "0.30000000000000004"], [1e-05, 1200.0, 0.1 + 0.2]),
        (["1.000000000000000056e-01"], [0.1]),
        (["2.1", "2.10"], None),
        (["2.9", "2.10"], None),
        (["12E3", "15"], None),
        (["0.12345678901234567890"], None),
        (["9007199254740993", "0.5"], None),
        (["12345678901234567890"], None),
        (["192.168.100.200"], None),
        (["555 123 456"], None),
        (["1,5", "2.5"], None),
        (["007", "+47"], None),
    ],
)
def test_a_column_is_numeric_only_if_nothing_is_lost(cells, expected):
    assert read_table("value;key\n" + "".join(f"{cell};k\n" for cell in cells))[0]["value"] == (expected or cells)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("amount;n\n1.234,5;1.200\n7,25;3\n", [1200, 3]),
        ("amount\tn\n7,25\t1.200.000\n", [1_200_000]),
        ("amount;n\n7,25;192.168.100.200\n", ["192.168.100.200"]),
        ("amount;n\n7,25;192.168.100.300\n", [192_168_100_300]),
        ("amount;n\n7.25;1.200\n", [1.2]),
        ("amount,n\nx,1.200\n", [1.2]),
        ('amount,n\n"1,234.5","1,200"\n', [1200]),
        ('amount,n\nx,"100,200"\n', ["100,200"]),
        ('amount,n\n0.5,"1,2"\n', ["1,2"]),
    ],
)
def test_other_columns_decide_the_decimal_mark(content, expected):
    assert read_table(content)[0]["n"] == expected


@pytest.mark.parametrize(
    ("content", "message", "options", "expected"),
    [
        ("a;n\nx;3\ny;1.200\n", r"line 3: '1.200' in column 'n' could be 1.200 or 1200", {"decimal": ","}, [3, 1200]),
        ("a;b;n\n1,5;2.5;1,200\n", r"line 2: '1,200'.*Set decimal='\.' or decimal=','", {"decimal": "."}, [1200]),
        ('a,n\n"1,2",1.234\n', r"line 2: '1.234'", {"decimal": "."}, [1.234]),
        ("n\nLee, Ann\nRay, Bob\n", r"line 1 \('n'\) or line 2", {"header_line": 1}, ["Lee, Ann", "Ray, Bob"]),
        ("Staff\na,n\nx,y\n", "Set header_line=1 or header_line=2", {"header_line": 2}, ["y"]),
        ("# by Ann, HR\na,n\nx,y\n", "could be line 1", {"header_line": 2}, ["y"]),
        ("Sales, 2024\na,n\nx,1\n", "or line 2", {"header_line": 2}, [1]),
        ("a,b\n1,2\n\nc,d,n\n3,4,5\n", "or line 4", {"header_line": 4}, [5]),
        ("User,Ann\n\na,n\nx,1\n", "or line 3", {"header_line": 3}, [1]),
        ("Account,12345\nPeriod,2020\n\na,n\nx,5\n", "or line 4", {"header_line": 4}, [5]),
        ("Konto:;DE1\nVon:;01.01.2020\n\nDatum;n\n01.02.2020;3,50\n", "or line 4", {"header_line": 4}, [3.5]),
        ("a,b\n1,2\n\nc,n\n3,4\n", "or line 4", {"header_line": 4}, [4]),
        ("Staff\n\nn\nx\n", "or line 3", {"header_line": 3}, ["x"]),
        ("a, b;n\nx, y;1\n", "Set separator=',' or separator=';'", {"separator": ";"}, [1]),
        ("n\nÜ\n".encode("utf-16-be"), "line 1: it has a null character", {"encoding": "utf-16-be"}, ["Ü"]),
    ],
)
def test_an_ambiguity_is_an_error_that_an_option_resolves(content, message, options, expected):
    with pytest.raises(nt.RunError, match=message):
        read_table(content)
    assert read_table(content, **options)[0]["n"] == expected


@pytest.mark.parametrize("content", ["a,b,c\n1,2,3\n4,5", "a,b,c\n1,2,3\n4,5\n", "a,b,c\n1,2\n4,5"])
def test_a_truncated_last_row_is_an_error(content):
    with pytest.raises(nt.RunError, match=r"line 3: it has 2 cells.*\['4', '5'\].*truncated"):
        read_table(content)


@pytest.mark.parametrize(
    ("content", "expected_note"),
    [
        ("n\r\n1\r\n\r\n3\r\n\r\n", "skipped 1 blank line, from line 3"),
        ("n\n1\n3\n\n", ""),
        ("n\r\r\n1\r\r\n3\r\r\n", ""),
        ("a,n\nx,1\n\ny,3\n", ""),
    ],
)
def test_blank_line_inside_a_single_column_has_a_note(content, expected_note):
    columns, notes = read_table(content)
    assert columns["n"] == [1, 3]
    assert expected_note in notes if expected_note else not notes


@pytest.mark.parametrize("header", ["a,n", "\ufeffa,n", '\ufeff"a","n"'])
def test_repeated_header_has_a_note(header):
    columns, notes = read_table(f"{header}\nx,1\n{header}\ny,2\n")
    assert columns["n"] == ["1", "n", "2"]
    assert "line 3: it repeats the header" in notes


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_excel_encodings_are_decoded(encoding):
    columns, notes = read_table("name\tprice\r\nZoë\t5 €\r\n".encode(encoding))
    assert columns == {"name": ["Zoë"], "price": ["5 €"]}
    assert ("Windows-1252" in notes) == (encoding == "cp1252")


@pytest.mark.parametrize("columns", [{"a": [None, "x", None], "b": [None, 1, None]}, {"a": [None, "x;y", None]}])
def test_rows_of_missing_values_survive_a_round_trip(columns):
    assert read_table(encode_csv(pd.DataFrame(columns), print))[0] == columns


def map_rows(capsys, content, *flags):
    wf = nt.Workflow()
    for name, kind in (("text", "String"), ("count", "Integer"), ("price", "Float")):
        wf.add(OUTPUT, f"{name}_value", value=wf.add(f"nodetool.input.{kind}Input", name))
    Path("t.csv").write_bytes(content.encode("cp1252"))
    main(["run", str(wf.save("w.json")), "--map", "t.csv", "--json", *flags])
    report = json.loads(capsys.readouterr().out)
    return report["error"] or [(row["text_value"], row["count_value"], row["price_value"]) for row in report["rows"]]


def test_map_reads_a_european_export(capsys):
    content = "Report\n\nText; count; price\nZoë; 1.200; 1.234,5\n2.10; 3; 2,10\n"
    assert map_rows(capsys, content) == [("Zoë", 1200, 1234.5), ("2.10", 3, 2.1)]


def test_map_names_the_flag_that_resolves_an_ambiguity(capsys):
    content = "text,count,price\nx,1.000,5\n"
    assert "line 2: '1.000' in column 'count' could be 1.000 or 1000. Set --decimal" in map_rows(capsys, content)
    assert map_rows(capsys, content, "--decimal", ",") == [("x", 1000, 5)]


def test_input_names_decide_between_two_possible_headers():
    Path("t.csv").write_text("Text\nLee, Ann\nRay, Bob\n")
    assert read_csv(Path("t.csv"), CsvOptions(note=print), ["text"]).columns == {"Text": ["Lee, Ann", "Ray, Bob"]}


QUICK = settings(max_examples=200, deadline=None, database=None, suppress_health_check=list(HealthCheck))
TEXTS = st.text(" ,;\t|\"\n\r#'éx", max_size=5)


def parse_file(content):
    Path("t.csv").write_bytes(content)
    return read_csv(Path("t.csv"), CsvOptions(note=lambda text: None))


@seed(1)
@QUICK
@given(
    rows=st.lists(st.tuples(TEXTS, st.integers(-(10**7), 10**7), st.integers(-(10**9), 10**9)), min_size=1, max_size=6),
    dialect=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", "|."]),
    has_groups=st.booleans(),
    preamble=st.sampled_from(["", "Report\n", "Report\n\n", "# Exported: 2020-02-02\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_any_saved_table_is_read_back(rows, dialect, has_groups, preamble, encoding):
    separator, mark = dialect
    marks, group = str.maketrans(".,", ",." if mark == "," else ".,"), "," * has_groups
    expected = [(f"x{text}", count, cents / 100) for text, count, cents in rows]
    writer = csv.writer(file := io.StringIO(), delimiter=separator)
    writer.writerow(["text", "count", "price"])
    for text, count, price in expected:
        writer.writerow([text, f"{count:{group}}".translate(marks), f"{price:{group}.2f}".translate(marks)])
    frame = ColumnParser(parse_file((preamble + file.getvalue()).encode(encoding))).build_dataframe()
    assert (list(frame), list(frame.itertuples(index=False))) == (["text", "count", "price"], expected)


@seed(2)
@QUICK
@given(data=st.data(), names=st.lists(TEXTS.map(str.strip).filter(bool), min_size=1, max_size=3, unique=True))
def test_any_written_text_is_read_back(data, names):
    rows = data.draw(st.lists(st.fixed_dictionaries(dict.fromkeys(names, TEXTS)), min_size=1, max_size=4))
    table = parse_file(encode_csv(frame_of(rows), print, escape_formulas=False))
    assert table.columns == {name: [row[name] for row in rows] for name in names}
