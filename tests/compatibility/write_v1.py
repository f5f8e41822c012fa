"""Writes the v1 directory. Run it with commit 9ce2539 installed: `python tests/compatibility/write_v1.py`."""

import json
import os
import shutil
import tempfile
from pathlib import Path

import keyring
import keyring.backends.fail
import scenarios

import nodetool_jupyter as nt
from nodetool_jupyter.engine import runner
from nodetool_jupyter.providers import transport
from nodetool_jupyter.providers.generation import jobs


def write_stores():
    vendors = scenarios.FakeVendors()
    transport.client_for = lambda *_, **__: vendors.client
    jobs.FIRST_POLL_SECONDS = 0.001
    runner.project_folder = lambda: Path(scenarios.PROJECT_DIRECTORY, ".nodetool")
    scenarios.save_profiles()
    cached = scenarios.build_cached_workflow().run()
    batch = scenarios.build_batch_workflow().map(scenarios.BATCH_ROWS, max_cost=7, concurrency=1)
    vendors.is_down = True
    assert scenarios.build_media_workflow().start().wait().status == "failed"

    def build_script(code, inputs, output):
        ports = {"inputs": [{"name": name, "type": "str"} for name in inputs]}
        return nt.Script.from_dict({"schemaVersion": 1, "code": code, **ports, "outputs": [output]})

    script = build_script('await output("slug", inputs.title);', ["title"], {"name": "slug", "type": "str"})
    script.save("slugify")
    script.save(code=scenarios.SCRIPT_CODE)
    build_script(scenarios.TIMELINE_CODE, [], {"name": "id", "type": "str"})()
    Path("data").mkdir()
    Path("data/note.txt").write_text("a note")
    wf = scenarios.open_saved_workflow()
    wf.grant("secret", secrets=["SHOP_TOKEN"])
    wf.close()
    return {
        "cached": {name: cached[name] for name in ("plain", "long", "label", "vectors", "vision")},
        "batch": batch["answer"].dropna().tolist(),
    }


def main():
    output_directory = Path(__file__).parent.resolve() / "v1"
    keyring.set_keyring(keyring.backends.fail.Keyring())
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        os.environ.update(NODETOOL_JUPYTER_HOME=str(Path("home").resolve()), FIXTURE_KEY="fixture-key-0123456789")
        Path("expected.json").write_text(json.dumps(write_stores(), indent=2) + "\n")
        grants = Path("home/grants.json")
        grants.write_text(grants.read_text().replace(str(Path.cwd()), scenarios.PROJECT_DIRECTORY))
        shutil.rmtree(output_directory, ignore_errors=True)
        shutil.copytree(".", output_directory, ignore=shutil.ignore_patterns("*.lock"))


if __name__ == "__main__":
    main()
