"""How many cases and runs a question needs, and what they will cost."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from math import ceil, sqrt
from typing import Literal

import numpy as np
from msgspec import Struct, structs

from flipwatch.core.errors import FlipwatchError
from flipwatch.core.model.results import Results
from flipwatch.core.model.rule import Rule
from flipwatch.core.model.summary import Gain, Gap, Summary
from flipwatch.core.stats.difference import NORMAL, Noise
from flipwatch.core.stats.reliability import CaseStats
from flipwatch.core.summary import summarise
from flipwatch.core.summary.analysis import Analysis
from flipwatch.core.summary.looks import SETTLING_CHANCE
from flipwatch.core.summary.stopping import alpha_each, headline_metric, stated_margin

POWER = 8  # (1.96 + 0.84)²: four chances in five of finding the gap, at α = 0.05
FEWEST_CASES = 6  # with fewer, the test across cases can never be significant
LOST_CASES = 2  # what the test pays for estimating the spread from the cases themselves
USUAL_RUN_SHARE = 0.25  # of a pass rate's variance, where nothing is known of the suite
USUAL_SIZE = (50, 5)
SMALLEST = 1e-12
MOST_RUNS = 10**15


class Assumptions(Struct, kw_only=True):
    """What a plan rests on."""

    metric: Literal["pass", "score"] = "pass"
    mean: float | None = None
    run_variance: float
    case_variance: float
    difference_variance: float = 0.0  # between cases, of the difference between two arms
    cases: int
    runs: int
    min_runs: int = Rule().min_runs
    gap: float
    margin: float  # the rule's, where results give one; else the gap
    typical_score: float = 0.0  # what a trial loses if it collapses to 0; 0 where that is not known
    alpha: float = Rule().alpha
    alpha_each: float = Rule().alpha  # each candidate's share of it
    price: float | None = None  # dollars a trial
    assumed: list[str] = []  # what was neither given nor measured


class Size(Struct):
    """The size and price of an experiment."""

    cases: int
    runs: int
    trials: int
    cost: float | None


class Width(Struct):
    """The half-widths of one arm's intervals at some size."""

    size: Size
    similar_cases: float | None
    this_suite: float


class Plan(Struct, kw_only=True):
    """The sizes that a question needs. Each gives its answer about four times in five."""

    assumptions: Assumptions
    to_pass: Size | None  # two arms on these cases, for a harmless change to pass the gate
    to_find: Size | None  # likewise, for the gap to be found on this suite
    # The next two are for the test across cases, which `require = "better"` asks for too.
    same_cases: Size | None  # two arms on these cases; None when no number of runs would do
    other_sizes: list[Size]  # two arms, with as many cases as it takes
    now: Width
    double_runs: Width
    double_cases: Width | None
    advice: Literal["runs", "cases"]
    for_half_width: Size  # one arm, known to within the gap
    gaps: list[Gap] = []
    gains: list[Gain] = []


class Given(Struct, kw_only=True):
    """Plain numbers. Each replaces what results would have said."""

    gap: float | None = None
    cases: int | None = None
    runs: int | None = None
    pass_rate: float | None = None
    disagreement: float | None = None
    sd: float | None = None
    case_sd: float | None = None
    price: float | None = None


def plan(results: Results | None, given: Given) -> Plan:
    if not all(SMALLEST <= value <= 1 / SMALLEST for value in structs.astuple(given) if value):
        raise FlipwatchError("every number of a plan must be 0, or lie between 1e-12 and 1e12")
    if results is None:
        return plan_for(_assume(given, Given(), Rule().default_margin))
    summary = summarise(results)
    found = plan_for(_measured(Analysis(results), summary, given))
    if summary.scores:
        found.gaps, found.gains = summary.scores.gaps, summary.scores.gains
    return found


def _measured(analysis: Analysis, summary: Summary, given: Given) -> Assumptions:
    arms, metric = [arm for arm in summary.arms if arm.mean is not None], headline_metric(analysis.design)
    if not arms:
        raise FlipwatchError(f"{summary.name} has no graded trial to plan from")
    per_arm = [
        analysis.case_stats(metric, arm) for arm, each in enumerate(summary.arms) if each.mean is not None
    ]
    run, case = (
        _typical([each(by_case) for by_case in per_arm])
        for each in (CaseStats.run_variance, CaseStats.case_variance)
    )
    prices = [arm.cost.per_trial if arm.cost else None for arm in arms]
    judging = sum(arm.cost.judge or 0 for arm in arms if arm.cost) / summary.trials
    seen = Given(
        cases=max(arm.cases for arm in arms),
        runs=max(arm.runs for arm in arms),
        price=None if None in prices else sum(price or 0 for price in prices) / len(prices) + judging,
    )
    stated = stated_margin(analysis.design, metric)
    gap = stated or Rule().default_margin
    if metric == "pass":
        # Both from one arm, the noisiest: the variance between cases is what the one leaves of the other.
        arm, by_case = max(zip(arms, per_arm, strict=True), key=lambda each: each[1].run_variance() or 0)
        run = by_case.run_variance()
        seen.pass_rate, seen.disagreement = arm.mean, None if run is None else 2 * run
    elif run is None and given.sd is None:
        raise FlipwatchError(f"{summary.name} has one run of each case, which shows no spread: give --sd")
    else:
        seen.sd, seen.case_sd = sqrt(run or 0), None if case is None else sqrt(case)
        if not stated and summary.scores:
            widest = max((each.gap for each in summary.scores.gaps), default=0)
            gap = next(size for size in (widest, given.sd, seen.sd, gap) if size and size >= SMALLEST)
    found = _assume(given, seen, gap)
    found.min_runs, found.alpha = analysis.design.rule.min_runs, analysis.design.rule.alpha
    found.margin, found.alpha_each = analysis.observations.margin(metric), alpha_each(analysis.design)
    if metric != "pass":
        found.typical_score = analysis.observations.typical(metric)
    found.difference_variance = max(
        (_difference_variance(per_arm[0], f, found.gap) for f in per_arm[1:]), default=0.0
    )
    return found


def _typical(variances: list[float | None]) -> float | None:
    sds = [sqrt(variance) for variance in variances if variance is not None]
    return float(np.median(sds)) ** 2 if sds else None


def _difference_variance(before: CaseStats, after: CaseStats, gap: float) -> float:
    """How unevenly a change falls on the cases, scaled down where the change seen was larger than the gap."""
    shared = before.count * after.count > 0
    differences = (after.mean - before.mean)[shared]
    noises = [(by_case.run_variance(), by_case.count[shared]) for by_case in (before, after)]
    if len(differences) < 2 or any(run is None for run, _ in noises):
        return 0.0
    uneven = differences.var(ddof=1) - sum(np.mean((run or 0) / counts) for run, counts in noises)
    return max(0.0, float(uneven * (gap / max(gap, abs(differences.mean()))) ** 2))


def _assume(given: Given, seen: Given, gap: float) -> Assumptions:
    known = structs.replace(seen, **{k: v for k, v in structs.asdict(given).items() if v is not None})
    scored = known.sd is not None
    if scored and (given.pass_rate is not None or given.disagreement is not None):
        raise FlipwatchError(
            "--pass-rate and --disagreement describe verdicts, and cannot be used with scores"
        )
    if known.case_sd is not None and not scored:
        raise FlipwatchError("--case-sd describes scores, and needs --sd")
    found = Assumptions(
        run_variance=(known.sd or 0) ** 2,
        case_variance=(known.case_sd or 0) ** 2,
        cases=known.cases or (1 if scored and not known.case_sd else USUAL_SIZE[0]),
        runs=known.runs or USUAL_SIZE[1],
        gap=known.gap or gap,
        margin=known.gap or gap,
        price=known.price,
    )
    if scored:
        found.metric = "score"
    else:
        _split_pass_rate(found, known, given)
    return found


def _split_pass_rate(found: Assumptions, known: Given, given: Given) -> None:
    rate = found.mean = 0.5 if known.pass_rate is None else known.pass_rate
    if found.gap >= 1:
        raise FlipwatchError(
            f"a gap in a pass rate is a fraction: write {found.gap / 100:g} for {found.gap:g} points"
        )
    total = rate * (1 - rate)
    if given.disagreement is not None and given.disagreement > 2 * total + 1e-12:
        raise FlipwatchError(
            f"at a pass rate of {rate:.0%}, two runs disagree at most {2 * total:.0%} of the time"
        )
    if known.pass_rate is None:
        found.assumed.append("a pass rate of 50%, the hardest to measure")
    if known.disagreement is None and found.cases > 1:
        found.assumed.append(f"{USUAL_RUN_SHARE:.0%} of the variance lies between runs of the same case")
    run = USUAL_RUN_SHARE * total if known.disagreement is None else min(total, known.disagreement / 2)
    run = total if found.cases == 1 else run
    least = 1 / max(4, found.cases * found.runs)  # no flip so far does not mean none to come
    if run < least:
        found.assumed.append("that runs disagree now and then, more often than was seen or given")
    found.run_variance, found.case_variance = max(run, least), total - run


def plan_for(basis: Assumptions) -> Plan:
    cases, runs = basis.cases, basis.runs
    noise, uneven = _comparison_variances(basis)
    needed = basis.gap**2 / POWER  # the variance that the mean difference must come down to
    same_cases = None
    room = needed if cases == 1 else (cases - LOST_CASES) * needed - uneven
    if room > 0 and (cases == 1 or cases >= FEWEST_CASES):
        same_cases = _size(basis, cases, max(basis.min_runs, _up(noise / room)), arms=2)
    others = [
        _size(basis, max(FEWEST_CASES, LOST_CASES + _up((uneven + noise / k) / needed)), k, arms=2)
        for k in (basis.min_runs, 2 * basis.min_runs, 4 * basis.min_runs)
    ]
    spread = 4 * (basis.case_variance + basis.run_variance / (runs if cases > 1 else 1)) / basis.gap**2
    if basis.mean is not None and cases > 1:  # near 0 or 1 the phantom cases add to the width
        spread = spread / 2 + sqrt(spread**2 / 4 + 32 * ((basis.mean - 0.5) / basis.gap) ** 2)
    noisy = basis.run_variance / runs > basis.case_variance and basis.mean not in (0, 1)
    return Plan(
        assumptions=basis,
        to_pass=_to_pass(basis),
        to_find=_to_find(basis, noise),
        same_cases=same_cases,
        other_sizes=others if cases > 1 else [],
        now=_width(basis, cases, runs),
        double_runs=_width(basis, cases, 2 * runs),
        double_cases=_width(basis, 2 * cases, runs) if cases > 1 else None,
        advice="runs" if cases == 1 or noisy else "cases",
        for_half_width=_size(basis, *((_up(spread), runs) if cases > 1 else (1, _up(spread))), arms=1),
    )


def _to_pass(basis: Assumptions) -> Size | None:
    def passes(noise: Noise, luck: float) -> bool:
        return replace(noise, mean=-luck).lowest(basis.alpha) > -basis.margin

    return _fewest_runs(basis, 2 * basis.run_variance, 1, passes)


def _to_find(basis: Assumptions, variance: float) -> Size | None:
    def finds(noise: Noise, luck: float) -> bool:
        return replace(noise, mean=basis.gap - luck).interval(basis.alpha_each / 2)[0] > 0

    return _fewest_runs(basis, variance, basis.min_runs, finds)


def _fewest_runs(
    basis: Assumptions, variance: float, least: int, decides: Callable[[Noise, float], bool]
) -> Size | None:
    """By the gate's own bounds, given a pair of trials' variance and the bad luck of one time in five."""

    def enough(runs: int) -> bool:
        trials = basis.cases * runs
        if basis.metric == "pass":
            noise = Noise(0.0, variance / trials, trials, least_variance=1 / trials**2)
        else:
            noise = Noise(0.0, variance / trials, trials, max(1, trials - 1), collapse=basis.typical_score)
        return decides(noise, NORMAL.inv_cdf(SETTLING_CHANCE) * sqrt(noise.variance))

    runs = bisect_left(range(MOST_RUNS), True, lo=max(2, least), key=enough)
    return _size(basis, basis.cases, runs, arms=2) if runs < MOST_RUNS else None


def _comparison_variances(basis: Assumptions) -> tuple[float, float]:
    """Of a difference between two arms on one case: between runs, and between cases."""
    if basis.mean is None:
        return 2 * basis.run_variance, basis.difference_variance
    # The candidate is taken to mend a share of the failures or, where too few are left, to spoil some passes.
    room = 1 - basis.mean if basis.gap <= 1 - basis.mean else max(basis.mean, basis.gap)
    share = basis.gap / room
    candidate = (1 - share) * (basis.run_variance + share * (basis.case_variance + room**2))
    continuity = 2 * basis.gap / POWER  # verdicts come in whole numbers, which costs 2/gap pairs
    noise = basis.run_variance + candidate + continuity
    return noise, max(share**2 * basis.case_variance, basis.difference_variance)


def _up(amount: float) -> int:
    return max(1, ceil(amount - 1e-9))


def _size(basis: Assumptions, cases: int, runs: int, *, arms: int) -> Size:
    trials = arms * cases * runs
    return Size(cases, runs, trials, None if basis.price is None else trials * basis.price)


def _width(basis: Assumptions, cases: int, runs: int) -> Width:
    run = basis.run_variance / runs
    variance = (basis.case_variance + run) / cases
    if basis.mean is not None:  # with the four phantom cases
        squares = (cases - 1) * cases * variance + 1 + 4 * cases / (cases + 4) * (basis.mean - 0.5) ** 2
        variance = squares / (cases + 3) / (cases + 4)
    similar = 2 * sqrt(variance) if cases > 1 else None
    return Width(_size(basis, cases, runs, arms=1), similar, 2 * sqrt(run / cases))
