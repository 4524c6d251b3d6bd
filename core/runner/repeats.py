"""Repeating a command with no suite: each test that it reports is a case, or else the command itself is."""

import asyncio
import re
import shlex
import time
from collections import defaultdict
from collections.abc import Coroutine
from dataclasses import dataclass, field
from math import nan
from pathlib import Path
from typing import Any

from msgspec import structs

from flipwatch.core.errors import FlipwatchError
from flipwatch.core.harness.accounting import safe_trace
from flipwatch.core.harness.executor import TrialResult
from flipwatch.core.model.records import ErrorKind, Outcome, Stage, Trial
from flipwatch.core.model.results import ArmInfo, CaseInfo, Design, Trials
from flipwatch.core.model.trace import CheckResult, Trace
from flipwatch.core.model.trial_error import TrialError
from flipwatch.core.processes.child import Children, find_program
from flipwatch.core.readers.reported_tests import ReportedTest
from flipwatch.core.runner.pytest_events import PytestEvents, install_plugin, plugin_environment
from flipwatch.core.runner.report_files import Stamps, junit_tests, stamps, tool_tests
from flipwatch.core.runner.run_configs import without_secrets
from flipwatch.core.runner.session import Session
from flipwatch.core.secrets import REDACTED, Secrets
from flipwatch.core.store.run_config import RunConfig

DEFAULT_TIMEOUT = 3600.0
_POLL_SECONDS = 0.2
_PLACEHOLDER = "{junit}"
_WHOLE_COMMAND = CaseInfo("exit status")  # the one case, until a test is reported
_UNEXPLAINED = "exit status with no failed test"
_PYTEST = re.compile(r"(?<![\w.-])pytest(?![\w./-])")
_SHARED_REPORT = (
    "Runs that overlap cannot share one report file. Have the command write it to {junit} or "
    "$FLIPWATCH_JUNIT, or resume with --concurrency 1."
)
_ONLY_STATUS = (
    "Only the command's exit status was read, because it reported no tests or results. If it saves results "
    "elsewhere, name them with --junit PATTERN, or open them with `flipwatch report`."
)


def command_design(config: RunConfig, runs: int) -> Design:
    if not find_program(config.command[0], Path(config.folder)):
        raise FlipwatchError(f"{config.command[0]!r} was not found, or is not executable")
    name = shlex.join(without_secrets(config).command)
    arm = ArmInfo(Path(config.command[0]).name, "command")
    return Design(name[:80], [arm], [_WHOLE_COMMAND], runs, origin="command", created=time.time())


@dataclass
class _Run:
    """One run of the command, while it is under way."""

    number: int
    report: Path  # where it is requested to write JUnit XML
    pytest: PytestEvents
    trace: Trace
    tests: dict[str, ReportedTest] = field(default_factory=dict)  # the try that counts, by case
    problems: list[str] = field(default_factory=list)  # why reports were unreadable
    wrote_results: bool = False  # in an eval tool's format, readable or not


class Repeats:
    """The work of running a command again and again. With `errors`, runs that had any are made again."""

    def __init__(
        self, session: Session, config: RunConfig, children: Children, scratch: Path, *, errors: bool
    ) -> None:
        if any(REDACTED in word for word in config.command):
            raise FlipwatchError("The command held a key, which was not stored, so it cannot be run again.")
        if not Path(config.folder).is_dir():
            raise FlipwatchError(f"{config.folder}: the command ran in this folder, which is gone")
        self._session, self._config, self._children = session, config, children
        self._scratch = scratch
        install_plugin(self._scratch / "plugin")
        self._secrets = Secrets()
        self._secrets.add_from_command(config.command)
        self._secrets.add_from_dotenv(Path(config.folder))
        self._grid = _TestGrid(session, self._secrets)
        trials = session.experiment.results.trials
        again = set(trials["run"][trials["outcome"] == Outcome.ERROR].tolist()) if errors else set()
        self._started = set(trials["run"].tolist()) - again - set(session.progress.open_runs)
        self._next_run = 1
        self.concurrency = config.concurrency or 1
        self.done = len(self._started)

    @property
    def total(self) -> int:
        return self._session.progress.runs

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

    async def _repeat(self, number: int) -> None:
        session, config = self._session, self._config
        events = PytestEvents(self._scratch / f"{number}.events")
        run = _Run(number, self._scratch / f"{number}.xml", events, Trace(shlex.join(config.command)))
        cells = {(0, case, number) for case in range(len(session.design.cases))}
        session.in_flight |= cells
        try:
            before, started = await asyncio.to_thread(self._stamps), time.monotonic()
            ending = await self._execute(run)
            seconds = time.monotonic() - started
            self._save_live(run)
            tests, from_own_report = await asyncio.to_thread(self._read_reports, run, before)
        finally:
            session.in_flight -= cells
        if tests and not from_own_report and self.concurrency > 1:
            session.stop(_SHARED_REPORT, 0)
            return
        with session.writer.together():
            self._save_tries(run, [*events.unfinished(), *tests])
            if isinstance(ending, TrialError) or self._expects_tests(run):
                self._close(run, ending)
            else:
                self._grid.save_exit_status(number, ending, run.trace, seconds)
            self._mark_open(number, False)
        for path in (run.report, events.path):
            path.unlink(missing_ok=True)
        self.done += 1

    async def _execute(self, run: _Run) -> int | TrialError:
        """Return the command's exit status, or why it has none."""
        command = [word.replace(_PLACEHOLDER, str(run.report)) for word in self._config.command]
        environment = plugin_environment(self._scratch / "plugin", run.pytest.path, " ".join(command))
        environment["PYTEST_ADDOPTS"] += (
            f" --junitxml={shlex.quote(str(run.report))}"  # if the plugin is lost
        )
        environment |= {"FLIPWATCH_RUN": str(run.number), "FLIPWATCH_JUNIT": str(run.report)}
        environment["JEST_JUNIT_ADD_FILE_ATTRIBUTE"] = "true"
        limit = self._config.timeout or DEFAULT_TIMEOUT
        try:
            child = await self._children.start(command, environment, chatty=True)
        except TrialError as error:
            return error
        finishing = asyncio.ensure_future(child.finish())
        try:
            child.send(b"", last=True)
            async with asyncio.timeout(limit):
                while not (await asyncio.wait([finishing], timeout=_POLL_SECONDS))[0]:
                    self._save_live(run)
            return child.crash() if finishing.result() < 0 else finishing.result()
        except TimeoutError:
            return TrialError(ErrorKind.TIMEOUT, f"the command did not finish within {limit:g} s")
        finally:
            finishing.cancel()
            run.trace.log = child.take_log()
            await child.end()

    def _stamps(self) -> Stamps:
        return stamps(Path(self._config.folder), self._config.command, self._config.junit)

    def _read_reports(self, run: _Run, before: Stamps) -> tuple[list[ReportedTest], bool]:
        """Return the tries that the plugin did not report, and whether the run's own report had them all."""
        own, run.problems = junit_tests([run.report] if run.report.exists() else [])
        others: list[ReportedTest] = []
        if run.pytest.started or not run.report.exists():  # a script may run other tests beside pytest
            files = sorted(Path(file) for file, stamp in self._stamps().items() if before.get(file) != stamp)
            others, problems = junit_tests(files)
            if not (others or run.pytest.started):
                others, unreadable = tool_tests(files)
                run.wrote_results = bool(others or unreadable)
                problems += unreadable
            run.problems += problems
        tests = [test for test in own + others if test.case not in run.pytest.seen]
        return tests, all(test.case in run.pytest.seen for test in others)

    def _expects_tests(self, run: _Run) -> bool:
        words = " ".join(self._config.command)
        requested = self._config.junit or _PYTEST.search(words) or _PLACEHOLDER in words
        began = run.tests or run.pytest.started or run.report.exists() or run.wrote_results
        return bool(self._grid.has_tests or requested or began)

    def _save_live(self, run: _Run) -> None:
        if tries := run.pytest.new_tries():
            with self._session.writer.together():
                self._save_tries(run, tries)
                self._mark_open(run.number, True)

    def _save_tries(self, run: _Run, tries: list[ReportedTest]) -> None:
        """A test's first verdict counts, so a rerun never hides the failure before it."""
        counting = {}
        for test in tries:
            test.case = self._secrets.clean_text(test.case)
            earlier = run.tests.get(test.case)
            if earlier is None or earlier.outcome == Outcome.ERROR != test.outcome:
                run.tests[test.case] = counting[test.case] = test
        self._grid.save_tests(run.number, list(counting.values()))

    def _close(self, run: _Run, ending: int | TrialError) -> None:
        """Account for whatever the run's tests do not show."""
        outcomes = {test.outcome for test in run.tests.values() if not test.expected_failure}
        # Status 1 means that tests failed; a test that is absent then was skipped.
        if not run.tests or ending not in (0, 1) or run.pytest.died:
            if isinstance(ending, int):
                ending = TrialError(ErrorKind.CRASH, f"the command exited with status {ending}")
            run.trace.error = "; ".join([f"{ending.message} before reporting this test", *run.problems])
            self._grid.save_cut_short(run.number, ending.kind, run.trace, {*run.tests, _UNEXPLAINED})
        elif ending == 1 and outcomes <= {Outcome.PASS}:
            # Something failed that the report does not show, so the run must not read as all passing.
            unexplained = ReportedTest(
                _UNEXPLAINED, _UNEXPLAINED, Outcome.SEV3, nan, _status_trace(run.trace, 1)
            )
            self._grid.save_tests(run.number, [unexplained])
        for problem in run.problems if run.wrote_results and not run.tests and run.number == 1 else ():
            self._session.note(self._secrets.clean_text(f"{problem}."))

    def _mark_open(self, number: int, is_open: bool) -> None:
        """A run that is interrupted has saved some of its tests, and must not pass for finished on resume."""
        progress = self._session.progress
        if is_open != (number in progress.open_runs):
            progress.open_runs = sorted({*progress.open_runs} ^ {number})
            self._session.writer.set_progress(progress)


class _TestGrid:
    """Saves a command's results, and adds a case for each test when it is first reported."""

    def __init__(self, session: Session, secrets: Secrets) -> None:
        self._session, self._secrets = session, secrets
        trials = session.experiment.results.trials
        cases = session.design.cases if self.has_tests else []
        self._places = {case.id: place for place, case in enumerate(cases)}
        self._earlier = trials if self.has_tests else Trials()
        self._earlier_runs = set(self._earlier["run"].tolist()) - set(session.progress.open_runs)
        passing = self._earlier["case"][self._earlier["outcome"] == Outcome.PASS]
        self._has_passed = {cases[place].id for place in set(passing.tolist())}
        self._expected_failures: dict[str, dict[int, ReportedTest]] = defaultdict(dict)  # by case and run
        # Runs whose error stands in for the tests that they did not report.
        self._cut_short: dict[int, tuple[ErrorKind, Trace]] = {}
        for run in () if self.has_tests else trials["run"].tolist():
            self._cut_short[run] = ErrorKind.CRASH, session.experiment.trace(0, 0, run) or Trace()

    @property
    def has_tests(self) -> bool:
        return self._session.design.cases != [_WHOLE_COMMAND]

    def save_exit_status(self, run: int, status: int, trace: Trace, seconds: float) -> None:
        self._session.note(_ONLY_STATUS)
        self._cut_short[run] = ErrorKind.CRASH, trace
        outcome = Outcome.SEV3 if status else Outcome.PASS
        self._save(Trial(0, 0, run, outcome, seconds=seconds), _status_trace(trace, status))

    def save_tests(self, run: int, tests: list[ReportedTest]) -> None:
        if tests:
            self._cut_short.pop(run, None)
        ready = [pair for test in tests for pair in self._ready(run, test)]
        self._add_cases([test for _, test in ready])
        for number, test in ready:
            trial = Trial(0, self._places[test.case], number, test.outcome, test.error, seconds=test.seconds)
            self._save(trial, test.trace)

    def save_cut_short(self, run: int, kind: ErrorKind, trace: Trace, reported: set[str]) -> None:
        self._cut_short[run] = kind, trace
        for place, case in enumerate(self._session.design.cases):
            if case.id not in reported:
                self._save_error(place, run)

    def _ready(self, run: int, test: ReportedTest) -> list[tuple[int, ReportedTest]]:
        """Hold back a test's expected failures until it passes: then it flips, and they all count."""
        if test.case in self._has_passed:
            return [(run, test)]
        if test.expected_failure:
            self._expected_failures[test.case][run] = test
            return []
        if test.outcome != Outcome.PASS:
            return [(run, test)]
        self._has_passed.add(test.case)
        held = self._expected_failures.pop(test.case, {})
        if test.marked_xfail:  # those held back before a resume are gone
            lost = ReportedTest(test.case, test.family, Outcome.SEV3, nan, Trace())
            lost.fail_as_expected()
            held = dict.fromkeys(self._earlier_runs, lost) | held
        return sorted((held | {run: test}).items())

    def _add_cases(self, tests: list[ReportedTest]) -> None:
        session, known = self._session, len(self._places)
        families = {test.case: test.family for test in tests if test.case not in self._places}
        if not families:
            return
        if not known:  # so far it was judged by its exit status; those were runs that died before reporting
            session.writer.clear(Stage.LIVE)
            session.retract(_ONLY_STATUS)
        new = [CaseInfo(case, self._secrets.clean_text(family)) for case, family in families.items()]
        self._places |= {case: place for place, case in enumerate(families, known)}
        session.design = structs.replace(session.design, cases=session.design.cases[:known] + new)
        session.writer.set_design(session.design)
        for run in self._cut_short:
            for place in range(known, len(self._places)):
                self._save_error(place, run)

    def _save_error(self, case: int, run: int) -> None:
        kind, trace = self._cut_short[run]
        trace.error = trace.error or "the command ended before reporting this test"
        self._save(Trial(0, case, run, Outcome.ERROR, kind), trace)

    def _save(self, trial: Trial, trace: Trace) -> None:
        self._session.in_flight.discard((0, trial.case, trial.run))
        if (earlier := self._earlier.find(0, trial.case, trial.run)) and earlier.outcome != Outcome.ERROR:
            return  # a run that is made again keeps the verdicts that it had
        self._session.save(Stage.LIVE, TrialResult(trial, safe_trace(trace, self._secrets)), again=True)


def _status_trace(trace: Trace, status: int) -> Trace:
    check = CheckResult("exit status", "fail" if status else "pass", reason=f"it was {status}")
    return Trace(trace.input, output=trace.log, checks=[check])
