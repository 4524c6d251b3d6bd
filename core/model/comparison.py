"""The parts of the summary that compare a candidate with the baseline and decide on it."""

from typing import Literal

from msgspec import Struct

from flipwatch.core.model.records import Interval
from flipwatch.core.model.rule import Metric

Decision = Literal["pass", "blocked", "undecided"]
Finding = Literal["better", "worse", "equivalent", "unproven"]
# Why a finding is `unproven`.
Doubt = Literal["", "no data", "unfinished", "unpaired", "few runs", "errors", "review", "picked", "noise"]
FixStatus = Literal["fixed", "still failing", "not shown yet", "still passing", "newly failing"]


class Reason(Struct):
    """One cause of a block, or one thing that a pass still lacks."""

    rule: str  # listed in docs/decisions.md
    decision: Decision
    message: str  # a clause with no full stop, which names the first few of `cases`
    cases: list[str] = []
    owners: list[str] = []
    advice: str = ""  # what to do about it, as a sentence
    families: list[str] = []


class Gate(Struct):
    """Whether one arm may ship. The most important reason comes first."""

    decision: Decision
    reasons: list[Reason]
    known_passing: list[str] = []  # cases and families that the rule lists as `known`, and that now pass


class Pairs(Struct):
    """Trials of one case and run that both arms had graded, counted by which arm passed."""

    both: int
    baseline_only: int
    candidate_only: int
    neither: int


class Move(Struct):
    """A case whose mean differs between the arms."""

    case: str
    baseline: float
    candidate: float


class Secondary(Struct):
    """Both arms on a metric other than the one that decides."""

    metric: str
    baseline: float | None
    candidate: float | None
    interval: Interval | None
    p: float | None = None
    finding: Finding | None = None  # None: exploratory


class FamilyComparison(Struct):
    """Both arms on the cases of one family that they have in common."""

    name: str  # "" for the cases with no family
    cases: int
    baseline: float
    candidate: float
    difference: float
    interval: Interval | None  # 95%, for these cases, once the plan has finished
    pairs: Pairs | None
    broken: bool


class Suspect(Struct):
    """A case that looks broken on too few runs to prove it. The counts are of its fresh runs."""

    case: str
    status: Literal["waiting", "broken", "cleared"]
    baseline_passed: int = 0
    baseline_runs: int = 0
    candidate_passed: int = 0
    candidate_runs: int = 0


class CaseFix(Struct):
    """How a chosen case stands against a stored baseline."""

    case: str
    status: FixStatus
    baseline_passed: int
    baseline_runs: int
    candidate_passed: int
    candidate_runs: int
    runs_needed: int | None = None  # if not shown yet: the passes in all that would show it, where any would


class Comparison(Struct, kw_only=True):
    """One candidate against the baseline. A difference is the candidate's mean less the baseline's."""

    baseline: str
    candidate: str
    metric: Metric
    paired: bool
    cases: int
    runs: int
    trials: int = 0  # the candidate's, in the cases compared
    baseline_mean: float | None = None  # on the cases compared, as is the next
    candidate_mean: float | None = None
    difference: float | None
    interval: Interval | None  # for similar cases
    suite_interval: Interval | None = None  # the one that `test` decides by
    p: float | None = None
    test: str = ""
    finding: Finding
    doubt: Doubt = ""  # why the finding is `unproven`
    extends: bool = False  # to similar cases
    sentence: str  # the finding, in plain words
    margin: float | None = None  # in the metric's units
    margin_assumed: bool = False  # the rule states none for this number, so it is a share of `baseline_mean`
    possible_loss: float | None = None  # the largest not ruled out; a pass needs it under `margin`
    runs_to_settle: int | None = None  # in all, as `resume --repeat` takes them
    unsteady: bool = False  # whole runs differ more than their trials explain, so the interval is from runs
    pairs: Pairs | None = None
    moves: list[Move] = []  # cases that moved, worst first
    families: list[FamilyComparison] = []
    secondary: list[Secondary] = []
    broken_cases: list[str] = []
    broken_families: list[str] = []
    suspects: list[Suspect] = []
    missing_cases: list[str] = []  # the baseline has them and the candidate does not
    incomparable: list[str] = []  # left out, since the case or its checks differ between the arms
    new_cases: list[str] = []  # left out, since the baseline does not have them
    compliance: tuple[float, float] | None = None  # the baseline's and the candidate's, unless both are 1
    stored: str = ""  # the file that the baseline's trials came from
    started: tuple[float, float] | None = None  # Unix times, where the arms ran in separate experiments
    different_days: bool = False  # by UTC
    different_models: bool = False  # as the servers reported them, where the arms ran separately
    touched: list[str] | None = None  # with shared calls: the cases in which the arms did not act alike
    fixes: list[CaseFix] = []  # for part of a suite, run against a stored baseline
