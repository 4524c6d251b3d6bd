"""Adds up a finished trial's calls, compares a replay with its recording, and removes secrets."""

from math import isnan

from flipwatch.core.harness.executor import TrialResult
from flipwatch.core.model.records import Flag, Outcome, Trial
from flipwatch.core.model.trace import Replay, RequestDifference, Trace
from flipwatch.core.runtime.call_log import CallLog
from flipwatch.core.runtime.context import TrialContext
from flipwatch.core.runtime.fixtures import TrialFixtures
from flipwatch.core.runtime.response_source import ResponseSource
from flipwatch.core.secrets import Secrets

_MESSAGE_CHARACTERS = 4000
_LOG_CHARACTERS = 12_000


def trial_result(context: TrialContext, arm_calls: CallLog, trial: Trial, trace: Trace) -> TrialResult:
    """Fill in the rest of `trial` and `trace`, and return them fit to be stored."""
    logs = [arm_calls] if context.call_log is arm_calls else [arm_calls, context.call_log]
    fixtures, secrets = context.fixtures, context.services.secrets
    _add_arm_calls(context, arm_calls, trial, trace)
    _add_other_calls(logs, trial, trace)
    if fixtures.replay and fixtures.source and fixtures.replay.mode != "shared":
        _compare_with_recording(fixtures, fixtures.replay, fixtures.source, trial, trace)
    model = secrets.clean_text(arm_calls.model or next(iter(arm_calls.bill.usage), ""))
    result = TrialResult(trial, safe_trace(trace, secrets), fixtures.finish(), model)
    result.capped = context.capped
    if any(fixture.redacted for fixture in result.fixtures) or (
        result.trace is not trace and _judge_saw_secret(trace, secrets)
    ):
        trial.flags |= Flag.REDACTED
    if shared := [cost for log in logs for cost in log.shared]:
        result.shared_calls = len(shared)
        result.shared_dollars = sum(cost for cost in shared if not isnan(cost))
        if not any(log.live or log.replayed < log.calls for log in logs) and arm_calls.shared:
            trial.flags |= Flag.UNTOUCHED
    return result


def _add_arm_calls(context: TrialContext, calls: CallLog, trial: Trial, trace: Trace) -> None:
    if calls.awaits_report:  # the service's reply could not be read
        calls.report("", None, None)
    trial.flags |= calls.flags
    if any(attempt.error for attempt in context.attempts[:-1]):
        trial.flags |= Flag.RETRIED
    trial.count_tokens(calls.bill.usage)
    trial.cost = calls.cost
    trial.seconds += calls.skipped_seconds
    trace.attempts, trace.log, trace.usage = context.attempts, context.log, calls.bill.usage
    trace.calls, trace.replayed = calls.calls, calls.replayed
    if calls.has_roles and trace.steps == calls.steps:
        trace.steps = calls.all_steps


def _add_other_calls(logs: list[CallLog], trial: Trial, trace: Trace) -> None:
    """The checks' calls, and those that the agent made under a role, are the cost of evaluating it."""
    for bill in [log.role_bill for log in logs] + [log.bill for log in logs[1:]]:
        trial.judge_cost += sum(bill.costs)
        for model, usage in bill.usage.items():
            known = trace.judge_usage.get(model)
            trace.judge_usage[model] = known + usage if known else usage


def _compare_with_recording(
    fixtures: TrialFixtures, replay: Replay, source: ResponseSource, trial: Trial, trace: Trace
) -> None:
    trace.differences = list(source.differences)
    trial.flags |= Flag.INEXACT if source.differences else 0
    trial.flags |= Flag.REDACTED if any(fixture.redacted for fixture in replay.fixtures) else 0
    if replay.mode == "fork":
        if trial.outcome != Outcome.ERROR and (dropped := source.dropped()):
            trial.flags |= Flag.DROPPED
            trace.differences += [
                RequestDifference(each.call, "the request", each.asked, "") for each in dropped
            ]
    elif replay.mode == "control":
        trial.cost = trial.judge_cost = 0.0
        _find_control_failure(fixtures, replay, source, trial, trace)


def _find_control_failure(
    fixtures: TrialFixtures, replay: Replay, source: ResponseSource, trial: Trial, trace: Trace
) -> None:
    if source.missing:
        trial.flags |= Flag.NO_FIXTURE
        trace.error = fixtures.strayed
        if any(check.kind == "python" and not check.verdict for check in trace.checks):
            trace.error += " (a Python check that calls a model needs an `upstream` of its own)"
    elif trial.outcome == Outcome.ERROR:
        return
    elif fixtures.abandoned or source.dropped():
        trial.flags |= Flag.DROPPED
        trace.error = fixtures.strayed
    elif replay.outcome is not None and trial.outcome != replay.outcome:
        trial.flags |= Flag.CHANGED
        trace.error = "The verdict changed although the model's responses were identical"


def safe_trace(trace: Trace, secrets: Secrets) -> Trace:
    """Long texts are cut only after cleaning: a key cut in two would no longer be recognised."""
    trace = secrets.clean(trace, Trace)
    trace.error, trace.log = trace.error[:_MESSAGE_CHARACTERS], trace.log[-_LOG_CHARACTERS:]
    for attempt in trace.attempts:
        attempt.message = attempt.message[:_MESSAGE_CHARACTERS]
    return trace


def _judge_saw_secret(trace: Trace, secrets: Secrets) -> bool:
    """Return whether a judge, given the stored trace, would see other text than it saw live."""
    tools = [step for step in trace.own_steps if step.kind in ("tool_call", "tool_result")]
    return secrets.found_in((trace.input, trace.expected, trace.prompt, trace.output, tools))
