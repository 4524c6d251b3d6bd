"""How a case's runs vary: pass^k, disagreement, and the two layers of variance."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import ceil

import numpy as np

from flipwatch.core.model.records import Interval
from flipwatch.core.stats.arrays import Bools, Floats, Ints, mean_of, ratio
from flipwatch.core.stats.intervals import exact_binomial, padded_rate


@dataclass(frozen=True)
class CaseStats:
    """The count, mean and spread of each case's values."""

    count: Ints
    mean: Floats  # NaN for a case with no value
    squares: Floats  # the sum of squared distances from that mean

    @classmethod
    def of(cls, values: Floats) -> "CaseStats":
        """From [case, run], with NaN for no value."""
        present = ~np.isnan(values)
        count = present.sum(axis=1)
        mean = ratio(np.where(present, values, 0).sum(axis=1), count)
        distance = np.where(present, values - mean[:, None], 0)
        return cls(count, mean, np.einsum("cr,cr->c", distance, distance))

    @classmethod
    def of_verdicts(cls, passed: Ints, graded: Ints) -> "CaseStats":
        return cls(graded, ratio(passed, graded), ratio(passed * (graded - passed), graded, 0))

    def run_variance(self) -> float | None:
        freedom = int(self.count.sum()) - np.count_nonzero(self.count)
        return float(self.squares.sum() / freedom) if freedom else None

    def case_variance(self) -> float | None:
        """The one-way random-effects estimate, for unequal numbers of runs."""
        count, mean, run = self.count[self.count > 0], self.mean[self.count > 0], self.run_variance()
        if run is None or len(count) < 2:
            return None
        total = count.sum()
        between = count @ np.square(mean - count @ mean / total) / (len(count) - 1)
        return max(0.0, float((between - run) * (len(count) - 1) / (total - count @ count / total)))


def disagreement(passed: Ints, graded: Ints) -> float | None:
    """The chance that of two runs of a case one passes and one does not."""
    return mean_of(ratio(2 * passed * (graded - passed), graded * (graded - 1)))


def flip_interval(flipping: Bools, graded: Ints, runs: int) -> Interval:
    """For the flip rate of similar cases, whether run as often as these were or `runs` times each.

    A case with n runs is at most runs/n times as likely to flip in `runs`, which bounds the upper end.
    """
    weighted = np.where(flipping, np.maximum(1, runs / graded), 0.0)
    (low, high), (_, highest) = padded_rate(flipping.astype(float)), padded_rate(weighted)
    return low, max(high, highest)


def reached_by(counts: Ints, share: float) -> int:
    """The largest number of runs that at least this share of the cases has."""
    return int(np.sort(counts)[len(counts) - ceil(share * len(counts) - 1e-9)])


def all_of_k(hits: Ints, graded: Ints, ks: Iterable[int]) -> Iterator[tuple[float, Interval]]:
    """For each k, the mean of C(hits, k) / C(graded, k) and its interval. Every case must have k runs."""
    base = int(graded.max(initial=0)) + 1
    kinds, cases = np.unique(hits.astype(np.int64) * base + graded, return_counts=True)
    hit, runs = np.divmod(kinds, base)
    for k in ks:
        taken = np.arange(k)
        chance = (np.maximum(hit[:, None] - taken, 0) / (runs[:, None] - taken)).prod(axis=1)
        mean = float(np.average(chance, weights=cases))
        if len(graded) == 1:
            low, high = (end**k for end in exact_binomial(hit.item(), runs.item()))
        else:
            low, high = padded_rate(chance.repeat(cases))
        yield mean, (min(low, mean), max(high, mean))
