"""Runs the stages of a job: live trials, a control, a rejudging or forks."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import AsyncExitStack, aclosing
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from flipwatch.core.errors import FlipwatchError
from flipwatch.core.harness.trial import Harness
from flipwatch.core.model.forks import ForkRequest
from flipwatch.core.model.records import Outcome
from flipwatch.core.model.request import Request
from flipwatch.core.processes.child import Children
from flipwatch.core.runner import recordings, run_configs
from flipwatch.core.runner.control import Control, replayable_arms
from flipwatch.core.runner.events import Event
from flipwatch.core.runner.job import Job, Task
from flipwatch.core.runner.live import Live
from flipwatch.core.runner.opening import (
    OpenExperiment,
    PreparedSuite,
    executor_for,
    prepare_suite,
    prepare_to_regrade,
)
from flipwatch.core.runner.regrade import RegradeWork, suite_to_regrade
from flipwatch.core.runner.rejudge import DEFAULT_TIMES, Rejudge
from flipwatch.core.runner.session import LiveWork, Session
from flipwatch.core.runner.sharing import ADVICE_OPENINGS, sharing_advice
from flipwatch.core.secrets import Secrets
from flipwatch.core.store.experiment import ExperimentFile
from flipwatch.core.suite.identity import set_case_digests
from flipwatch.core.suite.model import Suite
from flipwatch.core.wording import listed


class _Item(NamedTuple):
    """One stage to run."""

    task: Task
    repeat: int | None = None
    by_viewer: bool = False
    case: int | None = None  # the only one that `repeat` is for
    fork: ForkRequest | None = None


class Stages:
    """Runs a job's stage, and then each that a viewer has asked for meanwhile."""

    def __init__(
        self, job: Job, opened: OpenExperiment, emit: Callable[[Event], None], cleanup: AsyncExitStack
    ):
        self._job, self._opened, self._cleanup = job, opened, cleanup
        self._session = Session(
            opened.experiment, opened.writer, emit, self._on_request, opened.last_request, opened.meter
        )
        cleanup.callback(self._session.sign_off)
        if job.spending_cap is not None:
            self._session.update_design(spending_cap=job.spending_cap or None)
        self._agenda = deque([_Item(job.task, job.repeat, case=job.only_case, fork=job.fork)])
        if opened.kept_fixtures:
            self._agenda.appendleft(_Item("control"))
        self._live: LiveWork | None = None
        self._live_is_running = False

    async def run(self) -> None:
        session = self._session
        try:
            while self._agenda and not session.stop_reason:
                await self._run_item(self._agenda.popleft())
        except asyncio.CancelledError:
            session.stop("Interrupted.")
            raise
        except Exception as error:
            cause = str(error) if isinstance(error, FlipwatchError) else f"The runner failed: {error!r}"
            session.stop(Secrets().clean_text(cause))
            raise

    async def _run_item(self, item: _Item) -> None:
        stages = {
            "live": self._run_live,
            "control": self._run_control,
            "rejudge": self._run_rejudge,
            "fork": self._run_forks,
        }
        self._session.giving_way = False
        try:
            await stages[item.task](item)
        except FlipwatchError as error:
            if item.task == "fork":
                self._session.progress.fork_reason = str(error)
            # A viewer's request must not end a paid run.
            if not item.by_viewer or self._session.writer.failure:
                raise
            if item.task != "fork":
                self._session.note(str(error))

    def _on_request(self, request: Request) -> None:
        session, action, case = self._session, request.action, request.case
        if action == "control" or action == "rejudge" or action == "fork":
            self._agenda.appendleft(_Item(action, request.count, True, fork=request.fork))
            session.giving_way = self._live_is_running
        elif action == "runs" and self._live and self._live_is_running:
            try:
                _extend(self._live, session.progress.runs_of(case) + request.count, case)
            except FlipwatchError as error:
                session.note(str(error))
        elif action == "runs":
            promised = (
                item.repeat or 0 for item in self._agenda if item.task == "live" and item.case == case
            )
            runs = max(session.progress.runs_of(case), *promised, 0) + request.count
            self._agenda.append(_Item("live", runs, True, case))

    async def _run_live(self, item: _Item) -> None:
        session, progress, runs = self._session, self._session.progress, item.repeat
        if (regrading := session.design.regraded) and not regrading.finished:
            await self._run_regrade(Path(regrading.file), item)
            return
        if runs and runs < progress.runs:
            raise FlipwatchError(f"--repeat is the total, and this experiment has {progress.runs} runs")
        live = self._live = self._live or await self._set_up_live()
        if runs:
            _extend(live, runs, item.case)
        progress.status, progress.reason, progress.ended_early = "running", "", False
        self._live_is_running = True
        try:
            await session.drive("live", live)
        finally:
            self._live_is_running = False
        if session.giving_way and not session.stop_reason:
            self._agenda.append(_Item("live"))
        else:
            live.conclude()
            await self._advise_on_sharing()

    async def _advise_on_sharing(self) -> None:
        session, prepared = self._session, self._opened.prepared
        if prepared and len(session.design.arms) > 1 and not self._opened.config.aa:
            await session.committed()
            for opening in ADVICE_OPENINGS:
                session.retract(opening)
            spend, volatile = session.budget.meter.spend, prepared.suite.settings.volatile
            if advice := sharing_advice(session.experiment, spend, volatile):
                session.note(advice)

    async def _run_regrade(self, file: Path, item: _Item) -> None:
        session, opened = self._session, self._opened
        if item.repeat:
            raise FlipwatchError("Runs can be added once the regrading has ended.")
        beside = session.experiment.path.with_name(file.name)  # their folder may have moved
        with ExperimentFile(beside if beside.exists() and not file.exists() else file) as original:
            prepared, opened.prepared = opened.prepared, None  # it is not ready for live trials
            if not prepared:
                suite = suite_to_regrade(original, opened.config)
                prepared = await prepare_to_regrade(suite, opened.meter, self._cleanup)
            work = RegradeWork(session, original, prepared.suite, prepared.executor)
            session.progress.status, session.progress.reason = "running", ""
            await session.drive("live", work)
            await work.conclude()

    async def _set_up_live(self) -> LiveWork:
        opened, errors = self._opened, self._job.errors
        if opened.config.command:
            from flipwatch.core.runner.repeats import Repeats

            children = Children(Path(opened.config.folder))
            self._cleanup.push_async_callback(children.close)
            return Repeats(self._session, opened.config, children, children.scratch, errors=errors)
        prepared = opened.prepared = opened.prepared or await self._resume_suite()
        return Live(self._session, prepared.suite, prepared.executor, prepared.warm, errors=errors)

    async def _resume_suite(self) -> PreparedSuite:
        session, opened = self._session, self._opened
        suite, accepted = run_configs.suite_to_resume(
            session.experiment, opened.config, accept_code_change=self._job.accept_code_change
        )
        prepared = await prepare_suite(suite, opened.config, opened.meter, self._cleanup)
        if accepted:
            session.note(f"After {len(session.experiment.results.trials):,} trials, {listed(accepted)}.")
        opened.config = run_configs.describe(opened.config, suite)
        session.writer.set("recipe", run_configs.without_secrets(opened.config))
        cases = [structs.replace(case) for case in session.design.cases]
        set_case_digests(cases, suite)  # checks with no verdict yet may have been corrected
        if (session.experiment.results.trials["outcome"] > Outcome.ERROR).any():
            for case, before in zip(cases, session.design.cases, strict=True):
                if case.digest != before.digest:  # two versions grade it, so it compares with neither
                    case.digest = f"mixed {before.digest.removeprefix('mixed ')}"
        session.update_design(spending_cap=suite.settings.spending_cap, cases=cases)
        return prepared

    async def _suite_as_it_ran(self) -> Suite:
        """Return the suite as it ran, once every trial so far can be read back."""
        opened = self._opened
        await self._session.committed()
        opened.experiment.refresh()
        return (
            opened.prepared.suite
            if opened.prepared
            else run_configs.suite_to_replay(opened.experiment, opened.config)
        )

    async def _run_control(self, _item: _Item) -> None:
        session, opened, suite = self._session, self._opened, await self._suite_as_it_ran()
        kept, opened.kept_fixtures = opened.kept_fixtures, None
        to_replay = kept or recordings.from_experiment(session.experiment, replayable_arms(suite))
        async with aclosing(executor_for(suite, opened.config, opened.meter, offline=True)) as executor:
            await executor.prepare()
            await session.drive("control", Control(session, suite, executor, to_replay, self._job.latencies))

    async def _run_rejudge(self, item: _Item) -> None:
        suite = await self._suite_as_it_ran()
        async with aclosing(Harness(suite, self._opened.meter)) as harness:
            rejudge = Rejudge(self._session, suite, harness, item.repeat or DEFAULT_TIMES)
            await harness.prepare(only_kind="judge")
            await self._session.drive("rejudge", rejudge)

    async def _run_forks(self, item: _Item) -> None:
        from flipwatch.core.runner.forks import ForkWork

        session, opened = self._session, self._opened
        session.progress.fork_reason = ""
        await session.committed()
        opened.experiment.refresh()
        suite, changed = run_configs.suite_to_fork(opened.experiment, opened.config)
        assert item.fork
        async with aclosing(executor_for(suite, opened.config, opened.meter)) as executor:
            work = ForkWork(session, suite, executor, item.fork, changed)
            await executor.prepare()
            session.budget.check()
            await session.drive("fork", work)
            session.progress.fork_reason = session.stop_reason


def _extend(live: LiveWork, runs: int, case: int | None) -> None:
    if case is None:
        live.extend(runs)
    elif isinstance(live, Live):
        live.extend_case(case, runs)
    else:
        raise FlipwatchError("Only a suite's case can be given runs of its own.")
