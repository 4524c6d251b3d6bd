"""The features of a run that may go with its verdict: tool calls, tool results and lines of its prompts."""

import json
import re
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from flipwatch.core.explain.steps import arguments_text, behaviour, count_calls
from flipwatch.core.model.records import Outcome
from flipwatch.core.model.trace import CheckResult, Step, Trace
from flipwatch.core.wording import one_line

_LONGEST_DETAIL = 200
_LONGEST_READ = 20_000  # characters of one step that are split into lines or fields
_LONGEST_MASKED = 1000
_MOST_FIELDS = 20
_NUMBER_OR_ID = re.compile(r"\b[a-fA-F]*+\d[\w.:-]*+")


class Feature(NamedTuple):
    """Something that a run either has or lacks."""

    kind: Literal["call", "result", "prompt"]
    name: str  # the tool; for a prompt, "system" or "user"
    detail: str | None = None  # arguments, a result or a line; None for any call of the tool
    digest: int = 0  # of a detail that is too long to keep

    def words(self, width: int = 100) -> str:
        if self.kind == "call":
            return one_line(self.name if self.detail is None else f"{self.name} {self.detail or '()'}", width)
        if self.kind == "result":
            return one_line(f"{self.name or 'a tool'} returned {self.detail or 'nothing'}", width)
        return one_line(f"{self.name} prompt: {self.detail}", width)


class ToolAnswer(NamedTuple):
    """What a tool returned, as hashes, and where in the run."""

    exact: int
    masked: int  # without its numbers and ids
    position: int


class RunRecord(NamedTuple):
    """The little of one run that the comparison of runs needs."""

    run: int
    outcome: Outcome
    features: dict[Feature, int]  # and the step at which each first appears
    behaviour: int | None  # None where the trace has no output and no step
    failed: list[CheckResult]
    answers: dict[tuple[str, str, int], ToolAnswer]  # by tool, arguments and earlier uses of both
    model_answered: bool  # the output is the model's last message, as it came
    calls: int  # that were recorded

    @classmethod
    def of(cls, run: int, outcome: Outcome, trace: Trace) -> "RunRecord":
        features: dict[Feature, int] = {}
        for position, step in enumerate(trace.steps):
            for feature in features_of(step):
                features.setdefault(feature, position)
        failed = [check for check in trace.checks if check.verdict == "fail" and not check.compliance]
        said = [step.text for step in trace.own_steps if step.kind == "assistant"]
        answered = bool(said) and said[-1].strip() == trace.output.strip()
        return cls(
            run,
            outcome,
            features,
            behaviour(trace),
            failed,
            _answers(trace.steps),
            answered,
            count_calls(trace),
        )


def features_of(step: Step) -> Iterator[Feature]:
    """Yield a step's features, the most general first."""
    if step.role:
        return
    if step.kind == "tool_call":
        yield Feature("call", step.name)
        for detail in (*_fields(step.arguments), arguments_text(step)):
            yield _feature("call", step.name, detail)
    elif step.kind == "tool_result":
        for detail in (step.text, *_fields(_parsed(step.text)), masked(step.text)):
            yield _feature("result", step.name, detail)
    elif step.kind in ("system", "user"):
        yield from _prompt_lines(step.kind, step.text[:_LONGEST_READ])


@lru_cache(maxsize=64)  # most runs have the same prompts
def _prompt_lines(kind: str, text: str) -> tuple[Feature, ...]:
    return tuple(_feature("prompt", kind, masked(line.strip())) for line in text.splitlines() if line.strip())


def masked(text: str) -> str:
    """Return the start of a text, with "#" for each number, time or id."""
    return _masked(text[:_LONGEST_MASKED])


@lru_cache(maxsize=1024)  # the runs of a case get many of the same results
def _masked(text: str) -> str:
    return _NUMBER_OR_ID.sub("#", text)


def _feature(kind: Literal["call", "result", "prompt"], name: str, detail: str) -> Feature:
    return Feature(kind, name, detail[:_LONGEST_DETAIL], hash(detail) if len(detail) > _LONGEST_DETAIL else 0)


def _parsed(text: str) -> Any:
    if text.startswith("{") and len(text) <= _LONGEST_READ:
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return None


def _fields(value: Any) -> list[str]:
    """Return each field of an object alone, as one may matter while another differs in every run."""
    if not isinstance(value, dict) or not 1 < len(value) <= _MOST_FIELDS:
        return []
    return [json.dumps({key: value[key]}, sort_keys=True, ensure_ascii=False, default=str) for key in value]


def _answers(steps: list[Step]) -> dict[tuple[str, str, int], ToolAnswer]:
    answers = {}
    waiting: defaultdict[str, deque[str]] = defaultdict(deque)
    uses: defaultdict[tuple[str, str], int] = defaultdict(int)
    for position, step in enumerate(steps):
        if step.kind == "tool_call":
            waiting[step.name].append(arguments_text(step))
        elif step.kind == "tool_result" and waiting[step.name]:
            call = step.name, waiting[step.name].popleft()
            answers[*call, uses[call]] = ToolAnswer(hash(step.text), hash(masked(step.text)), position)
            uses[call] += 1
    return answers
