"""`nodetool-jupyter lab`."""

import argparse
import os
import sys
from importlib.util import find_spec


def lab(options: argparse.Namespace) -> int:
    if find_spec("jupyterlab") is None:
        print('JupyterLab is not installed. Install this package with its "lab" extra.', file=sys.stderr)
        return 1
    from jupyterlab.labapp import main

    # Containers often have no other user. The server still binds to loopback and requires its token.
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    needs_flag = is_root and "--allow-root" not in options.rest
    main(argv=[*options.rest, *["--allow-root"] * needs_flag])  # type: ignore[no-untyped-call]
    return 0
