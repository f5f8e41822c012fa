"""The source text of live functions, classes and type aliases."""

import __future__

import ast
import contextlib
import dis
import functools
import inspect
import sys
import textwrap
import warnings
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple, TypeGuard

from ..engine.caching.libraries import is_installed

type FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

# These differ between a module that is compiled whole and a notebook cell, which is compiled by statement.
_IGNORED_OPERATIONS = ("PUSH_NULL", "NOP", "EXTENDED_ARG")


class NotCarriedError(Exception):
    """A value cannot be written as source. The message is the reason."""


class Snippet(NamedTuple):
    """One definition without indentation. The positions in `node` refer to `text`."""

    text: str
    node: Any


def is_user_function(value: Any) -> TypeGuard[FunctionType]:
    # `functools.wraps` overwrites `__module__`, and leaves the globals.
    return type(value) is FunctionType and not is_installed(value.__globals__.get("__name__"))


def is_user_class(value: Any) -> TypeGuard[type]:
    return isinstance(value, type) and not is_installed(value.__module__)


def get_wrapper_chain(value: Any) -> list[Any]:
    """Return `value` and what it wraps, outermost first, without calling a `__getattr__`."""
    chain = [value]
    while (inner := inspect.getattr_static(chain[-1], "__wrapped__", None)) is not None and callable(inner):
        if any(inner is outer for outer in chain):
            break
        chain.append(inner)
    return chain


def walk_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from walk_code(constant)


def find_function(function: FunctionType) -> Snippet:
    """Return the `def`, `lambda` or `type` statement that the function's code was compiled from."""
    code, text = function.__code__, _read_source(function)
    for node in _index_definitions(text).get((code.co_name, code.co_firstlineno), ()):
        if isinstance(node, ast.Lambda):  # A line can have several.
            body, siblings = node.body, _index_definitions(text)[code.co_name, code.co_firstlineno]
            span = body.lineno, body.end_lineno, body.col_offset, body.end_col_offset
            if len(siblings) > 1 and span not in code.co_positions():
                continue
        if not isinstance(node, ast.ClassDef):
            return _extract(text, node)
    raise NotCarriedError("its source is not available")


def matches_source(function: FunctionType) -> bool:
    """Return whether the source on disk still compiles to the code that is loaded."""
    code = function.__code__
    compiled = _compile(_read_source(function), code.co_flags & __future__.annotations.compiler_flag)
    candidates = (other for other in compiled if other.co_firstlineno == code.co_firstlineno)
    return any(other == code or _normalize(other) == _normalize(code) for other in candidates)


def find_class(cls: type, methods: Iterable[FunctionType]) -> Snippet:
    for text in get_module_sources(sys.modules.get(cls.__module__), *methods):
        for node in _index_definitions(text).get((cls.__name__, vars(cls).get("__firstlineno__")), ()):
            if isinstance(node, ast.ClassDef):
                return _extract(text, node)
    raise NotCarriedError("its source is not available")


def get_module_sources(module: ModuleType | None, *functions: FunctionType) -> list[str]:
    """Return the files of the functions, then the module's file or the notebook's cells, latest first."""
    cells = vars(module).get("In") if module and module.__name__ == "__main__" else None
    return [*map(_read_source, functions), *(reversed(cells) if isinstance(cells, list) else [_read_source(module)])]


@functools.lru_cache(maxsize=64)
def parse_source(text: str) -> ast.Module:
    with contextlib.suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        return ast.parse(text)
    return ast.Module([], [])


def replace_spans(text: str, replacements: Iterable[tuple[Any, str]]) -> str:
    """Replace the text of each node, which keeps the comments and formatting around it."""
    content = text.encode()  # Column offsets count bytes.
    starts = [0]
    for line in content.splitlines(keepends=True):
        starts.append(starts[-1] + len(line))
    for node, new in sorted(replacements, key=lambda pair: (pair[0].lineno, pair[0].col_offset), reverse=True):
        start, end = starts[node.lineno - 1] + node.col_offset, starts[node.end_lineno - 1] + node.end_col_offset
        content = content[:start] + new.encode() + content[end:]
    return content.decode()


def _read_source(value: Any) -> str:
    try:
        return "".join(inspect.findsource(value)[0])
    except OSError, TypeError:
        return ""


def _get_first_line(node: Any) -> int:
    return int(min(part.lineno for part in (node, *getattr(node, "decorator_list", ()))))


@functools.lru_cache(maxsize=64)
def _index_definitions(text: str) -> dict[tuple[str, Any], list[Any]]:
    """Index the definitions by name and first line, which is how code objects and classes identify them."""
    index: dict[tuple[str, Any], list[Any]] = {}
    for node in ast.walk(parse_source(text)):
        match node:
            case (
                ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name) | ast.TypeAlias(ast.Name(name))
            ):
                index.setdefault((name, _get_first_line(node)), []).append(node)
            case ast.Lambda():
                index.setdefault(("<lambda>", node.lineno), []).append(node)
    return index


def _extract(text: str, node: Any) -> Snippet:
    source = ast.unparse(node)
    if not isinstance(node, ast.Lambda | ast.TypeAlias):
        dedented = textwrap.dedent("\n".join(text.split("\n")[_get_first_line(node) - 1 : node.end_lineno])).rstrip()
        # Dedenting also changes string literals that span lines.
        if [*map(_dump_without_docstrings, parse_source(dedented).body)] == [_dump_without_docstrings(node)]:
            source = dedented
    with warnings.catch_warnings(action="ignore"):
        statement = ast.parse(source).body[0]
    return Snippet(source, statement.value if isinstance(statement, ast.Expr) else statement)


def _dump_without_docstrings(node: Any) -> list[str]:
    if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return [ast.dump(node)]
    statements = node.body[ast.get_docstring(node) is not None :]
    header = [ast.dump(part) for part in ast.iter_child_nodes(node) if part not in node.body]
    return header + [line for statement in statements for line in _dump_without_docstrings(statement)]


@functools.lru_cache(maxsize=64)
def _compile(text: str, flags: int) -> list[CodeType]:
    with contextlib.suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        return [*walk_code(compile(text, "<source>", "exec", flags, dont_inherit=True))]
    return []


def _normalize(code: CodeType) -> list[object]:
    operations: list[object] = [code.co_varnames]
    for instruction in dis.get_instructions(code):
        argument = None if instruction.opcode in dis.hasjump else instruction.argval
        if instruction.opname not in _IGNORED_OPERATIONS:
            argument = _normalize(argument) if isinstance(argument, CodeType) else (type(argument), argument)
            operations.append((instruction.opname.replace("_BORROW", ""), argument))
    return operations
