"""Fingerprints of functions: all the user code that they can reach, as it is loaded, and the globals that it reads."""

import annotationlib
import builtins
import collections
import contextlib
import functools
import importlib
import importlib.util
import inspect
import itertools
import operator
import os
import queue
import re
import sys
import types
from collections.abc import Callable, Collection, Iterable, Iterator
from types import FunctionType, ModuleType
from typing import Any

from ...core.errors import summarize_error
from . import lru_caches
from .bytecode import Import, NameAccess, analyze_code
from .file_dependencies import Dependencies
from .fingerprint import FingerprintError, ValueDigest, digest_value, fingerprint, get_qualified_name
from .libraries import get_library_version, is_installed
from .tracing import watch_calls, watch_reader
from .tracker import track_dependencies

_MISSING = "<not defined>"
_MAX_QUERY_STRINGS = 1000
LARGE_SIZE = 200
"""A global above this size is hashed once in a run, and checked again at its end."""
_IMMUTABLE_TYPE = 1 << 8
"""The flag of built-in and extension types."""
_LAZY_IMPORT_TYPE = getattr(types, "LazyImportType", None)
_DYNAMIC_LOOKUPS = (globals, eval, exec, __import__, importlib.import_module, sys.modules)
_CONTAINER_TYPES = (list, set, dict, collections.deque, collections.Counter, collections.defaultdict)
_SINK_TYPES = (*_CONTAINER_TYPES, collections.OrderedDict, queue.Queue, queue.SimpleQueue)
_SINK_METHODS = frozenset({"append", "appendleft", "extend", "add", "insert", "update", "put"})
_CONSTANT_TYPES = (str, int, float, bytes, type(None), tuple, frozenset, os.PathLike)
_IMMUTABLE_TYPES = (str, int, float, bytes, type(None), os.PathLike, FunctionType, type, ModuleType)
_GENERATED_MEMBERS = re.compile(
    r"_abc_impl|__(dict|weakref|module|firstlineno|slotnames|signature|annotat\w+|dataclass_fields|classdictcell|classcell"
    r"|pydantic_(?!fields__)\w+)__"
)

_digest_code = functools.lru_cache(maxsize=4096)(fingerprint)


class CodeScope:
    """Fingerprints functions for one run, so that a large global is not hashed again for each call."""

    EMPTY_CACHE_DIGEST = fingerprint([])

    def __init__(self) -> None:
        self.large_values: dict[int, tuple[Any, ValueDigest]] = {}
        self.memoized: dict[Any, tuple[bytes, Dependencies]] = {}
        self._walks: dict[int, tuple[Any, CodeWalk]] = {}

    def walk(self, root: Any, arguments: Collection[Any] = ()) -> CodeWalk:
        """Fingerprint a function, or any value that refers to code. Raise `FingerprintError` if that is impossible."""
        if (earlier := self._walks.get(id(root))) and earlier[1].is_current():
            return earlier[1]
        walk = CodeWalk(self, root, arguments)
        if isinstance(root, FunctionType) and not walk.evaluates_queries:
            self._walks[id(root)] = root, walk
        return walk

    def have_large_values_changed(self) -> bool:
        """Hash again what was assumed to be constant."""
        return not are_unchanged((value, known.digest) for value, known in list(self.large_values.values()))

    def close(self) -> None:
        for wrapper in list(self.memoized):
            lru_caches.end_tracking(wrapper)


def fingerprint_version(root: Any) -> bytes:
    """Return a digest that follows edits to code and constants, and ignores mutable state. It never fails."""
    return CodeWalk(None, root).digest


def get_referenced_globals(function: Any) -> list[Any]:
    """Return the values of the globals that a function and the user functions that it calls read."""
    functions, values = [function], []
    for function in functions:
        if hasattr(function, "__wrapped__"):
            functions.append(function.__wrapped__)
        if not isinstance(function, FunctionType) or not (accesses := analyze_code(function.__code__).accesses):
            continue
        for access in () if _is_library_function(function) else accesses:
            if access.usage != "increment":
                values.append(value := _get_variable(function, access.name, resolves_imports=False))
                if isinstance(value, FunctionType) and value not in functions:
                    functions.append(value)
    return values


class CodeWalk:
    """One pass over the code that `root` can reach. With no `scope`, mutable globals count only by their types."""

    def __init__(self, scope: CodeScope | None, root: Any, arguments: Collection[Any] = ()) -> None:
        self.evaluates_queries = False
        self.paths: list[Any] = []
        """The strings and paths among the globals. Native code may open them."""
        self.memoized_reads: list[Dependencies] = []
        self.module_code: dict[str, bytes] = {}
        """The digest of each function of an importable module, which a worker process loads for itself."""
        self._scope, self._arguments = scope, arguments
        self._references: list[Any] = []
        self._indexes: dict[int, int] = {}
        self._parts: list[Any] = []
        self._mutable_values: list[tuple[Any, bytes]] = []
        self._lookups: list[tuple[Callable[[], Iterable[Any]], list[Any]]] = []
        with track_dependencies(None):
            self._add("", root, is_global=False)
            for reference in self._references:
                self._parts.append(get_qualified_name(reference))
                try:
                    self._visit(reference)
                except FingerprintError:
                    raise
                except Exception as error:
                    self._refuse(f"{get_qualified_name(reference)} cannot be inspected ({summarize_error(error)})")
        self.digest, self._arguments = fingerprint(self._parts), ()

    def is_current(self) -> bool:
        """Return whether a new walk would give the same digest, at a fraction of its cost."""
        for look_up, values in self._lookups:
            if len(current := list(look_up())) != len(values) or not all(
                map(operator.is_, current, values, strict=True)
            ):
                return False
        with track_dependencies(None) if self._mutable_values else contextlib.nullcontext():
            return are_unchanged(self._mutable_values)

    def _look_up(self, look_up: Callable[[], Iterable[Any]]) -> list[Any]:
        self._lookups.append((look_up, values := list(look_up())))
        return values

    def _get_members(self, owner: Any) -> list[tuple[str, Any]]:
        self._look_up(vars(owner).values)
        return list(vars(owner).items())

    def _add(self, description: str, value: Any, *, is_global: bool = True) -> None:
        scope = self._scope
        if is_lazy_import(value):
            value = _resolve_lazy_import(value)
        if scope and id(value) in scope.large_values:
            digest = scope.large_values[id(value)][1]
        elif scope:
            try:
                digest = digest_value(value)
            except FingerprintError as error:
                raise FingerprintError(f"{description or 'a function'} {error}") from None
            if is_global and digest.size > LARGE_SIZE:
                scope.large_values[id(value)] = value, digest
            elif not isinstance(value, _IMMUTABLE_TYPES):
                self._mutable_values.append((value, digest.digest))
        else:
            is_code = callable(value) and hasattr(value, "__qualname__")
            is_constant = not is_global or is_code or isinstance(value, (*_CONSTANT_TYPES, ModuleType))
            digest = digest_value(value if is_constant else type(value), partial=True)
        self._parts.append(digest.digest)
        for reference in digest.references:
            if (index := self._indexes.setdefault(id(reference), len(self._references))) == len(self._references):
                self._references.append(reference)
            self._parts.append(index)

    def _refuse(self, reason: str) -> None:
        if self._scope:
            raise FingerprintError(reason)

    def _visit(self, reference: Any) -> None:
        if isinstance(reference, FunctionType):
            self._visit_function(reference)
            return
        module_name = reference.__name__ if isinstance(reference, ModuleType) else reference.__module__
        version = get_library_version(module_name) if isinstance(module_name, str) else None
        if _is_native_type(reference) or (version is not None and _is_importable(reference)):
            self._parts.append(version)
        elif isinstance(reference, ModuleType):
            for name, value in self._get_members(reference):
                if not name.startswith("__") or name == "__getattr__":
                    self._parts.append(name)
                    self._add(f"{module_name}.{name}", value)
        elif isinstance(reference, type):
            self._visit_class(reference)
        else:
            self._visit_memoized(reference)

    def _visit_class(self, cls: type) -> None:
        annotations = annotationlib.get_annotations(cls, format=annotationlib.Format.FORWARDREF)
        self._add(f"the class {cls.__name__}", (type(cls), cls.__bases__, annotations), is_global=False)
        for name, member in self._get_members(cls):
            if not _GENERATED_MEMBERS.fullmatch(name):
                self._parts.append(name)
                is_method = isinstance(member, property | staticmethod | classmethod | functools.cached_property)
                self._add(f"{cls.__name__}.{name}", member, is_global=not is_method)

    def _visit_memoized(self, wrapper: Any) -> None:
        self._add("", wrapper.__wrapped__)
        if self._scope:
            if wrapper not in self._scope.memoized:
                try:
                    self._scope.memoized[wrapper] = lru_caches.begin_tracking(wrapper)
                except FingerprintError as error:
                    raise FingerprintError(f"the lru_cache of {wrapper.__name__} {error}") from None
            digest, reads = self._scope.memoized[wrapper]
            self._parts.append(digest)
            self.memoized_reads.append(reads)

    def _visit_function(self, function: FunctionType) -> None:
        name, attributes = function.__qualname__, vars(function)
        if not _is_library_function(function):
            self._visit_user_function(function)
            return
        self._parts.append(get_library_version(function.__globals__["__name__"]))
        if self._scope:
            watch_reader(function)
        if "dispatch" in attributes and "registry" in attributes:  # functools.singledispatch
            self._add(name, attributes["registry"], is_global=False)
        elif not (is_installed(function.__module__) and _is_importable(function)):
            # A library's decorator or factory: its closure has the user's function and the settings.
            closure = [_get_variable(function, variable) for variable in function.__code__.co_freevars]
            for value in (attributes.get("__wrapped__"), *closure, *(function.__defaults__ or ())):
                self._add(f"the decorator or factory of {name}", value)

    def _visit_user_function(self, function: FunctionType) -> None:
        name, code = function.__qualname__, function.__code__
        analysis, start = analyze_code(code), len(self._parts)
        if self._scope and not watch_calls(code):
            self._refuse("other tools have taken every free id of sys.monitoring, so file access cannot be observed")
        self._parts.append(_digest_code(code))
        attributes = {key: value for key, value in self._get_members(function) if not key.startswith("__nodetool")}
        for value in (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values(), *attributes.values()):
            self._add(f"a default or attribute of {name}", value)
        module_parts = self._parts[start : start + 1]
        for variable, value in self._read_globals(function):
            if any(value is lookup for lookup in _DYNAMIC_LOOKUPS):
                self._refuse(f"{name} uses {variable}, so the code that it reaches is not known")
                continue
            self._add(f"{variable!r}, which {name} reads,", value)
            if isinstance(value, str | os.PathLike):
                self.paths.append(value)
            module_parts += [value] * isinstance(value, str | int | float)
        if "__subclasses__" in analysis.attribute_names:
            self._refuse(f"{name} uses __subclasses__, so the code that it reaches is not known")
        for statement in analysis.imports:
            self._visit_import(function, statement)
        if function.__module__ != "__main__" and _is_importable(function):
            self.module_code[get_qualified_name(function)] = fingerprint(module_parts)

    def _read_globals(self, function: FunctionType) -> Iterator[tuple[str, Any]]:
        analysis = analyze_code(function.__code__)
        strings = [*analysis.strings, *(_find_query_strings(self._arguments) if analysis.evaluates_queries else ())]
        for access in analysis.accesses:
            for value in self._look_up(functools.partial(_resolve_access, function, access)):
                strings += _find_query_strings([value]) if analysis.evaluates_queries else ()
                if self._scope and access.usage == "read" and not watch_reader(_get_library_member(value, access)):
                    self._refuse(f"{function.__qualname__} passes on a native function, whose files cannot be seen")
                yield access.name, value
        for name, extension in _find_pandas_extensions(analysis.attribute_names):
            yield name, extension
        if analysis.evaluates_queries:
            self.evaluates_queries = True
            for name in sorted({name for text in strings for name in re.findall(r"@(\w+)", text)}):
                yield name, _get_variable(function, name)

    def _visit_import(self, function: FunctionType, statement: Import) -> None:
        try:
            package = function.__globals__.get("__package__")
            name = importlib.util.resolve_name("." * statement.level + statement.module, package)
            if (version := get_library_version(name)) is not None:
                self._parts.append(version)
                if name == "importlib" or (name, statement.names) == ("sys", ("modules",)):
                    self._refuse(f"{function.__qualname__} imports {name}, so the code that it reaches is not known")
                return
            # The module that the call would get: the loaded one, whatever its file contains now.
            module = __import__(name, fromlist=statement.names)
            values = self._look_up(lambda: [getattr(module, member) for member in statement.names] or [module])
        except FingerprintError:
            raise
        except Exception:  # The call fails in the same way, unless it never executes this import.
            values = [_MISSING]
            self._look_up(lambda: [sys.modules.get(statement.module)])
        for value in values:
            self._add(f"{statement.module!r}, which {function.__qualname__} imports,", value)


def are_unchanged(values: Iterable[tuple[Any, bytes]]) -> bool:
    try:
        return all(fingerprint(value) == digest for value, digest in values)
    except FingerprintError:
        return False


def _is_library_function(function: FunctionType) -> bool:
    return is_installed(function.__globals__.get("__name__"))


def _is_native_type(reference: Any) -> bool:
    return isinstance(reference, type) and bool(reference.__flags__ & _IMMUTABLE_TYPE)


def _is_importable(reference: Any) -> bool:
    """Return False for what a factory made, such as `make_dataclass`, which its name does not identify."""
    if isinstance(reference, ModuleType) or _is_native_type(reference):
        return True
    name = reference.__qualname__
    return "<" not in name and hasattr(sys.modules.get(reference.__module__), name.partition(".")[0])


def is_lazy_import(value: Any) -> bool:
    return type(value) is _LAZY_IMPORT_TYPE


def _resolve_lazy_import(value: Any) -> Any:
    with contextlib.suppress(Exception):
        return value.resolve()
    return _MISSING


def _get_variable(function: FunctionType, name: str, *, resolves_imports: bool = True) -> Any:
    if name in (free_names := function.__code__.co_freevars):
        try:
            return (function.__closure__ or ())[free_names.index(name)].cell_contents
        except ValueError:
            return _MISSING
    value = function.__globals__.get(name, vars(builtins).get(name, _MISSING))
    return _resolve_lazy_import(value) if resolves_imports and is_lazy_import(value) else value


def _resolve_access(function: FunctionType, access: NameAccess) -> list[Any]:
    """Return the value that the access can read, or nothing if it provably only writes, as to a counter or a log."""
    value, attributes = _get_variable(function, access.name), access.attributes
    while attributes and isinstance(value, ModuleType):
        member = vars(value).get(attributes[0], _MISSING)
        if any(member is lookup for lookup in _DYNAMIC_LOOKUPS):
            return [member]
        if member is _MISSING or is_installed(value.__name__):
            return [value]
        value = _resolve_lazy_import(member) if is_lazy_import(member) else member
        attributes = attributes[1:]
    if access.usage == "read_item" and not attributes and type(value) is dict:
        return [value.get(access.key, _MISSING)]
    return [] if _is_write_only(value, attributes, access) else [value]


def _is_write_only(value: Any, attributes: tuple[str, ...], access: NameAccess) -> bool:
    is_sink_call = bool(attributes) and attributes[-1] in _SINK_METHODS
    if not is_sink_call and access.usage in ("read", "call", "read_item"):
        return False
    for attribute in attributes[:-1] if is_sink_call else attributes:
        value = inspect.getattr_static(value, attribute, None)
    if is_sink_call:
        return type(value) in _SINK_TYPES
    if access.usage == "store_attribute":
        has_setter = hasattr(inspect.getattr_static(type(value), access.key, None), "fset")
        return not (has_setter or isinstance(type(value).__setattr__, FunctionType))
    return type(value) in (_SINK_TYPES if access.usage == "store_item" else (int, float, str, list))


def _get_library_member(value: Any, access: NameAccess) -> Any:
    for attribute in access.attributes:
        value = vars(value).get(attribute) if isinstance(value, ModuleType) else None
    return value if inspect.isroutine(value) else None


def _find_pandas_extensions(names: frozenset[str]) -> Iterator[tuple[str, Any]]:
    """Yield the accessors and methods that user code has added to pandas, which no global leads to."""
    pandas = sys.modules.get("pandas")
    for class_name in ("DataFrame", "Series", "Index") if pandas and names else ():
        members = getattr(getattr(pandas, class_name, None), "__dict__", {})
        for name in sorted(names & members.keys()):
            member = getattr(members[name], "_accessor", members[name])
            if isinstance(member, FunctionType | type) and not is_installed(member.__module__):
                yield name, member


def _find_query_strings(values: Iterable[Any], depth: int = 2) -> list[str]:
    """Return the strings that may name a variable for pandas, also inside containers."""
    strings = []
    for value in itertools.islice(values, _MAX_QUERY_STRINGS):
        if isinstance(value, str):
            strings += [value] * ("@" in value)
        elif depth and isinstance(value, list | tuple | set | dict):
            strings += _find_query_strings(dict.values(value) if isinstance(value, dict) else value, depth - 1)
    return strings
