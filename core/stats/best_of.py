"""The distribution of the score that is kept when the best of k attempts is chosen."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from flipwatch.core.stats.arrays import Bools, Floats, Ints

BLOCK = 1 << 16  # runs ranked at once, to bound memory


class Kept(NamedTuple):
    """The held-out score of the attempt that is kept, given that one is."""

    median: float | None
    mean: float | None
    nothing: float  # the chance that all k are rejected


def best_of(selection: Floats, scores: Floats, attempts: Ints, most: int) -> Iterator[Kept]:
    """For k = 1…most attempts drawn with replacement from one pool, the pools being mixed equally.

    `selection` and `scores` are [pool, run], NaN for a run that cannot be kept. The highest selection wins.
    `attempts` counts each pool's runs, the rejected ones included.
    """
    eligible = ~np.isnan(selection + scores)
    if not eligible.any():
        yield from [Kept(None, None, 1.0)] * most
        return
    rejected = attempts - eligible.sum(axis=1)
    stride = max(1, BLOCK // selection.shape[1])
    blocks = (slice(start, start + stride) for start in range(0, len(attempts), stride))
    table = np.hstack([_ranked(selection[b], scores[b], eligible[b], attempts[b]) for b in blocks])
    by_score = table[0].argsort()
    for row in table:
        row[:] = row[by_score]
    kept, below, upto, all_below = table
    all_upto = all_below.copy()
    for k in range(1, most + 1):
        all_below *= below
        all_upto *= upto
        chances = all_upto - all_below
        mean, total = np.einsum("i,i", chances, kept), chances.cumsum(out=chances)
        median = kept[total.searchsorted(total[-1] * (0.5 - 1e-12))]
        yield Kept(float(median), float(mean / total[-1]), float(np.mean((rejected / attempts) ** k)))


def _ranked(selection: Floats, scores: Floats, eligible: Bools, attempts: Ints) -> Floats:
    """For each eligible run: its score, the chances that a draw ranks below it and no higher, and its share.

    Runs that tie on the selection score share one step of the distribution of the maximum.
    """
    order = np.where(eligible, selection, np.nan).argsort(axis=1)
    pool, rank = np.take_along_axis(eligible, order, 1).nonzero()
    runs = pool, order[pool, rank]
    opens = (rank == 0) | (selection[runs] != np.roll(selection[runs], 1))
    starts, step = opens.nonzero()[0], opens.cumsum() - 1
    ties = np.diff(starts, append=len(pool))[step]
    below = (attempts - eligible.sum(axis=1))[pool] + rank[starts][step]
    return np.array((scores[runs], below / attempts[pool], (below + ties) / attempts[pool], 1 / ties))
