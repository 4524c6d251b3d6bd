"""Which tool calls, and which checks, tell a case's passing runs from its failing ones."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from flipwatch.core import wording
from flipwatch.core.explain.steps import arguments_text
from flipwatch.core.model.trace import CheckResult, Step, Trace

Call = tuple[str, str | None]  # a tool, and its arguments; None stands for any
_LEAST_GAP = 0.3  # between a call's share of the failing runs and of the passing ones


class Conduct(NamedTuple):
    """The little of one run's trace that the comparison needs."""

    calls: frozenset[Call]
    fingerprint: int | None  # of its output and calls; None where the trace has neither
    checks: list[CheckResult]
    answers: dict[tuple[int, str], int]  # (all calls and results so far, tool) → its result; as hashes

    @classmethod
    def of(cls, trace: Trace) -> "Conduct":
        calls = [(step.name, arguments_text(step)) for step in trace.steps if step.kind == "tool_call"]
        said = [step.text for step in trace.steps if step.kind == "assistant"]
        fingerprint = hash((trace.output, *said, *calls)) if trace.output or calls or said else None
        checks = [check for check in trace.checks if not check.compliance]
        made = frozenset([*calls, *((name, None) for name, _ in calls)])
        return cls(made, fingerprint, checks, _answers(trace.steps))

    @property
    def failed_checks(self) -> set[str]:
        return {check.name for check in self.checks if check.verdict == "fail"}


def _answers(steps: list[Step]) -> dict[tuple[int, str], int]:
    answers, history = {}, 0
    for step in steps:
        if step.kind == "tool_result":
            answers[history, step.name] = hash(step.text)
        if step.kind in ("tool_call", "tool_result"):
            history = hash((history, step.name, arguments_text(step), step.text))
    return answers


def wayward_tools(passing: Sequence[Conduct], failing: Sequence[Conduct]) -> list[str | None]:
    """For each failing run: the tool that, after the very same calls, answered unlike in every passing run.

    Two passing runs or more must agree, or a timestamp in a result would be taken for a fault.
    """
    seen = defaultdict(list)
    for run in passing:
        for asked, answer in run.answers.items():
            seen[asked].append(answer)
    usual = {asked: given[0] for asked, given in seen.items() if len(given) > 1 and len(set(given)) == 1}
    return [
        next((asked[1] for asked, answer in run.answers.items() if usual.get(asked, answer) != answer), None)
        for run in failing
    ]


class Separator(NamedTuple):
    name: str
    arguments: str | None
    in_failing: int
    failing: int
    in_passing: int
    passing: int

    @property
    def gap(self) -> float:
        """1 where only and all the failing runs make the call, −1 where the passing ones do."""
        return self.in_failing / self.failing - self.in_passing / self.passing

    @property
    def counts(self) -> str:
        failing = f"{wording.out_of(self.in_failing, self.failing)} failing"
        passing = f"{wording.out_of(self.in_passing, self.passing)} passing"
        return f"in {failing} runs, {passing}" if self.gap > 0 else f"in {passing} runs, {failing}"

    def call(self, width: int = 100) -> str:
        name = wording.one_line(self.name, width)
        return name if self.arguments is None else wording.one_line(f"{name} {self.arguments or '()'}", width)

    def __str__(self) -> str:
        return f"{self.call()}: {self.counts}"


def separators(passing: Sequence[Conduct], failing: Sequence[Conduct]) -> list[Separator]:
    """The sharpest first. Arguments are named only where they tell more than the tool's name does."""
    if not passing or not failing:
        return []
    in_passing = Counter(call for run in passing for call in run.calls)
    in_failing = Counter(call for run in failing for call in run.calls)
    every = {
        call: Separator(*call, in_failing[call], len(failing), in_passing[call], len(passing))
        for call in in_passing | in_failing
    }
    telling = [
        found
        for found in every.values()
        if abs(found.gap) >= _LEAST_GAP
        and (found.arguments is None or abs(found.gap) > abs(every[found.name, None].gap))
    ]
    return sorted(telling, key=lambda one: (-abs(one.gap), one.arguments is not None, -one.gap, one[:2]))


def check_failures(runs: Sequence[Conduct]) -> list[str]:
    """As in "no_refund in 2 of 4 runs", the commonest first."""
    ran = Counter(name for run in runs for name in {check.name for check in run.checks})
    failed = Counter(name for run in runs for name in sorted(run.failed_checks))
    return [
        f"{wording.one_line(name, 60)} in {count:,} of {wording.counted(ran[name], 'run')}"
        for name, count in failed.most_common()
    ]
