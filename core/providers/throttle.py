"""The pace of calls to one model on one server, shared by every trial that uses it."""

import asyncio
import math
import random
import time
from collections import deque

_FIRST_BACKOFF = 0.5
_LONGEST_DEFAULT_BACKOFF = 30.0


def backoff(failures: float) -> float:
    """Return the seconds to wait when the server did not say."""
    return min(_FIRST_BACKOFF * 2.0 ** min(failures, 16), _LONGEST_DEFAULT_BACKOFF) * random.uniform(0.75, 1)


class Throttle:
    """Spaces calls to a rate limit. A 429 pauses them all and halves how many may be open, for a while."""

    def __init__(self) -> None:
        self.paused_until = 0.0  # by time.monotonic
        self.successes = 0
        self._per_minute = math.inf
        self._spacing = 0.0
        self._next_start = 0.0
        self._window = math.inf
        self._open = 0
        self._pauses_in_a_row = 0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._timer: asyncio.TimerHandle | None = None

    def limit(self, per_minute: float | None, share: float) -> None:
        """Where arms and judges share a model, the strictest limit holds for all."""
        self._per_minute = min(self._per_minute, per_minute or math.inf)
        self._spacing = 60 / (self._per_minute * share)

    def try_enter(self) -> bool:
        return not self._waiting and self._take_slot()

    async def enter(self) -> None:
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        self._admit()
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.leave()
            raise

    def leave(self) -> None:
        self._open -= 1
        self._admit()

    def succeeded(self) -> None:
        self.successes += 1
        self._pauses_in_a_row = 0
        self._window += 1

    def throttled(self, retry_after: float | None) -> None:
        now = time.monotonic()
        if now >= self.paused_until:  # the calls that were already open report the same event
            self._window = max(1, min(self._window, self._open) / 2)
            self._pauses_in_a_row += 1
        wait = backoff(self._pauses_in_a_row - 1) if retry_after is None else retry_after
        self.paused_until = max(self.paused_until, now + wait)

    def _take_slot(self) -> bool:
        now = time.monotonic()
        if self._open >= self._window or now < self.paused_until or now < self._next_start:
            return False
        self._open += 1
        self._next_start = now + self._spacing
        return True

    def _admit(self) -> None:
        while self._waiting and (self._waiting[0].cancelled() or self._take_slot()):
            if not (turn := self._waiting.popleft()).cancelled():
                turn.set_result(None)
        if self._waiting and self._open < self._window:
            if self._timer:
                self._timer.cancel()
            delay = max(self.paused_until, self._next_start) - time.monotonic()
            self._timer = asyncio.get_running_loop().call_later(delay, self._admit)
