"""A candidate against the baseline with the cases taken as a sample: what similar cases would give."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from flipwatch.core.model.records import Interval
from flipwatch.core.model.rule import Metric
from flipwatch.core.stats import intervals, significance
from flipwatch.core.stats.arrays import Floats, known, mean_of
from flipwatch.core.stats.reliability import CaseStats
from flipwatch.core.summary.analysis import Analysis

Shape = Literal["paired", "one case", "unpaired"]


@dataclass(frozen=True)
class Contrast:
    """The units of both arms: case means, or the runs themselves where they share a single case."""

    metric: Metric
    shape: Shape
    baseline: Floats
    candidate: Floats
    runs: int  # that the median case has in both arms

    @classmethod
    def of(cls, metric: Metric, before: Floats, after: Floats) -> "Contrast":
        """From each arm's values [case, run], with NaN for none."""
        per_arm = CaseStats.of(before), CaseStats.of(after)
        if np.count_nonzero(shared := per_arm[0].count * per_arm[1].count > 0) != 1:
            return cls.of_cases(metric, *per_arm)
        before, after = known(before[shared]), known(after[shared])
        return cls(metric, "one case", before, after, min(len(before), len(after)))

    @classmethod
    def of_cases(cls, metric: Metric, before: CaseStats, after: CaseStats) -> "Contrast":
        runs = np.minimum(before.count, after.count)
        if (shared := runs > 0).any():
            return cls(
                metric, "paired", before.mean[shared], after.mean[shared], int(np.median(runs[shared]))
            )
        most = min(before.count.max(initial=0), after.count.max(initial=0))
        return cls(metric, "unpaired", known(before.mean), known(after.mean), int(most))

    @property
    def cases(self) -> int:
        return {"paired": len(self.baseline), "one case": 1, "unpaired": 0}[self.shape]

    @property
    def difference(self) -> float | None:
        before, after = mean_of(self.baseline), mean_of(self.candidate)
        return None if before is None or after is None else after - before

    def interval(self) -> Interval | None:
        before, after = self.baseline, self.candidate
        if self.difference is None:
            return None
        span: Interval | None
        if self.shape == "paired" and self.metric == "pass":
            span = intervals.padded_difference(after - before)
        elif self.shape == "paired":
            span = intervals.skewed_mean(after - before) or intervals.t_interval(after - before)
        elif self.metric != "pass":
            span = found.interval if (found := significance.welch(before, after)) else None
        elif self.shape == "one case":
            span = intervals.difference_of_binomials(before, after)
        else:
            span = intervals.unpaired_difference(before, after)
        return intervals.including(span, self.difference)

    def p(self, seed: int) -> float | None:
        before, after = self.baseline, self.candidate
        if self.difference is None:
            return None
        if self.shape == "paired":
            moved = ~np.isclose(after, before, rtol=1e-12, atol=0)  # rounding in a mean is no movement
            return significance.sign_flip((after - before)[moved], seed)
        if self.metric != "pass":
            return found.p if (found := significance.welch(before, after)) else None
        if self.shape == "one case":
            return significance.fisher_exact(int(before.sum()), len(before), int(after.sum()), len(after))
        return significance.two_proportions(before, after)


def contrast(analysis: Analysis, metric: Metric, arm: int) -> Contrast:
    """Over every run of the cases that may be compared, with errors left out."""
    comparable = analysis.observations.comparable
    before, after = analysis.case_stats(metric, 0), analysis.case_stats(metric, arm)
    if comparable.all() and np.count_nonzero(before.count * after.count) != 1:
        return Contrast.of_cases(metric, before, after)
    return Contrast.of(
        metric, analysis.values(metric, 0)[comparable], analysis.values(metric, arm)[comparable]
    )
