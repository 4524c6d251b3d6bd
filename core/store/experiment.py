"""Reading an experiment file, finished or still being written."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec
import numpy as np
import zstandard

from flipwatch.core.limits import MAX_RESULT_BYTES
from flipwatch.core.model.forks import Fork
from flipwatch.core.model.records import ErrorKind, Outcome, Rejudgement, Review, Stage
from flipwatch.core.model.request import Request
from flipwatch.core.model.results import Progress, Results, Spend
from flipwatch.core.model.trace import Fixture, Trace
from flipwatch.core.stats.draws import drawn
from flipwatch.core.store.figures import CompressedTrial, unpack
from flipwatch.core.store.lock import failure_note, has_runner
from flipwatch.core.store.migration import read_design
from flipwatch.core.store.run_config import RunConfig
from flipwatch.core.store.schema import CELL, connect, damaged, explained, is_sqlite

T = TypeVar("T")

_ROWS_AT_ONCE = 20_000
_CONTACTS = ("calls ", "sends ")
_RUNNER_DIED = "The runner died. Every finished trial is kept; `flipwatch resume` runs the rest."


def is_experiment(path: Path) -> bool:
    """Any SQLite file is taken for one, so that opening it can say why it is not."""
    return is_sqlite(path) or path.suffix == ".flipwatch"


class ExperimentFile:
    """An open experiment file, as a `Source` of results. Only reviews and requests are written through it."""

    def __init__(self, path: Path) -> None:
        self.path = Path(path)
        self._connection = connect(self.path)
        self._mutex = threading.RLock()
        self._seen_state: tuple[int, int, bool] | None = None
        self._seen_generation: object = object()
        self._last_id: dict[str, int] = {}
        self._marked: list[tuple[int, int, int]] = []
        self.results: Results
        try:
            self.refresh()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._mutex:
            self._connection.close()

    def refresh(self) -> bool:
        alive = has_runner(self.path)  # asked first: a runner that ends meanwhile has said so in the file
        with self._using() as connection, connection:
            connection.execute("BEGIN")
            state = (connection.execute("PRAGMA data_version").fetchone()[0], connection.total_changes, alive)
            if state == self._seen_state:
                return False
            self._read(alive)
            self._seen_state = state
        return True

    def trace(self, arm: int, case: int, run: int, stage: Stage = Stage.LIVE) -> Trace | None:
        return self._unpack("trace", Trace, (stage, arm, case, run))

    def fixtures(self, arm: int, case: int, run: int, stage: Stage = Stage.LIVE) -> list[Fixture]:
        return self._unpack("fixtures", list[Fixture], (stage, arm, case, run)) or []

    def compressed_trials(self, arm: int) -> Iterator[CompressedTrial]:
        """Yield an arm's live trials, with reviews applied, for copying into another file."""
        sql = (
            'SELECT "case", run, trace, fixtures FROM trials JOIN traces USING (id) '
            "WHERE stage = ? AND arm = ? AND superseded = 0"
        )
        with self._using() as connection:
            for case, run, trace, fixtures in connection.execute(sql, [int(Stage.LIVE), arm]):
                if trial := self.results.trials.find(arm, case, run):
                    yield CompressedTrial(trial, trace, fixtures)

    def config(self) -> RunConfig:
        config = self._meta("recipe", RunConfig) or RunConfig()
        config.follow(self.path.resolve().parent)
        return config

    def code(self, *, live: bool = True) -> list[str]:
        """Describe what running it would execute and, if `live`, which servers it would contact."""
        config = self.config()
        lines = config.code
        if not live:
            lines = [line.partition(", calling ")[0] for line in lines if not line.startswith(_CONTACTS)]
        return [*lines, f"in the folder {config.folder}"] if lines else []

    def review(self, review: Review) -> None:
        self._query("INSERT INTO reviews (review) VALUES (?)", [msgspec.json.encode(review)])

    def add_request(self, request: Request) -> int:
        """Leave a request for the runner, and return its id."""
        values: dict[str, object] = {"action": request.action, "count": request.count}
        if request != Request(request.action, request.count):
            values["details"] = msgspec.json.encode(request)
        sql = f"INSERT INTO requests ({', '.join(values)}) VALUES ({', '.join('?' * len(values))})"
        with self._using() as connection:
            return connection.execute(sql, list(values.values())).lastrowid or 0

    def requests(self, after: int = 0) -> dict[int, Request]:
        """Return the requests that no runner has taken, by id."""
        rows = self._query("SELECT * FROM requests WHERE id > ? ORDER BY id", [after])
        with explained(self.path):
            return {
                number: msgspec.json.decode(details[0], type=Request)
                if any(details)
                else Request(action, count)
                for number, action, count, *details in rows
            }

    @contextmanager
    def _using(self) -> Iterator[sqlite3.Connection]:
        with self._mutex, explained(self.path):
            yield self._connection

    def _query(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        with self._using() as connection:
            return connection.execute(sql, values).fetchall()

    def _meta(self, key: str, shape: type[T]) -> T | None:
        rows = self._query("SELECT CAST(value AS BLOB) FROM meta WHERE key = ?", [key])
        with explained(self.path):
            return msgspec.json.decode(rows[0][0] or b"", type=shape) if rows else None

    def _unpack(self, column: str, shape: type[T], cell: tuple[int, ...]) -> T | None:
        sql = f"SELECT CAST({column} AS BLOB) FROM trials JOIN traces USING (id) WHERE {CELL}"
        rows = self._query(sql, [int(part) for part in cell])
        if not rows or rows[0][0] is None:
            return None
        with explained(self.path):
            if zstandard.frame_content_size(rows[0][0]) > MAX_RESULT_BYTES:
                raise damaged(self.path, "a trace is larger than any that Flipwatch writes")
            return msgspec.json.decode(zstandard.decompress(rows[0][0]), type=shape)

    def _new_records(self, table: str, column: str, shape: type[T]) -> list[T]:
        sql = f"SELECT id, CAST({column} AS BLOB) FROM {table} WHERE id > ? ORDER BY id"
        rows = self._query(sql, [self._last_id.get(table, 0)])
        if rows:
            self._last_id[table] = rows[-1][0]
        return [msgspec.json.decode(packed or b"", type=shape) for _, packed in rows]

    def _read(self, alive: bool) -> None:
        generation = self._meta("generation", int)
        progress = self._read_progress(alive)
        # Once complete, the cells that were never run are marked as skipped, which more runs may undo.
        if generation == self._seen_generation and not self._is_reopened(progress):
            results = self.results
        else:
            results = Results(read_design(self._connection), progress)
            self._last_id = {}
            self._marked = []
        results.progress = progress
        results.labels = self._meta("labels", list[str]) or [""]
        results.trials.reserve(
            len(results.design.arms),
            len(results.design.cases),
            max([progress.runs, *progress.case_runs.values()]),
        )
        results.spend = self._meta("spend", Spend)
        self._read_trials(results)
        if len(results.fork_trials):
            results.forks += self._new_records("forks", "fork", Fork)
        self._read_verdicts_given_later(results)
        self._mark_grid(results)
        self.results, self._seen_generation = results, generation

    def _is_reopened(self, progress: Progress) -> bool:
        return self.results.progress.status == "complete" != progress.status

    def _read_progress(self, alive: bool) -> Progress:
        progress = self._meta("progress", Progress)
        if progress is None:
            raise damaged(self.path, "its progress is missing")
        if not alive:
            if progress.status == "running":
                progress.status, progress.reason = "stopped", failure_note(self.path) or _RUNNER_DIED
            progress.activity, progress.in_flight, progress.backoff_until = None, [], 0.0
        return progress

    def _read_trials(self, results: Results) -> None:
        last = self._query("SELECT coalesce(max(id), 0) FROM trials")[0][0]
        first = self._last_id.get("trials", 0)
        read = 0
        for stage in Stage:
            if not self._query("SELECT 1 FROM trials WHERE stage = ? LIMIT 1", [int(stage)]):
                continue
            cursor = self._connection.execute(
                "SELECT CAST(figures AS BLOB) FROM trials WHERE id > ? AND +stage = ? ORDER BY id",
                (first, int(stage)),
            )
            if stage is Stage.LIVE:
                results.trials.make_room(min(len(results.trials) + last - first, results.trials.grid.size))
            while rows := cursor.fetchmany(_ROWS_AT_ONCE):
                results.stage(stage).add_packed(self._records(results, rows))
                read += len(rows)
        # The count comes from the index, and the rows from the table.
        if not first and read != self._query("SELECT count(*) FROM trials")[0][0]:
            raise damaged(self.path, "some trials cannot be read")
        self._last_id["trials"] = last

    def _records(self, results: Results, rows: list[tuple[bytes]]) -> Any:
        records = unpack([row[0] or b"" for row in rows])
        if records is None:
            raise damaged(self.path, "a trial does not match its checksum")
        ranges = {
            "arm": (0, len(results.design.arms) - 1),
            "case": (0, len(results.design.cases) - 1),
            "run": (1, np.inf),
            "outcome": (Outcome.ERROR, max(Outcome)),
            "error": (0, max(ErrorKind)),
            "model": (0, len(results.labels) - 1),
            "worker": (0, len(results.labels) - 1),
        }
        for name, (lowest, highest) in ranges.items():
            column = records[name].copy()  # contiguous, which is quicker to scan twice
            if column.min() < lowest or column.max() > highest:
                raise damaged(self.path, f"a trial has an impossible {name}")
        return records

    def _read_verdicts_given_later(self, results: Results) -> None:
        results.rejudged += self._new_records("rejudgements", "rejudgement", Rejudgement)
        for review in self._new_records("reviews", "review", Review):
            cell = (review.arm, review.case, review.run)
            trial = results.trials.find(*cell)
            if trial and (trial.outcome == Outcome.UNCLEAR or cell in results.reviews):
                results.reviews[cell] = review
                results.trials.add([msgspec.structs.replace(trial, outcome=review.outcome)])

    def _mark_grid(self, results: Results) -> None:
        grid = results.trials.grid
        sql = "SELECT run, chances FROM chances WHERE run > ?"
        for run, packed in self._query(sql, [max(results.chances, default=0)]):
            results.chances[run] = chances = np.frombuffer(packed, "<f8")
            if len(chances) != grid.shape[1] or not ((chances > 0) & (chances <= 1)).all():
                raise damaged(self.path, "a round has impossible chances")
            results.trials.reserve(0, 0, run)
            grid = results.trials.grid
            grid[:, ~drawn(results.design.seed, run, chances), run - 1] = Outcome.SKIPPED
        for cell in self._marked:
            if grid[cell] == Outcome.RUNNING:
                grid[cell] = Outcome.PENDING
        cells = ((arm, case, run - 1) for arm, case, run in results.progress.in_flight)
        self._marked = [cell for cell in cells if grid[cell] == Outcome.PENDING]
        for cell in self._marked:
            grid[cell] = Outcome.RUNNING
        if results.progress.status == "complete":
            grid[grid == Outcome.PENDING] = Outcome.SKIPPED
