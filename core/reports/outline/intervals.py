"""Both intervals of each arm, and what would narrow them."""

from flipwatch.core import wording
from flipwatch.core.model.records import Interval
from flipwatch.core.model.summary import ArmSummary, Summary
from flipwatch.core.reports.outline.blocks import Bar, Block, Fact, Facts, Paragraph, Plot, facts, name
from flipwatch.core.wording import SIMILAR_CASES, THIS_SUITE, Scale

_MOST_RUNS = 10


def axis_around(bars: list[Bar]) -> Interval:
    values = [value for bar in bars for value in (bar.value, *bar.span)]
    return min(values), max(values)


def certainty(summary: Summary, arms: list[ArmSummary]) -> list[Block]:
    """A plot of each arm's intervals, and where their width comes from."""
    scale = Scale(rates=wording.scoring_of(summary) is None)
    arms = [arm for arm in arms if arm.mean is not None]
    bars = [bar for arm in arms for bar in _bars(arm, scale)]
    if not bars:
        return []
    axis = (0.0, 1.0) if scale.rates else axis_around(bars)
    labels = {bar.label for bar in bars}
    meanings = [
        Paragraph(f"{words.label.capitalize()}: {words.meaning}.", "quiet")
        for words in (SIMILAR_CASES, THIS_SUITE, wording.THIS_CASE)
        if words.label in labels
    ]
    noise = [fact for arm in arms if arm.graded_cases > 1 for fact in _noise(arm, scale)]
    plot = Plot(bars, axis, (scale.value(axis[0]), scale.value(axis[1])))
    return [plot, *meanings, *([Facts(noise)] if noise else [])]


def _bars(arm: ArmSummary, scale: Scale) -> list[Bar]:
    first = wording.THIS_CASE if arm.graded_cases == 1 else SIMILAR_CASES
    return [
        Bar(name(arm.name), words.label, arm.mean, span, scale.estimate(arm.mean, span))
        for words, span in ((first, arm.interval), (THIS_SUITE, arm.suite_interval))
        if span and arm.mean is not None
    ]


def advice(arm: ArmSummary) -> str:
    """Return "" for a single case or zero variance."""
    steady = arm.layers and not arm.layers.run + arm.layers.case
    return "" if steady or arm.graded_cases < 2 else wording.advice(arm.layers)


def _noise(arm: ArmSummary, scale: Scale) -> list[Fact]:
    def size(value: float | None) -> str:
        return f"{wording.points(value, 1, signed=False)} points" if scale.rates else wording.score(value)

    spread = [f"Clustered standard error {size(arm.stderr)}."] if arm.stderr else []
    if arm.layers and arm.layers.run_share is not None:
        spread.append(f"At this many runs the uncertainty is {wording.noise_split(arm.layers.run_share)}.")
    by_run = ""
    if arm.run_sd:
        means = [scale.value(mean) for mean in arm.run_means[:_MOST_RUNS]]
        by_run = (
            f"Run by run: {wording.listed(means, _MOST_RUNS, len(arm.run_means))} (sd {size(arm.run_sd)})."
        )
    return facts(arm.name, " ".join(spread), by_run)
