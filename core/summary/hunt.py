"""The hunt's count for each case: how often each candidate has won it and lost it, reruns included."""

from math import log

import numpy as np

from flipwatch.core.model.records import Flag, Outcome
from flipwatch.core.model.results import Results, Trials
from flipwatch.core.stats.arrays import Bools, Ints
from flipwatch.core.summary.stopping import alpha_each
from flipwatch.core.summary.tally import Grid

BET = 0.9


def broken(losses: Ints, wins: Ints, cases: int, alpha: float) -> Bools:
    """Whether each case's e-value has reached `cases` / α."""
    return np.asarray(losses * log(1 + BET) + wins * log(1 - BET) >= log(max(1, cases) / alpha))


class HuntTally:
    """Counts [arm, case] of the runs that only this arm passed, and of those that only the baseline did."""

    def __init__(self, results: Results) -> None:
        design = results.design
        self._shape, self._alpha = (len(design.arms), len(design.cases)), alpha_each(design)
        self.reruns = self._outcomes(results.hunt)
        outcomes = np.dstack((self._outcomes(results.trials), self.reruns))
        passed, failed = outcomes == Outcome.PASS.value, outcomes >= Outcome.SEV3.value
        self.wins, self.losses = (passed & failed[:1]).sum(axis=2), (failed & passed[:1]).sum(axis=2)

    def _outcomes(self, trials: Trials) -> Grid:
        grid = np.zeros((*self._shape, trials.grid.shape[2]), np.uint8)
        outcomes = np.where(
            trials["flags"] & Flag.NONCOMPLIANT.value, Outcome.SKIPPED.value, trials["outcome"]
        )
        grid[trials["arm"], trials["case"], trials["run"] - 1] = outcomes
        return grid

    def named(self, cases: int | slice = slice(None)) -> Bools:
        """[arm, case], or [arm] for one case: whether the arm is shown to have broken it."""
        return broken(self.losses[:, cases], self.wins[:, cases], self._shape[1], self._alpha)
