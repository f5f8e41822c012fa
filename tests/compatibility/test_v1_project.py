from pathlib import Path

import nodetool_jupyter as nt

from . import scenarios


def test_workflow_runs_with_its_grants_and_is_not_rewritten(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "shop-token-42")
    content = Path("shop.workflow.json").read_bytes()
    wf = nt.Workflow.open("shop.workflow.json")
    assert dict(wf.run()) == {"read": "a note", "secret": 13, "slug": "a b"}
    scenarios.open_saved_workflow().close()
    assert Path("shop.workflow.json").read_bytes() == content


def test_script_keeps_every_version():
    assert nt.jsscripts["slugify"](title="A B") == {"slug": "a b"}
    assert nt.jsscripts.get("slugify", 1)(title="A B") == {"slug": "A B"}


def test_timeline_renders():
    assert nt.timelines["Intro"].frame(0).to_pil().convert("RGB").getpixel((5, 5)) == (255, 0, 0)


def test_profiles_and_defaults_are_read():
    assert (nt.profiles["work"], nt.profiles.default()) == (scenarios.CHAT, scenarios.CHAT)


def test_asset_is_read_by_its_id():
    (path,) = Path(".nodetool/assets/v1").glob("*/*.png")
    assert nt.ImageRef({"type": "image", "asset_id": path.stem}).to_bytes() == scenarios.PNG
