import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nodetool_jupyter.nodes.templates import fill, placeholders

from .support import PROMPT, STRING, serving

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)

NAMES = ["Order ID", "名前", "ชื่อ", "नाम", "رقم الطلب", "e-mail", "Price ($)", "user.name", "Owner's name", "2024 Q1"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("kind", "field"), [(PROMPT, "prompt"), ("nodetool.text.Template", "string")])
def test_placeholder_is_an_input_and_is_filled(wf, kind, field, name):
    wf.add(kind, "text", **{field: f"{{{{ {name} }}}}/{{{{{name}|upper}}}}"})
    assert name in wf.nodes["text"].inputs
    assert [(problem.code, problem.port) for problem in wf.validate()] == [("unfilled_placeholder", name)]
    wf.set("text", **{name: wf.add(STRING, value="a")})
    assert (list(wf.validate()), wf.run()["text"]) == ([], "a/A")


def test_agent_fills_system_and_prompt(wf, model):
    model.otherwise = "ok"
    values = {"Order ID": wf.add(STRING, value="A-17"), "ชื่อ": wf.add(STRING, value="Ada")}
    wf.add("nodetool.agents.Agent", model=model.profile, system="For {ชื่อ}", prompt="Find {{ Order ID }}", **values)
    assert list(wf.validate()) == []
    wf.run()
    assert [message["content"] for message in model.requests[0]["messages"]] == ["For Ada", "Find A-17"]


def test_url_placeholder_is_filled_and_escaped(wf):
    with serving(lambda request: (200, {"Content-Type": "text/plain"}, request.path.encode())) as url:
        wf.add("notebook.http.Request", "get", url=url + "/{{ Order ID }}", **{"Order ID": "A/1"})
        wf.grant("get", local_network=True)
        assert wf.run()["get"] == "/A%2F1"


def test_keyword_argument_that_python_normalizes_fills_its_placeholder(wf):
    wf.add(PROMPT, "text", prompt="{{ น้ำ }}", น้ำ=wf.add(STRING, value="water"))
    assert (list(wf.validate()), wf.run()["text"]) == ([], "water")


def test_single_braces_around_other_text_need_an_input_of_that_name():
    template = "{Order ID} {a, b} { x }"
    assert placeholders(template) == {}
    assert placeholders(template, ["Order ID"]) == {"Order ID": "{Order ID}"}
    assert fill(template, {"Order ID": 7, "x": 1}) == "7 {a, b} { x }"


@pytest.mark.parametrize("template", ['{{"a": 1}}', "{{'a': 1}}", '{"a": {"b": 1}}', "{{ }}", "{{ a\nb }}", "{0}"])
def test_json_and_code_are_not_placeholders(template):
    assert placeholders(template) == {}


def test_ambiguous_name_is_not_guessed():
    assert fill("{{ a b }} {{ c }}", {"a  b": 1, "a b ": 2, "c ": 3}) == "{{ a b }} 3"


names = st.text(st.characters(categories=["L", "M", "N"]) | st.sampled_from(" -.($)"), min_size=1).map(str.strip)
literals = st.text(st.characters(exclude_characters="{}"))


@seeded
@given(st.dictionaries(names.filter(bool), st.text() | st.just("{{ a }}")), literals, st.sampled_from(["", " ", "\n "]))
def test_each_placeholder_is_replaced_once_by_its_value(values, literal, padding):
    template = "".join(f"{literal}{{{{{padding}{name}{padding}}}}}" for name in values)
    assert list(placeholders(template)) == list(values)
    assert fill(template, values) == "".join(literal + value for value in values.values())


@seeded
@given(st.text("{}|'\" \na名()"))
def test_template_without_matching_inputs_is_unchanged(template):
    assert fill(template, {"other": 1}) == template
