"""One experiment laid out for the statistics. Whatever several figures share is worked out here, once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flipwatch.core.model.records import Outcome
from flipwatch.core.model.results import Results
from flipwatch.core.model.rule import Metric
from flipwatch.core.model.summary import TrialRef
from flipwatch.core.stats.arrays import Bools, Floats, Ints
from flipwatch.core.stats.draws import Rounds, is_adaptive
from flipwatch.core.stats.reliability import CaseStats
from flipwatch.core.stats.score_sequence import score_track
from flipwatch.core.stats.sequence import Sequence, Track
from flipwatch.core.summary.observations import Observations, first_shared_runs
from flipwatch.core.summary.stopping import has_stored_baseline, new_sequence, verdict_range
from flipwatch.core.summary.tally import Grid, cells, count, counted, measure


@dataclass(frozen=True)
class Feed:
    """One arm, or a baseline and a candidate, as a confidence sequence takes them."""

    outcomes: Grid  # [arm, round, case]
    rows: Ints
    rounds: Rounds
    steps: int  # the finished prefix of the schedule

    @property
    def cases(self) -> int:
        return int(self.outcomes.shape[2])


class Analysis:
    """An experiment's trials as arrays [arm, case, run - 1], without the runs added to single cases."""

    def __init__(self, results: Results) -> None:
        self.results, self.design, self.progress = results, results.design, results.progress
        self.target = self.progress.runs or self.design.runs or 0
        self.stored = has_stored_baseline(self.design)
        grid, rows = cells(results)
        if self.progress.case_runs:  # a case was given them because of how it stood, so they would bias
            grid = grid.copy()
            grid[self.stored :, :, self.target :] = Outcome.PENDING
        self.grid = grid[:, :, : _runs_used(grid)]
        self.rows = rows[:, :, : self.grid.shape[2]]
        self.outcomes = counted(results, self.grid, self.rows)
        self.tally = count(results, self.grid, self.rows, self.outcomes)
        # Every case was planned for every run of every arm. Experiments read together share no plan.
        self.scheduled = self.design.from_suite and self.design.runs is not None
        self.adaptive = is_adaptive(results.chances)
        self.ran_out = self.progress.status == "complete" and not self.progress.ended_early
        self._per_arm: dict[tuple[Metric, int], CaseStats] = {}
        self._rounds: dict[tuple[int, int], Rounds] = {}

    @property
    def fixed_design_finished(self) -> bool:
        """Whether the number of trials owes nothing to their results, so a fixed-sample interval holds."""
        added = not self.design.imported and self.target > (self.design.runs or self.target)
        planned = [arm.planned_runs for arm in self.design.arms]
        added |= any(runs and _runs_used(self.grid[[arm]]) > runs for arm, runs in enumerate(planned))
        return self.ran_out and not (self.design.rule.stop_early or self.adaptive or added)

    @cached_property
    def observations(self) -> Observations:
        outcomes = self.outcomes
        if outcomes is not self.grid:
            outcomes = np.where(outcomes == self.grid, outcomes, np.uint8(Outcome.ERROR))
        shared_from = first_shared_runs(self.results)
        return Observations(self.design, outcomes, self.values, self.results.chances, shared_from)

    def ids(self, cases: Bools | Ints) -> list[str]:
        positions = np.flatnonzero(cases) if cases.dtype == bool else cases
        return [self.design.cases[case].id for case in positions.tolist()]

    def refs(self, arm: int, outcome: Outcome) -> list[TrialRef]:
        cases, runs = np.nonzero(self.grid[arm] == outcome.value)
        name = self.design.arms[arm].name
        return [
            TrialRef(name, case, run + 1) for case, run in zip(self.ids(cases), runs.tolist(), strict=True)
        ]

    def awaiting_review(self, arm: int) -> Bools:
        return np.asarray((self.grid[arm] == Outcome.UNCLEAR.value).any(axis=1))

    @cached_property
    def families(self) -> dict[str, Ints]:
        """The cases of each family, in order of first appearance. Those with none are under ""."""
        names, family = self.observations.families
        members = np.split(family.argsort(kind="stable"), np.bincount(family).cumsum()[:-1])
        return dict(zip(names, members, strict=False))

    @cached_property
    def critical(self) -> Bools:
        return np.array([case.critical for case in self.design.cases], bool)

    def column(self, name: str, arm: int) -> NDArray[Any]:
        """One field of each of an arm's finished trials."""
        return self.results.trials[name][self._finished_rows[arm]]

    @cached_property
    def _finished_rows(self) -> list[Ints | slice]:
        finished = self.grid >= Outcome.ERROR.value
        if len(finished) == 1 and np.count_nonzero(finished) == len(self.results.trials):
            return [slice(None)]
        return [np.sort(rows[done]).astype(np.intp) for rows, done in zip(self.rows, finished, strict=True)]

    def values(self, metric: Metric, arm: int) -> Floats:
        """[case, run - 1], with NaN for a trial that does not count."""
        return self.measure(metric, self.outcomes[arm], self.rows[arm])

    def measure(self, metric: Metric, outcomes: Grid, rows: Ints) -> Floats:
        return measure(self.results.trials, metric, outcomes, rows)

    def case_stats(self, metric: Metric, arm: int) -> CaseStats:
        if metric == "pass":
            return CaseStats.of_verdicts(self.tally.passed[arm], self.tally.graded[arm])
        if (metric, arm) not in self._per_arm:
            self._per_arm[metric, arm] = CaseStats.of(self.values(metric, arm))
        return self._per_arm[metric, arm]

    @cached_property
    def steps(self) -> int:
        """How much of the schedule has finished in every arm with no gap before it."""
        grid = self.grid[self.stored :, :, : self._scheduled_runs]
        _, cases, runs = grid.shape
        if self.ran_out or not self.scheduled:
            return int(cases * runs)
        return self.rounds(cases, runs).finished_steps((grid.min(axis=0) >= Outcome.ERROR.value).T)

    @cached_property
    def _scheduled_runs(self) -> int:
        return _runs_used(self.grid[1:]) if self.stored else int(self.grid.shape[2])

    def rounds(self, cases: int, runs: int) -> Rounds:
        if (cases, runs) not in self._rounds:
            stored = self.results.chances
            self._rounds[cases, runs] = Rounds.of(self.design.seed, cases, range(1, runs + 1), stored)
        return self._rounds[cases, runs]

    def feed(self, *arms: int) -> Feed:
        """For one arm, or for a baseline and a candidate that ran interleaved."""
        outcomes, rows = self.outcomes[list(arms)], self.rows[list(arms)]
        if scheduled := self.scheduled and not (self.stored and 0 in arms):
            outcomes, rows = outcomes[:, :, : self._scheduled_runs], rows[:, :, : self._scheduled_runs]
        else:
            outcomes, rows = _packed(outcomes, rows)
        if len(arms) == 2:
            outcomes = self.observations.outcomes[list(arms)]
        _, cases, runs = outcomes.shape
        steps = self.steps if scheduled else cases * runs
        return Feed(outcomes.swapaxes(1, 2).copy(), rows.swapaxes(1, 2), self.rounds(cases, runs), steps)

    def sequence(self, feed: Feed) -> Sequence:
        sequence = new_sequence(self.design, feed.cases, paired=len(feed.outcomes) == 2)
        if feed.steps:
            sequence = sequence.fed(*verdict_range(feed.outcomes), feed.rounds, feed.steps)
        return sequence.closed() if self.ran_out else sequence

    def number_track(self, feed: Feed, metric: Metric, alpha: float) -> Track:
        whole = feed.steps // max(1, feed.cases)
        outcomes, rows = feed.outcomes[:, :whole], feed.rows[:, :whole]
        return score_track(self.measure(metric, outcomes, rows), outcomes == Outcome.ERROR.value, alpha)


def _runs_used(grid: Grid) -> int:
    return int(np.flatnonzero((grid >= Outcome.ERROR.value).any(axis=(0, 1))).max(initial=-1)) + 1


def _packed(outcomes: Grid, rows: Ints) -> tuple[Grid, Ints]:
    """For results with no schedule: the cases that all these arms have, with their runs closed up."""
    absent = outcomes < Outcome.ERROR.value
    if not absent.any():
        return outcomes, rows
    shared = ~absent.all(axis=2).any(axis=0)
    absent = absent[:, shared]
    order = absent.argsort(axis=2, kind="stable")[:, :, : (~absent).sum(axis=2).max(initial=0)]
    return np.take_along_axis(outcomes[:, shared], order, 2), np.take_along_axis(rows[:, shared], order, 2)
