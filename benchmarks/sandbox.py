"""`script.run` beside @sebastianwessel/quickjs, the library under NodeTool's sandbox. Every run is a fresh context.

python -m benchmarks.sandbox
"""

import json
import statistics
import subprocess
import time
from pathlib import Path

import nodetool_jupyter as nt
from nodetool_jupyter.core.static import static_path
from nodetool_jupyter.sandbox.pool import pool

from .timing import report

PEER = Path(__file__).with_name("sandbox_peer")
ROUNDS = 15

ROWS = [{"id": n, "name": f"customer {n}", "score": n / 7, "open": n % 2 == 0, "tags": ["a", "b"]} for n in range(5000)]
WORKLOADS = {
    "A trivial run": ("await output('out', inputs.x + 1);", 1, 20),
    "A run with the yaml pack": ("await output('out', yaml.load(inputs.x));", "a: [1, 2]\nb: {c: text}", 10),
    "10,000 emits": ("for (let i = 0; i < inputs.x; i++) await emit('out', i);", 10_000, 1),
    "5,000 rows in and out": ("await output('out', inputs.x.map((row) => ({...row, twice: row.id * 2})));", ROWS, 1),
}


def compare(peer, code, value, repeats):
    """Runs follow each other with no pause, so our work of preparing the next context counts."""
    uses_yaml = "yaml" in code
    imports = "import yaml from '@nodetool-ai/sandbox-yaml';" * uses_yaml
    ports = {"inputs": [{"name": "x"}], "outputs": [{"name": "out"}]}
    script = nt.Script.from_dict({"schemaVersion": 1, "code": imports + code, **ports})
    request = json.dumps({"code": code, "inputs": {"x": value}, "usesYaml": uses_yaml})
    ours, theirs = [], []
    for _ in range(ROUNDS + 1):
        began = time.perf_counter()
        runs = [script.run({"x": value}) for _ in range(repeats)]
        ours.append((time.perf_counter() - began) / repeats)
        answers = []
        for _ in range(repeats):
            print(request, file=peer.stdin, flush=True)
            answers.append(json.loads(peer.stdout.readline()))
        theirs.append(statistics.mean(answer["seconds"] for answer in answers))
        assert runs[0].ok, runs[0].error
        assert (runs[0].outputs, len(runs[0].streamed)) == (answers[0]["outputs"], answers[0]["emits"])
    return {"ours": statistics.median(ours[1:]), "@sebastianwessel/quickjs": statistics.median(theirs[1:])}


if __name__ == "__main__":
    subprocess.run(["npm", "install", "--silent"], cwd=PEER, check=True)
    command = ["node", PEER / "serve.mjs", static_path("packs/yaml.js")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:
        for title, workload in WORKLOADS.items():
            report(title, compare(peer, *workload), "ms", 1e3)
            time.sleep(1.5)
            print(
                f"  Idle workers, MB: {[round(worker.resident_bytes / 1e6) for worker in pool._idle if worker.alive]}"
            )
