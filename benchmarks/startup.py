"""Starting up, beside `import langgraph.graph`. Each is a new process, and Python's own start is included."""

import subprocess
import sys
import time
from functools import partial

from .timing import interleaved, report


def main():
    def python(*arguments):
        return partial(subprocess.run, [sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)

    ours = {
        "import nodetool_jupyter": python("-c", "import nodetool_jupyter"),
        "nodetool-jupyter --help": python("-m", "nodetool_jupyter", "--help"),
        "import and a first run": python(
            "-c", "import nodetool_jupyter as nt; wf = nt.Workflow(); wf.add('nodetool.constant.String'); wf.run()"
        ),
    }
    seconds = interleaved(ours | {"langgraph": python("-c", "import langgraph.graph")}, 9, time.perf_counter)
    for name in ours:
        report(name, {"ours": seconds[name], "langgraph": seconds["langgraph"]}, "ms", 1000)


if __name__ == "__main__":
    main()
