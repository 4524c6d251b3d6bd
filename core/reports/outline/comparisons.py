"""Each candidate against the baseline, the ranking of many arms, and every family in every arm."""

from collections.abc import Iterator
from typing import get_args

from flipwatch.core import wording
from flipwatch.core.model.comparison import (
    CaseFix,
    Comparison,
    FamilyComparison,
    FixStatus,
    Move,
    Secondary,
    Suspect,
)
from flipwatch.core.model.summary import ArmSummary, Family, RankedArm, Summary
from flipwatch.core.reports.outline.blocks import (
    FEW_ARMS,
    MOST_NAMES,
    MOST_ROWS,
    Bar,
    Block,
    CaseLink,
    CaseList,
    Paragraph,
    Plot,
    Section,
    Table,
    Tone,
    Toned,
    name,
    names,
    table,
)
from flipwatch.core.reports.outline.intervals import axis_around
from flipwatch.core.wording import NO_FIGURE, SIMILAR_CASES, THIS_SUITE, Scale, amount, counted
from flipwatch.core.wording.conclusion import (
    comparison_figures,
    deciding_interval,
    finding_word,
    worst_loss,
)

_MOST_IN_FULL = FEW_ARMS - 1  # more comparisons than this share one table
_TONES: dict[str | None, Tone] = {
    **dict.fromkeys(("better", "not worse", "fixed", "cleared", "pass"), "pass"),
    **dict.fromkeys(("worse", "still failing", "newly failing", "broken", "blocked"), "blocked"),
    **dict.fromkeys(("unproven", "not shown yet", "waiting", "undecided"), "undecided"),
}


def shown_comparisons(summary: Summary, arms: list[ArmSummary]) -> list[Comparison]:
    shown = {arm.name for arm in arms}
    return [comparison for comparison in summary.comparisons if comparison.candidate in shown]


def highlights(summary: Summary, arms: list[ArmSummary]) -> list[Block]:
    """What belongs beside the result: the cases touched and new, and the best of many arms."""
    blocks: list[Block] = []
    cases = {arm.name: arm.cases for arm in arms}
    for one in shown_comparisons(summary, arms)[:_MOST_IN_FULL]:
        if one.touched is not None:
            touched = f"{len(one.touched):,} of {counted(cases[one.candidate], 'case')}"
            blocks.append(Paragraph(f"The change in {name(one.candidate)} touched {touched}."))
        if one.new_cases:
            blocks.append(CaseList("New cases, which are not compared", one.new_cases, one.candidate))
    if (ranked := summary.ranking) and ranked.arms:
        best, *others = ranked.arms
        tied = [arm.name for arm in others if arm.tied_with_best]
        lead = f"cannot be told from {names(tied)}" if tied else "is ahead of every other arm"
        cheapest = f" The cheapest that passes is {name(ranked.cheapest)}." if ranked.cheapest else ""
        blocks.append(Paragraph(f"{name(best.name)} ranks first, and {lead}.{cheapest}"))
    return blocks


def ranking(summary: Summary, most: int = MOST_ROWS) -> list[Block]:
    if (ranked := summary.ranking) is None:
        return []
    scoring = wording.scoring_of(summary)
    priced = any(arm.cost is not None for arm in ranked.arms)

    def row(arm: RankedArm) -> list[str]:
        marks = [
            "best" if arm.rank == 1 else "tied" if arm.tied_with_best else "",
            "cheapest pass" if arm.name == ranked.cheapest else "",
        ]
        gate = Toned("baseline", "quiet") if arm.name == summary.arms[0].name else _toned(arm.decision)
        cost = [wording.money(arm.cost)] if priced else []
        mean = Scale(rates=not scoring).value(arm.mean)
        return [str(arm.rank), arm.name, mean, *cost, gate, ", ".join(filter(None, marks))]

    subject = f"mean {scoring.primary}" if scoring else "pass rate"
    header = ["", "arm", subject, *(["a trial"] if priced else []), "gate", ""]
    key = f"On the {counted(ranked.cases, 'case')} that every arm has."
    if any(arm.tied_with_best and arm.rank > 1 for arm in ranked.arms):
        key += " Tied: these runs cannot tell it from the best."
    if ranked.unpriced and priced:
        key += f" Of those that pass, no cost is known for {names(ranked.unpriced)}."
    return [*table(header, ranked.arms, row, "arms", 2, most), Paragraph(key, "quiet")]


def sections(summary: Summary, arms: list[ArmSummary], most: int = 0) -> Iterator[Section]:
    """`most` is the rows of one table, where there is room for more than a report has."""
    comparisons = shown_comparisons(summary, arms)
    if len(comparisons) > _MOST_IN_FULL:
        header = ["candidate", "cases", "change", "finding"]
        rows = table(header, comparisons, lambda one: _row(summary, one), "arms", most=len(comparisons))
        yield Section(f"Against {name(comparisons[0].baseline)}", rows)
        troubled = [one for one in comparisons if one.finding == "worse" or one.broken_cases or one.fixes]
        comparisons = [one for one in troubled if one.cases > 1][:_MOST_IN_FULL]
    for one in comparisons:
        blocks = [
            *_difference(summary, one),
            *_cases_left_out(one),
            *fixes(one, most or MOST_ROWS),
            *_suspects(one, most or MOST_ROWS),
            *_moves(one, most or MOST_NAMES),
            *_families(one, most or MOST_ROWS),
            *_pairs(one),
            *_secondary(one),
            *(
                [CaseList("Touched by the change", one.touched, one.candidate, one.baseline)]
                if one.touched
                else []
            ),
        ]
        yield Section(f"{name(one.candidate)} against {name(one.baseline)}", blocks)


def _toned(word: str) -> Toned:
    return Toned(word, _TONES.get(word, ""))


def _link(one: Comparison, case: str) -> CaseLink:
    return CaseLink(case, one.candidate, one.baseline)


def _row(summary: Summary, one: Comparison) -> list[str]:
    change = Scale.of(one.metric).difference(one.difference, deciding_interval(one))
    return [one.candidate, f"{one.cases:,}", change, _toned(finding_word(summary, one))]


def _difference(summary: Summary, one: Comparison) -> list[Block]:
    if one.difference is None:
        return []
    scale = Scale.of(one.metric)
    blocks: list[Block] = [Paragraph(comparison_figures(summary, one))]
    if one.compliance:
        old, new = map(wording.percent, one.compliance)
        blocks.append(
            Paragraph(f"Compliant trials: {name(one.baseline)} {old}, {name(one.candidate)} {new}.")
        )
    wider = wording.THIS_CASE if one.cases == 1 else SIMILAR_CASES
    bars = [
        Bar("", words.label, one.difference, span, scale.difference(one.difference, span))
        for words, span in ((THIS_SUITE, one.suite_interval), (wider, one.interval))
        if span
    ]
    if bars and (reach := max(map(abs, axis_around(bars)))):
        blocks.append(Plot(bars, (-reach, reach), (scale.change(-reach), scale.change(reach)), zero=True))
    method = ["paired by case" if one.paired else "unpaired", one.test]
    method.append(wording.p_value(one.p) if one.p is not None else "")
    basis = f" The gate goes by {THIS_SUITE.label}." if len(bars) > 1 else ""
    if one.possible_loss is not None and one.margin and one.finding not in ("better", "worse"):
        basis += (
            f" Its one-sided bound gives {worst_loss(one)}; the margin is {amount(one.metric, one.margin)}."
        )
    unsteady = " Whole runs differ more than their trials explain, which widens it." if one.unsteady else ""
    finding = f"Finding: {finding_word(summary, one)} ({'; '.join(filter(None, method))}).{basis}{unsteady}"
    return [*blocks, Paragraph(finding, "quiet")]


def _cases_left_out(one: Comparison) -> Iterator[Block]:
    new, old = name(one.candidate), name(one.baseline)
    lists = [
        CaseList(f"Missing from {new}", one.missing_cases, one.baseline),
        CaseList(
            f"Not compared, as the case or its checks differ from {old}'s", one.incomparable, one.candidate
        ),
    ]
    return (block for block in lists if block.cases)


def fixes(one: Comparison, most: int) -> list[Block]:
    """How each chosen case stands against a stored baseline."""
    waiting = any(fix.runs_needed for fix in one.fixes)

    def row(fix: CaseFix) -> list[str]:
        needed = [f"{fix.runs_needed:,}" if fix.runs_needed else ""] if waiting else []
        return [fix.case, _toned(fix.status), *_passes(fix), *needed]

    header = ["chosen case", "", one.baseline, one.candidate, *(["passes to show it"] if waiting else [])]
    return table(header, one.fixes, row, "cases", 2, most, lambda fix: _link(one, fix.case))


def fixes_by_status(summary: Summary) -> list[Block]:
    """The chosen cases under "Fixed", "Still failing" and so on."""
    blocks: list[Block] = []
    for one in summary.comparisons[:_MOST_IN_FULL]:
        where = f" in {name(one.candidate)}" if len(summary.comparisons) > 1 else ""
        for status in get_args(FixStatus):
            if cases := [fix.case for fix in one.fixes if fix.status == status]:
                lead = status.capitalize() + where
                blocks.append(CaseList(lead, cases, one.candidate, one.baseline, _TONES.get(status, "")))
    return blocks


def _passes(counts: CaseFix | Suspect) -> list[str]:
    pairs = ((counts.baseline_passed, counts.baseline_runs), (counts.candidate_passed, counts.candidate_runs))
    return [f"{passed:,}/{runs:,}" if runs else NO_FIGURE for passed, runs in pairs]


def _suspects(one: Comparison, most: int) -> list[Block]:
    def row(suspect: Suspect) -> list[str]:
        return [suspect.case, _toned(suspect.status), *_passes(suspect)]

    header = ["suspects' fresh runs", "", one.baseline, one.candidate]
    return table(header, one.suspects, row, "cases", 2, most, lambda suspect: _link(one, suspect.case))


def _moves(one: Comparison, most: int) -> list[Block]:
    scale = Scale.of(one.metric)

    def row(move: Move) -> list[str]:
        change = scale.change(move.candidate - move.baseline)
        return [move.case, scale.value(move.baseline), scale.value(move.candidate), change]

    header = ["cases that moved, worst first", one.baseline, one.candidate, "change"]
    moves = one.moves if one.cases > 1 else []
    return table(header, moves, row, "cases", 1, most, lambda move: _link(one, move.case))


def _families(one: Comparison, most: int) -> list[Block]:
    if not any(family.name for family in one.families):
        return []
    scale = Scale.of(one.metric)
    paired = all(family.pairs for family in one.families)

    def row(family: FamilyComparison) -> list[str]:
        means = [scale.value(family.baseline), scale.value(family.candidate)]
        change = scale.difference(family.difference, family.interval)
        pairs = (family.pairs.baseline_only, family.pairs.candidate_only) if paired and family.pairs else ()
        label = family.name or "(none)"
        label = Toned(f"{name(label)} (broken)", "blocked") if family.broken else label
        return [label, f"{family.cases:,}", *means, change, *(f"{count:,}" for count in pairs)]

    ordered = one.families
    if len(ordered) > most:
        ordered = sorted(ordered, key=lambda family: (not family.broken, -abs(family.difference)))
    header = ["family", "cases", one.baseline, one.candidate, "change", *(["lost", "won"] if paired else [])]
    key = f"Lost: pairs of trials in which only {name(one.baseline)} passed. Won: the reverse."
    return [
        *table(header, ordered, row, "families", most=most),
        *([Paragraph(key, "quiet")] if paired else []),
    ]


def _pairs(one: Comparison) -> list[Block]:
    if (pairs := one.pairs) is None:
        return []
    baseline, candidate = name(one.baseline), name(one.candidate)
    rows = [
        [
            f"{baseline} passed",
            f"{pairs.both:,}",
            Toned(f"{pairs.baseline_only:,} lost", "blocked" if pairs.baseline_only else ""),
        ],
        [
            f"{baseline} did not",
            Toned(f"{pairs.candidate_only:,} won", "pass" if pairs.candidate_only else ""),
            f"{pairs.neither:,}",
        ],
    ]
    return [Table(["pairs of trials", f"{candidate} passed", f"{candidate} did not"], rows)]


def _secondary(one: Comparison) -> list[Block]:
    """Those that are alike in both arms, and were not tested, are left out."""
    metrics = [metric for metric in one.secondary if metric.finding or metric.baseline != metric.candidate]
    tested = any(metric.finding for metric in metrics)

    def row(measure: Secondary) -> list[str]:
        scale, means = Scale.of(measure.metric), (measure.baseline, measure.candidate)
        if measure.metric.startswith("sev"):
            figures = [NO_FIGURE if count is None else f"{count:,.0f}" for count in means]
            change = f"{(means[1] or 0) - (means[0] or 0):+,.0f}".replace("-", "−")
        else:
            figures = list(map(scale.value, means))
            difference = None if means[0] is None or means[1] is None else means[1] - means[0]
            change = scale.difference(difference, measure.interval)
        p = f", {wording.p_value(measure.p)}" if measure.finding and measure.p is not None else ""
        finding = (
            [Toned((measure.finding or "exploratory") + p, _TONES.get(measure.finding, ""))] if tested else []
        )
        return [
            measure.metric.replace("sev", "sev-"),
            *figures,
            change,
            *finding,
        ]

    label = "other metrics" if tested else "other metrics, exploratory"
    header = [label, one.baseline, one.candidate, "change", *(["finding"] if tested else [])]
    return table(header, metrics, row, "metrics")


def families(summary: Summary, arms: list[ArmSummary], most: int = MOST_ROWS) -> list[Block]:
    """Each arm's own figures, with intervals for similar cases."""
    cells: dict[str, list[Family | None]] = {}
    for column, arm in enumerate(arms):
        for family in arm.families:
            if family.cases:
                cells.setdefault(family.name, [None] * len(arms))[column] = family
    if not any(cells):
        return []
    scoring = wording.scoring_of(summary)
    rows = list(cells.items())
    if len(rows) > most:
        sign = -1 if scoring and scoring.direction == "lower" else 1
        means = {
            label: [sign * one.mean for one in row if one and one.mean is not None] for label, row in rows
        }
        rows.sort(key=lambda row: min(means[row[0]], default=float("-inf")))

    def row(item: tuple[str, list[Family | None]]) -> list[str]:
        cases = max(family.cases for family in item[1] if family)
        return [
            item[0] or "(none)",
            f"{cases:,}",
            *(_family_cell(one, Scale(not scoring)) for one in item[1]),
        ]

    label = "family, weakest first" if len(rows) > most else "family"
    return table([label, "cases", *(arm.name for arm in arms)], rows, row, "families", most=most)


def _family_cell(family: Family | None, scale: Scale) -> str:
    if family is None:
        return NO_FIGURE
    counts = [f"{family.passed:,}/{family.graded:,}"] if family.graded else []
    counts += [wording.counted(family.errors, "error")] if family.errors else []
    text = " · ".join([*counts, scale.estimate(family.mean, family.interval)])
    return Toned(text, "blocked" if family.graded and not family.passed else "")
