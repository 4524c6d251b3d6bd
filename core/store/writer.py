"""The one writer of an experiment file. Commits are grouped, on a thread of their own."""

import os
import sqlite3
import threading
import time
from asyncio import AbstractEventLoop
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import count, groupby, islice
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Self

import msgspec
import numpy as np
import zstandard
from numpy.typing import NDArray

from flipwatch.core.errors import StoreError
from flipwatch.core.model.forks import Fork
from flipwatch.core.model.records import Outcome, Rejudgement, Review, Stage, Trial
from flipwatch.core.model.results import Design, Progress, Spend
from flipwatch.core.model.trace import Fixture, Trace
from flipwatch.core.store.figures import CompressedTrial, pack
from flipwatch.core.store.lock import RunnerLock
from flipwatch.core.store.migration import migrate
from flipwatch.core.store.run_config import RunConfig
from flipwatch.core.store.schema import CELL, SCHEMA, connect, damaged, explained

Statement = tuple[str, Sequence[Any]]

_SECONDS_BETWEEN_COMMITS = 0.01
_PUT_META = "INSERT OR REPLACE INTO meta VALUES (?, ?)"
_ADD_TRIAL = 'INSERT INTO trials (id, stage, arm, "case", run, outcome, figures) VALUES '
_ADD_TRACE = "INSERT INTO traces VALUES "
_ROWS_AT_ONCE = 128
_SUPERSEDE = f"UPDATE trials SET superseded = id WHERE {CELL} AND outcome = {Outcome.ERROR:d}"
_encode = msgspec.json.encode


class Writer:
    """Queues writes to one file. Only opening and closing block.

    A write that fails sets `failure`, and `close` raises it.
    """

    def __init__(self, path: Path, lock: RunnerLock) -> None:
        self.path = path
        self.failure: StoreError | None = None
        self._lock = lock
        self._connection = connect(path)
        (last,) = self._connection.execute("SELECT coalesce(max(id), 0) FROM trials").fetchone()
        self._numbers = count(last + 1)
        self._home = path.resolve(), path.stat()
        self._compress = zstandard.ZstdCompressor(level=1, write_checksum=True).compress
        self._queue: SimpleQueue[list[Statement] | Callable[[], None] | None] = SimpleQueue()
        self._group: list[Statement] | None = None
        self._after_group: list[Callable[[], None]] = []
        self.loop: AbstractEventLoop | None = None
        self._spend: Spend | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._commit_forever, name="flipwatch-writer", daemon=True)
        self._thread.start()

    @classmethod
    def create(
        cls,
        path: Path,
        design: Design,
        config: RunConfig | None = None,
        copied: Iterable[CompressedTrial] = (),
        labels: Sequence[str] = ("",),
    ) -> Self:
        """Create a file that holds the `copied` trials, whose models and workers are among `labels`."""
        refuse_existing(path)
        with explained(path):
            path.parent.mkdir(parents=True, exist_ok=True)
        with _locked(path) as lock:
            refuse_existing(path)
            progress = Progress(status="running", activity="live", runs=design.runs or 0)
            meta = {"design": design, "progress": progress, "recipe": config or RunConfig(), "labels": labels}
            _lay_out(path, meta, copied)
            return cls(path, lock)

    @classmethod
    def reopen(cls, path: Path) -> Self:
        with closing(connect(path)) as connection, _locked(path) as lock:
            (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
            if verdict != "ok":
                raise damaged(path, verdict.splitlines()[-1])
            migrate(connection)
            return cls(path, lock)

    def add(
        self,
        trial: Trial,
        trace: Trace,
        fixtures: Sequence[Fixture] = (),
        stage: Stage = Stage.LIVE,
        *,
        again: bool = False,
    ) -> None:
        """With `again` it takes the place of an error. Nothing can take the place of a verdict."""
        cell = (int(stage), trial.arm, trial.case, trial.run)
        packed_fixtures = self._compress(_encode(fixtures)) if fixtures else None
        statements: list[Statement] = [(_SUPERSEDE, cell)] if again else []
        statements += _rows(
            next(self._numbers), stage, trial, self._compress(_encode(trace)), packed_fixtures
        )
        self._put(statements)

    def set_progress(self, progress: Progress) -> None:
        self.set("progress", progress)

    def set(self, key: str, value: object) -> None:
        self._put([(_PUT_META, (key, _encode(value)))])

    def set_spend(self, spend: Spend) -> None:
        """Store the running total with the next commit, however many calls change it meanwhile."""
        pending, self._spend = self._spend, spend
        if pending is None:
            self._queue.put([])

    def add_review(self, review: Review) -> None:
        self._put([("INSERT INTO reviews (review) VALUES (?)", (_encode(review),))])

    def set_design(self, design: Design) -> None:
        self._put([(_PUT_META, ("design", _encode(design))), _new_generation()])

    def drop_requests(self, up_to: int) -> None:
        self._put([("DELETE FROM requests WHERE id <= ?", (up_to,))])

    def set_chances(self, run: int, chances: NDArray[np.float64]) -> None:
        self._put([("INSERT OR REPLACE INTO chances VALUES (?, ?)", (run, chances.astype("<f8").tobytes()))])

    def add_rejudgement(self, rejudgement: Rejudgement) -> None:
        self._put([("INSERT INTO rejudgements (rejudgement) VALUES (?)", (_encode(rejudgement),))])

    def add_fork(self, fork: Fork) -> None:
        self._put([("INSERT INTO forks (fork) VALUES (?)", (_encode(fork),))])

    def clear(self, stage: Stage) -> None:
        self._put(
            [
                ("DELETE FROM traces WHERE id IN (SELECT id FROM trials WHERE stage = ?)", (int(stage),)),
                ("DELETE FROM trials WHERE stage = ?", (int(stage),)),
                _new_generation(),
            ]
        )

    @contextmanager
    def together(self) -> Iterator[None]:
        """What is written inside reaches the file whole or not at all."""
        group: list[Statement] = []
        self._group = group
        try:
            yield
        finally:
            self._group = None
        self._queue.put(group)
        for callback in self._after_group:
            self._queue.put(callback)
        self._after_group.clear()

    def then(self, callback: Callable[[], None]) -> None:
        """Call back, once all before it is committed: on `loop` if set, else on the writer's thread."""
        if self._group is None:
            self._queue.put(callback)
        else:
            self._after_group.append(callback)

    def was_moved(self) -> bool:
        try:
            return not os.path.samestat(self._home[0].stat(), self._home[1])
        except OSError:
            return True

    def close(self) -> None:
        self._queue.put(None)
        self._closing.set()
        self._thread.join()
        with suppress(sqlite3.Error):
            # With a viewer attached, closing would leave the newest rows in the -wal file alone.
            self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        self._connection.close()
        self._lock.release(str(self.failure or ""))
        if self.failure:
            raise self.failure

    def _put(self, statements: list[Statement]) -> None:
        if self._group is None:
            self._queue.put(statements)
        else:
            self._group += statements

    def _commit_forever(self) -> None:
        while True:
            batch = [self._queue.get()]
            batch += [self._queue.get() for _ in range(self._queue.qsize())]
            try:
                if not self.failure:
                    self._commit(statement for item in batch if isinstance(item, list) for statement in item)
                    callbacks = [item for item in batch if callable(item)]
                    if self.loop:
                        self.loop.call_soon_threadsafe(_call_each, callbacks)
                    else:
                        _call_each(callbacks)
            except StoreError as error:
                self.failure = error
            if None in batch:
                return
            self._closing.wait(_SECONDS_BETWEEN_COMMITS)

    def _commit(self, statements: Iterable[Statement]) -> None:
        with explained(self.path), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            for sql, values in _merged(statements):
                self._connection.execute(sql, values)
            spend, self._spend = self._spend, None
            if spend:
                self._connection.execute(_PUT_META, ("spend", _encode(spend)))


def _rows(number: int, stage: Stage, trial: Trial, trace: bytes, fixtures: bytes | None) -> list[Statement]:
    row = (number, int(stage), trial.arm, trial.case, trial.run, int(trial.outcome), pack(trial))
    return [(_ADD_TRIAL, row), (_ADD_TRACE, (number, trace, fixtures))]


def _marks(values: Sequence[object]) -> str:
    return f"({', '.join('?' * len(values))})"


def _merged(statements: Iterable[Statement]) -> Iterator[Statement]:
    """Many trials as one statement. After each, this thread must win the GIL back from a busy event loop."""
    for are_rows, group in groupby(statements, lambda statement: statement[0] in (_ADD_TRIAL, _ADD_TRACE)):
        if not are_rows:
            yield from group
            continue
        while some := list(islice(group, 2 * _ROWS_AT_ONCE)):  # trials and their traces alternate
            for rows in (some[0::2], some[1::2]):
                sql, first = rows[0]
                marks = ", ".join([_marks(first)] * len(rows))
                yield sql + marks, [value for _, values in rows for value in values]


def _call_each(callbacks: list[Callable[[], None]]) -> None:
    for callback in callbacks:
        callback()


def _new_generation() -> Statement:
    """Tells viewers to read the file again from the start."""
    return _PUT_META, ("generation", _encode(time.time_ns()))


def refuse_existing(path: Path) -> None:
    if os.path.lexists(path):
        raise StoreError(
            f"{path}: already exists, and is never overwritten. Resume it, or name another file."
        )


@contextmanager
def _locked(path: Path) -> Iterator[RunnerLock]:
    """Take the lock, and keep it unless the block fails."""
    with explained(path):
        lock = RunnerLock(path)
        try:
            yield lock
        except BaseException:
            lock.release()
            raise


def _lay_out(path: Path, meta: Mapping[str, object], copied: Iterable[CompressedTrial]) -> None:
    """Build the file under another name, so that a crash leaves a whole file or none."""
    draft = Path(f"{path}.new")
    for leftover in (draft, f"{draft}-wal", f"{path}-wal", f"{path}-shm"):
        Path(leftover).unlink(missing_ok=True)
    with closing(sqlite3.connect(draft)) as connection, connection:
        connection.executescript(f"PRAGMA synchronous = NORMAL; {SCHEMA}")
        connection.executemany(_PUT_META, [(key, _encode(value)) for key, value in meta.items()])
        for number, (trial, trace, fixtures) in enumerate(copied, 1):
            for sql, values in _rows(number, Stage.LIVE, trial, trace, fixtures):
                connection.execute(sql + _marks(values), values)
    draft.rename(path)
