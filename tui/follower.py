"""The one thread that reads the source. It posts what it finds, and never touches a widget."""

from collections.abc import Callable
from dataclasses import dataclass
from threading import Event, Lock
from time import monotonic

import numpy as np
from textual.message import Message

from flipwatch.core.errors import FlipwatchError
from flipwatch.core.explain.runs import TrialAt
from flipwatch.core.model.records import Flag, Stage
from flipwatch.core.model.results import Source
from flipwatch.core.model.summary import Summary
from flipwatch.core.model.trace import Trace
from flipwatch.core.summary import summarise
from flipwatch.core.summary.harness import control_failure, failed_replays
from flipwatch.core.wording import one_line
from flipwatch.tui.snapshot import MOST_LISTED, FailedTrial, Snapshot, SummarySnapshot, take_snapshot

# Each job rests for a multiple of the time that it took, so a large experiment is redrawn less often.
_GRID_SECONDS, _GRID_REST = 0.15, 10
_SUMMARY_SECONDS, _SUMMARY_REST = 0.5, 15
_IDLE_SECONDS, _IDLE_REST = 0.25, 100
_LONGEST_REST = 5.0
_LONGEST_PAINT = 1.0


@dataclass
class Refreshed(Message):
    """The source has changed."""

    snapshot: Snapshot


@dataclass
class Summarised(Message):
    """A new summary is ready."""

    latest: SummarySnapshot


@dataclass
class ReadFailed(Message):
    """The source could not be read."""

    problem: str  # "" once the source can be read again


class Follower:
    """Polls the source, posting a snapshot when it changes and a summary less often."""

    def __init__(self, source: Source, post: Callable[[Message], object]) -> None:
        self._source = source
        self._post = post
        self._woken = Event()
        self.grid_painted = Event()
        self._stopped = False
        self._running = Lock()
        self._snapshot: Snapshot | None = None
        self._summarised: Snapshot | None = None
        self._summary_due = 0.0
        self._reasons: dict[TrialAt, str] = {}

    def run(self) -> None:
        with self._running:
            problem = ""
            while not self._stopped:
                try:
                    rest, found = self._poll(), ""
                except FlipwatchError as error:
                    rest, found = _LONGEST_REST, str(error)
                if found != problem:
                    self._post(ReadFailed(problem := found))
                if self._woken.wait(rest):
                    self._woken.clear()
                    self._summary_due = 0.0

    def wake(self) -> None:
        """Look now, because the user has just changed something."""
        self._woken.set()

    def stop(self) -> None:
        """Return once the source is no longer in use."""
        self._stopped = True
        self.grid_painted.set()
        self.wake()
        with self._running:
            pass

    def _poll(self) -> float:
        """Post whatever is new, and say how long to rest."""
        started, last = monotonic(), self._snapshot
        changed = last is None or self._source.refresh()
        if last is None or changed:
            last = self._snapshot = take_snapshot(self._source.results, last)
            self._post(Refreshed(last))
        took = monotonic() - started
        if self._needs_summary(last):
            self.grid_painted.wait(
                _LONGEST_PAINT
            )  # the first summary may import scipy, which would hold it up
            self._summarise(last)
        if changed:
            return min(max(_GRID_SECONDS, _GRID_REST * took), _LONGEST_REST)
        return min(max(_IDLE_SECONDS, _IDLE_REST * took), _LONGEST_REST)

    def _needs_summary(self, now: Snapshot) -> bool:
        then = self._summarised
        if then is None or then.progress.activity != now.progress.activity:
            return True
        return then is not now and monotonic() >= self._summary_due

    def _summarise(self, snapshot: Snapshot) -> None:
        started = monotonic()
        summary = summarise(self._source.results)
        sev1 = self._sev1_entries(snapshot, summary)
        self._post(Summarised(SummarySnapshot(snapshot, summary, sev1, self._control_failures())))
        self._summarised = snapshot
        self._summary_due = monotonic() + max(_SUMMARY_SECONDS, _SUMMARY_REST * (monotonic() - started))

    def _sev1_entries(self, snapshot: Snapshot, summary: Summary) -> list[FailedTrial]:
        share = max(1, MOST_LISTED // max(1, len(summary.arms)))
        trials = [snapshot.find(trial) for arm in summary.arms for trial in arm.sev1_trials[:share]]
        known = self._reasons if self._summarised and self._summarised.index is snapshot.index else {}
        self._reasons = {
            trial: known[trial] if trial in known else _sev1_reason(self._source.trace(*trial))
            for trial in trials
        }
        notes = {
            TrialAt(*at): f"review: {one_line(review.note)}"
            for at, review in snapshot.reviews.items()
            if review.note
        }
        return [FailedTrial(trial, notes.get(trial, reason)) for trial, reason in self._reasons.items()]

    def _control_failures(self) -> list[FailedTrial]:
        replays = self._source.results.control
        failed = failed_replays(replays)
        inexact = (replays["flags"] & Flag.INEXACT.value > 0) & ~failed
        listed = np.concatenate([np.flatnonzero(failed), np.flatnonzero(inexact)])[:MOST_LISTED]
        columns = (
            replays[name][listed].tolist() for name in ("arm", "case", "run", "outcome", "error", "flags")
        )
        return [
            FailedTrial(
                TrialAt(arm, case, run, Stage.CONTROL),
                (control_failure(*how) if bad else "inexact").replace("_", " "),
            )
            for bad, arm, case, run, *how in sorted(
                zip(failed[listed].tolist(), *columns, strict=True), key=lambda row: (not row[0], row)
            )
        ]


def _sev1_reason(trace: Trace | None) -> str:
    checks = trace.checks if trace else []
    failed = (check for check in checks if check.verdict == "fail" and check.severity == 1)
    return next((one_line(": ".join(filter(None, (check.name, check.reason)))) for check in failed), "")
