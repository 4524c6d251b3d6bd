"""Repeating a command with no suite: each test that it reports is a case, or else the command itself is."""

import asyncio
import os
import re
import shlex
import time
from collections.abc import Coroutine
from math import nan
from pathlib import Path
from typing import Any

from msgspec import structs

from flipwatch.core.errors import FlipwatchError
from flipwatch.core.harness.executor import TrialResult
from flipwatch.core.harness.trial import safe_trace
from flipwatch.core.model.records import ErrorKind, Outcome, Stage, Trial
from flipwatch.core.model.results import ArmInfo, CaseInfo, Design, Trials
from flipwatch.core.model.trace import CheckResult, Trace
from flipwatch.core.model.trial_error import TrialError
from flipwatch.core.processes.child import Children, find_program
from flipwatch.core.readers.junit import TestRun
from flipwatch.core.runner.junit_files import stamps, tests_in
from flipwatch.core.runner.run_configs import without_secrets
from flipwatch.core.runner.session import Session
from flipwatch.core.secrets import REDACTED, Secrets
from flipwatch.core.store.run_config import RunConfig

DEFAULT_TIMEOUT = 3600.0
_PLACEHOLDER = "{junit}"
_WHOLE_COMMAND = CaseInfo("exit status")  # the one case, until a test is reported
_UNEXPLAINED = "exit status with no failed test"
_PYTEST = re.compile(r"(?<![\w.-])pytest(?![\w./-])")
_SHARED_REPORT = (
    "Runs that overlap cannot share one report file. Have the command write it to {junit} or "
    "$FLIPWATCH_JUNIT, or resume with --concurrency 1."
)


def command_design(config: RunConfig, runs: int) -> Design:
    if not find_program(config.command[0], Path(config.folder)):
        raise FlipwatchError(f"{config.command[0]!r} was not found, or is not executable")
    name = shlex.join(without_secrets(config).command)
    arm = ArmInfo(Path(config.command[0]).name, "command")
    return Design(name[:80], [arm], [_WHOLE_COMMAND], runs, origin="command", created=time.time())


class Repeats:
    def __init__(
        self, session: Session, config: RunConfig, children: Children, scratch: Path, *, errors: bool
    ):
        self._session, self._config, self._children, self._scratch = session, config, children, scratch
        if any(REDACTED in word for word in config.command):
            raise FlipwatchError("The command held a key, which was not stored, so it cannot be run again.")
        if not Path(config.folder).is_dir():
            raise FlipwatchError(f"{config.folder}: the command ran in this folder, which is gone")
        self._secrets = Secrets()
        self._secrets.add_from_command(config.command)
        self._secrets.add_from_dotenv(Path(config.folder))
        trials = session.experiment.results.trials
        again = set(trials["run"][trials["outcome"] == Outcome.ERROR].tolist()) if errors else set()
        self._started = set(trials["run"].tolist()) - again
        self._earlier = trials if self._has_tests else Trials()
        # Runs whose story stands in for the tests that they did not report.
        self._cut_short: dict[int, tuple[ErrorKind, Trace]] = {}
        if not self._has_tests:
            for run in trials["run"].tolist():
                self._cut_short[run] = ErrorKind.CRASH, session.experiment.trace(0, 0, run) or Trace()
        self._next_run = 1
        self.concurrency = config.concurrency or 1
        self.done = len(self._started)

    @property
    def total(self) -> int:
        return self._session.progress.runs

    @property
    def _has_tests(self) -> bool:
        return self._session.design.cases != [_WHOLE_COMMAND]

    def extend(self, runs: int) -> None:
        self._session.progress.runs = runs

    def backoff_seconds(self) -> float:
        return 0.0

    def next(self) -> Coroutine[Any, Any, None] | None:
        while self._next_run in self._started:
            self._next_run += 1
        if self._next_run > self.total:
            return None
        self._started.add(self._next_run)
        return self._repeat(self._next_run)

    def conclude(self) -> None:
        if self.done >= self.total:
            self._session.progress.status = "complete"

    async def _repeat(self, run: int) -> None:
        config, report = self._config, self._scratch / f"{run}.xml"
        search = Path(config.folder), config.command, config.junit
        cells = {(0, case, run) for case in range(len(self._session.design.cases))}
        self._session.in_flight |= cells
        try:
            before, started = await asyncio.to_thread(stamps, *search), time.monotonic()
            ending, trace = await self._execute(run, report)
            seconds = time.monotonic() - started
            files = [report]
            if not report.exists():
                after = await asyncio.to_thread(stamps, *search)
                files = [path for path, stamp in after.items() if before.get(path) != stamp]
            tests, problems = await asyncio.to_thread(tests_in, files)
        finally:
            self._session.in_flight -= cells
        if tests and files != [report] and self.concurrency > 1:
            self._session.stop(_SHARED_REPORT, 0)
            return
        words = " ".join(config.command)
        expected = (
            self._has_tests
            or report.exists()
            or config.junit
            or _PYTEST.search(words)
            or _PLACEHOLDER in words
        )
        report.unlink(missing_ok=True)
        with self._session.writer.together():
            if tests or expected or isinstance(ending, TrialError):
                self._save_tests(run, tests, ending, trace, problems)
            else:
                self._save_exit_status(run, ending, trace, seconds)
        self.done += 1

    async def _execute(self, run: int, report: Path) -> tuple[int | TrialError, Trace]:
        command = [word.replace(_PLACEHOLDER, str(report)) for word in self._config.command]
        options = f"{os.environ.get('PYTEST_ADDOPTS', '')} --junitxml={shlex.quote(str(report))}"
        environment = {"FLIPWATCH_RUN": str(run), "FLIPWATCH_JUNIT": str(report), "PYTEST_ADDOPTS": options}
        limit = self._config.timeout or DEFAULT_TIMEOUT
        trace = Trace(shlex.join(self._config.command))
        try:
            child = await self._children.start(command, environment, chatty=True)
        except TrialError as error:
            return error, trace
        try:
            child.send(b"", last=True)
            status = await asyncio.wait_for(child.finish(), limit)
            return (child.crash() if status < 0 else status), trace
        except TimeoutError:
            return TrialError(ErrorKind.TIMEOUT, f"the command did not finish within {limit:g} s"), trace
        finally:
            trace.log = child.take_log()
            await child.end()

    def _save_exit_status(self, run: int, status: int, trace: Trace, seconds: float) -> None:
        trace = safe_trace(trace, self._secrets)
        self._cut_short[run] = ErrorKind.CRASH, trace
        outcome = Outcome.SEV3 if status else Outcome.PASS
        self._save(Trial(0, 0, run, outcome, seconds=seconds), _status_trace(trace, status))

    def _save_tests(
        self, run: int, tests: dict[str, TestRun], ending: int | TrialError, trace: Trace, problems: list[str]
    ) -> None:
        self._cut_short.pop(run, None)
        tests = {self._secrets.clean_text(name): test for name, test in tests.items()}
        if tests and ending == 1 and all(test.outcome == Outcome.PASS for test in tests.values()):
            # Something failed that the report does not show, so the run must not read as all passing.
            tests[_UNEXPLAINED] = TestRun(
                _UNEXPLAINED, _UNEXPLAINED, Outcome.SEV3, nan, _status_trace(trace, 1)
            )
        self._learn_cases(tests)
        # Status 1 means that tests failed; a test that is absent then was skipped.
        if not tests or ending not in (0, 1):
            how = (
                ending.message
                if isinstance(ending, TrialError)
                else f"the command exited with status {ending}"
            )
            trace.error = "; ".join([f"{how} before reporting this test", *problems])
            kind = ending.kind if isinstance(ending, TrialError) else ErrorKind.CRASH
            self._cut_short[run] = kind, safe_trace(trace, self._secrets)
        for place, case in enumerate(self._session.design.cases):
            if test := tests.get(case.id):
                self._save(Trial(0, place, run, test.outcome, test.error, seconds=test.seconds), test.trace)
            elif run in self._cut_short and case.id != _UNEXPLAINED:
                self._save_error(place, run)

    def _learn_cases(self, tests: dict[str, TestRun]) -> None:
        session = self._session
        known = session.design.cases if self._has_tests else []
        ids = {case.id for case in known}
        new = [
            CaseInfo(name, self._secrets.clean_text(test.family))
            for name, test in tests.items()
            if name not in ids
        ]
        if not new:
            return
        if not known:  # so far it was judged by its exit status; those were runs that died before reporting
            session.writer.clear(Stage.LIVE)
        session.design = structs.replace(session.design, cases=known + new)
        session.writer.set_design(session.design)
        for run in self._cut_short:
            for place in range(len(known), len(known) + len(new)):
                self._save_error(place, run)

    def _save_error(self, case: int, run: int) -> None:
        kind, trace = self._cut_short[run]
        trace.error = trace.error or "the command ended before reporting this test"
        self._save(Trial(0, case, run, Outcome.ERROR, kind), trace)

    def _save(self, trial: Trial, trace: Trace) -> None:
        if (earlier := self._earlier.find(0, trial.case, trial.run)) and earlier.outcome != Outcome.ERROR:
            return  # a run that is made again for its errors keeps the verdicts that it had
        self._session.save(Stage.LIVE, TrialResult(trial, safe_trace(trace, self._secrets)), again=True)


def _status_trace(trace: Trace, status: int) -> Trace:
    check = CheckResult("exit status", "fail" if status else "pass", reason=f"it was {status}")
    return Trace(trace.input, output=trace.log, checks=[check])
