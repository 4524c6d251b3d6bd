"""A `Source` over other tools' files, which follows them while they are written."""

import gc
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from flipwatch.core.errors import FlipwatchError, InputError
from flipwatch.core.model.records import Outcome, Stage
from flipwatch.core.model.results import ArmInfo, Design, Progress, Results, Source, check_size
from flipwatch.core.model.trace import Trace
from flipwatch.core.parsing.documents import TOO_DEEP, too_deep
from flipwatch.core.parsing.files import reading
from flipwatch.core.readers.combine import as_arms
from flipwatch.core.readers.folders import WatchedPath
from flipwatch.core.readers.installed import InstalledReaders
from flipwatch.core.readers.options import ReadOptions
from flipwatch.core.readers.result_table import NothingYet, ResultTable, build_table
from flipwatch.core.readers.scores import settle_scores
from flipwatch.core.store.experiment import ExperimentFile, is_experiment

_QUICK_SECONDS = 0.05  # a refresh slower than this is followed by a rest
_REST = 4  # times as long as it took
_STALE = "These results are not up to date. "


def open_paths(paths: Sequence[str], options: ReadOptions, wait: bool) -> Source:
    if not paths:
        raise FlipwatchError("no results were named")
    named = [_split(os.fspath(text)) for text in paths]
    for _, path in named:
        with reading(path):
            path.stat()
    name, path = named[0]
    if len(named) == 1 and not name and path.is_file() and is_experiment(path):
        return ExperimentFile(path)
    return Imported(named, options, wait)


def _split(text: str) -> tuple[str, Path]:
    """`NAME=PATH`, unless the whole is a path that exists."""
    name, equals, rest = text.partition("=")
    if equals and name and rest and not os.path.exists(text):
        return name, Path(os.path.expanduser(rest))
    return "", Path(text)


@contextmanager
def _no_collections() -> Iterator[None]:
    """A large file makes millions of objects and no cycles; searching them for one takes half the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class _Snapshot(NamedTuple):
    """The results at one moment, replaced whole so that another thread can read a trace meanwhile."""

    results: Results
    table: ResultTable
    rows: dict[Stage, NDArray[np.intp]]  # from a position among a stage's trials to the table's row


class Imported:
    """Results read from one or more paths. `wait` lets them be empty at first."""

    def __init__(self, named: Sequence[tuple[str, Path]], options: ReadOptions, wait: bool) -> None:
        self._names = [name for name, _ in named]
        self._options = options
        self._plugins = InstalledReaders()
        self._watched = [WatchedPath(path, options, self._plugins) for _, path in named]
        self._wait = wait
        self._rest_until = 0.0
        with ExitStack() as on_error, _no_collections():
            on_error.callback(self.close)
            for watched in self._watched:
                watched.update()
            self._snapshot = self._assemble()
            on_error.pop_all()

    @property
    def results(self) -> Results:
        return self._snapshot.results

    def refresh(self) -> bool:
        """A file that cannot be read at present leaves the last results in place, with a note."""
        if (start := time.monotonic()) < self._rest_until:
            return False
        try:
            if changed := sum(watched.update() for watched in self._watched) > 0:
                self._snapshot = self._assemble()
        except FlipwatchError as error:
            progress = self.results.progress
            notes = [note for note in progress.notes if not note.startswith(_STALE)] + [f"{_STALE}{error}"]
            changed, progress.notes = notes != progress.notes, notes
        if (took := time.monotonic() - start) > _QUICK_SECONDS:
            self._rest_until = time.monotonic() + _REST * took
        return changed

    def trace(self, arm: int, case: int, run: int, stage: Stage = Stage.LIVE) -> Trace | None:
        results, table, rows = self._snapshot
        trials = results.stage(stage)
        if trials.find(arm, case, run) is None:
            return None
        return row_trace(table, int(rows[stage][trials.rows[arm, case, run - 1]]))

    def close(self) -> None:
        for watched in self._watched:
            watched.close()

    @property
    def _problems(self) -> list[str]:
        return list(self._plugins.problems.values())

    def _table(self) -> ResultTable:
        paths = [watched.path for watched in self._watched]
        try:
            tables = [watched.table() for watched in self._watched]
        except InputError as error:
            if not (self._wait and isinstance(error, NothingYet)):
                # The file may be one that a broken plugin was meant to read.
                error.args = ("; ".join(dict.fromkeys([*str(error).split("; "), *self._problems])),)
                raise
            empty = build_table(paths[0].resolve(), "files", [], self._options)
            empty.design.arms = [ArmInfo(self._names[0] or empty.design.name)]
            empty.progress = Progress("running", reason=f"Waiting for the first trial. {error}")
            return empty
        self._wait = False  # a file that is emptied later leaves its last results in place
        return as_arms(paths, self._names, tables)

    def _assemble(self) -> _Snapshot:
        table = self._table()
        file = ", ".join(str(watched.path) for watched in self._watched)
        design, progress = table.design, table.progress
        design.scoring, columns = settle_scores(table, self._options, file)
        stages = columns.pop("stage", np.zeros(len(table), np.uint8))
        counted = _drop_steady_expected_failures(design, columns)
        rows = {stage: np.flatnonzero((stages == stage) & counted) for stage in Stage}
        progress.runs = max(progress.runs, int(columns["run"][rows[Stage.LIVE]].max(initial=0)))
        progress.activity, progress.in_flight = None, []  # there is no runner to send a request to
        check_size(file, len(design.arms), len(design.cases), progress.runs)
        results = Results(
            design, progress, labels=table.labels, rejudged=table.rejudged, chances=table.chances
        )
        results.spend = table.spend
        results.reviews = {(review.arm, review.case, review.run): review for review in table.reviews}
        for stage, chosen in rows.items():
            results.stage(stage).add_columns(
                columns if len(chosen) == len(table) else _taken(columns, chosen)
            )
        for pooled in table.pooled:
            start, end = np.searchsorted(rows[Stage.LIVE], pooled.rows).tolist()
            results.pooled.append(replace(pooled, rows=(start, end)))
        if progress.status != "running":
            results.trials.grid[results.trials.grid == Outcome.PENDING] = Outcome.SKIPPED
        progress.notes += _error_notes(table) + [f"{one[0].upper()}{one[1:]}." for one in self._problems]
        return _Snapshot(results, table, rows)


def row_trace(table: ResultTable, row: int) -> Trace | None:
    try:
        trace = table.trace(row)
    except (FlipwatchError, AttributeError, LookupError, TypeError, RecursionError) as error:
        # A trace is read only now, from parts of the file whose shape nothing has checked.
        return Trace(log=f"This trial's trace cannot be read: {error}")
    if trace and too_deep([trace.input, trace.expected, *(step.arguments for step in trace.steps)]):
        return Trace(log=f"This trial's trace {TOO_DEEP}.")
    return trace


def _drop_steady_expected_failures(design: Design, columns: dict[str, NDArray[Any]]) -> NDArray[np.bool_]:
    """Return which rows count. An expected failure does only if its test passes somewhere, and so flips."""
    expected, case = columns.pop("expected_failure", None), columns["case"]
    if expected is None or not expected.any():
        return np.ones(len(case), bool)
    counted = (expected == 0) | np.isin(case, case[columns["outcome"] == Outcome.PASS])
    kept = np.ones(len(design.cases), bool)
    kept[np.setdiff1d(case, case[counted])] = False
    design.cases, columns["case"] = list(compress(design.cases, kept)), (kept.cumsum() - 1)[case]
    return np.asarray(counted)


def _taken(columns: dict[str, NDArray[Any]], rows: NDArray[np.intp]) -> dict[str, NDArray[Any]]:
    return {name: column[rows] for name, column in columns.items()}


def _error_notes(table: ResultTable) -> list[str]:
    if not table.errors_fail or not (errors := int((table.columns["outcome"] == Outcome.ERROR).sum())):
        return []
    return [
        f"{table.design.origin} counts errors as fails ({errors:,} of {len(table):,} trials here). "
        "Flipwatch leaves them out of the mean, and counts them as fails only in the lower bound."
    ]
