"""The panes that show parts of the report: the decision, the comparison, scores and cost."""

from collections.abc import Iterator
from typing import ClassVar

from flipwatch.core import wording
from flipwatch.core.reports.outline import comparisons, decision, reliability, scores, spending
from flipwatch.core.reports.outline.blocks import Paragraph, Section
from flipwatch.core.wording.conclusion import conclude
from flipwatch.tui.snapshot import MOST_LISTED, SummarySnapshot
from flipwatch.tui.widgets import estimates
from flipwatch.tui.widgets.outline_pane import section_lines
from flipwatch.tui.widgets.status import BADGES, next_step
from flipwatch.tui.widgets.text_pane import BLANK, PaneLine, TextPane, paragraph


class DecisionPane(TextPane):
    """The conclusion, every reason for it, the notes and the rule."""

    TITLE = "Decision"
    HELP = "Whether to ship, by the rule that was fixed before the first trial. Open a case to see why."
    WORDS: ClassVar = {
        "baseline": "The first arm. With other arms present, only those candidates decide.",
        "pass": "Nothing blocks, and a loss as large as the margin is ruled out.",
        "blocked": "Something that the rule forbids has happened.",
        "undecided": "There is not yet enough evidence either way.",
        "measured": "There is one arm and no minimum, so there is nothing to pass.",
        "suspect": "A case that went from all passes to none. Fresh runs in both arms block or clear it.",
        "confounded": "The arms differ in something besides the change, which could explain a difference.",
        "margin": "The smallest difference that matters.",
        "α": "The chance of a false finding that the rule accepts.",
    }

    def __init__(self) -> None:
        super().__init__("gate")

    def draw(self, latest: SummarySnapshot, width: int, height: int) -> Iterator[PaneLine]:
        summary, snapshot = latest.summary, latest.snapshot
        found = conclude(summary)
        yield from paragraph(found.reason, width, "bold", BADGES[found.standing] + " ")
        yield from paragraph(" ".join([*found.caveats, found.evidence]), width)
        yield from paragraph(next_step(found.step, snapshot, in_decision=True), width)
        yield BLANK
        arms = summary.arms[:MOST_LISTED]
        parts = [
            Section("Gate", decision.gate(summary, arms)),
            Section("Result", decision.result(summary, arms)),
            Section("Notes", decision.notes(summary)),
            Section("Regraded", decision.regraded(summary, MOST_LISTED)),
            Section("Rule", decision.rule(summary, snapshot.design)),
        ]
        yield from section_lines(parts, width, snapshot)


class ComparisonPane(TextPane):
    """Each candidate against the baseline, and every family."""

    TITLE = "Comparison"
    HELP = "Each candidate against the baseline, case by case. Open a case to see both arms' traces."
    WORDS: ClassVar = {
        **estimates.INTERVAL_WORDS,
        "pair": "The same case and run in both arms. Only pairs that differ tell the arms apart.",
        "p": "The chance of a gap this large between identical arms. Withheld until the plan ends.",
        "not worse": "A loss as large as the rule's margin is ruled out.",
        "equivalent": "The difference is shown to be within the rule's margin.",
        "unproven": "Neither a difference nor equivalence has been shown.",
        "exploratory": "Not named by the rule: a lead to follow up, not a finding.",
    }

    def __init__(self) -> None:
        super().__init__("comparison")

    def draw(self, latest: SummarySnapshot, width: int, height: int) -> Iterator[PaneLine]:
        summary, arms = latest.summary, latest.summary.arms
        most = MOST_LISTED // max(1, len(summary.comparisons))
        self.set_labels(self.TITLE if summary.comparisons else "Families")
        parts = [
            Section("Ranking", comparisons.ranking(summary, MOST_LISTED)),
            *comparisons.sections(summary, arms, most),
            Section("Families" if summary.comparisons else "", comparisons.families(summary, arms, most)),
        ]
        if not any(part.blocks for part in parts):
            parts = [Section("", [Paragraph("There is nothing to compare yet.", "quiet")])]
        yield from section_lines(parts, width, latest.snapshot)


class ScoresPane(TextPane):
    """Whether the arms can be ranked, what each factor gains, and what more attempts buy."""

    TITLE = "Scores"
    HELP = "Whether the gaps between arms stand out from the spread between identical runs."
    WORDS: ClassVar = {
        **estimates.SPREAD_WORDS,
        "k=3": "The chance that 3 runs of each arm put the weaker one on top.",
        "runs": "Runs for each arm that would detect this gap four times in five.",
        "interaction": "Whether a gain differs between levels of the other factor. A small p says it does.",
        "best of k": "Make k attempts, drop the non-compliant, keep the best by the selection score.",
        "retained": "The share of the gain over the starting value that holds on later data.",
    }

    def __init__(self) -> None:
        super().__init__("scores")

    def draw(self, latest: SummarySnapshot, width: int, height: int) -> Iterator[PaneLine]:
        summary = latest.summary
        if summary.scores is None:
            return
        self.set_labels(estimates.score_title(summary.scores.scoring))
        yield from (*estimates.strip_plots(latest, width), BLANK)
        parts = [
            Section("", scores.spread(summary, summary.arms)),
            Section("Can these arms be ranked?", scores.ranking(summary)),
            Section("Best of k attempts", scores.best_of(summary)),
        ]
        yield from section_lines(parts, width)


class CostsPane(TextPane):
    """What each arm spent, and what became of its trials."""

    TITLE = "Cost, tokens and trials"
    HELP = "What each arm spent. A price that is not known shows as unknown, never as zero."
    WORDS: ClassVar = {
        "p50 / p95": "The typical trial, and one dearer or slower than 19 in 20.",
        "at least": "Some calls have no known price, and are not in this figure.",
        "cache share": "The part of the input that came from the provider's prompt cache.",
        "rank correlation": "From −1 to +1. Near 0, dearer runs scored no better.",
        "truncated": "Replies cut off at the token limit.",
        "shared call": "One response given to two arms that made the same request in the same case and run.",
    }

    def __init__(self) -> None:
        super().__init__("costs")

    def draw(self, latest: SummarySnapshot, width: int, height: int) -> Iterator[PaneLine]:
        summary, cap = latest.summary, latest.snapshot.design.spending_cap
        totals = [wording.total_cost(summary), f"cap {wording.money(cap)}" if cap else ""]
        self.set_labels(self.TITLE, " · ".join(filter(None, totals)))
        nothing = Paragraph("These results record no tokens, costs or timings.", "quiet")
        parts = [
            Section("", spending.spending(summary, summary.arms) or [nothing]),
            Section("Trials", reliability.trials(summary.arms)),
        ]
        yield from section_lines(parts, width)
