"""Three or more arms in order, as for a sweep over models and prompts."""

import numpy as np

from flipwatch.core.model.comparison import Comparison
from flipwatch.core.model.summary import ArmSummary, RankedArm, Ranking
from flipwatch.core.stats.arrays import Bools
from flipwatch.core.stats.difference import Difference, sequence_tail
from flipwatch.core.summary.analysis import Analysis
from flipwatch.core.summary.stopping import good_sign, headline_metric

FEWEST_ARMS = 3


def rank(analysis: Analysis, arms: list[ArmSummary], comparisons: list[Comparison]) -> Ranking | None:
    """Rank the arms that have results, on the cases that all of them have. None if there are too few."""
    measured = [arm for arm, summary in enumerate(arms) if summary.mean is not None]
    if len(measured) < FEWEST_ARMS:
        return None
    metric = headline_metric(analysis.design)
    per_arm = {arm: analysis.case_stats(metric, arm) for arm in measured}
    common = np.logical_and.reduce([by_case.count > 0 for by_case in per_arm.values()])
    common &= analysis.observations.comparable
    if not common.any():
        return None
    sign = good_sign(analysis.design, metric)
    means = {arm: float(by_case.mean[common].mean()) for arm, by_case in per_arm.items()}
    merits = {arm: sign * float(f"{mean:.12g}") for arm, mean in means.items()}  # rounding breaks no tie
    order = sorted(measured, key=lambda arm: -merits[arm])
    ranked = [
        RankedArm(
            name=arms[arm].name,
            rank=1 + sum(merit > merits[arm] for merit in merits.values()),
            mean=means[arm],
            tied_with_best=arm == order[0] or not _beats(analysis, order[0], arm, common, comparisons),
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


def _beats(analysis: Analysis, best: int, other: int, cases: Bools, comparisons: list[Comparison]) -> bool:
    """Whether the gap on this suite is more than the noise between runs, allowing for the number of arms."""
    design, metric = analysis.design, headline_metric(analysis.design)
    if 0 in (best, other) and (made := comparisons[max(best, other) - 1]).metric == metric:
        return made.finding == ("better" if best else "worse")  # so that the two never disagree
    before, after = (good_sign(design, metric) * analysis.values(metric, arm)[cases] for arm in (other, best))
    difference = Difference.of(before, after, verdicts=metric == "pass", paired=analysis.scheduled)
    assert difference
    tail = design.rule.alpha / 2 / len(comparisons)
    if not analysis.fixed_design_finished:
        tail = sequence_tail(tail, min(difference.runs))
    return difference.noise.interval(tail)[0] > 0
