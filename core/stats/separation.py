"""Permutation tests of which features separate a case's passing runs from its failing ones.

A feature is a column of booleans, one for each run. It counts only if it is sharper than the sharpest of all
the features usually is when the verdicts are shuffled. That allows for having looked at many.
"""

from collections.abc import Sequence
from itertools import combinations
from math import comb

import numpy as np

from flipwatch.core.stats.arrays import Bools, Floats, Ints

ALPHA = 0.05
_SHUFFLES = 999
_MOST_ENUMERATED = 2000  # ways to choose the failing runs
_TOLERANCE = 1e-9


def can_separate(passing: int, failing: int) -> bool:
    """Return whether so many runs are enough for a perfect feature to beat chance."""
    return (1 + (passing == failing)) / comb(passing + failing, failing) <= ALPHA


def separation_p(present: Bools, labels: Ints) -> Floats:
    """Return adjusted p-values, of shape (groups + 1, features).

    `present` is (runs, features). A run's label is 0 if it passed, else its group of failures, from 1.
    Row 0 sets all the failing runs against the passing ones, and row g sets group g against them.
    """
    groups, shuffled = int(labels.max()), _shuffles(labels)
    features = present.astype(float)
    passing = (shuffled == 0) @ features
    sharpness = np.zeros((groups + 1, present.shape[1]))
    sharpest = np.zeros(len(shuffled))
    for group in range(groups + 1):
        chosen = shuffled == group if group else shuffled > 0
        if group and (groups == 1 or chosen[0].sum() < 2):
            continue  # it would add nothing to row 0, and cost power
        statistics = _chi_square(passing, int((labels == 0).sum()), chosen @ features, int(chosen[0].sum()))
        sharpness[group], sharpest = statistics[0], np.maximum(sharpest, statistics.max(1))
    return _share_at_least(sharpest, sharpness)


def shared_separation_p(cases: Sequence[tuple[Bools, Bools]]) -> Floats:
    """Return adjusted p-values, of shape (2, features), for going with failure and with passing.

    Each case gives (runs, features) and whether each run failed. Verdicts are shuffled within cases.
    A feature's best case is left out of its statistic, so that no one case can carry it.
    """
    rng, shape = np.random.default_rng(0), (_SHUFFLES + 1, cases[0][0].shape[1])
    total, most, least, variance = np.zeros(shape), np.zeros(shape), np.zeros(shape), np.zeros(shape[1])
    for present, failed in cases:
        runs, rate, counts = len(failed), failed.mean(), present.sum(0)
        excess = _sampled(failed, rng) @ present.astype(float) - rate * counts
        total, most, least = total + excess, np.maximum(most, excess), np.minimum(least, excess)
        variance += rate * (1 - rate) * counts * (runs - counts) / (runs - 1)
    statistics = np.stack([total - most, least - total], 1) / np.sqrt(variance).clip(min=_TOLERANCE)
    return _share_at_least(statistics.max((1, 2)), statistics[0])


def _shuffles(labels: Ints) -> Ints:
    """Return the labels in the first row, then every other arrangement or a sample of them."""
    runs, failing = len(labels), int(np.count_nonzero(labels))
    if labels.max() > 1 or comb(runs, failing) > _MOST_ENUMERATED:
        return _sampled(labels, np.random.default_rng(0))
    chosen = np.array(list(combinations(range(runs), failing)))
    every = np.zeros((len(chosen), runs), int)
    np.put_along_axis(every, chosen, 1, 1)
    return np.vstack([labels, every[(every != labels).any(1)]])


def _sampled(labels: Ints | Bools, rng: np.random.Generator) -> Ints:
    return np.vstack([labels, rng.permuted(np.tile(labels, (_SHUFFLES, 1)), axis=1)]).astype(int)


def _chi_square(in_passing: Floats, passing: int, in_failing: Floats, failing: int) -> Floats:
    runs, present = passing + failing, in_passing + in_failing
    spread = passing * failing * present * (runs - present)
    return np.asarray(runs * (in_failing * passing - in_passing * failing) ** 2 / spread.clip(min=1))


def _share_at_least(sharpest: Floats, observed: Floats) -> Floats:
    return 1 - np.searchsorted(np.sort(sharpest), observed - _TOLERANCE) / len(sharpest) - _TOLERANCE
