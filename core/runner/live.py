"""The live trials of a suite."""

import math
from collections.abc import Coroutine
from typing import Any

import numpy as np

from flipwatch.core.harness.executor import Executor, TrialRequest, TrialResult
from flipwatch.core.model.records import ErrorKind, Flag, Outcome, Stage, Trial, Usage
from flipwatch.core.model.results import Results, check_size
from flipwatch.core.model.trace import Attempt
from flipwatch.core.runner.circuit_breaker import CircuitBreaker
from flipwatch.core.runner.control import bypass_note
from flipwatch.core.runner.scheduler import Scheduler, Slot
from flipwatch.core.runner.session import Session
from flipwatch.core.runner.sharing import SharedCalls
from flipwatch.core.suite.model import Suite


class Live:
    """Runs the slots that the scheduler hands out, and stores their trials."""

    def __init__(
        self,
        session: Session,
        suite: Suite,
        executor: Executor,
        warm: Results | None,
        *,
        errors: bool,
    ):
        """With `errors` every errored trial runs again; without, those that a bad key or quota caused."""
        self._session, self._executor = session, executor
        results = session.experiment.results
        trials = results.trials
        arms = [place for place, arm in enumerate(results.design.arms) if not arm.stored]
        own = np.isin(trials["arm"], arms)
        again = own & (trials["outcome"] == Outcome.ERROR) & (errors | (trials["flags"] & Flag.HALTING > 0))
        self._redo = set(zip(*(trials[name][again].tolist() for name in ("arm", "case", "run")), strict=True))
        self._scheduler = Scheduler(results, warm, redo=self._redo)
        self._scheduler.extend(session.progress.runs)
        self._breaker = CircuitBreaker(session, suite.settings.max_error_streak)
        self._shared = SharedCalls(session.experiment, self._redo) if results.design.share else None
        session.budget.check()
        self.concurrency = suite.settings.concurrency
        self._recorded_arms = set(trials["arm"][trials["flags"] & Flag.UNRECORDED == 0].tolist())
        self._arms, self._unstored = len(arms), 0
        self.done = int(np.count_nonzero(own & ~again))

    @property
    def total(self) -> int:
        progress = self._session.progress
        added = sum(progress.runs_of(case) - progress.runs for case in progress.case_runs)
        return self._arms * (len(self._session.design.cases) * progress.runs + added)

    def extend(self, runs: int) -> None:
        design = self._session.design
        check_size(self._session.experiment.path, len(design.arms), len(design.cases), runs)
        self._scheduler.extend(runs)
        self._session.progress.runs = runs

    def extend_case(self, case: int, runs: int) -> None:
        design, progress = self._session.design, self._session.progress
        check_size(self._session.experiment.path, len(design.arms), len(design.cases), runs)
        self._scheduler.extend_case(case, runs)
        progress.case_runs = progress.case_runs | {case: runs}

    def backoff_seconds(self) -> float:
        return self._executor.backoff_seconds()

    def next(self) -> Coroutine[Any, Any, None] | None:
        shared = self._shared
        if shared and shared.ready:
            return self._run(shared.ready.popleft())
        slot = self._scheduler.next()
        while shared and slot and slot.stage is Stage.LIVE and not shared.admit(slot):
            slot = self._scheduler.next()
        for run, chances in self._scheduler.new_chances().items():
            self._session.writer.set_chances(run, chances)
        return self._run(slot) if slot else None

    def conclude(self) -> None:
        session, progress = self._session, self._session.progress
        if lasting_fault := self._breaker.lasting_fault():
            session.stop(lasting_fault)
        elif not session.stop_reason or self._nothing_left():
            progress.status, progress.reason = "complete", self._scheduler.ended
            progress.ended_early = bool(progress.reason)

    def _nothing_left(self) -> bool:
        """Whether a stop came only after the last trial, suspects' fresh runs included."""
        finished = self.done == self.total and not self._unstored
        return finished and self._scheduler.next() is None

    async def _run(self, slot: Slot) -> None:
        session, cell, live = self._session, slot[1:], slot.stage is Stage.LIVE
        shared = self._shared if live else None
        self._unstored += 1
        if live:
            session.in_flight.add(cell)
        try:
            result = await self._executor.run(
                TrialRequest(*cell, load=session.load, replay=shared.replay(slot) if shared else None)
            )
        finally:
            if live:
                session.in_flight.discard(cell)
        if result.capped:  # it runs again on resume
            return
        again = live and cell in self._redo
        self._breaker.watch(result, again=again)
        session.budget.watch(result)
        self._watch_for_bypass(result.trial)
        if again:
            self._carry_over(cell, result)
        if shared:
            shared.finished(slot, result)
        session.save(slot.stage, result, again=again)
        self._scheduler.record(slot, result.trial)
        self.done, self._unstored = self.done + live, self._unstored - 1

    def _watch_for_bypass(self, trial: Trial) -> None:
        if trial.arm in self._recorded_arms:
            return
        note = bypass_note(self._session.design.arms[trial.arm].name)
        if not trial.flags & Flag.UNRECORDED:
            self._recorded_arms.add(trial.arm)
            self._session.retract(note)
        elif trial.outcome != Outcome.ERROR:
            self._session.note(note)

    def _carry_over(self, cell: tuple[int, int, int], result: TrialResult) -> None:
        """The error that this trial replaces was an attempt at it, and may have cost money."""
        experiment, trial, trace = self._session.experiment, result.trial, result.trace
        before, earlier = experiment.results.trials.find(*cell), experiment.trace(*cell)
        assert before and earlier
        attempts = earlier.attempts
        if not (attempts and attempts[-1].error):
            seconds = 0.0 if math.isnan(before.seconds) else before.seconds
            attempts = [*attempts, Attempt(seconds, ErrorKind(before.error).word, earlier.error)]
        trace.attempts = attempts + trace.attempts
        trial.flags |= Flag.RETRIED
        trial.judge_cost += before.judge_cost
        if earlier.usage:
            models = {*trace.usage, *earlier.usage}
            trace.usage = {
                name: trace.usage.get(name, Usage()) + earlier.usage.get(name, Usage()) for name in models
            }
            trial.count_tokens(trace.usage)
        if not math.isnan(before.cost):
            unspent = math.isnan(trial.cost) and trial.outcome == Outcome.ERROR
            trial.cost = before.cost + (0 if unspent else trial.cost)
