"""The difference between two arms' means on the same cases, and its noise from run to run."""

from dataclasses import dataclass, replace
from functools import cache
from math import inf, log, sqrt
from statistics import NormalDist

import numpy as np

from flipwatch.core.model.records import Interval
from flipwatch.core.stats.arrays import Bools, Floats, Ints, ratio
from flipwatch.core.stats.distributions import beta_quantile, chi2_tail, t_critical, t_tails
from flipwatch.core.stats.reliability import CaseStats
from flipwatch.core.stats.significance import normal_tails

NORMAL = NormalDist()
UNSTEADY_LEVEL = 0.05
# The exact bound on rare losses is a backstop to the normal one. Counts are whole numbers, so an exact
# bound at the same level would seldom use all of it, and would refuse far more than it needs to.
BACKSTOP_ALLOWANCE = 1.6


@dataclass(frozen=True)
class Noise:
    """A mean difference with its standard error."""

    mean: float
    variance: float  # as the runs show it
    trials: float  # in the smaller arm, had they been spread evenly over the cases
    freedom: float = inf
    least_variance: float = 0.0  # what one trial that differed would add
    collapse: float = 1.0  # what a trial loses if it fails altogether

    @property
    def error(self) -> float:
        return sqrt(self.variance + self.least_variance)

    @property
    def p(self) -> float:
        """Two-sided."""
        if not self.error:
            return 1.0
        statistic = self.mean / self.error
        return normal_tails(statistic) if self.freedom == inf else t_tails(statistic, self.freedom)

    def interval(self, tail: float) -> Interval:
        """The interval that leaves `tail` beyond each end."""
        critical = -NORMAL.inv_cdf(tail) if self.freedom == inf else t_critical(2 * tail, self.freedom)
        return self.mean - critical * self.error, self.mean + critical * self.error

    def lowest(self, tail: float) -> float:
        """The interval's lower end, or lower still where trials are too few to have shown rare collapses."""
        low = self.interval(tail)[0]
        lost = self.trials * max(0.0, -self.mean) / self.collapse if self.collapse else inf
        if lost >= self.trials:
            return low
        level = BACKSTOP_ALLOWANCE * tail
        # Chernoff's bound is wider than the exact one. Where even it does not matter, scipy need not load.
        most = lost - log(level) + sqrt(log(level) ** 2 - 2 * lost * log(level)) + 1
        if max(0.0, self.mean) - self.collapse * most / self.trials >= low:
            return low
        rate = beta_quantile(1 - level, lost + 1, self.trials - lost)
        return min(low, max(0.0, self.mean) - self.collapse * rate)

    def highest(self, tail: float) -> float:
        return -replace(self, mean=-self.mean).lowest(tail)

    def grown(self, variance_factor: float, trials_factor: float) -> "Noise":
        """What it would become with more runs."""
        return replace(
            self,
            variance=self.variance * variance_factor,
            trials=self.trials * trials_factor,
            freedom=self.freedom * trials_factor,
            least_variance=self.least_variance / trials_factor**2,
        )


@dataclass(frozen=True)
class Difference:
    """A candidate's values less the baseline's, over the cases that both have."""

    noise: Noise
    cases: Bools
    baseline: CaseStats
    candidate: CaseStats
    by_case: Floats  # 0 outside `cases`, as are the next two
    case_variances: Floats
    case_weights: Floats  # the share of a case's mean that one trial makes up
    baseline_share: float  # of the variance
    unsteady: bool  # the runs' own means vary more than their trials explain, and gave the variance

    @classmethod
    def of(
        cls, before: Floats, after: Floats, *, verdicts: bool, paired: bool, weights: Floats | None = None
    ) -> "Difference | None":
        """From values [case, run] of one shape, with NaN for none. None if no case has a value in both.

        `weights` are for adaptive allocation: 1 / the chance that a pair of trials was run, 0 if it was not.
        """
        per_arm = CaseStats.of(before), CaseStats.of(after)
        if not (cases := (per_arm[0].count > 0) & (per_arm[1].count > 0)).any():
            return None
        count, runs = int(np.count_nonzero(cases)), np.minimum(per_arm[0].count, per_arm[1].count)
        by_case, case_weights = per_arm[1].mean - per_arm[0].mean, ratio(1, runs, 0)
        parts = np.array([_variance_of_mean(by_case) for by_case in per_arm]) * cases
        freedoms = np.array([by_case.count - 1 for by_case in per_arm])
        baseline_share = float(parts[0].sum() / parts.sum()) if parts.any() else 0.5
        sides = [(before, per_arm[0], -1), (after, per_arm[1], 1)]
        if paired:
            changes = after - before if weights is None else np.where(weights, (after - before) * weights, 0)
            pairs = CaseStats.of(changes)
            matched = pairs.count == np.maximum(per_arm[0].count, per_arm[1].count)
            if weights is not None:
                matched, runs, sides = pairs.count > 0, pairs.count, [(changes, pairs, 1)]
                by_case = np.where(matched, pairs.mean, by_case)
                case_weights = np.square(ratio(1, runs, 1)) * np.maximum(runs, np.square(weights).sum(axis=1))
            parts[0, matched], parts[1, matched] = 0, _variance_of_mean(pairs)[matched]
        by_case, case_weights = np.where(cases, by_case, 0), case_weights * cases
        # One run shows no spread, so the whole of its difference is taken for noise.
        parts[0, runs < 2], parts[1, runs < 2], freedoms[1, runs < 2] = 0, np.square(by_case[runs < 2]), 1
        parts *= cases
        trials = count**2 / float(case_weights.sum())
        noise = Noise(float(by_case.sum()) / count, float(parts.sum()) / count**2, trials)
        if verdicts:
            noise = replace(noise, least_variance=1 / trials**2)
        else:
            noise = _of_numbers(noise, parts, freedoms, float(np.abs(by_case).max()), per_arm[0], cases)
        by_runs = _from_run_means(noise, sides, cases) if count > 1 else None
        return cls(
            by_runs or noise,
            cases,
            *per_arm,
            by_case,
            parts.sum(axis=0),
            case_weights,
            baseline_share,
            unsteady=by_runs is not None,
        )

    @property
    def mean(self) -> float:
        return self.noise.mean

    @property
    def runs(self) -> tuple[int, int]:
        """Those of the median case, in the baseline and in the candidate."""
        before, after = (
            int(np.median(by_case.count[self.cases])) for by_case in (self.baseline, self.candidate)
        )
        return before, after


def _variance_of_mean(by_case: CaseStats) -> Floats:
    return ratio(by_case.squares, by_case.count * (by_case.count - 1), 0)


def _of_numbers(
    noise: Noise, parts: Floats, freedoms: Ints, largest: float, baseline: CaseStats, cases: Bools
) -> Noise:
    """Add Satterthwaite's degrees of freedom, and the size of a collapse: that of a typical value."""
    squares = np.square(baseline.mean[cases]) + baseline.squares[cases] / baseline.count[cases]
    noise = replace(noise, collapse=sqrt(float(squares.mean())))
    if noise.variance < (least := (largest / noise.trials) ** 2) or not noise.variance:
        return replace(noise, variance=0.0, least_variance=least, freedom=max(1.0, noise.trials - 1))
    shares = parts / parts.sum()
    return replace(noise, freedom=1 / float(ratio(np.square(shares), freedoms, 0).sum()))


def _from_run_means(noise: Noise, sides: list[tuple[Floats, CaseStats, int]], cases: Bools) -> Noise | None:
    """The noise as whole runs show it, if that is significantly more than single trials account for."""
    shifts, freedom = np.zeros(sides[0][0].shape[1]), inf
    for values, by_case, sign in sides:
        distances = values[cases] - by_case.mean[cases, None]
        absent = np.isnan(distances)
        if (runs := int(np.count_nonzero(~absent.all(axis=0)))) < 2:
            return None
        distances[absent] = 0
        by_run = np.einsum("cr,c->r", distances, 1 / by_case.count[cases]) / len(distances)
        shifts, freedom = shifts + sign * by_run * sqrt(runs / (runs - 1)), min(freedom, runs - 1)
    variance = float(np.square(shifts).sum())
    least = 1 + NORMAL.inv_cdf(1 - UNSTEADY_LEVEL) * sqrt(2 / freedom)  # under χ²'s own, and needs no scipy
    if not 0 < least * noise.error**2 < variance:
        return None
    if chi2_tail(freedom * variance / noise.error**2, freedom) > UNSTEADY_LEVEL:
        return None
    return replace(noise, variance=variance, least_variance=0.0, freedom=freedom)


def sequence_tail(level: float, growth: float) -> float:
    """The tail to leave at a look when the runs have grown by this factor since the first look.

    The chance of passing one end at any look, however many and however late, is at most `level`
    (Robbins and Siegmund's boundary for a sum with normal noise).
    """
    return NORMAL.cdf(-sqrt(_first_critical(level) ** 2 + log(max(1.0, growth))))


@cache
def _first_critical(level: float) -> float:
    low, high = 0.0, 40.0
    for _ in range(50):
        middle = (low + high) / 2
        crossing = NORMAL.cdf(-middle) + middle * NORMAL.pdf(middle)
        low, high = (middle, high) if crossing > level else (low, middle)
    return high
