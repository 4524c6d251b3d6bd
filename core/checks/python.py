"""The user's own function as a check. It runs in worker processes, so one that hangs costs one trial."""

from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct

from flipwatch.core.arms.agent import prepare_upstream
from flipwatch.core.arms.base import Output
from flipwatch.core.checks.base import VERDICT_WORDS, Check, broken
from flipwatch.core.checks.steps import require_all_steps
from flipwatch.core.model.trace import CheckResult
from flipwatch.core.providers.routing import Upstreams
from flipwatch.core.runtime.component import Severity
from flipwatch.core.runtime.context import TrialContext
from flipwatch.core.runtime.pool import Function, Pool, Raised, shared_pool
from flipwatch.core.runtime.proxy_endpoint import AgentSettings
from flipwatch.core.runtime.services import Services
from flipwatch.core.runtime.unanswered import UnansweredCalls

_OFFERED = ("output", "input", "expected", "case", "trial", "steps", "scores", "artifacts")


class _Grade(Struct, forbid_unknown_fields=True):
    """What the function returned, in its fullest form."""

    verdict: bool | str | None = None
    reason: str = ""
    severity: Severity | None = None
    scores: dict[str, float] = {}


class PythonCheck(Check, tag="python", kw_only=True):
    """Calls a function with the output, and whatever else it has parameters for."""

    function: str
    python: str | None = None
    upstream: str | Upstreams | None = None
    keep_workers: bool = False  # reuse processes, and so their module state, from trial to trial

    @property
    def label(self) -> str:
        return self.name or self.function.rpartition(":")[2]

    def code(self) -> Iterable[str]:
        return [str(self._function)]

    def sources(self) -> Iterable[str]:
        return self._function.sources

    @property
    def reads_files(self) -> bool:
        return True

    async def prepare(self, services: Services) -> None:
        prepare_upstream(self.upstream, services)
        await self._pool(services).warm(_OFFERED)

    async def grade(self, context: TrialContext, output: Output) -> CheckResult:
        variables = context.case.variables
        offered = {
            "output": output.text,
            "input": variables.get("input"),
            "expected": variables.get("expected"),
            "case": variables,
            "trial": context.info(),
            "steps": [msgspec.structs.asdict(step) for step in output.steps],
            "scores": output.scores,
            "artifacts": output.artifacts,
        }
        context.unanswered = UnansweredCalls()
        try:
            async with context.deadline():
                value = await self._pool(context.services).call(context, offered)
        except Raised as error:
            if error.name != "AssertionError":
                raise context.unanswered.outstanding() or error from None
            value = {"verdict": False, "reason": error.text or "an assertion failed"}
        if fault := context.unanswered.outstanding():
            raise fault
        result = self._read(context, value)
        if result.verdict == "pass" and output.steps and "steps" in self._pool(context.services).parameters:
            require_all_steps(output)
        return result

    @property
    def _function(self) -> Function:
        return Function(self.function, self.python, self.keep_workers)

    def _pool(self, services: Services) -> Pool:
        return shared_pool(services, self._function, AgentSettings(self.upstream))

    def _read(self, context: TrialContext, value: Any) -> CheckResult:
        fields = value
        if isinstance(value, bool | str):
            fields = {"verdict": value}
        elif isinstance(value, int | float):
            fields = {"scores": {self.label: value}}
        try:
            grade = msgspec.convert(fields, _Grade)
        except msgspec.ValidationError as error:
            raise broken(f"it returned {value!r}, which is no verdict or score: {error}") from None
        if grade.verdict is None and not (grade.scores and context.services.settings.scored):
            raise broken(f"it returned {value!r}, which is no verdict; for a score, add a [score] table")
        word = {True: "pass", False: "fail", None: "pass"}.get(grade.verdict, str(grade.verdict).lower())  # type: ignore[arg-type]
        if word not in VERDICT_WORDS:
            raise broken(f"it returned {grade.verdict!r}; a verdict is one of: {', '.join(VERDICT_WORDS)}")
        result = self.result_of_word(context, word, grade.reason)
        result.severity, result.scores = grade.severity or result.severity, grade.scores
        result.kind = self.kind if grade.verdict is not None else "score"
        return result
