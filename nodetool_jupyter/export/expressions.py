"""Live values as Python expressions."""

import builtins
import datetime
import decimal
import enum
import fractions
import functools
import logging
import os
import re
import sys
import types
import typing
from collections.abc import Callable
from pathlib import Path, PurePath
from typing import Any

from ..core.masking import load_known_secrets
from ..core.secrets import LIKELY_NAME
from ..engine.caching.libraries import is_installed
from ..providers.profile import Profile
from .literals import Source, bracketed, call, literal
from .sources import NotCarriedError

type Write = Callable[[Any], str]

ATOMS = (str, bytes, int, float, complex, bool, range, types.NoneType, types.EllipsisType)

_FROZENDICT = getattr(builtins, "frozendict", None)  # New in Python 3.15.
_SECRET_VARIABLE = re.compile(r"KEY|TOKEN|SECRET|PASSW")
_MIN_SECRET_LENGTH = 8


def require_no_secret(value: Any, name: object = "") -> None:
    """`name` is the variable or dict key that holds the value. Withholding too much costs only a printed line."""
    if not isinstance(value, str | bytes):
        return
    text = value if isinstance(value, str) else value.decode(errors="replace")
    secrets = (secret for variable, secret in os.environ.items() if _SECRET_VARIABLE.search(variable))
    if (
        LIKELY_NAME.search(str(name).rpartition(".")[2])
        or text.startswith("Bearer ")
        or (len(text) >= _MIN_SECRET_LENGTH and load_known_secrets().is_found_in(text))
        or (len(text) >= _MIN_SECRET_LENGTH and any(len(s) >= _MIN_SECRET_LENGTH and s in text for s in secrets))
    ):
        raise NotCarriedError("it may be a secret")


def format_value(value: Any, write: Write) -> str:
    """Return an expression for data. `write` gives the expression for a part, such as an item or a class."""

    def format_call(function: Any, /, *arguments: Any, **keywords: Any) -> str:
        sources = {name: Source(write(argument)) for name, argument in keywords.items()}
        return call(write(function), *(Source(write(argument)) for argument in arguments), **sources)

    value_type = type(value)
    if value_type in ATOMS:
        require_no_secret(value)
        return literal(value)
    if value_type is dict:
        for key, item in value.items():
            require_no_secret(item, key if isinstance(key, str) else "")
        return bracketed("{", [f"{write(key)}: {write(item)}" for key, item in value.items()], "}")
    if value_type is list:
        return bracketed("[", [*map(write, value)], "]")
    if value_type is tuple:
        return f"({write(value[0])},)" if len(value) == 1 else bracketed("(", [*map(write, value)], ")")
    if value_type is set and value:
        return bracketed("{", sorted(map(write, value)), "}")
    if value_type in (set, frozenset):
        return format_call(value_type, *[set(value)] * bool(value))
    if value_type is _FROZENDICT:
        return format_call(value_type, dict(value))
    if value_type is object:
        return "object()"
    if value_type in (staticmethod, classmethod):
        return format_call(value_type, value.__func__)
    if value_type is property:
        return format_call(property, value.fget, value.fset, value.fdel)
    if value_type is functools.partial:
        for name, argument in value.keywords.items():
            require_no_secret(argument, name)
        return format_call(functools.partial, value.func, *value.args, **value.keywords)
    if isinstance(value, enum.Enum):
        return (
            f"{write(value_type)}[{value.name!r}]"
            if value.name in value_type.__members__
            else format_call(value_type, value.value)
        )
    if value_type in (decimal.Decimal, fractions.Fraction):
        return format_call(value_type, str(value))
    if value_type is datetime.timedelta:
        return format_call(value_type, value.days, value.seconds, value.microseconds)
    if value_type is datetime.date or (value_type is datetime.datetime and value.tzinfo in (None, datetime.UTC)):
        return f"{write(value_type)}.fromisoformat({literal(value.isoformat())})"
    if value_type is re.Pattern:
        return f"{write(re)}.compile({write(value.pattern)}, {value.flags})"
    if isinstance(value, PurePath) and value_type.__module__.startswith("pathlib"):
        return format_call(Path if isinstance(value, Path) else value_type, str(value))
    if isinstance(value, logging.Logger):
        return f"{write(logging)}.getLogger({literal(value.name)})"
    if isinstance(value, Profile):
        return f"nt.profiles[{literal(value.name)}]" if value.name else f"nt.{value!r}"
    if value_type is typing.TypeVar:
        bound = {"bound": value.__bound__} if value.__bound__ else {}
        return format_call(typing.TypeVar, value.__name__, *value.__constraints__, **bound)
    if value_type is typing.NewType:
        return format_call(typing.NewType, value.__name__, value.__supertype__)
    if value_type.__module__ in ("typing", "types", "collections.abc") and typing.get_args(value):
        return f"{write(typing.get_origin(value))}[{', '.join(map(write, typing.get_args(value)))}]"
    raise NotCarriedError(f"a {value_type.__name__} cannot be written as source")


def find_import(value: Any, default_name: str) -> tuple[str, str] | None:
    """Return the module and name under which an installed library has this very object."""
    if value is types.NoneType:
        return "types", "NoneType"
    module, name = getattr(value, "__module__", None), getattr(value, "__name__", None) or default_name
    if not isinstance(module, str) or not isinstance(name, str) or not is_installed(module):
        return None
    parts = module.split(".")
    # The shortest path to it is the public one.
    for home in (".".join(parts[:length]) for length in range(1, len(parts) + 1)):
        if getattr(sys.modules.get(home), name, None) is value:
            return home, name
    return None
