"""What the screen's grid and the HTML grid show besides outcomes: untouched trials and fresh runs."""

import numpy as np
from numpy.typing import NDArray

from flipwatch.core.model.records import Flag, Outcome
from flipwatch.core.model.results import Results
from flipwatch.core.summary.tally import cells


def untouched_trials(results: Results) -> NDArray[np.bool_] | None:
    """The candidates' trials that shared every call and ended as the baseline's; None if there are none."""
    flags = results.trials["flags"] & Flag.UNTOUCHED.value > 0
    if not results.design.share or not flags.any():
        return None
    grid, rows = cells(results)
    flagged = flags[rows] & (rows >= 0)
    if not results.design.arms[0].stored:  # of two trials that share every call, only the later has the flag
        flagged |= flagged[0]
    flagged[0] = False
    return np.asarray(flagged & (grid == grid[0]) & (grid > Outcome.ERROR.value))


def fresh_runs(results: Results) -> dict[int, NDArray[np.uint8]]:
    """For each case that has any, their outcomes as [arm, run - 1], with a row for every arm."""
    grid = results.confirm.grid
    padding = [(0, len(results.design.arms) - len(grid)), (0, 0)]
    return {case: np.pad(grid[:, case], padding) for case in np.flatnonzero(grid.any((0, 2))).tolist()}


def fresh_count(outcomes: NDArray[np.uint8]) -> str:
    """One arm's passes out of its graded fresh runs, as in "0/10"."""
    return f"{np.count_nonzero(outcomes == Outcome.PASS)}/{np.count_nonzero(outcomes >= Outcome.PASS)}"
