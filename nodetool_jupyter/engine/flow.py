"""The scheduler: which node may be called next, and with what.

Each node sends its items in order, so every channel is sorted by tag and pairing is a merge of sorted queues.
A node that has no value for a tag sends `NOTHING` for it, which lets the nodes below drop its partners at once.
"""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from ..core.values import Json
from ..graph.nodetypes import NOTHING, Tag
from .channels import Channels
from .tasks import LAST, Channel, Failed, Task

Call = tuple[Tag, Json]


class Flow(Channels):
    def take(self, task: Task) -> Call | None:
        """The task's next call. None releases the task: it is finished, or is dispatched again later."""
        if not task.done:
            if task.step.depth:
                if call := self._next_item(task):
                    task.state = "running"
                    task.calls += 1
                    task.tag = call[0]
                    return call
            elif task.calls:
                self._finish(task, "completed", broken=False, early=task.step.gathers)
            elif type(arguments := self._arguments(task, ())) is dict:
                task.state, task.calls = "running", 1
                return (), arguments
            else:
                sources: tuple[Channel | Task, ...] = (*task.inputs, *(self.tasks[link.source] for link in task.links))
                self._finish(task, "skipped", broken=any(source.broken for source in sources))
        if task.window and task.window.lanes > 1:
            task.window.lanes -= 1
            return None
        if task.held and task.done:
            task.let_go()
        self._rest(task)
        return None

    def share(self, task: Task) -> None:
        """A call has been taken. If more items wait, another lane may take the next."""
        self._add_lane(task)

    def conclude(self, task: Task, tag: Tag, ending: Any, sent: Collection[str] = ()) -> None:
        """Nothing more comes for this tag. `ending` is `NOTHING`, a `Failed`, or None after a call that went well."""
        is_marker = tag[-1] is LAST
        for name, port in task.step.outputs.items():
            if is_marker:
                self.send(task, name, tag, ending)
            elif port.stream:
                self.send(task, name, (*tag, LAST), ending)
            elif name not in sent:
                self.send(task, name, tag, NOTHING if ending is None else ending)
        if type(ending) is Failed and task.results is not None and not is_marker:
            task.results.append(ending)

    def gather(self, channel: Channel, group: Tag) -> tuple[list[Any], bool]:
        """The values that have come for a call that iterates over an input, and whether they are the last."""
        values: list[Any] = []
        items, depth, returns = channel.items, len(group), not channel.feed.weight
        while items:
            tag, value = items[0]
            if depth and tag[:depth] != group:
                if tag[:depth] > group:
                    return values, True
                self._pop(channel)
                continue
            self._pop(channel)
            if not tag or tag[-1] is not LAST:
                if value is not NOTHING or returns:
                    values.append(value)
                continue
            if type(value) is Failed:
                values.append(value)
            if len(tag) == depth + 1:
                return values, True
        if channel.broken and not values and not channel.consumer.done:
            # What came may not be all, so the node must not give a result as if it were.
            self._finish(channel.consumer, "skipped", broken=True)
        return values, channel.closed and not channel.broken

    def pull(
        self, task: Task, names: Collection[str], most: int, wake: Callable[[], object]
    ) -> list[tuple[str, Any]] | None:
        """Items for a task that takes its own; none at their end. None means: ask again once `wake` is called."""
        channels = [channel for channel in task.inputs if channel.feed.port.name in names]
        items: list[tuple[str, Any]] = []
        while len(items) < most and (ready := [channel for channel in channels if channel.items]):
            first = min(ready, key=lambda channel: channel.items[0][0])
            items.append((first.feed.port.name, self._pop(first)[1]))
        if items:
            return items
        if any(channel.broken for channel in channels) and not task.done:
            self._finish(task, "skipped", broken=True)
        if all(channel.closed for channel in channels) and not task.done:
            return []
        if not task.done:
            self._pulling.setdefault(task, []).append(wake)
            self._unstall()
        return None

    def _next_item(self, task: Task) -> Call | None:
        step, window, inputs = task.step, task.window, task.inputs
        if task.enough:
            self._finish(task, "completed", broken=False, early=True)
            return None
        while not task.starved and not task.blocked and (window is None or window.has_room):
            channel = inputs[0]
            if len(inputs) == 1 and channel.items and not step.gathers:
                tag, value = self._pop(channel)
                if value is not NOTHING and tag[-1] is not LAST and (type(value) is not Failed or _takes(task)):
                    arguments = task.values.copy()
                    arguments[channel.feed.port.name] = value
                    return tag, arguments
            elif found := self._next_pairing(task):
                tag, value = found
                if type(value) is dict:
                    return found
            elif found is None:
                return None
            else:
                continue
            if window and window.slots:
                window.close(window.open(), partial(self.conclude, task, tag, value))
            else:
                self.conclude(task, tag, value)
        return None

    def _next_pairing(self, task: Task) -> tuple[Tag, Any] | tuple[()] | None:
        """A tag with its arguments, or with what to pass on. `()` if it only dropped items, and None at the end."""
        depth = task.step.depth
        inputs = [channel for channel in task.inputs if channel.feed.weight] if task.step.gathers else task.inputs
        tag: Tag = ()
        for channel in inputs:
            if channel.items:
                if channel.feed.depth >= depth and channel.items[0][0][:depth] > tag:
                    tag, lead = channel.items[0][0][:depth], channel.items[0][1]
            elif channel.feed.needed or channel.broken:
                if not (task.window and task.window.slots):
                    broken = any(channel.broken for channel in inputs)
                    self._finish(task, "completed" if task.calls else "skipped", broken=broken)
                return None
        # Drop outer values that are used up, items with no partner, and what the last call left unread.
        passed = [
            channel
            for channel in inputs
            if channel.items
            and (
                channel.items[0][0] < tag[: channel.feed.depth]
                or (channel.feed.lazy and channel.items[0][0][:depth] <= task.tag)
            )
        ]
        for channel in passed:
            self._pop(channel)
        if passed:
            return ()
        outcome = lead if tag[-1] is LAST else self._arguments(task, tag)
        for channel in inputs:
            if channel.feed.depth >= depth and not (channel.feed.lazy and type(outcome) is dict):
                self._pop(channel)
        task.tag = tag if task.step.gathers else task.tag
        return tag, outcome

    def _arguments(self, task: Task, tag: Tag) -> Any:
        """A dict, or else what the node passes on in place of being called for this tag."""
        arguments = task.values.copy()
        if not task.step.waits_for:
            return arguments
        delivered, failure = False, None
        for port, index, output, needed in task.links:
            source = self.tasks[index]
            if output is None and source.items:
                arguments[port], delivered = source.last, True
            elif source.latest and output in source.latest:
                arguments[port], delivered = source.latest[output], True
            elif needed or source.broken:
                return NOTHING
        for channel in task.inputs:
            feed = channel.feed
            if feed.lazy:
                delivered |= bool(feed.weight)
                if feed.weight and tag and channel.items[0][0] == (*tag, LAST) and channel.items[0][1] is not None:
                    return channel.items[0][1]  # The stream was never started for this outer item.
                continue
            if channel.items:
                head, value = channel.items[0]
                if value is not NOTHING and (not tag or head == tag[: feed.depth]):
                    arguments[feed.port.name] = value
                    delivered = True
                    if type(value) is Failed and tag and not _takes(task):
                        failure = value
                    continue
            if feed.needed or channel.broken:
                return NOTHING
        return failure or (arguments if delivered else NOTHING)


def _takes(task: Task) -> bool:
    return task.step.habits.takes_failures
