"""The billed requests of one model call. Each is reserved, counted, and journalled if its response is unusable."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, cast

from ...core.errors import ProviderError
from ...core.values import Json
from ...providers.credentials import known_keys
from ...providers.generation.orders import Order
from ...providers.messages import Usage
from ...providers.metering import CallSession, ModelCall, RequestState, current_request_state
from ...providers.prices import fixed_price, priced
from ..caching.call_journal import CallJournal, Table
from .ledger import Charge, Ledger, NodeUsage, create_request_id
from .serialization import decode_response, decode_ticket, dump_record, encode_response, encode_ticket, load_record

_UNUSABLE_RESPONSE_KINDS = ("length", "context", "refused", "malformed_call")
"""The server answered in full and billed it. The same request would probably fail in the same way."""


@dataclass
class UnusableResponses:
    """Those that one key has had, in order, and how many of them this run has replayed."""

    records: list[Json] = field(default_factory=list)
    replayed_count: int = 0


@dataclass
class MeteredSession(CallSession):
    call: ModelCall
    key: bytes
    cost_key: str
    ledger: Ledger
    node_usage: NodeUsage
    journal: CallJournal | None
    unusable: UnusableResponses
    sent_count: int = 0
    replayed_count: int = 0
    _latest_response: Any = None

    async def send[T](self, request: Any, send_request: Callable[[], Awaitable[T]]) -> T:
        self.record_unusable_response()  # A call sends again only after a response that it could not use.
        if (response := self._replay()) is not None:
            if isinstance(response, ProviderError):
                raise response
            return cast(T, response)
        self.sent_count += 1
        job = load_record(self.journal.get(Table.MEDIA_JOBS, self.key)) if self.journal else None
        try:
            return await self._send(request, send_request, job)
        except ProviderError as error:
            if not job or error.kind != "cancelled":
                raise
        return await self._send(request, send_request, None)  # An earlier interrupt cancelled that job.

    def _replay(self) -> Any:
        unusable = self.unusable
        if unusable.replayed_count >= len(unusable.records):
            return None
        response = decode_response(unusable.records[unusable.replayed_count])
        unusable.replayed_count += 1
        if response is not None:
            self.replayed_count += 1
            self.node_usage.add_reused((response.partial if isinstance(response, ProviderError) else response).usage)
        return response

    def record_unusable_response(self) -> None:
        response, self._latest_response = self._latest_response, None
        if response is not None and self.journal:
            self.unusable.records.append(known_keys.in_json(encode_response(response)))
            self.unusable.replayed_count += 1
            self.journal.put(Table.UNUSABLE_RESPONSES, self.key, dump_record({"responses": self.unusable.records}))

    async def _send[T](self, request: Any, send_request: Callable[[], Awaitable[T]], job: Json | None) -> T:
        ledger, budget, profile = self.ledger, self.ledger.budget, self.call.profile
        reservation = await budget.reserve(self.cost_key, profile, request, is_prepaid=bool(job))
        request_id = job["request_id"] if job else create_request_id(self.key)
        charge = Charge(request_id, reservation, self.node_usage, fixed_price(profile) is not None, bool(job))
        state = RequestState(isinstance(request, Order), decode_ticket(job["ticket"]) if job else None)
        state.on_billable = lambda: ledger.set_billable(charge, state.is_billable)
        state.on_ticket = lambda: self._write_job(request_id, state.ticket)
        # The run's notes report an order that it cut off in flight, so ordering it again is the user's choice.
        charge.on_loss = lambda: state.set_ticket(None) if state.ticket == {} else None
        ledger.open(charge)
        token = current_request_state.set(state)
        try:
            response = await send_request()
            budget.record_error(None)
            await self._settle(charge, state, cast(Any, response).usage)
            self._keep_for_replay(response, cast(Any, response).usage)
            return response
        except ProviderError as error:
            budget.record_error(error)
            is_unusable = error.partial and error.kind in _UNUSABLE_RESPONSE_KINDS
            if is_unusable or (error.partial and error.partial.usage.tokens):
                await self._settle(charge, state, error.partial.usage)
            elif state.discarded_usage:
                await self._settle(charge, state, None)
            if is_unusable:
                self._keep_for_replay(error, error.partial.usage)
            raise
        finally:
            current_request_state.reset(token)
            ledger.abandon(charge)
            budget.release(reservation)

    async def _settle(self, charge: Charge, state: RequestState, usage: Usage | None) -> None:
        usages = [await priced(self.call.profile, discarded) for discarded in state.discarded_usage]
        usages += [usage] if usage else []
        self.ledger.settle(charge, sum(usages[1:], usages[0]), len(usages))

    def _keep_for_replay(self, response: Any, usage: Usage) -> None:
        if usage.cost != 0:  # Asking a free model again costs nothing.
            self._latest_response = _copy_error(response) if isinstance(response, ProviderError) else response

    def _write_job(self, request_id: bytes, ticket: Json | None) -> None:
        if self.journal:
            record = b"" if ticket is None else dump_record({"ticket": encode_ticket(ticket), "request_id": request_id})
            self.journal.put(Table.MEDIA_JOBS, self.key, record)


def _copy_error(error: ProviderError) -> ProviderError:
    """The caller adds the usage of earlier requests to the error that it raises."""
    duplicate = ProviderError(str(error), error.kind)
    duplicate.partial = error.partial
    return duplicate
