"""One trial: set it up, run the arm, grade the output, and record what happened."""

import asyncio
import re
import resource
import time
import traceback
import zlib
from collections.abc import Awaitable, Callable
from math import nan

from msgspec import structs

from flipwatch.core.arms.agent import AgentArm
from flipwatch.core.arms.base import Arm, Output
from flipwatch.core.arms.workspace import WorkspaceArm
from flipwatch.core.checks.base import Check, broken
from flipwatch.core.checks.verdict import settle
from flipwatch.core.errors import ConfigError
from flipwatch.core.harness.accounting import trial_result
from flipwatch.core.harness.artifacts import ArtifactClaims, Claim, check_stored
from flipwatch.core.harness.executor import Regrade, TrialRequest, TrialResult
from flipwatch.core.harness.stored import keep_answer, replay_difference, stored_output
from flipwatch.core.limits import MAX_CONCURRENCY
from flipwatch.core.model.records import ErrorKind, Flag, Outcome, Trial
from flipwatch.core.model.trace import CheckResult, Replay, Trace
from flipwatch.core.model.trial_error import TrialError
from flipwatch.core.runtime.call_log import CallLog
from flipwatch.core.runtime.context import TrialContext
from flipwatch.core.runtime.differences import RequestComparer
from flipwatch.core.runtime.fixtures import TrialFixtures
from flipwatch.core.runtime.meter import Meter
from flipwatch.core.runtime.services import Services
from flipwatch.core.suite.model import Suite

_REASON_CHARACTERS = 4000
_NO_WORKSPACE = "is needed by a `command` check: name a folder to copy, or use true for an empty one"
_NO_WORKSPACE_TO_REGRADE = "is needed by a `command` check, and these trials ran without one; run them again"
_SPARE_FILES = 64  # descriptors for the experiment, the terminal and the workers that fork
_FILES_FOR_A_CALL, _FILES_FOR_A_PROCESS = 2, 8
_SHARED_FILE_TROUBLE = re.compile(
    r"sqlite|OperationalError|IntegrityError|is locked|already exists|File ?exists|FileNotFoundError",
    re.IGNORECASE,
)
_GAVE_UP_WAITING = re.compile(r"timed? ?out|deadline|cancel|abort", re.IGNORECASE)


class Harness:
    """The local Executor."""

    def __init__(self, suite: Suite, meter: Meter | None = None, *, offline: bool = False) -> None:
        self.services = Services(suite.trial_settings(), meter or Meter(), offline=offline)
        self._suite = suite
        self._arms = list(suite.arms.items())
        self._artifacts = ArtifactClaims()
        self._most_in_flight = _trials_that_fit(suite)
        self._slots = asyncio.Semaphore(self._most_in_flight)

    async def prepare(self, only_kind: str | None = None, *, grading_only: bool = False) -> None:
        """With `grading_only`, prepare the checks, and only those arms that a regrade may replay."""
        suite = self._suite
        self.services.secrets.add_from_suite(suite.tables)
        self.services.secrets.add_from_dotenv(suite.folder)
        checks = [each for _, each in suite.components() if isinstance(each, Check)]
        reads_files = any(check.reads_files for check in checks)
        runs_commands = any(check.kind == "command" for check in checks)
        for place, component in suite.components():
            if only_kind not in (None, component.kind):
                continue
            agent = component if isinstance(component, AgentArm) else None
            with suite.blaming(place):
                if runs_commands and agent and not agent.workspace:
                    raise ConfigError(
                        "workspace", _NO_WORKSPACE_TO_REGRADE if grading_only else _NO_WORKSPACE
                    )
                if (
                    not grading_only
                    or isinstance(component, Check)
                    or (reads_files and agent and agent.leaves_state)
                ):
                    await component.prepare(self.services)

    def backoff_seconds(self) -> float:
        return self.services.backoff_seconds()

    async def aclose(self) -> None:
        await self.services.close()

    def context(self, request: TrialRequest) -> TrialContext:
        replay = Replay("regrade", request.regrade.fixtures) if request.regrade else request.replay
        fixtures = TrialFixtures(self.services.secrets, replay)
        return TrialContext(
            self.services, self._arms[request.arm][0], self._suite.cases[request.case], request.run, fixtures
        )

    async def run(self, request: TrialRequest) -> TrialResult:
        held_back = self._slots.locked()
        async with self._slots:
            result = await (
                self._regrade(request, request.regrade) if request.regrade else self._run(request)
            )
        if held_back:
            result.notes.append(
                f"The limit on open files allows only {self._most_in_flight} trials at once. "
                "Raise it with `ulimit -n`."
            )
        return result

    async def _run(self, request: TrialRequest) -> TrialResult:
        context = self.context(request)
        trial = Trial(request.arm, request.case, request.run, Outcome.ERROR, load=request.load)
        trace = Trace(context.case.variables.get("input"), context.case.variables.get("expected"))

        async def answer_and_grade() -> None:
            output, claim = await self._answer(context, trial, trace)
            await self._grade(context, output, trial, trace)
            if claim and claim.written:
                await self._artifacts.confirm(claim, on_cluster=self.services.share < 1)

        return await _carry_out(context, trial, trace, answer_and_grade)

    async def _regrade(self, request: TrialRequest, stored: Regrade) -> TrialResult:
        """Grade a stored trial. All that describes the arm's answer stays as it was."""
        context = self.context(request)
        trial = Trial(request.arm, request.case, request.run, Outcome.ERROR)
        trace = Trace(stored.trace.input, context.case.variables.get("expected"))

        async def restore_and_grade() -> None:
            await self._grade(context, await self._stored_output(context, stored), trial, trace)

        result = await _carry_out(context, trial, trace, restore_and_grade)
        keep_answer(stored, result)
        return result

    async def _stored_output(self, context: TrialContext, stored: Regrade) -> Output:
        """Return a stored trial's output, first replaying the agent if a check needs the files it left."""
        trace, arm = stored.trace, self._suite.arms[context.arm]
        output = stored_output(trace)
        if not any(check.reads_files for check in self._suite.checks_for(context.case)):
            return output
        if not (isinstance(arm, WorkspaceArm) and arm.leaves_state):
            check_stored(trace.artifacts, stored.trial.finished)
            return output
        need = "a check may read what the agent left behind"
        if not (isinstance(arm, AgentArm) and arm.replayable) or stored.trial.flags & Flag.UNRECORDED:
            raise broken(f"{need}, but its model calls were not recorded, so it cannot be replayed")
        replayed = Trace()
        try:
            again, _ = await self._answer(context, structs.replace(stored.trial), replayed)
        except TrialError as error:
            raise broken(
                f"{need}, but its replay failed: {context.fixtures.strayed or error.message}"
            ) from None
        comparer = RequestComparer(self.services.secrets, self.services.settings.volatile)
        if difference := context.fixtures.strayed or replay_difference(trace, replayed, comparer):
            context.notes.append(
                "Some replays differed from their trials. A check that reads the workspace "
                "needs the agent's code as it was when they ran."
            )
            raise broken(f"{need}, but its replay differed: {difference}")
        output.artifacts = again.artifacts
        return output

    async def _answer(self, context: TrialContext, trial: Trial, trace: Trace) -> tuple[Output, Claim | None]:
        """Set the trial up and run its arm. The claim is on the artifacts that lie outside a workspace."""
        arm = self._suite.arms[context.arm]
        if not isinstance(arm, WorkspaceArm):
            return await _timed_answer(arm, context, trial), None
        workspace = await arm.set_up(context)
        try:
            with self._artifacts.claim(context.case.id) as claim:
                output = await _timed_answer(arm, context, trial)
                trace.output, trace.steps = output.text, output.steps
                self._artifacts.name(
                    claim, [path for path in output.artifacts if not context.in_workspace(path)]
                )
        except TrialError as error:
            if workspace:
                trace.changes, trace.more_changes = await workspace.changes()
            elif error.kind is ErrorKind.CRASH and _SHARED_FILE_TROUBLE.search(error.message):
                error.message += " (all trials run in one folder; with a `workspace`, each has its own)"
            raise
        if workspace:
            trace.changes, trace.more_changes = await workspace.changes()
        return output, claim

    async def _grade(self, context: TrialContext, output: Output, trial: Trial, trace: Trace) -> None:
        trace.output, trace.steps, trace.prompt = output.text, output.steps, output.prompt
        trace.artifacts = [context.in_workspace(path) or path for path in output.artifacts]
        trial.digest = zlib.crc32(output.text.encode(errors="replace")) or 1
        if output.steps:
            trial.steps = output.actions
        context.call_log = CallLog(self.services, checks=True)
        remedy = ""
        trace.checks = []
        for check in self._suite.checks_for(context.case):
            result, lasting_remedy = await run_check(context, check, output)
            trace.checks.append(result)
            remedy = remedy or lasting_remedy
        try:
            settle(trial, trace, output.scores, self._suite.settings.score, context.case.severity)
        except TrialError as error:
            error.remedy = remedy
            raise


async def run_check(context: TrialContext, check: Check, output: Output) -> tuple[CheckResult, str]:
    """Return the check's result, and the remedy if it broke in a way that will last."""
    try:
        return await check.grade(context, output), ""
    except TrialError as error:
        reason = context.services.secrets.clean_text(error.message)[:_REASON_CHARACTERS]
        remedy = error.remedy and f"For the check {check.label!r}: {error.remedy}"
        return check.result(context, None, reason), remedy


async def _carry_out(
    context: TrialContext, trial: Trial, trace: Trace, work: Callable[[], Awaitable[None]]
) -> TrialResult:
    """Do a trial's work and clean up after it. Whatever goes wrong makes this one trial an error."""
    arm_calls, remedy = context.call_log, ""
    async with context.cleanup:
        try:
            await work()
        except Exception as raised:  # whatever one reply sets off, it must not end a paid run
            error = raised if isinstance(raised, TrialError) else _own_fault(raised)
            if trial.outcome != Outcome.ERROR:  # it was graded on another trial's artifact
                trial.score = trial.selection = trial.later = nan
                trial.digest, trace.checks, trace.scores = 0, [], {}
            trial.outcome, trial.error, trace.error, remedy = (
                Outcome.ERROR,
                error.kind,
                error.message,
                error.remedy,
            )
            trace.steps = trace.steps or arm_calls.steps
    trial.flags |= Flag.HALTING if remedy else 0
    result = trial_result(context, arm_calls, trial, trace)
    result.remedy = remedy
    result.notes += context.notes
    return result


async def _timed_answer(arm: Arm, context: TrialContext, trial: Trial) -> Output:
    started, paused = time.monotonic(), context.clock.paused()
    try:
        async with context.deadline():
            output = await arm.answer(context)
    except TrialError as error:
        raise _cause(error, context.unanswered.outstanding()) from None
    finally:
        if getattr(arm, "upstream", None) and not context.unanswered.asked and context.fixtures.arm_is_live:
            trial.flags |= Flag.UNRECORDED
        trial.wait = context.queued.seconds + context.clock.paused() - paused
        trial.seconds = max(0.0, time.monotonic() - started - trial.wait)
        trial.overhead = max(0.0, trial.seconds - context.calling.seconds)
    # An agent that apologises for a provider's fault has not answered the case.
    if fault := context.unanswered.outstanding():
        raise fault
    return output


def _cause(error: TrialError, unanswered: TrialError | None) -> TrialError:
    """Blame a crash on the call that failed before it, but not on one that the crash itself cut off."""
    if error.kind is not ErrorKind.CRASH or error.remedy or not unanswered:
        return error
    cut_off = unanswered.kind in (ErrorKind.TIMEOUT, ErrorKind.RATE_LIMIT) and unanswered.status is None
    return error if cut_off and not _GAVE_UP_WAITING.search(error.message) else unanswered


def _own_fault(error: Exception) -> TrialError:
    where = "".join(traceback.format_tb(error.__traceback__, -3))
    return TrialError(ErrorKind.CRASH, f"Flipwatch itself failed, not the agent: {error!r}\n{where}")


def _trials_that_fit(suite: Suite) -> int:
    """Return how many trials can be in flight within the limit on open files."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    processes = sum(each.kind in ("python", "command") for each in [*suite.arms.values(), *suite.checks])
    each = _FILES_FOR_A_PROCESS if processes else _FILES_FOR_A_CALL
    return MAX_CONCURRENCY if limit < 0 else max(1, (limit - _SPARE_FILES - processes * each // 2) // each)
