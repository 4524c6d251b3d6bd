"""The sections of a readable report, described once for text, Markdown and HTML."""

from msgspec.structs import replace

from flipwatch.core import wording
from flipwatch.core.model.summary import ArmSummary, Summary
from flipwatch.core.reports.outline import comparisons, decision, intervals, reliability, scores, spending
from flipwatch.core.reports.outline.blocks import MOST_ARMS, Outline, Section, name


def describe(summary: Summary) -> Outline:
    """The most important first. A section with nothing to say is left out."""
    arms = shown_arms(summary)
    brief = arms if len(arms) > 1 else [replace(arm, name="") for arm in arms]  # the result names a lone arm
    sections = [
        Section("Result", decision.result(summary, arms)),
        Section("Gate", decision.gate(summary, brief)),
        Section("Sev-1", decision.sev1(brief)),
        Section("Notes", decision.notes(summary)),
        Section("Scores", scores.spread(summary, arms)),
        *comparisons.sections(summary, arms),
        Section("Families", comparisons.families(summary, arms)),
        Section("How sure", intervals.certainty(summary, brief), detail=True),
        Section("Can these arms be ranked?", scores.ranking(summary), detail=True),
        Section("Best of k attempts", scores.best_of(summary), detail=True),
        Section("Flips", reliability.flips(summary, brief), detail=True),
        Section("Control and judge", reliability.causes(summary, brief), detail=True),
        Section("Trials", reliability.trials(brief), detail=True),
        Section("Cost and time", spending.spending(summary, brief), detail=True),
        Section("Rule", decision.rule(summary), detail=True),
    ]
    filled = [section for section in sections if section.blocks]
    return Outline(name(summary.name), summary.decision, _status(summary), filled)


def shown_arms(summary: Summary) -> list[ArmSummary]:
    """In their own order. Where there are too many: the baseline, then those that did not pass."""
    urgency = {"blocked": 0, "undecided": 1, "pass": 2}
    arms = summary.arms
    ranked = sorted(range(len(arms)), key=lambda at: (at > 0, urgency[arms[at].gate.decision]))
    return [arms[at] for at in sorted(ranked[:MOST_ARMS])]


def _status(summary: Summary) -> str:
    trials = wording.counted(summary.trials, "trial")
    if summary.planned is not None:
        trials = f"{summary.trials:,} of {wording.counted(summary.planned, 'planned trial')}"
    parts = [summary.status, trials]
    if summary.status == "running" and summary.seconds_left is not None:
        parts.append(f"{wording.duration(summary.seconds_left)} left")
    if summary.calls_saved:
        parts.append(f"{wording.counted(summary.calls_saved, 'call')} saved")
    if summary.cost is not None:
        parts.append(wording.money(summary.cost))
    parts.append(wording.rule_name(summary))
    if wording.is_imported(summary.origin):
        parts.append(f"read from {summary.origin}")
    return " · ".join(parts)
