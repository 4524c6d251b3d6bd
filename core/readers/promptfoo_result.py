"""One result of a promptfoo eval, as a trial and as a trace."""

import json
from typing import Any

from msgspec import Struct, field

from flipwatch.core.model.records import ErrorKind, Flag, Trial, Usage
from flipwatch.core.model.trace import CheckResult, Step, Trace
from flipwatch.core.parsing.documents import as_text
from flipwatch.core.parsing.transcript import chat_steps
from flipwatch.core.readers.named_scores import NamedScores, numbers_of
from flipwatch.core.readers.result_table import digest, errored, fault_kind, graded, known, set_tokens

_ERROR = 2  # as `failureReason`; 1 is a failed assertion, which fills `error` too


class _Provider(Struct):
    """The model that was called."""

    id: str = ""
    label: str | None = None


class _Prompt(Struct):
    """The prompt as it was sent, and its name."""

    raw: Any = ""
    label: str | None = None
    display: str | None = None  # the label's earlier name


class _Details(Struct, rename="camel"):
    """Token counts beyond prompt and completion."""

    reasoning: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None


class _Tokens(Struct, rename="camel"):
    """A response's token counts."""

    prompt: int | None = None
    completion: int | None = None
    completion_details: _Details | None = None


class _Response(Struct, rename="camel"):
    """What the provider returned."""

    output: Any = None
    error: Any = None
    cached: bool | None = None
    finish_reason: str | None = None
    token_usage: _Tokens | None = None


class _Grading(Struct, rename="camel"):
    """The result of one assertion, or of a set of them."""

    passed: bool | None = field(default=None, name="pass")
    reason: Any = None
    assertion: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None
    component_results: list["_Grading | None"] | None = None


class _Test(Struct):
    """A test as the configuration defines it."""

    description: str | None = None
    vars: dict[str, Any] | None = None
    assertions: Any = field(default=None, name="assert")
    metadata: dict[str, Any] | None = None


class Result(Struct, rename="camel"):
    """One test on one prompt and provider."""

    success: bool
    provider: _Provider = field(default_factory=_Provider)
    prompt: _Prompt = field(default_factory=_Prompt)
    prompt_idx: int | None = None
    test_idx: int = 0
    repeat_group_id: str | None = None
    test_case: _Test = field(default_factory=_Test)
    vars: dict[str, Any] | None = None
    response: _Response | None = None
    error: Any = None
    failure_reason: int | None = None
    grading_result: _Grading | None = None
    score: float | None = None
    named_scores: dict[str, Any] | None = None
    latency_ms: float | None = None
    cost: float | None = None

    @property
    def prompt_name(self) -> str:
        return (self.prompt.label or self.prompt.display or "").removeprefix(f"[{self.provider.id}] ")

    @property
    def scores(self) -> dict[str, Any]:
        return {"score": self.score, **(self.named_scores or {})}

    @property
    def inputs(self) -> dict[str, Any]:
        """The test's variables, without those that promptfoo adds as it runs."""
        given = self.test_case.vars or self.vars or {}
        return {name: value for name, value in given.items() if name[:1] != "_" and name != "sessionId"}


def leaves(grading: _Grading | None) -> list[_Grading]:
    if grading is None:
        return []
    return [leaf for part in grading.component_results or [] for leaf in leaves(part)] or [grading]


def _grader_broke(grading: _Grading) -> bool:
    return bool((grading.metadata or {}).get("graderError"))


def _fault(result: Result) -> ErrorKind:
    if result.success:
        return ErrorKind.NONE
    if result.failure_reason == _ERROR or (
        not result.failure_reason and result.error and not result.grading_result
    ):
        return fault_kind(as_text(result.error))
    failed = [leaf for leaf in leaves(result.grading_result) if not leaf.passed]
    return ErrorKind.GRADER if failed and all(map(_grader_broke, failed)) else ErrorKind.NONE


def result_trial(result: Result, named: NamedScores | None) -> Trial:
    if fault := _fault(result):
        trial = errored(fault)
    else:
        trial = named.trial(result.scores) if named else graded(result.success)
        if not named and result.score is not None:
            trial.score = result.score
    trial.seconds = known(result.latency_ms) / 1000
    trial.cost = known(result.cost or None)  # 0 stands for a model that it has no price for
    response = result.response or _Response()
    trial.digest = digest(as_text(response.output))
    trial.flags = {"length": Flag.TRUNCATED, "content_filter": Flag.FILTERED}.get(
        response.finish_reason or "", 0
    )
    tokens = response.token_usage or _Tokens()
    details = tokens.completion_details or _Details()
    counts = (
        tokens.prompt,
        details.cache_read_input_tokens,
        details.cache_creation_input_tokens,
        tokens.completion,
        details.reasoning,
    )
    set_tokens(trial, Usage(*(count or 0 for count in counts)))
    return trial


def result_trace(result: Result) -> Trace:
    output = as_text(result.response.output) if result.response else ""
    steps = _prompt_steps(as_text(result.prompt.raw)) + ([Step("assistant", output)] if output else [])
    trace = Trace(result.inputs or None, output=output, steps=steps, scores=numbers_of(result.scores))
    trace.error = as_text(result.error) if _fault(result) else ""
    for leaf in leaves(result.grading_result):
        kind = as_text((leaf.assertion or {}).get("type"))
        name = as_text((leaf.assertion or {}).get("metric")) or kind or "assertions"
        checked = CheckResult(name, "pass" if leaf.passed else "fail", reason=as_text(leaf.reason), kind=kind)
        if _grader_broke(leaf):
            checked.verdict = None
        trace.checks.append(checked)
    return trace


def _prompt_steps(prompt: str) -> list[Step]:
    """A chat prompt is stored as the JSON of its messages."""
    try:
        messages = json.loads(prompt)
    except ValueError:
        messages = None
    return (chat_steps(messages) if isinstance(messages, list) else []) or [Step("user", prompt)]
