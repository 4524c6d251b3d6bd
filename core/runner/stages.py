"""Working through what a job, and then any viewer, asks for: live trials, a control, a rejudging."""

import asyncio
import tempfile
from collections import deque
from collections.abc import Callable
from contextlib import AsyncExitStack, aclosing
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from flipwatch.core.errors import FlipwatchError
from flipwatch.core.harness.trial import Harness
from flipwatch.core.processes.child import Children
from flipwatch.core.runner import recordings, run_configs
from flipwatch.core.runner.budget import Budget
from flipwatch.core.runner.control import Control, replayable_arms
from flipwatch.core.runner.events import Event
from flipwatch.core.runner.job import Job, Task
from flipwatch.core.runner.live import Live
from flipwatch.core.runner.opening import Opened, Ready, executor_for, get_ready
from flipwatch.core.runner.rejudge import DEFAULT_TIMES, Rejudge
from flipwatch.core.runner.session import LiveWork, Session
from flipwatch.core.secrets import Secrets
from flipwatch.core.suite.model import Suite
from flipwatch.core.wording import listed


class _Item(NamedTuple):
    task: Task
    repeat: int | None = None
    by_viewer: bool = False


class Stages:
    def __init__(self, job: Job, opened: Opened, emit: Callable[[Event], None], cleanup: AsyncExitStack):
        self._job, self._opened, self._cleanup = job, opened, cleanup
        self._session = Session(opened.experiment, opened.writer, emit, self._on_request, opened.last_request)
        cleanup.callback(self._session.sign_off)
        self._budget = Budget(self._session)
        self._agenda = deque([_Item("control")] * bool(opened.kept_fixtures) + [_Item(job.task, job.repeat)])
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
        stages = {"live": self._run_live, "control": self._run_control, "rejudge": self._run_rejudge}
        self._session.giving_way = False
        try:
            await stages[item.task](item.repeat)
        except FlipwatchError as error:
            if not item.by_viewer or self._session.writer.failure:
                raise
            self._session.note(str(error))  # a viewer's request must not end a paid run

    def _on_request(self, action: str, count: int) -> None:
        session = self._session
        if action in ("control", "rejudge"):
            self._agenda.appendleft(_Item("control" if action == "control" else "rejudge", count, True))
            session.giving_way = self._live_is_running
        elif action == "runs" and self._live and self._live_is_running:
            try:
                self._live.extend(session.progress.runs + count)
            except FlipwatchError as error:
                session.note(str(error))
        elif action == "runs":
            promised = (item.repeat or 0 for item in self._agenda if item.task == "live")
            self._agenda.append(_Item("live", max(session.progress.runs, *promised, 0) + count, True))

    async def _run_live(self, runs: int | None) -> None:
        session, progress = self._session, self._session.progress
        if runs and runs < progress.runs:
            raise FlipwatchError(f"--repeat is the total, and this experiment has {progress.runs} runs")
        live = self._live = self._live or await self._set_up_live()
        if runs:
            live.extend(runs)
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

    async def _set_up_live(self) -> LiveWork:
        opened, errors = self._opened, self._job.errors
        if opened.config.command:
            from flipwatch.core.runner.repeats import Repeats

            children = Children(Path(opened.config.folder))
            self._cleanup.push_async_callback(children.close)
            scratch = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="flipwatch-")))
            return Repeats(self._session, opened.config, children, scratch, errors=errors)
        ready = opened.ready = opened.ready or await self._take_up_suite()
        return Live(self._session, ready.suite, ready.executor, ready.warm, self._budget, errors=errors)

    async def _take_up_suite(self) -> Ready:
        session, opened = self._session, self._opened
        suite, accepted = run_configs.suite_to_resume(
            session.experiment, opened.config, accept_code_change=self._job.accept_code_change
        )
        ready = await get_ready(suite, opened.config, self._cleanup)
        if accepted:
            session.note(f"After {len(session.experiment.results.trials):,} trials, {listed(accepted)}.")
        opened.config = run_configs.describe(opened.config, suite)
        session.writer.set("recipe", run_configs.without_secrets(opened.config))
        if suite.settings.spending_cap != session.design.spending_cap:
            session.design = structs.replace(session.design, spending_cap=suite.settings.spending_cap)
            session.writer.set_design(session.design)
        return ready

    async def _frozen_suite(self) -> Suite:
        """The suite as it ran, once every trial so far can be read back."""
        opened = self._opened
        await self._session.committed()
        opened.experiment.refresh()
        return (
            opened.ready.suite
            if opened.ready
            else run_configs.suite_to_replay(opened.experiment, opened.config)
        )

    async def _run_control(self, _count: int | None) -> None:
        session, opened, suite = self._session, self._opened, await self._frozen_suite()
        kept, opened.kept_fixtures = opened.kept_fixtures, None
        to_replay = kept or recordings.from_experiment(session.experiment, replayable_arms(suite))
        async with aclosing(executor_for(suite, opened.config, offline=True)) as executor:
            await executor.prepare()
            await session.drive("control", Control(session, suite, executor, to_replay, self._job.latencies))

    async def _run_rejudge(self, times: int | None) -> None:
        suite = await self._frozen_suite()
        async with aclosing(Harness(suite)) as harness:
            rejudge = Rejudge(self._session, suite, harness, self._budget, times or DEFAULT_TIMES)
            await harness.prepare(only_kind="judge")
            await self._session.drive("rejudge", rejudge)
