"""Each candidate against the baseline, and every family in every arm."""

from collections.abc import Iterator

from flipwatch.core import wording
from flipwatch.core.model.comparison import Comparison
from flipwatch.core.model.summary import ArmSummary, Family, Summary
from flipwatch.core.reports.outline.blocks import (
    FEW_ARMS,
    MOST_NAMES,
    MOST_ROWS,
    Bar,
    Block,
    Paragraph,
    Plot,
    Section,
    Table,
    name,
    names,
    table,
)
from flipwatch.core.reports.outline.intervals import axis_around
from flipwatch.core.wording import NO_FIGURE, SIMILAR_CASES, THIS_SUITE, Scale

_MOST_IN_FULL = FEW_ARMS - 1  # more comparisons than this share one table


def shown_comparisons(summary: Summary, arms: list[ArmSummary]) -> list[Comparison]:
    shown = {arm.name for arm in arms}
    return [comparison for comparison in summary.comparisons if comparison.candidate in shown]


def sections(summary: Summary, arms: list[ArmSummary]) -> Iterator[Section]:
    comparisons = [one for one in shown_comparisons(summary, arms) if one.difference is not None]
    if len(comparisons) > _MOST_IN_FULL:
        header = ["candidate", "sample", "difference", "test", "finding"]
        yield Section(f"Against {name(comparisons[0].baseline)}", table(header, comparisons, _row, "arms", 2))
        comparisons = [one for one in comparisons if one.finding == "worse" and one.cases > 1][:_MOST_IN_FULL]
    for one in comparisons:
        blocks = [*_difference(one), *_pairs(one), *_moves(one), *_secondary(one)]
        yield Section(f"{name(one.candidate)} against {name(one.baseline)}", blocks)


def _scale(comparison: Comparison) -> Scale:
    return Scale(rates=comparison.metric == "pass")


def _row(one: Comparison) -> list[str]:
    difference = _scale(one).difference(one.difference, one.interval)
    return [
        one.candidate,
        wording.sample(one.cases, one.runs),
        difference,
        wording.p_value(one.p),
        one.finding,
    ]


def _difference(one: Comparison) -> list[Block]:
    scale = _scale(one)
    subject = "pass rate, in points" if scale.rates else one.metric
    basis = f"{'paired by case' if one.paired else 'unpaired'}, {wording.sample(one.cases, one.runs)}"
    test = ", ".join(filter(None, (one.test, wording.p_value(one.p) if one.p is not None else "")))
    blocks: list[Block] = [
        Paragraph(f"Difference in {subject} ({basis}). Finding: {one.finding}{f' ({test})' if test else ''}.")
    ]
    first = wording.THIS_CASE if one.cases == 1 else SIMILAR_CASES
    bars = [
        Bar("", words.label, one.difference, span, scale.difference(one.difference, span))
        for words, span in ((first, one.interval), (THIS_SUITE, one.suite_interval))
        if span and one.difference is not None
    ]
    if bars:
        reach = max(map(abs, axis_around(bars)))
        blocks.append(Plot(bars, (-reach, reach), (scale.change(-reach), scale.change(reach)), zero=True))
    if one.broken_cases:
        blocks.append(Paragraph(f"Shown by reruns to be broken: {names(one.broken_cases)}.", "blocked"))
    return blocks


def _pairs(one: Comparison) -> list[Block]:
    if (pairs := one.pairs) is None:
        return []
    baseline, candidate = name(one.baseline), name(one.candidate)
    rows = [
        [f"{baseline} passed", f"{pairs.both:,}", f"{pairs.baseline_only:,}"],
        [f"{baseline} did not", f"{pairs.candidate_only:,}", f"{pairs.neither:,}"],
    ]
    return [Table(["pairs of trials", f"{candidate} passed", f"{candidate} did not"], rows)]


def _moves(one: Comparison) -> list[Block]:
    scale = _scale(one)
    return table(
        ["cases that moved, worst first", one.baseline, one.candidate, "change"],
        one.moves if one.cases > 1 else [],
        lambda move: [
            move.case,
            scale.value(move.baseline),
            scale.value(move.candidate),
            scale.change(move.candidate - move.baseline),
        ],
        "cases",
        most=MOST_NAMES,
    )


def _secondary(one: Comparison) -> list[Block]:
    """Those that are alike in both arms, and were not tested, are left out."""
    metrics = [metric for metric in one.secondary if metric.finding or metric.baseline != metric.candidate]
    if not any(metric.finding for metric in metrics):
        header = ["other metrics, exploratory", one.baseline, one.candidate, "interval of the change"]
        return table(header, metrics, lambda metric: wording.secondary_row(metric)[:-1], "metrics")
    header = ["other metrics", one.baseline, one.candidate, "interval of the change", "standing"]
    return table(header, metrics, wording.secondary_row, "metrics")


def families(summary: Summary, arms: list[ArmSummary]) -> list[Block]:
    cells: dict[str, list[Family | None]] = {}
    for column, arm in enumerate(arms):
        for family in arm.families:
            if family.cases:
                cells.setdefault(family.name, [None] * len(arms))[column] = family
    if not any(cells):
        return []
    scoring = wording.scoring_of(summary)
    rows = list(cells.items())
    if len(rows) > MOST_ROWS:
        sign = -1 if scoring and scoring.direction == "lower" else 1
        means = {
            label: [sign * one.mean for one in row if one and one.mean is not None] for label, row in rows
        }
        rows.sort(key=lambda row: min(means[row[0]], default=float("-inf")))

    def row(item: tuple[str, list[Family | None]]) -> list[str]:
        cases = max(family.cases for family in item[1] if family)
        sample = wording.sample(cases, max(arm.runs for arm in arms))
        return [item[0] or "(none)", sample, *(_family_cell(one, Scale(not scoring)) for one in item[1])]

    label = "family, weakest first" if len(rows) > MOST_ROWS else "family"
    return table([label, "sample", *(arm.name for arm in arms)], rows, row, "families", labels=2)


def _family_cell(family: Family | None, scale: Scale) -> str:
    if family is None:
        return NO_FIGURE
    counts = [f"{family.passed:,}/{family.graded:,}"] if family.graded else []
    counts += [wording.counted(family.errors, "error")] if family.errors else []
    return " · ".join([*counts, scale.estimate(family.mean, family.interval)])
