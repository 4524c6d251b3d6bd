"""JUnit XML, as pytest, Surefire, Jest, GoogleTest and their kin write it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, iterparse

import defusedxml.ElementTree

from flipwatch.core.errors import InputError
from flipwatch.core.limits import MAX_NESTING, MAX_RESULT_BYTES
from flipwatch.core.model.records import ErrorKind, Outcome, Trial
from flipwatch.core.model.trace import Trace
from flipwatch.core.parsing.documents import TOO_DEEP
from flipwatch.core.parsing.files import check_file, reading
from flipwatch.core.readers.named_scores import as_number
from flipwatch.core.readers.options import ReadOptions
from flipwatch.core.readers.result_table import (
    NotResults,
    ResultTable,
    Row,
    build_sheet,
    check,
    fault_kind,
    known,
)

ORIGIN = "JUnit"
_NOT_RUN = ("notrun", "disabled", "skipped", "ignored")


@dataclass
class TestRun:
    __test__ = False  # not a test class, whatever its name tells pytest

    case: str
    family: str
    outcome: Outcome
    seconds: float
    trace: Trace
    error: ErrorKind = ErrorKind.NONE


def read_tests(path: Path) -> list[TestRun]:
    """Every run of every test, in order: a test that was rerun comes several times, a skipped one never."""
    suites: dict[Element, list[TestRun]] = defaultdict(list)
    names = {}
    for parents, element in _test_cases(path):
        suite = parents[-1]
        if suite not in names:
            names[suite] = "::".join(one.get("name", "") for one in parents if one.tag == "testsuite")
        suites[suite] += _runs(element, suite.get("name", ""))
    homes = defaultdict(set)
    for suite, runs in suites.items():
        if suite.get("name") == "pytest":
            runs[:] = _as_pytest_meant(
                runs, rerun=as_number(suite.get("tests")) < len(suite.findall("testcase"))
            )
        for run in runs:
            homes[run.case].add(names[suite])
    for suite, runs in suites.items():
        for run in runs:
            if len(homes[run.case]) > 1 and names[suite]:
                run.case = f"{names[suite]}::{run.case}"
    return [run for runs in suites.values() for run in runs]


def _as_pytest_meant(entries: list[TestRun], rerun: bool) -> list[TestRun]:
    """pytest adds an entry for a failed teardown; pytest-rerunfailures writes a failed try as a bare pass."""
    runs: list[TestRun] = []
    for entry in entries:
        if runs and runs[-1].case == entry.case:
            earlier = runs[-1]
            if earlier.outcome != Outcome.PASS and entry.trace.error.startswith("failed on teardown"):
                earlier.trace.log += entry.trace.error
                continue
            if rerun and earlier.outcome == Outcome.PASS:
                earlier.outcome = Outcome.SEV3
                earlier.trace.checks = [
                    check("test", False, "failed and was rerun; the report keeps no details")
                ]
        runs.append(entry)
    return runs


def read(path: Path, options: ReadOptions) -> ResultTable:
    rows = [
        Row(
            run.case,
            Trial(0, 0, 0, run.outcome, run.error, seconds=run.seconds),
            partial(getattr, run, "trace"),
            family=run.family,
        )
        for run in read_tests(path)
    ]
    sheet = build_sheet(path, ORIGIN, rows, options)
    sheet.errors_fail = True
    if len(sheet.design.cases) < len(rows):
        sheet.progress.notes.append(
            "Each rerun of a test counts as a run, so a flaky test has fails that the JUnit totals leave out."
        )
    return sheet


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
        raise InputError(path, f"is not valid XML: {error}") from None


def _check_place(path: Path, element: Element, depth: int) -> None:
    if not depth and element.tag not in ("testsuites", "testsuite"):
        raise NotResults(path, f"is not JUnit XML: it starts with <{element.tag[:40]}>, not <testsuites>")
    if depth > MAX_NESTING:
        raise InputError(path, TOO_DEEP)


def _runs(test: Element, suite: str) -> list[TestRun]:
    """Surefire lists the tries before a pass as `flaky…`, and those after a failure as `rerun…`."""
    before = [child for child in test if child.tag in ("flakyFailure", "flakyError")]
    after = [child for child in test if child.tag in ("rerunFailure", "rerunError")]
    own = [child for tag in ("failure", "error") for child in test if child.tag == tag]
    status = (test.get("result", "").lower(), test.get("status", "").lower())
    skipped = test.find("skipped")
    if skipped is not None and skipped.get("type") == "todo":  # Node runs these, and counts none
        return []
    if not own and not test.get("name"):  # what pytest leaves of a test that it was stopped in
        return []
    if not own and (skipped is not None or any(word in _NOT_RUN for word in status)):
        return []
    if not own and status[1] in ("fail", "failed", "failure", "error"):
        own = [Element("error" if status[1] == "error" else "failure")]
    tries = [*(([one], one) for one in before), (own, test), *(([one], one) for one in after)]
    return [_run(test, suite, problems, holder) for problems, holder in tries]


def _run(test: Element, suite: str, problems: list[Element], holder: Element) -> TestRun:
    """`holder` has this try's time and printed output."""
    name, group = test.get("name", ""), test.get("classname", "")
    if group in (name, "test") or name.endswith(f" {group}"):  # Jest, Node and Mocha put no class there
        group = ""
    case, family = f"{group}::{name}" if group else name or "test", group or suite
    trace = Trace(output=holder.findtext("system-out") or "", log=holder.findtext("system-err") or "")
    time = holder.get("time", "")
    seconds = known(
        as_number(time.replace(",", "" if "." in time else "."))
    )  # written in the machine's locale
    run = TestRun(case, family, Outcome.PASS, seconds, trace)
    if problems and problems[0].tag.lower().endswith("error"):
        trace.error = "\n\n".join(map(_story, problems))
        headline = f"{problems[0].get('type', '')} {problems[0].get('message', '')}"
        run.outcome, run.error = Outcome.ERROR, fault_kind(headline)
    elif problems:
        run.outcome = Outcome.SEV3
        trace.checks = [check(problem.get("type") or "test", False, _story(problem)) for problem in problems]
    return run


def _story(problem: Element) -> str:
    """The message, then the stack trace unless that says no more."""
    message = (problem.get("message") or "").strip()
    details = (problem.findtext("stackTrace") or problem.text or "").strip()
    return details if details.startswith(message) else f"{message}\n\n{details}".strip()
