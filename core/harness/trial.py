"""The trial logic: ask the arm, grade the output, and write down what happened."""

import time
import traceback
import zlib

from flipwatch.core.arms.base import Output
from flipwatch.core.checks.base import Check
from flipwatch.core.checks.verdict import settle
from flipwatch.core.harness.accounting import account, compare_with_recording
from flipwatch.core.harness.executor import TrialRequest, TrialResult
from flipwatch.core.model.records import ErrorKind, Flag, Outcome, Trial
from flipwatch.core.model.trace import CheckResult, Trace
from flipwatch.core.model.trial_error import TrialError
from flipwatch.core.runtime.call_log import CallLog
from flipwatch.core.runtime.context import TrialContext
from flipwatch.core.runtime.fixtures import TrialFixtures
from flipwatch.core.runtime.meter import Meter
from flipwatch.core.runtime.services import Services
from flipwatch.core.secrets import Secrets
from flipwatch.core.suite.model import Suite

_MESSAGE_CHARACTERS = 4000
_LOG_CHARACTERS = 12_000


class Harness:
    """The local Executor."""

    def __init__(self, suite: Suite, meter: Meter | None = None, *, offline: bool = False) -> None:
        self.services = Services(suite.trial_settings(), meter or Meter(), offline=offline)
        self._suite = suite
        self._arms = list(suite.arms.items())

    async def prepare(self, only_kind: str | None = None) -> None:
        self.services.secrets.add_from_suite(self._suite.tables)
        self.services.secrets.add_from_dotenv(self._suite.folder)
        for place, part in self._suite.parts():
            if only_kind in (None, part.kind):
                with self._suite.blaming(place):
                    await part.prepare(self.services)

    def backoff_seconds(self) -> float:
        return self.services.backoff_seconds()

    async def aclose(self) -> None:
        await self.services.close()

    def context(self, request: TrialRequest) -> TrialContext:
        fixtures = TrialFixtures(self.services.secrets, request.replay)
        return TrialContext(
            self.services, self._arms[request.arm][0], self._suite.cases[request.case], request.run, fixtures
        )

    async def run(self, request: TrialRequest) -> TrialResult:
        context = self.context(request)
        trial = Trial(request.arm, request.case, request.run, Outcome.ERROR, load=request.load)
        trace = Trace(context.case.variables.get("input"), context.case.variables.get("expected"))
        arm_calls, remedy = context.call_log, ""
        async with context.cleanup:
            try:
                output = await self._answer(context, trial)
                await self._grade(context, output, trial, trace)
            except Exception as raised:  # whatever one reply sets off, it must not end a paid run
                error = raised if isinstance(raised, TrialError) else _own_fault(raised)
                trial.error, trace.error, remedy = error.kind, error.message, error.remedy
                trace.steps = trace.steps or arm_calls.steps
        account(context, arm_calls, trial, trace)
        trial.flags |= Flag.HALTING if remedy else 0
        if request.replay:
            compare_with_recording(context.fixtures, request.replay, trial, trace)
        secrets = self.services.secrets
        model = secrets.clean_text(arm_calls.model or next(iter(arm_calls.usage), ""))
        return TrialResult(
            trial,
            safe_trace(trace, secrets),
            context.fixtures.recorded,
            model,
            remedy=remedy,
            capped=context.capped,
        )

    async def _answer(self, context: TrialContext, trial: Trial) -> Output:
        arm, started = self._arms[trial.arm][1], time.monotonic()
        try:
            async with context.deadline():
                output = await arm.answer(context)
        except TrialError as error:
            raise (
                context.unanswered.outstanding() if error.kind is ErrorKind.CRASH else None
            ) or error from None
        finally:
            if getattr(arm, "upstream", None) and not (
                context.unanswered.asked or context.fixtures.replaying
            ):
                trial.flags |= Flag.UNRECORDED
            trial.wait = context.queued.seconds
            trial.seconds = max(0.0, time.monotonic() - started - trial.wait)
            trial.overhead = max(0.0, trial.seconds - context.calling.seconds)
        # An agent that apologises for a provider's fault has not answered the case.
        if fault := context.unanswered.outstanding():
            raise fault
        return output

    async def _grade(self, context: TrialContext, output: Output, trial: Trial, trace: Trace) -> None:
        trace.output, trace.steps, trace.artifacts = output.text, output.steps, output.artifacts
        trial.digest = zlib.crc32(output.text.encode(errors="replace")) or 1
        if output.steps:
            trial.steps = output.actions
        context.call_log = CallLog(self.services)
        remedy = ""
        trace.checks = []
        for check in self._suite.checks_for(context.case):
            result, broke_for_good = await run_check(context, check, output)
            trace.checks.append(result)
            remedy = remedy or broke_for_good
        try:
            settle(trial, trace, output.scores, self._suite.settings.score, context.case.severity)
        except TrialError as error:
            error.remedy = remedy
            raise


async def run_check(context: TrialContext, check: Check, output: Output) -> tuple[CheckResult, str]:
    """The result, and the remedy if the check broke in a way that will not pass."""
    try:
        return await check.grade(context, output), ""
    except TrialError as error:
        reason = context.services.secrets.clean_text(error.message)[:_MESSAGE_CHARACTERS]
        remedy = error.remedy and f"For the check {check.label!r}: {error.remedy}"
        return check.result(context, None, reason), remedy


def _own_fault(error: Exception) -> TrialError:
    where = "".join(traceback.format_tb(error.__traceback__, -3))
    return TrialError(ErrorKind.CRASH, f"Flipwatch itself failed, not the agent: {error!r}\n{where}")


def safe_trace(trace: Trace, secrets: Secrets) -> Trace:
    """Long texts are cut only after cleaning: a key cut in two would no longer be recognised."""
    trace = secrets.clean(trace, Trace)
    trace.error, trace.log = trace.error[:_MESSAGE_CHARACTERS], trace.log[-_LOG_CHARACTERS:]
    for attempt in trace.attempts:
        attempt.message = attempt.message[:_MESSAGE_CHARACTERS]
    return trace
