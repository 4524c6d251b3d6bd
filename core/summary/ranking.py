"""Three or more arms in order, as for a sweep over models and prompts."""

from math import sqrt
from statistics import NormalDist

import numpy as np

from flipwatch.core.model.summary import ArmSummary, RankedArm, Ranking
from flipwatch.core.stats.arrays import Bools
from flipwatch.core.stats.distributions import t_critical
from flipwatch.core.stats.reliability import Fold
from flipwatch.core.summary.analysis import Analysis
from flipwatch.core.summary.stopping import good_sign, headline_metric

FEWEST_ARMS = 3


def rank(analysis: Analysis, arms: list[ArmSummary]) -> Ranking | None:
    """Rank the arms that have results, on the cases that all of them have. None if there are too few."""
    measured = [arm for arm, summary in enumerate(arms) if summary.mean is not None]
    if len(measured) < FEWEST_ARMS:
        return None
    metric = headline_metric(analysis.design)
    folds = {arm: analysis.fold(metric, arm) for arm in measured}
    common = np.logical_and.reduce([fold.count > 0 for fold in folds.values()])
    if not common.any():
        return None
    sign, alpha = good_sign(analysis.design, metric), analysis.design.rule.alpha / (len(measured) - 1)
    means = {arm: float(fold.mean[common].mean()) for arm, fold in folds.items()}
    merits = {arm: sign * float(f"{mean:.12g}") for arm, mean in means.items()}  # rounding breaks no tie
    order = sorted(measured, key=lambda arm: -merits[arm])
    ranked = [
        RankedArm(
            name=arms[arm].name,
            rank=1 + sum(merit > merits[arm] for merit in merits.values()),
            mean=means[arm],
            tied_with_best=not _told_apart(folds[order[0]], folds[arm], common, alpha, metric == "pass"),
            decision=arms[arm].gate.decision,
            cost=cost.per_trial if (cost := arms[arm].cost) else None,
        )
        for arm in order
    ]
    passing = [arm for arm in ranked if arm.decision == "pass"]
    cheapest = min(
        (arm for arm in passing if arm.cost is not None), key=lambda arm: arm.cost or 0, default=None
    )
    unpriced = [arm.name for arm in passing if arm.cost is None]
    return Ranking(int(common.sum()), ranked, cheapest.name if cheapest else None, unpriced)


def _told_apart(best: Fold, other: Fold, cases: Bools, alpha: float, verdicts: bool) -> bool:
    """Whether the gap on this suite is more than the noise between runs, by a one-sided test at `alpha`."""
    gaps = (best.mean - other.mean)[cases]
    variances = np.array([fold.mean_variances()[cases] for fold in (best, other)])
    counts = np.array([fold.count[cases] for fold in (best, other)])
    # A case with one run shows no variance, so its whole gap is taken for noise.
    single = np.isnan(variances).any(axis=0)
    parts = np.append(variances[:, ~single], np.square(gaps[single]))
    gap, variance = abs(float(gaps.sum())), float(parts.sum())
    if verdicts:  # one phantom flip, so that a few runs that all agree prove little
        return gap > NormalDist().inv_cdf(1 - alpha) * sqrt(variance + np.mean(1.0 / counts**2))
    if not variance:
        return gap > 0
    freedoms = np.append(counts[:, ~single] - 1, np.ones(single.sum()))
    freedom = 1 / float((np.square(parts / variance) / freedoms).sum())  # Satterthwaite
    return gap > t_critical(2 * alpha, freedom) * sqrt(variance)
