"""Tokens, money and time. A price that is not known makes a total unknown, never smaller."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from flipwatch.core.model.records import Interval, Outcome, Usage
from flipwatch.core.model.summary import ArmSummary, Cost, Percentiles
from flipwatch.core.stats.arrays import known, mean_of, number
from flipwatch.core.stats.ranking import correlation_interval, rank_correlation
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
    scored = len(priced) and analysis.design.scoring
    correlation, interval = _score_correlation(analysis, arm) if scored else (None, None)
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
        score_correlation=correlation,
        score_correlation_interval=interval,
    )


def _unpriced(analysis: Analysis, arm: int) -> int:
    """The number of trials that used tokens but have no price."""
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


def _score_correlation(analysis: Analysis, arm: int) -> tuple[float | None, Interval | None]:
    costs, scores = analysis.values("cost", arm), analysis.values("score", arm)
    both = ~np.isnan(costs + scores)
    if (correlation := rank_correlation(costs[both], scores[both])) is None:
        return None, None
    # The runs of one case are alike in cost and in score, so with several cases each counts once.
    cases = int(np.count_nonzero(both.any(axis=1)))
    return correlation, correlation_interval(correlation, cases if cases > 1 else int(both.sum()))


def total_cost(analysis: Analysis, arms: list[ArmSummary]) -> tuple[float | None, float | None]:
    """What the experiment spent, if all of it has a price; and the part that has one."""
    results, spend, regraded = analysis.results, analysis.results.spend, analysis.design.regraded
    # The trials of a stored baseline, or of a regraded experiment, were paid for by another.
    costs = [arm.cost for arm in arms if arm.cost and not arm.stored and not regraded]
    unknown = any(cost.unpriced for cost in costs)
    if spend and (spend.calls or spend.dollars or spend.shared_calls or regraded):
        priced = spend.dollars if spend.dollars or not spend.unpriced else None
        return None if unknown or spend.unpriced else priced, priced
    if all(cost.known is None and not cost.judge for cost in costs):
        return None, None
    reruns = (stage[name] for stage in (results.hunt, results.confirm) for name in ("cost", "judge_cost"))
    priced = number(
        sum((cost.known or 0) + (cost.judge or 0) for cost in costs)
        + sum(known(column).sum() for column in reruns)
        + sum(again.cost or 0 for again in results.rejudged)
    )
    unknown |= not np.isfinite(results.trials["judge_cost"]).all()
    return None if unknown else priced, priced


def trials_per_second(analysis: Analysis) -> float | None:
    """The recent rate while the experiment runs, and the overall rate afterwards."""
    times = analysis.results.trials["finished"]
    if analysis.design.from_command and analysis.progress.status == "running":
        return _command_pace(analysis)
    if analysis.progress.status == "running":
        least, most = RATE_TRIALS
        times = np.sort(known(times[-most:]))
        if len(times):
            times = times[-max(least, int((times > times[-1] - RATE_SECONDS).sum())) :]
    else:
        times = known(times)
    return number((len(times) - 1) / np.ptp(times)) if len(times) and np.ptp(times) else None


def _command_pace(analysis: Analysis) -> float | None:
    """A command's trials end in bursts, so its pace comes from whole runs. None until one has ended."""
    trials = analysis.results.trials
    unfinished = [run for _, _, run in analysis.progress.in_flight]
    ended = np.isfinite(trials["finished"]) & ~np.isin(trials["run"], unfinished)
    ends = np.zeros(int(trials["run"].max(initial=0)) + 1)
    np.maximum.at(ends, trials["run"][ended], trials["finished"][ended])
    gaps = np.diff(np.sort(ends[ends > 0]), prepend=analysis.design.created or np.nan)
    seconds = mean_of(gaps[-RATE_TRIALS[0] :])
    return int(ended.sum()) / len(gaps) / seconds if seconds and seconds > 0 else None
