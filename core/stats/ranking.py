"""Whether arms with noisy scores can be put in order."""

from collections.abc import Iterable
from math import atanh, sqrt, tanh

import numpy as np

from flipwatch.core.model.records import Interval
from flipwatch.core.stats.arrays import Floats, common_denominator, number
from flipwatch.core.stats.distributions import chi2_tail, f_tail
from flipwatch.core.stats.intervals import Z

BINS = 512
KNOWN_VARIANCE = 50  # with this many degrees of freedom, the error in an estimated variance is ignored


def runs_needed(sd: float | None, gap: float) -> float | None:
    """Runs of each arm that find this gap four times in five, at α = 0.05."""
    return number(16 * (sd / gap) ** 2) if sd is not None and abs(gap) > 1e-12 * sd else None


def wrong_ranking(stronger: Floats, weaker: Floats, ks: Iterable[int]) -> dict[int, float]:
    """For each k, the chance that the weaker arm's mean of k runs, drawn with replacement, is the higher.

    Sums are convolved on a grid. Scores that are simple fractions lie on it exactly, and a tie is not wrong.
    """
    both = np.concatenate((stronger, weaker))
    least, spread = both.min(), np.ptp(both) or 1.0
    exact = common_denominator((both - least) / spread, BINS)
    bins = exact or BINS
    strong, weak = (_binned((side - least) / spread * bins, bins) for side in (stronger, weaker))
    lead = np.convolve(weak, strong[::-1])  # of weaker over stronger in one run; no lead is in the middle
    chances = {}
    for k in ks:
        if k == 1:
            chances[k] = float(np.sort(stronger).searchsorted(weaker).mean() / len(stronger))
            continue
        size, tie = 1 << (2 * bins * k).bit_length(), bins * k
        total = np.fft.irfft(np.fft.rfft(lead, size) ** k, size)
        chance = total[tie + 1 :].sum() + (0 if exact else total[tie] / 2)
        chances[k] = min(1.0, max(0.0, round(float(chance), 10)))
    return chances


def _binned(places: Floats, bins: int) -> Floats:
    """Each value is shared between the two nearest bins, which keeps the mean."""
    below = np.minimum(places.astype(int), bins - 1)
    above = places - below
    weights = np.bincount(below, 1 - above, bins + 1) + np.bincount(below + 1, above, bins + 1)
    return np.asarray(weights / len(places), float)


def interaction(gains: Floats, variances: Floats, freedoms: Floats) -> tuple[float, float] | None:
    """χ² and p for the gains being the same at every level. `freedoms` are those of the variances.

    With few runs the p-value is that of Welch's (1951) test, which allows for the variances being estimates.
    """
    if len(gains) < 2 or not (variances > 0).all():
        return None
    weights, levels = 1 / variances, len(gains)
    chi2 = float(weights @ np.square(gains - np.average(gains, weights=weights)))
    if freedoms.min() >= KNOWN_VARIANCE:
        return chi2, chi2_tail(chi2, levels - 1)
    doubt = float((np.square(1 - weights / weights.sum()) / freedoms).sum()) / (levels**2 - 1)
    return chi2, f_tail(chi2 / (levels - 1) / (1 + 2 * (levels - 2) * doubt), levels - 1, 1 / (3 * doubt))


def rank_correlation(x: Floats, y: Floats) -> float | None:
    """Spearman's coefficient, with ties sharing their ranks."""
    if len(x) < 3 or not np.ptp(x) or not np.ptp(y):
        return None
    return number(np.corrcoef(_ranks(x), _ranks(y))[0, 1])


def correlation_interval(correlation: float, units: int) -> Interval | None:
    """For Spearman's coefficient on this many independent units, by Bonett and Wright's (2000) method."""
    if units < 4:
        return None
    # A perfect order is treated as one in which two neighbours are swapped, or the interval would be a point.
    largest = 1 - 12 / (units**3 - units)
    centre = atanh(max(-largest, min(largest, correlation)))
    half = Z * sqrt((1 + correlation**2 / 2) / (units - 3))
    return min(correlation, tanh(centre - half)), max(correlation, tanh(centre + half))


def _ranks(values: Floats) -> Floats:
    _, kinds, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - counts / 2)[kinds])
