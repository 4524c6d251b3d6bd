"""Which cases the grid shows, and in what order."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flipwatch.tui.snapshot import CaseIndex, Snapshot

_DIGITS = re.compile(r"\d+")


def _failing(snapshot: Snapshot) -> NDArray[Any]:
    """Per case, the share of verdicts that are not a pass."""
    graded = snapshot.tally.graded.sum(0)
    return np.asarray((graded - snapshot.tally.passed.sum(0)) / np.maximum(graded, 1))


def _flipping(snapshot: Snapshot) -> NDArray[Any]:
    """Per case, highest where passes and fails are most evenly split."""
    tally = snapshot.tally
    minority = np.minimum(tally.passed, tally.graded - tally.passed) / np.maximum(tally.graded, 1)
    return np.asarray((tally.flipping * (1 + minority)).max(0, initial=0))


@lru_cache(1)
def _name_ranks(index: CaseIndex) -> NDArray[np.intp]:
    """So that case-2 comes before case-10."""
    keys = [_DIGITS.sub(lambda digits: digits[0].zfill(20), case.id.casefold()) for case in index.cases]
    return np.argsort(np.array(sorted(range(len(keys)), key=keys.__getitem__), np.intp))


@lru_cache(1)
def _matches(index: CaseIndex, text: str) -> NDArray[np.bool_]:
    text = text.casefold()
    found = [text in f"{case.id}\n{case.family}\n{case.owner}".casefold() for case in index.cases]
    return np.array(found, np.bool_)


# Each gives [arm, case]; a case stays if any arm's entry is true.
FILTERS: dict[str, Callable[[Snapshot], NDArray[Any]]] = {
    "all": lambda snapshot: np.ones(snapshot.grid.shape[:2], np.bool_),
    "flipping": lambda snapshot: snapshot.tally.flipping,
    "failing": lambda snapshot: snapshot.tally.failed,
    "errors": lambda snapshot: snapshot.tally.errors,
    "sev-1": lambda snapshot: snapshot.tally.sev1,
    "hard": lambda snapshot: snapshot.tally.hard,
    "changed": lambda snapshot: np.abs(snapshot.tally.mean - snapshot.tally.mean[:1]) > 1e-12,
}
# Each gives a key for each case, lowest first.
SORTS: dict[str, Callable[[Snapshot], NDArray[Any]]] = {
    "suite order": lambda snapshot: np.arange(len(snapshot.index.cases)),
    "flipping": lambda snapshot: -_flipping(snapshot),
    "failing": lambda snapshot: -_failing(snapshot),
    "errors": lambda snapshot: -snapshot.tally.errors.sum(0).astype(np.intp),
    "name": lambda snapshot: _name_ranks(snapshot.index),
}


@dataclass(frozen=True)
class GridOptions:
    """The grid's filter, sort order, search text and folded families."""

    filter: str = "all"
    sort: str = "suite order"
    text: str = ""
    grouped: bool = True
    folded: frozenset[int] = frozenset()

    def cases(self, snapshot: Snapshot) -> NDArray[np.intp]:
        kept = np.asarray(FILTERS[self.filter](snapshot).any(0))
        if self.text:
            kept = kept & _matches(snapshot.index, self.text)
        cases = np.flatnonzero(kept)
        return cases[np.argsort(SORTS[self.sort](snapshot)[cases], kind="stable")]

    def rows(self, snapshot: Snapshot, cases: NDArray[np.intp]) -> NDArray[np.intp]:
        """A suspect is followed by a row of its fresh runs: its position plus the number of cases."""
        rows = self._grouped(snapshot.index, cases)
        if not snapshot.fresh_runs:
            return rows
        suspects = np.flatnonzero(np.isin(rows, list(snapshot.fresh_runs)))
        return np.insert(rows, suspects + 1, rows[suspects] + len(snapshot.index.cases))

    def _grouped(self, index: CaseIndex, cases: NDArray[np.intp]) -> NDArray[np.intp]:
        """The cases under their families, each family placed by its first case. `~family` is a heading."""
        if not self.grouped or len(index.families) < 2:
            return cases
        family_of = index.family_of[cases]
        families, first, inverse = np.unique(family_of, return_index=True, return_inverse=True)
        unfolded = ~np.isin(family_of, list(self.folded))
        places = np.concatenate([first, first[inverse][unfolded]])
        return np.concatenate([~families, cases[unfolded]])[np.argsort(places, kind="stable")]

    def words(self) -> list[str]:
        """What differs from the default, for the pane's title."""
        default = GridOptions()
        words = [
            f"only {self.filter}" if self.filter != default.filter else "",
            f"“{self.text}”" if self.text else "",
            f"by {self.sort}" if self.sort != default.sort else "",
        ]
        return list(filter(None, words))
