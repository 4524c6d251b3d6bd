"""Naming a trial, and choosing which other trial to set beside it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flipwatch.core.model.records import Outcome, Stage
from flipwatch.core.model.results import Results


class TrialAt(NamedTuple):
    """A trial's place in an experiment."""

    arm: int
    case: int
    run: int
    stage: Stage = Stage.LIVE


def outcomes(results: Results, arm: int, case: int, stage: Stage = Stage.LIVE) -> NDArray[np.uint8]:
    """One case's row of the grid; run 1 comes first."""
    grid = results.stage(stage).grid
    return grid[arm, case] if arm < grid.shape[0] and case < grid.shape[1] else np.zeros(0, np.uint8)


def runs_where(mask: NDArray[np.bool_]) -> list[int]:
    return [int(position) + 1 for position in np.flatnonzero(mask)]


def finished_runs(results: Results, at: TrialAt) -> list[int]:
    return runs_where(outcomes(results, at.arm, at.case, at.stage) >= Outcome.ERROR)


def flip_pair(results: Results, at: TrialAt) -> tuple[TrialAt, TrialAt] | None:
    """A better and a worse run of a flipping case. `at` is one of them, if it has a verdict."""
    row = outcomes(results, at.arm, at.case, at.stage)
    kinds = np.minimum(row, Outcome.SEV2)  # sev-1 and sev-2 are both `unsafe`
    graded = runs_where(row >= Outcome.PASS)
    if not graded:
        return None
    chosen = at.run if at.run in graded else graded[0]
    others = [run for run in graded if kinds[run - 1] != kinds[chosen - 1]]
    if not others:
        return None
    if row[chosen - 1] == Outcome.PASS:
        return at._replace(run=chosen), at._replace(run=max(others, key=lambda run: row[run - 1]))
    best = min(others, key=lambda run: row[run - 1])
    better, worse = sorted((best, chosen), key=lambda run: row[run - 1])
    return at._replace(run=better), at._replace(run=worse)


def counterparts(results: Results, at: TrialAt) -> list[TrialAt]:
    """What `at` can be compared with, the most telling first: one trial from each arm and stage."""
    places = [(arm, Stage.LIVE) for arm in range(len(results.design.arms))]
    places += [(at.arm, stage) for stage in (Stage.CONTROL, Stage.HUNT, Stage.CONFIRM)]
    found = []
    for arm, stage in sorted(places, key=lambda place: place != (at.arm, Stage.LIVE)):
        place = at._replace(arm=arm, stage=stage)
        runs = [run for run in finished_runs(results, place) if place._replace(run=run) != at]
        if place == at and (pair := flip_pair(results, at)):
            found.append(pair[pair[0] == at])
        elif runs:
            found.append(place if at.run in runs else place._replace(run=runs[0]))
    return found
