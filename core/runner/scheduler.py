"""Which trial to start next, and when the rule has heard enough."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from flipwatch.core.model.records import Flag, Outcome, Stage, Trial, TrialKey
from flipwatch.core.model.results import Results
from flipwatch.core.stats.arrays import Floats, with_runs
from flipwatch.core.stats.draws import Rounds, adaptive_chances, arm_orders, drawn
from flipwatch.core.summary import stopping
from flipwatch.core.summary.analysis import Analysis
from flipwatch.core.summary.early_stopper import EarlyStopper
from flipwatch.core.summary.hunted import Suspects
from flipwatch.core.summary.tally import tally

RERUNS_PER_LOSS = 2


class Slot(NamedTuple):
    stage: Stage
    arm: int
    case: int
    run: int


class Scheduler:
    """Hands out the trials that an experiment still lacks. It does no IO and never changes `results`.

    The runner drives it like this:

    1. Whenever a worker is free, call `next()`. None means nothing to start now: ask again after the next
       `record` or `extend`. The plan is over when it is None with nothing in flight.
    2. After `next()`, store whatever `new_chances()` gives, no later than the slot's trial. It is empty
       unless the rule is adaptive. `stats.draws.drawn(seed, run, chances)` says which cases a round runs.
    3. Store each finished trial under its slot's stage, and pass it to `record`, errors included.
       A slot that is abandoned needs no call; a new scheduler hands it out again.
    4. Once `ended` is not empty, `next()` gives None. Let the trials in flight finish and record them, then
       mark the experiment complete, with `ended_early` set and `ended` as the reason.

    `redo` names errored cells to run again. `warm` only steers adaptive allocation, by case id.
    """

    def __init__(
        self, results: Results, warm: Results | None = None, *, redo: Collection[TrialKey] = ()
    ) -> None:
        analysis, design = Analysis(results), results.design
        self._design, self._target, self._critical = design, analysis.target, analysis.critical
        self._redo = deque(Slot(Stage.LIVE, *cell) for cell in sorted(redo, key=lambda cell: cell[::-1]))
        self._redone = frozenset(self._redo)
        finished = np.where(analysis.grid >= Outcome.ERROR.value, analysis.outcomes, Outcome.PENDING.value)
        # [arm, run - 1, case]. A trial that is not drawn, or not compliant, is SKIPPED.
        self._outcomes = with_runs(finished.swapaxes(1, 2), self._target, Outcome.PENDING)
        self._unstarted = int(np.count_nonzero(self._outcomes[:, : self._target] == Outcome.PENDING.value))
        self._chances: dict[int, Floats] = {}
        self._new_chances: dict[int, Floats] = {}
        for run, chances in results.chances.items():
            self._allot(run, chances)
        for arm, case, run in redo:
            self._outcomes[arm, run - 1, case] = Outcome.PENDING
        self._adaptive = design.rule.adaptive and stopping.primary_metric(design) == "pass"
        self._passed, self._graded = analysis.tally.passed.sum(axis=0), analysis.tally.graded.sum(axis=0)
        if warm and self._adaptive:
            self._warm_up(warm)
        self._run = 0
        self._slots: Iterator[Slot] = iter(())
        self._stopper = (
            EarlyStopper(analysis, self._chances) if stopping.stops_early(design, self._target) else None
        )
        self._hunt = _Hunt(results) if design.rule.hunt and len(design.arms) > 1 else None

    @property
    def ended(self) -> str:
        """Why the rule has ended the experiment before its plan ran out, or ""."""
        return self._stopper.reason(self._outcomes) if self._stopper and self._unstarted else ""

    def next(self) -> Slot | None:
        if self._redo:
            return self._redo.popleft()
        if self._stopper and self.ended:
            return None
        if self._hunt and self._hunt.queue:
            return self._hunt.queue.popleft()
        while (slot := next(self._slots, None)) is None and self._run < self._target:
            self._run += 1
            self._slots = self._round(self._run)
        self._unstarted -= slot is not None
        return slot

    def record(self, slot: Slot, trial: Trial) -> None:
        counts = trial.outcome == Outcome.ERROR or not trial.flags & Flag.NONCOMPLIANT.value
        outcome = trial.outcome if counts else Outcome.SKIPPED
        if slot.stage == Stage.HUNT:
            if self._hunt:
                self._hunt.rerun_finished(slot, outcome)
            return
        self._outcomes[slot.arm, slot.run - 1, slot.case] = outcome
        if self._adaptive and outcome >= Outcome.PASS:
            self._graded[slot.case] += 1
            self._passed[slot.case] += outcome == Outcome.PASS
        if self._stopper:
            self._stopper.record(slot.arm, slot.case, slot.run, trial, outcome)
        if self._hunt:
            self._hunt.weigh(slot.case, self._outcomes[:, slot.run - 1, slot.case].tolist(), slot.arm)

    def extend(self, runs: int) -> None:
        """Raise the total number of runs. Past the plan, the rule no longer ends the experiment early."""
        self._outcomes = with_runs(self._outcomes, runs, Outcome.PENDING)
        self._unstarted += self._outcomes[:, self._target : runs].size
        self._target = max(runs, self._target)
        if not stopping.stops_early(self._design, self._target):
            self._stopper = None
        elif self._stopper:
            self._stopper.make_room(runs)

    def new_chances(self) -> dict[int, Floats]:
        """Each case's chance in the rounds scheduled since the last call."""
        chances, self._new_chances = self._new_chances, {}
        return chances

    def _allot(self, run: int, chances: Floats) -> None:
        self._chances[run] = chances
        outcomes = self._outcomes[:, run - 1]
        skipped = (outcomes == Outcome.PENDING.value) & ~drawn(self._design.seed, run, chances)
        outcomes[skipped] = Outcome.SKIPPED
        self._unstarted -= int(np.count_nonzero(skipped))

    def _warm_up(self, warm: Results) -> None:
        earlier = tally(warm)
        places = {case.id: place for place, case in enumerate(warm.design.cases)}
        found = np.array([places.get(case.id, -1) for case in self._design.cases])
        for own, counts in ((self._passed, earlier.passed), (self._graded, earlier.graded)):
            own += np.append(counts.sum(axis=0), 0)[found]

    def _round(self, run: int) -> Iterator[Slot]:
        design, waiting = self._design, self._outcomes[:, run - 1] == Outcome.PENDING.value
        if not waiting.any():
            return iter(())
        # The first round runs every case, so that no gate passes a case unseen.
        if self._adaptive and run > 1 and run not in self._chances and waiting.all():
            chances = np.where(self._critical, 1.0, adaptive_chances(self._passed, self._graded))
            self._new_chances[run] = chances
            self._allot(run, chances)
        arms, cases = waiting.shape
        layout = Rounds.of(design.seed, cases, range(run, run + 1), self._chances)
        order = layout.order[0][layout.ran[0, layout.order[0]]]
        if design.rule.stop_early:
            order = order[np.argsort(~self._critical[order], kind="stable")]
        turns = arm_orders(design.seed, run, cases, arms)[order].ravel() if arms > 1 else np.zeros_like(order)
        order = order.repeat(arms)
        wanted = waiting[turns, order]
        slots = (
            Slot(Stage.LIVE, *cell, run)
            for cell in zip(turns[wanted].tolist(), order[wanted].tolist(), strict=True)
        )
        return (slot for slot in slots if slot not in self._redone) if self._redone else slots


class _Hunt:
    """Reruns a case for as long as a candidate keeps losing it, or until it can be named."""

    def __init__(self, results: Results) -> None:
        self.queue: deque[Slot] = deque()
        self._suspects = Suspects(results)
        self._under_way: dict[int, dict[int, int]] = {}  # case → arm → its outcome in the present rerun
        reruns = self._suspects.reruns
        self._reruns = (reruns.any(axis=0) * np.arange(1, reruns.shape[2] + 1)).max(axis=1, initial=0)
        for case in np.flatnonzero(self._reruns).tolist():
            self._pursue(case, reruns[:, case, self._reruns[case] - 1].tolist(), range(1, len(reruns)))

    def weigh(self, case: int, outcomes: list[int], finished: int = 0) -> None:
        """Count the pairs, among these outcomes by arm, that one arm's trial has just completed."""
        arms = [finished] if finished else range(1, len(outcomes))
        for arm in arms:
            if outcomes[0] == Outcome.PASS and outcomes[arm] >= Outcome.SEV3:
                self._suspects.losses[arm, case] += 1
            elif outcomes[arm] == Outcome.PASS and outcomes[0] >= Outcome.SEV3:
                self._suspects.wins[arm, case] += 1
        self._pursue(case, outcomes, arms)

    def rerun_finished(self, slot: Slot, outcome: int) -> None:
        outcomes = self._under_way[slot.case]
        outcomes[slot.arm] = outcome
        if Outcome.PENDING not in outcomes.values():
            del self._under_way[slot.case]
            self.weigh(slot.case, [outcomes.get(arm, Outcome.SKIPPED) for arm in range(max(outcomes) + 1)])

    def _pursue(self, case: int, outcomes: list[int], arms: Iterable[int]) -> None:
        failed = [arm for arm in arms if outcomes[arm] >= Outcome.SEV3]
        if not failed or outcomes[0] < Outcome.PASS or case in self._under_way:
            return
        suspects, lost = self._suspects, outcomes[0] == Outcome.PASS
        # That the baseline failed too is no evidence either way, so it need not end a run of losses.
        patient = self._reruns[case] < RERUNS_PER_LOSS * (suspects.losses[:, case] - suspects.wins[:, case])
        named = suspects.named(case)
        if losers := [arm for arm in failed if (lost or patient[arm]) and not named[arm]]:
            self._reruns[case] += 1
            self._under_way[case] = dict.fromkeys([0, *losers], Outcome.PENDING)
            self.queue.extend(Slot(Stage.HUNT, arm, case, int(self._reruns[case])) for arm in (0, *losers))
