"""The answer, and why."""

from flipwatch.core import wording
from flipwatch.core.model.comparison import Reason
from flipwatch.core.model.rule import Scoring
from flipwatch.core.model.summary import ArmSummary, Summary
from flipwatch.core.reports.outline.blocks import (
    FEW_ARMS,
    MOST_NAMES,
    MOST_ROWS,
    Block,
    Facts,
    Paragraph,
    facts,
    more,
    name,
    names,
    table,
)
from flipwatch.core.reports.outline.comparisons import shown_comparisons
from flipwatch.core.reports.outline.intervals import advice
from flipwatch.core.reports.outline.reliability import always_fail, flip_rate


def result(summary: Summary, arms: list[ArmSummary]) -> list[Block]:
    blocks: list[Block] = [Paragraph(wording.SIMULATED, "undecided")] if summary.simulated else []
    if summary.reason:
        blocks.append(Paragraph(summary.reason, "undecided" if summary.status == "stopped" else ""))
    scoring, comparisons = wording.scoring_of(summary), shown_comparisons(summary, arms)
    if len(arms) > FEW_ARMS:
        blocks += [*_in_brief(arms, scoring), *more(summary.arms, len(arms), "arms")]
        comparisons = [one for one in comparisons if one.finding in ("better", "worse")]
    else:
        lines = [
            facts(arm.name, wording.headline(arm, scoring), _doubt(summary, arm), *_alone(summary, arm))
            for arm in arms
        ]
        blocks.append(Facts([fact for line in lines for fact in line]))
    return blocks + [Paragraph(comparison.sentence) for comparison in comparisons]


def _in_brief(arms: list[ArmSummary], scoring: Scoring | None) -> list[Block]:
    def row(arm: ArmSummary) -> list[str]:
        estimate = wording.Scale(rates=not scoring).estimate(arm.mean, arm.interval)
        sample = wording.sample(arm.graded_cases, arm.runs)
        return [arm.name, estimate, sample, f"{arm.errors:,}", f"{arm.sev1:,}", arm.gate.decision]

    subject = f"mean {scoring.primary}" if scoring else "pass rate"
    return table(["", subject, "sample", "errors", "sev-1", "gate"], arms, row, "arms")


def _alone(summary: Summary, arm: ArmSummary) -> list[str]:
    """With nothing to compare, the question is how steady the result is, and what would settle it."""
    if len(summary.arms) > 1:
        return []
    return ["; ".join(filter(None, (flip_rate(arm), always_fail(arm)))), advice(arm)]


def _doubt(summary: Summary, arm: ArmSummary) -> str:
    """What the headline leaves out."""
    parts = []
    if arm.completed < max(arm.planned or 0, arm.trials):
        parts.append(f"{wording.out_of(arm.completed, max(arm.planned or 0, arm.trials))} trials graded")
    if arm.errors:
        parts.append(f"{wording.counted(arm.errors, 'error')} left out ({wording.by_kind(arm.error_kinds)})")
    if arm.errors and arm.bounds and not wording.scoring_of(summary):
        parts.append(f"{wording.span(arm.bounds)}% with errors as fails or as passes")
    if arm.noncompliant:
        parts.append(f"{arm.noncompliant:,} non-compliant")
    return "; ".join(parts)


def sev1(arms: list[ArmSummary]) -> list[Block]:
    lines = []
    for arm in arms:
        if arm.sev1:
            trials = [f"{name(trial.case)} run {trial.run}" for trial in arm.sev1_trials[:MOST_NAMES]]
            line = f"{wording.counted(arm.sev1, 'trial')}: {wording.listed(trials, total=arm.sev1)}"
            lines += facts(arm.name, line, tone="blocked")
    return [Facts(lines)] if lines else []


def reason_words(reason: Reason) -> str:
    parts = [reason.message.rstrip(".")]
    if reason.cases:
        parts.append(f"{'Case' if len(reason.cases) == 1 else 'Cases'}: {names(reason.cases)}")
    if reason.owners:
        parts.append(f"{'Owner' if len(reason.owners) == 1 else 'Owners'}: {names(reason.owners)}")
    return ". ".join(parts) + "."


def gate(summary: Summary, arms: list[ArmSummary]) -> list[Block]:
    if not any(arm.gate.reasons for arm in arms):
        floors = (summary.rule.floor, summary.rule.family_floor, summary.rule.case_floor)
        caveat = " It sets no floor, so a low result alone would not." if floors == (None, None, None) else ""
        return [Paragraph(f"Nothing in the rule blocks this.{caveat}")]
    lines = []
    for arm in arms:
        reasons = [f"{reason.decision}: {reason_words(reason)}" for reason in arm.gate.reasons[:MOST_NAMES]]
        if len(arm.gate.reasons) > MOST_NAMES:
            reasons.append(f"and {len(arm.gate.reasons) - MOST_NAMES:,} more reasons")
        if reasons or len(arms) <= FEW_ARMS:
            lines += facts(arm.name, *(reasons or [arm.gate.decision]), tone=arm.gate.decision)
    blocks: list[Block] = [Facts(lines)]
    if queue := summary.review_queue:
        waiting = names([wording.trial_name(trial) for trial in queue[:MOST_NAMES]], len(queue))
        blocks.append(Paragraph(f"Waiting for a person's verdict: {waiting}."))
    if len(arms) > 1 and arms[0].gate.reasons:
        blocks.append(Paragraph("The decision follows the candidates, not the baseline.", "quiet"))
    return blocks


def notes(summary: Summary) -> list[Block]:
    return [*map(Paragraph, summary.notes[:MOST_ROWS]), *more(summary.notes, MOST_ROWS, "notes")]


def rule(summary: Summary) -> list[Block]:
    if summary.rule_applied_later:
        when = "was applied afterwards, to results that already existed"
    elif not wording.is_imported(summary.origin):
        when = "was fixed before the first trial"
    else:
        when = "is the default, since these results bring none"
    words = wording.rule_words(summary.rule, wording.scoring_of(summary), comparing=len(summary.arms) > 1)
    return [Paragraph(" ".join([f"Rule {summary.rule_hash} {when}.", *words]))]
