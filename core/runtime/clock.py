"""Measures the time for which this process stood still, such as while a laptop slept."""

import asyncio
import time

_SECONDS_BETWEEN_TICKS = 0.25
_SHORTEST_PAUSE = 1.0


class PauseClock:
    """Ticks on the event loop, and takes a long gap between two ticks for a pause."""

    def __init__(self) -> None:
        self._paused = 0.0
        self._latest = time.monotonic()
        self._tick()

    def paused(self) -> float:
        """Return the seconds of all pauses so far."""
        now = time.monotonic()
        if now - self._latest > _SHORTEST_PAUSE:
            self._paused += now - self._latest
        self._latest = now
        return self._paused

    async def close(self) -> None:
        self._timer.cancel()

    def _tick(self) -> None:
        self.paused()
        self._timer = asyncio.get_running_loop().call_later(_SECONDS_BETWEEN_TICKS, self._tick)
