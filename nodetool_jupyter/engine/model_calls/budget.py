"""`max_cost`, and the circuit breaker. `reserve` runs on the background loop alone.

A request starts only if its estimate fits under the cap beside the upper bounds of those in flight. So only the last
request to start can take spending past the cap.
"""

import asyncio
import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...core.deadline import not_timed
from ...core.errors import NodetoolError, ProviderError
from ...core.wording import dollars, plural
from ...providers.generation.orders import Order
from ...providers.messages import Request, Say, Turn, Usage
from ...providers.prices import fixed_price, priced
from ...providers.profile import Profile

ASSUMED_MAX_OUTPUT_TOKENS = 8192
"""The upper bound of a response, for a profile with no `max_tokens`."""

_BYTES_PER_TOKEN = 4
_IMAGE_BYTES = 1600 * _BYTES_PER_TOKEN
_CIRCUIT_BREAKER_THRESHOLD = 20
_CIRCUIT_BREAKER_KINDS = ("auth", "quota", "model", "connection")
_MAX_BLIND_LOSSES = 3
_ROUNDING = 1e-9


class RunAbortedError(NodetoolError):
    """The whole run stops making model calls."""


class Observation(NamedTuple):
    """The largest values that the requests of one node and model have had."""

    extra_input_tokens: int = 0
    """Input tokens beyond what the request's size suggested, such as a server's own instructions."""
    output_tokens: int = 0
    cost: float = 0


@dataclass(eq=False)
class Reservation:
    cost_key: str
    size: int = 0
    estimate: float = 0
    upper_bound: float = 0


def measure_request(request: Any) -> int:
    """Return the size of the prompt in bytes."""
    if not isinstance(request, Request):
        return 0 if isinstance(request, Order) else sum(len(text.encode(errors="replace")) for text in request)
    structures: list[Any] = [request.schema, *([tool.description, tool.parameters] for tool in request.tools)]
    structures += (call.arguments for entry in request.entries if isinstance(entry, Turn) for call in entry.tool_calls)
    image_count = sum(len(entry.images) for entry in request.entries if isinstance(entry, Say))
    text_size = sum(len(entry.text.encode(errors="replace")) for entry in request.entries)
    return text_size + len(json.dumps(structures, default=str)) + image_count * _IMAGE_BYTES


class Budget:
    def __init__(self, max_cost: float | None, get_inherited_cost: Callable[[], float]) -> None:
        self.max_cost = max_cost
        self.abort_reason: str | None = None
        self.costs: dict[bytes, float] = {}
        """What each request of this job counts for, also before a resume."""
        self._get_inherited_cost = get_inherited_cost
        self._spent = self._reserved = 0.0
        self._observations: dict[str, Observation] = {}
        self._in_flight: Counter[str] = Counter()
        self._released = asyncio.Event()
        self._consecutive_failure_count = self._blind_loss_count = 0

    @property
    def spent(self) -> float:
        return self._spent + self._get_inherited_cost()

    def abort(self, reason: str) -> None:
        self.abort_reason = self.abort_reason or reason

    def set_cost(self, request_id: bytes, cost: float) -> None:
        self._spent += cost - self.costs.get(request_id, 0)
        self.costs[request_id] = cost

    def observe(self, cost_key: str, observation: Observation) -> None:
        earlier = self._observations.get(cost_key, Observation())
        self._observations[cost_key] = Observation._make(map(max, earlier, observation, strict=True))

    def record_usage(self, reservation: Reservation, usage: Usage) -> Observation:
        observation = Observation(
            usage.input_tokens - reservation.size // _BYTES_PER_TOKEN, usage.output_tokens, usage.cost or 0
        )
        self.observe(reservation.cost_key, observation)
        if usage.cost is None and self.max_cost is not None:
            self.abort("The server did not report a call's usage, so max_cost cannot be kept.")
        return observation

    def record_unpriced_loss(self, reservation: Reservation) -> None:
        self._blind_loss_count += reservation.cost_key not in self._observations
        if self.max_cost is not None and self._blind_loss_count >= _MAX_BLIND_LOSSES:
            self.abort("Calls keep being cut off before their cost is known, so max_cost cannot be kept.")

    def record_error(self, error: ProviderError | None) -> None:
        """Abort the run after a series of errors that no other row would escape."""
        is_systemic = error is not None and error.kind in _CIRCUIT_BREAKER_KINDS
        self._consecutive_failure_count = count = self._consecutive_failure_count + 1 if is_systemic else 0
        if count >= _CIRCUIT_BREAKER_THRESHOLD:
            self.abort(f"{plural(count, 'model call')} in a row failed. {error}")

    async def reserve(self, cost_key: str, profile: Profile, request: Any, *, is_prepaid: bool) -> Reservation:
        """Wait until the request fits, or raise `RunAbortedError`. A prepaid one collects an earlier order."""
        reservation = Reservation(cost_key, measure_request(request))
        if is_prepaid:
            pass
        elif self.max_cost is None:
            price = fixed_price(profile)
            reservation.estimate = self._observations.get(cost_key, Observation()).cost if price is None else price
        else:
            with not_timed():
                await self._wait_for_budget(self.max_cost, reservation, profile, request)
        if self.abort_reason:
            raise RunAbortedError(self.abort_reason)
        self._reserved += reservation.upper_bound
        self._in_flight[cost_key] += 1
        return reservation

    def release(self, reservation: Reservation) -> None:
        self._in_flight[reservation.cost_key] -= 1
        self._reserved = self._reserved - reservation.upper_bound if self._in_flight.total() else 0
        self._released.set()

    async def _wait_for_budget(self, max_cost: float, reservation: Reservation, profile: Profile, request: Any) -> None:
        is_fixed = fixed_price(profile) is not None
        while not self.abort_reason:
            observation = self._observations.get(reservation.cost_key)
            if not await self._estimate(reservation, profile, request, observation or Observation()):
                return
            remaining = max_cost - self.spent - self._reserved
            # The first request of a node runs alone, to show the server's overhead and the length of a response.
            is_predictable = is_fixed or observation or not self._in_flight[reservation.cost_key]
            if is_predictable and max(reservation.estimate, 2 * _ROUNDING) <= remaining + _ROUNDING:
                return
            if self._in_flight.total():
                self._released.clear()
                await self._released.wait()
            else:
                self.abort(
                    f"The spending cap of {dollars(max_cost)} is reached: {dollars(self.spent)} is spent, and the next "
                    f"call would cost about {dollars(reservation.estimate)}. Raise max_cost to go on."
                )

    async def _estimate(
        self, reservation: Reservation, profile: Profile, request: Any, observation: Observation
    ) -> bool:
        """Fill in the reservation. Return False if it is free, or if it has no price, which aborts the run."""
        input_tokens = reservation.size // _BYTES_PER_TOKEN + observation.extra_input_tokens
        max_output_tokens = profile.max_tokens or max(ASSUMED_MAX_OUTPUT_TOKENS, 2 * observation.output_tokens)
        # No tokenizer makes more than one token of a byte.
        largest = Usage(1 + reservation.size + observation.extra_input_tokens, max_output_tokens)
        if isinstance(request, list):
            largest = Usage(largest.input_tokens)
        upper_bound = (await priced(profile, largest)).cost
        if upper_bound is None:
            hint = "Give its profile an input_price and an output_price, or for media, call_prices."
            self.abort(f"max_cost cannot be kept: no price is known for {profile.model}. {hint}")
        elif isinstance(request, Order) and fixed_price(profile) is None:
            reservation.estimate, reservation.upper_bound = observation.cost, 2 * observation.cost
        else:
            estimate = (await priced(profile, Usage(max(1, input_tokens), observation.output_tokens))).cost
            reservation.estimate, reservation.upper_bound = estimate or 0, upper_bound
        return bool(upper_bound)
