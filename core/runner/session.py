"""One runner's time on an experiment: starts work, takes viewers' requests and publishes its progress."""

import asyncio
import math
import time
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, Protocol

from msgspec import structs

from flipwatch.core.harness.executor import TrialResult
from flipwatch.core.model.records import ErrorKind, Outcome, Stage
from flipwatch.core.model.request import Request
from flipwatch.core.runner.budget import Budget
from flipwatch.core.runner.events import Event, Progressed, Started, TrialFinished
from flipwatch.core.runner.job import Task
from flipwatch.core.runtime.meter import Meter
from flipwatch.core.store.experiment import ExperimentFile
from flipwatch.core.store.writer import Writer

_TICK_SECONDS = 0.1
_SECONDS_OF_GRACE = 10.0
_MOST_LABELS = 60_000
_STAGE_NAMES: dict[Stage, Any] = {stage: stage.name.lower() for stage in Stage}


class Work(Protocol):
    """A stage that a session drives: live trials, a control, a rejudging or forks."""

    concurrency: int
    done: int

    @property
    def total(self) -> int: ...

    def next(self) -> Coroutine[Any, Any, None] | None:
        """One more thing to do, or None if there is nothing just now."""

    def backoff_seconds(self) -> float: ...


class LiveWork(Work, Protocol):
    """Work that fills the grid, and can be given more runs."""

    def extend(self, runs: int) -> None: ...

    def conclude(self) -> None:
        """Mark the experiment complete if it is."""


class Session:
    """Keeps up to `concurrency` pieces of work in flight, and stores what they return."""

    def __init__(
        self,
        experiment: ExperimentFile,
        writer: Writer,
        emit: Callable[[Event], None],
        on_request: Callable[[Request], None],
        last_request: int,
        meter: Meter,
    ) -> None:
        self.experiment, self.writer = experiment, writer
        self.design = experiment.results.design
        self.progress = structs.replace(experiment.results.progress, in_flight=[])
        self.in_flight: set[tuple[int, int, int]] = set()
        self.stop_reason = ""
        self.paused = False
        self.giving_way = False  # start nothing new: other work is waiting
        self._emit, self._on_request, self._last_request = emit, on_request, last_request
        self._labels = {label: place for place, label in enumerate(experiment.results.labels)}
        self._loop = writer.loop = asyncio.get_running_loop()
        self._tasks: set[asyncio.Task[None]] = set()
        self._abandon_at = math.inf
        self._published: object = None
        self._wake = asyncio.Event()
        self.budget = Budget(meter, experiment.results, writer, self.stop)

    @property
    def load(self) -> int:
        return len(self._tasks)

    def stop(self, reason: str, grace: float = _SECONDS_OF_GRACE) -> None:
        """Start nothing more. What is in flight has `grace` seconds to finish."""
        self.stop_reason = self.stop_reason or reason
        self._abandon_at = min(self._abandon_at, time.monotonic() + grace)
        self._wake.set()

    async def drive(self, task: Task, work: Work) -> None:
        """Until the work is finished, stopped or put aside."""
        self.progress.activity = task
        self.writer.set_progress(self.progress)
        self.announce(Started(self.experiment.path, self.design.name, task, work.done, work.total))
        failures: list[BaseException] = []

        def fill() -> None:
            while len(self._tasks) < work.concurrency and not (
                self.stop_reason or self.paused or self.giving_way
            ):
                if failures or self.writer.failure or (step := work.next()) is None:
                    break
                self._tasks.add(started := self._loop.create_task(step))
                started.add_done_callback(finished)

        def finished(step: asyncio.Task[None]) -> None:
            self._tasks.discard(step)
            try:
                if not step.cancelled():
                    step.result()
                    fill()
            except Exception as error:
                failures.append(error)
            if failures or not self._tasks:
                self._wake.set()

        try:
            while not failures and time.monotonic() < self._abandon_at:
                self._take_requests()
                if self.writer.failure:
                    raise self.writer.failure
                if self.writer.was_moved():  # a lock goes by the name, so a second runner could start
                    self.stop("The file was moved while it ran. Resume it under its new name.", 0)
                fill()
                self._publish(task, work)
                if not self._tasks and (self.stop_reason or self.giving_way or not self.paused):
                    break
                await self._sleep_until_woken()
        finally:
            await self._abandon()
            if task in ("control", "rejudge"):
                self._note_if_cut_short(task, work)
        if failures:
            raise failures[0]

    def save(self, stage: Stage, result: TrialResult, *, again: bool = False) -> None:
        trial = result.trial
        trial.finished = time.time()
        trial.model, trial.worker = self._label(result.model), self._label(result.worker)
        self.writer.add(trial, result.trace, result.fixtures, stage, again=again)
        for note in result.notes:
            self.note(note)
        outcome = Outcome(trial.outcome)
        self.announce(
            TrialFinished(
                _STAGE_NAMES[stage],
                self.design.arms[trial.arm].name,
                self.design.cases[trial.case].id,
                trial.run,
                outcome.verdict,
                outcome.severity,
                ErrorKind(trial.error).word if trial.error else None,
                None if math.isnan(trial.score) else trial.score,
                result.trace,
            )
        )

    def update_design(self, **fields: Any) -> None:
        if (design := structs.replace(self.design, **fields)) != self.design:
            self.design, self.budget.meter.cap = design, design.spending_cap
            self.writer.set_design(design)

    def note(self, text: str) -> None:
        if text not in self.progress.notes:
            self.progress.notes = [*self.progress.notes, text]

    def retract(self, opening: str) -> None:
        self.progress.notes = [note for note in self.progress.notes if not note.startswith(opening)]

    def announce(self, event: Event) -> None:
        """Emit it once all that was written before it is committed."""
        self.writer.then(partial(self._emit, event))

    async def committed(self) -> None:
        done = asyncio.Event()
        self.writer.then(done.set)
        while not done.is_set():
            if self.writer.failure:
                raise self.writer.failure
            await asyncio.sleep(0.005)

    def sign_off(self) -> None:
        """Record that no runner is at work any more."""
        progress = self.progress
        progress.activity, progress.in_flight, progress.backoff_until = None, [], 0.0
        if progress.status == "running":
            progress.status, progress.reason = "stopped", self.stop_reason
        self.writer.set_progress(progress)

    def _note_if_cut_short(self, task: Task, work: Work) -> None:
        opening = f"The last {'control' if task == 'control' else 'rejudging'} was cut short"
        self.retract(opening)
        if work.done < work.total:
            self.note(f"{opening}, after {work.done:,} of {work.total:,} trials. {self.stop_reason}".strip())

    async def _sleep_until_woken(self) -> None:
        timer = self._loop.call_later(_TICK_SECONDS, self._wake.set)
        await self._wake.wait()
        self._wake.clear()
        timer.cancel()

    async def _abandon(self) -> None:
        self.giving_way, was_giving_way = True, self.giving_way
        if self._tasks:
            await asyncio.sleep(0)  # a task must have started for its clean-up to run
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
        self.giving_way = was_giving_way

    def _take_requests(self) -> None:
        for number, request in self.experiment.requests(self._last_request).items():
            self._last_request = number
            self.writer.drop_requests(number)
            if request.action == "stop":
                self.stop("Stopped on request.")
            elif request.action == "pause":
                self.paused = True
            else:
                self.paused = False
                self._on_request(request)

    def _publish(self, task: Task, work: Work) -> None:
        progress, backoff = self.progress, work.backoff_seconds()
        progress.activity = "paused" if self.paused else task
        progress.in_flight = sorted(self.in_flight)
        progress.backoff_until = round(time.time() + backoff, 1) if backoff else 0.0
        progress.side_done, progress.side_total = (0, 0) if task == "live" else (work.done, work.total)
        if (state := (structs.astuple(progress), work.done)) != self._published:
            self._published = state
            self.writer.set_progress(progress)
            self.announce(Progressed(work.done, work.total, self.paused, backoff))

    def _label(self, text: str) -> int:
        text = text[:200]
        if text not in self._labels and len(self._labels) < _MOST_LABELS:
            self._labels[text] = len(self._labels)
            self.writer.set("labels", list(self._labels))
        return self._labels.get(text, 0)
