"""Which column plays which part: the one a flag names, else the one with a usual name. Never a guess."""

import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flipwatch.core.errors import InputError
from flipwatch.core.model.records import Outcome
from flipwatch.core.parsing.columns import Cells, Digests, Labels, Values, cell_text
from flipwatch.core.parsing.table import ColumnTable
from flipwatch.core.readers.options import ReadOptions
from flipwatch.core.readers.result_table import digest
from flipwatch.core.readers.table.names import (
    GROUPS,
    RUN_WORDS,
    given,
    names_arm,
    plain,
    role_of,
    run_series,
    usual_name,
)
from flipwatch.core.readers.words import is_blank, listing, outcome_of

_OWN_REPORT = {"arm", "case", "run", "verdict", "severity", "error", "score", "compliant"}

# Names of numbers that place or count a row, and do not grade it.
_NO_GRADE = re.compile(
    r"(^|[\s_.-])(id|idx|index|order|seed|timestamp|date|at|tokens)$|^(column|unnamed:) \d+$", re.IGNORECASE
)


class Roles:
    """Finds and reads the column for each part, such as the case or the verdict."""

    def __init__(self, table: ColumnTable, options: ReadOptions) -> None:
        self.table = table
        self.options = options
        self._flagged = {plain(name): role for role in GROUPS for name in given(options, role)}
        self._labels: dict[str, tuple[NDArray[np.int32], list[str]]] = {}
        self._cells: dict[str, Cells] = {}

    def refuse(self, cause: str, row: int | None = None) -> InputError:
        return InputError(self.table.path, cause, "" if row is None else self.table.place(row))

    def labels(self, name: str) -> tuple[NDArray[np.int32], list[str]]:
        if name not in self._labels:
            self._labels[name] = self._column(name, Labels).read()
        return self._labels[name]

    def cells(self, name: str) -> Cells:
        if name not in self._cells:
            self._cells[name] = self._column(name, Values).read(self.table.lone_comma)
        return self._cells[name]

    def checksums(self, name: str) -> NDArray[np.uint32]:
        """A checksum of each row's text, which is 0 for an empty cell."""
        if isinstance(column := self.table.columns[name], Digests):
            return column.read()
        codes, texts = self.labels(name)
        return np.array([digest(text) for text in texts], np.uint32)[codes]

    def amounts(self, name: str, whole: bool = False) -> Cells:
        """For a column that is read once. In a `whole` number, a lone comma separates thousands."""
        cells: Cells = self._column(name, Values).read("." if whole else self.table.lone_comma)
        return cells

    @property
    def is_own_report(self) -> bool:
        return _OWN_REPORT.issubset(self.table.names)

    def _column(self, name: str, kind: type) -> Any:
        if not isinstance(column := self.table.columns[name], kind):
            raise self.refuse(f"the column {name!r} is named by two flags that do not go together")
        return column

    def flagged(self, role: str) -> list[str] | None:
        """The columns that a flag names: none for `none`, and None without the flag."""
        if not (names := given(self.options, role)):
            return None
        found = []
        for name in names:
            alike = [column for column in self.table.columns if plain(column) == plain(name)]
            if not alike and name.lower() != "none":
                columns = listing(list(self.table.names), 40)
                raise self.refuse(f"has no column {name!r} for --{role}; its columns are {columns}")
            found += [name] if name in alike else alike[:1]
        return found

    def candidates(self, role: str, fits: Callable[[str], bool] = lambda _: True) -> list[str]:
        """The flag's columns, or else the fitting ones in the first group of usual names that has any."""
        if (flagged := self.flagged(role)) is not None:
            return flagged
        free = {name: usual_name(name) for name in self.table.columns if plain(name) not in self._flagged}
        for group in GROUPS[role]:
            if found := [name for name, usual in free.items() if usual in group and fits(name)]:
                return found
        return []

    def first(self, role: str) -> str | None:
        return next(iter(self.candidates(role)), None)

    def only(self, role: str, names: list[str], alike: Callable[[str, str], bool]) -> str | None:
        if not all(alike(names[0], other) for other in names[1:]):
            raise self.refuse(
                f"the {role} could be any of the columns {listing(names)}; pick one with --{role}"
            )
        return names[0] if names else None

    def same_groups(self, one: str, other: str) -> bool:
        """Whether two columns tell the same rows apart. Their codes follow the order of first appearance."""
        return np.array_equal(self.labels(one)[0], self.labels(other)[0])

    def case(self) -> str | None:
        return self.only("case", self.candidates("case"), self.same_groups)

    def arms(self) -> list[str]:
        names = self.candidates("arm")
        if self.options.arm:
            return names
        varying = [name for name in names if len(self.labels(name)[1]) > 1]
        if not all(self.same_groups(varying[0], other) for other in varying[1:]):
            flags = " ".join(f"--arm {name}" for name in varying)
            raise self.refuse(
                f"the arm could be any of the columns {listing(varying)}; pick one, or all: {flags}"
            )
        return varying[:1] or sorted(names, key=lambda name: "model" not in plain(name))[:1]

    def run_columns(self) -> list[str]:
        """The columns of a wide table, one for each run, in order."""
        if self.options.verdict or self.options.score or self.candidates("run"):
            return []
        series: dict[str, dict[str, int]] = defaultdict(dict)
        for name in self.table.columns:
            if plain(name) not in self._flagged and (found := run_series(name)):
                series[found[0]][name] = found[1]
        wide = [runs for start, runs in series.items() if len(runs) > 1 and start.startswith(RUN_WORDS)]
        if not wide and not self.candidates("verdict", self.holds_verdicts) and not self.candidates("score"):
            wide = list(series.values())  # names such as r1 and t2 may mean anything
        if len(wide) > 1:
            starts = listing([next(iter(runs)) for runs in wide])
            raise self.refuse(f"has several sets of run columns, starting with {starts}; keep one set")
        return sorted(wide[0], key=wide[0].__getitem__) if wide else []

    def holds_verdicts(self, name: str) -> bool:
        numbers, _, words = self.cells(name)
        if (
            plain(name) == "status"
        ):  # "ok" or "failed" there tells how the job ended, unless "pass" is among them
            return any(word.lower() in ("pass", "passed") for word in words) or (
                not self.candidates("score")
                and ({word.lower() for word in words} - {"error"} == {"", "fail"})
            )
        if self.options.passing and len(words) > 1:
            return True
        outcomes = [outcome_of(word) for word in words]
        numbers = numbers[~np.isnan(numbers)]
        some = len(numbers) or any(outcome and outcome >= Outcome.PASS for outcome in outcomes)
        return bool(some and ((numbers == 0) | (numbers == 1)).all())

    def holds_anything(self, name: str) -> bool:
        numbers, _, words = self.cells(name)
        return not (np.isnan(numbers).all() and all(map(is_blank, words)))

    def settings(self) -> dict[str, str]:
        """The columns that could name an arm and hold one value throughout."""
        found = (name for name in self.table.columns if names_arm(name) and not self.is_own_report)
        labels = {
            name: self.labels(name)[1] for name in found if isinstance(self.table.columns[name], Labels)
        }
        return (
            {} if self.options.arm else {plain(name): one[0] for name, one in labels.items() if len(one) == 1}
        )

    def hints(self) -> str:
        """Say which columns could be named with --verdict or --score, for a message."""
        rows = self.table.sample()
        verdicts, scores = [], []
        for name in self.table.names:
            texts = {cell_text(row.get(name)) for row in rows} - {""}
            if not texts or _NO_GRADE.search(name) or role_of(name) not in (None, "verdict", "score"):
                continue
            if all(text in ("0", "1") or outcome_of(text) for text in texts):
                verdicts.append(name)
            elif 2 * sum(map(_is_number, texts)) >= len(texts):
                scores.append(name)
        found = [
            f"--{role} ({listing(names, 20)})"
            for role, names in (("verdict", verdicts), ("score", scores))
            if names
        ]
        if found:
            return "name one with " + " or ".join(found)
        labels = [name for name in self.table.names if not role_of(name) and _few_labels(rows, name)]
        if labels:
            return f"if one of {listing(labels, 20)} holds labels, name it with --verdict and use --passing"
        return f"none of {listing(list(self.table.names), 20)} looks like one"


def _few_labels(rows: list[dict[str, Any]], name: str) -> bool:
    texts = {cell_text(row.get(name)) for row in rows}
    return len(texts) <= 12 and all(len(text) <= 30 and not _is_number(text) for text in texts)


def _is_number(text: str) -> bool:
    return text.lstrip("-").rstrip("%").replace(".", "").replace(",", "").isdigit()
