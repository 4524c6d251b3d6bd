"""What was decided, why, and what to do next: the opening of every report, and the status bar.

Names inside are as the user gave them: pass them through `printable`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Literal, NamedTuple

from flipwatch.core.wording.numbers import METRIC_NOUNS, Scale, amount, counted, out_of, percent, points
from flipwatch.core.wording.sentences import arm_sample, flip_line, sample, scoring_of
from flipwatch.core.wording.text import listed, shortened

if TYPE_CHECKING:  # the summary's structs load numpy
    from flipwatch.core.model.comparison import Comparison, Reason
    from flipwatch.core.model.records import Interval
    from flipwatch.core.model.summary import ArmSummary, Summary

# "measured" is a pass of one arm that had no minimum to meet.
Standing = Literal["pass", "blocked", "undecided", "measured"]
NextAction = Literal["", "open", "reasons", "resume", "errors", "cap", "runs", "review"]
_NAME_WIDTH = 40
_LONGEST_REASON = 240


class NextStep(NamedTuple):
    """What to do next. A report gives the action as a command, and the screen as a key."""

    text: str
    action: NextAction = ""
    runs: int = 0  # of each case, in all


class Conclusion(NamedTuple):
    """The decision in plain words."""

    standing: Standing
    reason: str  # as in "pr broke 3 cases that main passes: c25, c26, c27."
    evidence: str  # the figures that were compared
    caveats: list[str]  # what limits the result, such as arms that ran on different days
    step: NextStep


_ACTIONS: dict[str, NextAction] = {
    "errors": "errors",
    "critical_error": "errors",
    "review": "review",
    "suspect": "resume",
    "noncompliant": "reasons",
}


def conclude(summary: Summary) -> Conclusion:
    arm, reason = first_reason(summary)
    comparison = next((one for one in summary.comparisons if arm and one.candidate == arm.name), None)
    decided = standing(summary)
    if summary.unlike_files:
        why = summary.unlike_files[0].sentence
        step = NextStep("run `flipwatch history` on the same folder, to follow them one by one")
    elif reason:
        why, step = _as_sentence(reason.message, summary), _next_step(summary, reason, comparison)
        if comparison and comparison.broken_families and reason.rule == "broken_case":
            families = [_name(family) for family in comparison.broken_families]
            why = (
                f"{why} It also broke {'family' if len(families) == 1 else 'families'} {listed(families, 3)}."
            )
        if comparison and comparison.fixes and reason.rule == "missing_cases":
            why = f"{why} Of those: {_fix_counts(comparison)}."
    else:
        why, step = _why_passed(summary, decided), _after_pass(summary, decided)
    return Conclusion(
        decided,
        why,
        _evidence(summary, arm, comparison),
        list(_caveats(summary, arm, comparison, reason)),
        step,
    )


def standing(summary: Summary, arm: ArmSummary | None = None) -> Standing:
    """The decision on one arm, or on the experiment."""
    decision = arm.gate.decision if arm else summary.decision
    alone = len(summary.arms) == 1
    return "measured" if decision == "pass" and alone and not summary.rule.has_floor else decision


def _runs_to_settle(summary: Summary) -> int | None:
    """The runs of each case, in all, that would probably settle every undecided candidate."""
    undecided = {arm.name for arm in summary.arms if arm.gate.decision == "undecided"}
    needs = (one.runs_to_settle for one in summary.comparisons if one.candidate in undecided)
    return max(filter(None, needs), default=None)


def first_reason(summary: Summary) -> tuple[ArmSummary | None, Reason | None]:
    """The arm that decides the experiment, and its most telling reason."""
    arms = summary.arms[1:] or summary.arms
    arm = next((arm for arm in arms if arm.gate.decision == summary.decision), None)
    if arm and summary.decision == "pass" and summary.ranking:
        best = next((one.name for one in summary.ranking.arms if one.name != summary.arms[0].name), "")
        arm = next((one for one in arms if one.name == best), arm)
    reasons = [one for one in arm.gate.reasons if one.decision == summary.decision] if arm else []
    return arm, reasons[0] if reasons and summary.decision != "pass" else None


def _name(text: str) -> str:
    return shortened(text, _NAME_WIDTH)


def _as_sentence(clause: str, summary: Summary) -> str:
    """With a full stop, and a capital unless it starts with an arm's name."""
    named = clause.startswith(tuple(arm.name[:10] for arm in summary.arms))
    clause = shortened(clause, _LONGEST_REASON)
    return f"{clause if named else clause[:1].upper() + clause[1:]}."


def _fix_counts(one: Comparison) -> str:
    """As in "3 fixed, 1 still failing"."""
    statuses = Counter(fix.status for fix in one.fixes)
    return ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())


def _why_passed(summary: Summary, decided: Standing) -> str:
    scoring = scoring_of(summary)
    if decided == "measured":
        return f"No minimum {'score' if scoring else 'pass rate'} is set, so there is nothing to pass."
    if not summary.comparisons:
        return "It meets every minimum that the rule sets." if decided == "pass" else "There is no result."
    first = summary.comparisons[0]
    better = [one for one in summary.comparisons if one.finding == "better"]
    names = [_name(one.candidate) for one in better or summary.comparisons]
    subject = f"{listed(names, 3)} {'is' if len(names) == 1 else 'are'}"
    if better:
        return f"{subject} better than {_name(first.baseline)} on this suite."
    margin = amount(first.metric, first.margin) if first.margin else "the margin"
    margin += f" ({100 * summary.rule.default_margin:g}% of its mean)" if first.margin_assumed else ""
    return f"{subject} not worse than {_name(first.baseline)}: a loss of {margin} or more is ruled out."


def _evidence(summary: Summary, arm: ArmSummary | None, comparison: Comparison | None) -> str:
    if comparison and comparison.difference is not None:
        return comparison_figures(summary, comparison)
    scoring = scoring_of(summary)
    subject, scale = f"Mean {_name(scoring.primary)}" if scoring else "Pass rate", Scale(rates=not scoring)
    if arm is None or arm.mean is None:
        return (
            f"{subject} unknown: no trial{f' of {_name(arm.name)}' if arm and comparison else ''} was graded."
        )
    of = f" of {_name(arm.name)}" if comparison else ""
    flips = f"; {flip_line(arm, caution=False)}" if arm.flip_cases else ""
    return f"{subject}{of} {scale.estimate(arm.mean, arm.interval)} on {arm_sample(arm)}{flips}."


def deciding_interval(one: Comparison) -> Interval | None:
    return one.suite_interval or one.interval


def finding_word(summary: Summary, one: Comparison) -> str:
    """The finding. "Unproven" would read as a doubt beside a pass, so that case says "not worse"."""
    passed = any(arm.name == one.candidate and arm.gate.decision == "pass" for arm in summary.arms)
    return "not worse" if one.finding == "unproven" and passed else one.finding


def comparison_figures(summary: Summary, one: Comparison) -> str:
    """As in "Pass rate: main 92%, pr 85.6%, a change of −6.4 points [−9.1, −3.7] on 50 cases × 5 runs"."""
    scale = Scale.of(one.metric)

    def figure(value: float | None, change: bool = False) -> str:
        if not scale.rates:
            return scale.change(value) if change else scale.value(value)
        return points(value, 1).removesuffix(".0") if change else percent(value, 1).replace(".0%", "%")

    pair = ((one.baseline, one.baseline_mean), (one.candidate, one.candidate_mean))
    means = ", ".join(f"{_name(arm)} {figure(mean)}" for arm, mean in pair)
    change = figure(one.difference, True)
    change += (" point" if change[1:] == "1" else " points") if scale.rates else ""
    # A one-sided bound is held against the margin, and the two-sided interval could seem to disagree with it.
    reasons = [
        reason.rule for arm in summary.arms if arm.name == one.candidate for reason in arm.gate.reasons
    ]
    by_bound = reasons[:1] in ([], ["unproven_loss"]) and one.finding not in ("better", "worse")
    if by_bound and one.possible_loss is not None:
        change += f" ({worst_loss(one)})"
    elif ends := deciding_interval(one):
        change += f" [{figure(ends[0], True)}, {figure(ends[1], True)}]"
    size = sample(one.cases, one.runs, one.trials)
    compliant = ", without the non-compliant ones" if one.compliance else ""
    return f"{METRIC_NOUNS[one.metric].capitalize()}: {means}, a change of {change} on {size}{compliant}."


def worst_loss(one: Comparison) -> str:
    loss = one.possible_loss or 0
    return f"at worst a loss of {amount(one.metric, loss)}" if loss > 0 else "no loss even at worst"


def _caveats(
    summary: Summary, arm: ArmSummary | None, comparison: Comparison | None, reason: Reason | None
) -> Iterator[str]:
    if selection := summary.selection:
        cases = max((one.cases for one in summary.arms), default=0)
        said = reason is not None and reason.rule == "missing_cases" and not reason.cases
        if cases < selection.suite_cases and not said:
            yield f"Partial run: {out_of(cases, selection.suite_cases)} cases."
        if selection.left_out_arms and not (reason and selection.left_out_arms[0] in reason.message):
            yield f"Arms left out: {listed([_name(name) for name in selection.left_out_arms], 3)}."
    if summary.regraded:
        yield f"Regraded: {counted(len(summary.regraded.changed), 'verdict')} changed."
    if comparison and arm:
        yield from _separate_runs(comparison, summary.arms[0], arm)


def _separate_runs(one: Comparison, baseline: ArmSummary, candidate: ArmSummary) -> Iterator[str]:
    """When and on which models two arms ran, where they did not run together."""
    old, new = _name(one.baseline), _name(one.candidate)
    old_models, new_models = (
        listed([_name(name) for name in arm.models], 2) for arm in (baseline, candidate)
    )
    when = ""
    if one.started:
        then, now = (datetime.fromtimestamp(time, UTC) for time in one.started)
        minutes, days = round(abs(now - then).total_seconds() / 60), abs(now.date() - then.date()).days
        age = counted(minutes, "minute") if minutes < 90 else counted(round(minutes / 60), "hour")
        age = counted(days, "day") if minutes >= 24 * 60 else age if minutes else "moments"
        when = f" {age} {'earlier' if now >= then else 'later'} ({then.date()})"
    if one.stored:
        model = f" on {old_models}" if old_models and not one.different_models else ""
        yield f"Stored baseline{f', run{when}{model}' if when or model else ''}."
    elif one.different_days:
        yield f"Different days: {old} ran{when}."
    if one.different_models:
        yield f"Different reported models: {old_models} for {old}, {new_models} for {new}."


def _after_pass(summary: Summary, decided: Standing) -> NextStep:
    if decided == "measured" and summary.arms:
        arm = summary.arms[0]
        if arm.flipping or arm.hard_cases:
            return NextStep(f"see why cases {'flip' if arm.flipping else 'fail'}", "open")
        return NextStep("to gate on it, set `floor` in the rule, or compare it with another arm")
    if summary.ranking and summary.ranking.cheapest:
        return NextStep(f"ship it. The cheapest arm that passes is {_name(summary.ranking.cheapest)}")
    return NextStep("ship it")


def _next_step(summary: Summary, reason: Reason, comparison: Comparison | None) -> NextStep:
    advice = reason.advice[:1].lower() + reason.advice[1:].rstrip(".")
    if reason.decision == "blocked":
        return NextStep(advice or "see what went wrong", "reasons")
    if summary.status == "running":
        return NextStep("wait for the run to end")
    if summary.status == "stopped":
        if "--spending-cap" in summary.reason:
            return NextStep("raise the spending cap to run the rest", "cap")
        if "--errors" in summary.reason:
            return NextStep("fix the cause of the errors, then run the rest", "errors")
        return NextStep("run the trials that are missing", "resume")
    runs = max(arm.runs for arm in summary.arms if not arm.stored)
    if reason.rule in ("unproven_loss", "not_better", "incomplete", "suspect") and (
        total := _runs_to_settle(summary)
    ):
        if summary.imported and len({arm.runs for arm in summary.arms}) > 1:
            return NextStep(
                f"{total:,} runs of each case in every arm would probably settle it", "runs", total
            )
        more = counted(total - runs, "more run")
        return NextStep(f"{more} of each case would probably settle it", "runs", total)
    unshown = [fix for fix in comparison.fixes if (fix.runs_needed or 0) > runs] if comparison else []
    if reason.rule == "missing_cases" and unshown:
        total = max(fix.runs_needed or 0 for fix in unshown)
        cases = listed([_name(fix.case) for fix in unshown], 2)
        return NextStep(
            f"{counted(total - runs, 'more passing run')} would show {cases} fixed", "runs", total
        )
    return NextStep(advice or "add runs", _ACTIONS.get(reason.rule, ""))
