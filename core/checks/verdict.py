"""From a trial's check results and scores to its outcome."""

import math
from collections.abc import Mapping

from flipwatch.core.checks.base import broken
from flipwatch.core.model.records import Flag, Outcome, Trial
from flipwatch.core.model.rule import Scoring
from flipwatch.core.model.trace import CheckResult, Trace
from flipwatch.core.model.trial_error import bad_reply


def outcome_of(result: CheckResult) -> Outcome:
    return Outcome.of(result.verdict, result.severity) if result.verdict else Outcome.ERROR


def settle(
    trial: Trial, trace: Trace, scores: Mapping[str, float | None], scoring: Scoring | None, severity: int
) -> None:
    """Set the outcome, or raise a TrialError. A sev-1 stands even where another check broke."""
    named = dict(scores)
    for result in trace.checks:
        named |= result.scores
        result.scores = _finite(result.scores)
    trace.scores = _finite(named)
    if scoring:
        _take_scores(trial, trace, scoring, severity)
    deciding = [result for result in trace.checks if not result.compliance and result.kind != "score"]
    worst = max((outcome_of(result) for result in deciding), default=Outcome.SCORED)
    if any(result.compliance and result.verdict in ("fail", "unclear") for result in trace.checks):
        trial.flags |= Flag.NONCOMPLIANT
    if worst != Outcome.SEV1:
        if failed := next((result for result in trace.checks if result.verdict is None), None):
            raise broken(f"{failed.name}: {failed.reason}")
        if scoring and math.isnan(trial.score):
            raise bad_reply(f"the score {scoring.primary!r} is {named.get(scoring.primary, 'missing')}")
    trial.outcome = worst


def _finite(scores: Mapping[str, float | None]) -> dict[str, float]:
    return {name: score for name, score in scores.items() if score is not None and math.isfinite(score)}


def _take_scores(trial: Trial, trace: Trace, scoring: Scoring, severity: int) -> None:
    names = (scoring.primary, scoring.selection, scoring.later)
    trial.score, trial.selection, trial.later = (trace.scores.get(name or "", math.nan) for name in names)
    if scoring.threshold is not None and not math.isnan(trial.score):
        higher = scoring.direction == "higher"
        met = trial.score >= scoring.threshold if higher else trial.score <= scoring.threshold
        name = f"{scoring.primary} {'≥' if higher else '≤'} {scoring.threshold:g}"
        trace.checks.append(
            CheckResult(name, "pass" if met else "fail", severity, f"it is {trial.score:g}", "threshold")
        )
