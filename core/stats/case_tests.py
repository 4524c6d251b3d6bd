"""One-sided tests of single cases and families, allowing for how many there are to choose from."""

from bisect import bisect_left
from math import erfc, lgamma
from typing import NamedTuple

import numpy as np

from flipwatch.core.stats.arrays import Floats, Ints, ratio
from flipwatch.core.stats.significance import hypergeometric

MOST_RUNS_TO_FIX = 1000
LARGE_SUITE = 50
_FAIL_RATES = np.geomspace(1e-6, 1, 600, endpoint=False)
_erfc = np.vectorize(erfc, otypes=[float])
_lgamma = np.vectorize(lgamma, otypes=[float])


class Counts(NamedTuple):
    """Passes and runs of each case, as arrays [baseline or candidate, case]."""

    passed: Ints
    runs: Ints


def fewer_passes(baseline_passed: int, baseline_runs: int, passed: int, runs: int) -> float:
    """Fisher's one-sided p for the candidate passing this seldom."""
    least, logs = hypergeometric(runs, baseline_runs, passed + baseline_passed)
    return float(np.exp(logs[: passed - least + 1]).sum())


def family_p(counts: Counts, family: Ints, families: int) -> tuple[Floats, Floats]:
    """Each family's Mantel-Haenszel p for a loss, and the least that its cases' totals would allow."""
    (before, after), total, size = counts.runs, counts.passed.sum(axis=0), counts.runs.sum(axis=0)
    expected = ratio(total * after, size, 0)
    variance = expected * ratio(before * (size - total), size * (size - 1.0), 0)
    spread = np.sqrt(2 * np.bincount(family, variance, families))
    seen, least = (
        _erfc(ratio(np.bincount(family, expected - passed, families) - 0.5, spread, -np.inf)) / 2
        for passed in (counts.passed[1], np.maximum(0, total - before))
    )
    return seen, least


def adjusted_p(counts: Counts, families: tuple[Floats, Floats], largest: float) -> tuple[Floats, Floats]:
    """For each case and each family, the least level at which it would be named; 1 if over `largest`.

    A p-value is charged for every case and family whose totals could have reached it, and the charge is
    shared among those that did (Benjamini and Hochberg's step-up, for discrete tests). With nothing
    broken, the chance that anything is named is at most the level.
    """
    total = counts.passed.sum(axis=0)
    mixed = np.flatnonzero((total > 0) & (total < counts.runs.sum(axis=0)) & counts.runs.all(axis=0))
    case_p, reachable, chances = np.ones(len(total)), [np.zeros(1)], [np.zeros(1)]
    kinds = np.vstack((counts.runs[:, mixed], total[mixed]))
    order = np.lexsort(kinds)
    starts = np.flatnonzero(np.diff(kinds[:, order], prepend=-1).any(axis=0))
    for first, cases in zip(order[starts], np.split(mixed[order], starts[1:]), strict=False):
        before, after, passes = kinds[:, first].tolist()
        least, logs = hypergeometric(after, before, passes)
        tails = (masses := np.exp(logs)).cumsum()
        case_p[cases] = tails[counts.passed[1, cases] - least]
        reachable.append(tails[tails <= largest])
        chances.append(masses[tails <= largest] * len(cases))
    p = np.concatenate((case_p, families[0]))
    small = np.flatnonzero(p <= largest)
    small = small[p[small].argsort()]
    limits, tails = p[small] * (1 + 1e-9), np.concatenate(reachable)
    order = tails.argsort()
    charge = np.concatenate(chances)[order].cumsum()[tails[order].searchsorted(limits, "right") - 1]
    charge += p[small] * np.sort(families[1]).searchsorted(limits, "right")
    shared = charge / np.arange(1, len(small) + 1)
    levels = np.ones(len(p))
    levels[small] = np.maximum(p[small], np.minimum.accumulate(shared[::-1])[::-1])
    return levels[: len(total)], levels[len(total) :]


def expected_reversals(counts: Counts) -> float:
    """How many cases luck alone would take from all passes to none, given each one's total of passes."""
    before, after = counts.runs[:, (counts.passed.sum(axis=0) == counts.runs[0]) & counts.runs.all(axis=0)]
    return float(np.exp(_lgamma(before + 1) + _lgamma(after + 1) - _lgamma(before + after + 1)).sum())


def passes_to_show_fix(failed: int, runs: int, alpha: float, chosen: int, suite_cases: int) -> int | None:
    """How many passes in a row show a change in a case that was picked for failing. None if too many.

    Whatever its pass rate, an unchanged case must be unlikely to fail this often and then pass them all:
    both as one of the `chosen` cases that failed at least once, and as the worst of the whole suite.
    """
    from scipy.special import betainc

    picked = -np.expm1(runs * np.log1p(-_FAIL_RATES))
    # Doubled, because a case has a chance at each number of failures that it might have had.
    # In a large suite the charge for every case is already that much too high.
    suite = max(suite_cases, min(2 * suite_cases, LARGE_SUITE))
    charged = betainc(failed, runs - failed + 1, _FAIL_RATES) * np.maximum(2 * chosen / picked, suite)
    counts = range(MOST_RUNS_TO_FIX + 1)
    needed = bisect_left(
        counts, True, key=lambda count: (charged * (1 - _FAIL_RATES) ** count).max() <= alpha
    )
    return needed if needed in counts else None
