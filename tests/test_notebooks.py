"""nbval runs each example in a copy. Where one needs the reader's model, it gets a server on loopback."""

import json
import re
import shutil
import subprocess
import sys
import zlib
from dataclasses import replace

import pandas as pd
import pytest

import nodetool_jupyter as nt
from nodetool_jupyter.testing import edit

from .support import ROOT, serving


def run(name):
    shutil.copytree(ROOT / "notebooks", ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*", "*.json"))
    command = [sys.executable, "-m", "pytest", "--nbval-lax", "--nbval-current-env", "-q", f"{name}.ipynb"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def priced(model, price=1):
    return replace(model.profile, input_price=price, output_price=price)


def said(request):
    return request["messages"][-1]["content"]


@pytest.mark.parametrize("name", ["quickstart", "iterate-on-features"])
def test_those_that_need_no_model(name):
    run(name)


def test_labelling_tickets_pays_once_for_each(model):
    topics = {"charged": "billing", "crashes": "bug", "": "delivery"}
    model.otherwise = lambda request: json.dumps({"value": next(t for w, t in topics.items() if w in said(request))})
    nt.profiles.save("work", priced(model))
    run("label-tickets")
    assert pd.read_csv("labelled.csv")["topic"].value_counts().to_dict() == {"delivery": 41, "billing": 40, "bug": 39}
    assert len(model.requests) == 120


def test_comparing_prompts_gives_score_cost_and_time(model):
    def answer(request):
        a, b = map(int, re.findall(r"\d+", said(request)))
        return str(a * b) if "alone" in request["messages"][0]["content"] else f"{a * b}, I think"

    model.otherwise = answer
    for name, price in (("dear", 10), ("cheap", 1)):
        nt.profiles.save(name, priced(model, price))
    run("compare-prompts")
    scores = pd.read_csv("scores.csv")
    assert scores[scores["score"] == 1][["model", "prompt"]].values.tolist() == [["cheap", "terse"], ["dear", "terse"]]
    assert (len(scores), scores["cost"][1] / scores["cost"][0]) == (6, pytest.approx(10))


def test_asking_pdfs_embeds_only_the_changed_file_again(model):
    embedded = []

    def embed(request):
        embedded.extend(texts := json.loads(request.body)["input"])
        slots = [{zlib.crc32(word.encode()) % 256 for word in re.findall(r"\w{4,}", text)} for text in texts]
        data = [{"index": n, "embedding": [float(i in own) for i in range(256)]} for n, own in enumerate(slots)]
        return 200, {"Content-Type": "application/json"}, json.dumps({"data": data}).encode()

    model.otherwise = "An answer."
    nt.profiles.save("work", model.profile)
    with serving(embed) as url:
        nt.profiles.save("vectors", nt.Profile(model="words", endpoint=url))
        nt.profiles.set_default("vectors", "generate_embedding", model="words")
        run("ask-your-pdfs")
    assert ["28 days" in said(model.requests[0]), "second class" in said(model.requests[1])] == [True, True]
    assert [text for text in set(embedded) if embedded.count(text) > 1] == ["You may book second class on any train."]


def test_the_agent_repairs_and_wires_and_the_file_runs_headless(model):
    code = 'await output("output", "/posts/" + inputs.slug);'
    insert = {"op": "insert", "id": "slug", "type": "script:slugify", "from": "title.output", "to": "link.slug"}
    model.replies += [edit({"op": "set", "id": "link", "properties": {"code": code}}), "Done.", edit(insert), "Done."]
    nt.profiles.save("work", model.profile)
    run("script-and-agent")
    assert pd.read_csv("links.csv")["url"].tolist() == ["/posts/creme-brulee", "/posts/ten-tips-part-2"]
