"""NodeTool's own example files."""

import itertools
import json
import shutil
from xml.etree import ElementTree

import pytest

import nodetool_jupyter as nt
from nodetool_jupyter import nodes  # noqa: F401 - fills the registry
from nodetool_jupyter.graph.registry import registry
from nodetool_jupyter.media.formats import sniffed
from nodetool_jupyter.widgets.cards import size_of

from .media_support import counting, encoded, quarters, tone, wav
from .support import SHARED, STRING, needs_shared

pytestmark = needs_shared

FOLDER = SHARED / "workflows"
FILES = sorted(FOLDER.glob("*/*.json"))
EXPECTED = json.loads((FOLDER / "expected.json").read_text()) if FILES else []
# These files wire inputs that the node catalog does not have.
STALE_PORTS = {"Color Boost Video": ("index", "event"), "Photo Enhancement Suite": ("factor",)}


def open_copy(path):
    return nt.Workflow.open(shutil.copyfile(path, "copy.json"))


def test_the_whole_collection_is_here():
    assert (len(FILES), len(EXPECTED)) == (140, 11)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_file_opens_shows_and_saves_with_nothing_lost(path):
    original = json.loads(path.read_bytes())
    wf = open_copy(path)
    shown = wf.editor.tables
    assert len(shown["nodes"]) == len(original["graph"]["nodes"])
    assert len(shown["edges"]) == len(original["graph"]["edges"])
    for row in shown["edges"].values():
        source, target = shown["nodes"][row["source"]], shown["nodes"][row["target"]]
        assert row["sourceHandle"] in [port["name"] for port in source["outputs"]]
        assert row["targetHandle"] in [port["name"] for port in target["inputs"]]
    assert ElementTree.fromstring(wf._repr_mimebundle_()[0]["image/svg+xml"]).tag.endswith("svg")
    errors = [problem for problem in wf.validate().errors if problem.port not in STALE_PORTS.get(path.stem, ())]
    assert {problem.code for problem in errors} <= {"unknown_type"}

    wf.add(STRING, "added by the test")
    assert len(json.loads(wf.save().read_bytes())["graph"]["nodes"]) == len(original["graph"]["nodes"]) + 1
    wf.undo()
    assert json.dumps(json.loads(wf.save().read_bytes())) == json.dumps(original)
    wf.close()


@pytest.mark.parametrize("path", [path for path in FILES if '"position"' not in path.read_text()], ids=lambda p: p.stem)
def test_a_file_without_positions_is_laid_out_left_to_right_without_overlap(path):
    shown = open_copy(path).editor.tables
    for a, b in itertools.combinations(shown["nodes"].values(), 2):
        apart = [
            a[axis] + size_of(a)[i] <= b[axis] or b[axis] + size_of(b)[i] <= a[axis] for i, axis in enumerate("xy")
        ]
        assert any(apart)
    assert all(shown["nodes"][e["source"]]["x"] < shown["nodes"][e["target"]]["x"] for e in shown["edges"].values())


@pytest.mark.parametrize("case", EXPECTED, ids=lambda case: f"{case['file']} {case['params']}")
def test_a_run_gives_what_nodetool_asserts(case):
    result = open_copy(FOLDER / case["file"]).start(case["params"]).wait()
    assert (result.status == "completed") == (case["status"] == "completed")
    assert {name: result.outputs[name] for name in case["outputs"]} == case["outputs"]
    for fragment in case.get("error_contains", []):
        assert fragment in result.error


def test_an_old_file_runs_on_its_own_parameters():
    wf = open_copy(FOLDER / "june/hello_reroute.json")
    assert wf.run()["output"] == wf.to_dict()["params"]["text"]
    assert wf.run({"text": "given"})["output"] == "given"


def types_in(path):
    return {node["type"] for node in json.loads(path.read_bytes())["graph"]["nodes"]}


def is_keyless_media(path):
    kinds = [registry.get(name) for name in types_in(path)]
    takes_media = any(name.endswith(("ImageInput", "AudioInput", "VideoInput")) for name in types_in(path))
    return takes_media and all(kind and not kind.habits.effects for kind in kinds)


@pytest.mark.parametrize("path", [path for path in FILES if is_keyless_media(path)], ids=lambda path: path.stem)
def test_a_media_workflow_that_needs_no_model_runs_on_our_own_files(path):
    samples = {"Image": encoded(quarters()), "Audio": wav(tone()), "Video": counting(sound=tone(seconds=2))}
    given = {
        node["data"]["name"]: samples[kind]
        for node in json.loads(path.read_bytes())["graph"]["nodes"]
        if (kind := node["type"].removeprefix("nodetool.input.").removesuffix("Input")) in samples
    }
    results = [value for values in open_copy(path).run(given).outputs.values() for value in values]
    assert results
    for ref in results:
        assert sniffed(ref.to_bytes()).startswith(ref.type)
        assert ref.to_bytes() not in given.values()
