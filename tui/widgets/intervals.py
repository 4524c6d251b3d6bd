"""The intervals pane: how sure each arm's figure is, and what would make it surer."""

from collections.abc import Iterator
from typing import ClassVar

from rich.cells import cell_len

from flipwatch.core import wording
from flipwatch.core.model.summary import ArmSummary
from flipwatch.core.reports.outline.comparisons import fixes_by_status, highlights
from flipwatch.core.reports.outline.intervals import advice
from flipwatch.core.wording import SIMILAR_CASES, THIS_CASE, THIS_SUITE, counted
from flipwatch.core.wording.sentences import IntervalWords
from flipwatch.tui.snapshot import SummarySnapshot
from flipwatch.tui.widgets import estimates
from flipwatch.tui.widgets.band_chart import Band, band_chart
from flipwatch.tui.widgets.estimates import LABEL_WIDTH, interval_line
from flipwatch.tui.widgets.names import fit, short
from flipwatch.tui.widgets.outline_pane import block_lines
from flipwatch.tui.widgets.plots import Axis, bar, meter, ruler
from flipwatch.tui.widgets.text_pane import BLANK, PaneLine, TextPane, line, paragraph

_LOWEST_CHART, _TALLEST_CHART = 4, 13  # lines, with its foot
_NARROWEST_CHART = 22
_ROOMY = 16  # lines


class IntervalsPane(TextPane):
    """Each arm's mean with both intervals, the differences between arms, and a chart of the intervals."""

    TITLE = "Pass rate"
    HELP = "Each arm's result, with the range that noise leaves open. Ranges that overlap may be the same."
    WORDS: ClassVar = {
        **estimates.INTERVAL_WORDS,
        "counting errors": "The pass rate if every error had been a fail, and if every one had been a pass.",
        "chart": "The mean as trials came in. Its band is safe to watch, so wider than the final one.",
        "run noise": "Variation between runs of one case. More runs average it out.",
        "case differences": "Variation between cases. Only more cases average it out.",
        "new − old": "The difference, case by case, with the interval that the finding rests on.",
        "not worse": "A loss as large as the rule's margin is ruled out.",
        "unproven": "The rule's test has not shown a difference, nor that there is none.",
        **estimates.SPREAD_WORDS,
    }

    def __init__(self) -> None:
        super().__init__("intervals")

    def draw(self, latest: SummarySnapshot, width: int, height: int) -> Iterator[PaneLine]:
        summary, scoring = latest.summary, latest.snapshot.design.scoring
        cases = max((arm.graded_cases for arm in summary.arms), default=0)
        title = estimates.score_title(scoring) if scoring else self.TITLE
        provisional = " so far" if summary.status == "running" else ""
        self.set_labels(title, _sample(summary.arms) + provisional if cases else "")
        if not cases:
            yield from paragraph("No graded trial yet, so nothing is known.", width, "$muted")
            return
        top = list(_figures(latest, width, height, roomy=height >= _ROOMY))
        if height >= _ROOMY and height - len(top) <= _LOWEST_CHART:
            tight = list(_figures(latest, width, height, roomy=False))
            top = tight if height - len(tight) >= _LOWEST_CHART else top
        yield from top
        yield from _below(latest, width, height - len(top))


def _sample(arms: list[ArmSummary]) -> str:
    samples = {wording.arm_sample(arm) for arm in arms}
    if len(samples) == 1 and (len(arms) == 1 or arms[0].compliant == arms[0].graded_cases * arms[0].runs):
        return samples.pop()
    cases, trials = max(arm.graded_cases for arm in arms), sum(arm.compliant for arm in arms)
    return f"{counted(cases, 'case')}, {counted(trials, 'trial')} in all"


def _figures(latest: SummarySnapshot, width: int, height: int, roomy: bool) -> Iterator[PaneLine]:
    summary, gap = latest.summary, [BLANK] if roomy else []
    if chosen := fixes_by_status(summary):
        yield from (*block_lines(chosen, width, latest.snapshot), BLANK)
    if latest.snapshot.design.scoring:
        callouts = list(estimates.score_callouts(latest, width))
        yield from (*callouts, *(gap if callouts else []), *estimates.strip_plots(latest, width), BLANK)
    crowded = 3 * len(summary.arms) > height
    if _one_scored_case(latest):
        caption = "Closer up: where each arm's true mean likely lies (95%), on this one case"
        yield from _brief_bars(latest, width, caption)
    elif crowded:
        yield from _brief_bars(latest, width, f"On {SIMILAR_CASES.label} (95% interval)")
    else:
        yield from _bars(latest, width, roomy)
    yield from gap if summary.comparisons else []
    for comparison in summary.comparisons:
        yield from estimates.difference_lines(summary, comparison, width)
    yield from block_lines(highlights(summary, summary.arms), width, latest.snapshot)
    if len(summary.arms) == 1 and advice(summary.arms[0]):
        yield from (*gap, *_advice(summary.arms[0], width))
    if crowded and not _one_scored_case(latest):
        yield from (BLANK, *_bars(latest, width, roomy))


def _one_scored_case(latest: SummarySnapshot) -> bool:
    return len(latest.snapshot.index.cases) == 1 and not latest.snapshot.scale.rates


def _below(latest: SummarySnapshot, width: int, height: int) -> Iterator[PaneLine]:
    """The chart and its key. A chart with no room goes out of sight whole, rather than being cut across."""
    meanings = list(_meanings(latest.summary.arms, width))
    if height < _LOWEST_CHART:
        gap, room = max(1, height), _TALLEST_CHART // 2
    else:
        gap = int(height > _LOWEST_CHART + 1)
        room = height - gap - len(meanings) * (height - gap - len(meanings) > _LOWEST_CHART + 1)
    yield from [BLANK] * gap
    yield from _chart(latest, width, min(room, _TALLEST_CHART))
    yield from meanings


def _bars(latest: SummarySnapshot, width: int, roomy: bool) -> Iterator[PaneLine]:
    arms, scale = latest.summary.arms, latest.snapshot.scale
    spans = [ends for arm in arms for ends in (arm.interval, arm.suite_interval) if ends]
    figures = max((len(scale.span(ends)) for ends in spans), default=0)
    axis = Axis.around(
        (end for ends in spans for end in ends), width - LABEL_WIDTH - figures - 1, scale.rates
    )
    for arm in arms:
        yield _arm_line(arm, latest, width)
        similar = SIMILAR_CASES.label if arm.graded_cases > 1 else THIS_CASE.label
        for label, ends, style in (
            (similar, arm.interval, "$accent"),
            (THIS_SUITE.label, arm.suite_interval, "$primary"),
        ):
            if ends:
                yield interval_line(label, bar(axis, arm.mean, ends, style), scale.span(ends))
    if roomy and spans:
        yield line(" " * LABEL_WIDTH, ruler(axis, scale.value(axis.low), scale.value(axis.high)))


def _brief_bars(latest: SummarySnapshot, width: int, caption: str) -> Iterator[PaneLine]:
    """One line for each arm."""
    arms, scale, names = latest.summary.arms, latest.snapshot.scale, latest.snapshot.arms
    label = min(max(map(cell_len, names)), width // 3)
    figures = [  # a strip plot above has the mean of scores
        scale.estimate(arm.mean, arm.interval) if scale.rates else scale.span(arm.interval) for arm in arms
    ]
    ends = (end for arm in arms for end in (arm.mean, *(arm.interval or ())))
    axis = Axis.around(ends, width - label - max(map(len, figures)) - 2)
    yield from paragraph(caption, width, "$muted")
    for name, arm, figure in zip(names, arms, figures, strict=True):
        yield line(fit(name, label), " ", bar(axis, arm.mean, arm.interval, "$accent"), " ", figure)


def _arm_line(arm: ArmSummary, latest: SummarySnapshot, width: int) -> PaneLine:
    scale = latest.snapshot.scale
    facts = [f"{arm.passed:,}/{arm.compliant:,} pass"] if scale.rates else [counted(arm.compliant, "score")]
    facts += [counted(arm.errors, "error")] if arm.errors else []
    facts += [f"{arm.unclear:,} unclear"] if arm.unclear else []
    if arm.errors and arm.bounds:
        facts.append(f"{scale.span(arm.bounds)}% counting errors")
    mean = scale.value(arm.mean)
    title = f"{short(arm.name, width - len(mean) - len(facts[0]) - 3)} {mean}"
    while len(facts) > 1 and cell_len(title) + 2 + len(" · ".join(facts)) > width:
        facts.pop()
    return line((title, "bold"), ("  " + " · ".join(facts), "$muted"))


def _advice(arm: ArmSummary, width: int) -> Iterator[PaneLine]:
    yield from paragraph(advice(arm), width)
    if arm.layers and arm.layers.run_share is not None:
        split = wording.noise_split(arm.layers.run_share)
        cells = min(20, width - len(split) - 1)
        lead = meter(arm.layers.run_share, cells, "$fault") + " " if cells >= 5 else ""
        yield from paragraph(split, width, "$muted", lead)


def _chart(latest: SummarySnapshot, width: int, height: int) -> Iterator[PaneLine]:
    arms = latest.summary.arms
    words = _charted(arms)
    bands = []
    for arm in arms:
        spans = ((at, at.suite_interval if words is THIS_SUITE else at.interval) for at in arm.band)
        if len(points := [(at.trials, at.mean, *ends) for at, ends in spans if ends]) > 1:
            bands.append(Band(arm.name if len(arms) > 1 else "", words.label, points))
    across = max(1, min(len(bands), (width - 6) // _NARROWEST_CHART))
    for start in range(0, len(bands), across):
        yield from map(
            PaneLine, band_chart(bands[start : start + across], latest.snapshot.scale, width, height - 1)
        )


def _by_case(arms: list[ArmSummary]) -> IntervalWords:
    return SIMILAR_CASES if any(arm.graded_cases > 1 for arm in arms) else THIS_CASE


def _charted(arms: list[ArmSummary]) -> IntervalWords:
    """The interval that more runs narrow."""
    words = _by_case(arms)
    return THIS_SUITE if words is SIMILAR_CASES and any(arm.suite_interval for arm in arms) else words


def _meanings(arms: list[ArmSummary], width: int) -> Iterator[PaneLine]:
    charted = _charted(arms)
    suite = [THIS_SUITE] if any(arm.suite_interval for arm in arms) else []
    for words in dict.fromkeys([charted, _by_case(arms), *suite]):
        mark = ("██ ", "$band") if words is charted else "   "
        yield from paragraph(f"{words.label}: {words.meaning}", width, "$muted", mark)
