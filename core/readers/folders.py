"""One PATH: a file, or a folder whose files are repeats, followed as they are written."""

import os
import time
from collections.abc import Iterator
from pathlib import Path

from flipwatch.core.errors import InputError
from flipwatch.core.parsing.files import Malformed, folder_entries, natural_order
from flipwatch.core.readers import deepeval, harbor, lm_eval, swe_bench, terminal_bench
from flipwatch.core.readers.combine import as_repeats
from flipwatch.core.readers.formats import SUFFIXES, ResultFile
from flipwatch.core.readers.installed import InstalledReaders
from flipwatch.core.readers.options import ReadOptions
from flipwatch.core.readers.result_table import NothingYet, NotResults, ResultTable, load_json
from flipwatch.core.readers.table.layout import ONE_CASE
from flipwatch.core.wording import listed

_WRITING_SECONDS = 5.0  # a file that was changed this lately may be malformed because it is unfinished
# Harbor's and Inspect's
_SETTINGS = ("config.json", "lock.json", "logs.json", "listing.json", "eval-set.json")
_NO_RESULTS = ("node_modules", "__pycache__", "site-packages", ".checkpoints")  # the ends of folders' names

Tables = dict[ResultFile, ResultTable]


class WatchedPath:
    """The results at one path, kept up to date. A tool's file of totals stands for the files that it sums."""

    def __init__(self, path: Path, options: ReadOptions, plugins: InstalledReaders) -> None:
        is_job = path.name == harbor.RESULT and harbor.has_trials(path) and harbor.is_job(load_json(path))
        self.path = path.parent if is_job else path
        self._is_folder = self.path.is_dir()
        self._options, self._plugins = options, plugins
        self._files: dict[str, ResultFile] = {}
        self._unfinished: list[ResultFile] = []
        self._table: ResultTable | None = None

    def update(self) -> bool:
        if self._is_folder:
            names = list(_result_files(self.path, SUFFIXES + self._plugins.suffixes))
        else:
            names = list(map(str, lm_eval.samples_files(self.path) or [self.path]))
        changed = names != list(self._files) or not all(map(_being_written, self._unfinished))
        if changed:
            old, self._unfinished = self._files, []
            self._files = {
                name: old.pop(name) if name in old else ResultFile(Path(name), self._options, self._plugins)
                for name in names
            }
            for gone in old.values():
                gone.close()
        changed |= sum(file.update() for file in self._files.values()) > 0
        if changed:
            self._table = None
        return changed

    def close(self) -> None:
        for file in self._files.values():
            file.close()

    def table(self) -> ResultTable:
        if self._table is None:
            file = self._files.get(str(self.path))
            if file and (file.error or file.table is None):
                raise file.error or InputError(self.path, "has not been read")
            self._table = file.table if file and file.table is not None else self._folder_table()
        if not len(self._table):
            reason = self._table.progress.reason
            raise NothingYet(self.path, f"holds no finished trials. {reason}".rstrip(" ."))
        return self._table

    def _folder_table(self) -> ResultTable:
        files = list(self._files.values())
        tables = _counted({file: file.table for file in files if file.table is not None})
        beside_logs = any(not table.generic for table in tables.values())
        broken = [file for file in files if _is_broken(file, beside_logs)]
        self._unfinished = [file for file in broken if _being_written(file)]
        settled = [file for file in broken if file not in self._unfinished]
        if self._unfinished and not (tables or settled):
            raise NothingYet(self.path, f"its files are still being written. {self._unfinished[0].error}")
        for file in settled or ([] if tables else sorted(files, key=lambda file: not file.of_known_tool)):
            raise file.error or InputError(file.path, "has not been read")
        if not tables:
            raise NothingYet(self.path, f"holds no result files, which end in one of: {', '.join(SUFFIXES)}")
        folder = self.path if self._is_folder else self.path.parent
        in_order = sorted(tables, key=lambda file: tables[file].sort_time)
        table = as_repeats(folder, [file.path for file in in_order], [tables[file] for file in in_order])
        covered = {table.covers for table in tables.values()}
        left_out = [
            file
            for file in files
            if file not in tables and file not in broken and covered.isdisjoint(file.path.parents)
        ]
        if others := [str(file.path.relative_to(folder)) for file in left_out]:
            table.progress.notes.append(
                f"Left out of {table.design.name}, as they hold no trials or another file replaces them: "
                f"{listed(list(map(repr, others)), 3)}."
            )
        for file in self._unfinished[:1]:
            table.progress.status = "stopped"
            table.progress.reason = f"A file is still being written. {file.error}"
        return table


def _is_broken(file: ResultFile, beside_logs: bool) -> bool:
    """Beside a tool's logs a plain table is left out anyway, so it may be anything but damaged."""
    if file.error is None or isinstance(file.error, NotResults):
        return False
    return file.of_known_tool or not beside_logs or isinstance(file.error, Malformed)


def _being_written(file: ResultFile) -> bool:
    return isinstance(file.error, Malformed) and abs(time.time() - file.modified) < _WRITING_SECONDS


def _counted(tables: Tables) -> Tables:
    """Leave out summaries, and files whose trials another file holds or replaces."""

    def rank(table: ResultTable) -> int:
        """Plain tables beside a tool's logs are summaries, as are tables without cases beside others."""
        return [case.id for case in table.design.cases[:2]] != [ONE_CASE] if table.generic else 2

    best = max(map(rank, tables.values()), default=0)
    covered = {table.covers for table in tables.values() if table.covers and not table.outdated}
    latest = {
        tables[file].identity or file: file
        # By the stem, so that NAME-recovered comes after NAME.
        for file in sorted(tables, key=lambda file: natural_order(str(file.path.with_suffix(""))))
        if rank(tables[file]) == best and not tables[file].outdated and covered.isdisjoint(file.path.parents)
    }
    kept = set(latest.values())
    return {file: table for file, table in tables.items() if file in kept}


def _result_files(folder: Path, suffixes: tuple[str, ...]) -> Iterator[str]:
    entries = folder_entries(folder)
    if only := _only_file({entry.name for entry in entries}):
        yield from (entry.path for entry in entries if entry.name == only)
        return
    found = False
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            yield from () if entry.name.endswith(_NO_RESULTS) else _result_files(Path(entry), suffixes)
        elif _may_hold_trials(entry, suffixes):
            found = True
            yield entry.path
    if not found and folder.resolve().name == ".deepeval":
        yield from [str(folder / name) for name in deepeval.LATEST if (folder / name).is_file()][:1]


def _may_hold_trials(entry: os.DirEntry[str], suffixes: tuple[str, ...]) -> bool:
    fitting = entry.name.lower().endswith(suffixes) or deepeval.DATED_NAME.fullmatch(entry.name)
    if not fitting or entry.name in _SETTINGS or not entry.is_file():
        return False
    return not lm_eval.samples_files(Path(entry))


def _only_file(names: set[str]) -> str | None:
    """The one file to read, in a folder where a tool keeps other files beside its results."""
    if names & {terminal_bench.METADATA, "tb.lock"} or {"results.json", "simulations"} <= names:
        return "results.json"
    if names & {"agent", "verifier", "trial.log"} and names & {harbor.RESULT, "config.json", "trial.log"}:
        return harbor.RESULT
    if swe_bench.LOG in names:
        return swe_bench.REPORT if swe_bench.REPORT in names else swe_bench.LOG
    return None
