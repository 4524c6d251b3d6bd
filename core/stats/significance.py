"""Fixed-sample tests. Every p-value is two-sided."""

from math import erfc, sqrt
from typing import NamedTuple

import numpy as np

from flipwatch.core.model.records import Interval
from flipwatch.core.stats.arrays import Bools, Floats, Ints, common_denominator, ratio
from flipwatch.core.stats.distributions import beta_cdf, t_tails
from flipwatch.core.stats.draws import Purpose, hashed
from flipwatch.core.stats.intervals import around, standard_error

MOST_ENUMERATED = 16  # cases that moved, for trying every assignment of signs
MOST_SAMPLED = 2000  # past this the permutation distribution is taken as normal
EXACT_WORK = 50_000_000
SAMPLES = 20_000


def normal_tails(z: float) -> float:
    return erfc(abs(z) / sqrt(2))


def sign_flip(differences: Floats, seed: int = 0) -> float:
    """The permutation test of paired differences: exact where feasible, else seeded."""
    largest = np.abs(differences).max(initial=0.0)
    moved = differences[np.abs(differences) > 1e-12 * largest] / (largest or 1)
    sizes, observed = np.abs(moved), abs(float(moved.sum()))
    if observed < 1e-9:
        return 1.0
    if sizes.min() > 1 - 1e-12:  # McNemar's test
        rarer = round((len(moved) - observed) / 2)
        return min(1.0, 2 * beta_cdf(0.5, len(moved) - rarer, rarer + 1))
    if len(moved) <= MOST_ENUMERATED:
        return float(np.mean(np.abs(_signed_sums(sizes)) >= observed - 1e-9))
    if scale := common_denominator(sizes, int(EXACT_WORK / len(sizes) / sizes.sum())):
        return _counted(np.rint(sizes * scale).astype(int), round(observed * scale))
    if len(moved) <= MOST_SAMPLED:
        return _sampled(sizes, observed, seed)
    return normal_tails(observed / sqrt(np.square(sizes).sum()))


def _signed_sums(sizes: Floats) -> Floats:
    sums = np.zeros(1)
    for size in sizes:
        sums = np.concatenate((sums + size, sums - size))
    return sums


def _counted(sizes: Ints, observed: int) -> float:
    """One tail is the chance that the sizes given a minus sign add up to little enough."""
    chances = np.zeros((int(sizes.sum()) - observed) // 2 + 1)
    chances[0] = 1
    for size in sizes.tolist():
        chances[size:] += chances[:-size]
        chances *= 0.5
    return min(1.0, 2 * float(chances.sum()))


def _sampled(sizes: Floats, observed: float, seed: int) -> float:
    sums = np.zeros(SAMPLES)
    for start in range(0, len(sizes), 8):
        table = _signed_sums(sizes[start : start + 8])
        signs = hashed(seed, Purpose.SIGNS, start, np.arange(SAMPLES // 8)).astype("<u8").view(np.uint8)
        sums += table[signs & (len(table) - 1)]
    return (int((np.abs(sums) >= observed - 1e-9).sum()) + 1) / (SAMPLES + 1)


def hypergeometric(size_a: int, size_b: int, hits: int) -> tuple[int, Floats]:
    """The fewest of the hits that can fall in group a, and the log chance of each number from there up."""
    least, most = max(0, hits - size_b), min(hits, size_a)
    below = np.arange(least, most, dtype=float)
    rises = np.log((hits - below) * (size_a - below) / ((below + 1) * (size_b - hits + below + 1)))
    logs = np.append(0.0, np.cumsum(rises))
    logs -= logs.max()
    return least, logs - np.log(np.exp(logs).sum())


def fisher_exact(hits_a: int, size_a: int, hits_b: int, size_b: int) -> float:
    least, logs = hypergeometric(size_a, size_b, hits_a + hits_b)
    return min(1.0, float(np.exp(logs[logs <= logs[hits_a - least] + 1e-7]).sum()))


def two_proportions(baseline: Floats, candidate: Floats) -> float:
    """The z test on case counts, for arms that share no case."""
    pooled = float(baseline.sum() + candidate.sum()) / (len(baseline) + len(candidate))
    variance = pooled * (1 - pooled) * (1 / len(baseline) + 1 / len(candidate))
    return normal_tails(float(candidate.mean() - baseline.mean()) / sqrt(variance)) if variance > 0 else 1.0


class Welch(NamedTuple):
    """The result of Welch's t test."""

    interval: Interval
    p: float


def welch(baseline: Floats, candidate: Floats) -> Welch | None:
    """None when either side has fewer than two values."""
    error0, error1 = standard_error(baseline), standard_error(candidate)
    if error0 is None or error1 is None:
        return None
    gap, error = float(candidate.mean() - baseline.mean()), float(np.hypot(error0, error1))
    if not error:  # two constants: only their separation is evidence
        apart = fisher_exact(0, len(baseline), len(candidate), len(candidate))
        return Welch((gap, gap), apart if baseline[0] != candidate[0] else 1.0)
    freedom = 1 / ((error0 / error) ** 4 / (len(baseline) - 1) + (error1 / error) ** 4 / (len(candidate) - 1))
    return Welch(around(gap, error, freedom), t_tails(gap / error, freedom))


def trend(passed: Bools, graded: Bools) -> float:
    """Mantel's test that verdicts [case, run] rise or fall with the run number, within cases."""
    runs = np.arange(passed.shape[1], dtype=float)
    count, passes = graded.sum(axis=1), passed.sum(axis=1)
    middle = ratio(np.einsum("cr,r->c", graded, runs), count, 0)
    spread = np.einsum("cr,r->c", graded, runs**2) - count * middle**2
    variance = float((ratio(passes * (count - passes), count * (count - 1), 0) * spread).sum())
    excess = float(passed.sum(axis=0) @ runs - passes @ middle)
    return normal_tails(excess / sqrt(variance)) if variance > 0 else 1.0
