"""A model's reply, alike for every API."""

from typing import Any

from msgspec import Struct

from flipwatch.core.model.records import Usage
from flipwatch.core.model.trace import Step
from flipwatch.core.model.trial_error import TrialError, bad_reply

_MOST_TOKENS = 10**9


class ModelResponse(Struct):
    steps: list[Step]
    model: str
    usage: Usage | None
    flags: int = 0

    @property
    def text(self) -> str:
        return "\n".join(step.text for step in self.steps if step.kind == "assistant")


def count(usage: Any, *keys: str) -> int:
    """A token count under nested keys. Vendors send null for one that does not apply."""
    for key in keys:
        usage = (usage or {}).get(key)
    if not 0 <= (tokens := int(usage or 0)) < _MOST_TOKENS:
        raise ValueError(f"{tokens} is no token count")
    return tokens


def unfinished() -> TrialError:
    return bad_reply("the stream closed before the model had finished", retryable=True)
