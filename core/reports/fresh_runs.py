"""The fresh runs of suspect cases, which the grids show under each case's own runs."""

import numpy as np
from numpy.typing import NDArray

from flipwatch.core.model.records import Outcome
from flipwatch.core.model.results import Results


def fresh_runs(results: Results) -> dict[int, NDArray[np.uint8]]:
    """For each case that has any, their outcomes as [arm, run - 1], with a row for every arm."""
    grid = results.confirm.grid
    padding = [(0, len(results.design.arms) - len(grid)), (0, 0)]
    return {case: np.pad(grid[:, case], padding) for case in np.flatnonzero(grid.any((0, 2))).tolist()}


def fresh_count(outcomes: NDArray[np.uint8]) -> str:
    """One arm's passes out of its graded fresh runs, as in "0/10"."""
    return f"{np.count_nonzero(outcomes == Outcome.PASS)}/{np.count_nonzero(outcomes >= Outcome.PASS)}"
