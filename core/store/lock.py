"""One runner to a file. The kernel drops the lock when a runner dies, which is how viewers notice."""

import fcntl
import os
import time
from contextlib import suppress
from pathlib import Path

from flipwatch.core.errors import StoreError

_NOTE_BYTES = 1024


def _lock_path(experiment: Path) -> Path:
    return Path(f"{experiment.resolve()}.lock")


class RunnerLock:
    """The lock that a runner holds on an experiment file."""

    def __init__(self, experiment: Path) -> None:
        self._path = _lock_path(experiment)
        # A viewer's probe holds the lock for an instant, so one refusal proves nothing.
        for _ in range(20):
            if self._acquire():
                return
            time.sleep(0.01)
        raise StoreError(f"{experiment}: another runner is working on it. Watch it, or stop it first.")

    def _acquire(self) -> bool:
        self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o644)
        with suppress(BlockingIOError, FileNotFoundError):
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.path.samestat(os.fstat(self._descriptor), self._path.stat()):
                self._write_note("")  # claims the space now, for a message about a full disk
                return True
        os.close(self._descriptor)
        return False

    def _write_note(self, note: str) -> None:
        os.pwrite(self._descriptor, note.encode()[:_NOTE_BYTES].ljust(_NOTE_BYTES), 0)

    def release(self, failure_note: str = "") -> None:
        """`failure_note` tells viewers what could not be written to the experiment file itself."""
        with suppress(OSError):
            if failure_note:
                self._write_note(failure_note)
            else:
                self._path.unlink()
        os.close(self._descriptor)


def has_runner(experiment: Path) -> bool:
    try:
        with _lock_path(experiment).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def failure_note(experiment: Path) -> str:
    try:
        return _lock_path(experiment).read_text(errors="replace").strip()
    except OSError:
        return ""
