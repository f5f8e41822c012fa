"""Counts each billed request once: in the budget, in the journal, and in the usage of its node."""

import json
import os
import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from ...core.wording import plural
from ...providers.messages import Usage
from ..caching.call_journal import CallJournal, Table
from .budget import Budget, Observation, Reservation


@dataclass
class NodeUsage:
    paid: Usage = field(default_factory=lambda: Usage(cost=0))
    reused: Usage = field(default_factory=lambda: Usage(cost=0))
    paid_count: int = 0
    reused_count: int = 0
    models: dict[str, None] = field(default_factory=dict)

    def add_reused(self, usage: Usage) -> None:
        self.reused += usage
        self.reused_count += 1


@dataclass(eq=False)
class Charge:
    """A request that is in flight."""

    request_id: bytes
    reservation: Reservation
    node_usage: NodeUsage
    has_fixed_price: bool
    is_prepaid: bool
    """It collects an earlier order, which is counted already."""
    is_billable: bool = False
    on_loss: Callable[[], None] = lambda: None


def create_request_id(call_key: bytes) -> bytes:
    return call_key + os.urandom(8)


class Ledger:
    """`close` may come from any thread, while requests are in flight."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.node_usage: defaultdict[str, NodeUsage] = defaultdict(NodeUsage)
        self._journal: CallJournal | None = None
        self._labels = ["", ""]
        self._charges: set[Charge] = set()
        self._priced_loss_count = self._unpriced_loss_count = 0
        self._lock = threading.RLock()

    def attach(self, journal: CallJournal, version: str, part: str) -> None:
        """Count what this version of the workflow has spent. A trial, or another `part`, counts only its own."""
        self._journal, self._labels = journal, [version, part]
        for request_id, content in journal.iterate_spending():
            spent_version, spent_part, cost, cost_key, observation = json.loads(content)
            if spent_version == version:
                if not part or part == spent_part:
                    self.budget.set_cost(request_id, cost)
                if observation:
                    self.budget.observe(cost_key, Observation(*observation))

    def write(self, request_id: bytes, cost: float, cost_key: str = "", observation: Observation | None = None) -> None:
        if self._journal:
            content = json.dumps([*self._labels, cost, cost_key, observation]).encode() if cost else b""
            self._journal.put(Table.SPENDING, request_id, content)

    def open(self, charge: Charge) -> None:
        with self._lock:
            self._charges.add(charge)

    def set_billable(self, charge: Charge, is_billable: bool) -> None:
        """Journal the estimate before the request leaves, so that a kill cannot hide it from the cap."""
        with self._lock:
            if charge in self._charges:
                charge.is_billable = is_billable
                if charge.reservation.estimate:
                    self.write(charge.request_id, charge.reservation.estimate if is_billable else 0)

    def settle(self, charge: Charge, usage: Usage, request_count: int = 1) -> None:
        with self._lock:
            if charge not in self._charges:
                return
            self._charges.remove(charge)
            if charge.is_prepaid and charge.has_fixed_price:
                charge.node_usage.add_reused(usage)
            else:
                charge.node_usage.paid += usage
                charge.node_usage.paid_count += request_count
            observation = self.budget.record_usage(charge.reservation, usage)
            self.budget.set_cost(charge.request_id, usage.cost or 0)
            self.write(charge.request_id, usage.cost or 0, charge.reservation.cost_key, observation)

    def abandon(self, charge: Charge) -> None:
        """End a request that has no response. The server may well bill one that it received."""
        with self._lock:
            if charge not in self._charges:
                return
            self._charges.remove(charge)
            charge.on_loss()
            if charge.is_prepaid or not charge.is_billable:
                return
            self.budget.set_cost(charge.request_id, estimate := charge.reservation.estimate)
            if not charge.has_fixed_price:
                self._unpriced_loss_count += 1
                self.budget.record_unpriced_loss(charge.reservation)
            elif estimate:
                self._priced_loss_count += 1
                charge.node_usage.paid += Usage(cost=estimate)
                charge.node_usage.paid_count += 1

    def close(self) -> list[str]:
        """Return notes on the requests that had no response."""
        with self._lock:
            # Cancellation reaches the event loop after the journal closes, so record the requests in flight now.
            for charge in list(self._charges):
                self.abandon(charge)
        notes = []
        if count := self._unpriced_loss_count:
            notes.append(f"The cost leaves out {plural(count, 'model call')}, cut off and perhaps still billed.")
        if count := self._priced_loss_count:
            notes.append(f"The cost includes {plural(count, 'model call')} with no result, which may still be billed.")
        return notes
