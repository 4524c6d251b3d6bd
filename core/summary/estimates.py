"""An arm's mean with both of its intervals, now and as they stood earlier."""

from dataclasses import dataclass, replace
from math import sqrt

import numpy as np

from flipwatch.core.model.records import Interval, Outcome
from flipwatch.core.model.rule import Metric
from flipwatch.core.model.summary import BandPoint, Family
from flipwatch.core.stats.arrays import Floats, Ints, known, mean_of, ratio
from flipwatch.core.stats.difference import Difference
from flipwatch.core.stats.intervals import (
    ALPHA,
    exact_binomial,
    including,
    padded_rate,
    skewed_mean,
    skewed_widths,
    within_bounds,
)
from flipwatch.core.stats.sequence import Track
from flipwatch.core.summary.analysis import Analysis, Feed
from flipwatch.core.summary.stopping import headline_metric

BAND_POINTS = 32
BAND_WORK = 1_000_000  # points × cases
PHANTOM_FLIPS = 3  # added to those seen, since a suite that seldom flips may show none


@dataclass(frozen=True)
class Estimate:
    """The intervals of an arm's mean. `fixed` says that the suite's interval is the fixed-design one."""

    interval: Interval | None = None
    suite_interval: Interval | None = None
    band: tuple[BandPoint, ...] = ()
    fixed: bool = False
    unsteady: bool = False


def arm_mean(analysis: Analysis, arm: int) -> float | None:
    """The mean of the case means; or, under adaptive allocation, the sequence's unbiased estimate."""
    mean = mean_of(analysis.tally.mean[arm])
    if mean is not None and analysis.adaptive and not analysis.design.scoring:
        sequence = analysis.sequence(analysis.feed(arm))
        return sequence.estimate() if sequence.steps else mean
    return mean


def estimate(analysis: Analysis, arm: int, mean: float | None) -> Estimate:
    if mean is None:
        return Estimate()
    metric, means, feed = headline_metric(analysis.design), analysis.tally.mean[arm], analysis.feed(arm)
    if metric == "pass":
        track = analysis.sequence(feed).track(ALPHA)
    else:
        track = analysis.number_track(feed, metric, ALPHA)
    interval = including(_interval_of(analysis, arm, np.arange(len(means))), mean)
    fixed, unsteady = (
        _fixed_interval(analysis, metric, arm) if analysis.fixed_design_finished else (None, False)
    )
    watched = track.at()
    if watched and not fixed and metric != "pass" and (skewed := _fixed_interval(analysis, metric, arm)[0]):
        watched = min(watched[0], skewed[0]), max(watched[1], skewed[1])  # the sequence ignores skew
    trials = int(analysis.tally.finished[arm].sum())
    now = BandPoint(trials, mean, interval, including(fixed or watched, mean))
    earlier = [point for point in _band(analysis, metric, feed, track) if point.trials < now.trials]
    return Estimate(interval, now.suite_interval, (*earlier, now), fixed is not None, unsteady)


def _fixed_interval(analysis: Analysis, metric: Metric, arm: int) -> tuple[Interval | None, bool]:
    """The interval for this suite from the variance between runs, and whether whole runs moved together.

    Like the sequence, it allows for every trial with no result having been the worst, or the best.
    """
    by_case = analysis.case_stats(metric, arm)
    cases = by_case.count > 0
    values = analysis.values(metric, arm)[cases]
    seen, mean = known(values), float(by_case.mean[cases].mean())
    least, most = (0.0, 1.0) if metric == "pass" else (float(seen.min()), float(seen.max()))
    unsteady = False
    if len(values) == 1:
        span = _one_case(metric, seen)
    elif metric == "pass":
        # As a difference from the constant mean, which gives a case with one run the variance of the rate.
        spread = Difference.of(np.where(np.isnan(values), np.nan, mean), values, verdicts=True, paired=True)
        assert spread
        noise = replace(spread.noise, mean=mean, least_variance=PHANTOM_FLIPS * spread.noise.least_variance)
        span, unsteady = noise.interval(ALPHA / 2), spread.unsteady
    elif variance := by_case.run_variance():
        error = sqrt(variance * (1 / by_case.count[cases]).sum()) / len(values)
        below, above = skewed_widths(seen, error, len(seen) - len(values))
        span = within_bounds((mean - below, mean + above), seen)
    else:
        span = None
    if span is None:
        return None, False
    finished = analysis.tally.finished[arm]
    lost = ratio(finished - by_case.count, finished, 0) / np.count_nonzero(finished)
    means = np.where(cases, by_case.mean, mean)
    low, high = span[0] - float(lost @ (means - least)), span[1] + float(lost @ (most - means))
    return ((max(0.0, low), min(1.0, high)) if metric == "pass" else (low, high)), unsteady


def families(analysis: Analysis, arm: int) -> list[Family]:
    """Empty when no case has a family."""
    tally = analysis.tally
    return [
        Family(
            name=name,
            cases=int(np.count_nonzero(tally.finished[arm, cases])),
            graded=int(tally.graded[arm, cases].sum()),
            passed=int(tally.passed[arm, cases].sum()),
            errors=int(tally.errors[arm, cases].sum()),
            mean=(mean := mean_of(tally.mean[arm, cases])),
            interval=including(_interval_of(analysis, arm, cases), mean),
        )
        for name, cases in (analysis.families.items() if any(analysis.families) else ())
    ]


def _interval_of(analysis: Analysis, arm: int, cases: Ints) -> Interval | None:
    metric = headline_metric(analysis.design)
    cases = cases[~np.isnan(analysis.tally.mean[arm, cases])]
    if len(cases) == 1:
        return _one_case(
            metric, known(analysis.measure(metric, analysis.outcomes[arm, cases], analysis.rows[arm, cases]))
        )
    return _similar_cases(metric, analysis.tally.mean[arm, cases]) if len(cases) else None


def _similar_cases(metric: Metric, case_means: Floats) -> Interval | None:
    return padded_rate(case_means) if metric == "pass" else skewed_mean(case_means)


def _one_case(metric: Metric, values: Floats) -> Interval | None:
    return exact_binomial(int(values.sum()), len(values)) if metric == "pass" else skewed_mean(values)


def _band(analysis: Analysis, metric: Metric, feed: Feed, track: Track) -> list[BandPoint]:
    """The estimate at evenly spaced steps of the schedule."""
    wanted = max(4, min(BAND_POINTS, BAND_WORK // feed.cases))
    stride = 1 << (feed.steps // wanted).bit_length()  # a power of two, so that the points hold still
    values = analysis.measure(metric, feed.outcomes[0], feed.rows[0])
    layers = (np.nan_to_num(values), ~np.isnan(values), feed.outcomes[0] >= Outcome.ERROR.value)
    totals, whole, points = np.zeros((3, feed.cases)), 0, []
    for step in range(stride, feed.steps, stride):
        rounds, part = divmod(step, feed.cases)
        totals += [layer[whole:rounds].sum(axis=0) for layer in layers]
        whole, begun = rounds, feed.rounds.order[rounds, :part]
        sums, counts, finished = now = totals.copy()
        now[:, begun] += [layer[rounds, begun] for layer in layers]
        if not len(means := known(ratio(sums, counts))):
            continue
        mean = float(means.mean())
        alone = feed.cases == 1
        interval = _one_case(metric, known(values[:rounds])) if alone else _similar_cases(metric, means)
        spans = (including(span, mean) for span in (interval, track.at(step)))
        points.append(BandPoint(int(finished.sum()), mean, *spans))
    return points
