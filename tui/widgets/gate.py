"""The decision: each arm's gate with its reasons, the rule behind it, and every note in full."""

from collections.abc import Iterator
from typing import ClassVar

from flipwatch.core import wording
from flipwatch.core.explain.runs import TrialAt
from flipwatch.core.model.comparison import Reason
from flipwatch.core.wording import listed, one_line
from flipwatch.tui.snapshot import SummarySnapshot
from flipwatch.tui.widgets.pane import OpenCase
from flipwatch.tui.widgets.status import DECISIONS
from flipwatch.tui.widgets.text_pane import BLANK, PaneLine, TextPane, heading, line, paragraph

_CASES_FOR_A_REASON = 12


class GatePane(TextPane):
    TITLE = "Decision"
    HELP = "Whether to ship, by the rule that was fixed before the first trial. Open a case to see why."
    WORDS: ClassVar = {
        "baseline": "The first arm. With other arms present, only those candidates decide.",
        "blocked": "Something that the rule forbids has happened.",
        "undecided": "The evidence is incomplete, or too many errors or unreviewed trials cloud it.",
        "confounded": "The arms' harnesses fail at different rates, so a difference may not be the model's.",
        "α": "The chance of naming a false winner that the rule accepts.",
        "margin": "The smallest difference that matters.",
        "rule hash": "A fingerprint of the rule. It shows that the rule has not been changed.",
    }

    def __init__(self) -> None:
        super().__init__("gate")

    def draw(self, latest: SummarySnapshot, width: int, height: int) -> Iterator[PaneLine]:
        summary, design = latest.summary, latest.snapshot.design
        yield line(DECISIONS[summary.decision], " ", (one_line(summary.name), "bold"))
        for text in [comparison.sentence for comparison in summary.comparisons]:
            yield from paragraph(text, width)
        for at in [*range(1, len(summary.arms)), 0][: len(summary.arms)]:
            yield BLANK
            yield from _arm(latest, at, width)
        yield BLANK
        assumed = design.imported
        when = "" if summary.rule_applied_later else "the default" if assumed else "fixed in advance"
        yield heading(wording.rule_name(summary).capitalize(), when)
        for sentence in wording.rule_words(summary.rule, design.scoring, comparing=len(summary.arms) > 1):
            yield from paragraph(sentence, width, lead=("· ", "$muted"))
        if notes := [
            *filter(None, [summary.reason]),
            *summary.notes,
            *[wording.SIMULATED] * summary.simulated,
        ]:
            yield BLANK
            yield heading("Notes")
            for note in dict.fromkeys(notes):
                yield from paragraph(note, width, lead=("» ", "bold $fault"))


def _arm(latest: SummarySnapshot, at: int, width: int) -> Iterator[PaneLine]:
    arms, snapshot = latest.summary.arms, latest.snapshot
    role = "" if len(arms) == 1 else "  candidate" if at else "  baseline: its gate does not decide"
    words, style = DECISIONS[arms[at].gate.decision]
    yield line(
        (words.strip().lower(), style.replace("reverse ", "")),
        (f"  {snapshot.arms[at]}", "bold"),
        (role, "$muted"),
    )
    yield from paragraph(wording.headline(arms[at], snapshot.design.scoring), width, "$muted", "  ")
    for reason in arms[at].gate.reasons:
        yield from _reason(latest, at, reason, width)


def _reason(latest: SummarySnapshot, arm: int, reason: Reason, width: int) -> Iterator[PaneLine]:
    index = latest.snapshot.index
    yield from paragraph(
        reason.message, width, lead=("  ✗ ", "$fail") if reason.decision == "blocked" else ("  ? ", "$fault")
    )
    for name in reason.cases[:_CASES_FOR_A_REASON]:
        case = index.position[name]
        owner = f"  owner: {one_line(index.cases[case].owner)}" if index.cases[case].owner else ""
        worst = TrialAt(arm, case, 1 + int(latest.snapshot.grid[arm, case].argmax()))
        yield line(("    › ", "$primary"), one_line(name), (owner, "$muted"), opens=OpenCase(worst))
    if (more := len(reason.cases) - _CASES_FOR_A_REASON) > 0:
        owners = f"; owners: {listed(reason.owners)}" if reason.owners else ""
        yield from paragraph(f"and {more:,} more{owners}", width, "$muted", "      ")
