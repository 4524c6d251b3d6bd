"""One trial, or two side by side, as titled passages of text, for the screen and the HTML page."""

import json
from collections import Counter
from collections.abc import Iterator
from enum import Enum
from math import isfinite
from typing import Any, NamedTuple

from flipwatch.core import wording
from flipwatch.core.explain.runs import TrialAt
from flipwatch.core.explain.steps import align, arguments_text
from flipwatch.core.model.records import ErrorKind, Flag, Outcome, Stage, Trial
from flipwatch.core.model.results import Results, Source
from flipwatch.core.model.trace import CheckResult, Step, Trace

_FLAG_WORDS = {
    Flag.NONCOMPLIANT: "non-compliant",
    Flag.TRUNCATED: "truncated",
    Flag.FILTERED: "filtered",
    Flag.REFUSED: "refused",
    Flag.RETRIED: "retried",
    Flag.NO_FIXTURE: "a request had no fixture",
    Flag.DROPPED: "a request was dropped",
    Flag.CHANGED: "verdict changed on replay",
}
_INDENTED = range(400, 100_000)  # sizes of JSON that are worth spreading over lines
_STEP_WORDS = {"tool_call": "call", "tool_result": "result"}


class Passage(NamedTuple):
    title: str
    text: str = ""
    aside: str = ""  # such as a step's time; never counts as a difference
    outcome: Outcome | None = None  # what the passage stands for, where it is a verdict or an error
    step: Step | None = None


class Relation(Enum):
    SAME = "same"
    WORDING = "worded differently"
    ACTION = "a different action, result or outcome"
    INCIDENTAL = "expected to differ"


class Row(NamedTuple):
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


class Story(NamedTuple):
    """A trial's passages. Those before and after the steps are keyed, to find their counterparts."""

    before: dict[str, Passage]
    steps: list[Step]
    after: dict[str, Passage]


def outcome_words(outcome: int, error: int = ErrorKind.NONE) -> str:
    """As in "pass", "fail, sev-2" or "error: timeout"."""
    state = Outcome(outcome)
    if state.severity:
        return f"fail, sev-{state.severity}"
    return f"error: {ErrorKind(error).word}" if error else state.name.lower()


def read_story(source: Source, at: TrialAt) -> Story:
    results = source.results
    trial = results.stage(at.stage).find(at.arm, at.case, at.run)
    if trial is None:
        return Story({"result": Passage("no result", "This trial has not finished, or was not run.")}, [], {})
    trace = source.trace(*at)
    before = {"result": _result(trial, trace or Trace())}
    if at.stage == Stage.LIVE:
        before.update(_second_opinions(results, at))
    if trace is None:
        before["no trace"] = Passage("no trace", "These results keep the outcome only.")
        trace = Trace()
    before.update(_checks(trace.checks))
    before.update(_texts(input=trace.input, expected=trace.expected, output=trace.output or None))
    after = _texts(
        attempts=_attempts(trace) or None,
        measured=_measures(results, trial, trace) or None,
        artifacts="\n".join(trace.artifacts) or None,
        log=trace.log or None,
    )
    return Story(before, trace.steps, after)


def side_by_side(left: Story, right: Story | None = None) -> list[Row]:
    """Rows of counterparts. With one story, every row has a left side only and counts as the same."""
    if right is None:
        steps = [_step(left.steps, at) for at in range(len(left.steps))]
        return [
            Row(one, None, Relation.SAME) for one in (*left.before.values(), *steps, *left.after.values())
        ]
    pairs = [(_step(left.steps, i), _step(right.steps, j)) for i, j in align(left.steps, right.steps)]
    rows = [Row(*pair, _relation(*pair)) for pair in (*_paired(left.before, right.before), *pairs)]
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
    acts = any(side and side.step and side.step.kind in _STEP_WORDS for side in (left, right))
    ends_differently = (left.outcome if left else None) != (right.outcome if right else None)
    return Relation.ACTION if acts or ends_differently else Relation.WORDING


def _step(steps: list[Step], at: int | None) -> Passage | None:
    if at is None:
        return None
    step = steps[at]
    title = f"{at + 1} {_STEP_WORDS.get(step.kind, step.kind)} {step.name}".rstrip()
    aside = [wording.duration(step.seconds)] if step.seconds is not None else []
    if step.usage:
        aside.append(f"{step.usage.input:,} in, {step.usage.output:,} out")
    text = "\n".join(filter(None, (arguments_text(step), step.text)))
    return Passage(title, text, " · ".join(aside), step=step)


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


def _attempts(trace: Trace) -> str:
    lines = []
    for number, attempt in enumerate(trace.attempts, 1):
        facts = [attempt.error or "ok", wording.duration(attempt.seconds)]
        facts += (
            [f"HTTP {attempt.status}"]
            if attempt.status and str(attempt.status) not in attempt.message
            else []
        )
        facts += [f"then waited {wording.duration(attempt.backoff)}"] if attempt.backoff else []
        lines.append(f"{number}. {', '.join(facts)}" + (f": {attempt.message}" if attempt.message else ""))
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
    facts = {
        "time": [f"{wording.duration(value)} {word}" for word, value in times.items() if isfinite(value)],
        "tokens": [f"{count:,} {word}" for word, count in tokens.items() if count > 0],
        "cost": cost,
        "model": list(trace.usage) if len(trace.usage) > 1 else [results.labels[trial.model]],
        "worker": [results.labels[trial.worker]],
        "load": [f"{trial.load:,} in flight"] if trial.load else [],
    }
    return "\n".join(f"{label}: {', '.join(parts)}" for label, parts in facts.items() if any(parts))
