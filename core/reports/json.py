"""The summary as JSON, and its schema."""

import re
from typing import Any

import msgspec

from flipwatch.core.model.results import Source
from flipwatch.core.model.summary import Summary

# JSON allows these raw, but a terminal would obey them.
_TERMINAL_CONTROLS = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def render(source: Source, summary: Summary) -> str:
    return encode(summary)


def encode(value: msgspec.Struct) -> str:
    text = msgspec.json.format(msgspec.json.encode(value)).decode()
    return _TERMINAL_CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text) + "\n"


def schema() -> dict[str, Any]:
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Flipwatch report",
        "description": "Rates are fractions. What cannot be computed is null, never 0.",
        **msgspec.json.schema(Summary),
    }
