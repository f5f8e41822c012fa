"""The one loop for every vendor: submit, poll, download, and cancel. An order is placed at most once."""

import asyncio
import contextlib
import time
from dataclasses import replace

from ...core.errors import ProviderError
from ...core.values import Json
from ..metering import show_progress
from ..transport import UNSETTLED
from .downloads import download
from .orders import File, Job, Link, Outcome, Waiting
from .vendor import Vendor

FIRST_POLL_SECONDS = 0.25
_MOST_POLL_SECONDS = 5
_CANCEL_SECONDS = 5
_MOST_FAILED_POLLS = 5
_PASSING = ("connection", "timeout", "cut", "dropped", "overloaded", "rate_limit", "server")
_UNCHARGED = ("failed", "cancelled", "refused")
_MALFORMED = (LookupError, TypeError, AttributeError, ValueError)


async def carry_out(vendor: Vendor, timeout: float) -> Outcome:
    """Its files are all downloaded. `request_state` says how far an earlier attempt came, and is kept up to date."""
    try:
        async with asyncio.timeout(timeout):
            return await _resume_or_start(vendor)
    except TimeoutError:
        error = ProviderError(f"{vendor.profile.model} did not finish within {timeout:g} s.", "timeout")
    except _MALFORMED as raised:
        cause = f"{type(raised).__name__}: {raised}"[:200]
        error = ProviderError(f"{vendor.profile.address} did not answer as expected ({cause}).", "protocol")
    except ProviderError as raised:
        error = raised
    raise _after_failure(vendor, error)


def _after_failure(vendor: Vendor, error: ProviderError) -> ProviderError:
    """Keeps the ticket if the result can still be had, and says what running again will do."""
    request_state, message, kind = (
        vendor.request_state,
        vendor.connection.credentials.hide_in(str(error))[:2000],
        error.kind,
    )
    if request_state.ticket and kind in (*_PASSING, "auth", "quota"):
        if vendor.has_finished:
            message = f"The order was carried out, but its result could not be downloaded. {message}"
        step = "repeats only the download" if vendor.has_finished else f"asks after job {request_state.ticket['id']}"
        advice = f"Running the same again {step}. With resume=False it is ordered anew."
        return ProviderError(f"{message} {advice}", "unsettled")
    if request_state.ticket is not None:
        if vendor.has_finished:
            message = f"{message} The order was carried out. Running it again orders it anew."
        elif kind in _PASSING:
            message, kind = f"{message} {UNSETTLED}", "unsettled"
        elif kind in _UNCHARGED:
            request_state.set_billable(False)
        request_state.set_ticket(None)
    return ProviderError(message, kind, retry_after=error.retry_after)


async def _resume_or_start(vendor: Vendor) -> Outcome:
    request_state = vendor.request_state
    if request_state.ticket == {}:
        raise ProviderError(f"An earlier run ended while this order was on its way. {UNSETTLED}", "unsettled")
    if ticket := request_state.ticket:
        vendor.count_as_placed()
        vendor.notes += ticket["notes"]
        return await _with_files(vendor, ticket.get("outcome") or await _follow(vendor, ticket))
    started = await vendor.start()
    if isinstance(started, Job):
        request_state.set_ticket(ticket := started.ticket | {"notes": list(vendor.notes)})
        started = await _follow(vendor, ticket)
    elif any(isinstance(file, Link) for file in started.files):
        request_state.set_ticket({"outcome": started, "notes": list(vendor.notes)})
    return await _with_files(vendor, started)


async def _follow(vendor: Vendor, ticket: Json) -> Outcome:
    began, pause, failures = time.monotonic(), FIRST_POLL_SECONDS, 0
    try:
        while True:
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, _MOST_POLL_SECONDS)
            try:
                state, failures = await vendor.poll(ticket), 0
            except ProviderError as error:
                failures += 1
                if error.kind not in _PASSING or failures >= _MOST_FAILED_POLLS:
                    raise
                state = Waiting("No answer")
            if isinstance(state, Outcome):
                return state
            show_progress(state.fraction, f"{state.message}, {time.monotonic() - began:.0f} s")
    except asyncio.CancelledError:
        with contextlib.suppress(ProviderError, TimeoutError):
            await asyncio.wait_for(vendor.cancel(ticket), _CANCEL_SECONDS)
        raise


async def _with_files(vendor: Vendor, outcome: Outcome) -> Outcome:
    vendor.has_finished = True
    files: list[File] = []
    for file in outcome.files:
        if isinstance(file, Link):
            file = await download(file, vendor.connection, keeps_own_files=vendor.keeps_own_files)
        files.append(file)
    vendor.require_usable(files, outcome.text)
    return replace(outcome, files=files)
