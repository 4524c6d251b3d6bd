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
_PLAIN_CHAT_UNITS = {  # by outer and inner key
    ("prompt_tokens", "prompt_tokens"): "input_tokens",
    ("completion_tokens", "completion_tokens"): "output_tokens",
    ("prompt_tokens_details", "cached_tokens"): "cache_read_tokens",
    ("completion_tokens_details", "reasoning_tokens"): "output_reasoning_tokens",
}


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
    units = _plain_chat_units(document["usage"]) if flavor == "chat" else None
    if not (units := units or _extracted_units(document, provider, flavor)):
        return []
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


def _extracted_units(document: Mapping[str, Any], provider: str, flavor: str) -> dict[str, Any] | None:
    from genai_prices.data_snapshot import get_snapshot  # slow to import

    try:
        vendor = get_snapshot().find_provider(None, provider, None)
        return dict(vars(vendor.extract_usage(document, api_flavor=flavor)[1]))
    except (ValueError, TypeError):
        return None


def _plain_chat_units(usage: Mapping[str, Any]) -> dict[str, Any] | None:
    """Read the commonest usage without genai-prices, which would add a tenth to a short call's CPU.

    Return None if it holds any other count that is not zero.
    """
    units = {}
    for key, value in usage.items():
        for name, count in value.items() if isinstance(value, dict) else ((key, value),):
            if (unit := _PLAIN_CHAT_UNITS.get((key, name))) and type(count) is int and count >= 0:
                units[unit] = count
            elif count and name != "total_tokens":
                return None
    return units if "input_tokens" in units and "output_tokens" in units else None


def token_counts(units: Mapping[str, Any]) -> Usage:
    return Usage(*[int(units.get(name, 0)) for name in _TOKEN_UNITS])


def token_units(usage: Usage) -> dict[str, int]:
    return dict(zip(_TOKEN_UNITS, structs.astuple(usage), strict=True))
