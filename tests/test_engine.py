import asyncio
import os
import signal
import sys
import threading

import pytest

import nodetool_jupyter as nt

from .support import (
    INTEGER,
    LIST,
    OUTPUT,
    PROMPT,
    REROUTE,
    STRING,
    edge,
    eventually,
    greeting,
    node,
    shout,
    workflow,
)


def test_the_example_from_the_readme(wf):
    result = greeting(wf, marks=2).run({"name": "bob"})
    assert (result["greeting"], result.outputs, result.status) == ("BOB!!", {"greeting": ["BOB!!"]}, "completed")
    assert repr(result) == "Run completed\n  greeting = 'BOB!!'"
    with pytest.raises(KeyError, match="Did you mean 'greeting'"):
        result["greting"]


def test_an_empty_workflow_completes(wf):
    assert wf.run().outputs == {}


@pytest.mark.parametrize(
    ("inputs", "message"),
    [({"nme": "x"}, "no input 'nme'. Did you mean 'name'"), ({"name": 3}, "'name'.*takes str"), (["x"], "a dict")],
)
def test_wrong_inputs_are_refused_before_anything_runs(wf, inputs, message):
    with pytest.raises(nt.RunError, match=message) as caught:
        greeting(wf).run(inputs)
    assert caught.value.result.nodes == {}


def test_plain_branches_run_at_once(wf):
    together = threading.Barrier(20, timeout=10)

    def meet() -> int:
        return together.wait()

    for _ in range(20):
        wf.add(meet)
    assert sorted(values[0] for values in wf.run().outputs.values()) == list(range(20))


def test_async_and_plain_branches_run_at_once(wf):
    together = threading.Barrier(3, timeout=10)

    async def meet_async() -> int:
        return await asyncio.to_thread(together.wait)

    def meet_plain() -> int:
        return together.wait()

    for function in (meet_async, meet_async, meet_plain):
        wf.add(function)
    assert wf.run().status == "completed"


def test_a_chain_of_plain_nodes_shares_one_thread(wf):
    def visit(seen: set) -> set:
        return seen | {threading.get_ident()}

    last = wf.add(visit, seen=[])
    for _ in range(200):
        last = wf.add(visit, seen=last)
    assert len(wf.run()[last.id] - {threading.get_ident()}) == 1


def test_a_failure_shows_the_users_traceback_and_other_branches_finish(wf):
    def lookup(table):
        return table["missing"]

    def broken() -> str:
        return lookup({})

    greeting(wf).add(OUTPUT, "never", value=wf.add(broken, "bad"))
    with pytest.raises(nt.RunError, match="Node 'bad' failed: KeyError: 'missing'") as caught:
        wf.run()
    result = caught.value.result
    assert result.outputs == {"greeting": ["ADA!"], "never": []}
    assert [result.nodes[id].status for id in ("bad", "never", "out")] == ["failed", "skipped", "completed"]
    assert isinstance(caught.value.__cause__, KeyError)
    traceback = result.nodes["bad"].traceback
    assert 'return table["missing"]' in traceback
    assert "in broken" in traceback
    assert "nodetool_jupyter" not in traceback
    assert traceback in "\n".join(caught.value._render_traceback_())


def test_nothing_below_a_failure_runs_on_its_defaults(wf):
    def broken() -> int:
        raise ValueError

    wf.add(shout, "loud", text=wf.add(STRING, value="a"), marks=wf.add(REROUTE, input_value=wf.add(broken)))
    assert wf.start().wait().nodes["loud"].status == "skipped"


@pytest.mark.parametrize("error", [SystemExit, KeyboardInterrupt, asyncio.CancelledError, StopIteration])
def test_no_exception_takes_the_engine_down(wf, error):
    def plain():
        raise error

    async def awaited():
        raise error

    wf.add(plain)
    wf.add(awaited)
    assert {node.status for node in wf.start().wait().nodes.values()} == {"failed"}
    assert greeting(nt.Workflow()).run()["greeting"] == "ADA!"


def test_cancel_stops_async_nodes_and_says_which_calls_were_abandoned(wf):
    release, cleaned = threading.Event(), threading.Event()

    def stuck() -> None:
        release.wait(10)

    async def waiting() -> None:
        try:
            await asyncio.sleep(100)
        finally:
            cleaned.set()

    wf.add(OUTPUT, "after", value=wf.add(stuck))
    wf.add(waiting)
    run = wf.start()
    eventually(lambda: sum(task.state == "running" for task in run.tasks) == 2)
    assert run.status == "running"
    run.cancel()
    result = run.wait()
    assert result.status == "cancelled"
    assert [note.split(".")[0] for note in result.notes] == ["stuck: abandoned in mid-call"]
    assert cleaned.wait(10)
    release.set()
    eventually(lambda: not any(task.active for task in run.tasks))
    assert result.outputs["after"] == []
    with pytest.raises(nt.RunError, match="cancelled"):
        run.result()


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_an_interrupt_cancels_a_blocking_run(wf):
    async def interrupt_then_wait() -> None:
        os.kill(os.getpid(), signal.SIGINT)
        await asyncio.sleep(100)

    wf.add(interrupt_then_wait)
    with pytest.raises(KeyboardInterrupt):
        wf.run()
    assert wf._runner.latest.status == "cancelled"


def test_run_async_gives_the_result_and_cancels_with_its_task(wf):
    async def forever() -> None:
        await asyncio.sleep(100)

    assert asyncio.run(greeting(wf).run_async())["greeting"] == "ADA!"
    wf.add(forever)
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(wf.run_async(), 0.05))
    assert wf._runner.latest.status == "cancelled"


def test_a_node_may_run_another_workflow_but_not_block_the_loop(wf):
    inner = greeting(nt.Workflow())

    def nested() -> str:
        return inner.run()["greeting"]

    async def blocking() -> str:
        return inner.run()["greeting"]

    wf.add(nested)
    wf.add(blocking)
    result = wf.start().wait()
    assert result["nested"] == "ADA!"
    assert "run_async" in result.error


def test_a_run_sees_the_graph_as_it_was_at_the_start(wf):
    go = threading.Event()

    def gate() -> str:
        go.wait(10)
        return "a"

    wf.add(shout, "loud", text=wf.add(gate))
    run = wf.start()
    wf.set("loud", marks=3)
    go.set()
    assert (run.result()["loud"], wf.run()["loud"]) == ("A!", "A!!!")


def test_a_node_cannot_change_a_stored_value(wf):
    def grow(items: list) -> int:
        items.append(0)
        return len(items)

    wf.add(grow, "stored", items=[1])
    wf.add(grow, "wired", items=wf.add(LIST, value=[1]))
    wf.add(grow, "default", items=wf.add(LIST))
    assert wf.run().outputs == wf.run().outputs == {"stored": [2], "wired": [2], "default": [1]}


def test_a_bypassed_node_is_left_out():
    nt.node(shout)
    skipped = node("loud", "python.shout") | {"ui_properties": {"bypassed": True}}
    nodes = [node("n", INTEGER), node("s", STRING, value="a"), skipped, node("p", "python.shout")]
    edges = [edge("n.output", "loud.marks"), edge("s.output", "loud.text"), edge("loud.output", "p.text")]
    assert workflow(nodes, edges).run()["p"] == "A!"


def test_an_output_keeps_its_name_from_a_node_that_feeds_nothing(wf):
    wf.add(PROMPT, "text", prompt="loose")
    wf.add(OUTPUT, "out", name="text", value="named")
    assert wf.run()["text"] == "named"


def test_runs_leave_no_threads_behind(wf):
    greeting(wf)
    for _ in range(50):
        wf.run()
    eventually(lambda: not any(thread.name == "nodetool-node" for thread in threading.enumerate()))
