"""What tokens cost: by the suite's prices, else by the genai-prices list for the server that was called."""

from collections.abc import Mapping
from math import nan

from flipwatch.core.model.records import Usage
from flipwatch.core.model.rule import Price

Prices = Mapping[str, Price]


def cost_at(price: Price, usage: Usage) -> float:
    """Works as well on a `Usage` whose fields are arrays."""
    cached = price.input if price.cached is None else price.cached
    cache_write = price.input if price.cache_write is None else price.cache_write
    fresh = usage.input - usage.cached - usage.cache_write
    total = fresh * price.input + usage.cached * cached + usage.cache_write * cache_write
    return (total + usage.output * price.output) / 1e6


def cost_of_call(prices: Prices, models: tuple[str, ...], usage: Usage, url: str | None) -> float:
    """NaN when unknown. `models` are the names it goes by; `url` is None for a server with no list price."""
    for model in models:
        if model in prices:
            return cost_at(prices[model], usage)
    return _list_price(models[0], usage, url) if url is not None else nan


def _list_price(model: str, usage: Usage, url: str) -> float:
    import genai_prices  # slow to import, and many suites never need it

    tokens = genai_prices.Usage(
        input_tokens=usage.input,
        cache_read_tokens=usage.cached,
        cache_write_tokens=usage.cache_write,
        output_tokens=usage.output,
    )
    try:
        return float(genai_prices.calc_price(tokens, model, provider_api_url=url or None).total_price)
    except (LookupError, ValueError):
        return nan
