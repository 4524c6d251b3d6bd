"""One trial while it runs: its case, its clock and what it has gathered so far."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any

from flipwatch.core.model.case import Case
from flipwatch.core.model.records import ErrorKind
from flipwatch.core.model.trace import Attempt
from flipwatch.core.model.trial_error import TrialError
from flipwatch.core.providers.wire import is_stream
from flipwatch.core.runtime.call_log import CallLog
from flipwatch.core.runtime.clock import PauseClock
from flipwatch.core.runtime.fixtures import TrialFixtures
from flipwatch.core.runtime.services import Services
from flipwatch.core.runtime.unanswered import UnansweredCalls
from flipwatch.core.runtime.workspace import Workspace, WorkspaceSource, workspace_name, workspace_source


class _Stopwatch:
    """The time for which at least one of several overlapping things was going on."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self.depth = 0
        self._since = 0.0

    def __enter__(self) -> None:
        if not self.depth:
            self._since = time.monotonic()
        self.depth += 1

    def __exit__(self, *_: object) -> None:
        self.depth -= 1
        if not self.depth:
            self.seconds += time.monotonic() - self._since


class TrialContext:
    """What an arm and the checks are given for one trial, and where they leave what they gather."""

    def __init__(self, services: Services, arm: str, case: Case, run: int, fixtures: TrialFixtures) -> None:
        self.services = services
        self.arm, self.case, self.run = arm, case, run
        self.fixtures = fixtures
        self.call_log = CallLog(services, metered=fixtures.arm_is_live)  # the arm's calls, later the checks'
        self.attempts: list[Attempt] = []
        self.log = ""
        self.workspace: Path | None = None  # the trial's own folder, if its arm has one
        self.workspace_source: WorkspaceSource | None = None  # what that was copied from
        self.notes: list[str] = []  # for the experiment as a whole
        self.capped = False  # the spending cap refused it a call, so it must run again
        self.unanswered = UnansweredCalls()
        self.queued = _Stopwatch()
        self.calling = _Stopwatch()
        self.cleanup = AsyncExitStack()
        self.clock = services.resource(PauseClock, PauseClock)
        self._timeout: asyncio.Timeout | None = None
        self._alarm: asyncio.TimerHandle | None = None  # not set while the trial waits in a queue
        self._paused = 0.0  # the clock's pauses when the alarm was set
        self._seconds_left = 0.0

    def environment(self) -> dict[str, str]:
        return {
            "FLIPWATCH_ARM": self.arm,
            "FLIPWATCH_CASE": self.case.id,
            "FLIPWATCH_RUN": str(self.run),
            "FLIPWATCH_SUITE_FOLDER": str(self.services.settings.folder),
        } | ({"FLIPWATCH_WORKSPACE": str(self.workspace)} if self.workspace else {})

    def info(self) -> dict[str, Any]:
        """Return the fields of `TrialInfo`."""
        return {"arm": self.arm, "case": self.case.id, "run": self.run, "variables": self.case.variables}

    @asynccontextmanager
    async def open_workspace(self, setting: str | bool) -> AsyncIterator[Workspace]:
        """Give the trial a copy of this folder, or with True an empty one."""
        source = self.workspace_source = workspace_source(self.services, setting)
        await source.prepare()
        name = workspace_name(self.services.settings.folder, self.arm, self.case.id, self.run)
        replay = self.fixtures.replay
        # Forks of one trial run side by side, at other paths, unless a replayed response may hold the path.
        wait = not (replay and replay.mode == "fork") or any(
            name in each.body or is_stream(each.content_type) for each in replay.fixtures
        )
        async with source.copy(name, wait=wait) as workspace:
            self.workspace = workspace.path
            try:
                yield workspace
            finally:
                self.workspace = None

    def in_workspace(self, path: str) -> str:
        """Return an absolute path relative to the workspace, or "" if it lies outside."""
        inside = self.workspace and Path(os.path.normpath(path)).is_relative_to(self.workspace)
        return os.path.relpath(path, self.workspace) if inside else ""

    @asynccontextmanager
    async def deadline(self) -> AsyncIterator[None]:
        """Raise a TrialError after the suite's `timeout`. Queues and pauses of this process do not count."""
        self._seconds_left = seconds = self.services.settings.timeout
        try:
            async with asyncio.timeout(None) as self._timeout:
                self._start_alarm()
                yield
        except TimeoutError:
            raise TrialError(ErrorKind.TIMEOUT, f"no answer within {seconds:g} s") from None
        finally:
            self._stop_alarm()
            self._timeout = None

    def advance_clock(self, seconds: float) -> None:
        """Count time against the deadline that did not really pass: that of a shared call."""
        self._stop_alarm()
        self._seconds_left -= seconds
        self._start_alarm()

    async def admit_call(self) -> None:
        """Ask before each live call. At the spending cap, end the trial and raise."""
        if not await self.services.meter.admit():
            self.capped = True
            self._expire()  # an agent may catch the error and try for ever
            raise TrialError(ErrorKind.QUOTA, "the spending cap is reached")

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Time spent here is the queue's: the deadline stands still."""
        self._stop_alarm()
        try:
            with self.queued:
                yield
        finally:
            self._start_alarm()

    def _start_alarm(self) -> None:
        if self._timeout and not (self._alarm or self.queued.depth):
            self._paused = self.clock.paused()
            self._alarm = asyncio.get_running_loop().call_later(self._seconds_left, self._ring)

    def _stop_alarm(self) -> None:
        if self._alarm:
            paused = self.clock.paused() - self._paused
            self._seconds_left = self._alarm.when() - asyncio.get_running_loop().time() + paused
            self._alarm.cancel()
            self._alarm = None

    def _ring(self) -> None:
        self._stop_alarm()
        if self._seconds_left > 0:
            self._start_alarm()
        else:
            self._expire()

    def _expire(self) -> None:
        if self._timeout and not self._timeout.expired():
            self._timeout.reschedule(0)
