"""Follows a running experiment in schedule order, and says when `stop_early` ends it."""

from collections.abc import Mapping

from flipwatch.core.model.comparison import Finding
from flipwatch.core.model.records import Outcome, Trial
from flipwatch.core.stats.draws import Rounds
from flipwatch.core.stats.intervals import ALPHA
from flipwatch.core.stats.score_sequence import score_track
from flipwatch.core.stats.sequence import Sequence, Track
from flipwatch.core.summary import stopping
from flipwatch.core.summary.analysis import Analysis
from flipwatch.core.summary.looks import settling_run
from flipwatch.core.summary.running_grid import RunningGrid

# Reading the sequence costs a pass over the cases, so it is read at most this often in a round. That can
# delay the end by a few trials but cannot change the finding, which rests on the first look that crossed.
READINGS = 256


class EarlyStopper:
    """Reads the confidence sequence as trials finish."""

    def __init__(self, analysis: Analysis, grid: RunningGrid) -> None:
        design = self._design = analysis.design
        self._grid, self._critical, self._cases = grid, analysis.critical, len(design.cases)
        self._metric, self._stored = stopping.primary_metric(design), analysis.stored
        judged = stopping.judged_arms(design)
        self._groups = [[0, arm] if arm else [0] for arm in judged]
        blocked = (analysis.tally.sev1 + analysis.tally.failed * analysis.critical).sum(axis=1)
        self.unblocked = {arm for arm in judged if not blocked[arm]}
        self._sequences = [stopping.new_sequence(design, self._cases, paired=arm > 0) for arm in judged]
        self._steps, self._due, self._runs_read, self._reason = 0, 1, 0, ""
        self._order: list[int] = []  # the cases that the finished prefix still lacks in its round, last first
        self._layout: tuple[range, Rounds] | None = None

    def record(self, arm: int, case: int, trial: Trial) -> None:
        if trial.outcome >= (Outcome.SEV3 if self._critical[case] else Outcome.SEV1):
            self.unblocked.discard(arm)

    def reason(self) -> str:
        """Why no more trials are needed; or ""."""
        if not self._reason and not self.unblocked:
            self._reason = "the block is certain: a sev-1, or a failed trial of a critical case"
        if not self._reason and self._advance() >= self._due:
            self._reason = self._read()
            self._due = self._steps + max(1, self._cases // READINGS, self._steps // READINGS)
            if self._metric != "pass" or self._stored:  # these are read at the end of a round
                self._due = -(-self._due // self._cases) * self._cases
        return self._reason

    def _advance(self) -> int:
        outcomes = self._grid.outcomes[self._stored :]
        while (run := self._steps // self._cases) < (self._design.runs or 0):
            if not self._order:
                if outcomes[:, run].all():
                    self._steps += self._cases
                    continue
                layout = Rounds.of(self._design.seed, self._cases, range(run + 1, run + 2), {})
                self._order = layout.order[0, ::-1].tolist()
            if Outcome.PENDING in outcomes[:, run, self._order[-1]].tolist():
                break
            self._order.pop()
            self._steps += 1
        return self._steps

    def _read(self) -> str:
        design, whole = self._design, self._steps // self._cases
        if self._stored:
            after, self._runs_read = self._runs_read, whole
            settled = settling_run(self._grid.observations(), after, whole)
            return (
                self._settled({arm: each.finding for arm, each in enumerate(settled[1], 1)})
                if settled
                else ""
            )
        alpha, margin, typical = stopping.alpha_each(design), design.rule.rate_margin, 1.0
        if self._metric != "pass":
            observations = self._grid.observations()
            margin, typical = observations.margin(self._metric), observations.typical(self._metric)
        if len(design.arms) == 1:
            track = self._fed()[0].track(ALPHA) if self._metric == "pass" else self._tracks(ALPHA)[0]
            narrow = stopping.narrow_step(track, design, margin) <= self._steps
            return "the interval is as narrow as the rule asks" if narrow else ""
        if self._metric == "pass":
            found = [stopping.Crossings.of_verdicts(each, design, alpha, margin) for each in self._fed()]
        else:
            found = [
                stopping.Crossings.of_numbers(track, design, self._metric, margin, typical)
                for track in self._tracks(alpha)
            ]
        if (step := stopping.deciding_step(found, design.rule)) > self._steps:
            return ""
        return self._settled({arm: each.finding(step) for arm, each in enumerate(found, 1)})

    def _settled(self, findings: Mapping[int, Finding]) -> str:
        self.unblocked -= {arm for arm, finding in findings.items() if finding == "worse"}
        unproven = "not shown to be better" if self._design.rule.require == "better" else "within the margin"
        standings = (
            f"{self._design.arms[arm].name} is {unproven if finding == 'unproven' else finding}"
            for arm, finding in findings.items()
        )
        return f"the comparison is settled: {', '.join(standings)}"

    def _tracks(self, alpha: float) -> list[Track]:
        assert self._grid.numbers is not None
        whole = self._steps // self._cases
        values, unknown = self._grid.numbers[:, :whole], self._grid.outcomes[:, :whole] == Outcome.ERROR.value
        return [score_track(values[arms], unknown[arms], alpha) for arms in self._groups]

    def _fed(self) -> list[Sequence]:
        """The sequences at the finished prefix. Whole rounds are fed once and kept."""
        whole, part = divmod(self._steps, self._cases)
        if (kept := self._sequences[0].steps // self._cases) < whole:
            self._sequences = self._after(range(kept + 1, whole + 1))
        return self._after(range(whole + 1, whole + 2), part) if part else self._sequences

    def _after(self, runs: range, steps: int | None = None) -> list[Sequence]:
        if not self._layout or self._layout[0] != runs:
            self._layout = runs, Rounds.of(self._design.seed, self._cases, runs, self._grid.chances)
        outcomes = self._grid.outcomes[:, runs.start - 1 : runs.stop - 1]
        return [
            sequence.fed(*stopping.verdict_range(outcomes[arms]), self._layout[1], steps)
            for sequence, arms in zip(self._sequences, self._groups, strict=True)
        ]
