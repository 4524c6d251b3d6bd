"""Tokens, money and time. A price that is not known makes a total unknown, never smaller."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from flipwatch.core.model.records import Outcome, Usage
from flipwatch.core.model.summary import ArmSummary, Cost, Percentiles
from flipwatch.core.stats.arrays import known, mean_of, number
from flipwatch.core.stats.ranking import rank_correlation
from flipwatch.core.summary.analysis import Analysis

RATE_SECONDS = 30
RATE_TRIALS = (20, 20_000)  # the least and the most that the present rate is taken over


def percentiles(values: NDArray[Any]) -> Percentiles | None:
    values = known(values)
    if not len(values):
        return None
    values.sort()  # np.percentile would import numpy.ma, and is slower than a sort
    places = np.array([0.5, 0.95]) * (len(values) - 1)
    below, above = values[np.floor(places).astype(int)], values[np.ceil(places).astype(int)]
    return Percentiles(*(below + (above - below) * (places % 1)).tolist())


def arm_cost(analysis: Analysis, arm: int) -> Cost | None:
    """None when nothing is known of what the arm used."""
    dollars, judging = analysis.column("cost", arm), float(analysis.column("judge_cost", arm).sum())
    inputs, outputs = analysis.column("input_tokens", arm), analysis.column("output_tokens", arm)
    priced = known(dollars)
    counted = bool((inputs >= 0).any() or (outputs >= 0).any())
    if not (counted or len(priced) or judging):
        return None
    tokens = Usage(*(_tokens(analysis, arm, kind) for kind in Usage.__struct_fields__)) if counted else None
    unpriced = _unpriced(analysis, arm)
    spent = float(priced.sum()) if len(priced) else None
    total, passes = None if unpriced else spent, int(analysis.tally.passed[arm].sum())
    knows_cache = bool((analysis.column("cached_tokens", arm) >= 0).any())
    return Cost(
        tokens=tokens,
        cache_share=tokens.cached / tokens.input if tokens and tokens.input and knows_cache else None,
        total=total,
        known=spent,
        unpriced=unpriced,
        judge=number(judging) if judging or analysis.design.judged else None,
        per_trial=trial_cost(analysis, arm),
        per_pass=total / passes if total is not None and passes else None,
        spread=percentiles(priced),
        score_correlation=_score_correlation(analysis, arm)
        if len(priced) and analysis.design.scoring
        else None,
    )


def _unpriced(analysis: Analysis, arm: int) -> int:
    """Trials that cost something unknown."""
    blank = ~np.isfinite(analysis.column("cost", arm))
    inputs = analysis.column("input_tokens", arm)
    used = (inputs > 0) | (analysis.column("output_tokens", arm) > 0)
    if not analysis.design.from_suite and not blank.all():  # a gap in a column of costs is not a 0
        used |= (inputs < 0) & (analysis.column("outcome", arm) != Outcome.ERROR.value)
    return int(np.count_nonzero(blank & used))


def trial_cost(analysis: Analysis, arm: int) -> float | None:
    return None if _unpriced(analysis, arm) else mean_of(analysis.column("cost", arm))


def _tokens(analysis: Analysis, arm: int, kind: str) -> int:
    return int(np.maximum(analysis.column(f"{kind}_tokens", arm), 0).sum(dtype=np.int64))


def _score_correlation(analysis: Analysis, arm: int) -> float | None:
    costs, scores = analysis.values("cost", arm), analysis.values("score", arm)
    both = ~np.isnan(costs + scores)
    return rank_correlation(costs[both], scores[both])


def total_cost(analysis: Analysis, arms: list[ArmSummary]) -> float | None:
    """Arms, judges and reruns together."""
    costs, results = [arm.cost for arm in arms if arm.cost], analysis.results
    if any(cost.unpriced for cost in costs) or all(cost.known is None and not cost.judge for cost in costs):
        return None
    trials = sum(cost.known or 0 for cost in costs) + known(results.hunt["cost"]).sum()
    judges = results.trials["judge_cost"].sum() + results.hunt["judge_cost"].sum()
    return number(trials + judges + sum(again.cost or 0 for again in results.rejudged))


def trials_per_second(analysis: Analysis) -> float | None:
    """Lately while it runs, and over the whole experiment afterwards."""
    times = analysis.results.trials["finished"]
    if analysis.progress.status == "running":
        least, most = RATE_TRIALS
        times = np.sort(known(times[-most:]))
        if len(times):
            times = times[-max(least, int((times > times[-1] - RATE_SECONDS).sum())) :]
    else:
        times = known(times)
    return number((len(times) - 1) / np.ptp(times)) if len(times) and np.ptp(times) else None
