"""What a runner reports."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from flipwatch.core.model.records import Verdict
from flipwatch.core.model.summary import Summary
from flipwatch.core.model.trace import Trace


class Started(Struct, frozen=True):
    """A stage has begun: the live trials, a control, a rejudging or forks."""

    path: Path
    name: str
    stage: Literal["live", "control", "rejudge", "fork"]
    done: int
    total: int  # trials; for a repeated command, runs


class TrialFinished(Struct, frozen=True):
    """Sent once the trial is safe in the file."""

    stage: Literal["live", "control", "hunt", "confirm", "fork"]
    arm: str
    case: str
    run: int
    verdict: Verdict | None
    severity: int | None
    error: str | None
    score: float | None
    trace: Trace


class Progressed(Struct, frozen=True):
    """Sent a few times a second while anything moves."""

    done: int
    total: int
    paused: bool
    backoff: float  # seconds for which a server has asked everyone to wait


class Ended(Struct, frozen=True):
    """Sent last."""

    path: Path
    summary: Summary


Event = Started | TrialFinished | Progressed | Ended
