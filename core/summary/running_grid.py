"""The little that the scheduler keeps of each trial, to decide as the summary later will."""

from math import isfinite, nan

import numpy as np

from flipwatch.core.model.records import Flag, Outcome, Trial
from flipwatch.core.model.results import TRIAL_DTYPE, Results
from flipwatch.core.model.rule import Metric
from flipwatch.core.stats.arrays import Floats, with_runs
from flipwatch.core.summary.observations import Observations, first_shared_runs
from flipwatch.core.summary.stopping import primary_metric
from flipwatch.core.summary.tally import COLUMNS, LARGEST, cells, counted, measure, verdict_values


class RunningGrid:
    """Arrays [arm, run - 1, case] of the outcomes and, where a number decides, of that number.

    A trial that was not drawn is SKIPPED. One that did not comply is too, or in a comparison an ERROR.
    """

    def __init__(self, results: Results) -> None:
        design = self._design = results.design
        self._metric = primary_metric(design)
        self._noncompliant = Outcome.ERROR if len(design.arms) > 1 else Outcome.SKIPPED
        grid, rows = cells(results)
        outcomes = np.where(counted(results, grid, rows) == grid, grid, np.uint8(self._noncompliant))
        self.outcomes = (
            np.where(grid >= Outcome.ERROR.value, outcomes, Outcome.PENDING.value).swapaxes(1, 2).copy()
        )
        self.numbers: Floats | None = None
        if self._metric != "pass" and (len(design.arms) > 1 or design.rule.stop_early):
            self.numbers = measure(results.trials, self._metric, outcomes, rows).swapaxes(1, 2)
        self.chances: dict[int, Floats] = {}
        self._shared_from = first_shared_runs(results)

    def make_room(self, runs: int) -> None:
        if runs > self.outcomes.shape[1]:
            self.outcomes = with_runs(self.outcomes, runs, Outcome.PENDING)
            if self.numbers is not None:
                self.numbers = with_runs(self.numbers, runs, nan)

    def outcome_of(self, trial: Trial) -> int:
        complies = trial.outcome == Outcome.ERROR or not trial.flags & Flag.NONCOMPLIANT.value
        return trial.outcome if complies else self._noncompliant

    def record(self, arm: int, case: int, run: int, trial: Trial) -> int:
        """Return the outcome as it is kept."""
        outcome = self.outcomes[arm, run - 1, case] = self.outcome_of(trial)
        if self.numbers is not None:
            parts = (_stored_number(trial, name) for name in COLUMNS[self._metric])
            self.numbers[arm, run - 1, case] = sum(parts) if outcome > Outcome.ERROR else nan
        if trial.flags & Flag.UNTOUCHED.value:
            self._shared_from[arm] = min(run, self._shared_from.get(arm, run))
        return outcome

    def observations(self) -> Observations:
        def values(metric: Metric, arm: int) -> Floats:
            if metric == "pass" or self.numbers is None:
                return verdict_values(outcomes[arm])
            return np.asarray(self.numbers[arm].T)

        outcomes = self.outcomes.swapaxes(1, 2)
        return Observations(self._design, outcomes, values, self.chances, self._shared_from)


def _stored_number(trial: Trial, name: str) -> float:
    """One field as `tally.numbers` will read it back."""
    value = TRIAL_DTYPE[name].type(getattr(trial, name)).item()
    missing = value < 0 if isinstance(value, int) else not isfinite(value)
    return nan if missing else max(-LARGEST, min(LARGEST, float(value)))
