"""Where, in a series of experiments, the results changed by more than noise. See docs/history.md."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache, partial
from math import exp, sqrt
from statistics import NormalDist
from typing import NamedTuple, Protocol

import numpy as np

from flipwatch.core.stats.arrays import Floats, Ints, ratio
from flipwatch.core.stats.significance import fisher_exact, normal_tails

_MEDIAN_CHI2 = NormalDist().inv_cdf(0.75) ** 2  # with one degree of freedom
_FEWEST_FOR_WOBBLE = 8
_HEAD_START = 6  # in χ², for a place where a change is expected: a likelihood ratio of 20


class Series(NamedTuple):
    """The trials of each cell of a grid [experiment, case]. A cell with none has 0 in each table."""

    trials: Floats
    total: Floats
    squares: Floats  # the sum of squared distances from the cell's own mean

    def case_means(self) -> Floats:
        return ratio(self.total.sum(axis=0), self.trials.sum(axis=0), 0)


class ChangePoint(NamedTuple):
    """`first` is the first experiment after the change. The means reach to the next change on either side."""

    first: int
    before: float
    after: float


class _Test(Protocol):
    """Compares the experiments from `left` up to `right` with the rest of those from `start` up to `end`."""

    def strengths(self, start: int, end: int, left: Ints, right: Ints) -> Floats:
        """A χ²-like statistic for each window."""

    def rejects(self, start: int, end: int, left: int, right: int, level: float) -> bool: ...


def suite_changes(series: Series, alpha: float, *, verdicts: bool, allow_wobble: bool) -> list[ChangePoint]:
    """Changes in the mean over all cases. Each case is compared only with itself.

    With `allow_wobble`, a change must also stand out from the usual difference between neighbours.
    """
    present, means = np.flatnonzero(series.trials.any(axis=1)), series.case_means()
    count, total, within = (table[present] for table in series)
    total -= count * means
    distance = ratio(total, count, 0)
    squares = within + total * distance
    varying = squares.sum(axis=0) > 1e-24 * count.sum(axis=0) * np.square(means)
    if not varying.any():
        return []
    # No trial is further than this from its case's mean.
    reach = 1.0 if verdicts else float((np.abs(distance) + np.sqrt(within)).max())
    test = _SuiteTest(
        _running(count[:, varying]),
        _running(total[:, varying] / reach),
        _running(squares[:, varying] / reach**2),
    )
    if allow_wobble:
        test.allow_wobble()

    def means_around(start: int, cut: int, end: int) -> tuple[float, float]:
        sides = [
            ratio(total[part].sum(0), count[part].sum(0)) for part in (slice(start, cut), slice(cut, end))
        ]
        both = ~np.isnan(sides[0] + sides[1])
        before, after = (float((means + side)[both].mean()) for side in sides)
        return before, after

    return list(_change_points(test, present, alpha, means_around))


def case_changes(
    series: Series, hits: Floats, alpha: float, expected: Sequence[int]
) -> Iterator[tuple[int, ChangePoint]]:
    """Changes in single cases, with `alpha` shared among the cases that vary.

    `hits` counts each cell's passes, or its scores above the case's mean. Less evidence is needed at the
    `expected` experiments, where the suite is known to have changed.
    """
    count, total, hits = (table.T.copy() for table in (series.trials, series.total, hits))
    varying = np.flatnonzero((hits.sum(axis=1) > 0) & (hits.sum(axis=1) < count.sum(axis=1)))
    for case in varying.tolist():
        present = np.flatnonzero(count[case])
        trials, sums = _running(count[case, present]), _running(total[case, present])
        test = _CaseTest(trials.astype(np.intp), _running(hits[case, present]).astype(np.intp))

        means = partial(_means_around, trials, sums)
        for point in _change_points(test, present, alpha / len(varying), means, expected):
            yield case, point


def _means_around(trials: Floats, sums: Floats, *edges: int) -> tuple[float, float]:
    before, after = (np.diff(sums[list(edges)]) / np.diff(trials[list(edges)])).tolist()
    return before, after


def _change_points(
    test: _Test,
    present: Ints,
    alpha: float,
    means_around: Callable[[int, int, int], tuple[float, float]],
    expected: Sequence[int] = (),
) -> Iterator[ChangePoint]:
    """`present` are the experiments that the test has data from."""
    likely = set(present.searchsorted(expected).tolist())
    edges = sorted({0, len(present), *likely, *_cuts(test, len(present), alpha)})
    edges = _confirmed(test, edges, alpha, likely)
    for start, cut, end in zip(edges, edges[1:], edges[2:], strict=False):
        yield ChangePoint(int(present[cut]), *means_around(start, cut, end))


def _cuts(test: _Test, length: int, alpha: float) -> Iterator[int]:
    """Binary segmentation: cut at the strongest lasting or passing change, then look inside each part."""
    parts = [(0, length)]
    while parts:
        start, end = parts.pop()
        if end - start < 2:
            continue
        left, right, levels = _windows(end - start)
        strengths = test.strengths(start, end, start + left, start + right)
        lasting = end - start - 1
        for best in dict.fromkeys((int(strengths.argmax()), int(strengths[:lasting].argmax()))):
            window = start + int(left[best]), start + int(right[best])
            if strengths[best] > 3 and test.rejects(start, end, *window, alpha * levels[best]):
                yield from window
                parts += [(start, window[0]), window, (window[1], end)]
                break


def _confirmed(test: _Test, edges: list[int], alpha: float, likely: set[int]) -> list[int]:
    """Move each cut to the best place between its neighbours, and drop the ones that then part nothing."""
    at = 1
    while at < len(edges) - 1:
        start, end = edges[at - 1], edges[at + 1]
        places = np.arange(start + 1, end)
        strengths = test.strengths(start, end, places, np.full_like(places, end))
        strengths[[place - start - 1 for place in likely if start < place < end]] += _HEAD_START
        edges[at] = int(places[strengths.argmax()])
        if test.rejects(start, end, edges[at], end, alpha / len(likely if edges[at] in likely else places)):
            at += 1
        else:
            del edges[at]
            at = max(1, at - 1)
    return edges


@lru_cache(maxsize=512)
def _windows(length: int) -> tuple[Ints, Ints, Floats]:
    """The windows to try, and each one's share of alpha.

    Those that run to the end come first and share half. Then come inner ones of 1, 2, 4… experiments.
    """
    lasting = np.arange(1, length)
    sizes = [1 << power for power in range(max(0, length - 2).bit_length())]
    inner = [(left, left + size) for size in sizes for left in range(1, length - size, max(1, size // 2))]
    left, right = np.array(inner, np.intp).reshape(-1, 2).T
    shares = [np.full(len(kind), (0.5 if inner else 1) / max(1, len(kind))) for kind in (lasting, left)]
    return np.append(lasting, left), np.append(np.full_like(lasting, length), right), np.concatenate(shares)


class _SuiteTest:
    """Mantel and Haenszel's test, on running totals [experiment, case] of values that lie within ±1."""

    def __init__(self, count: Floats, total: Floats, squares: Floats) -> None:
        self._count, self._total, self._squares = count, total, squares
        self._wobble = 1.0

    def allow_wobble(self) -> None:
        """Scale the variance up where neighbours clearly differ more than their own runs do."""
        pairs = len(self._count) - 2
        if pairs + 1 >= _FEWEST_FOR_WOBBLE:
            steps = [self.strengths(at, at + 2, np.array([at]), np.array([at + 1])) for at in range(pairs)]
            wobble = float(np.sort(np.concatenate(steps))[pairs // 2]) / _MEDIAN_CHI2
            self._wobble = wobble if wobble > 1 + 7 / sqrt(pairs) else 1.0

    def strengths(self, start: int, end: int, left: Ints, right: Ints) -> Floats:
        excess, variance = self._excess(start, end, left, right)
        return ratio(np.square(excess), variance, 0)

    def rejects(self, start: int, end: int, left: int, right: int, level: float) -> bool:
        (excess,), (variance,) = self._excess(start, end, np.array([left]), np.array([right]))
        inside = (self._count[right] - self._count[left]).sum() / (
            self._count[end] - self._count[start]
        ).sum()
        # Bernstein's term: a few rare failures are less unusual than the normal curve says.
        cautious = variance + max(inside, 1 - inside) * abs(excess) / 3
        return variance > 0 and normal_tails(excess / sqrt(cautious)) <= level

    def _excess(self, start: int, end: int, left: Ints, right: Ints) -> tuple[Floats, Floats]:
        """Each window's total less what chance would give it, and the variance of that."""
        count, total, squares = (
            table[end] - table[start] for table in (self._count, self._total, self._squares)
        )
        mean = ratio(total, count, 0)
        weight = ratio(squares - total * mean, count * (count - 1), 0)
        inside = self._count[right] - self._count[left]
        totals = self._total[start : end + 1].sum(axis=1)
        excess = totals[right - start] - totals[left - start] - np.einsum("wc,c->w", inside, mean)
        variance = np.einsum("wc,wc,c->w", inside, count - inside, weight)
        return excess, np.where(variance > 1e-12, variance * self._wobble, 0)


class _CaseTest:
    """Fisher's exact test on one case's running totals. Windows are ranked by the likelihood ratio."""

    def __init__(self, trials: Ints, hits: Ints) -> None:
        self._trials, self._hits = trials, hits
        self._n_log_n = _n_log_n(int(trials[-1]).bit_length())

    def strengths(self, start: int, end: int, left: Ints, right: Ints) -> Floats:
        table = self._n_log_n
        trials, hits = self._trials[end] - self._trials[start], self._hits[end] - self._hits[start]
        inside, own = self._trials[right] - self._trials[left], self._hits[right] - self._hits[left]
        apart = table[own] + table[inside - own] - table[inside]
        apart += table[hits - own] + table[trials - inside - hits + own] - table[trials - inside]
        return np.asarray(2 * (apart - table[hits] - table[trials - hits] + table[trials]))

    def rejects(self, start: int, end: int, left: int, right: int, level: float) -> bool:
        bound = exp(-self.strengths(start, end, np.array([left]), np.array([right])).item() / 2)
        trials, hits = (int(each[end] - each[start]) for each in (self._trials, self._hits))
        inside, own = (int(each[right] - each[left]) for each in (self._trials, self._hits))
        # The p-value lies between these two multiples of Chernoff's bound, which is far quicker to find.
        if 2 * bound <= level or bound / sqrt(2 * trials) > level:
            return 2 * bound <= level
        return fisher_exact(own, inside, hits - own, trials - inside) <= level


@cache
def _n_log_n(bits: int) -> Floats:
    counts = np.arange(1 << bits)
    return np.asarray(counts * np.log(np.maximum(counts, 1)))


def _running(table: Floats) -> Floats:
    """Totals along the first axis, from an empty one."""
    totals = np.zeros((len(table) + 1, *table.shape[1:]))
    table.cumsum(axis=0, out=totals[1:])
    return totals
