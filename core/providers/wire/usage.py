"""What a call is billed for. genai-prices reads it from the response."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct, structs

from flipwatch.core.model.records import Usage

_MOST_TOKENS = 10**9
# genai-prices' names for the fields of `Usage`.
_TOKEN_UNITS = (
    "input_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "output_tokens",
    "output_reasoning_tokens",
)


class Billed(Struct):
    """The usage of one model in one call."""

    units: dict[str, Any]  # under genai-prices' names, such as `cache_write_1h_tokens` or `web_searches`
    variant: dict[str, str] = {}  # what selects the price, such as the service tier
    model: str = ""  # where it is not the response's own
    dollars: float | None = None  # what the server says that it charged


def read_usage(
    document: Mapping[str, Any], provider: str, flavor: str, *, total: Any = None, **variant: Any
) -> list[Billed]:
    """Return the usage in a response, or nothing if it has none that makes sense.

    `provider` and `flavor` name the extractor. `total` is the server's own sum of the tokens.
    """
    if not (document.get("usage") or document.get("usageMetadata")):
        return []
    from genai_prices.data_snapshot import get_snapshot  # slow to import

    try:
        _, usage = (
            get_snapshot().find_provider(None, provider, None).extract_usage(document, api_flavor=flavor)
        )
    except (ValueError, TypeError):
        return []
    units = dict(vars(usage))
    prompt, output = units.get("input_tokens", 0), units.get("output_tokens", 0)
    reasoning = units.get("output_reasoning_tokens", 0)
    # xAI, and Gemini in OpenAI's format, leave reasoning out of the output tokens but bill it as output.
    if isinstance(total, int) and prompt + output < total < _MOST_TOKENS:
        units["output_tokens"], units["output_reasoning_tokens"] = (
            total - prompt,
            reasoning or total - prompt - output,
        )
    elif reasoning > output:
        units["output_tokens"] = output + reasoning
    if not 0 < prompt + output < _MOST_TOKENS:  # some servers send zeros in place of a count
        return []
    return [Billed(units, {name: str(value).lower() for name, value in variant.items() if value})]


def token_counts(units: Mapping[str, Any]) -> Usage:
    return Usage(*(int(units.get(name, 0)) for name in _TOKEN_UNITS))


def token_units(usage: Usage) -> dict[str, int]:
    return dict(zip(_TOKEN_UNITS, structs.astuple(usage), strict=True))
