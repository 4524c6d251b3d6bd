"""What the screen draws from: copies that stay consistent while the source goes on growing."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from msgspec import structs
from numpy.typing import NDArray
from rich.cells import cell_len

from flipwatch.core.explain.runs import TrialAt
from flipwatch.core.model.records import Interval, Outcome, Review
from flipwatch.core.model.results import CaseInfo, Design, Progress, Results
from flipwatch.core.model.summary import Summary, TrialRef
from flipwatch.core.reports.grid_marks import fresh_runs, untouched_trials
from flipwatch.core.stats.arrays import known
from flipwatch.core.summary.tally import Tally, cells, count, counted, numbers
from flipwatch.core.wording import Scale, one_line

MOST_LISTED = 500  # entries in one list; the grid's filters reach the rest


class CaseIndex:
    """The cases and their families, indexed once and kept until the cases change."""

    def __init__(self, cases: list[CaseInfo]) -> None:
        self.cases = list(cases)
        self.position = {case.id: at for at, case in enumerate(cases)}
        numbers: dict[str, int] = {}
        self.family_of = np.array([numbers.setdefault(case.family, len(numbers)) for case in cases], np.intp)
        self.families = list(numbers)
        self.any_critical = any(case.critical for case in cases)
        self.longest_name = max(map(cell_len, [*self.position, *numbers]), default=0)


class ScoreGrid(NamedTuple):
    """Every trial's score, laid out like the grid."""

    values: NDArray[np.float64]  # [arm, case, run - 1]; NaN where there is none
    span: Interval  # lowest and highest
    compliant_span: Interval


@dataclass(frozen=True)
class Snapshot:
    """The grid and the runner's progress at one moment."""

    design: Design
    progress: Progress
    index: CaseIndex
    arms: list[str]  # their names, fit to print
    grid: NDArray[np.uint8]
    present: frozenset[Outcome]  # the states that the grid holds
    noncompliant: NDArray[np.bool_]
    untouched: NDArray[np.bool_] | None  # None where no trial had every call shared
    fresh_runs: dict[int, NDArray[np.uint8]]  # of each suspect case, as [arm, run - 1]
    scores: ScoreGrid | None
    tally: Tally
    reviews: dict[tuple[int, int, int], Review]

    @property
    def scale(self) -> Scale:
        return Scale(rates=self.design.scoring is None)

    def arm_position(self, name: str) -> int:
        return next(at for at, info in enumerate(self.design.arms) if info.name == name)

    def find(self, trial: TrialRef) -> TrialAt:
        return TrialAt(self.arm_position(trial.arm), self.index.position[trial.case], trial.run)

    def differing_run(self, case: int, baseline: int, candidate: int) -> int:
        """The first run in which the two arms' outcomes differ, else the first that both finished."""
        pair = self.grid[[baseline, candidate], case]
        both = (pair > Outcome.ERROR.value).all(0)
        return 1 + int(np.argmax(both.astype(np.intp) + (both & (pair[0] != pair[1]))))

    def name(self, trial: TrialAt) -> str:
        """As in "new outage-04 run 2"; the arm is left out where there is only one."""
        arm = f"{self.arms[trial.arm]} " if len(self.arms) > 1 else ""
        return f"{arm}{one_line(self.index.cases[trial.case].id)} run {trial.run}"


class FailedTrial(NamedTuple):
    """A trial that a pane lists, and why it failed."""

    trial: TrialAt
    reason: str


@dataclass(frozen=True)
class SummarySnapshot:
    """The summary, with the snapshot that it describes and the trials that its panes list."""

    snapshot: Snapshot
    summary: Summary
    sev1: list[FailedTrial]
    control_failures: list[FailedTrial]


def take_snapshot(results: Results, last: Snapshot | None = None) -> Snapshot:
    design = results.design
    index = last.index if last and last.index.cases == design.cases else CaseIndex(design.cases)
    grid, rows = cells(results)
    outcomes = counted(results, grid, rows)
    noncompliant = outcomes != grid
    return Snapshot(
        design=structs.replace(design, arms=list(design.arms), cases=index.cases),
        progress=structs.replace(results.progress),
        index=index,
        arms=[one_line(arm.name) for arm in design.arms],
        grid=grid.copy(),
        present=frozenset(outcome for outcome in Outcome if (grid == outcome.value).any()),
        noncompliant=noncompliant,
        untouched=untouched_trials(results),
        fresh_runs=fresh_runs(results),
        scores=_scores(numbers(results.trials["score"], grid, rows), noncompliant)
        if design.scoring
        else None,
        tally=count(results, grid, rows, outcomes),
        reviews=dict(results.reviews),
    )


def _scores(values: NDArray[np.float64], noncompliant: NDArray[np.bool_]) -> ScoreGrid | None:
    spans = [
        (float(some.min()), float(some.max()))
        for some in map(known, (values, values[~noncompliant]))
        if len(some)
    ]
    return ScoreGrid(values, spans[0], spans[-1]) if spans else None
