"""DeepEval: a test run, from its results folder or from the latest run in `.deepeval/`."""

import re
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct

from flipwatch.core.model.records import ErrorKind, Trial, Usage
from flipwatch.core.model.trace import CheckResult, Step, Trace
from flipwatch.core.parsing.documents import as_text
from flipwatch.core.readers.named_scores import NamedScores, numbers_of
from flipwatch.core.readers.options import ReadOptions
from flipwatch.core.readers.result_table import (
    ResultTable,
    TrialRow,
    build_table,
    check,
    content_digest,
    digest,
    errored,
    family_of,
    graded,
    known,
    set_start,
    set_tokens,
    shaped,
    short_name,
    unix_time,
)

ORIGIN = "DeepEval"
LATEST = (".latest_run_full.json", ".latest_test_run.json")  # two copies of one run
DATED_NAME = re.compile(r"(?:test_run_)?(\d{8})_(\d{6})(?:_\d+)?(?:\.json)?")
_OWN_KEYS = ("metricsScores", "conversationalTestCases", "testPassed", "runDuration")
_UNNAMED = re.compile(r"(conversational_)?test_case_(\d+|None)")
_REPEAT = re.compile(r"(.*)[\[-](\d+)-(\d+)\]")  # what `--repeat` adds to a test's name, such as [2-5]


class _Metric(Struct):
    """One metric's result on one test case."""

    name: str
    threshold: float | None = None
    success: bool | None = None
    score: float | None = None
    reason: str | None = None
    error: str | None = None
    flaky: bool = False  # such a metric decides nothing


class _Tool(Struct, rename="camel"):
    """A tool call and its result."""

    name: str = ""
    input_parameters: Any = None
    output: Any = None


class _Turn(Struct, rename="camel"):
    """One message of a conversation."""

    role: str = "user"
    content: str = ""
    tools_called: list[_Tool] | None = None


class _TestCase(Struct, rename="camel"):
    """One test case, of a single turn or a conversation."""

    name: str
    success: bool | None = None
    input: str | None = None
    actual_output: str | None = None
    expected_output: str | None = None
    scenario: str | None = None
    expected_outcome: str | None = None
    turns: list[_Turn] = []
    tools_called: list[_Tool] | None = None
    retrieval_context: list[Any] | None = None
    metrics_data: list[_Metric] | None = None
    metadata: dict[str, Any] | None = None
    additional_metadata: dict[str, Any] | None = None  # the same, in early versions
    token_cost: float | None = None
    input_token_count: int | None = None
    output_token_count: int | None = None
    completion_time: float | None = None
    evaluation_cost: float | None = None

    @property
    def question(self) -> str:
        return self.input or self.scenario or next((turn.content for turn in self.turns), "")

    @property
    def answer(self) -> str:
        return self.actual_output or next((turn.content for turn in reversed(self.turns)), "")

    @property
    def expected(self) -> str | None:
        return self.expected_output or self.expected_outcome

    @property
    def metrics(self) -> list[_Metric]:
        return self.metrics_data or []

    @property
    def scores(self) -> dict[str, float]:
        return numbers_of({metric.name: metric.score for metric in self.metrics})

    @property
    def fault(self) -> str:
        """The error of a metric that broke, unless another metric failed the case."""
        deciding = [metric for metric in self.metrics if not metric.flaky]
        if any(metric.success is False and not metric.error for metric in deciding):
            return ""
        return next((f"{metric.name}: {metric.error}" for metric in deciding if metric.error), "")


class _TestRun(Struct, rename="camel"):
    """The whole file."""

    test_cases: list[_TestCase] = []
    conversational_test_cases: list[_TestCase] = []
    hyperparameters: dict[str, Any] | None = None


def _unwrapped(document: Any) -> Any:
    return document.get("testRunData", document) if isinstance(document, dict) else None


def recognises(document: Any) -> bool:
    run = _unwrapped(document)
    return isinstance(run, dict) and "testCases" in run and not run.keys().isdisjoint(_OWN_KEYS)


def read(document: Any, path: Path, options: ReadOptions) -> ResultTable:
    run = shaped(_unwrapped(document), _TestRun, path, ORIGIN)
    tests = [test for test in run.test_cases + run.conversational_test_cases if test.success is not None]
    wants_score = options.score or options.scorer
    named = NamedScores(path, [test.scores for test in tests], options) if wants_score else None
    settings = {name: as_text(value) for name, value in (run.hyperparameters or {}).items()}
    model = settings.get("model", "")
    rows = [
        TrialRow(
            case,
            _trial(test, named),
            partial(_trace, test),
            None,
            model,
            family_of(test.metadata or test.additional_metadata, options),
            model,
            content_digest([test.question, test.expected, sorted(_checks_used(test))]),
        )
        for test, case in zip(tests, _case_ids(tests), strict=True)
    ]
    table = build_table(path, ORIGIN, rows, options)
    table.score_name, table.errors_fail, table.settings = named.name if named else "", True, settings
    if dated := DATED_NAME.fullmatch(path.name):
        set_start(table.design, unix_time(f"{dated[1]}T{dated[2]}"))
    return table


def _checks_used(test: _TestCase) -> list[str]:
    return [f"{metric.name} {metric.threshold}" for metric in test.metrics]


def _case_ids(tests: list[_TestCase]) -> list[str]:
    """A test's name, less the number of its repeat. A name that only counts tests gives way to the input."""
    matches = [_REPEAT.fullmatch(test.name) for test in tests]
    numbers = defaultdict(set)
    for repeat in filter(None, matches):
        numbers[repeat[1], repeat[3]].add(repeat[2])
    ids = []
    for test, match in zip(tests, matches, strict=True):
        if match and str(len(numbers[match[1], match[3]])) == match[3]:
            ids.append(f"{match[1]}]" if "[" in match[1] else match[1])
        else:
            ids.append((_UNNAMED.fullmatch(test.name) and short_name(test.question)) or test.name)
    return ids


def _trial(test: _TestCase, named: NamedScores | None) -> Trial:
    if named:
        trial = named.trial(test.scores)
    else:
        trial = errored(ErrorKind.GRADER) if test.fault else graded(bool(test.success))
    trial.cost, trial.seconds = known(test.token_cost), known(test.completion_time)
    trial.judge_cost, trial.digest = known(test.evaluation_cost or 0), digest(test.answer)
    set_tokens(trial, Usage(input=test.input_token_count or 0, output=test.output_token_count or 0))
    return trial


def _tool_steps(tools: list[_Tool] | None) -> list[Step]:
    return [
        step
        for tool in tools or []
        for step in (
            Step("tool_call", name=tool.name, arguments=tool.input_parameters),
            Step("tool_result", as_text(tool.output), tool.name),
        )
    ]


def _trace(test: _TestCase) -> Trace:
    trace = Trace(test.question, test.expected, test.answer, _tool_steps(test.tools_called), error=test.fault)
    for turn in test.turns:
        trace.steps += _tool_steps(turn.tools_called)
        trace.steps.append(Step("assistant" if turn.role == "assistant" else "user", turn.content))
    trace.checks = [
        CheckResult(metric.name, None, reason=metric.error)
        if metric.error
        else check(metric.name, metric.success, metric.reason or "")
        for metric in test.metrics
        if metric.success is not None and not metric.flaky
    ]
    trace.scores = test.scores
    trace.log = "\n\n".join(f"retrieved: {as_text(text)}" for text in test.retrieval_context or [])
    return trace
