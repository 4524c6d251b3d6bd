"""Follows a running experiment in schedule order, and says when `stop_early` ends it."""

from collections.abc import Mapping
from math import nan

import numpy as np

from flipwatch.core.model.records import Outcome, Trial
from flipwatch.core.model.results import TRIAL_DTYPE
from flipwatch.core.stats.arrays import Floats, with_runs
from flipwatch.core.stats.draws import Rounds
from flipwatch.core.stats.intervals import ALPHA
from flipwatch.core.stats.score_sequence import score_track
from flipwatch.core.stats.sequence import Sequence, Track
from flipwatch.core.summary import stopping
from flipwatch.core.summary.analysis import Analysis
from flipwatch.core.summary.tally import Grid, numbers

# Reading the sequence costs a pass over the cases, so it is read at most this often in a round. That can
# delay the end by a few trials but cannot change the finding, which rests on the first look that crossed.
READINGS = 256


class EarlyStopper:
    def __init__(self, analysis: Analysis, chances: Mapping[int, Floats]) -> None:
        design = self._design = analysis.design
        self._chances, self._critical, self._cases = chances, analysis.critical, len(design.cases)
        self._metric, self._enough = stopping.primary_metric(design), design.rule.min_runs * self._cases
        judged = stopping.judged_arms(design)
        self._groups = [[0, arm] if arm else [0] for arm in judged]
        blocked = (analysis.tally.sev1 + analysis.tally.failed * analysis.critical).sum(axis=1)
        self._unblocked = {arm for arm in judged if not blocked[arm]}
        self._sequences = [stopping.new_sequence(design, self._cases, paired=arm > 0) for arm in judged]
        self._values: Floats | None = None  # [arm, run - 1, case], for a metric other than the pass rate
        if self._metric != "pass":
            self._values = analysis.measure(self._metric, analysis.outcomes, analysis.rows).swapaxes(1, 2)
            self.make_room(analysis.target)
        self._steps, self._due, self._reason = 0, 1, ""
        self._order: list[int] = []  # the cases that the finished prefix still lacks in its round, last first
        self._layout: tuple[range, Rounds] | None = None

    def make_room(self, runs: int) -> None:
        if self._values is not None:
            self._values = with_runs(self._values, runs, nan)

    def record(self, arm: int, case: int, run: int, trial: Trial, outcome: int) -> None:
        """`outcome` is the trial's own, or SKIPPED if it was not compliant."""
        if trial.outcome >= (Outcome.SEV3 if self._critical[case] else Outcome.SEV1):
            self._unblocked.discard(arm)
        if self._values is not None:
            columns = (
                np.array([getattr(trial, name)], TRIAL_DTYPE[name]) for name in stopping.COLUMNS[self._metric]
            )
            parts = (numbers(column, np.array([outcome], np.uint8), np.zeros(1, int)) for column in columns)
            self._values[arm, run - 1, case] = sum(part.item() for part in parts)

    def reason(self, outcomes: Grid) -> str:
        """Why no more trials are needed, given the outcomes [arm, run - 1, case] so far; or ""."""
        if not self._reason and not self._unblocked:
            self._reason = "the block is certain: a sev-1, or a failed trial of a critical case"
        if not self._reason and self._advance(outcomes) >= self._due:
            self._reason = self._read(outcomes)
            spacing = max(1, self._cases // READINGS, self._steps // READINGS)
            self._due = self._steps + spacing
            if self._values is not None:
                self._due = -(-self._due // self._cases) * self._cases
        return self._reason

    def _advance(self, outcomes: Grid) -> int:
        while (run := self._steps // self._cases) < outcomes.shape[1]:
            if not self._order:
                if outcomes[:, run].all():
                    self._steps += self._cases
                    continue
                self._order = (
                    Rounds.of(self._design.seed, self._cases, range(run + 1, run + 2), {})
                    .order[0, ::-1]
                    .tolist()
                )
            if Outcome.PENDING in outcomes[:, run, self._order[-1]].tolist():
                break
            self._order.pop()
            self._steps += 1
        return self._steps

    def _read(self, outcomes: Grid) -> str:
        design, alpha = self._design, stopping.alpha_each(self._design)
        margin, sign = design.rule.rate_margin, stopping.good_sign(design, self._metric)
        if len(design.arms) == 1:
            numeric = self._values is not None
            track = self._tracks(outcomes, ALPHA)[0] if numeric else self._fed(outcomes)[0].track(ALPHA)
            narrow = stopping.narrow_step(track, design.rule, self._enough) <= self._steps
            return "the interval is as narrow as the rule asks" if narrow else ""
        if self._values is None:
            found = [
                stopping.Crossings.of_verdicts(each, alpha, margin, self._enough)
                for each in self._fed(outcomes)
            ]
        else:
            found = [
                stopping.Crossings.of_numbers(t, sign, margin, self._enough)
                for t in self._tracks(outcomes, alpha)
            ]
        if (step := stopping.deciding_step(found)) > self._steps:
            return ""
        findings = (
            f"{arm.name} is {each.finding(step)}" for arm, each in zip(design.arms[1:], found, strict=True)
        )
        return f"the comparison is settled: {', '.join(findings)}"

    def _tracks(self, outcomes: Grid, alpha: float) -> list[Track]:
        assert self._values is not None
        whole = self._steps // self._cases
        values, errors = self._values[:, :whole], outcomes[:, :whole] == Outcome.ERROR.value
        return [score_track(values[arms], errors[arms], alpha) for arms in self._groups]

    def _fed(self, outcomes: Grid) -> list[Sequence]:
        """The sequences at the finished prefix. Whole rounds are fed once and kept."""
        whole, part = divmod(self._steps, self._cases)
        if (kept := self._sequences[0].steps // self._cases) < whole:
            self._sequences = self._after(outcomes, range(kept + 1, whole + 1))
        return self._after(outcomes, range(whole + 1, whole + 2), part) if part else self._sequences

    def _after(self, outcomes: Grid, runs: range, steps: int | None = None) -> list[Sequence]:
        if not self._layout or self._layout[0] != runs:
            self._layout = runs, Rounds.of(self._design.seed, self._cases, runs, self._chances)
        outcomes = outcomes[:, runs.start - 1 : runs.stop - 1]
        return [
            sequence.fed(*stopping.verdict_range(outcomes[arms]), self._layout[1], steps)
            for sequence, arms in zip(self._sequences, self._groups, strict=True)
        ]
