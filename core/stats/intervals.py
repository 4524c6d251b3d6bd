"""Fixed-sample 95% intervals."""

from math import sqrt

import numpy as np

from flipwatch.core.model.records import Interval
from flipwatch.core.stats.arrays import Floats, sd_of
from flipwatch.core.stats.special import beta_quantile, t_critical

ALPHA = 0.05
RATE_PHANTOMS = (0.0, 0.0, 1.0, 1.0)
DIFFERENCE_PHANTOMS = (sqrt(0.5), -sqrt(0.5))


def padded_rate(case_means: Floats) -> Interval:
    """The pass rate on similar cases. Phantom cases keep it honest when cases are few or all alike."""
    return _padded(np.append(case_means, RATE_PHANTOMS), least=0.0)


def padded_difference(case_differences: Floats) -> Interval:
    return _padded(np.append(case_differences, DIFFERENCE_PHANTOMS), least=-1.0)


def _padded(values: Floats, least: float) -> Interval:
    centre = float(values.sum()) / len(values)
    half = 2 * sqrt(float(np.square(values - centre).sum()) / (len(values) - 1) / len(values))
    return max(least, centre - half), min(1.0, centre + half)


def unpaired_difference(baseline: Floats, candidate: Floats) -> Interval:
    """The difference of two pass rates that share no case, with each side padded."""
    sides = [np.append(side, RATE_PHANTOMS) for side in (baseline, candidate)]
    centre = float(sides[1].mean() - sides[0].mean())
    half = 2 * sqrt(sum(side.var(ddof=1) / len(side) for side in sides))
    return max(-1.0, centre - half), min(1.0, centre + half)


def exact_binomial(passed: int, graded: int) -> Interval:
    """Clopper and Pearson's interval."""
    failed = graded - passed
    low = beta_quantile(ALPHA / 2, passed, failed + 1) if passed else 0.0
    high = 1 - beta_quantile(ALPHA / 2, failed, passed + 1) if failed else 1.0
    return low, high


def difference_of_binomials(baseline: Floats, candidate: Floats) -> Interval:
    """Two arms' verdicts on one case: their exact intervals, combined by Newcombe's square-and-add."""
    (low0, high0), (low1, high1) = (exact_binomial(int(x.sum()), len(x)) for x in (baseline, candidate))
    rate0, rate1 = float(baseline.mean()), float(candidate.mean())
    below, above = np.hypot([rate1 - low1, high1 - rate1], [high0 - rate0, rate0 - low0]).tolist()
    return rate1 - rate0 - below, rate1 - rate0 + above


def standard_error(values: Floats) -> float | None:
    sd = sd_of(values)
    return None if sd is None else sd / sqrt(len(values))


def t_interval(values: Floats) -> Interval | None:
    error = standard_error(values)
    return None if error is None else around(float(values.mean()), error, len(values) - 1)


def around(centre: float, error: float, freedom: float) -> Interval:
    half = t_critical(ALPHA, freedom) * error
    return centre - half, centre + half


def including(span: Interval | None, value: float | None) -> Interval | None:
    """The span, widened where needed so that the estimate printed beside it lies inside."""
    if span is None or value is None:
        return span
    return min(span[0], value), max(span[1], value)
