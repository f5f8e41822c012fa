"""The state of one node in one run, and of the channels between nodes."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ..core.errors import summarize_error
from ..core.loop import background_loop
from ..core.masking import mask_secrets
from ..graph.document import Node
from ..graph.nodetypes import Controlled, Inflow, Ports, Tag
from ..providers.metering import ModelCall, ToolRun
from .plan import Feed, Link, Step

State = Literal["waiting", "running", "completed", "failed", "skipped", "cancelled"]

CHANNEL_CAPACITY = 64
MEDIA_CAPACITY = 4

LAST = math.inf
"""`(*outer, LAST)` is a marker: it sorts after the inner items of one outer item, and says that they have ended."""


@dataclass(frozen=True, repr=False)
class Failed:
    """Stands in the place of an item that failed, in a run with `keep_going`."""

    node: str
    item: Tag
    error: BaseException

    def __str__(self) -> str:
        return f"Node {self.node!r} failed: {summarize_error(self.error)}"

    def __repr__(self) -> str:
        return f"<{self}>"

    def __json__(self) -> dict[str, str]:
        return {"error": str(self)}


class Channel:
    """Carries `(tag, value)` into one input, in the order of the tags, and then closes."""

    __slots__ = ("broken", "capacity", "closed", "consumer", "feed", "full", "items", "open", "parts", "producer")

    def __init__(self, feed: Feed, consumer: Task, producer: Task) -> None:
        self.feed = feed
        self.consumer = consumer
        self.producer = producer
        self.items: deque[tuple[Tag, Any]] = deque()
        self.capacity = MEDIA_CAPACITY if feed.bulky else CHANNEL_CAPACITY
        self.closed = self.full = False
        self.broken = False
        """A node upstream failed, so what came may not be all."""
        self.open = 1
        self.parts: list[list[Any]] | None = None
        """With several producers: what each has sent towards the one list."""


class Slot:
    """One call's place in the order. What it does before its turn is kept until then."""

    finished = False

    def __init__(self) -> None:
        self.actions: list[Callable[[], object]] = []


class Window:
    """The calls of a node that works on several items at once. Their results leave in order."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.lanes = 1
        self.slots: deque[Slot] = deque()
        self.failed = False

    @property
    def has_room(self) -> bool:
        # Finished calls may pile up behind a slow one, so that it does not stop the others.
        return len(self.slots) < CHANNEL_CAPACITY + 8 * self.width and not self.failed

    def open(self) -> Slot:
        self.slots.append(slot := Slot())
        return slot

    def do(self, slot: Slot, action: Callable[[], object]) -> None:
        if slot is self.slots[0]:
            action()
        else:
            slot.actions.append(action)

    def close(self, slot: Slot, action: Callable[[], object]) -> None:
        self.do(slot, action)
        slot.finished = True
        while self.slots and self.slots[0].finished:
            self.slots.popleft()
            for kept in self.slots[0].actions if self.slots else ():
                kept()


class Task:
    """Also the `NodeContext` that its node sees, and the handler of the model calls that it makes."""

    # A run makes one for every node, so what the scheduler does not read is left to class defaults.
    inflow: Inflow | None = None
    error: BaseException | None = None
    logs: list[str] | None = None
    fraction: float | None = None
    message = ""
    expected: int | None = None
    cached = 0
    latest: dict[str, Any] | None = None
    """The last value of each output, for a node that gives them by name."""
    recording: Any = None
    late_call_handler: Any = None
    """Replaces `surroundings` for the model calls of threads that outlive the execution."""

    def __init__(
        self, step: Step, surroundings: Any, links: Sequence[Link] = (), followers: Sequence[int] = ()
    ) -> None:
        self.step = step
        self.links, self.followers = links, followers
        self.surroundings = surroundings
        self.values = step.values
        self.inputs: Sequence[Channel] = ()
        self.outputs_to: Sequence[tuple[str, Channel, int]] = ()
        """Each output's name, the channel that it feeds, and its slot among that channel's producers."""
        self.starved = step.waits_for
        """How many inputs are open and empty."""
        self.blocked = 0
        """How many channels that it feeds are full."""
        self.active = False
        """Queued or running, and not waiting for room."""
        self.done = self.enough = self.broken = False
        self.state: State = "waiting"
        self.calls = self.items = self.slow_calls = 0
        self.seconds = 0.0
        self.tag: Tag = ()
        self.last: Any = None
        self.held: Any = None
        self.resume: Callable[[], object] | None = None
        self.window: Window | None = None
        self.results: list[Any] | None = None if step.result_name is None else []

    @property
    def node(self) -> Node:
        return self.step.node

    @property
    def outputs(self) -> Ports:
        return self.step.outputs

    @property
    def controls(self) -> Sequence[Controlled]:
        return self.step.controls

    @property
    def wired(self) -> list[str]:
        return [feed.port.name for feed in self.step.feeds]

    def let_go(self) -> None:
        held, self.held = self.held, None
        if hasattr(held, "close"):
            background_loop().call_soon_threadsafe(held.close)

    def note(self, text: str) -> None:
        self.surroundings.note(f"{self.step.node.id}: {text}")

    def note_once(self, text: str) -> None:
        """Add a note that would be the same for every row."""
        job, key = self.surroundings and self.surroundings.job, (self.step.node.id, text)
        if job and key not in job.noted_once:
            job.noted_once.add(key)
            job.note(f"{self.step.node.id}: {text}")

    @property
    def is_refreshed(self) -> bool:
        return self.surroundings.get_node_path(self)[-1] in self.surroundings.job.options.refresh

    def log(self, line: str) -> None:
        if self.logs is None:
            self.logs = []
        self.logs.append(mask_secrets(line))

    def progress(self, percent: float, message: str) -> None:
        self.fraction, self.message = percent / 100, message

    async def handle_call(self, call: ModelCall) -> tuple[Any, bool]:
        outcome: tuple[Any, bool] = await (self.surroundings or self.late_call_handler).handle_call(self, call)
        return outcome

    async def run_tool(self, run: ToolRun) -> Any:
        return await (self.surroundings.run_tool(self, run) if self.surroundings else run.execute())
