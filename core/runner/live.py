"""The live trials of a suite."""

import math
from collections.abc import Coroutine
from typing import Any

import numpy as np

from flipwatch.core.harness.executor import Executor, TrialRequest, TrialResult
from flipwatch.core.model.records import ErrorKind, Flag, Outcome, Stage, Trial, Usage
from flipwatch.core.model.results import Results, check_size
from flipwatch.core.model.trace import Attempt
from flipwatch.core.runner.budget import Budget
from flipwatch.core.runner.circuit_breaker import CircuitBreaker
from flipwatch.core.runner.control import bypass_note
from flipwatch.core.runner.scheduler import Scheduler, Slot
from flipwatch.core.runner.session import Session
from flipwatch.core.suite.model import Suite


class Live:
    def __init__(
        self,
        session: Session,
        suite: Suite,
        executor: Executor,
        warm: Results | None,
        budget: Budget,
        *,
        errors: bool,
    ):
        """With `errors` every errored trial runs again; without, those that a bad key or quota caused."""
        self._session, self._executor = session, executor
        results = session.experiment.results
        trials = results.trials
        again = (trials["outcome"] == Outcome.ERROR) & (errors | (trials["flags"] & Flag.HALTING > 0))
        self._redo = set(zip(*(trials[name][again].tolist() for name in ("arm", "case", "run")), strict=True))
        self._scheduler = Scheduler(results, warm, redo=self._redo)
        self._scheduler.extend(session.progress.runs)
        self._breaker = CircuitBreaker(session, suite.settings.max_error_streak)
        self._budget = budget
        budget.spend(0)
        self.concurrency = suite.settings.concurrency
        self._recorded_arms = set(trials["arm"][trials["flags"] & Flag.UNRECORDED == 0].tolist())
        self._round_size = len(results.design.arms) * len(results.design.cases)
        self.done = len(trials) - int(np.count_nonzero(again))

    @property
    def total(self) -> int:
        return self._round_size * self._session.progress.runs

    def extend(self, runs: int) -> None:
        design = self._session.design
        check_size(self._session.experiment.path, len(design.arms), len(design.cases), runs)
        self._scheduler.extend(runs)
        self._session.progress.runs = runs

    def backoff_seconds(self) -> float:
        return self._executor.backoff_seconds()

    def next(self) -> Coroutine[Any, Any, None] | None:
        slot = self._scheduler.next()
        for run, chances in self._scheduler.new_chances().items():
            self._session.writer.set_chances(run, chances)
        return self._run(slot) if slot else None

    def conclude(self) -> None:
        session, progress = self._session, self._session.progress
        if unanswered := self._breaker.unanswered():
            session.stop(unanswered)
        elif not session.stop_reason or self.done == self.total:
            progress.status, progress.reason = "complete", self._scheduler.ended
            progress.ended_early = bool(progress.reason)

    async def _run(self, slot: Slot) -> None:
        session, cell, live = self._session, slot[1:], slot.stage is Stage.LIVE
        if live:
            session.in_flight.add(cell)
        try:
            finished = await self._executor.run(TrialRequest(*cell, load=session.load))
        finally:
            if live:
                session.in_flight.discard(cell)
        again = live and cell in self._redo
        self._breaker.watch(finished, again=again)
        self._budget.charge(finished)
        self._watch_for_bypass(finished.trial)
        if again:
            self._carry_over(cell, finished)
        session.save(slot.stage, finished, again=again)
        self._scheduler.record(slot, finished.trial)
        self.done += live

    def _watch_for_bypass(self, trial: Trial) -> None:
        if trial.arm in self._recorded_arms:
            return
        note = bypass_note(self._session.design.arms[trial.arm].name)
        if not trial.flags & Flag.UNRECORDED:
            self._recorded_arms.add(trial.arm)
            self._session.retract(note)
        elif trial.outcome != Outcome.ERROR:
            self._session.note(note)

    def _carry_over(self, cell: tuple[int, int, int], finished: TrialResult) -> None:
        """The error that this trial replaces was an attempt at it, and may have cost money."""
        experiment, trial, trace = self._session.experiment, finished.trial, finished.trace
        before, story = experiment.results.trials.find(*cell), experiment.trace(*cell)
        assert before and story
        attempts = story.attempts
        if not (attempts and attempts[-1].error):
            seconds = 0.0 if math.isnan(before.seconds) else before.seconds
            attempts = [*attempts, Attempt(seconds, ErrorKind(before.error).word, story.error)]
        trace.attempts = attempts + trace.attempts
        trial.flags |= Flag.RETRIED
        trial.judge_cost += before.judge_cost
        if story.usage:
            models = {*trace.usage, *story.usage}
            trace.usage = {
                name: trace.usage.get(name, Usage()) + story.usage.get(name, Usage()) for name in models
            }
            trial.count_tokens(trace.usage)
        if not math.isnan(before.cost):
            unspent = math.isnan(trial.cost) and trial.outcome == Outcome.ERROR
            trial.cost = before.cost + (0 if unspent else trial.cost)
