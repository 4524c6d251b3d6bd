"""Arms compared: the difference, the families, the pairs and the cases that moved."""

from collections.abc import Iterator
from typing import ClassVar

from flipwatch.core.model.comparison import Comparison, Secondary
from flipwatch.core.model.summary import Family
from flipwatch.core.wording import NO_FIGURE, Scale, counted, listed, one_line, p_value, sample, secondary_row
from flipwatch.tui.snapshot import MOST_LISTED, SummarySnapshot
from flipwatch.tui.widgets import estimates
from flipwatch.tui.widgets.names import short
from flipwatch.tui.widgets.pane import OpenArms
from flipwatch.tui.widgets.text_pane import BLANK, PaneLine, Text, TextPane, heading, line, paragraph, table


class ComparisonPane(TextPane):
    TITLE = "Comparison"
    HELP = "Each candidate against the baseline, case by case. Open a case to see both arms' traces."
    WORDS: ClassVar = {
        **estimates.INTERVAL_WORDS,
        "pair": "The same case and run in both arms. Only pairs that differ tell the arms apart.",
        "p": "The chance of a gap this large between identical arms. Withheld until the plan ends.",
        "equivalent": "The difference is shown to be within the rule's margin.",
        "unproven": "Neither a difference nor equivalence has been shown.",
        "exploratory": "Not named by the rule: a lead to follow up, not a finding.",
    }

    def __init__(self) -> None:
        super().__init__("comparison")

    def draw(self, latest: SummarySnapshot, width: int, height: int) -> Iterator[PaneLine]:
        comparisons = latest.summary.comparisons
        self.set_labels(self.TITLE if comparisons else "Families")
        for at, comparison in enumerate(comparisons):
            yield from [BLANK] * bool(at)
            yield from _difference(comparison, width)
        if any(arm.families for arm in latest.summary.arms):
            yield from (*[BLANK] * bool(comparisons), *_families(latest, width))
        for comparison in comparisons:
            against = f"{one_line(comparison.candidate)} against {one_line(comparison.baseline)}"
            for title, lines in (
                ("Pairs", _pairs(comparison)),
                ("Other measures", _secondary(comparison)),
                ("Cases that moved, worst first", _moves(latest, comparison)),
            ):
                if lines:
                    yield from (BLANK, heading(title, against * (len(comparisons) > 1)), *lines)


def _difference(comparison: Comparison, width: int) -> Iterator[PaneLine]:
    yield from estimates.difference_lines(comparison, width)
    yield from estimates.difference_bars(comparison, width)
    facts = [
        sample(comparison.cases, comparison.runs),
        "paired" if comparison.paired else "unpaired",
    ]
    yield from paragraph(", ".join(facts), width, "$muted", " ")
    if comparison.test:
        outcome = f": {p_value(comparison.p)}" if comparison.p is not None else ""
        yield from paragraph(comparison.test + outcome, width, "$muted", " ")
    if comparison.broken_cases:
        yield from paragraph(
            f"Broken, by repeated reruns: {listed(comparison.broken_cases)}", width, "$fail", " "
        )


def _families(latest: SummarySnapshot, width: int) -> Iterator[PaneLine]:
    snapshot, arms = latest.snapshot, latest.summary.arms
    by_name = [{family.name: family for family in arm.families} for arm in arms]
    names = snapshot.index.families
    across = max(1, (width - 16) // 24)
    for start in range(0, len(arms), across):
        rows: list[list[Text]] = [["family", *snapshot.arms[start : start + across]]]
        for name in names[:MOST_LISTED]:
            cells = [
                _family(families.get(name), snapshot.scale) for families in by_name[start : start + across]
            ]
            rows.append([one_line(name) or "no family", *cells])
        yield from map(PaneLine, table(rows, widest=max(24, width // 3)))
    if len(names) > MOST_LISTED:
        yield line(
            (
                f"and {counted(len(names) - MOST_LISTED, 'more family', 'more families')}, in the grid",
                "$muted",
            )
        )


def _family(family: Family | None, scale: Scale) -> Text:
    if family is None or family.mean is None:
        return NO_FIGURE
    estimate = scale.estimate(family.mean, family.interval)
    if not scale.rates:
        return estimate
    text = f"{family.passed:,}/{family.graded:,} {estimate}"
    return text if family.passed else (f"✗ {text}", "bold $fail")


def _pairs(comparison: Comparison) -> list[PaneLine]:
    if (pairs := comparison.pairs) is None:
        return []
    baseline, candidate = short(comparison.baseline, 16), short(comparison.candidate, 16)
    rows: list[list[Text]] = [
        ["", f"{candidate} passes", f"{candidate} fails"],
        [(f"{baseline} passes", "$muted"), f"{pairs.both:,}", (f"{pairs.baseline_only:,} lost", "$fail")],
        [(f"{baseline} fails", "$muted"), (f"{pairs.candidate_only:,} won", "$pass"), f"{pairs.neither:,}"],
    ]
    return list(map(PaneLine, table(rows)))


def _secondary(comparison: Comparison) -> list[PaneLine]:
    names = [short(name, 14) for name in (comparison.baseline, comparison.candidate)]
    rows: list[list[Text]] = [["", *names, "interval of change", ""], *map(_measure, comparison.secondary)]
    return list(map(PaneLine, table(rows))) if comparison.secondary else []


def _measure(measure: Secondary) -> list[Text]:
    *figures, standing = secondary_row(measure)
    return [
        *figures,
        (standing, estimates.FINDINGS[measure.finding][1] if measure.finding else "italic $muted"),
    ]


def _moves(latest: SummarySnapshot, comparison: Comparison) -> list[PaneLine]:
    snapshot, moves = latest.snapshot, comparison.moves
    scale = Scale(rates=comparison.metric == "pass")
    arms = [arm.name for arm in latest.summary.arms]
    pair = (arms.index(comparison.baseline), arms.index(comparison.candidate))
    half = MOST_LISTED // len(latest.summary.comparisons) // 2 + 1
    shown = moves if len(moves) <= 2 * half else moves[:half] + moves[-half:]
    rows: list[list[Text]] = [["", "case", *(short(arms[arm], 14) for arm in pair), "change"]]
    for move in shown:
        mark = ("↑", "$primary") if move.candidate > move.baseline else ("↓", "$primary")
        figures = [
            scale.value(move.baseline),
            scale.value(move.candidate),
            scale.change(move.candidate - move.baseline),
        ]
        rows.append([mark, one_line(move.case), *figures])
    title, *drawn = table(rows)
    lines = [
        PaneLine(row, OpenArms(snapshot.index.position[move.case], *pair))
        for row, move in zip(drawn, shown, strict=True)
    ]
    if len(shown) < len(moves):
        lines.insert(half, line((f"   {len(moves) - len(shown):,} more in between", "$muted")))
    return [PaneLine(title), *lines] if lines else []
