"""The QuickJS binding."""

from typing import Any

from ..core.errors import ScriptError


def quickjs_module() -> Any:
    import _quickjs

    # The abandoned `quickjs` package installs under the same name, and wins.
    if not hasattr(_quickjs.Context, "compile"):
        raise ScriptError(
            "The old `quickjs` package hides `quickjs-ng`. "
            "Run: pip uninstall -y quickjs && pip install --force-reinstall quickjs-ng"
        )
    return _quickjs
