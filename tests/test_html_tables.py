import pytest

from .support import evaluate

SPANNED = """<table>
<thead><tr><th rowspan=2>Region<th colspan=2>Rate</tr><tr><th>Day<th>Night</tr></thead>
<tr><td rowspan=2><b>North</b><td>1<td>2</tr>
<tr><td colspan=2>closed</tr>
</table>"""


def convert(function, page):
    return evaluate(f"await html.{function}(inputs.page)", "import html from '@nodetool-ai/sandbox-html';", page=page)


def test_spans_are_repeated_in_markdown():
    assert convert("toMarkdown", SPANNED).splitlines() == [
        "| Region | Rate | Rate |",
        "| --- | --- | --- |",
        "| Region | Day | Night |",
        "| **North** | 1 | 2 |",
        "| **North** | closed | closed |",
    ]


@pytest.mark.parametrize("function", ["toText", "extractReadableText"])
def test_rowspans_are_repeated_in_text(function):
    assert convert(function, SPANNED) == "Region Rate\nRegion Day Night\nNorth 1 2\nNorth closed"


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("<tr><td>a<td rowspan=2 colspan=2>b<td>c<tr><td>d<td>e", ["abbc", "dbbe"]),
        ("<tr><td>a<td>b<td rowspan=2>c<tr><td>d", ["abc", "d-c"]),
        ("<tr><td rowspan=0>a<td>b<tr><td>c<tr></tr>", ["ab", "ac", "a-"]),
        ("<thead><tr><th rowspan=9>a<th>b<tbody><tr><td>c<td>d", ["ab", "cd"]),
        ("<tr><td colspan=0>a<td rowspan=x colspan=-1>b<tr><td colspan=' 2px'>c", ["ab", "cc"]),
        ("<tr><th>a<tr><td>b<td>c", ["a-", "bc"]),
        ("<tfoot><tr><td>z<tbody><tr><td>a", ["a", "z"]),
    ],
)
def test_cell_lands_in_its_column(rows, expected):
    header, _, *body = convert("toMarkdown", f"<table>{rows}</table>").splitlines()
    assert ["".join(cell.strip() or "-" for cell in line[1:-1].split("|")) for line in (header, *body)] == expected


def test_caption_and_nested_table_do_not_shift_columns():
    page = "<table><caption>Rates</caption><tr><td><table><tr><td colspan=2>a</table><td>b</table>after"
    assert convert("toMarkdown", page) == (
        "Rates\n\n| \\| a \\| a \\| \\| --- \\| --- \\| | b |\n| --- | --- |\n\nafter"
    )


@pytest.mark.parametrize("function", ["toMarkdown", "toText"])
def test_superscript_digits_do_not_join_a_number(function):
    page = "<table><tr><td>10<sup>2</sup>, <b>1,234</b><sup>5</sup>, 1<sup>st</sup>, m<sup>2</sup></table>"
    assert "10^2, 1,234^5, 1st, m2" in convert(function, page).replace("*", "")
