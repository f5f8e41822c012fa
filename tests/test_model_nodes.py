import json
import re

import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.testing import Call

from .support import CODE, OUTPUT, SHARED, STRING, needs_shared, serving

AGENT = "nodetool.agents.Agent"


@pytest.fixture(autouse=True)
def default_model(model):
    nt.profiles.save("work", model.profile)


def said(request):
    return [(message["role"], message["content"]) for message in request["messages"]]


def test_an_agent_fills_its_prompt_and_says_which_model_ran(wf, model):
    model.replies.append("Hello there, Ada, and welcome to the notebook.")
    agent = wf.add(
        AGENT, "agent", system="Be {{ mood }}.", prompt="Greet {{ who }}", mood="kind", who=wf.add(STRING, value="Ada")
    )
    wf.add(OUTPUT, "text", value=agent)
    wf.add(OUTPUT, "pieces", value=agent["chunk"])
    result = wf.run()
    assert said(model.requests[0]) == [("system", "Be kind."), ("user", "Greet Ada")]
    assert (len(result["pieces"]), "".join(result["pieces"])) == (3, result["text"])
    assert (result.nodes["agent"].models, result.usage.tokens > 0) == (["openai_compatible/scripted"], True)
    again = wf.run()
    assert ("".join(again["pieces"]), again.nodes["agent"].cached, len(model.requests)) == (result["text"], True, 1)


def test_an_input_that_the_prompt_leaves_out_is_mentioned(wf, model):
    model.otherwise = "ok"
    wf.add(AGENT, prompt="Label this ticket", ticket=wf.add(STRING, value="x"))
    assert "The model never sees this input" in wf.run().notes[0]


def test_declared_outputs_are_asked_for_and_checked(wf, model):
    model.replies += ['{"mood": "so-so", "score": 2}', '{"mood": "bad", "score": 2}']
    wf.add(AGENT, "out", prompt="Rate it", outputs={"mood": ["good", "bad"], "score": int})
    assert wf.run()["out"] == {"mood": "bad", "score": 2}
    assert wf.nodes["out"].outputs["score"] == "int"


def test_functions_and_controlled_nodes_are_tools_and_such_calls_are_not_cached(wf, model):
    def weather(city: str) -> str:
        """Today's weather."""
        return {"Oslo": "snow"}[city]

    agent = wf.add(AGENT, "agent", prompt="Go", tools=[weather])
    add = wf.add(
        CODE, "add", code='await output("sum", inputs.a + inputs.b)', b=wf.add("nodetool.constant.Integer", value=10)
    )
    wf.connect("agent.__control__", add)
    wf.add(OUTPUT, "sums", value=add)
    wf.add(OUTPUT, "text", value=agent["text"])
    calls = [
        Call("weather", {"city": "Oslo"}),
        Call("weather", {"city": "Rome"}),
        Call("add", {"a": 1}),
        Call("add", {"a": 2}),
    ]
    for _ in range(2):
        model.replies += [calls, "Done"]
        assert dict(wf.run()) == {"sums": [11, 12], "text": "Done"}
    offered = {
        tool["function"]["name"]: list(tool["function"]["parameters"]["properties"])
        for tool in model.requests[0]["tools"]
    }
    assert offered == {"add": ["a"], "weather": ["city"]}
    assert [text for _, text in said(model.requests[3])[2:]] == [
        '"snow"',
        '{"ok":false,"error":"KeyError: \'Rome\'"}',
        "11",
        "12",
    ]


def test_an_unknown_tool_or_an_empty_prompt_fails_before_any_call(wf, model):
    wf.add(AGENT, "agent", prompt="Go", tools=["google_search"])
    with pytest.raises(nt.RunError, match="no tool 'google_search'"):
        wf.run()
    wf.set("agent", prompt=" ", tools=[])
    with pytest.raises(nt.RunError, match="prompt is empty"):
        wf.run()
    assert not model.requests


def test_only_an_agent_can_control(wf):
    wf.add(STRING, "a")
    wf.add(STRING, "b")
    with pytest.raises(nt.EditError, match="only an Agent"):
        wf.connect("a.__control__", "b")


def test_a_thread_carries_the_conversation(wf, model):
    model.otherwise = lambda request: str(len(request["messages"]))
    prompts = wf.add("nodetool.control.ForEach", input_list=["a", "b", "c"])
    wf.add(AGENT, "out", prompt=prompts, thread_id=wf.add("nodetool.agents.CreateThread"))
    assert wf.run()["out"] == ["1", "3", "5"]


@pytest.mark.parametrize("reply", ['{"value": "bug"}', "Bug.", '{"category": "bug"}'])
def test_the_classifier_gives_one_of_its_categories(wf, model, reply):
    model.replies += ["It is hard to say", reply]
    wf.add("nodetool.agents.Classifier", "out", model=model.profile, text="It crashes", categories=["billing", "bug"])
    assert wf.run()["out"] == "bug"
    assert model.endpoint not in json.dumps(wf.to_dict())


TABLE = {"type": "dataframe", "columns": [{"name": "n", "data_type": "int"}], "data": [[1]]}
CHART = {
    "title": "t",
    "x_label": "x",
    "y_label": "y",
    "series": [{"name": "s", "x": "n", "y": "n", "plot_type": "bar"}],
}


@pytest.mark.parametrize(
    ("kind", "values", "reply", "expected"),
    [
        ("agents.Summarizer", {"text": "Long"}, "Short", "Short"),
        ("agents.Extractor", {"text": "x", "outputs": {"a": str, "b": "list[int]"}}, {"a": None, "b": [1]}, None),
        (
            "generators.StructuredOutputGenerator",
            {"instructions": "x", "outputs": {"a": bool, "b": float}},
            {"a": True, "b": 1},
            None,
        ),
        ("generators.ListGenerator", {"prompt": "x"}, {"value": ["a", "b"]}, ["a", "b"]),
        ("generators.DataGenerator", {"prompt": "x", "columns": TABLE["columns"]}, {"value": [{"n": 1}]}, TABLE),
        ("generators.ChartGenerator", {"prompt": "x", "data": [{"n": 1}]}, CHART, {"type": "chart_config", **CHART}),
    ],
)
def test_each_fixed_job(wf, model, kind, values, reply, expected):
    model.replies.append(reply if isinstance(reply, str) else json.dumps(reply))
    wf.add(f"nodetool.{kind}", "out", model="work", **values)
    assert wf.run()["out"] == (expected or reply)


def test_embeddings_find_the_nearest_text(wf):
    def answer(request):
        vectors = [{"embedding": [text.count("a"), text.count("b")]} for text in json.loads(request.body)["input"]]
        return 200, {}, json.dumps({"data": vectors}).encode()

    with serving(answer) as url:
        embedder, texts = nt.Profile(model="e", endpoint=url), ["aaa", "bbb", "ab"]
        vectors = wf.add("notebook.vectors.Embed", model=embedder, text=texts)
        queries = wf.add(
            "notebook.vectors.Embed", model=embedder, text=wf.add("nodetool.control.ForEach", input_list=["b", "a"])
        )
        wf.add(
            OUTPUT,
            "out",
            value=wf.add("notebook.vectors.Nearest", query=queries, vectors=vectors, items=texts, k=2)["items"],
        )
        assert wf.run()["out"] == [["bbb", "ab"], ["aaa", "ab"]]


def fitting(schema):
    if options := schema.get("enum") or schema.get("anyOf"):
        return options[0] if "enum" in schema else fitting(options[0])
    if schema.get("type") == "object":
        return {name: fitting(member) for name, member in schema.get("properties", {}).items()}
    return {
        "array": [fitting(schema["items"])] * 2 if "items" in schema else [],
        "integer": 1,
        "number": 1.5,
        "boolean": True,
    }.get(schema.get("type"), "text")


@needs_shared
def test_real_workflows_with_blank_models_run_on_the_default(model):
    def answer(request):
        wanted = request.get("response_format")
        return json.dumps(fitting(wanted["json_schema"]["schema"])) if wanted else "An answer."

    model.otherwise, errors = answer, []
    for path in sorted(SHARED.glob("workflows/*/*.json")):
        wf = nt.Workflow.from_dict(json.loads(path.read_bytes()))
        types = " ".join(node.type for node in wf.nodes.values())
        needs_media = re.search(r"Speech|(Text|Image)To(Image|Video)", types)
        if wf.validate().ok and re.search(r"\.(agents|generators)\.", types) and not needs_media:
            result = wf.start().wait()
            # The others name NodeTool's own tools, or a provider.
            if not re.search("There is no tool|No profile is for", result.error or ""):
                errors.append(result.error)
    assert errors == [None] * 6
