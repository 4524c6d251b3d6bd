"""Makes sure that an artifact outside a workspace was written by its own trial, and by no other."""

import asyncio
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from flipwatch.core.model.trial_error import bad_reply
from flipwatch.core.runtime.folders import list_files

_SECOND = 10**9
_CLOCK_TICK = 20_000_000  # nanoseconds by which a file's time may lag the clock
_TRIALS_TO_SHOW_DISTINCT_NAMES = 20
_ADVICE = "Give the arm a `workspace`, so that each trial has its own folder."


@dataclass(eq=False, slots=True)
class Claim:
    """One trial's hold on the artifacts that it names."""

    case: str
    started: int
    answered: int = 0  # the time, in nanoseconds like the others
    written: dict[str, int] = field(default_factory=dict)  # each artifact's time of last change
    shared: str = ""  # an artifact that an overlapping trial named too
    waiters: list[asyncio.Future[None]] = field(default_factory=list)


class ArtifactClaims:
    """The artifacts that the trials of one harness have named."""

    def __init__(self) -> None:
        self._answering: set[Claim] = set()
        self._latest: dict[str, Claim] = {}  # by path
        self._reused: set[str] = set()
        self._cases_share_names = False
        self._claims = 0
        self._failures: dict[str, int] = {}  # by case: when an agent last ended and named nothing
        self._last_failure = 0

    @contextmanager
    def claim(self, case: str) -> Iterator[Claim]:
        """Yield a claim for the time in which the agent runs."""
        self._answering.add(claim := Claim(case, time.time_ns()))
        try:
            yield claim
        finally:
            self._answering.remove(claim)
            if not claim.answered:
                self._last_failure = self._failures[case] = time.time_ns()
            for waiter in claim.waiters:
                if not waiter.done():
                    waiter.set_result(None)

    def name(self, claim: Claim, paths: Iterable[str]) -> None:
        """Record the artifacts that a trial gave. Raise a TrialError if one is stale."""
        claim.answered, stale = time.time_ns(), ""
        for path in dict.fromkeys(map(os.path.realpath, paths)):
            changed, earlier = last_change(path), self._latest.get(path)
            overlaps = earlier is not None and earlier.answered > claim.started
            as_left = earlier is not None and not overlaps and earlier.written[path] == changed
            if changed and (as_left or changed < claim.started - _lag(changed)):
                stale = path
                continue
            claim.written[path], self._latest[path] = changed, claim
            if earlier:
                self._reused.add(path)
                self._cases_share_names |= earlier.case != claim.case
                if overlaps:
                    claim.shared = earlier.shared = path
        self._claims += bool(claim.written)
        if stale:
            raise bad_reply(f"the artifact {stale} is stale: it is older than this trial. {_ADVICE}")

    async def confirm(self, claim: Claim, *, on_cluster: bool) -> None:
        """After grading: raise a TrialError if another trial may have written one of these artifacts."""
        for path, changed in claim.written.items():
            if (now := last_change(path)) != changed:  # by a check, or by a trial that started since
                claim.written[path], claim.answered = now, time.time_ns()
                claim.shared = claim.shared or (path if self._latest[path] is not claim else "")
        # An agent that still runs may have written the file already, and will name it only at its end.
        any_case = self._cases_share_names or self._claims <= _TRIALS_TO_SHOW_DISTINCT_NAMES
        rivals = []
        for other in self._answering:
            if other.started < claim.answered and (any_case or other.case == claim.case):
                rivals.append(asyncio.get_running_loop().create_future())
                other.waiters.append(rivals[-1])
        await asyncio.gather(*rivals)
        failure = self._last_failure if self._cases_share_names else self._failures.get(claim.case, 0)
        # Neither an agent that failed nor one on another machine says what it wrote.
        if on_cluster or failure > claim.started:
            claim.shared = claim.shared or next((path for path in claim.written if path in self._reused), "")
        if claim.shared:
            raise bad_reply(f"two trials at once may have written the artifact {claim.shared}. {_ADVICE}")


def check_stored(paths: Iterable[str], finished: float) -> None:
    """Raise a TrialError unless a stored trial's artifacts are as it left them."""
    for path in paths:
        if not 0 < last_change(path) <= finished * _SECOND:
            raise bad_reply(f"the artifact {path} has been changed or removed since the trial. {_ADVICE}")


def last_change(path: str) -> int:
    """Return when a file, or anything in a folder, last changed, in nanoseconds; 0 if it is missing."""
    with suppress(OSError, ValueError):
        inside = list_files(Path(path)).values() if os.path.isdir(path) else ()
        return max([os.stat(path).st_ctime_ns, *(stamp.changed for stamp in inside)])
    return 0


def _lag(changed: int) -> int:
    """Some file systems keep times to a second or two."""
    return _CLOCK_TICK if changed % _SECOND else 2 * _SECOND
