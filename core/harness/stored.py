"""A stored trial that is graded again: its output, whether a replay did the same, and its new record."""

from itertools import zip_longest

from msgspec import structs

from flipwatch.core.arms.base import Output
from flipwatch.core.harness.executor import Regrade, TrialResult
from flipwatch.core.model.records import Flag
from flipwatch.core.model.trace import Trace
from flipwatch.core.runtime.differences import ChangedValue, RequestComparer

_GRADING_FLAGS = Flag.NONCOMPLIANT | Flag.HALTING
_GRADING_FIGURES = ("outcome", "error", "score", "selection", "later", "judge_cost")
_GRADING_TRACE = ("expected", "checks", "error", "scores", "judge_usage")


def stored_output(trace: Trace) -> Output:
    from_checks = {name for result in trace.checks for name in result.scores}
    scores: dict[str, float | None] = {
        name: score for name, score in trace.scores.items() if name not in from_checks
    }
    return Output(trace.output, trace.own_steps, scores, trace.artifacts, trace.prompt)


def replay_difference(stored: Trace, replayed: Trace, comparer: RequestComparer) -> str:
    """Return how a replay's result differs from the stored trial's, times and random ids aside, or ""."""
    changes = [ChangedValue("its output", stored.output, replayed.output)]
    for one, other in zip_longest(stored.changes, replayed.changes):
        before, now = (f"{each.path} {each.change}\n{each.diff}" if each else "" for each in (one, other))
        changes.append(ChangedValue((one or other).path, before, now))
    distance = comparer.distance(iter(changes), 0)
    return f"{distance.first.place} is not as it was" if distance.characters else ""


def keep_answer(stored: Regrade, result: TrialResult) -> None:
    """Put the stored trial in `result`, with only what grading decides taken from the new one."""
    flags = stored.trial.flags & ~_GRADING_FLAGS | result.trial.flags & _GRADING_FLAGS
    figures = {name: getattr(result.trial, name) for name in _GRADING_FIGURES}
    result.trial = structs.replace(stored.trial, flags=flags, **figures)
    result.trace = structs.replace(
        stored.trace, **{name: getattr(result.trace, name) for name in _GRADING_TRACE}
    )
