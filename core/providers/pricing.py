"""What a call costs: by the suite's prices, else by the genai-prices list for the server that was called."""

from collections.abc import Mapping
from math import nan

import msgspec

from flipwatch.core.model.records import Usage
from flipwatch.core.model.rule import Price
from flipwatch.core.providers.routing import is_local, vendor_of
from flipwatch.core.providers.wire import ModelRequest, ModelResponse, chat
from flipwatch.core.providers.wire.usage import Billed, token_counts, token_units

Prices = Mapping[str, Price]


def cost_at(price: Price, usage: Usage) -> float:
    """Return dollars. The fields of `usage` may be arrays."""
    cached = price.input if price.cached is None else price.cached
    cache_write = price.input if price.cache_write is None else price.cache_write
    fresh = usage.input - usage.cached - usage.cache_write
    total = fresh * price.input + usage.cached * cached + usage.cache_write * cache_write
    return (total + usage.output * price.output) / 1e6


def cost_of_response(prices: Prices, response: ModelResponse, requested_model: str, url: str | None) -> float:
    """Return dollars, or NaN if they are unknown. `url` is the server's, or None if none was called."""
    models = (response.model or requested_model, requested_model)
    costs = [_cost(prices, (part.model,) if part.model else models, part, url) for part in response.billed]
    return sum(costs) if costs else nan


def cost_of_call(prices: Prices, models: tuple[str, ...], usage: Usage, url: str | None) -> float:
    """Price the tokens that an agent reported. With a `url` of "", the model implies the vendor."""
    return _cost(prices, models, Billed(token_units(usage)), url)


def _cost(prices: Prices, models: tuple[str, ...], billed: Billed, url: str | None) -> float:
    for model in models:
        if model in prices:
            return cost_at(prices[model], token_counts(billed.units))
    if url is None or (url and is_local(url)):
        return nan
    if billed.dollars is not None and vendor_of(url) == "openrouter":
        return billed.dollars
    import genai_prices  # slow to import

    try:
        usage = genai_prices.Usage(**billed.units)
        price = genai_prices.calc_price(
            usage, models[0], provider_api_url=url or None, price_context=billed.variant
        )
    except (LookupError, ValueError):
        return nan
    return float(price.total_price)


def ask_for_usage(request: ModelRequest, url: str, prices: Prices) -> bytes | None:
    """Return the body of a streamed chat completion with usage turned on, if it was off and has a price.

    OpenAI reports a stream's usage only on request, and LangChain stops requesting it once OPENAI_BASE_URL is
    set. Other vendors are left alone: most report it unasked, and some refuse the option.
    """
    document = request.document
    if not (isinstance(document, dict) and document.get("stream") and chat.PATH.search(request.endpoint)):
        return None
    options = document.get("stream_options") or {}
    if not isinstance(options, dict) or options.get("include_usage"):
        return None
    vendor = vendor_of(url)
    if vendor == "azure":  # older versions of its API refuse the option
        version = request.path.partition("api-version=")[2]
        wanted = not version or version >= "2024-09"
    else:
        wanted = vendor in ("openai", "google") or (not vendor and bool(prices))
    return (
        msgspec.json.encode(document | {"stream_options": options | {"include_usage": True}})
        if wanted
        else None
    )
