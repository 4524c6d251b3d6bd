"""Numeric scores across arms: whether they can be ranked, what each factor gains, and the best of k."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, pairwise

import numpy as np

from flipwatch.core.model.summary import ArmSummary, BestOf, Gain, Gap, ScoreSummary
from flipwatch.core.stats import ranking
from flipwatch.core.stats.arrays import Floats, known, mean_of, number, ratio, sd_of
from flipwatch.core.stats.best_of import best_of
from flipwatch.core.stats.reliability import CaseStats
from flipwatch.core.summary.analysis import Analysis
from flipwatch.core.summary.costs import trial_cost
from flipwatch.core.summary.stopping import good_sign
from flipwatch.core.summary.tally import numbers

RANKING_RUNS = (1, 3, 5, 10)
MOST_ATTEMPTS = 10
MOST_GAPS = 100  # past this, only arms next to each other in rank are compared
MOST_LEVELS = 8  # of a factor whose levels are all compared; past this, each is compared with the first


def summarise_scores(analysis: Analysis, arms: list[ArmSummary]) -> ScoreSummary | None:
    if not (scoring := analysis.design.scoring):
        return None
    runs = {arm: scores for arm in range(len(arms)) if len(scores := _run_scores(analysis, arm))}
    means = [arm.mean for arm in arms if arm.mean is not None]
    sd, every = _median_sd(runs.values()), range(len(arms))
    return ScoreSummary(
        scoring=scoring,
        median_sd=sd,
        range_of_means=max(means) - min(means) if len(means) > 1 else None,
        noncompliant_on_top=_noncompliant_on_top(analysis),
        gaps=_gaps(analysis, runs, sd),
        gains=list(_gains(analysis, runs)),
        best_of=best_of_curve(analysis, every),
        retained=retained(analysis, every),
    )


def _run_scores(analysis: Analysis, arm: int) -> Floats:
    """The arm's mean score in each run, adjusted for how hard the cases are that the run has."""
    case_means = analysis.tally.mean[arm]
    if (mean := mean_of(case_means)) is None:
        return np.zeros(0)
    values = analysis.values("score", arm)
    if len(known(case_means)) == 1:
        return known(values)
    return known(CaseStats.of((values - case_means[:, None]).T).mean) + mean


def _median_sd(arms: Iterable[Floats]) -> float | None:
    sds = [sd for scores in arms if (sd := sd_of(scores)) is not None]
    return float(np.median(sds)) if sds else None


def _noncompliant_on_top(analysis: Analysis) -> int:
    if analysis.outcomes is analysis.grid:
        return 0
    scores = good_sign(analysis.design, "score") * numbers(
        analysis.results.trials["score"], analysis.grid, analysis.rows
    )
    broke_rules = analysis.outcomes != analysis.grid
    return int(np.count_nonzero(scores[broke_rules] > known(scores[~broke_rules]).max(initial=-np.inf)))


def _gaps(analysis: Analysis, runs: dict[int, Floats], sd: float | None) -> list[Gap]:
    """Between arms that differ in one factor, or between all where there are no such pairs. Widest first."""
    sign, infos = good_sign(analysis.design, "score"), analysis.design.arms
    means = {arm: sign * (mean_of(analysis.tally.mean[arm]) or 0.0) for arm in runs}
    ranked = sorted(runs, key=lambda arm: -means[arm])
    pairs = list(combinations(ranked, 2))
    pairs = [
        (a, b) for a, b in pairs if len(infos[a].factors.items() - infos[b].factors.items()) == 1
    ] or pairs
    gaps = []
    for strong, weak in pairs if len(pairs) <= MOST_GAPS else pairwise(ranked):
        gap, repeated = means[strong] - means[weak], min(len(runs[strong]), len(runs[weak])) > 1
        wrong = ranking.wrong_ranking(
            sign * runs[strong], sign * runs[weak], RANKING_RUNS if repeated else ()
        )
        gaps.append(
            Gap(
                stronger=infos[strong].name,
                weaker=infos[weak].name,
                shared={k: v for k, v in infos[strong].factors.items() if infos[weak].factors.get(k) == v},
                gap=gap,
                sds=number(gap / sd) if sd else None,
                wrong_ranking={str(k): chance for k, chance in wrong.items()},
                runs_needed=ranking.runs_needed(sd, gap),
            )
        )
    return sorted(gaps, key=lambda gap: -gap.gap)


def _gains(analysis: Analysis, runs: dict[int, Floats]) -> Iterator[Gain]:
    """For each two levels of a factor, from the weaker to the stronger."""
    sign, factors = (
        good_sign(analysis.design, "score"),
        {arm: analysis.design.arms[arm].factors for arm in runs},
    )
    for factor in dict.fromkeys(name for own in factors.values() for name in own):
        levels: dict[str, dict[str, Floats]] = {}
        for arm, own in factors.items():
            if factor in own and len(own) > 1:
                others = " / ".join(level for name, level in sorted(own.items()) if name != factor)
                levels.setdefault(own[factor], {})[others] = runs[arm]
        pairs = list(combinations(levels, 2))
        for before, after in pairs if len(levels) <= MOST_LEVELS else pairs[: len(levels) - 1]:
            if not levels[before].keys() & levels[after].keys():
                continue
            gain = _gain(factor, before, after, levels)
            yield gain if sign * gain.pooled >= 0 else _gain(factor, after, before, levels)


def _gain(factor: str, before: str, after: str, levels: dict[str, dict[str, Floats]]) -> Gain:
    pairs = {
        name: (old, levels[after][name]) for name, old in levels[before].items() if name in levels[after]
    }
    gains = np.array([new.mean() - old.mean() for old, new in pairs.values()])
    # [level, before or after]
    counts = np.array([[len(side) for side in pair] for pair in pairs.values()])
    parts = np.array([[sd_of(side) for side in pair] for pair in pairs.values()], float) ** 2 / counts
    variances = parts.sum(axis=1)
    freedoms = ratio(1, ratio(ratio(parts, variances[:, None]) ** 2, counts - 1).sum(axis=1))  # Satterthwaite
    chi2, p = ranking.interaction(gains, variances, freedoms) or (None, None)
    olds, news = zip(*pairs.values(), strict=True)
    pooled, sd = float(np.concatenate(news).mean() - np.concatenate(olds).mean()), _median_sd(olds)
    by_level = dict(zip(pairs, gains.tolist(), strict=True))
    return Gain(factor, before, after, pooled, ranking.runs_needed(sd, pooled), by_level, chi2, p)


def compliant(analysis: Analysis, column: str, arms: Sequence[int]) -> Floats:
    """[arm, case, run - 1], NaN for a trial that is not compliant."""
    return numbers(analysis.results.trials[column], analysis.outcomes[list(arms)], analysis.rows[list(arms)])


def selection_column(analysis: Analysis) -> str:
    """The selection score where there is one, else the score itself."""
    return "selection" if analysis.design.scoring and analysis.design.scoring.selection else "score"


def best_of_curve(analysis: Analysis, arms: Sequence[int]) -> list[BestOf]:
    """Attempts are drawn from one arm and case; those of all the arms and cases are mixed equally."""
    attempts = analysis.tally.finished[list(arms)]
    if attempts.max(initial=0) < 2:
        return []
    sign, pools = good_sign(analysis.design, "score"), attempts > 0
    selection, scores = (
        compliant(analysis, name, arms)[pools] for name in (selection_column(analysis), "score")
    )
    prices = [trial_cost(analysis, arm) for arm in arms if analysis.tally.finished[arm].any()]
    price = float(np.array(prices, float).mean())
    kept = best_of(sign * selection, scores, attempts[pools], MOST_ATTEMPTS)
    curve = [BestOf(k, *each, number(k * price)) for k, each in enumerate(kept, 1)]
    if selection_column(analysis) != "score":
        merit = np.where(np.isnan(selection), np.nan, sign * scores)
        for point, best in zip(curve, best_of(merit, scores, attempts[pools], MOST_ATTEMPTS), strict=True):
            if point.mean is not None and best.mean is not None:
                point.gap = max(0.0, sign * (best.mean - point.mean)) if point.k > 1 else 0.0
    return curve


def retained(analysis: Analysis, arms: Sequence[int]) -> float | None:
    """The share of the gain over the starting score that is still there on later data."""
    scoring = analysis.design.scoring
    if not scoring or scoring.start is None or scoring.later_start is None:
        return None
    gain, later = (
        compliant(analysis, "score", arms) - scoring.start,
        compliant(analysis, "later", arms) - scoring.later_start,
    )
    both = ~np.isnan(gain + later)
    return number(float(later[both].sum()) / float(gain[both].sum())) if gain[both].sum() else None
