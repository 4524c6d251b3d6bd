"""For logs that give each trial several named scores: which one to read, and what its value means."""

from collections.abc import Mapping, Sequence
from math import isfinite, nan
from pathlib import Path
from typing import Any

from flipwatch.core.errors import InputError
from flipwatch.core.model.records import ErrorKind, Outcome, Trial
from flipwatch.core.parsing.documents import as_text
from flipwatch.core.readers.options import ReadOptions
from flipwatch.core.readers.result_table import errored, scored
from flipwatch.core.readers.words import listing, outcome_of


def as_number(value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return nan
    return number if isfinite(number) else nan


def numbers_of(values: Mapping[str, Any]) -> dict[str, float]:
    return {name: number for name, value in values.items() if isfinite(number := as_number(value))}


class NamedScores:
    """Chooses the score to read, and turns each trial's value of it into a trial."""

    def __init__(self, path: Path, trials: Sequence[Mapping[str, Any]], options: ReadOptions) -> None:
        self._path, self._trials, self._options = path, trials, options
        names = list(dict.fromkeys(name for values in trials for name in values))
        flags = {flag: getattr(options, flag) for flag in ("scorer", "score", "selection", "later")}
        for flag, name in flags.items():
            if name and names and name not in names:
                raise InputError(path, f"has no score {name!r} for --{flag}; it has {listing(names)}")
        names = [name for name in names if name not in (options.selection, options.later)] or names
        if len(names) > 1 and not (options.score or options.scorer):
            raise InputError(path, f"has several scores, {listing(names, 30)}; pick one with --scorer")
        self.name = options.score or options.scorer or next(iter(names), "")

    def trial(self, values: Mapping[str, Any]) -> Trial:
        trial = self._graded(values.get(self.name))
        trial.selection = as_number(values.get(self._options.selection or ""))
        trial.later = as_number(values.get(self._options.later or ""))
        return trial

    def _graded(self, value: Any) -> Trial:
        if not self._options.passing and isfinite(number := as_number(value)):
            return scored(number)
        outcome = outcome_of(as_text(value), self._options.passing)
        if outcome in (Outcome.PASS, Outcome.SEV3):
            return scored(float(outcome == Outcome.PASS))
        if outcome is None:
            labels = listing(sorted({as_text(values.get(self.name)) for values in self._trials} - {""}))
            cause = f"the score {self.name!r} holds the labels {labels}; name those that pass with --passing"
            raise InputError(self._path, cause)
        return Trial(0, 0, 0, outcome) if outcome > Outcome.PASS else errored(ErrorKind.GRADER)
