"""Scores in depth: whether the arms can be ranked, what each factor gains, and what more attempts buy."""

from collections.abc import Iterator
from typing import ClassVar

from flipwatch.core.model.summary import ArmSummary, Gain, ScoreSummary
from flipwatch.core.wording import (
    NO_FIGURE,
    chance,
    contest,
    money,
    one_line,
    p_value,
    percent,
    score,
    tenths,
)
from flipwatch.tui.snapshot import MOST_LISTED, SummarySnapshot
from flipwatch.tui.widgets import estimates
from flipwatch.tui.widgets.plots import Axis, meter
from flipwatch.tui.widgets.text_pane import BLANK, PaneLine, Text, TextPane, heading, paragraph, table


class ScoresPane(TextPane):
    TITLE = "Scores"
    HELP = "Whether the gaps between arms stand out from the spread between identical runs."
    WORDS: ClassVar = {
        **estimates.SPREAD_WORDS,
        "wrong at k": "The chance that k runs of each arm put the weaker one on top.",
        "runs needed": "Runs for each arm that would detect this gap four times in five.",
        "interaction": "Whether a gain differs between levels of the other factor. A small p says it does.",
        "best of k": "Make k attempts, drop the non-compliant, keep the best by the selection score.",
        "retained": "The share of the gain over the starting value that holds on later data.",
    }

    def __init__(self) -> None:
        super().__init__("scores")

    def draw(self, latest: SummarySnapshot, width: int, height: int) -> Iterator[PaneLine]:
        if (scores := latest.summary.scores) is None:
            return
        self.set_labels(estimates.score_title(scores.scoring))
        yield from estimates.score_callouts(latest, width)
        yield from estimates.strip_plots(latest, width)
        yield BLANK
        yield from _counts(latest, width)
        if scores.gaps:
            yield from (
                BLANK,
                heading("Can these arms be ranked?"),
                *_gaps(scores, latest.summary.arms, width),
            )
        for gain in scores.gains:
            yield from (BLANK, *_gain(gain, width))
        if scores.best_of:
            yield from (BLANK, heading("Best of k", "the score that k attempts buy"), *_best_of(scores))
        if scores.retained is not None:
            yield BLANK
            yield from paragraph(
                f"{percent(scores.retained, 1)} of the gain is retained on later data.", width, "bold"
            )


def _counts(latest: SummarySnapshot, width: int) -> Iterator[PaneLine]:
    rows: list[list[Text]] = [["", "planned", "started", "completed", "compliant", "best"]]
    for name, arm in zip(latest.snapshot.arms, latest.summary.arms, strict=True):
        planned = NO_FIGURE if arm.planned is None else f"{arm.planned:,}"
        compliant = (f"{arm.compliant:,}", "$fault" if arm.noncompliant else "")
        rows.append([name, planned, f"{arm.started:,}", f"{arm.completed:,}", compliant, score(arm.best)])
    return map(PaneLine, table(rows, widest=max(10, width - 48)))


def _gaps(scores: ScoreSummary, arms: list[ArmSummary], width: int) -> Iterator[PaneLine]:
    gaps = scores.gaps[:MOST_LISTED]
    ks = [k for k in gaps[0].wrong_ranking if width >= 120 or k == "3"]
    rows: list[list[Text]] = [
        ["stronger > weaker", "gap", "in sds", *(f"wrong at {k}" for k in ks), "runs needed"]
    ]
    for gap in gaps:
        sds = NO_FIGURE if gap.sds is None else f"{gap.sds:.2f}"
        chances = [chance(gap.wrong_ranking.get(k)) for k in ks]
        rows.append([one_line(contest(arms, gap)), score(gap.gap), sds, *chances, tenths(gap.runs_needed)])
    return map(PaneLine, table(rows, widest=max(12, width - 29 - 12 * len(ks))))


def _gain(gain: Gain, width: int) -> Iterator[PaneLine]:
    yield heading(one_line(f"Gain from {gain.factor}: {gain.before} → {gain.after}"))
    levels = ", ".join(f"{level} {score(value, signed=True)}" for level, value in gain.by_level.items())
    words = f"{score(gain.pooled, signed=True)} pooled ({tenths(gain.runs_needed)} runs needed); {levels}."
    if gain.chi2 is not None:
        words += f" Interaction: χ² {gain.chi2:.1f}, {p_value(gain.p)}."
    yield from paragraph(words, width)


def _best_of(scores: ScoreSummary) -> Iterator[PaneLine]:
    axis = Axis.around((best.median for best in scores.best_of), 1)
    rows: list[list[Text]] = [["k", "median", "", "mean", "none compliant", "cost"]]
    for best in scores.best_of:
        drawn = "" if best.median is None else meter(0.1 + 0.9 * axis.share(best.median), 20, "$primary")
        rows.append(
            [
                str(best.k),
                score(best.median),
                drawn,
                score(best.mean),
                chance(best.none_compliant),
                money(best.cost),
            ]
        )
    priced = any(best.cost is not None for best in scores.best_of)
    return map(PaneLine, table(rows if priced else [row[:-1] for row in rows]))
