"""The one summary behind every output. Encoded as it stands, it is the JSON report.

Rates are fractions. What cannot be computed is None, never 0.
"""

from typing import Literal

from msgspec import Struct

from flipwatch.core.model.comparison import Comparison, Decision, Gate
from flipwatch.core.model.records import Interval, Usage
from flipwatch.core.model.results import Selection, Spend
from flipwatch.core.model.rule import Rule, Scoring


class TrialRef(Struct):
    """Names one trial. Runs count from 1."""

    arm: str
    case: str
    run: int


class Percentiles(Struct):
    """The median and the 95th percentile."""

    p50: float
    p95: float


class BandPoint(Struct):
    """Both intervals as they stood after this many trials."""

    trials: int
    mean: float
    interval: Interval | None
    suite_interval: Interval | None


class Layers(Struct):
    """The variance between runs and between cases, and whether more runs or more cases would help more."""

    run: float
    case: float
    advice: Literal["runs", "cases"]
    run_share: float | None = None  # of the variance of the mean; the advice is "runs" when it is over a half


class CaseCount(Struct):
    """How many of a case's graded runs passed."""

    case: str
    passed: int
    graded: int


class Family(Struct):
    """One arm's results on one family of cases."""

    name: str
    cases: int
    graded: int
    passed: int
    errors: int
    mean: float | None
    interval: Interval | None


class ControlSummary(Struct):
    """How one arm's trials went when their recorded responses were replayed."""

    replays: int
    failures: int
    kinds: dict[str, int]  # no_fixture, dropped, changed, or an error kind; one for each failure
    wait: Percentiles | None
    overhead: Percentiles | None
    inexact: int = 0  # replays in which a request differed from its recording
    redacted: int = 0  # replays that differed after a secret was removed from the recording; not failures


class JudgeCheck(Struct):
    """How steady one judge check was when it graded the same traces again."""

    check: str
    traces: int
    flipping: int
    errors: int


class JudgeSummary(Struct):
    """How steady an arm's judge checks were, taken together."""

    traces: int
    flipping: int
    checks: list[JudgeCheck]
    cases: list[str]  # those with a trace on which the judge flipped
    redacted: int = 0  # traces left out, as the judge first saw them with a secret that was then removed


class Cost(Struct):
    """The tokens and dollars of one arm's finished trials. A shared call counts for each arm that used it."""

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
    score_correlation_interval: Interval | None = None


class Worker(Struct):
    """The trials that one machine of a cluster ran for an arm."""

    name: str
    trials: int
    errors: int
    passed: int


class ArmSummary(Struct, kw_only=True):
    """Every figure of one arm."""

    name: str
    factors: dict[str, str] = {}
    started_at: str | None = None  # ISO 8601, UTC
    commit: str = ""
    stored: str = ""  # the file that a stored baseline's trials were copied from
    cases: int  # with a finished trial
    graded_cases: int = 0  # the denominator of `mean`
    runs: int = 0  # the most that any case has finished
    fewest_runs: int = 0  # the fewest that one of `cases` has finished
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
    suite_interval_method: Literal["fixed", "sequence"] = "sequence"  # "fixed" once the plan has run out
    unsteady: bool = False  # whole runs differ more than their trials explain, which widened that interval
    stderr: float | None = None
    band: list[BandPoint] = []
    layers: Layers | None = None
    run_means: list[float | None] = []
    run_sd: float | None = None
    flipping: int = 0
    flip_cases: int = 0  # with two graded runs or more: the denominator of `flip_rate`
    flip_rate: float | None = None
    flip_interval: Interval | None = None  # for similar cases, as are those of pass^k and pass@k
    flip_runs: int = 0  # that interval allows for the flips that this many runs of every case would show
    disagreement: float | None = None
    worst_flippers: list[CaseCount] = []
    hard_cases: list[str] = []
    k_cases: int = 0  # the cases behind pass^k and pass@k: for every k, those that reach the largest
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
    unrecorded: int = 0  # trials in which no call came through the recorder
    unrecorded_trials: list[TrialRef] = []  # the first 100
    untouched: int = 0  # trials whose every call was shared with an earlier arm
    latency: Percentiles | None = None
    cost: Cost | None = None
    models: list[str] = []
    workers: list[Worker] = []
    control: ControlSummary | None = None
    judge: JudgeSummary | None = None
    gate: Gate


class Gap(Struct):
    """The difference between two arms' mean scores, and how reliably a few runs would show it."""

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
    """The score of the attempt that is kept out of k."""

    k: int
    median: float | None
    mean: float | None
    none_compliant: float  # the chance that all k are rejected
    cost: float | None
    gap: float | None = None  # how much better `mean` would be if the primary score itself chose


class ScoreSummary(Struct, kw_only=True):
    """The figures that only numeric scores have."""

    scoring: Scoring
    median_sd: float | None
    range_of_means: float | None
    noncompliant_on_top: int  # how many of the very best scores broke the rules
    gaps: list[Gap] = []
    gains: list[Gain] = []
    best_of: list[BestOf] = []
    retained: float | None = None


class RankedArm(Struct):
    """One arm's place among three or more."""

    name: str
    rank: int  # from 1; arms with equal means share one
    mean: float  # over the cases that every ranked arm has
    tied_with_best: bool  # the data cannot tell it from the best; true of the best itself
    decision: Decision  # its gate's
    cost: float | None  # dollars a trial


class Ranking(Struct):
    """Three or more arms, best first."""

    cases: int
    arms: list[RankedArm]
    cheapest: str | None  # of the arms that pass the gate and whose cost is known
    unpriced: list[str]  # arms that pass the gate, but whose cost is not known


class ChangedVerdict(Struct):
    """A trial that regrading gave another outcome: pass, unclear, sev-1 to sev-3, scored or error."""

    arm: str
    case: str
    run: int
    before: str
    after: str


class Regraded(Struct):
    """The experiment whose trials were graded again, and what that changed."""

    file: str
    changed: list[ChangedVerdict]


class UnlikeFiles(Struct):
    """Says that files which were read as further runs of one arm differ by more than noise."""

    arm: str
    file: str  # the first after the largest change
    before: float
    after: float
    sentence: str


class Summary(Struct, kw_only=True):
    """Every figure and decision of one experiment."""

    name: str
    origin: str
    from_suite: bool = True  # as on `Design`, as is the next
    imported: bool = False
    simulated: bool
    started_at: str | None = None  # ISO 8601, UTC
    commit: str = ""  # of the git repository that holds the suite
    selection: Selection | None = None  # set when only part of the suite ran
    regraded: Regraded | None = None
    unlike_files: list[UnlikeFiles] = []  # when there are any, the pooled means describe no one experiment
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
    cost: float | None = None  # all that was spent; None unless every part of it has a price
    known_cost: float | None = None  # the part that has one
    spend: Spend | None = None  # live and shared calls, where they were counted
    arms: list[ArmSummary]
    comparisons: list[Comparison]
    ranking: Ranking | None = None
    scores: ScoreSummary | None = None
    review_queue: list[TrialRef] = []
    notes: list[str] = []  # no output varied, the model changed, drift, another tool's headline…
