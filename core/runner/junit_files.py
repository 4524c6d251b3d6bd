"""Finding the JUnit reports that one run of a command wrote."""

import glob
import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from flipwatch.core.errors import InputError
from flipwatch.core.model.records import Outcome
from flipwatch.core.readers.junit import TestRun, read_tests

_NOT_SEARCHED = ("node_modules", "venv", "site-packages", "__pycache__")
_MOST_FOLDERS = 2000

Stamps = dict[Path, tuple[int, int]]


def stamps(folder: Path, command: list[str], pattern: str | None) -> Stamps:
    """Each file that could be a report, with what changes when it is written."""
    if pattern:
        found = [folder / name for name in glob.glob(pattern, root_dir=folder, recursive=True)]
        candidates = [file for path in found for file in (_xml_files(path) if path.is_dir() else [path])]
    else:
        named = [folder / name for word in command for name in re.findall(r"[^\s=:\"']{1,250}\.xml\b", word)]
        candidates = [*named, *_xml_files(folder)]
    files = {path.resolve() for path in candidates if path.is_file()}
    return {path: (path.stat().st_mtime_ns, path.stat().st_ino) for path in files}


def _xml_files(folder: Path) -> Iterator[Path]:
    for parent, folders, files in islice(os.walk(folder), _MOST_FOLDERS):
        folders[:] = [name for name in folders if not name.startswith(".") and name not in _NOT_SEARCHED]
        yield from (Path(parent, name) for name in files if name.endswith(".xml"))


def tests_in(files: list[Path]) -> tuple[dict[str, TestRun], list[str]]:
    """One result a test, and why any file was unreadable. A rerun never hides the failure before it."""
    tests: dict[str, TestRun] = {}
    problems = []
    for file in sorted(files):
        try:
            runs = read_tests(file)
        except InputError as error:
            problems.append(str(error))
            continue
        for run in runs:
            if run.case not in tests or tests[run.case].outcome == Outcome.PASS:
                tests[run.case] = run
    return tests, problems
