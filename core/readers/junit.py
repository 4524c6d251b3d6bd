"""JUnit XML, as pytest, Surefire, Jest, GoogleTest and their kin write it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from math import isfinite, nan
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, iterparse

import defusedxml.ElementTree
import numpy as np

from flipwatch.core.errors import InputError
from flipwatch.core.limits import MAX_NESTING, MAX_RESULT_BYTES
from flipwatch.core.model.records import ErrorKind, Outcome, Trial
from flipwatch.core.model.trace import Trace
from flipwatch.core.parsing.documents import TOO_DEEP
from flipwatch.core.parsing.files import Malformed, check_file, reading
from flipwatch.core.readers.named_scores import as_number
from flipwatch.core.readers.options import ReadOptions
from flipwatch.core.readers.reported_tests import ReportedTest, exception_kind
from flipwatch.core.readers.result_table import (
    NotResults,
    ResultTable,
    TrialRow,
    build_table,
    check,
    digest,
    fault_kind,
    known,
    set_start,
    unix_time,
)
from flipwatch.core.wording import counted

ORIGIN = "JUnit"
_NOT_RUN = ("notrun", "disabled", "skipped", "ignored")
_RAISED = re.compile(r"(?:[\w$]+\.)*(\w+)(?::|$)(?: (?:connect|read|getaddrinfo) (E[A-Z_]+))?")


@dataclass
class _Suite:
    """One `<testsuite>`, with its tests in order."""

    element: Element
    path: str  # its name, after those of the suites around it
    tool: str  # "pytest" or "jest" where the report says so
    entries: int = 0
    tests: list[ReportedTest] = field(default_factory=list)

    @property
    def uncounted(self) -> float:
        """How many more entries it lists than it says that it has."""
        return self.entries - as_number(self.element.get("tests"))


@dataclass
class JUnitReport:
    """A report's tests, in order. One that was rerun comes several times, and a skipped one never."""

    tests: list[ReportedTest]
    notes: list[str]
    started: float


def read_report(path: Path) -> JUnitReport:
    suites: dict[Element, _Suite] = {}
    for parents, element in _test_cases(path):
        if (suite := suites.get(parents[-1])) is None:
            names = "::".join(one.get("name", "") for one in parents if one.tag == "testsuite")
            suite = suites[parents[-1]] = _Suite(parents[-1], names, _tool(parents, element))
        suite.entries += 1
        suite.tests += _tries(element, suite)
    notes = []
    for suite in suites.values():
        if suite.tool:
            notes += _settle_pytest(suite) if suite.tool == "pytest" else _drop_todos(suite)
        suite.tests = [test for test in suite.tests if test.outcome != Outcome.SKIPPED]
    notes += _separate_namesakes(list(suites.values()))
    started = min(filter(isfinite, (unix_time(one.get("timestamp")) for one in suites)), default=nan)
    tests = [test for suite in suites.values() for test in suite.tests]
    return JUnitReport(tests, list(dict.fromkeys(notes)), started)


def read(path: Path, options: ReadOptions) -> ResultTable:
    report = read_report(path)
    rows = [
        TrialRow(
            test.case,
            Trial(0, 0, 0, test.outcome, test.error, seconds=test.seconds),
            partial(getattr, test, "trace"),
            family=test.family,
        )
        for test in report.tests
    ]
    table = build_table(path, ORIGIN, rows, options)
    table.errors_fail = table.sharded = True  # some tools write a file for each class
    table.columns["expected_failure"] = np.array([test.expected_failure for test in report.tests], bool)
    table.progress.notes += report.notes
    set_start(table.design, report.started)
    if len(table.design.cases) < len(rows):
        table.progress.notes.append(
            "Each rerun of a test counts as a run, so a flaky test has fails that the JUnit totals leave out."
        )
    return table


def _tool(parents: list[Element], test: Element) -> str:
    names = {one.get("name") for one in parents}
    if names & {"pytest", "pytest tests"}:
        return "pytest"
    same_names = test.get("classname") == test.get("name") and " " in test.get("name", "")  # its default
    return "jest" if "jest tests" in names or same_names else ""


def _settle_pytest(suite: _Suite) -> list[str]:
    """pytest adds an entry for a failed teardown; pytest-rerunfailures writes a failed try as a bare pass.

    Under xdist a test's entries are not adjacent. A test comes twice only if it was rerun, unless all of them
    do and pytest counted each, as with `--dist each`. Subtests are counted too, but have no entries.
    """
    repeated = suite.uncounted == 0 and len(set(Counter(test.case for test in suite.tests).values())) == 1
    tries: dict[str, list[ReportedTest]] = defaultdict(list)
    for test in suite.tests:
        earlier = tries[test.case]
        in_teardown = test.trace.error.startswith("failed on teardown")
        if in_teardown and earlier and earlier[-1].outcome != Outcome.PASS:
            earlier[-1].trace.log += test.trace.error
        else:
            earlier.append(test)
    for *earlier, last in () if repeated else tries.values():
        for test in earlier:
            if test.outcome in (Outcome.PASS, Outcome.SKIPPED):
                _mark_as_rerun(test, last)
    suite.tests = [test for some in tries.values() for test in some]
    if suite.uncounted < 0 and any(test.outcome == Outcome.SKIPPED for test in suite.tests):
        return [
            "pytest's XML marks a test as skipped when one of its subtests was, so a passing test may be "
            "left out. `flipwatch run -- pytest` tells the two apart."
        ]
    return []


def _mark_as_rerun(test: ReportedTest, last: ReportedTest) -> None:
    """Why a try failed is not kept. If the last try ended in an error, the same is assumed of it."""
    reason = "failed and was rerun; the report keeps no details"
    if last.outcome == Outcome.ERROR:
        test.outcome, test.error, test.trace.error = Outcome.ERROR, last.error, reason
    else:
        test.outcome, test.trace.checks = Outcome.SEV3, [check("test", False, reason)]


def _drop_todos(suite: _Suite) -> list[str]:
    """jest-junit writes `test.todo` as a pass that took no time, and leaves it out of the suite's count."""
    of_the_file = sum("Test execution failure" in test.case for test in suite.tests)  # not counted either
    instant = [test for test in suite.tests if test.outcome == Outcome.PASS and not test.seconds > 0]
    if not instant or not (todos := suite.uncounted - of_the_file) >= 1:
        return []
    instant.sort(key=lambda test: test.seconds != 0)  # those with no time at all come last
    for test in instant[-int(todos) :]:
        test.outcome = Outcome.SKIPPED
    if len(instant) <= todos:
        return []
    return [
        f"jest-junit does not say which tests of {suite.path!r} are its {counted(int(todos), 'todo')}; "
        "the last of those that took no time are left out."
    ]


def _separate_namesakes(suites: list[_Suite]) -> list[str]:
    """Tests of one name take the name of their suite, or else of their file, where those differ."""
    _qualify([(test, suite.path) for suite in suites for test in suite.tests])
    _qualify([(test, test.file or suite.element.get("file", "")) for suite in suites for test in suite.tests])
    # Jest lists no test twice, and its files' order varies, so a file is known by the tests that it has.
    jest = [suite for suite in suites if suite.tool == "jest"]
    counts, seen = Counter(test.case for suite in jest for test in suite.tests), Counter[str]()
    for suite in jest:
        mark = digest("\n".join(sorted(test.case for test in suite.tests)))
        for test in suite.tests:
            if counts[test.case] > 1:
                seen[case := f"{test.case} ({mark:08x})"] += 1
                test.case = case if seen[case] == 1 else f"{case} {seen[case]}"
    if max(seen.values(), default=0) < 2:
        return []
    return [
        "Some Jest tests share a title, and are told apart only by their order. Give them different titles "
        "or, if they are in different files, set JEST_JUNIT_ADD_FILE_ATTRIBUTE=true."
    ]


def _qualify(placed: list[tuple[ReportedTest, str]]) -> None:
    first: dict[str, str] = {}
    shared = {test.case for test, place in placed if first.setdefault(test.case, place) != place}
    for test, place in placed:
        if place and test.case in shared:
            test.case = f"{place}::{test.case}"


def _test_cases(path: Path) -> Iterator[tuple[list[Element], Element]]:
    """Each test case after the elements that hold it."""
    check_file(path, MAX_RESULT_BYTES)
    open_elements: list[Element] = []
    try:
        with reading(path), path.open("rb") as file:
            # Entities are declared before the root. Once that much is found safe, the quick parser may run.
            next(defusedxml.ElementTree.iterparse(file, ("start",)))
            file.seek(0)
            for event, element in iterparse(file, ("start", "end")):
                if event == "start":
                    element.tag = element.tag.rpartition("}")[2]
                    _check_place(path, element, len(open_elements))
                    open_elements.append(element)
                elif open_elements.pop().tag == "testcase":
                    yield open_elements, element
                    element.clear()
    except defusedxml.DefusedXmlException:
        raise InputError(path, "declares XML entities, which a JUnit report has no need of") from None
    except (ParseError, LookupError, ValueError) as error:
        raise Malformed(path, f"is not valid XML: {error}") from None


def _check_place(path: Path, element: Element, depth: int) -> None:
    if not depth and element.tag not in ("testsuites", "testsuite"):
        raise NotResults(path, f"is not JUnit XML: it starts with <{element.tag[:40]}>, not <testsuites>")
    if depth > MAX_NESTING:
        raise InputError(path, TOO_DEEP)


def _tries(test: Element, suite: _Suite) -> list[ReportedTest]:
    """Surefire lists the tries before a pass as `flaky…`, and those after a failure as `rerun…`."""
    before = [child for child in test if child.tag in ("flakyFailure", "flakyError")]
    after = [child for child in test if child.tag in ("rerunFailure", "rerunError")]
    own = [child for tag in ("failure", "error") for child in test if child.tag == tag]
    status = (test.get("result", "").lower(), test.get("status", "").lower())
    skips = [child.get("type") for child in test if child.tag == "skipped"]
    if "todo" in skips:  # Node runs these, and counts none
        return []
    if not own and not test.get("name"):  # what pytest leaves of a test that it was stopped in
        return []
    only_subtests = suite.tool == "pytest" and len(skips) > 1
    if not own and not only_subtests and (skips or any(word in _NOT_RUN for word in status)):
        skipped = _one_try(test, suite, [], test)
        skipped.outcome = Outcome.SKIPPED
        if skips == ["pytest.xfail"]:
            skipped.fail_as_expected()
        return [skipped]
    if not own and status[1] in ("fail", "failed", "failure", "error"):
        own = [Element("error" if status[1] == "error" else "failure")]
    tries = [*(([one], one) for one in before), (own, test), *(([one], one) for one in after)]
    return [_one_try(test, suite, problems, holder) for problems, holder in tries]


def _one_try(test: Element, suite: _Suite, problems: list[Element], holder: Element) -> ReportedTest:
    """`holder` has this try's time and printed output."""
    name, group = test.get("name", ""), test.get("classname", "")
    if group in (name, "test") or name.endswith(f" {group}"):  # Jest, Node and Mocha put no class there
        group = ""
    case, family = f"{group}::{name}" if group else name or "test", group or suite.element.get("name", "")
    family = "" if family == "undefined" else family  # Jest's, outside any `describe`
    trace = Trace(output=holder.findtext("system-out") or "", log=holder.findtext("system-err") or "")
    time = holder.get("time", "")  # written in the machine's locale
    seconds = known(as_number(time.replace(",", "" if "." in time else ".")))
    found = ReportedTest(case, family, Outcome.PASS, seconds, trace, file=test.get("file", ""))
    if not problems:
        return found
    kinds = [_error_kind(problem) for problem in problems if not _sums_subtests(problem)]
    if problems[0].tag.lower().endswith("error") or (kinds and all(kinds)):
        trace.error = "\n\n".join(map(_failure_text, problems))
        headline = f"{problems[0].get('type', '')} {problems[0].get('message', '')}"
        found.outcome, found.error = Outcome.ERROR, next(filter(None, kinds), fault_kind(headline))
    else:
        found.outcome = Outcome.SEV3
        trace.checks = [check(one.get("type") or "test", False, _failure_text(one)) for one in problems]
    return found


def _sums_subtests(problem: Element) -> bool:
    return bool(re.fullmatch(r"contains \d+ failed subtests?", problem.get("message", "")))


def _error_kind(problem: Element) -> ErrorKind:
    """Judge by the exception's type, which stands in an attribute or at the start of the message."""
    texts = (problem.get("type", ""), problem.get("message") or problem.text or "")
    raised = filter(None, (_RAISED.match(text.lstrip()[:300]) for text in texts))
    names = [name for match in raised for name in match.groups() if name]
    return ErrorKind.NONE if any("Assert" in name for name in names) else exception_kind(names)


def _failure_text(problem: Element) -> str:
    """The message, then the stack trace unless that says no more."""
    message = (problem.get("message") or "").strip()
    details = (problem.findtext("stackTrace") or problem.text or "").strip()
    return details if details.startswith(message) else f"{message}\n\n{details}".strip()
