"""One PATH: a file, or a folder whose files are repeats, followed as they are written."""

import time
from collections.abc import Iterator
from pathlib import Path

from flipwatch.core.errors import InputError
from flipwatch.core.parsing.files import folder_entries
from flipwatch.core.readers import harbor, table, terminal_bench
from flipwatch.core.readers.combine import as_repeats
from flipwatch.core.readers.formats import SUFFIXES, ResultFile
from flipwatch.core.readers.options import ReadOptions
from flipwatch.core.readers.result_table import NothingYet, NotResults, ResultTable, load_json
from flipwatch.core.readers.table.layout import ONE_CASE
from flipwatch.core.readers.words import listing

_WRITING_SECONDS = 5.0  # a file that was changed this lately may be unreadable because it is unfinished
# Harbor's and Inspect's
_SETTINGS = ("config.json", "lock.json", "logs.json", "listing.json", "eval-set.json")
_NO_RESULTS = ("node_modules", "__pycache__", "site-packages")


class Watched:
    def __init__(self, path: Path, options: ReadOptions) -> None:
        is_job = path.name == harbor.RESULT and harbor.has_trials(path) and harbor.is_job(load_json(path))
        self.path = path.parent if is_job else path
        self._is_folder = self.path.is_dir()
        self._options = options
        self._files: dict[str, ResultFile] = {}
        self._unfinished: list[ResultFile] = []
        self._sheet: ResultTable | None = None

    def update(self) -> bool:
        names = list(_result_files(str(self.path))) if self._is_folder else [str(self.path)]
        changed = names != list(self._files) or not all(map(_being_written, self._unfinished))
        if changed:
            old, self._unfinished = self._files, []
            self._files = {
                name: old.pop(name) if name in old else ResultFile(Path(name), self._options)
                for name in names
            }
            for gone in old.values():
                gone.close()
        changed |= sum(file.update() for file in self._files.values()) > 0
        if changed:
            self._sheet = None
        return changed

    def close(self) -> None:
        for file in self._files.values():
            file.close()

    def sheet(self) -> ResultTable:
        if self._sheet is None:
            self._sheet = self._folder_sheet() if self._is_folder else self._file_sheet()
        if not len(self._sheet):
            raise NothingYet(
                self.path, f"holds no finished trials. {self._sheet.progress.reason}".rstrip(" .")
            )
        return self._sheet

    def _file_sheet(self) -> ResultTable:
        (file,) = self._files.values()
        if file.error or file.sheet is None:
            raise file.error or InputError(self.path, "has not been read")
        return file.sheet

    def _folder_sheet(self) -> ResultTable:
        files = list(self._files.values())
        broken = [file for file in files if file.error and not isinstance(file.error, NotResults)]
        self._unfinished = [file for file in broken if _being_written(file)]
        sheets = _fitting({file: file.sheet for file in files if file.sheet is not None})
        settled = [file for file in broken if file not in self._unfinished]
        if self._unfinished and not (sheets or settled):
            raise NothingYet(self.path, f"its files are still being written. {self._unfinished[0].error}")
        for file in settled or ([] if sheets else files):
            raise file.error or InputError(file.path, "has not been read")
        if not sheets:
            raise NothingYet(self.path, f"holds no result files, which end in one of: {', '.join(SUFFIXES)}")
        sheet = as_repeats(self.path, sorted(sheets.values(), key=lambda sheet: sheet.order))
        left_out = [file for file in files if file not in sheets and file not in broken]
        if others := [str(file.path.relative_to(self.path)) for file in left_out]:
            sheet.progress.notes.append(
                f"Left out of {self.path.name}, as no trials or replaced ones: {listing(others, 5)}."
            )
        for file in self._unfinished[:1]:
            sheet.progress.status, sheet.progress.reason = (
                "stopped",
                f"A file is still being written. {file.error}",
            )
        return sheet


def _being_written(file: ResultFile) -> bool:
    return abs(time.time() - file.modified) < _WRITING_SECONDS


def _fitting(sheets: dict[ResultFile, ResultTable]) -> dict[ResultFile, ResultTable]:
    """Tables beside a tool's own logs, and tables with no cases beside ones with cases, are summaries."""

    def standing(sheet: ResultTable) -> int:
        if sheet.design.origin != table.ORIGIN:
            return 2
        return [case.id for case in sheet.design.cases[:2]] != [ONE_CASE]

    best = max(map(standing, sheets.values()), default=0)
    latest = {sheet.identity or file: file for file, sheet in sheets.items() if standing(sheet) == best}
    return {file: sheets[file] for file in latest.values()}


def _result_files(folder: str) -> Iterator[str]:
    entries = folder_entries(Path(folder))
    if only := _only_file({entry.name for entry in entries}):
        yield from (entry.path for entry in entries if entry.name == only)
        return
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            yield from () if entry.name in _NO_RESULTS else _result_files(entry.path)
        elif entry.name.lower().endswith(SUFFIXES) and entry.name not in _SETTINGS and entry.is_file():
            yield entry.path


def _only_file(names: set[str]) -> str | None:
    """The one file to read, in a folder where a tool keeps other files beside its results."""
    if names & {terminal_bench.METADATA, "tb.lock"} or {"results.json", "simulations"} <= names:
        return "results.json"
    if names & {"agent", "verifier", "trial.log"} and names & {harbor.RESULT, "config.json", "trial.log"}:
        return harbor.RESULT
    return None
