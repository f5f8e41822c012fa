"""The user's Python functions as node types."""

import inspect
import numbers
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypedDict, Unpack, overload

from ..core.errors import EditError
from ..engine.options import MAX_CONCURRENCY
from ..engine.plan import call_style
from ..graph.document import Graph
from ..graph.nodetypes import Habits, NodeType
from ..graph.registry import PYTHON_PREFIX, registry
from .signatures import type_of_function

_OPTIONS_ATTRIBUTE = "__nodetool_options__"


class NodeOptions(TypedDict, total=False):
    name: str | None
    cache: bool
    ttl: float | None
    idempotent: bool
    concurrency: int | None


@overload
def node[F: Callable[..., Any]](function: F, /, **options: Unpack[NodeOptions]) -> F: ...
@overload
def node[F: Callable[..., Any]](**options: Unpack[NodeOptions]) -> Callable[[F], F]: ...
def node[F: Callable[..., Any]](
    function: F | None = None,
    /,
    *,
    name: str | None = None,
    cache: bool = False,
    ttl: float | None = None,
    idempotent: bool = True,
    concurrency: int | None = None,
) -> F | Callable[[F], F]:
    """Make a function a node type, saved as `python.<name>`. It stays an ordinary function.

    Parameters are inputs, typed by their hints. A generator sends a stream. Returning a `TypedDict` or a
    `NamedTuple` gives an output for each field. Defining it again updates every graph that uses it.

        @nt.node
        def shout(text: str, marks: int = 1) -> str:
            return text.upper() + "!" * marks

    With `cache`, equal inputs return the stored result, in later kernels too, for `ttl` seconds if that is given.
    `idempotent=False` marks a side effect: a resume or a retry never repeats a finished call. `concurrency` is the
    maximum number of items or rows that it works on at once.
    """
    if ttl is not None and not (cache and isinstance(ttl, numbers.Real) and ttl > 0):
        raise EditError(f"ttl requires cache=True and a number of seconds above 0. Got {ttl=}, {cache=}.")
    if concurrency is not None and concurrency not in range(1, MAX_CONCURRENCY + 1):
        raise EditError(f"concurrency is a whole number from 1 to {MAX_CONCURRENCY:,}, not {concurrency!r}.")
    values = {"name": name, "cache": cache, "ttl": ttl, "concurrency": concurrency}
    options = {key: value for key, value in values.items() if value} | ({} if idempotent else {"idempotent": False})

    def register(function: F) -> F:
        registry.register(node_type_of(function, options))
        if options and hasattr(function, "__dict__") and not inspect.ismethod(function):
            setattr(function, _OPTIONS_ATTRIBUTE, options)
        return function

    return register if function is None else register(function)


def options_of(function: Any) -> dict[str, Any]:
    """What `nt.node` was given for it."""
    return dict(getattr(function, _OPTIONS_ATTRIBUTE, {}))


def node_type_of(
    function: Callable[..., Any], options: dict[str, Any] | None = None, prefix: str = PYTHON_PREFIX
) -> NodeType:
    """The function's type: the registered one if it is this very function, else a new one."""
    if not callable(function):
        raise EditError(f"A node is made from a function, and {function!r} is not one.")
    chosen = options or options_of(function)
    name = chosen.get("name") or getattr(function, "__name__", "")
    if not name or not name.isidentifier():
        raise EditError('A node is saved by name, and this function has none. Use nt.node(function, name="...").')
    known = registry.get(prefix + name)
    if known and known.function == function and not options:
        return known
    kind = type_of_function(function, prefix + name, name, own_defaults=True, category="Your functions")
    # A stream is sent and read as it goes, so such a function takes one item at a time, in this process.
    streams = call_style(function)[1] or any(
        p.stream or p.gathers for p in (*kind.inputs.values(), *kind.outputs.values())
    )
    if not chosen.get("idempotent", True) and any(port.gathers for port in kind.inputs.values()):
        raise EditError(f"{name}: idempotent=False cannot compare an Iterator. Take a list from a Collect node.")
    habits = Habits(
        effects=frozenset({"python"}),
        cache="always" if chosen.get("cache") else "never",
        ttl=chosen.get("ttl"),
        is_idempotent=chosen.get("idempotent", True),
        concurrency=1 if streams else chosen.get("concurrency"),
        remote=None if streams else function,
    )
    return replace(kind, habits=habits)


class FunctionsInUse:
    """Types go by name, so a second function of one name would silently take over the first one's nodes."""

    def __init__(self) -> None:
        self._nodes: dict[str, dict[str, None]] = {}

    def register(self, function: Callable[..., Any], id: str | None, graph: Graph) -> str:
        """Register a function that is about to become the node `id`, and give its type's name."""
        kind = node_type_of(function)
        known = registry.get(kind.name)
        if known is kind:
            return kind.name
        users = (other for other in self._nodes.get(kind.name, ()) if other != id and other in graph.nodes)
        if known and _would_shadow(function, known.function) and (user := next(users, None)):
            raise EditError(
                f"The node {user!r} uses another function named {kind.title!r}. "
                'Give this one a name of its own with nt.node(function, name="...").'
            )
        registry.register(kind)
        return kind.name

    def note(self, type_name: str, id: str) -> None:
        self._nodes.setdefault(type_name, {})[id] = None


def _would_shadow(function: Any, earlier: Any) -> bool:
    """Whether two functions of one name are different functions, as opposed to two versions of one."""
    if getattr(function, "__module__", None) != getattr(earlier, "__module__", None):
        return True
    if inspect.ismethod(function) and inspect.ismethod(earlier):
        return function.__func__ is earlier.__func__ and function.__self__ is not earlier.__self__
    # The same code with other captured values comes from a factory or a loop.
    function, earlier = inspect.unwrap(function), inspect.unwrap(earlier)
    same_code = getattr(function, "__code__", 0) is getattr(earlier, "__code__", 1)
    return same_code and list(map(id, _captured(function))) != list(map(id, _captured(earlier)))


def _captured(function: Any) -> list[Any]:
    closure = inspect.getclosurevars(function).nonlocals
    return [*closure.values(), *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
