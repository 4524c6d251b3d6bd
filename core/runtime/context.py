"""One trial while it runs: its case, its clock and what it has gathered so far."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any

from flipwatch.core.model.case import Case
from flipwatch.core.model.records import ErrorKind
from flipwatch.core.model.trace import Attempt
from flipwatch.core.model.trial_error import TrialError
from flipwatch.core.runtime.call_log import CallLog
from flipwatch.core.runtime.fixtures import TrialFixtures
from flipwatch.core.runtime.services import Services
from flipwatch.core.runtime.unanswered import UnansweredCalls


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
    def __init__(self, services: Services, arm: str, case: Case, run: int, fixtures: TrialFixtures) -> None:
        self.services = services
        self.arm, self.case, self.run = arm, case, run
        self.fixtures = fixtures
        self.call_log = CallLog(services)  # the arm's calls, and later the checks'
        self.attempts: list[Attempt] = []
        self.log = ""
        self.workspace: Path | None = None  # the trial's own folder, if its arm has one
        self.capped = False  # the spending cap refused it a call, so it must run again
        self.unanswered = UnansweredCalls()
        self.queued = _Stopwatch()
        self.calling = _Stopwatch()
        self.cleanup = AsyncExitStack()
        self._timeout: asyncio.Timeout | None = None
        self._seconds_left = 0.0

    def environment(self) -> dict[str, str]:
        return {
            "FLIPWATCH_ARM": self.arm,
            "FLIPWATCH_CASE": self.case.id,
            "FLIPWATCH_RUN": str(self.run),
            "FLIPWATCH_SUITE_FOLDER": str(self.services.settings.folder),
        } | ({"FLIPWATCH_WORKSPACE": str(self.workspace)} if self.workspace else {})

    def info(self) -> dict[str, Any]:
        """The fields of `TrialInfo`."""
        return {"arm": self.arm, "case": self.case.id, "run": self.run, "variables": self.case.variables}

    @asynccontextmanager
    async def deadline(self) -> AsyncIterator[None]:
        seconds = self.services.settings.timeout
        try:
            async with asyncio.timeout(seconds) as self._timeout:
                yield
        except TimeoutError:
            raise TrialError(ErrorKind.TIMEOUT, f"no answer within {seconds:g} s") from None
        finally:
            self._timeout = None

    async def admit_call(self) -> None:
        """Ask before each live call. At the spending cap, end the trial and raise."""
        if not await self.services.meter.admit():
            self.capped = True
            if self._timeout and not self._timeout.expired():
                self._timeout.reschedule(0)  # an agent may catch the error and try for ever
            raise TrialError(ErrorKind.QUOTA, "the spending cap is reached")

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Time spent here is the queue's: the deadline stands still."""
        now = asyncio.get_running_loop().time
        timeout = self._timeout
        if timeout and not timeout.expired() and (when := timeout.when()) is not None:
            self._seconds_left = when - now()
            timeout.reschedule(None)
        try:
            with self.queued:
                yield
        finally:
            if timeout and timeout is self._timeout and not self.queued.depth and not timeout.expired():
                timeout.reschedule(now() + self._seconds_left)
