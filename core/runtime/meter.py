"""Counts each live model call as it is made, and holds calls back at the spending cap."""

import math
from collections.abc import Callable

from flipwatch.core.model.results import Spend


class Meter:
    """The running total of an experiment's live calls."""

    def __init__(self) -> None:
        self.spend = Spend()
        self.cap: float | None = None  # dollars
        self.on_change: Callable[[], None] = lambda: None

    @property
    def at_cap(self) -> bool:
        """A call of unknown cost, such as one that timed out, is taken to have cost as much as the others."""
        spend = self.spend
        priced = spend.calls - spend.unpriced
        return (
            self.cap is not None and spend.dollars * (spend.calls / priced if priced > 0 else 1) >= self.cap
        )

    async def admit(self) -> bool:
        """Return whether another live call may start."""
        return not self.at_cap

    def charge(self, dollars: float) -> None:
        """Count one live call. `dollars` is NaN when its cost is unknown."""
        unknown = math.isnan(dollars)
        self.add(0.0 if unknown else dollars, calls=1, unpriced=unknown)

    def add(self, dollars: float, calls: int, unpriced: int) -> None:
        self.spend.dollars += dollars
        self.spend.calls += calls
        self.spend.unpriced += unpriced
        self.on_change()
