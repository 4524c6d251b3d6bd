"""Every random choice of an experiment, as a hash of its seed.

numpy does not promise its generators' streams across releases, and a file must keep its figures for good.
The constants here are therefore part of the file format.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flipwatch.core.stats.arrays import Bools, Floats, Ints

LEAST_CHANCE = 0.2


class Purpose(IntEnum):
    """What a draw is for, so that no two uses share random bits."""

    SHUFFLE = 1
    ARM_ORDER = 2
    ALLOCATION = 3
    SIGNS = 4


def hashed(seed: int, purpose: Purpose, *indices: ArrayLike) -> NDArray[np.uint64]:
    """64 random bits for each combination of the indices, which broadcast. The mixer is SplitMix64's."""
    state = np.array([seed % 2**64], np.uint64)
    for index in (int(purpose), *indices):
        state = state + (np.atleast_1d(index).astype(np.uint64) + np.uint64(1)) * np.uint64(
            0x9E3779B97F4A7C15
        )
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            state ^= state >> np.uint64(shift)
            state *= np.uint64(factor)
        state ^= state >> np.uint64(31)
    return state


def arm_orders(seed: int, run: int, cases: int, arms: int) -> Ints:
    """[case, turn] → the arm that takes that turn."""
    return hashed(seed, Purpose.ARM_ORDER, run, np.arange(cases)[:, None], np.arange(arms)).argsort(axis=1)


def drawn(seed: int, run: int, chances: Floats) -> Bools:
    """Which cases a round runs, given each one's chance. The others are skipped."""
    bits = hashed(seed, Purpose.ALLOCATION, run, np.arange(len(chances)))
    return (bits >> np.uint64(11)) / 2.0**53 < chances


def adaptive_chances(passed: Ints, graded: Ints) -> Floats:
    """Each case's chance of being run: in proportion to its sd, so that steady cases cost less."""
    rate = (passed + 0.5) / (graded + 1)
    chances = np.maximum(LEAST_CHANCE, 2 * np.sqrt(rate * (1 - rate)))
    return np.asarray(chances / chances.max())


@dataclass(frozen=True)
class Rounds:
    """The layout of consecutive rounds."""

    order: Ints  # [round, step] → case
    chances: Floats  # [round, case]
    ran: Bools  # [round, case]

    @classmethod
    def of(cls, seed: int, cases: int, runs: range, stored: Mapping[int, Floats]) -> "Rounds":
        """A run with no `stored` chances runs every case."""
        numbers = np.arange(runs.start, runs.stop)[:, None]
        order = hashed(seed, Purpose.SHUFFLE, numbers, np.arange(cases)).argsort(axis=1).astype(np.int32)
        ran = np.ones(order.shape, bool)
        if not stored:
            return cls(order, np.broadcast_to(1.0, order.shape), ran)
        chances = np.ones(order.shape)
        for row, run in enumerate(runs):
            if run in stored:
                chances[row], ran[row] = stored[run], drawn(seed, run, stored[run])
        return cls(order, chances, ran)

    def __getitem__(self, rounds: slice) -> "Rounds":
        return Rounds(self.order[rounds], self.chances[rounds], self.ran[rounds])

    def finished_steps(self, finished: Bools) -> int:
        """How many steps, in schedule order, come before the first that is neither finished nor skipped."""
        waiting = self.ran & ~finished
        if not waiting.any():
            return waiting.size
        row = int(waiting.any(axis=1).argmax())
        return row * int(waiting.shape[1]) + int(waiting[row, self.order[row]].argmax())


def is_adaptive(chances: Mapping[int, Floats]) -> bool:
    """Return whether some round gave a case less than a certain chance of being run."""
    return any((each < 1).any() for each in chances.values())
