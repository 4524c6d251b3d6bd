"""One trial, or two side by side, as titled passages of text, for the screen and the HTML page."""

import json
from collections import Counter
from collections.abc import Iterator
from enum import Enum
from math import isfinite
from typing import Any, NamedTuple

from flipwatch.core import wording
from flipwatch.core.explain.runs import TrialAt
from flipwatch.core.explain.steps import RESPONSE_KINDS, align, arguments_text, count_calls, numbered_steps
from flipwatch.core.model.records import ErrorKind, Flag, Outcome, Stage, Trial
from flipwatch.core.model.results import Results, Source
from flipwatch.core.model.trace import CheckResult, RequestDifference, Step, Trace

_FLAG_WORDS = {
    Flag.NONCOMPLIANT: "non-compliant",
    Flag.TRUNCATED: "truncated",
    Flag.FILTERED: "filtered",
    Flag.REFUSED: "refused",
    Flag.RETRIED: "retried",
    Flag.NO_FIXTURE: "a request had no fixture",
    Flag.DROPPED: "a request was dropped",
    Flag.CHANGED: "verdict changed on replay",
    Flag.INEXACT: "a request differed from its recording",
    Flag.UNRECORDED: "no call came through the recorder",
    Flag.UNTOUCHED: "every call was shared with another arm",
}
_INDENTED = range(400, 100_000)  # sizes of JSON that are worth spreading over lines
_STEP_WORDS = {"tool_call": "tool", "tool_result": "result of", "unread": "not understood"}
_ACTIONS = ("tool_call", "tool_result")


class Passage(NamedTuple):
    """One titled part of a trace."""

    title: str
    text: str = ""
    aside: str = ""  # such as a step's time; never counts as a difference
    outcome: Outcome | None = None  # what the passage stands for, where it is a verdict or an error
    step: Step | None = None
    is_diff: bool = False

    @property
    def is_reasoning(self) -> bool:
        return self.step is not None and self.step.kind == "reasoning"


class Relation(Enum):
    """How the two sides of a row compare."""

    SAME = "same"
    WORDING = "worded differently"
    ACTION = "a different action, result or outcome"
    INCIDENTAL = "expected to differ"


class Row(NamedTuple):
    """A passage beside its counterpart in another trial."""

    left: Passage | None
    right: Passage | None
    relation: Relation

    @property
    def is_step(self) -> bool:
        return any(side and side.step for side in (self.left, self.right))

    @property
    def differs(self) -> bool:
        return self.relation in (Relation.WORDING, Relation.ACTION)

    @property
    def compared(self) -> bool:
        """Whether it has two texts whose words are worth comparing."""
        return self.differs and self.left is not None and self.right is not None


class TrialPassages(NamedTuple):
    """A trial's passages, in four parts. All but the steps are keyed, to find their counterparts."""

    before: dict[str, Passage]
    steps: list[Passage]
    files: dict[str, Passage]
    after: dict[str, Passage]
    in_steps: frozenset[str] = frozenset()  # the keys in `before` whose text a step shows too


def outcome_words(outcome: int, error: int = ErrorKind.NONE) -> str:
    """As in "pass", "fail, sev-2" or "error: timeout"."""
    state = Outcome(outcome)
    if state.severity:
        return f"fail, sev-{state.severity}"
    return f"error: {ErrorKind(error).word}" if error else state.name.lower()


def read_passages(source: Source, at: TrialAt) -> TrialPassages:
    results = source.results
    trial = results.stage(at.stage).find(at.arm, at.case, at.run)
    if trial is None:
        missing = Passage("no result", "This trial has not finished, or was not run.")
        return TrialPassages({"result": missing}, [], {}, {})
    trace = source.trace(*at)
    before = {"result": _result(trial, trace or Trace())}
    if at.stage == Stage.LIVE:
        before.update(_second_opinions(results, at))
    if trace is None:
        before["no trace"] = Passage("no trace", "These results keep the outcome only.")
        trace = Trace()
    before.update(_differences(trace))
    before.update(_checks(trace.checks))
    before.update(
        _texts(input=trace.input, prompt=trace.prompt, expected=trace.expected, output=trace.output or None)
    )
    steps = numbered_steps(trace) if results.design.from_suite else trace.steps
    repeated = _repeated_in_steps(before, steps)
    after = _texts(
        **{"failed attempts": _failed_attempts(trace) or None},
        measured=_measures(results, trial, trace) or None,
        artifacts="\n".join(trace.artifacts) or None,
        log=trace.log or None,
    )
    passages = list(_steps(steps, repeated, trace.replayed if at.stage == Stage.FORK else 0))
    return TrialPassages(before, passages, dict(_files(trace)), after, frozenset(repeated))


def side_by_side(*trials: TrialPassages) -> list[Row]:
    """Return rows of counterparts. With one trial, every row has a left side only and counts as the same."""
    shown = {key for trial in trials for key in trial.before.keys() - trial.in_steps}
    before = [{key: passage for key, passage in trial.before.items() if key in shown} for trial in trials]
    if len(trials) == 1:
        [one] = trials
        passages = (*before[0].values(), *one.steps, *one.files.values(), *one.after.values())
        return [Row(passage, None, Relation.SAME) for passage in passages]
    left, right = trials
    steps = [
        (None if i is None else left.steps[i], None if j is None else right.steps[j])
        for i, j in align(*([passage.step for passage in one.steps if passage.step] for one in trials))
    ]
    pairs = (*_paired(*before), *steps, *_paired(left.files, right.files))
    rows = [Row(*pair, _relation(*pair)) for pair in pairs]
    return rows + [Row(*pair, Relation.INCIDENTAL) for pair in _paired(left.after, right.after)]


def _paired(
    left: dict[str, Passage], right: dict[str, Passage]
) -> list[tuple[Passage | None, Passage | None]]:
    keys = list(left)
    place = 0
    for key in right:
        if key not in left:
            keys.insert(place, key)
        place = keys.index(key) + 1
    return [(left.get(key), right.get(key)) for key in keys]


def _relation(left: Passage | None, right: Passage | None) -> Relation:
    if left and right and (left.text, left.outcome) == (right.text, right.outcome):
        return Relation.SAME
    sides = [side for side in (left, right) if side]
    if sides[0].is_reasoning:
        return Relation.INCIDENTAL
    acts = any(side.is_diff or (side.step and side.step.kind in _ACTIONS) for side in sides)
    ends_differently = (left.outcome if left else None) != (right.outcome if right else None)
    return Relation.ACTION if acts or ends_differently else Relation.WORDING


def _repeated_in_steps(passages: dict[str, Passage], steps: list[Step]) -> dict[str, int]:
    """Return the position of the step that is the input, of the one that is the prompt, and the output's."""
    own = [(position, step) for position, step in enumerate(steps) if not step.role]
    asked = [(position, step.text) for position, step in own if step.kind == "user"]
    answered = [(position, step.text) for position, step in own if step.kind == "assistant"][-1:]
    return {
        key: position
        for key, candidates in (("input", asked), ("prompt", asked), ("output", answered))
        for position, text in reversed(candidates)
        if key in passages and text.strip() == passages[key].text.strip()
    }


def _steps(steps: list[Step], repeated: dict[str, int], replayed: int) -> Iterator[Passage]:
    """A response is titled with its call's number. Where calls are not known, every step is numbered."""
    remarks = {position: key for key, position in reversed(repeated.items())}
    first_system: dict[str, int] = {}  # role → the call that sent it
    for position, step in enumerate(steps):
        title = f"{_STEP_WORDS.get(step.kind, step.kind)} {step.name}".removesuffix(" of ").rstrip()
        is_response = step.kind in RESPONSE_KINDS
        if not step.call:
            title = f"{position + 1} {title}"
        elif is_response:
            title = f"call {step.call}: {title}"
        changed = step.kind == "system" and first_system.setdefault(step.role, step.call) != step.call
        notes = [step.role and f"role {step.role}", "changed" if changed else remarks.get(position, "")]
        if any(notes):
            title += f" ({', '.join(filter(None, notes))})"
        aside = [wording.duration(step.seconds)] if step.seconds is not None else []
        if step.usage:
            aside.append(f"{step.usage.input:,} in, {step.usage.output:,} out")
        if is_response and 0 < step.call <= replayed:
            aside = ["replayed"]
        text = "\n".join(filter(None, (arguments_text(step), step.text)))
        yield Passage(title, text, " · ".join(aside), step=step)


def _files(trace: Trace) -> Iterator[tuple[str, Passage]]:
    for file in trace.changes:
        text = "\n".join(filter(None, (file.diff.rstrip("\n"), file.note and f"({file.note})")))
        yield file.path, Passage(f"{file.change} {file.path}", text, "workspace", is_diff=True)
    if trace.more_changes:
        yield "", Passage(wording.counted(trace.more_changes, "more changed file"), aside="workspace")


def _differences(trace: Trace) -> Iterator[tuple[str, Passage]]:
    for number, difference in enumerate(trace.differences):
        title, *lines = describe_difference(difference)
        yield f"difference {number}", Passage(title, "\n".join(lines))


def describe_difference(difference: RequestDifference) -> list[str]:
    """Return a heading, then the recorded text and the text that was sent."""
    request = f"call {difference.call}" if difference.call else "a request"
    place = f" at {difference.place}" if difference.place else ""
    return [
        f"{request} differs from its recording{place}",
        f"recorded: {difference.recorded or '(nothing)'}",
        f"sent:     {difference.sent or '(nothing)'}",
    ]


def _texts(**values: Any) -> dict[str, Passage]:
    return {title: Passage(title, _as_text(value)) for title, value in values.items() if value is not None}


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    brief = json.dumps(value, ensure_ascii=False, default=str)
    return json.dumps(value, ensure_ascii=False, default=str, indent=2) if len(brief) in _INDENTED else brief


def _scores(scores: dict[str, float]) -> str:
    return ", ".join(f"{name} {wording.score(value)}" for name, value in scores.items())


def _result(trial: Trial, trace: Trace) -> Passage:
    known = {"score": trial.score, "selection score": trial.selection, "later score": trial.later}
    scores = trace.scores or {name: value for name, value in known.items() if isfinite(value)}
    flags = ", ".join(word for flag, word in _FLAG_WORDS.items() if trial.flags & flag)
    aside = [wording.duration(trial.seconds)] if isfinite(trial.seconds) else []
    aside += [wording.money(trial.cost)] if isfinite(trial.cost) else []
    text = "\n".join(filter(None, (flags, _scores(scores), trace.error)))
    return Passage(outcome_words(trial.outcome, trial.error), text, " · ".join(aside), Outcome(trial.outcome))


def _checks(checks: list[CheckResult]) -> Iterator[tuple[str, Passage]]:
    seen: Counter[str] = Counter()
    for check in checks:
        seen[check.name] += 1
        key = f"check {seen[check.name]} {check.name}"
        outcome = Outcome.of(check.verdict, check.severity) if check.verdict else Outcome.ERROR
        words = "non-compliant" if check.compliance and check.verdict == "fail" else outcome_words(outcome)
        text = "\n".join(filter(None, (check.reason, _scores(check.scores))))
        yield key, Passage(f"check {check.name}: {words}", text, outcome=outcome)
        if check.raw:
            yield f"reply to {key}", Passage(f"judge's reply for {check.name}", check.raw)


def _second_opinions(results: Results, at: TrialAt) -> Iterator[tuple[str, Passage]]:
    if review := results.reviews.get(at[:3]):
        title = f"reviewed: {outcome_words(review.outcome)} (was unclear)"
        yield "review", Passage(title, review.note, review.reviewer, review.outcome)
    for again in results.rejudged:
        if again.case == at.case and (again.arm, again.run) == (at.arm, at.run):
            verdicts = wording.by_kind(Counter(Outcome(one).verdict or "error" for one in again.again))
            title = f"rejudged {again.check}: {verdicts}"
            yield f"rejudged {again.check}", Passage(title, "\n".join(dict.fromkeys(again.reasons)))


def _failed_attempts(trace: Trace) -> str:
    lines = []
    for attempt in (attempt for attempt in trace.attempts if attempt.error):
        facts = [attempt.error, wording.duration(attempt.seconds)]
        facts += (
            [f"HTTP {attempt.status}"]
            if attempt.status and str(attempt.status) not in attempt.message
            else []
        )
        facts += [f"then waited {wording.duration(attempt.backoff)}"] if attempt.backoff else []
        lines.append(", ".join(facts) + (f": {attempt.message}" if attempt.message else ""))
    return "\n".join(lines)


def _measures(results: Results, trial: Trial, trace: Trace) -> str:
    times = {"in all": trial.seconds, "queued": trial.wait, "outside the model": trial.overhead}
    tokens = {
        "in": trial.input_tokens,
        "cached": trial.cached_tokens,
        "written to cache": trial.cache_write_tokens,
        "out": trial.output_tokens,
        "reasoning": trial.reasoning_tokens,
    }
    priced = isfinite(trial.cost) or trial.input_tokens > 0
    cost = [wording.money(trial.cost)] if priced else []
    cost += [f"judge {wording.money(trial.judge_cost)}"] if trial.judge_cost else []
    calls = [f"{count_calls(trace):,}"] if results.design.from_suite and count_calls(trace) else []
    calls += [f"{trace.replayed:,} of them from a recording"] if trace.replayed else []
    facts = {
        "calls": calls,
        "time": [f"{wording.duration(value)} {word}" for word, value in times.items() if isfinite(value)],
        "tokens": [f"{count:,} {word}" for word, count in tokens.items() if count > 0],
        "cost": cost,
        "model": list(trace.usage) if len(trace.usage) > 1 else [results.labels[trial.model]],
        "worker": [results.labels[trial.worker]],
        "load": [f"{trial.load:,} in flight"] if trial.load else [],
    }
    return "\n".join(f"{label}: {', '.join(parts)}" for label, parts in facts.items() if any(parts))
