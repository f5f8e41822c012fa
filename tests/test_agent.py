import json
import re
import threading

import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.testing import Call, Raw, edit

from .support import CODE, OUTPUT, PROMPT, REROUTE, STRING, edge, eventually, greeting, node, wires, workflow

TRIM = {
    "op": "insert",
    "id": "trim",
    "type": CODE,
    "properties": {"code": 'await output("output", inputs.text.trim())'},
    "from": "name.output",
    "to": "loud.text",
}
SET_MARKS = {"op": "set", "id": "loud", "properties": {"marks": 3}}
SERVER_ERROR = Raw(b'{"error": {"message": "boom"}}', 500)


@pytest.fixture
def wf():
    return greeting(nt.Workflow.open("greet.workflow.json", create=True))


def ask(wf, model, *replies, text="Do it", **options):
    model.replies += replies
    return nt.Agent(wf, model.profile, **options).ask(text)


def tool_results(model):
    return [json.loads(m["content"]) for m in model.requests[-1]["messages"] if m["role"] == "tool"]


def test_an_edit_commits_as_one_undo_step(wf, model):
    before = wf.to_dict()
    task = ask(wf, model, edit(TRIM), edit(SET_MARKS), "Done.")
    assert (task.status, task.text, task.diagnostics["steps"]) == ("completed", "Done.", 3)
    assert sorted(task.changes) == [
        f"Added trim ({CODE})",
        "Connected name.output → trim.text",
        "Connected trim.output → loud.text",
        "Disconnected name.output → loud.text",
        "Set loud.marks to 3",
    ]
    assert wf.run({"name": " ada "})["greeting"] == "ADA!!!"
    wf.undo()
    assert wf.to_dict() == before


def test_the_ops_of_the_manual(wf, model):
    ops = [
        {"op": "add", "id": "n", "type": PROMPT, "properties": {"prompt": "Hi {{ who }}"}},
        {"op": "set", "id": "n", "properties": {"prompt": "Hello {{ who }}"}},
        {"op": "connect", "from": "name.output", "to": "n.who"},
        {"op": "disconnect", "from": "name.output", "to": "n.who"},
        {"op": "insert", "id": "m", "type": REROUTE, "from": "loud.output", "to": "out.value"},
        {"op": "reset", "id": "name", "name": "value"},
        {"op": "remove", "id": "n"},
    ]
    ask(wf, model, edit(*ops), "Done.")
    assert wires(wf) == {"name.output>loud.text", "loud.output>m.input_value", "m.output>out.value"}
    assert wf.run()["greeting"] == "!"


def test_the_model_can_look_around_and_a_question_changes_nothing(wf, model):
    before = wf.to_dict()
    calls = [
        Call("graph.inspect"),
        Call("graph.inspect", {"ids": ["loud"]}),
        Call("nodes.search", {"query": "join text"}),
    ]
    task = ask(wf, model, calls, "I added a node.", text="What is here?")
    outline, detail, found = tool_results(model)
    assert "loud (python.shout) text<-name.output" in outline["outline"]
    assert outline["outline"] in model.requests[0]["messages"][1]["content"]
    assert detail["nodes"][0]["inputs"] == "text: str, marks: int = 1"
    assert any(line.startswith("nodetool.text.Concat(") for line in found["types"])
    assert repr(task) == "I added a node.\n  No changes."
    assert wf.to_dict() == before


@pytest.mark.parametrize(
    ("mistake", "lesson"),
    [
        (edit(SET_MARKS, {"op": "connect", "from": "name.output", "to": "loud.txt"}), "ops[1].*Did you mean 'text'"),
        (edit({"op": "add", "id": "x"}), "needs 'type'"),
        (edit({"op": "remove", "id": "loud", "force": True}), "takes no 'force'"),
        (edit({"op": "add", "id": "loud", "type": STRING}), "already a node"),
        (edit({"op": "explode"}), "ops[0].op"),
        (Call("graph.edit", {"ops": "remove it"}), 'not of type "array"'),
        (Call("graph.edti"), "Did you mean 'graph.edit'"),
    ],
)
def test_a_mistake_applies_nothing_and_teaches(wf, model, mistake, lesson):
    task = ask(wf, model, mistake, edit(TRIM), "Done.")
    assert re.search(lesson.replace("[", r"\["), tool_results(model)[0]["error"])
    assert task.status == "completed"
    assert "marks" not in wf.nodes["loud"].properties


def test_a_new_error_is_sent_back_for_repair(wf, model):
    cut = edit({"op": "disconnect", "to": "loud.text"})
    task = ask(wf, model, cut, "Done.", edit({"op": "set", "id": "loud", "properties": {"text": "hi"}}), "Now done.")
    assert "loud.text: This input is required" in model.requests[2]["messages"][-1]["content"]
    assert (task.status, wf.run()["greeting"]) == ("completed", "HI!")


def test_errors_that_were_there_before_do_not_block(model):
    wf = workflow([node("x", "vendor.Thing"), node("o", OUTPUT)], [edge("x.text", "o.value")])
    task = ask(
        wf, model, edit({"op": "insert", "id": "r", "type": REROUTE, "from": "x.text", "to": "o.value"}), "Done."
    )
    assert (task.status, wires(wf)) == ("completed", {"x.text>r.input_value", "r.output>o.value"})


@pytest.mark.parametrize(
    ("replies", "reason"),
    [
        ([SERVER_ERROR], "boom"),
        ([edit({"op": "disconnect", "to": "loud.text"}), *["Done."] * 4], "did not repair"),
        ([edit({"op": "remove", "id": "nope"}), *["Done."] * 4], "was refused"),
        ([Call("graph.inspect")] * 48, "48 steps"),
        ([[Call("nodes.search", {"query": "x"})] * 192], "192 tool calls"),
    ],
)
def test_a_failed_task_leaves_graph_and_file_as_they_were_and_the_talk_goes_on(wf, model, replies, reason):
    before = wf.save().read_bytes()
    model.replies += [edit(TRIM), *replies]
    agent = nt.Agent(wf, model.profile)
    task = agent.ask("Do it")
    assert (task.status, task.changes, task.text) == ("failed", [], "")
    assert reason in task.error
    assert wf.save().read_bytes() == before
    model.replies.clear()
    model.replies += [edit(TRIM), "Done."]
    assert agent.ask("Do it").status == "completed"


def test_while_the_agent_works_its_edits_are_shown_but_not_committed(wf, model, capsys):
    editor, before = wf.editor, wf.save().read_bytes()
    seen = {}

    def look(_):
        seen["mark"] = eventually(lambda: editor.tables["nodes"].get("trim"))["proposed"]
        seen["nodes"], seen["file"], seen["notes"] = list(wf.nodes), wf.save().read_bytes(), wf.run().notes
        return "Done."

    ask(wf, model, edit(TRIM), look)
    assert (seen["mark"], seen["nodes"], seen["file"]) == ("added", ["name", "loud", "out"], before)
    assert "pending" in seen["notes"][0]
    assert "pending" in capsys.readouterr().out
    eventually(lambda: editor.tables["nodes"]["trim"].get("proposed") is None)


@pytest.mark.parametrize(("ending", "expected"), [("Done.", "BOB!!!"), (SERVER_ERROR, " BOB!")])
def test_the_users_edits_meanwhile_survive_commit_and_rollback(wf, model, ending, expected):
    def meanwhile(_):
        wf.set("name", value=" bob")
        wf.editor.handle("move", {"positions": {"loud": {"x": 5, "y": 6}}})
        return ending

    ask(wf, model, edit(TRIM, SET_MARKS), meanwhile)
    assert (wf.run()["greeting"], wf.nodes["loud"].position) == (expected, (5, 6))


@pytest.mark.parametrize(
    ("users_edit", "clash"),
    [
        (lambda wf: wf.set("loud", marks=9), "loud.marks was set to another value"),
        (lambda wf: wf.remove("name"), "'name' was removed"),
        (lambda wf: wf.set("loud", text=wf.add(STRING, "s")), "loud.text was wired to another output"),
        (lambda wf: wf.add(STRING, "trim"), "another node 'trim' was added"),
    ],
)
def test_a_true_conflict_is_reported_and_the_user_wins(wf, model, users_edit, clash):
    theirs = []

    def meanwhile(_):
        users_edit(wf)
        theirs.append(wf.to_dict())
        return "Done."

    task = ask(wf, model, edit(TRIM, SET_MARKS), meanwhile)
    assert (task.status, clash in task.error) == ("failed", True)
    assert [wf.to_dict()] == theirs


def test_cancel_rolls_back_at_once_and_a_second_agent_must_wait(wf, model):
    release = threading.Event()
    model.replies += [edit(TRIM), lambda _: release.wait(10) and "Done."]
    task = nt.Agent(wf, model.profile)._session.start("Do it", from_code=False)
    eventually(lambda: len(model.requests) == 2)
    with pytest.raises(nt.EditError, match="already working"):
        nt.Agent(wf, model.profile).ask("Me too")
    task.cancel()
    release.set()
    assert (task.status, list(wf.nodes), wf._store.proposal) == ("cancelled", ["name", "loud", "out"], None)


def test_a_committed_request_is_not_repeated_unless_asked(wf, model, capsys):
    ask(wf, model, edit(TRIM), "Done.")
    wf.close()
    agent = nt.Agent(nt.Workflow.open(wf.path), model.profile)
    assert agent.ask("Do it").status == "completed"
    assert (len(model.requests), "already committed" in capsys.readouterr().out) == (2, True)
    model.replies.append("Nothing to do.")
    assert agent.ask("Do it", again=True).text == "Nothing to do."


def test_history_only_grows(wf, model):
    model.replies += [edit(TRIM), "Done.", "Yes."]
    agent = nt.Agent(wf, model.profile)
    agent.ask("Do it")
    agent.ask("Sure?")
    for earlier, later in zip(model.requests, model.requests[1:], strict=False):
        assert later["messages"][: len(earlier["messages"])] == earlier["messages"]


def test_the_ask_mode_cannot_edit(wf, model):
    task = ask(wf, model, edit(TRIM), "I cannot.", mode="ask")
    assert (task.status, "trim" in wf.nodes) == ("completed", False)


def test_a_large_graph_makes_a_bounded_request(model):
    wf = workflow([node(f"n{i}", STRING, value="x" * 500) for i in range(1000)])
    ask(wf, model, "Hello.")
    assert len(json.dumps(model.requests[0])) < 30_000


def test_a_saved_profile_is_found_by_name_or_as_the_default(wf, model):
    with pytest.raises(nt.ProviderError, match="No model is set up"):
        nt.Agent(wf).ask("Hi")
    nt.profiles.save("work", model.profile)
    model.replies += ["One.", "Two."]
    assert [nt.Agent(wf, name).ask("Hi").text for name in ("work", None)] == ["One.", "Two."]
