"""A grant is bound to its own workflow."""

import json
import os
import shutil
from pathlib import Path

import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.core.grants import hash_subject

from .media_support import RED, flat
from .support import CODE, STRING, document, node, script, write
from .test_canvas_model import Browser

READ_TEXT = "notebook.files.ReadText"
READ_SECRET = "await output('out', (await getSecret('TOKEN')).length)"
EXPECTED = {"read": "private", "code": 5}


@pytest.fixture(autouse=True)
def private_data(isolated, monkeypatch):
    monkeypatch.setenv("TOKEN", "token")
    Path("private.txt").write_text("private")


def add_granted_nodes(wf):
    wf.add(READ_TEXT, "read", path="private.txt")
    wf.add(CODE, "code", code=READ_SECRET, secrets=["TOKEN"])
    wf.grant("code", secrets="TOKEN")
    return wf


def write_lookalike(path):
    nodes = [node("read", READ_TEXT, path="private.txt"), node("code", CODE, code=READ_SECRET, secrets=["TOKEN"])]
    return write(path, document(nodes))


def get_outputs(wf):
    """Run each node alone, so that one refusal does not cancel the other node."""
    return {name: value for id in wf.nodes for name, value in dict(wf.start(until=id).wait()).items()}


def reopen(wf):
    wf.close()
    return nt.Workflow.open(wf.path)


@pytest.mark.parametrize("has_file", [True, False])
def test_other_workflow_with_equal_nodes_gets_nothing(has_file):
    wf = add_granted_nodes(nt.Workflow.open("mine.json", create=True) if has_file else nt.Workflow())
    assert get_outputs(wf) == EXPECTED
    assert get_outputs(nt.Workflow.open(write_lookalike("downloaded.json"))) == {}
    assert get_outputs(nt.Workflow.from_dict(wf.to_dict())) == {}


def test_typed_media_is_not_shared(wf):
    flat(RED).save("photo.png")
    wf.add("nodetool.constant.List", "paths", value=["photo.png"])
    wf.add("nodetool.control.ForEach", "each", input_list=wf.nodes["paths"])
    wf.add(count_pixels, "count", image=wf.nodes["each"]["output"])
    assert wf.start().wait().status == "completed"
    wf.add("nodetool.output.Output", "out", value=wf.nodes["count"])
    (outer := nt.Workflow()).add(downloaded := nt.Workflow.from_dict(wf.to_dict()), "inner")
    for other in (downloaded, outer):
        assert "outside the workspace" in other.start().wait().error


def count_pixels(image: nt.ImageRef) -> int:
    return image.to_pil().width


def test_saving_keeps_grants_for_the_file_and_its_copy(wf):
    add_granted_nodes(wf).save("mine.json")
    wf.save("copy.json")
    assert get_outputs(wf) == get_outputs(reopen(wf)) == get_outputs(nt.Workflow.open("copy.json")) == EXPECTED
    nt.Workflow.open("mine.json").revoke("code")
    assert get_outputs(nt.Workflow.open("mine.json")) == {"read": "private"}


def test_saving_over_a_file_does_not_inherit_its_grants():
    add_granted_nodes(nt.Workflow.open("mine.json", create=True)).close()
    nt.Workflow.open(write_lookalike("downloaded.json")).save("mine.json")
    assert get_outputs(nt.Workflow.open("mine.json")) == {}


def test_draft_keeps_a_path_typed_on_the_canvas(wf):
    wf.add(READ_TEXT, "read")
    Browser(wf.editor).request("set", node="read", name="path", text="private.txt")
    wf.close()
    assert get_outputs(nt.Workflow.open(nt.Workflow.drafts()[0])) == {"read": "private"}


@pytest.mark.parametrize("is_stored", [True, False])
def test_script_grant_reaches_nodes_made_from_it_and_no_equal_code(is_stored):
    reader = script(READ_SECRET, secrets=["TOKEN"])
    wf = nt.Workflow.open("mine.json", create=True)
    wf.add(reader.save() if is_stored else reader, "code")
    reader.grant(secrets="TOKEN")
    wf = reopen(wf)
    assert get_outputs(wf) == {"code": 5}
    assert get_outputs(nt.Workflow.open(write_lookalike("downloaded.json"))) == {}
    wf.detach_script("code")
    assert get_outputs(wf) == {"code": 5}
    wf.revoke("code")
    assert get_outputs(wf) == {}


def test_node_grant_does_not_reach_a_script_with_equal_code(wf):
    add_granted_nodes(wf)
    assert "not granted" in script(READ_SECRET, secrets=["TOKEN"]).run().error


def test_edge_into_a_media_port_grants_no_path():
    flat(RED).save("image", "PNG")
    wf = nt.Workflow.open("mine.json", create=True)
    wf.add(count_pixels, "count", image=wf.add(get_image, "image"))
    wf.set("count", image=wf.nodes["image"])
    assert not Path("home/grants.json").exists()


def get_image() -> nt.ImageRef:
    return nt.ImageRef.of(flat(RED))


def write_version_1_grants(modified):
    records = {
        hash_subject(READ_SECRET): {"secrets": ["TOKEN"]},
        hash_subject(json.dumps([READ_TEXT, "read", None])): {"folders": [str(Path("private.txt").resolve())]},
    }
    Path("home").mkdir()
    os.utime(write("home/grants.json", {"version": 1, "projects": {str(Path.cwd()): records}}), (modified, modified))


def test_version_1_grant_goes_to_the_only_file_that_has_its_node():
    write_version_1_grants(modified=1000)
    Path("flows").mkdir()
    write_lookalike("flows/mine.json")
    nt.Workflow.open(write("other.json", document([node("text", STRING)])))
    shutil.copy("flows/mine.json", "downloaded.json")
    os.utime("downloaded.json", (1, 1))
    assert get_outputs(nt.Workflow.open("downloaded.json")) == {}
    assert get_outputs(nt.Workflow.open("flows/mine.json")) == EXPECTED
    assert json.loads(Path("home/grants.json").read_text())["version"] == 2


def test_version_1_grant_skips_a_file_that_is_newer_than_it():
    write_version_1_grants(modified=1000)
    os.utime(write_lookalike("mine.json"), (500, 500))
    script("await output('out', 1)").grant(local_network=True)  # It rewrites grants.json.
    assert get_outputs(nt.Workflow.open(write_lookalike("downloaded.json"))) == {}
    assert get_outputs(nt.Workflow.open("mine.json")) == EXPECTED
    assert script(READ_SECRET, secrets=["TOKEN"])() == {"out": 5}


def nest(outer, id, inner):
    for name in EXPECTED:
        inner.add("nodetool.output.Output", f"{name}_output", name=name, value=inner.nodes[name])
    outer.add(inner, id)
    return outer


def get_status(wf, id):
    return wf.start(until=id).wait().status


def test_nested_workflow_brings_its_grants_and_follows_a_revocation(wf):
    outer = nest(nt.Workflow.open("outer.json", create=True), "inner", add_granted_nodes(wf))
    assert get_status(reopen(outer), "inner") == "completed"
    assert get_status(nt.Workflow.from_dict(outer.to_dict()), "inner") == "failed"
    wf.revoke("code")
    assert get_status(outer, "inner") == "failed"


def test_nested_file_gets_nothing_from_the_workflow_around_it(wf):
    nest(add_granted_nodes(wf), "inner", nt.Workflow.open(write_lookalike("downloaded.json")))
    assert get_status(wf, "inner") == "failed"
    wf.grant("inner", secrets="TOKEN", folders=".")
    assert get_status(wf, "inner") == "completed"


def test_revoke_after_a_directory_change_ends_the_grant(tmp_path, monkeypatch):
    wf = add_granted_nodes(nt.Workflow.open("mine.json", create=True))
    assert get_outputs(wf) == EXPECTED
    (tmp_path / "other").mkdir()
    with monkeypatch.context() as patch:
        patch.chdir(tmp_path / "other")
        wf.revoke("code")
    assert get_outputs(wf) == {"read": "private"}
