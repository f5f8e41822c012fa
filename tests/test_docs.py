"""The manual's tables say what the code does."""

import re
import runpy
from dataclasses import fields

from nodetool_jupyter import nodes
from nodetool_jupyter.providers import catalog
from nodetool_jupyter.sandbox.globals import GLOBALS
from nodetool_jupyter.sandbox.limits import CEILINGS, MEANINGS, Limits

from .support import ROOT


def test_the_sandbox_page_lists_each_global_and_limit():
    page = (ROOT / "docs/sandbox.md").read_text()
    rows = [f"| `{usage}` | {meaning} |" for usage, meaning in GLOBALS.values()]
    rows += [f"| `{f.name}` | {f.default:,} | {CEILINGS[f.name]:,} | {MEANINGS[f.name]} |" for f in fields(Limits)]
    assert [row for row in rows if row not in page] == []


def test_each_link_leads_to_a_page_and_a_heading():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name} links to {name}"
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings], (
                page.name,
                anchor,
            )


def test_the_providers_page_lists_each_provider():
    page = (ROOT / "docs/providers.md").read_text()
    assert [id for id in (*catalog._built_in(), *catalog.NOT_BUILT) if f"`{id}`" not in page] == []


def test_the_nodes_page_names_each_type():
    page = "".join((ROOT / f"docs/{name}.md").read_text() for name in ("nodes", "media", "generation"))
    names = [kind.name.rpartition(".")[2] for family in nodes.FAMILIES for kind in family.TYPES if kind.listed]
    assert [name for name in names if not re.search(rf"[`.]{name}`", page)] == []


def test_the_node_reference_is_what_its_script_prints():
    page = runpy.run_path(ROOT / "scripts/node_reference.py")["page"]()
    assert page == (ROOT / "docs/node-reference.md").read_text(), "Generate it again, as the script says."
