"""The arms' trials as a comparison takes them. The scheduler and the summary both decide from these."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from flipwatch.core.model.records import Flag, Outcome
from flipwatch.core.model.results import Design, Results
from flipwatch.core.model.rule import Metric
from flipwatch.core.stats.arrays import Bools, Floats, Ints, mean_of
from flipwatch.core.stats.difference import Difference
from flipwatch.core.stats.draws import drawn
from flipwatch.core.stats.reliability import CaseStats
from flipwatch.core.summary.stopping import good_sign, has_stored_baseline, stated_margin
from flipwatch.core.summary.tally import Grid

Runs = tuple[int, int]  # how many of the baseline's first runs are used, and how many of the candidate's
Unknown = Literal["left out", "against", "in favour"]  # how errors count, as seen by the candidate


def first_shared_runs(results: Results) -> dict[int, int]:
    """For each arm that has one, its first run with a trial that shared every call."""
    if not results.design.share:
        return {}
    untouched = results.trials["flags"] & Flag.UNTOUCHED.value > 0
    arms, runs = results.trials["arm"][untouched], results.trials["run"][untouched]
    return {arm: int(runs[arms == arm].min()) for arm in np.unique(arms).tolist()}


@dataclass
class Observations:
    """Every arm's outcomes and values, on the cases that may be compared."""

    design: Design
    outcomes: Grid  # [arm, case, run - 1]; a non-compliant trial is an ERROR, since it has no result either
    values: Callable[[Metric, int], Floats]  # one arm's [case, run - 1], with NaN for none
    chances: Mapping[int, Floats]
    shared_from: Mapping[int, int]
    _latest: tuple[tuple[Metric, int, Runs], Floats, Bools] | None = None
    _typical: dict[Metric, float] = field(default_factory=dict)
    _differences: dict[tuple[Metric, int, Runs, Unknown], Difference | None] = field(default_factory=dict)

    @cached_property
    def stored(self) -> bool:
        return has_stored_baseline(self.design)

    @property
    def interleaved(self) -> bool:
        """Whether the arms took turns on one schedule."""
        return self.design.from_suite and self.design.runs is not None and not self.stored

    @cached_property
    def comparable(self) -> Bools:
        return ~self._named(self.design.incomparable)

    @cached_property
    def known(self) -> Bools:
        """The cases that the rule lists as known, by id or by family. A critical case is never one."""
        names = set(self.design.rule.known)
        if not names:
            return np.zeros(len(self.design.cases), bool)
        return np.array([not c.critical and (c.id in names or c.family in names) for c in self.design.cases])

    @cached_property
    def families(self) -> tuple[list[str], Ints]:
        """The families' names in order of first appearance, and each case's position among them."""
        positions: dict[str, int] = {}
        of_cases = [positions.setdefault(case.family, len(positions)) for case in self.design.cases]
        return list(positions), np.array(of_cases, np.intp)

    def _named(self, ids: list[str]) -> Bools:
        if not (wanted := set(ids)):
            return np.zeros(len(self.design.cases), bool)
        return np.array([case.id in wanted for case in self.design.cases], bool)

    def first_runs(self, arm: int, runs: int | None = None) -> Runs:
        """The first `runs` runs, or all. A stored baseline is always taken whole."""
        before, after = (self._runs_made[side] for side in (0, arm))
        if runs is None:
            return before, after
        return before if self.stored else min(before, runs), min(after, runs)

    @cached_property
    def _runs_made(self) -> list[int]:
        made = np.asarray((self.outcomes >= Outcome.ERROR.value).any(axis=1))
        return [int(np.flatnonzero(runs).max(initial=-1)) + 1 for runs in made]

    def planned_runs(self, arm: int) -> Runs:
        """The runs that were fixed in advance; all of them where nothing says how many those were."""
        if not self.design.imported:
            return self.first_runs(arm, self.design.runs)
        before, after = (
            min(made, self.design.arms[side].planned_runs or made)
            for side, made in zip((0, arm), self.first_runs(arm), strict=True)
        )
        return before, after

    def margin(self, metric: Metric) -> float:
        """The largest loss that may pass."""
        return stated_margin(self.design, metric) or self.design.rule.default_margin * self.typical(metric)

    def typical(self, metric: Metric) -> float:
        """The size of the baseline's mean, over runs that later ones cannot change."""
        if metric not in self._typical:
            runs, rule = self.planned_runs(0)[0], self.design.rule
            if rule.stop_early and self.interleaved:
                runs = min(runs, rule.min_runs)
            means = CaseStats.of(self.values(metric, 0)[self.comparable, :runs]).mean
            self._typical[metric] = abs(mean_of(means) or 0.0)
        return self._typical[metric]

    def outcome_pair(self, arm: int, runs: Runs) -> Grid:
        """[baseline or candidate, case, run - 1], with SKIPPED for what is not used."""
        pair = self.outcomes[[0, arm], :, : max(runs)]
        pair[0, :, runs[0] :] = pair[1, :, runs[1] :] = pair[:, ~self.comparable] = Outcome.SKIPPED
        return pair

    def gains(self, metric: Metric, arm: int, runs: Runs, unknown: Unknown = "left out") -> Floats:
        """Values laid out like `outcome_pair`, signed so that more is better. Do not change them.

        An unknown result that is not left out takes the most extreme value seen in either arm.
        """
        gains, missing = self._known_gains(metric, arm, runs)
        if unknown == "left out" or not missing.any() or np.isnan(gains).all():
            return gains
        worst, best = (0.0, 1.0) if metric == "pass" else (np.nanmin(gains), np.nanmax(gains))
        fill = np.array((best, worst) if unknown == "against" else (worst, best))
        return np.where(missing, fill[:, None, None], gains)

    def _known_gains(self, metric: Metric, arm: int, runs: Runs) -> tuple[Floats, Bools]:
        """Also where a result is unknown: an error, or no value in a case whose other trials have one."""
        if not self._latest or self._latest[0] != (metric, arm, runs):
            outcomes = self.outcome_pair(arm, runs)
            gains = np.array([self.values(metric, side)[:, : max(runs)] for side in (0, arm)])
            gains *= good_sign(self.design, metric)
            gains[outcomes <= Outcome.ERROR.value] = np.nan
            blank, missing = np.isnan(gains), outcomes == Outcome.ERROR.value
            if (valueless := blank & (outcomes > Outcome.ERROR.value)).any():
                missing |= valueless & ~blank.all(axis=(0, 2))[:, None]
            self._latest = (metric, arm, runs), gains, missing
        return self._latest[1:]

    def paired(self, arm: int, runs: Runs) -> bool:
        """Whether trials with one run number belong together."""
        if self.stored:
            return self.shared_from.get(arm, runs[1] + 1) <= runs[1]
        return self.interleaved and (self.design.share or len(self.design.cases) > 1)

    def difference(
        self, metric: Metric, arm: int, runs: Runs, unknown: Unknown = "left out"
    ) -> Difference | None:
        """The candidate's gain over the baseline."""
        if (paired := self.paired(arm, runs)) and self.stored:
            runs = min(runs), min(runs)
        if unknown != "left out" and not self._known_gains(metric, arm, runs)[1].any():
            unknown = "left out"
        if (key := (metric, arm, runs, unknown)) not in self._differences:
            before, after = self.gains(metric, arm, runs, unknown)
            weights = self._weights(max(runs)) if metric == "pass" and paired else None
            self._differences[key] = Difference.of(
                before, after, verdicts=metric == "pass", paired=paired, weights=weights
            )
        return self._differences[key]

    def _weights(self, runs: int) -> Floats | None:
        thinned = {run: each for run, each in self.chances.items() if run <= runs and (each < 1).any()}
        if not thinned:
            return None
        weights = np.ones((len(self.design.cases), runs))
        for run, chances in thinned.items():
            weights[:, run - 1] = drawn(self.design.seed, run, chances) / chances
        return weights
