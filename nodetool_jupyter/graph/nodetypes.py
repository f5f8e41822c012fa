"""Node types and their ports."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from ..core.types import ANY, DataType
from .document import Node

Role = Literal["step", "input", "output", "preview", "comment", "group"]
Effect = Literal["python", "code", "model", "network", "files"]
Tag = tuple[float, ...]
"""An item's identity: its index in each stream that encloses it. A single value has the empty tag."""


class _Nothing:
    def __repr__(self) -> str:
        return "NOTHING"


NOTHING: Any = _Nothing()
"""No value, where None is one: a port with no default, or an output that sends nothing this time."""


@dataclass(frozen=True, slots=True)
class Port:
    name: str
    type: DataType = ANY
    default: Any = NOTHING
    required: bool = False
    help: str = ""
    stream: bool = False
    """An output that sends many values for each call."""
    extra: bool = False
    """An output that counts only while it is wired, such as an item's index."""
    gathers: bool = False
    """An input that takes a whole stream in one call, as an iterator."""
    feedback: bool = False
    """An input that may be fed from below its own node. It is an iterator with one value for each item sent."""
    takes_items: bool = False
    """An input that filters, counts or pairs a stream's items. A single table there is an error."""
    is_path: bool = False
    """A path that the user types here is granted."""
    setting: bool = False
    """An input that is usually typed in. The canvas shows its handle only while it is wired."""
    wirable: bool = True
    dynamic: bool = False
    """It belongs to one node, not to its type."""
    editor: Literal["text", "code"] | None = None


Ports = Mapping[str, Port]


def ports(*members: Port) -> Ports:
    return {port.name: port for port in members}


class Finding(NamedTuple):
    """A problem that only a node's own type can see."""

    severity: Literal["error", "warning"]
    code: str
    port: str | None
    message: str
    fix: str


@dataclass(frozen=True, slots=True)
class Habits:
    """What the engine must know to cache, overlap and retry a node's calls."""

    effects: frozenset[Effect] = frozenset()
    cache: Literal["never", "single", "always"] = "never"
    """"single" is for quick pure nodes: for each item of a stream or row, a lookup would cost more than the work."""
    ttl: float | None = None
    """The seconds for which a cached result is valid."""
    is_idempotent: bool = True
    """False for a side effect, which a resume or a retry must not repeat."""
    is_constant: bool = False
    """Its result depends only on its inputs, and costs nothing to compute."""
    concurrency: int | None = 1
    """How many items it may work on at once. None leaves it to the run."""
    takes_failures: bool = False
    """It is given an item that failed above it, which other nodes only pass on."""
    inner: tuple[NodeType, ...] = ()
    """The types of the nodes that it runs inside itself."""
    replayable: bool = True
    """Its shown result can stand in for running it."""
    remote: Callable[..., Any] | None = None
    """A plain function that does the same in another process."""


PURE = Habits(cache="single")


class Controlled(NamedTuple):
    """A node that runs only when the node that controls it asks."""

    node: Node
    inputs: Ports
    outputs: Ports
    controls: Sequence[Controlled]


class Inflow(Protocol):
    """The wired inputs of a node that takes its own items."""

    def open(self) -> list[str]:
        """Those that may still give an item."""

    async def pull(self, names: Collection[str], most: int) -> list[tuple[str, Any]]:
        """The next items of these inputs, in order of arrival. It waits for one, and gives none at their end."""


class NodeContext(Protocol):
    """What a running node may know and report."""

    inflow: Inflow | None
    held: Any
    """What the node keeps between its calls. Its `close` is called, on the loop, when the node ends."""

    tag: Tag
    """That of the latest item. Only a node that takes one item at a time can rely on it."""
    enough: bool
    """Set it to take no more items, and to stop the stream if nobody else reads it."""
    message: str
    """Without `progress`, it is shown in place of a result until there is one."""
    expected: int | None
    """How many items it will send, if it knows."""

    @property
    def surroundings(self) -> Any:
        """The engine's `Execution` that it is part of."""

    @property
    def controls(self) -> Sequence[Controlled]: ...
    @property
    def wired(self) -> list[str]: ...
    @property
    def node(self) -> Node: ...
    @property
    def outputs(self) -> Ports: ...
    def note(self, text: str) -> None: ...
    def log(self, line: str) -> None: ...
    def progress(self, percent: float, message: str) -> None: ...


@dataclass(frozen=True, eq=False)
class NodeType:
    """`function` takes the inputs as keywords, and may be plain, async, or a generator of either kind."""

    name: str
    title: str
    help: str
    function: Callable[..., Any] | None
    inputs: Ports = field(default_factory=dict)
    outputs: Ports = field(default_factory=dict)
    role: Role = "step"
    by_handle: bool = False
    """The function gives a dict by output name, not the value of its only output."""
    takes_context: bool = False
    """The function's first argument is a `NodeContext`."""
    own_defaults: bool = False
    """The function fills in unset inputs itself."""
    reads_own_settings: bool = False
    """The inputs that take no edge are not passed with each call. The function finds them on its node."""
    open_inputs: bool = False
    """A node may have inputs of any other name."""
    ordered_inputs: bool = False
    """The order of those inputs matters, so wiring one records its place."""
    open_media: bool = False
    """Those inputs have no type, and the node reads them as media."""
    any_output_name: bool = False
    """Edges in older files call its only output by other names."""
    find_inputs: Callable[[Node], Iterable[Port]] | None = None
    """Inputs that a node's own properties imply, such as a template's placeholders."""
    find_outputs: Callable[[Node, Ports, list[str]], Ports] | None = None
    """A node's outputs, given those that it declares and those that edges leave from."""
    check: Callable[[Node, set[str]], Iterable[Finding]] | None = None
    """Gets the node and the names of its wired inputs."""
    pulls: Callable[[Node], bool] | None = None
    """Whether a node is called just once, and takes the items of its wired inputs from `context.inflow`."""
    habits: Habits = Habits()
    find_habits: Callable[[Node], Habits] | None = None
    """For a type whose nodes differ."""
    controls: bool = False
    """It may be the source of control edges."""
    declares_outputs: bool = False
    """`wf.add` takes `outputs=`, the names and types of what it should give."""
    summary: str | None = None
    """The property that the canvas shows on the node."""
    category: str = ""
    listed: bool = True
    """Whether the palette and the agent offer it."""
    starting_values: Mapping[str, Any] = field(default_factory=dict)
    """Properties for a node added from the palette."""

    def habits_of(self, node: Node) -> Habits:
        return self.find_habits(node) if self.find_habits else self.habits
