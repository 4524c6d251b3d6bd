"""What an installed package implements to add a reader for its own result files."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from msgspec import Struct

from flipwatch.core.model.records import Verdict


class ImportedTrial(Struct):
    """One trial of a result file. With an `error`, or with neither verdict nor score, it is an error."""

    case: str
    verdict: Verdict | None = None
    score: float | None = None
    error: str = ""
    run: int | None = None  # without it, a case's trials are its runs, in order
    arm: str = ""
    family: str = ""
    input: Any = None
    output: str = ""
    seconds: float | None = None
    cost: float | None = None  # dollars


class Reader(ABC):
    """Reads one format. Register a subclass under the entry-point group `flipwatch.readers`."""

    suffixes: tuple[str, ...] = ()  # in lower case, with the dot; the reader is offered only such files

    def recognises(self, path: Path) -> bool:
        """Say whether the file is in this format. Override it where the suffix is shared, as `.json` is."""
        return True

    @abstractmethod
    def read(self, path: Path) -> Iterable[ImportedTrial]:
        """Return the file's trials, or raise an `InputError` that says what is wrong with it."""
