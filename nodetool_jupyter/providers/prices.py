"""What tokens cost. The table is genai-prices', as it was installed; nothing is fetched."""

import asyncio
import sys
from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module

from .capabilities import suggested_by
from .messages import Usage
from .profile import Profile


async def priced(profile: Profile, usage: Usage, media: Mapping[str, float] | None = None) -> Usage:
    """`media` counts what has a price of its own, by the table's names, such as `output_image_tokens`."""
    if profile.kind.prices and "genai_prices.data" not in sys.modules:
        await asyncio.to_thread(import_module, "genai_prices.data")  # Half a second, once.
    return replace(usage, cost=_cost(profile, usage, media or {}))


def fixed_price(profile: Profile) -> float | None:
    """What a call costs, if that is known before it is made."""
    if profile.call_prices and profile.model in profile.call_prices:
        return profile.call_prices[profile.model]
    return 0.0 if profile.kind.free and not profile.is_ollama_cloud and profile.input_price is None else None


def _cost(profile: Profile, usage: Usage, media: Mapping[str, float]) -> float | None:
    if profile.call_prices and profile.model in profile.call_prices:
        return profile.call_prices[profile.model]
    if profile.input_price is not None and profile.output_price is not None and usage.tokens:
        return (usage.input_tokens * profile.input_price + usage.output_tokens * profile.output_price) / 1e6
    if usage.cost is not None:
        return usage.cost  # The server's own figure.
    if profile.kind.free and not profile.is_ollama_cloud:
        return 0.0
    if not (profile.kind.prices and (usage.tokens or media)):
        return None
    import genai_prices

    counts = {name: count for name, count in {**vars(usage), **media}.items() if name != "cost" and count}
    try:
        cost = float(
            genai_prices.calc_price(
                genai_prices.Usage(**counts), profile.model, provider_id=profile.kind.prices
            ).total_price
        )
    except LookupError, ValueError:
        return None
    # Speech that is priced by the second is not free for costing nothing by the token.
    return None if not cost and suggested_by(profile.model) else cost
