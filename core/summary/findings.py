"""The one test that decides a comparison, and the conditions that a finding must meet besides."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from flipwatch.core.model.comparison import Finding
from flipwatch.core.model.records import Interval, Outcome
from flipwatch.core.model.results import Design
from flipwatch.core.model.rule import Metric, Rule
from flipwatch.core.stats.arrays import mean_of, ratio
from flipwatch.core.stats.sequence import Sequence, Track
from flipwatch.core.summary.analysis import Analysis
from flipwatch.core.summary.contrast import Contrast, contrast
from flipwatch.core.summary.stopping import Crossings, good_sign, primary_metric

# Why a finding is `unproven`.
Doubt = Literal["", "no data", "unfinished", "unpaired", "few runs", "errors", "review", "futile", "noise"]


@dataclass(frozen=True)
class Ruling:
    finding: Finding
    doubt: Doubt = ""
    p: float | None = None
    basis: Contrast | None = None  # what a fixed-sample test was run on


def _margin(design: Design, metric: Metric) -> float:
    """0, so that nothing is equivalent, where nobody has said what matters in this metric's units."""
    ruled = design.from_suite or design.rule_applied_later or design.rule != Rule()
    return (
        design.rule.rate_margin if metric == primary_metric(design) and (ruled or metric == "pass") else 0.0
    )


class Evidence:
    """All that bears on one candidate and one metric, at one level of α."""

    def __init__(self, analysis: Analysis, metric: Metric, arm: int, alpha: float) -> None:
        self.analysis, self.metric, self.arm, self.alpha = analysis, metric, arm, alpha
        self.sign = good_sign(analysis.design, metric)
        self.margin = _margin(analysis.design, metric)
        self.contrast = contrast(analysis, metric, arm)
        self._planned_runs = analysis.design.runs if not analysis.design.imported else None
        feed = analysis.feed(0, arm)
        self.steps, self._cases = feed.steps, feed.cases
        self.sequence: Sequence | None = analysis.sequence(feed) if metric == "pass" else None
        self.track: Track = (
            self.sequence.track(alpha) if self.sequence else analysis.number_track(feed, metric, alpha)
        )

    @cached_property
    def crossings(self) -> Crossings:
        enough = self.analysis.design.rule.min_runs * self._cases
        if self.sequence:
            return Crossings.of_verdicts(self.sequence, self.alpha, self.margin, enough)
        return Crossings.of_numbers(self.track, self.sign, self.margin, enough)

    @property
    def sequential(self) -> bool:
        unpaired = self.contrast.shape == "unpaired" and not self.analysis.scheduled
        return self.analysis.design.rule.stop_early and not unpaired

    def ruling(self, step: float) -> Ruling:
        """`step` is where the rule ended the experiment, if it did."""
        if self.contrast.difference is None:
            return Ruling("unproven", "no data")
        ruling = self._sequential(min(step, self.steps)) if self.sequential else self._fixed()
        return (
            replace(ruling, finding="unproven", doubt="review") if self._rests_on_unclear(ruling) else ruling
        )

    def _rests_on_unclear(self, ruling: Ruling) -> bool:
        """Whether passing the loser's unclear verdicts on review would close the whole gap."""
        loser = 0 if ruling.finding == "better" else self.arm
        if self.metric != "pass" or ruling.finding not in ("better", "worse"):
            return False
        if not self.analysis.tally.unclear[loser].any():
            return False
        outcomes = self.analysis.outcomes[loser, :, : None if self.sequential else self._planned_runs]
        unclear, graded = outcomes == Outcome.UNCLEAR.value, outcomes >= Outcome.PASS.value
        share = mean_of(ratio(unclear.sum(axis=1), graded.sum(axis=1))) or 0.0
        return share >= abs((ruling.basis or self.contrast).difference or 0) - 1e-12

    def _sequential(self, step: float) -> Ruling:
        crossings, analysis = self.crossings, self.analysis
        finding = crossings.finding(step)
        # With no schedule, one case's many runs make many rounds.
        enough = analysis.scheduled or self.contrast.runs >= analysis.design.rule.min_runs
        if finding == "worse" or (finding != "unproven" and enough):
            return Ruling(finding)
        if crossings.better <= step:
            return Ruling("unproven", "few runs")
        if max(crossings.futile, crossings.enough) <= step:
            return Ruling("unproven", "futile")
        # A number's sequence says nothing for its first few runs, however large the difference.
        silent = not self.sequence and (step < crossings.enough or not self.track.at(step))
        untested = not analysis.ran_out or (silent and self.contrast.difference)
        return Ruling("unproven", "unfinished" if untested else "noise")

    def _fixed(self) -> Ruling:
        analysis, design, runs = self.analysis, self.analysis.design, self._planned_runs
        if not (analysis.ran_out or (analysis.scheduled and runs and self.steps >= runs * self._cases)):
            return Ruling("unproven", "unfinished")
        added = runs is not None and runs < analysis.grid.shape[2]
        basis = contrast(analysis, self.metric, self.arm, runs) if added else self.contrast
        p = basis.p(design.seed)
        if basis.difference is None:
            return Ruling("unproven", "no data")
        enough = ((runs or 0) if analysis.adaptive else basis.runs) >= design.rule.min_runs
        if p is not None and p <= self.alpha:
            doubt = self._doubt(basis, runs, enough)
            found: Finding = "better" if self.sign * basis.difference > 0 else "worse"
            return Ruling("unproven" if doubt else found, doubt, p, basis)
        if enough and self._within_margin(self.track.at(runs * self._cases) if runs else self.track.at()):
            return Ruling("equivalent", "", p, basis)
        return Ruling("unproven", "noise", p, basis)

    def _within_margin(self, span: Interval | None) -> bool:
        return span is not None and -self.margin < span[0] and span[1] < self.margin

    def _doubt(self, basis: Contrast, runs: int | None, enough: bool) -> Doubt:
        """What keeps a significant difference from being a finding."""
        direction = 1 if (basis.difference or 0) > 0 else -1
        winning = direction == self.sign
        if winning and basis.shape == "unpaired":
            return "unpaired"
        if winning and not enough:
            return "few runs"
        if not self.analysis.tally.errors[[0, self.arm]].any():
            return ""
        # A win must survive the errors having all gone against it; a loss must at least keep its sign.
        worst = contrast(self.analysis, self.metric, self.arm, runs, errors_favour=-direction)
        if direction * (worst.difference or 0) <= 0:
            return "errors"
        p = worst.p(self.analysis.design.seed) if winning else 0.0
        return "errors" if p is None or p > self.alpha else ""
