"""The sandbox against Node: each pack against its npm library, and the globals that the prelude supplies."""

import json
import os
import random
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

from ..support import ROOT, script

HARNESS = Path(__file__).with_name("harness.js").read_text(encoding="utf-8")
CASES = tomllib.loads(Path(__file__).with_name("cases.toml").read_text(encoding="utf-8"))

pytestmark = pytest.mark.skipif(
    not (shutil.which("node") and (ROOT / "js/node_modules").exists()), reason="needs Node and `npm ci` in js/"
)


def assert_same_results(code, sandbox_setup="", node_setup=""):
    program = f"(async () => {{ {node_setup}\n{HARNESS}\n{code}\nconsole.log(JSON.stringify(results)) }})()"
    process = subprocess.run(
        ["node", "-"],
        input=program.encode(),
        cwd=ROOT / "js",
        env=os.environ | {"TZ": "UTC"},
        capture_output=True,
        timeout=60,
    )
    assert process.returncode == 0, process.stderr.decode()
    expected = json.loads(process.stdout)
    actual = script(f"{sandbox_setup}\n{HARNESS}\n{code}\nawait output('out', results)")()["out"]
    assert any(not result.startswith("throws") for result in expected.values())
    differences = {
        label: (actual.get(label), result) for label, result in expected.items() if actual.get(label) != result
    }
    assert differences == {}


@pytest.mark.parametrize("name", CASES)
def test_pack_matches_its_library(name):
    case = CASES[name]
    node_setup = f"const library = require('{case['library']}'), lib = {case.get('adapter', 'library')};"
    assert_same_results(case["code"], f"import * as lib from '@nodetool-ai/sandbox-{name}';", node_setup)


def test_every_pack_of_an_npm_library_has_cases():
    packs = tomllib.loads((ROOT / "nodetool_jupyter/sandbox/packs.toml").read_text(encoding="utf-8"))
    libraries = json.loads((ROOT / "js/package.json").read_bytes())["dependencies"]
    assert CASES.keys() == {name for name, pack in packs.items() if pack["summary"].partition(":")[0] in libraries}


def test_date_methods_match():
    assert_same_results("""
        const names = Object.getOwnPropertyNames(Date.prototype);
        const argumentLists = [[], [NaN], [Infinity], ["x"], [null], [1.9], [1e20], [1, NaN], [1, 1, undefined]];
        for (const timestamp of [1704420245006, NaN]) {
          for (const name of names.filter((name) => name.startsWith("set"))) {
            await recordEach(`${name} ${timestamp}`, argumentLists, (list) => {
              const date = new Date(timestamp);
              return [date[name](...list), date];
            });
          }
          for (const name of names.filter((name) => /^get|^to(?!Temporal)/.test(name))) {
            await record(`${name} ${timestamp}`, () => new Date(timestamp)[name]());
          }
        }
        await recordEach("new", [...argumentLists, [2024, 0, 31], [new Date(5)], [["0000-00-00"]]], (list) =>
          list.length ? new Date(...list) : typeof Date());
        class Subclass extends Date {}
        await record("identity", () => [
          new Date(0).constructor === Date, new Subclass("Jan 32 2024"), new Subclass(0) instanceof Subclass, Date.name,
        ]);
    """)


def generate_date_text(rng):
    numbers = ["0", "00", "1", "05", "12", "13", "31", "32", "50", "100", "2024", "0000", "20240131"]
    a, b, c = rng.choices(numbers, k=3)
    month, separator = rng.choice(["Jan", "February", "dec"]), rng.choice("-/. ")
    dates = [separator.join((a, b, c)), f"2024-{a}-{b}", f"{month} {a}, {b}", f"{a}-{month}-{b}", "2024-01-31", a]
    times = ["10:00", "23:59:05.123456", "10:00:05.500", "24:00", "25:00", "10:60", "12:30 AM", "13:00 PM", "10"]
    zones = ["", "", "Z", "z", " UTC", "+02:00", "-0530", "+02", " EST", " CET", " GMT+0100 (CET)", " foo"]
    time = rng.choice(["T", " ", ", "]) + rng.choice(times) + rng.choice(zones)
    return rng.choice(["", "", "", "", "Wed, ", "Q1 ", " ", "-"]) + rng.choice(dates) + rng.choice(["", time])


def test_date_parsing_matches():
    rng = random.Random(0)
    texts = ["", "N/A", "-", "0000-00-00", "2024-00-10", "Jan 32 2024", *(generate_date_text(rng) for _ in range(2000))]
    assert_same_results(
        f"await recordEach('parse', {json.dumps(texts)}, (text) => [new Date(text), Date.parse(text)]);"
    )


def test_url_matches():
    assert_same_results("""
        const texts = ["https://É.example:443/a/../b c?q=é#x y", "//b.example", "?a=1", "http://[::1", "http://", ""];
        await recordEach("URL", texts, (text) => new URL(text, "https://a.example/x/y").href);
        await recordEach("URLSearchParams", ["a=1&a=%E5%90%8D+x", "%zz=%", "?&=", ""], (text) => {
          const parameters = new URLSearchParams(text);
          return [[...parameters], String(parameters)];
        });
    """)
