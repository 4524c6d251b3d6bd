"""Adds up a finished trial's calls, and compares a replay with its recording."""

from flipwatch.core.harness.executor import TrialResult
from flipwatch.core.model.records import Flag, Outcome, Trial
from flipwatch.core.model.trace import Replay, Trace
from flipwatch.core.runtime.call_log import CallLog
from flipwatch.core.runtime.context import TrialContext
from flipwatch.core.runtime.fixtures import TrialFixtures
from flipwatch.core.secrets import Secrets

_MESSAGE_CHARACTERS = 4000
_LOG_CHARACTERS = 12_000


def trial_result(context: TrialContext, arm_calls: CallLog, trial: Trial, trace: Trace) -> TrialResult:
    """Add up a finished trial's calls, compare a replay with its recording, and remove secrets."""
    account(context, arm_calls, trial, trace)
    if context.fixtures.replay:
        compare_with_recording(context.fixtures, context.fixtures.replay, trial, trace)
    secrets = context.services.secrets
    model = secrets.clean_text(arm_calls.model or next(iter(arm_calls.usage), ""))
    return TrialResult(
        trial, _safe_trace(trace, secrets), context.fixtures.recorded, model, capped=context.capped
    )


def _safe_trace(trace: Trace, secrets: Secrets) -> Trace:
    """Long texts are cut only after cleaning: a key cut in two would no longer be recognised."""
    trace = secrets.clean(trace, Trace)
    trace.error, trace.log = trace.error[:_MESSAGE_CHARACTERS], trace.log[-_LOG_CHARACTERS:]
    for attempt in trace.attempts:
        attempt.message = attempt.message[:_MESSAGE_CHARACTERS]
    return trace


def account(context: TrialContext, call_log: CallLog, trial: Trial, trace: Trace) -> None:
    trial.flags |= call_log.flags
    trace.attempts, trace.log, trace.usage = context.attempts, context.log, call_log.usage
    if any(attempt.error for attempt in context.attempts[:-1]):
        trial.flags |= Flag.RETRIED
    trial.count_tokens(call_log.usage)
    trial.cost = call_log.cost
    if context.call_log is not call_log and context.call_log.costs:
        trial.judge_cost, trace.judge_usage = context.call_log.cost, context.call_log.usage


def compare_with_recording(fixtures: TrialFixtures, replay: Replay, trial: Trial, trace: Trace) -> None:
    trial.cost = trial.judge_cost = 0.0
    if fixtures.missing:
        trial.flags |= Flag.NO_FIXTURE
        trace.error = f"No fixture for a request to {fixtures.missing[0]}"
        if trace.checks and any(check.kind == "python" and not check.verdict for check in trace.checks):
            trace.error += " (a Python check that calls a model needs an `upstream` of its own)"
    elif trial.outcome == Outcome.ERROR:
        return
    elif dropped := fixtures.dropped():
        trial.flags |= Flag.DROPPED
        trace.error = f"{dropped} of {len(replay.fixtures)} recorded calls never arrived or were abandoned"
    elif replay.outcome is not None and trial.outcome != replay.outcome:
        trial.flags |= Flag.CHANGED
        trace.error = "The verdict changed although the model's responses were identical"
