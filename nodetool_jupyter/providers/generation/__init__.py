"""Making and hearing media, whatever the provider. Each vendor's API is one module here."""

from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from ..credentials import find_credentials, known_keys
from ..metering import CallSession, ModelCall, RequestState, current_request_state, execute_call
from ..prices import priced
from ..profile import Profile
from ..throttle import throttle_of
from .orders import File, Order, Product

if TYPE_CHECKING:
    from .vendor import Vendor

MOST_SECONDS = 3600


async def vendor_for(profile: Profile, typed_key: str | None = None) -> Vendor:
    from ..transport import Connection

    # The limits count orders, not polls. And a server says nothing while it draws.
    direct = replace(
        profile,
        concurrency=None,
        requests_per_minute=None,
        tokens_per_minute=None,
        idle_timeout=profile.request_timeout,
    )
    kind: type[Vendor] = import_module(f".{profile.kind.generation}", __name__).VENDOR
    return kind(Connection(direct, await find_credentials(profile, typed_key)))


async def generate(profile: Profile, order: Order, timeout: float | None = None) -> Product:
    """Inside a run it is counted, capped, cached and journalled like any other model call."""
    profile = replace(profile, input_price=None, output_price=None)  # Those are its language model's.
    if profile.extra_body and not profile.kind.chats:
        order = replace(order, options={**profile.extra_body, **order.options})
    outcome: tuple[Product, bool] = await execute_call(
        ModelCall(profile, order, partial(_order, profile, order, timeout or MOST_SECONDS))
    )
    return outcome[0]


async def _order(profile: Profile, order: Order, timeout: float, session: CallSession, _: object) -> Product:
    return await session.send(order, partial(_generate, profile, order, timeout))


async def _generate(profile: Profile, order: Order, timeout: float) -> Product:
    from .jobs import carry_out

    vendor = await vendor_for(profile)
    vendor.accept(order, current_request_state.get() or RequestState())
    async with throttle_of(profile).turn(0):
        outcome = await carry_out(vendor, timeout)
    files = [file for file in outcome.files if isinstance(file, File)]
    usage = await priced(profile, outcome.usage, outcome.media_usage)
    return Product(files, known_keys(outcome.text or "").strip(), usage, vendor.notes)
