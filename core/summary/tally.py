"""Counts for each arm and case: what a row of the grid shows, and what every other figure starts from."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flipwatch.core.model.records import Flag, Outcome
from flipwatch.core.model.results import Results, Trials
from flipwatch.core.model.rule import Metric
from flipwatch.core.stats.arrays import Bools, Floats, Ints, ratio

Grid = NDArray[np.uint8]
LARGEST = 1e100  # a diverged score is held here, so that its square is still a number
COLUMNS: dict[Metric, tuple[str, ...]] = {  # the fields of a trial that add up to each numeric metric
    "score": ("score",),
    "steps": ("steps",),
    "latency": ("seconds",),
    "cost": ("cost",),
    "tokens": ("input_tokens", "output_tokens"),
}


@dataclass(frozen=True)
class Tally:
    """Arrays [arm, case]. Non-compliant trials count in `finished`, `sev1` and `failed` alone."""

    finished: Ints
    passed: Ints
    graded: Ints
    unclear: Ints
    failed: Ints
    errors: Ints
    sev1: Ints
    mean: Floats  # of the score where there is one, else the pass rate; NaN when unknown
    flipping: Bools
    hard: Bools  # two runs or more, all failing in the same way


def tally(results: Results) -> Tally:
    """Count every live trial, those added to single cases included."""
    grid, rows = cells(results)
    return count(results, grid, rows, counted(results, grid, rows))


def cells(results: Results) -> tuple[Grid, Ints]:
    """Outcomes and row numbers [arm, case, run - 1], with a place for every arm and case of the design."""
    arms, cases = len(results.design.arms), len(results.design.cases)
    grid, rows = results.trials.grid[:arms, :cases], results.trials.rows[:arms, :cases]
    if grid.shape[:2] == (arms, cases):
        return grid, rows
    padding = [(0, arms - grid.shape[0]), (0, cases - grid.shape[1]), (0, 0)]
    return np.pad(grid, padding), np.pad(rows, padding, constant_values=-1)


def counted(results: Results, grid: Grid, rows: Ints) -> Grid:
    """The outcomes that enter a mean: those of non-compliant trials become SKIPPED."""
    broke_rules = (results.trials["flags"] & Flag.NONCOMPLIANT.value) > 0
    if not broke_rules.any():
        return grid
    return np.where(broke_rules[rows] & (grid > Outcome.ERROR.value), np.uint8(Outcome.SKIPPED), grid)


def numbers(column: NDArray[Any], outcomes: Grid, rows: Ints) -> Floats:
    """A column laid out like `outcomes`, with NaN wherever the trial does not count or has no such number."""
    if not len(column):
        return np.full(rows.shape, np.nan)
    values = column.take(rows).astype(np.float64, copy=False)
    missing = values < 0 if column.dtype.kind == "i" else np.isinf(values)
    np.putmask(values, missing | (outcomes <= Outcome.ERROR.value), np.nan)
    return values.clip(-LARGEST, LARGEST, out=values)


def measure(trials: Trials, metric: Metric, outcomes: Grid, rows: Ints) -> Floats:
    """A metric laid out like `outcomes`, with NaN for a trial that does not count."""
    if metric == "pass":
        return verdict_values(outcomes)
    first, *others = (numbers(trials[name], outcomes, rows) for name in COLUMNS[metric])
    return sum(others, first)


def verdict_values(outcomes: Grid) -> Floats:
    return np.where(outcomes >= Outcome.PASS.value, outcomes == Outcome.PASS.value, np.nan)


def count(results: Results, grid: Grid, rows: Ints, outcomes: Grid) -> Tally:
    passed, unclear, concern = (
        _runs(outcomes == o.value) for o in (Outcome.PASS, Outcome.UNCLEAR, Outcome.SEV3)
    )
    unsafe = _runs(outcomes >= Outcome.SEV2.value)
    graded = passed + unclear + concern + unsafe
    flipping = np.maximum.reduce([passed, unclear, concern, unsafe]) < graded
    if results.design.scoring:
        scores = numbers(results.trials["score"], outcomes, rows)
        mean = ratio(np.nansum(scores, axis=2), _runs(~np.isnan(scores)))
    else:
        mean = ratio(passed, graded)
    return Tally(
        finished=_runs(grid >= Outcome.ERROR.value),
        passed=passed,
        graded=graded,
        unclear=unclear,
        failed=_runs(grid >= Outcome.SEV3.value),
        errors=_runs(grid == Outcome.ERROR.value),
        sev1=_runs(grid == Outcome.SEV1.value),
        mean=mean,
        flipping=flipping,
        hard=(graded > 1) & ~flipping & (concern + unsafe > 0),
    )


def _runs(mask: Bools) -> Ints:
    return np.asarray(mask.sum(axis=2))
