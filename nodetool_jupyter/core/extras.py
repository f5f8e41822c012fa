"""Libraries that come with an extra."""

from importlib import import_module
from typing import Any

from .errors import NodetoolError


def require(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        library = module.partition(".")[0]
        if not (isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}.")):
            raise NodetoolError(f"{library} is installed, but does not load: {error}") from error
        raise NodetoolError(f'This needs {library}. Install it with: pip install "nodetool-jupyter[{extra}]"') from None
