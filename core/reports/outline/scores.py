"""Numeric scores: their spread, whether the arms can be ranked, and what more attempts buy."""

from flipwatch.core import wording
from flipwatch.core.model.summary import ArmSummary, BestOf, Gain, Gap, ScoreSummary, Summary
from flipwatch.core.reports.outline.blocks import (
    MOST_NAMES,
    Block,
    Fact,
    Facts,
    Paragraph,
    facts,
    more,
    name,
    table,
)
from flipwatch.core.wording import NO_FIGURE, percent, score, tenths

_MOST_GAPS = 40
_RANKING_RUNS = ("1", "3", "5", "10")


def spread(summary: Summary, arms: list[ArmSummary]) -> list[Block]:
    if (scores := summary.scores) is None:
        return []
    counts = ["planned", "started", "completed", "compliant"]
    if all(arm.started == arm.completed for arm in arms):
        counts.remove("started")

    def row(arm: ArmSummary) -> list[str]:
        cells = [NO_FIGURE if (count := getattr(arm, field)) is None else f"{count:,}" for field in counts]
        return [arm.name, *cells, score(arm.mean), score(arm.sd), score(arm.best)]

    header = [scores.scoring.primary, *counts, "mean", "sd", "best"]
    return [*table(header, arms, row, "arms"), Facts(_overall(summary.arms, scores))]


def best_scores(arms: list[ArmSummary], scores: ScoreSummary) -> tuple[float | None, float | None]:
    """The best score of a compliant run, and of any run."""
    pick = max if scores.scoring.direction == "higher" else min
    return (
        pick((arm.best for arm in arms if arm.best is not None), default=None),
        pick((arm.best_of_all for arm in arms if arm.best_of_all is not None), default=None),
    )


def _overall(arms: list[ArmSummary], scores: ScoreSummary) -> list[Fact]:
    best, best_of_all = best_scores(arms, scores)
    lines = []
    if broke := sum(arm.noncompliant for arm in arms):
        top = scores.noncompliant_on_top
        among = f", among them the {f'{top:,} best scores' if top > 1 else 'best score'}" if top else ""
        runs = wording.out_of(broke, sum(arm.completed for arm in arms))
        lines += facts(
            "Non-compliant", f"{runs} runs{among}; left out of means", tone="blocked" if top else ""
        )
    everything = f" among compliant runs, {score(best_of_all)} among all" if broke else ""
    lines += facts("Best score", f"{score(best)}{everything} ({scores.scoring.direction} is better)")
    if len(arms) > 1 and scores.median_sd is not None:
        within, between = score(scores.median_sd), score(scores.range_of_means)
        lines += facts("Spread", f"median sd within an arm {within}; range of the arms' means {between}")
    if scores.retained is not None:
        lines += facts(
            "Gain retained", f"{percent(scores.retained, 1)} on {scores.scoring.later or 'later data'}"
        )
    return lines


def ranking(summary: Summary) -> list[Block]:
    if (scores := summary.scores) is None or not scores.gaps:
        return []
    gaps = sorted(scores.gaps, key=lambda gap: (not gap.shared, list(gap.shared.items()), -abs(gap.gap)))
    runs = [k for k in _RANKING_RUNS if k in gaps[0].wrong_ranking]

    def row(gap: Gap) -> list[str]:
        sds = NO_FIGURE if gap.sds is None else f"{gap.sds:.2f}"
        chances = [wording.chance(gap.wrong_ranking.get(k)) for k in runs]
        return [_contest(summary.arms, gap), score(gap.gap), sds, *chances, tenths(gap.runs_needed)]

    header = ["stronger > weaker", "gap", "in sds", *(f"k={k}" for k in runs), "runs"]
    key = (
        "k=3: the chance that the means of 3 runs each rank the two wrongly. "
        "Runs: how many each arm needs to detect the gap."
    )
    return [
        *table(header, gaps, row, "pairs", most=_MOST_GAPS),
        Paragraph(key, "quiet"),
        *_gains(scores.gains),
    ]


def _contest(arms: list[ArmSummary], gap: Gap) -> str:
    """As in "small: planner > direct". What the two arms share is said once, in front."""
    if not gap.shared:
        return f"{gap.stronger} > {gap.weaker}"
    factors = {arm.name: arm.factors for arm in arms}
    stronger, weaker = (
        " ".join(level for factor, level in factors[arm].items() if factor not in gap.shared) or arm
        for arm in (gap.stronger, gap.weaker)
    )
    return f"{' '.join(gap.shared.values())}: {stronger} > {weaker}"


def _gains(gains: list[Gain]) -> list[Block]:
    lines = []
    for gain in gains[:MOST_NAMES]:
        pooled = f"{name(gain.after)} over {name(gain.before)}: {score(gain.pooled, signed=True)} pooled"
        needed = f"; {tenths(gain.runs_needed)} runs an arm to detect" if gain.runs_needed else ""
        levels = [f"{name(level)} {score(value, signed=True)}" for level, value in gain.by_level.items()]
        test = "" if gain.chi2 is None else f"; interaction χ² {tenths(gain.chi2)}, {wording.p_value(gain.p)}"
        by_level = wording.listed(levels) + test if len(levels) > 1 else ""
        lines += facts(gain.factor, pooled + needed, by_level)
    return [Facts(lines), *more(gains, MOST_NAMES, "gains")] if lines else []


def best_of(summary: Summary) -> list[Block]:
    if (scores := summary.scores) is None or not scores.best_of:
        return []
    selected = any(point.gap is not None for point in scores.best_of)
    priced = any(point.cost is not None for point in scores.best_of)

    def row(point: BestOf) -> list[str]:
        lost = wording.chance(point.none_compliant)
        cost = [wording.money(point.cost)] if priced else []
        gap = [score(point.gap)] if selected else []
        return [str(point.k), score(point.median), score(point.mean), *gap, lost, *cost]

    scoring = scores.scoring
    key = f"Of k attempts, keep the compliant one with the best {scoring.selection or scoring.primary}"
    key += (
        f", and report its {scoring.primary}."
        if scoring.selection
        else ". No separate selection score is named, so these figures are optimistic."
    )
    header = [
        "k",
        "median kept",
        "mean kept",
        *(["gap to best possible"] if selected else []),
        "none compliant",
        *(["cost"] if priced else []),
    ]
    return [Paragraph(key, "quiet"), *table(header, scores.best_of, row, "rows", labels=0)]
