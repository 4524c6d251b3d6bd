"""Progress as plain lines on stderr, for pipes, logs and CI."""

import sys
import time
from collections import Counter
from contextlib import suppress
from typing import TYPE_CHECKING

from flipwatch.core.wording import CONTROL_WARNING, counted, duration, one_line, printable

if TYPE_CHECKING:
    from flipwatch.core.model.results import Source
    from flipwatch.core.runner.events import Event, TrialFinished

_FIRST_PAUSE, _LONGEST_PAUSE = 2.0, 60.0
_MOST_ALERTS = 5


def say(text: str) -> None:
    with suppress(OSError):  # a closed terminal must not stop a run from being put away
        print(printable(text), file=sys.stderr, flush=True)


def on_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty() and sys.stderr.isatty()


class _Pace:
    """A line now and then, less often as the run goes on."""

    def __init__(self) -> None:
        self.started = self._last = time.monotonic()

    def due(self) -> bool:
        now = time.monotonic()
        if now - self._last < min(max(_FIRST_PAUSE, (now - self.started) / 5), _LONGEST_PAUSE):
            return False
        self._last = now
        return True


class PlainProgress:
    """Prints a runner's events: a line of counts now and then, and the first errors and sev-1s."""

    def __init__(self, *, warned: bool = False) -> None:
        self._warned, self._stage = warned, "live"
        self._pace, self._done_at_start = _Pace(), 0
        self._counts: Counter[str] = Counter()

    def show(self, event: "Event") -> None:
        from flipwatch.core.runner.events import Progressed, Started, TrialFinished

        if isinstance(event, TrialFinished):
            self._count(event)
        elif isinstance(event, Started):
            self._stage = event.stage
            self._pace, self._done_at_start, self._counts = _Pace(), event.done, Counter()
            if event.stage == "control" and not self._warned:
                say(CONTROL_WARNING)
            doing = {
                "live": "running",
                "control": "replaying",
                "rejudge": "judging again",
                "fork": "forking",
            }[event.stage]
            left = f"{event.total - event.done:,} of {event.total:,} planned"
            if event.stage == "fork":
                left = "a trial"
            say(f"{one_line(event.name)}: {doing} {left}, in {event.path}")
        elif isinstance(event, Progressed) and self._pace.due():
            parts = [f"{event.done:,}/{event.total:,}"]
            parts += [f"{count:,} {word}" for word, count in sorted(self._counts.items())]
            if (
                (made := event.done - self._done_at_start)
                and event.done < event.total
                and self._stage != "fork"
            ):
                seconds = (time.monotonic() - self._pace.started) / made * (event.total - event.done)
                parts.append(f"{duration(seconds)} left")
            if event.paused:
                parts.append("paused")
            if event.backoff > 0.5:
                parts.append(f"throttled for {event.backoff:.0f} s")
            say("  " + " · ".join(parts))

    def _count(self, trial: "TrialFinished") -> None:
        if trial.stage in ("control", "fork") and not trial.error:  # those verdicts are no news
            return
        word = trial.error or ("sev-1" if trial.severity == 1 else trial.verdict or "scored")
        self._counts[word] += 1
        if (trial.error or trial.severity == 1) and self._counts[word] <= _MOST_ALERTS:
            failed = (
                check for check in trial.trace.checks if check.verdict == "fail" and check.severity == 1
            )
            why = trial.trace.error or next((check.reason or check.name for check in failed), "")
            say(one_line(f"{word}: {trial.arm} {trial.case} run {trial.run}: {why}", 160))


def follow(source: "Source") -> None:
    """Wait for another process's runner to end."""
    pace = _Pace()
    while activity := source.results.progress.activity:
        time.sleep(0.2)
        source.refresh()
        if pace.due():
            say(f"  {activity}: {counted(len(source.results.trials), 'trial')} finished")
