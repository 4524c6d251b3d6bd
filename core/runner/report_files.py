"""Finding and reading the reports that one run of a command wrote: JUnit XML, or an eval tool's results."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from flipwatch.core.errors import InputError
from flipwatch.core.model.records import ErrorKind, Outcome
from flipwatch.core.model.trace import Trace
from flipwatch.core.readers.formats import ResultFile
from flipwatch.core.readers.imported import row_trace
from flipwatch.core.readers.installed import InstalledReaders
from flipwatch.core.readers.junit import read_report
from flipwatch.core.readers.options import ReadOptions
from flipwatch.core.readers.reported_tests import ReportedTest
from flipwatch.core.readers.result_table import ResultTable
from flipwatch.core.readers.scores import settle_scores

_TOOL_SUFFIXES = (".eval", ".json", ".jsonl")
_NOT_SEARCHED = ("node_modules", "venv", "site-packages", "__pycache__")
_MOST_FOLDERS = 2000

Stamps = dict[str, tuple[int, int]]


def stamps(folder: Path, command: list[str], pattern: str | None) -> Stamps:
    """Return each file that could be a report, with what changes when it is written."""
    if pattern:
        found = [folder / name for name in glob.glob(pattern, root_dir=folder, recursive=True)]
        files = [file for path in found for file in (_candidates(path) if path.is_dir() else [str(path)])]
    else:
        named = (re.findall(r"[^\s=:\"']{1,250}\.(?:xml|jsonl?)\b", word) for word in command)
        files = [
            *(os.path.normpath(folder / name) for names in named for name in names),
            *_candidates(folder),
        ]
    found_stamps = {}
    for file in files:
        with suppress(OSError):
            status = os.stat(file)
            found_stamps[file] = status.st_mtime_ns, status.st_ino
    return found_stamps


def _candidates(folder: Path) -> Iterator[str]:
    for parent, folders, files in islice(os.walk(folder), _MOST_FOLDERS):
        folders[:] = [name for name in folders if not name.startswith(".") and name not in _NOT_SEARCHED]
        yield from (os.path.join(parent, name) for name in files if name.endswith((".xml", *_TOOL_SUFFIXES)))


def junit_tests(files: list[Path]) -> tuple[list[ReportedTest], list[str]]:
    """Return the tries in the XML files, and why any file was unreadable."""
    tests, problems = [], []
    for file in files:
        try:
            tests += [] if file.suffix in _TOOL_SUFFIXES else read_report(file).tests
        except InputError as error:
            problems.append(str(error))
    # One name in two files may be two tests, and then neither may hide the other's failure.
    failed = {test.case for test in tests if test.outcome == Outcome.SEV3}
    return [test for test in tests if test.outcome != Outcome.PASS or test.case not in failed], problems


def tool_tests(files: list[Path]) -> tuple[list[ReportedTest], list[str]]:
    """Return the trials in the files of known eval tools, as tests, and why any such file gave none."""
    tables, problems, plugins = [], [], InstalledReaders()
    for path in files:
        file = ResultFile(path, ReadOptions(), plugins)
        if path.suffix not in _TOOL_SUFFIXES or not (file.update() and file.of_known_tool):
            continue
        try:
            tables.append(_with_verdicts(file))
        except InputError as error:
            problems.append(f"{error}. `flipwatch report` takes the files that the runs have written")
    several_arms = len({arm.name for table in tables for arm in table.design.arms}) > 1
    return [test for table in tables for test in _as_tests(table, several_arms)], problems


def _with_verdicts(file: ResultFile) -> ResultTable:
    if file.table is None:
        raise file.error or InputError(file.path, "has not been read")
    scoring, file.table.columns = settle_scores(file.table, ReadOptions(), file.path)
    if scoring:
        raise InputError(file.path, "holds scores, and a repeated command needs verdicts")
    return file.table


def _as_tests(table: ResultTable, several_arms: bool) -> Iterator[ReportedTest]:
    """The grid's columns are the command's runs, so the tool's own arms and runs become rows."""
    fields = (table.columns[name].tolist() for name in ("arm", "case", "run", "outcome", "error", "seconds"))
    for row, (arm, place, run, outcome, error, seconds) in enumerate(zip(*fields, strict=True)):
        case = table.design.cases[place]
        name = "/".join(
            filter(None, [table.design.arms[arm].name if several_arms else "", table.task, case.id])
        )
        name = f"{name} (run {run})" if run > 1 else name
        trace = row_trace(table, row) or Trace()
        yield ReportedTest(name, case.family, Outcome(outcome), seconds, trace, ErrorKind(error))
