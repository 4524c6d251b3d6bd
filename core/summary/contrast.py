"""A candidate against the baseline on one metric: the difference, and the fixed-sample test for it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from flipwatch.core.model.records import Interval, Outcome
from flipwatch.core.model.rule import Metric
from flipwatch.core.stats import intervals, significance
from flipwatch.core.stats.arrays import Floats, known, mean_of
from flipwatch.core.stats.reliability import Fold
from flipwatch.core.summary.analysis import Analysis

Shape = Literal["paired", "one case", "unpaired"]
TESTS: dict[tuple[Shape, bool], str] = {  # by shape, and whether the metric is the pass rate
    ("paired", True): "sign-flip permutation test",
    ("paired", False): "sign-flip permutation test",
    ("one case", True): "Fisher's exact test",
    ("one case", False): "Welch's t test",
    ("unpaired", True): "two-proportion z test",
    ("unpaired", False): "Welch's t test",
}


@dataclass(frozen=True)
class Contrast:
    """The units of both arms: case means, or the runs themselves where they share a single case."""

    metric: Metric
    shape: Shape
    baseline: Floats
    candidate: Floats
    runs: int  # that the median case has in both arms

    @property
    def cases(self) -> int:
        return {"paired": len(self.baseline), "one case": 1, "unpaired": 0}[self.shape]

    @property
    def test(self) -> str:
        return TESTS[self.shape, self.metric == "pass"]

    @property
    def difference(self) -> float | None:
        before, after = mean_of(self.baseline), mean_of(self.candidate)
        return None if before is None or after is None else after - before

    def interval(self) -> Interval | None:
        before, after = self.baseline, self.candidate
        if self.difference is None:
            return None
        span: Interval | None
        if self.shape == "paired":
            span = (intervals.padded_difference if self.metric == "pass" else intervals.t_interval)(
                after - before
            )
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


def contrast(
    analysis: Analysis, metric: Metric, arm: int, runs: int | None = None, errors_favour: int = 0
) -> Contrast:
    """Over the first `runs` runs, or all.

    Errors are left out, unless `errors_favour` is 1 or -1: then each takes the most extreme value
    that moves the difference up, or down.
    """
    if not errors_favour and (runs is None or runs >= analysis.grid.shape[2]):
        folds = [analysis.fold(metric, side) for side in (0, arm)]
        if np.count_nonzero(folds[0].count * folds[1].count) != 1:
            return _of_cases(metric, *folds)
    values = [analysis.values(metric, side)[:, :runs] for side in (0, arm)]
    if errors_favour and len(seen := np.concatenate([known(side) for side in values])):
        extremes = (0.0, 1.0) if metric == "pass" else (seen.min(), seen.max())
        for side, own, extreme in zip((0, arm), values, extremes[::errors_favour], strict=True):
            own[analysis.outcomes[side, :, :runs] == Outcome.ERROR.value] = extreme
    folds = [Fold.of(side) for side in values]
    shared = folds[0].count * folds[1].count > 0
    if np.count_nonzero(shared) != 1:
        return _of_cases(metric, *folds)
    before, after = (known(side[shared]) for side in values)
    return Contrast(metric, "one case", before, after, min(len(before), len(after)))


def _of_cases(metric: Metric, before: Fold, after: Fold) -> Contrast:
    runs = np.minimum(before.count, after.count)
    if (shared := runs > 0).any():
        return Contrast(
            metric, "paired", before.mean[shared], after.mean[shared], int(np.median(runs[shared]))
        )
    most = min(before.count.max(initial=0), after.count.max(initial=0))
    return Contrast(metric, "unpaired", known(before.mean), known(after.mean), int(most))
