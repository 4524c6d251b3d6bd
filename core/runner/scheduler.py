"""Which trial to start next, and when the rule needs no more."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from flipwatch.core.model.records import Outcome, Stage, Trial, TrialKey
from flipwatch.core.model.results import Results, Trials
from flipwatch.core.stats.arrays import Floats
from flipwatch.core.stats.draws import Rounds, adaptive_chances, arm_orders, drawn
from flipwatch.core.summary import stopping
from flipwatch.core.summary.analysis import Analysis
from flipwatch.core.summary.breakage import find_breakage
from flipwatch.core.summary.early_stopper import EarlyStopper
from flipwatch.core.summary.hunt import HuntTally
from flipwatch.core.summary.running_grid import RunningGrid
from flipwatch.core.summary.tally import Grid, tally

RERUNS_PER_LOSS = 2


class Slot(NamedTuple):
    """A trial to run. Outside the live stage, `run` counts a case's reruns."""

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
    4. When the plan has run out, or `ended` is not empty, and the last trial in flight has been recorded,
       `next()` gives the suspects' fresh runs. After those, mark the experiment complete, with `ended_early`
       set and `ended` as the reason if there is one.

    `redo` names errored cells to run again. `warm` only steers adaptive allocation, by case id.
    No slot is ever for a stored baseline.
    """

    def __init__(
        self, results: Results, warm: Results | None = None, *, redo: Collection[TrialKey] = ()
    ) -> None:
        analysis, design = Analysis(results), results.design
        self._design, self._target, self._critical = design, analysis.target, analysis.critical
        self._arms = range(analysis.stored, len(design.arms))
        self._grid = RunningGrid(results)
        self._grid.make_room(self._target)
        self._unstarted = int(np.count_nonzero(self._planned() == Outcome.PENDING.value))
        self._new_chances: dict[int, Floats] = {}
        for run, chances in results.chances.items():
            self._set_chances(run, chances)
        # Slots that do not wait for their round: errors to run again, and runs added to one case.
        self._first = deque(Slot(Stage.LIVE, *cell) for cell in sorted(redo, key=lambda cell: cell[::-1]))
        self._out_of_turn = set(self._first)
        for arm, case, run in redo:
            self._grid.outcomes[arm, run - 1, case] = Outcome.PENDING
        for case, runs in results.progress.case_runs.items():
            self.extend_case(case, runs)
        # Both of these choose pairs of trials to run, and a stored baseline cannot run its half.
        pairs = not analysis.stored
        self._adaptive = design.rule.adaptive and stopping.primary_metric(design) == "pass" and pairs
        self._hunt = _Hunt(results) if design.rule.hunt and len(design.arms) > 1 and pairs else None
        self._passed, self._graded = analysis.tally.passed.sum(axis=0), analysis.tally.graded.sum(axis=0)
        if warm and self._adaptive:
            self._warm_up(warm)
        self._run = self._in_flight = 0
        self._slots: Iterator[Slot] = iter(())
        stops = stopping.stops_early(design, self._target)
        self._stopper = EarlyStopper(analysis, self._grid) if stops else None
        self._fresh = Trials()
        self._fresh.add_columns({name: results.confirm[name] for name in Trial.__struct_fields__})
        self._fresh_slots: deque[Slot] | None = None  # None until the suspects have been found

    @property
    def ended(self) -> str:
        """Why the rule has ended the experiment before its plan ran out, or ""."""
        return self._stopper.reason() if self._stopper and self._unstarted else ""

    def next(self) -> Slot | None:
        slot = self._first.popleft() if self._first else self._next_planned() or self._next_fresh()
        self._in_flight += slot is not None
        return slot

    def record(self, slot: Slot, trial: Trial) -> None:
        self._in_flight -= 1
        if slot.stage == Stage.CONFIRM:
            self._fresh.add([trial])
            return
        if slot.stage == Stage.HUNT:
            if self._hunt:
                self._hunt.rerun_finished(slot, self._grid.outcome_of(trial))
            return
        outcome = self._grid.record(slot.arm, slot.case, slot.run, trial)
        if self._adaptive and outcome >= Outcome.PASS:
            self._graded[slot.case] += 1
            self._passed[slot.case] += outcome == Outcome.PASS
        if self._stopper:
            self._stopper.record(slot.arm, slot.case, trial)
        if self._hunt:
            self._hunt.count_pairs(
                slot.case, self._grid.outcomes[:, slot.run - 1, slot.case].tolist(), slot.arm
            )

    def extend(self, runs: int) -> None:
        """Raise the total number of runs. Past the plan, the rule no longer ends the experiment early."""
        if runs > self._target:
            self._target, self._stopper, self._fresh_slots = runs, None, None
            self._grid.make_room(runs)

    def extend_case(self, case: int, runs: int) -> None:
        """Raise one case's total. Its added runs enter no figure until every case has as many."""
        self._grid.make_room(runs)
        for run in range(self._target + 1, runs + 1):
            for arm in self._arms:
                slot = Slot(Stage.LIVE, arm, case, run)
                if not self._grid.outcomes[arm, run - 1, case] and slot not in self._out_of_turn:
                    self._first.append(slot)
                    self._out_of_turn.add(slot)

    def new_chances(self) -> dict[int, Floats]:
        """Each case's chance in the rounds scheduled since the last call."""
        chances, self._new_chances = self._new_chances, {}
        return chances

    def _planned(self) -> Grid:
        return self._grid.outcomes[self._arms.start :, : self._target]

    def _next_planned(self) -> Slot | None:
        if self._stopper and self.ended:
            return None
        if self._hunt and self._hunt.queue:
            return self._hunt.queue.popleft()
        while (slot := next(self._slots, None)) is None and self._run < self._target:
            self._run += 1
            self._slots = self._round(self._run)
        self._unstarted -= slot is not None
        return slot

    def _next_fresh(self) -> Slot | None:
        if self._fresh_slots is None and not self._in_flight:
            self._fresh_slots = deque(self._suspects_slots())
        return self._fresh_slots.popleft() if self._fresh_slots else None

    def _suspects_slots(self) -> list[Slot]:
        """The fresh runs that suspects lack, with the arms taking turns."""
        observations, lacking = self._grid.observations(), dict[tuple[int, int], int]()
        whole = int(np.append(self._planned().all(axis=(0, 2)), False).argmin())
        for arm in range(1, len(self._design.arms)):
            if self._stopper and self.ended and arm not in self._stopper.unblocked:
                continue
            named = self._hunt.tally.named()[arm] if self._hunt else np.zeros(len(self._design.cases), bool)
            runs = observations.first_runs(arm, whole)
            lacking |= find_breakage(observations, self._fresh, arm, runs, named).runs_lacking
        slots = []
        for (arm, case), count in lacking.items():
            own = (self._fresh["arm"] == arm) & (self._fresh["case"] == case)
            last = int(self._fresh["run"][own].max(initial=0))
            slots += [Slot(Stage.CONFIRM, arm, case, last + run) for run in range(1, count + 1)]
        return sorted(slots, key=lambda slot: (slot.case, slot.run, slot.arm if slot.run % 2 else -slot.arm))

    def _set_chances(self, run: int, chances: Floats) -> None:
        self._grid.chances[run] = chances
        outcomes = self._grid.outcomes[:, run - 1]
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
        design, waiting = self._design, self._grid.outcomes[:, run - 1] == Outcome.PENDING.value
        waiting[: self._arms.start] = False
        if not waiting.any():
            return iter(())
        # The first round runs every case, so that no gate passes a case unseen.
        if self._adaptive and run > 1 and run not in self._grid.chances and waiting.all():
            chances = np.where(self._critical, 1.0, adaptive_chances(self._passed, self._graded))
            self._new_chances[run] = chances
            self._set_chances(run, chances)
        arms, cases = waiting.shape
        layout = Rounds.of(design.seed, cases, range(run, run + 1), self._grid.chances)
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
        return (slot for slot in slots if slot not in self._out_of_turn) if self._out_of_turn else slots


class _Hunt:
    """Reruns a case for as long as a candidate keeps losing it, or until it can be named."""

    def __init__(self, results: Results) -> None:
        self.queue: deque[Slot] = deque()
        self.tally = HuntTally(results)
        self._under_way: dict[int, dict[int, int]] = {}  # case → arm → its outcome in the present rerun
        reruns = self.tally.reruns
        self._reruns = (reruns.any(axis=0) * np.arange(1, reruns.shape[2] + 1)).max(axis=1, initial=0)
        for case in np.flatnonzero(self._reruns).tolist():
            self._rerun_if_losing(
                case, reruns[:, case, self._reruns[case] - 1].tolist(), range(1, len(reruns))
            )

    def count_pairs(self, case: int, outcomes: list[int], finished: int = 0) -> None:
        """Count the pairs, among these outcomes by arm, that one arm's trial has just completed."""
        arms = [finished] if finished else range(1, len(outcomes))
        for arm in arms:
            if outcomes[0] == Outcome.PASS and outcomes[arm] >= Outcome.SEV3:
                self.tally.losses[arm, case] += 1
            elif outcomes[arm] == Outcome.PASS and outcomes[0] >= Outcome.SEV3:
                self.tally.wins[arm, case] += 1
        self._rerun_if_losing(case, outcomes, arms)

    def rerun_finished(self, slot: Slot, outcome: int) -> None:
        outcomes = self._under_way[slot.case]
        outcomes[slot.arm] = outcome
        if Outcome.PENDING not in outcomes.values():
            del self._under_way[slot.case]
            self.count_pairs(
                slot.case, [outcomes.get(arm, Outcome.SKIPPED) for arm in range(max(outcomes) + 1)]
            )

    def _rerun_if_losing(self, case: int, outcomes: list[int], arms: Iterable[int]) -> None:
        failed = [arm for arm in arms if outcomes[arm] >= Outcome.SEV3]
        if not failed or outcomes[0] < Outcome.PASS or case in self._under_way:
            return
        counts, lost = self.tally, outcomes[0] == Outcome.PASS
        # That the baseline failed too is no evidence either way, so it need not end a run of losses.
        few_reruns = self._reruns[case] < RERUNS_PER_LOSS * (counts.losses[:, case] - counts.wins[:, case])
        named = counts.named(case)
        if losers := [arm for arm in failed if (lost or few_reruns[arm]) and not named[arm]]:
            self._reruns[case] += 1
            self._under_way[case] = dict.fromkeys([0, *losers], Outcome.PENDING)
            self.queue.extend(Slot(Stage.HUNT, arm, case, int(self._reruns[case])) for arm in (0, *losers))
