"""The one summary behind every output. Encoded as it stands, it is the JSON report.

Rates are fractions. What cannot be computed is None, never 0.
"""

from typing import Literal

from msgspec import Struct

from flipwatch.core.model.comparison import Comparison, Decision, Gate
from flipwatch.core.model.records import Interval, Usage
from flipwatch.core.model.rule import Rule, Scoring


class TrialRef(Struct):
    arm: str
    case: str
    run: int


class Percentiles(Struct):
    p50: float
    p95: float


class BandPoint(Struct):
    """Both intervals as they stood after this many trials."""

    trials: int
    mean: float
    interval: Interval | None
    suite_interval: Interval | None


class Layers(Struct):
    """Where the variance is, and which purchase would narrow the interval more."""

    run: float
    case: float
    advice: Literal["runs", "cases"]


class CaseCount(Struct):
    case: str
    passed: int
    graded: int


class Family(Struct):
    name: str
    cases: int
    graded: int
    passed: int
    errors: int
    mean: float | None
    interval: Interval | None


class ControlSummary(Struct):
    replays: int
    failures: int
    kinds: dict[str, int]  # no_fixture, dropped, changed, or an error kind; one for each failure
    wait: Percentiles | None
    overhead: Percentiles | None


class JudgeCheck(Struct):
    check: str
    traces: int
    flipping: int
    errors: int


class JudgeSummary(Struct):
    traces: int
    flipping: int
    checks: list[JudgeCheck]
    cases: list[str]  # those with a trace on which the judge flipped


class Cost(Struct):
    tokens: Usage | None
    cache_share: float | None
    total: float | None  # None unless every trial that used tokens has a price
    known: float | None  # the part that has one
    unpriced: int
    judge: float | None
    per_trial: float | None
    per_pass: float | None
    spread: Percentiles | None
    score_correlation: float | None  # Spearman, between what a run spent and what it scored


class Worker(Struct):
    name: str
    trials: int
    errors: int
    passed: int


class ArmSummary(Struct, kw_only=True):
    name: str
    factors: dict[str, str] = {}
    cases: int  # with a finished trial
    graded_cases: int = 0  # the denominator of `mean`
    runs: int = 0  # the most that any case has finished
    planned: int | None = None
    started: int = 0
    trials: int  # finished, errors included
    completed: int = 0  # finished with a verdict or a score
    compliant: int = 0
    noncompliant: int = 0
    passed: int
    unclear: int = 0
    errors: int
    error_kinds: dict[str, int] = {}
    sev1: int
    sev2: int = 0
    sev3: int = 0
    sev1_trials: list[TrialRef] = []
    mean: float | None = None  # of the score where there is one, else the pass rate
    pass_rate: float | None = None
    bounds: Interval | None = None
    interval: Interval | None = None
    suite_interval: Interval | None = None
    stderr: float | None = None
    band: list[BandPoint] = []
    layers: Layers | None = None
    run_means: list[float | None] = []
    run_sd: float | None = None
    flipping: int = 0
    flip_cases: int = 0  # with two graded runs or more: the denominator of `flip_rate`
    flip_rate: float | None = None
    flip_interval: Interval | None = None  # for similar cases, as are those of pass^k and pass@k
    disagreement: float | None = None
    worst_flippers: list[CaseCount] = []
    hard_cases: list[str] = []
    pass_all: dict[str, float | None] = {}
    pass_all_interval: dict[str, Interval] = {}
    pass_any: dict[str, float | None] = {}
    pass_any_interval: dict[str, Interval] = {}
    families: list[Family] = []
    sd: float | None = None
    best: float | None = None
    best_of_all: float | None = None  # non-compliant runs included
    truncated: int = 0
    filtered: int = 0
    refused: int = 0
    retried: int = 0
    latency: Percentiles | None = None
    cost: Cost | None = None
    models: list[str] = []
    workers: list[Worker] = []
    control: ControlSummary | None = None
    judge: JudgeSummary | None = None
    gate: Gate


class Gap(Struct):
    stronger: str
    weaker: str
    shared: dict[str, str]  # the factor levels that the two have in common
    gap: float
    sds: float | None
    wrong_ranking: dict[str, float]  # by number of runs
    runs_needed: float | None


class Gain(Struct):
    """What moving one factor from `before` to `after` gains, pooled and at each level of the other."""

    factor: str
    before: str
    after: str
    pooled: float
    runs_needed: float | None
    by_level: dict[str, float]
    chi2: float | None
    p: float | None


class BestOf(Struct):
    k: int
    median: float | None
    mean: float | None
    none_compliant: float  # the chance that all k are rejected
    cost: float | None


class ScoreSummary(Struct, kw_only=True):
    scoring: Scoring
    median_sd: float | None
    range_of_means: float | None
    noncompliant_on_top: int  # how many of the very best scores broke the rules
    gaps: list[Gap] = []
    gains: list[Gain] = []
    best_of: list[BestOf] = []
    retained: float | None = None


class Summary(Struct, kw_only=True):
    name: str
    origin: str
    simulated: bool
    status: Literal["running", "stopped", "complete"]
    reason: str  # why it stopped or ended early
    decision: Decision
    rule: Rule
    rule_hash: str
    rule_applied_later: bool
    planned: int | None
    trials: int
    calls_saved: int = 0
    per_second: float | None = None
    seconds_left: float | None = None
    cost: float | None = None  # arms, judges and reruns together
    arms: list[ArmSummary]
    comparisons: list[Comparison]
    scores: ScoreSummary | None = None
    review_queue: list[TrialRef] = []
    notes: list[str] = []  # no output varied, the model changed, drift, another tool's headline…
