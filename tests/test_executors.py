import multiprocessing
import os
import signal
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
from distributed import Client, LocalCluster
from PIL import Image

import nodetool_jupyter as nt
from nodetool_jupyter.media.movies import write_mp4

from .support import CODE, INTEGER_INPUT, eventually
from .test_streams import count

CELL = """
import os, time
def helper(x): return x * 3
def triple(x: int, pause: float = 0):
    time.sleep(pause)
    if x < 0:
        raise ValueError("below zero")
    return [helper(x), os.getpid()]
"""


@pytest.fixture
def triple():
    """Defined as in a notebook, so that no worker could import it."""
    exec(CELL, cell := {"__name__": "__main__"})
    return cell["triple"]


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(params=["threads", "spawn", "fork", "dask"])
def executor(request):
    if request.param == "dask":
        yield request.getfixturevalue("cluster")
        return
    spawning = multiprocessing.get_context("fork" if request.param == "fork" else "spawn")
    with ThreadPoolExecutor(2) if request.param == "threads" else ProcessPoolExecutor(2, spawning) as executor:
        yield executor


def test_functions_and_code_nodes_run_on_the_executor(wf, executor, triple):
    tripled = wf.add(triple, "tripled", x=wf.add(count, n=wf.add(INTEGER_INPUT, "n", value=6)))
    wf.add(CODE, "out", code='console.log("hi"); await output("out", [inputs.x[0] + 1, inputs.x[1]])', x=tripled)
    result = wf.run(executor=executor)
    assert ([x for x, _ in result["out"]], result.nodes["out"].logs) == ([1, 4, 7, 10, 13, 16], ["hi"] * 6)
    assert (result["out"][0][1] == os.getpid()) == isinstance(executor, ThreadPoolExecutor)
    assert [len(row) for row in wf.map([{"n": 1}, {"n": 2}], executor=executor)["out"]] == [1, 2]


def test_a_failure_keeps_its_type_and_traceback(wf, executor, triple):
    wf.add(triple, "out", x=-1)
    report = wf.start(executor=executor).wait().nodes["out"]
    assert (type(report.error), "in triple" in report.traceback) == (ValueError, True)


def test_what_cannot_travel_is_named(wf, cluster, triple):
    wf.add(triple, x=wf.add("notebook.input.ObjectInput", "x"))
    with pytest.raises(nt.RunError, match="An input cannot be sent to a worker"):
        wf.run({"x": threading.Lock()}, executor=cluster)


def test_a_dask_worker_is_killed_in_mid_run(wf, cluster, triple):
    wf.add(triple, "out", x=wf.add(count, n=60), pause=0.05)
    run = wf.start(executor=cluster)
    victim = eventually(lambda: run.tasks[-1].last)[1]
    os.kill(victim, signal.SIGKILL)
    assert not run.done
    results = run.result()["out"]
    assert ([x for x, _ in results], results[-1][1] != victim) == ([3 * x for x in range(60)], True)


def test_a_function_calls_a_model_from_a_worker(wf, executor, model):
    profile, model.otherwise = model.profile, "ok"
    nt.complete(profile, "This connection stays with this process.")
    wf.add(nt.node(lambda: nt.complete(profile, "x").text, name="asking"), "out")
    assert wf.run(executor=executor)["out"] == "ok"


def test_another_thread_can_still_fork_after_video_work():
    write_mp4([Image.new("RGB", (320, 240))], 10, None, 1)
    child = multiprocessing.get_context("fork").Process(target=os._exit, args=[0])
    (starter := threading.Thread(target=child.start)).start()
    starter.join()
    child.join(10)
    exit_code = child.exitcode
    child.kill()
    assert exit_code == 0
