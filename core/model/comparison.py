"""The parts of the summary that compare a candidate with the baseline and decide on it."""

from typing import Literal

from msgspec import Struct

from flipwatch.core.model.records import Interval
from flipwatch.core.model.rule import Metric

Decision = Literal["pass", "blocked", "undecided"]


Finding = Literal["better", "worse", "equivalent", "unproven"]


class Reason(Struct):
    rule: str  # sev1, critical, family, floor, worse, incomplete, errors, critical_error, review, confounded…
    decision: Decision
    message: str
    cases: list[str] = []
    owners: list[str] = []


class Gate(Struct):
    decision: Decision
    reasons: list[Reason]


class Pairs(Struct):
    both: int
    baseline_only: int
    candidate_only: int
    neither: int


class Move(Struct):
    case: str
    baseline: float
    candidate: float


class Secondary(Struct):
    metric: str
    baseline: float | None
    candidate: float | None
    interval: Interval | None
    p: float | None = None
    finding: Finding | None = None  # None: exploratory


class Comparison(Struct, kw_only=True):
    baseline: str
    candidate: str
    metric: Metric
    paired: bool
    cases: int
    runs: int
    difference: float | None
    interval: Interval | None
    suite_interval: Interval | None = None
    p: float | None = None
    test: str = ""
    finding: Finding
    extends: bool = False  # to similar cases
    sentence: str  # the finding, in plain words
    pairs: Pairs | None = None
    moves: list[Move] = []  # cases that moved, worst first
    secondary: list[Secondary] = []
    broken_cases: list[str] = []  # named by the hunt
