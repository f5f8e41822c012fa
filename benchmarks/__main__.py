"""`python -m benchmarks [NAME ...]` runs each benchmark in a process of its own."""

import compileall
import subprocess
import sys
from pathlib import Path

ALL = sorted({path.stem for path in Path(__file__).parent.glob("[a-z]*.py")} - {"timing"})

# As in an installed package, even where Python is told to write no bytecode.
compileall.compile_dir(Path(__file__).parent.parent / "nodetool_jupyter", quiet=1)

for name in sys.argv[1:] or ALL:
    print(f"\n{name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
