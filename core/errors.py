"""The errors a caller can see, and the exit statuses they lead to."""

from collections.abc import Iterable
from difflib import get_close_matches
from enum import IntEnum


class ExitStatus(IntEnum):
    """What the command line exits with."""

    PASS = 0
    BLOCKED = 1
    BAD_INPUT = 2
    UNDECIDED = 3
    INTERRUPTED = 130


class FlipwatchError(Exception):
    """The base of every error that Flipwatch raises. Its message is written for the user."""


class InputError(FlipwatchError):
    """A suite, case file, rule or result file cannot be used. Names the file, the place and the cause."""

    def __init__(self, file: object, cause: str, place: str = "") -> None:
        super().__init__(f"{file}: {place}: {cause}" if place else f"{file}: {cause}")


class StoreError(FlipwatchError):
    """An experiment file is damaged, foreign, too new, in use or cannot be written."""


def near_miss(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    return next(iter(get_close_matches(word.lower(), list(known), n=1, cutoff=cutoff)), None)


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or all of them."""
    names = sorted(known)
    if near := near_miss(word, names):
        return f"did you mean {near!r}?"
    return f"expected one of: {', '.join(names)}"


class ConfigError(Exception):
    """A fault in one key of a table. Whoever catches it knows the file and the table."""

    def __init__(self, key: str, cause: str) -> None:
        self.key, self.cause = key, cause
