"""Access to the running IPython shell, without importing IPython."""

import sys
from typing import Any


def get_shell() -> Any:
    """Return the `InteractiveShell` of this process, or None if there is none."""
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
