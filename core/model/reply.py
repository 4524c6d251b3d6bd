"""What an agent may return in place of plain text. Agents import this, so it imports almost nothing."""

from __future__ import annotations  # workers load this under the agent's Python, which may be 3.9

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Reply:
    """An output, with whatever else the agent knows about its trial."""

    output: str = ""
    steps: list[Any] = field(default_factory=list)  # `Step`s, their fields as dicts, or chat messages
    scores: dict[str, float] = field(default_factory=dict)
    artifacts: list[str] = field(default_factory=list)  # paths of files that the run produced
    usage: dict[str, int] | None = None  # input, cached, cache_write, output, reasoning
    model: str = ""
    cost: float | None = None  # dollars


@dataclass(frozen=True)
class TrialInfo:
    """Passed to a function that has a parameter named `trial`."""

    arm: str
    case: str
    run: int
    variables: dict[str, Any]  # the case's fields
