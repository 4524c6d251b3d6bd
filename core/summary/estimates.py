"""An arm's mean with both of its intervals, now and as they stood earlier."""

from dataclasses import dataclass

import numpy as np

from flipwatch.core.model.records import Interval, Outcome
from flipwatch.core.model.rule import Metric
from flipwatch.core.model.summary import BandPoint, Family
from flipwatch.core.stats.arrays import Floats, Ints, known, mean_of, ratio
from flipwatch.core.stats.intervals import ALPHA, exact_binomial, including, padded_rate, t_interval
from flipwatch.core.stats.sequence import Track
from flipwatch.core.summary.analysis import Analysis, Feed
from flipwatch.core.summary.stopping import headline_metric

BAND_POINTS = 32
BAND_WORK = 1_000_000  # points × cases


@dataclass(frozen=True)
class Estimate:
    mean: float | None = None
    interval: Interval | None = None
    suite_interval: Interval | None = None
    band: tuple[BandPoint, ...] = ()


def estimate(analysis: Analysis, arm: int) -> Estimate:
    metric, means = headline_metric(analysis.design), analysis.tally.mean[arm]
    if (mean := mean_of(means)) is None:
        return Estimate()
    feed = analysis.feed(arm)
    if metric == "pass":
        sequence = analysis.sequence(feed)
        track = sequence.track(ALPHA)
        if analysis.adaptive and sequence.steps:
            mean = sequence.estimate() or 0.0
    else:
        track = analysis.number_track(feed, metric, ALPHA)
    interval = including(_interval_of(analysis, arm, np.arange(len(means))), mean)
    now = BandPoint(int(analysis.tally.finished[arm].sum()), mean, interval, including(track.at(), mean))
    earlier = [point for point in _band(analysis, metric, feed, track) if point.trials < now.trials]
    return Estimate(mean, interval, now.suite_interval, (*earlier, now))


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
    return padded_rate(case_means) if metric == "pass" else t_interval(case_means)


def _one_case(metric: Metric, values: Floats) -> Interval | None:
    return exact_binomial(int(values.sum()), len(values)) if metric == "pass" else t_interval(values)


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
