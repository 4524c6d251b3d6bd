"""The confidence sequence for numbers with no known bounds, read at the end of each round.

It inverts the sequential t test with a normal mixture over the effect size. That is exact for normal noise
and approximate otherwise.
"""

from typing import NamedTuple

import numpy as np

from flipwatch.core.stats.arrays import Bools, Floats, ratio
from flipwatch.core.stats.intervals import SMALL_SAMPLE, unseen_shift
from flipwatch.core.stats.sequence import Track

PRIOR_ROUNDS = 2  # the mixture's width; the sequence is tightest at about ten times as many rounds


class _Running(NamedTuple):
    """One arm after each round."""

    mean: Floats
    squares: Floats  # the sum of squared distances from each case's own mean
    scale: Floats  # from those to the variance of `mean`
    freedom: Floats
    trials: Floats
    error_share: Floats


def score_track(values: Floats, errors: Bools, alpha: float) -> Track:
    """For values [arm, round, case], NaN for none: one arm's mean, or the second's less the first's.

    Each end allows for every errored trial having been as extreme as any value seen so far, and while
    trials are few, for a rare 0 that has not come up yet.
    """
    _, rounds, cases = values.shape
    if not values.size:
        return Track(np.zeros(0, int), np.zeros(0), np.zeros(0))
    common = np.logical_and.reduce(np.logical_or.accumulate(~np.isnan(values), axis=1))
    least = np.fmin.accumulate(np.fmin.reduce(values, axis=(0, 2), initial=np.nan))
    most = np.fmax.accumulate(np.fmax.reduce(values, axis=(0, 2), initial=np.nan))
    arms = [_running(*arm, common) for arm in zip(values, errors, strict=True)]
    ends = [(mean - share * (mean - least), mean + share * (most - mean)) for mean, *_, share in arms]
    low, high = ends[0] if len(arms) == 1 else (ends[1][0] - ends[0][1], ends[1][1] - ends[0][0])
    variance = np.sum([arm.squares * arm.scale for arm in arms], 0)
    # Where no run has yet differed from another of its case, suppose that one has, by the whole range.
    phantom = np.square(most - least) / 2 * np.sum([arm.scale for arm in arms], 0)
    freedom = np.min([arm.freedom for arm in arms], 0)
    radius = _radius(np.where(variance > 0, variance, phantom), freedom, alpha)
    unseen = [_unseen(arm, least, most, alpha) for arm in arms]
    below, above = np.maximum(radius, unseen[0] if len(arms) == 1 else np.maximum(unseen[1], unseen[0][::-1]))
    unknown = np.isnan(radius + low)
    steps = cases * np.arange(1, rounds + 1)
    return Track(steps, np.where(unknown, -np.inf, low - below), np.where(unknown, np.inf, high + above))


def _unseen(arm: _Running, least: Floats, most: Floats, alpha: float) -> Floats:
    """[down or up, round] → how far a rare value that a small sample has missed could move the mean."""
    reach = (arm.mean - np.minimum(least, 0), np.maximum(most, 0) - arm.mean)
    return np.where(arm.trials < SMALL_SAMPLE, unseen_shift(arm.trials, reach, alpha), 0)


def _running(values: Floats, errors: Bools, common: Bools) -> _Running:
    present = ~np.isnan(values)
    first = np.nan_to_num(values[present.argmax(axis=0), np.arange(values.shape[1])])
    shifted = np.where(present, values - first, 0)  # so that a constant case has a variance of exactly 0
    counts, sums = present.cumsum(axis=0) * common, shifted.cumsum(axis=0)
    inverse, cases = ratio(1, counts, 0), common.sum(axis=1)
    squares = ((np.square(shifted).cumsum(axis=0) - sums * sums * inverse) * common).sum(axis=1)
    freedom = (counts.sum(axis=1) - cases).astype(float)
    lost = errors.sum(axis=1).cumsum()
    return _Running(
        mean=ratio((sums * inverse + first * common).sum(axis=1), cases),
        squares=squares,
        scale=ratio(inverse.sum(axis=1), freedom * cases**2),
        freedom=freedom,
        trials=counts.sum(axis=1),
        error_share=ratio(lost, lost + counts.sum(axis=1), 0),
    )


def _radius(variance: Floats, freedom: Floats, alpha: float) -> Floats:
    """NaN while the runs are too few, or every value is the same."""
    prior = PRIOR_ROUNDS / (PRIOR_ROUNDS + np.arange(1, len(variance) + 1))
    level = (alpha**2 * prior) ** (1 / (freedom + 1))
    squared = ratio(variance * freedom * (1 - level), np.maximum(level - prior, 0))
    return np.sqrt(np.where(squared > 0, squared, np.nan))
