"""The shape and a few rows of a notebook variable, with the user's consent."""

import sys
from types import FunctionType, ModuleType
from typing import Any

from ..core.consent import require_consent
from ..core.errors import NodetoolError
from ..core.ipython import get_shell
from ..core.masking import load_known_secrets
from ..core.secrets import LIKELY_NAME
from ..core.values import Json, is_dataframe
from ..core.wording import brief, suggest

_ROWS = 5
_MOST_COLUMNS = 60
_SHELLS_OWN = ("In", "Out", "exit", "quit", "get_ipython", "open")


def _variables() -> Json:
    shell = get_shell()
    scope = dict(shell.user_ns if shell else vars(sys.modules["__main__"]))
    return {
        name: value
        for name, value in scope.items()
        if not (name.startswith("_") or name in _SHELLS_OWN or isinstance(value, ModuleType | FunctionType | type))
    }


async def inspect_variable(name: str = "") -> Json:
    """The type, columns and first rows of a variable in the user's notebook. With no name, the list of variables."""
    what = f"see the type and first {_ROWS} rows of {brief(name)}" if name else "see the names of your variables"
    await require_consent(["variables"], f"{what}, which sends them to its model")
    variables = _variables()
    if not name:
        return {"variables": {name: type(value).__name__ for name, value in variables.items()}}
    if name not in variables:
        raise NodetoolError(f"There is no variable {name!r}. {suggest(name, variables, 'variables')}")
    if LIKELY_NAME.search(name):
        raise NodetoolError(f"{name} may be a secret, so it is not shown.")
    # A shortened value can hold a part of a key, which the mask on requests would not recognize.
    description: Json = load_known_secrets().in_json(_describe(variables[name]))
    return {"type": type(variables[name]).__name__} | description


def _describe(value: Any) -> Json:
    if is_dataframe(value):
        part = value.iloc[:_ROWS, :_MOST_COLUMNS]
        columns = {str(name): str(dtype) for name, dtype in part.dtypes.items()}
        rows = [[*map(brief, row)] for row in part.itertuples(index=False)]
        return {"shape": list(value.shape), "columns": columns, "rows": rows}
    if isinstance(value, dict):
        first = list(value.items())[:_MOST_COLUMNS]
        return {"keys": {str(k): "[hidden]" if LIKELY_NAME.search(str(k)) else brief(v) for k, v in first}}
    if isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0:
        return {"length": len(value), "rows": [brief(item) for item, _ in zip(value, range(_ROWS), strict=False)]}
    return {"value": brief(value)}
