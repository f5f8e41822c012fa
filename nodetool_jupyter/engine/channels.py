"""Moving items between tasks: backpressure, waking, and the end of a node.

It calls no node and knows no thread. The run holds one lock around every method here.
"""

import itertools
from collections.abc import Callable
from typing import Any, Protocol

from ..core.errors import NodetoolError
from ..graph.nodetypes import NOTHING, Tag
from .plan import Plan
from .tasks import LAST, Channel, State, Task


class Host(Protocol):
    def dispatch(self, task: Task) -> None:
        """Arrange for someone to `take` from the task until that gives None."""

    def interrupt(self, task: Task) -> None:
        """The task was ended in mid-call."""

    def end(self) -> None: ...


class Channels:
    def __init__(self, plan: Plan, host: Host) -> None:
        links, followers, channels = plan.wiring
        self.tasks = tasks = list(map(Task, plan.steps, itertools.repeat(host), links, followers))
        for position, feed in channels:
            task, sources = tasks[position], feed.sources
            channel = Channel(feed, task, tasks[sources[0][0]])
            task.inputs = _extended(task.inputs, channel)
            for slot, (index, handle) in enumerate(sources):
                tasks[index].outputs_to = _extended(tasks[index].outputs_to, (handle, channel, slot))
            if len(sources) > 1:
                channel.open, channel.parts = len(sources), [[] for _ in sources]
        self._host = host
        self._unfinished = len(tasks)
        self._active = 0
        self._full: set[Channel] = set()
        self._pulling: dict[Task, list[Callable[[], object]]] = {}
        self._arrivals = itertools.count()

    def start(self) -> None:
        for task in self.tasks:
            if not task.starved:
                self._wake(task)
        if not self.tasks:
            self._host.end()

    def send(self, task: Task, handle: str, tag: Tag, value: Any) -> None:
        if value is NOTHING and not tag:
            return  # Closing the channel says as much.
        for name, channel, slot in task.outputs_to:
            if name == handle and not channel.consumer.done:
                if channel.parts is None and not channel.consumer.step.pulls:
                    self._put(channel, tag, value)
                elif value is NOTHING or LAST in tag:
                    continue
                elif channel.parts is None:
                    self._put(channel, (next(self._arrivals),), value)  # Its consumer takes them as they arrive.
                else:
                    channel.parts[slot].append(value)

    def pause(self, task: Task, resume: Callable[[], object]) -> None:
        """A call waits for room or for items. `resume` is called when that may have changed, or it is stopped."""
        task.resume = resume
        self._rest(task)

    def fail(self, task: Task, error: BaseException) -> None:
        if not task.done:
            task.error = error
            self._finish(task, "failed", broken=True)

    def cancel(self) -> None:
        for task in self.tasks:
            if not task.done:
                task.done, task.state = True, "cancelled"
                self._resume(task)
                if task.held:
                    task.let_go()
        self._unfinished = 0

    def _put(self, channel: Channel, tag: Tag, value: Any) -> None:
        items = channel.items
        items.append((tag, value))
        if len(items) == 1:
            channel.consumer.starved -= channel.feed.weight
            self._wake(channel.consumer)
        elif len(items) >= channel.capacity and not channel.full:
            channel.full = True
            self._full.add(channel)
            channel.producer.blocked += 1

    def _pop(self, channel: Channel) -> tuple[Tag, Any]:
        items = channel.items
        item = items.popleft()
        if not items and not channel.closed:
            channel.consumer.starved += channel.feed.weight
        if channel.full and len(items) <= channel.capacity // 2:
            self._make_room(channel)
        return item

    def _make_room(self, channel: Channel) -> None:
        channel.full = False
        self._full.discard(channel)
        channel.producer.blocked -= 1
        self._wake(channel.producer)

    def _wake(self, task: Task) -> None:
        if self._pulling:
            for wake in self._pulling.pop(task, ()):
                wake()
        if task.active:
            if task.window:
                self._add_lane(task)
        elif task.blocked or task.done:
            return
        elif task.resume:
            self._resume(task)
        elif not task.starved:
            task.active = True
            self._active += 1
            self._host.dispatch(task)

    def _add_lane(self, task: Task) -> None:
        window = task.window
        if window and window.lanes < window.width and window.has_room and not (task.starved or task.blocked):
            window.lanes += 1
            self._host.dispatch(task)

    def _resume(self, task: Task) -> None:
        if task.resume:
            resume, task.resume = task.resume, None
            task.active = True
            self._active += 1
            resume()

    def _rest(self, task: Task) -> None:
        task.active = False
        self._active -= 1
        if self._full:
            self._unstall()
        if not self._active:
            if not self._unfinished:
                self._host.end()
            else:
                self._break_deadlock()

    def _unstall(self) -> None:
        # If everyone is waiting, a full channel is the cause, as when a node needs both a stream and
        # something that comes after the stream's end. More room is the one way on.
        while self._full and self._unfinished and self._active == sum(task.active for task in self._pulling):
            for channel in list(self._full):
                channel.capacity = 2 * len(channel.items)
                self._make_room(channel)

    def _break_deadlock(self) -> None:
        """Validation should leave none. An error is still better than a run that never ends."""
        stuck = next(task for task in self.tasks if not task.done)
        self._active += 1
        self.fail(stuck, NodetoolError("It waits for a value that can never come."))
        self._rest(Task(stuck.step, None))

    def _finish(self, task: Task, state: State, *, broken: bool, early: bool = False) -> None:
        """A node that is `broken`, or ends `early`, also ends the streams that only it reads."""
        task.done, task.state, task.broken = True, state, broken
        for position in task.followers:
            follower = self.tasks[position]
            follower.starved -= 1
            if not follower.starved:
                self._wake(follower)
        ending = [task]
        for task in ending:
            self._unfinished -= 1
            if task.resume:
                self._resume(task)
            if task.held:
                task.let_go()
            if self._pulling:
                self._pulling.pop(task, None)
            for _, channel, _ in task.outputs_to:
                self._close(channel, broken)
            for channel in task.inputs:
                channel.items.clear()
                if (broken or early) and not channel.closed:
                    ending += self._stop_producers(channel, "cancelled" if broken else "completed")
                if channel.full:
                    self._make_room(channel)

    def _stop_producers(self, channel: Channel, state: State) -> list[Task]:
        """A stream that nobody reads is stopped: it may be endless, or paid for by the item."""
        stopped = []
        for task in (self.tasks[index] for index, _ in channel.feed.sources):
            is_running = task.step.gives_stream and task.results is None and not task.done
            if is_running and all(other.consumer.done for _, other, _ in task.outputs_to):
                task.done, task.state = True, state
                self._host.interrupt(task)
                stopped.append(task)
        return stopped

    def _close(self, channel: Channel, broken: bool) -> None:
        if broken:
            channel.broken = True
        if channel.parts is not None:
            channel.open -= 1
            if channel.open:
                return
        channel.closed = True
        consumer = channel.consumer
        if consumer.done:
            return
        if channel.parts and any(channel.parts) and not channel.broken:
            self._put(channel, (), _joined(channel.parts, channel.feed.port.type.item.name))
        elif not channel.items:
            consumer.starved -= channel.feed.weight
            self._wake(consumer)


def _extended(members: Any, member: object) -> Any:
    """Most tasks have no channel, and share one empty tuple."""
    members = members or []
    members.append(member)
    return members


def _joined(parts: list[list[Any]], item_type: str) -> list[Any]:
    """One list, in the order of the edges. A list of plain items adds its items."""
    values = [value for part in parts for value in part]
    if item_type in ("any", "list"):
        return values
    return [item for value in values for item in (value if isinstance(value, list) else (value,))]
