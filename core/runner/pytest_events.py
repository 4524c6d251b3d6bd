"""Getting the plugin into a command's pytest, and turning what it writes into tests' results."""

import os
import re
import shutil
from collections import Counter, defaultdict
from pathlib import Path

import msgspec
from msgspec import Struct

from flipwatch.core.model.records import ErrorKind, Outcome
from flipwatch.core.model.trace import Trace
from flipwatch.core.readers.reported_tests import ReportedTest, exception_kind
from flipwatch.core.readers.result_table import check

_MODULE = "flipwatch_pytest_plugin"
_NO_AUTOLOAD = re.compile("disable.plugin.autoload", re.IGNORECASE)


def install_plugin(folder: Path) -> None:
    """Lay the plugin out as an installed package.

    pytest then finds it by itself, and a command that resets PYTHONPATH merely goes without it.
    """
    (metadata := folder / f"{_MODULE}-1.dist-info").mkdir(parents=True, exist_ok=True)
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {_MODULE}\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(f"[pytest11]\n{_MODULE} = {_MODULE}\n")
    shutil.copyfile(Path(__file__).with_name("pytest_plugin.py"), folder / f"{_MODULE}.py")


def plugin_environment(folder: Path, events: Path, command: str) -> dict[str, str]:
    options = os.environ.get("PYTEST_ADDOPTS", "")
    by_name = os.environ.get("PYTEST_DISABLE_PLUGIN_AUTOLOAD") or _NO_AUTOLOAD.search(f"{command} {options}")
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(folder)])),
        "PYTEST_ADDOPTS": f"{options} -p {_MODULE}" if by_name and "PYTHONPATH" not in command else options,
        "PYTEST_CURRENT_TEST": "",
        "FLIPWATCH_PYTEST_EVENTS": str(events),
    }


class _Event(Struct):
    """The start or finish of a session, or the end of a test's setup, call, subtest or teardown."""

    when: str
    process: int = 0
    test: str = ""
    prefix: str = ""
    outcome: str = ""
    xfail: bool = False
    seconds: float = 0.0
    raised: list[str] = []  # the exception's class and its bases
    details: str = ""
    output: str = ""
    log: str = ""


class PytestEvents:
    """Follows the file that the plugin writes during one run of the command."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.seen: set[str] = set()  # every case that began, skipped ones too
        self._offset = 0
        self._sessions = Counter[str]()
        self._open: dict[tuple[int, str], list[_Event]] = defaultdict(list)
        self._passes = Counter[str]()

    @property
    def started(self) -> bool:
        return self._sessions["start"] > 0

    @property
    def died(self) -> bool:
        return self._sessions["start"] > self._sessions["finish"]

    def new_tries(self) -> list[ReportedTest]:
        """Return the tries that have ended since the last call, but for skipped ones."""
        tries = []
        for event in self._new_events():
            if not event.test:
                self._sessions[event.when] += 1
                continue
            self.seen.add(_case_and_family(event)[0])
            self._open[event.process, event.test].append(event)
            if event.when == "teardown":
                tries.append(_result(self._open.pop((event.process, event.test))))
        return [self._numbered(test) for test in tries if test.outcome != Outcome.SKIPPED]

    def unfinished(self) -> list[ReportedTest]:
        """Return the tries whose process died, once the command has ended."""
        tries = [_result(events, "pytest's process died in this test") for events in self._open.values()]
        return [self._numbered(test) for test in tries if test.outcome != Outcome.SKIPPED]

    def _new_events(self) -> list[_Event]:
        try:
            with self.path.open("rb") as file:
                file.seek(self._offset)
                lines, _, _ = file.read().rpartition(b"\n")
        except FileNotFoundError:
            return []
        self._offset += len(lines) + 1 if lines else 0
        return msgspec.json.Decoder(_Event).decode_lines(lines)

    def _numbered(self, test: ReportedTest) -> ReportedTest:
        """Nobody reruns a pass, so a try after one is another test, as when a script starts pytest twice."""
        case, passes = test.case, self._passes[test.case]
        test.case = f"{case} ({passes + 1})" if passes else case
        self._passes[case] += test.outcome == Outcome.PASS
        return test


def _case_and_family(event: _Event) -> tuple[str, str]:
    """Name a test as pytest's JUnit XML does, so that the two can be compared."""
    address, bracket, parameters = event.test.partition("[")
    file, *names = address.split("::")
    *groups, name = filter(None, [event.prefix, file.replace("/", ".").removesuffix(".py"), *names])
    family = ".".join(groups)
    return f"{family}::{name}{bracket}{parameters}".removeprefix("::"), family


def _result(events: list[_Event], death: str = "") -> ReportedTest:
    """A test's subtests come as calls before its own. A fail stands, whatever goes wrong after it."""
    calls = [event for event in events if event.when == "call"]
    failed = [event for event in events if event.outcome == "failed"]
    fails = [event for event in failed if event.when == "call" and not exception_kind(event.raised)]
    own = (calls or events)[-1 if calls else 0]
    trace = Trace(output=events[-1].output, log=events[-1].log)
    seconds = sum(event.seconds for event in events if event.when != "call" or event is own)
    test = ReportedTest(*_case_and_family(own), Outcome.PASS, seconds, trace, marked_xfail=own.xfail)
    if fails:
        test.outcome = Outcome.SEV3
        trace.checks = [check("test", False, event.details) for event in fails]
        trace.log += "".join(event.details for event in failed if event.when != "call")
    elif failed or death:
        kinds = (exception_kind(event.raised) for event in failed)
        test.outcome, test.error = Outcome.ERROR, next(filter(None, kinds), ErrorKind.CRASH)
        trace.error = "\n\n".join(f"failed in {event.when}:\n{event.details}" for event in failed) or death
    elif own.xfail and (expected := [event for event in calls if event.xfail and event.outcome == "skipped"]):
        test.fail_as_expected(expected[0].details)
    elif own.outcome == "skipped":
        test.outcome = Outcome.SKIPPED
    return test
