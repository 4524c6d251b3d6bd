"""Fixed-sample intervals, at 95% unless stated."""

from math import exp, sqrt

import numpy as np
from numpy.typing import ArrayLike

from flipwatch.core.model.records import Interval
from flipwatch.core.stats.arrays import Floats, sd_of
from flipwatch.core.stats.distributions import beta_quantile, t_critical

ALPHA = 0.05
Z = 1.959964  # the normal quantile for ALPHA
SMALL_SAMPLE = 45  # fewer values miss, more than one time in ten, what happens once in twenty
_SHOWS_BOUNDS = 10  # this many values that all lie between 0 and 1 are taken to have those bounds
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


def unseen_shift(trials: ArrayLike, reach: ArrayLike, alpha: float = ALPHA) -> Floats:
    """How far a mean could be moved by a value `reach` away that is too rare to have come up in `trials`."""
    return np.asarray(np.multiply(reach, 1 - alpha ** (1 / np.maximum(trials, 1))))


def skewed_mean(values: Floats, alpha: float = ALPHA) -> Interval | None:
    """An interval for the mean of scores that may be skewed, or now and then 0.

    It is the t interval, widened as docs/scores.md describes. None for one value, or only zeros.
    """
    error = standard_error(values)
    if error is None or not values.any():
        return None
    mean = float(values.mean())
    below, above = skewed_widths(values, error, len(values) - 1, alpha)
    return within_bounds((mean - below, mean + above), values)


def skewed_widths(values: Floats, error: float, freedom: float, alpha: float = ALPHA) -> tuple[float, float]:
    """How far an interval reaches below and above a mean of these values that has this standard error."""
    critical, mean = t_critical(alpha, freedom), float(values.mean())
    skewness = _skewness(values)
    lean = skewness / (3 * sqrt(len(values)))
    below = error * max(critical, _hall(critical, lean))
    above = error * max(critical, -_hall(-critical, lean))
    if len(values) < SMALL_SAMPLE:
        reach = [mean - min(0.0, values.min()), max(0.0, values.max()) - mean]
        below, above = np.maximum((below, above), unseen_shift(len(values), reach, alpha)).tolist()
    if (len(values) < SMALL_SAMPLE or skewness > 1) and (plain_error := standard_error(values)):
        above = max(above, (_lognormal_top(values, critical) - mean) * error / plain_error)
    return below, above


def within_bounds(span: Interval, values: Floats) -> Interval:
    """The interval, cut to [0, 1] where enough values show that the score runs from 0 to 1."""
    if len(values) >= _SHOWS_BOUNDS and values.min() >= 0 and values.max() <= 1:
        return max(0.0, span[0]), min(1.0, span[1])
    return span


def _skewness(values: Floats) -> float:
    count, sd = len(values), sd_of(values)
    if count < 3 or not sd:
        return 0.0
    scaled = (values - values.mean()) / sd
    return float(np.einsum("i,i,i", scaled, scaled, scaled)) * count / ((count - 1) * (count - 2))


def _hall(quantile: float, lean: float) -> float:
    """A quantile of the t statistic of skewed values, by inverting Hall's (1992) cubic transformation."""
    if abs(lean) < 1e-9:
        return quantile
    return float(np.cbrt(1 + 3 * lean * (quantile - lean / 2)) - 1) / lean


def _lognormal_top(values: Floats, critical: float) -> float:
    """The upper end for the mean if the values above 0 are lognormal (Cox's method); else the mean itself.

    A small sample of such values seldom holds a large one, and so does not look skewed.
    """
    positive, mean = np.sort(values[values > 0]), float(values.mean())
    if len(positive) < 2 or values.min() < 0:
        return mean
    count = len(positive)
    # Values near 0 say nothing of the upper tail, but their logarithms would swamp the variance.
    spread = float(np.log(np.maximum(positive, positive[count // 2] / 20)).var(ddof=1))
    error = sqrt(spread / count + spread**2 / (2 * count - 2) + 1 / count - 1 / len(values))
    return min(mean * exp(min(critical * error, 50)), 10 * float(positive[-1]))


def around(centre: float, error: float, freedom: float) -> Interval:
    half = t_critical(ALPHA, freedom) * error
    return centre - half, centre + half


def including(span: Interval | None, value: float | None) -> Interval | None:
    """The span, widened where needed so that the estimate printed beside it lies inside."""
    if span is None or value is None:
        return span
    return min(span[0], value), max(span[1], value)
