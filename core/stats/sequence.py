"""The confidence sequence for verdicts: an interval that stays valid however often it is looked at.

It is a betting confidence sequence. Each possible mean m faces two bets, that the truth is above it and that
it is below, and is ruled out for good once either has multiplied its stake by 2/α; see docs/statistics.md.
Arrays over both bets have the side first; the second side bets on −Y, so that one formula serves both.
"""

from copy import copy
from dataclasses import dataclass
from functools import cache
from math import inf, log

import numpy as np

from flipwatch.core.model.records import Interval
from flipwatch.core.stats.arrays import Bools, Floats, Ints
from flipwatch.core.stats.draws import Rounds

BET_SIZES = np.array([2, 1, 1 / 4, 1 / 16, 1 / 64])[:, None]
LOG_WEIGHTS = np.log([0.1, 0.78, 0.1, 0.01, 0.01])[:, None]
SIDES = np.array([1.0, -1.0])[:, None, None]
HALVINGS = 0.5 ** np.arange(60)
BLOCK = 1 << 15  # steps taken at once, so that the work stays in the processor's cache


@cache
def _looks() -> Ints:
    later = [np.arange(256 << power, 512 << power, 1 << power) for power in range(1, 24)]
    return np.concatenate([np.arange(1, 512), *later])


def looks_within(after: int, upto: int) -> Ints:
    """The steps at which the sequence is read: each of the first 512, then never more than 0.4% apart."""
    looks = _looks()
    return looks[looks.searchsorted(after, "right") : looks.searchsorted(upto, "right")]


def first_step(steps: Ints, reached: Bools) -> float:
    return float(steps[reached.argmax()]) if reached.any() else inf


@dataclass(frozen=True)
class Track:
    """A confidence sequence's interval at each look. An end that is not yet known is infinite."""

    steps: Ints
    low: Floats
    high: Floats

    def at(self, step: float = inf) -> Interval | None:
        look = int(self.steps.searchsorted(step, "right")) - 1
        if look < 0 or not np.isfinite(self.high[look] - self.low[look]):
            return None
        low, high = sorted((float(self.low[look]), float(self.high[look])))  # drift can make the ends cross
        return low, high


class Sequence:
    """The bets so far on one arm's verdicts (0 or 1) or a pair's differences. `fed` gives the next state."""

    def __init__(self, cases: int, margin: float, *, paired: bool, planned_steps: int = 0) -> None:
        self._margin, self._paired, self._planned_steps = margin, paired, planned_steps
        self._least = -1.0 if paired else 0.0
        self._sums, self._counts = np.zeros(cases), np.zeros(cases)
        self._squares = self._weight = self._total = 0.0
        self._now = np.zeros((2, 2, len(BET_SIZES), 1))  # [gain or stake, side, bet size, 1]
        self._seen = self._now[..., :0]  # the same at each look
        self.looks: Ints = np.zeros(0, int)
        self.steps = 0

    def fed(self, low: Ints, high: Ints, rounds: Rounds, steps: int | None = None) -> "Sequence":
        """After more rounds, in which each Y[round, case] is known to lie between `low` and `high`.

        With `steps`, only that many are taken; a state that ends inside a round can be read but not fed.
        """
        after, cases = copy(self), low.shape[1]
        steps = low.size if steps is None else steps
        stride = max(1, BLOCK // cases)
        for start in range(0, -(-steps // cases), stride):
            block = slice(start, start + stride)
            after._take(low[block], high[block], rounds[block], min(steps - start * cases, low[block].size))
        return after

    def closed(self) -> "Sequence":
        """With one more look, at the last step, for when no more will come."""
        after = copy(self)
        if self.steps and self.looks[-1] != self.steps:
            after.looks = np.append(self.looks, self.steps)
            after._seen = np.concatenate((self._seen, self._now), axis=-1)
        return after

    def estimate(self) -> float | None:
        """The mean, free of the bias that adaptive allocation gives the plain one."""
        return min(1.0, max(self._least, self._total / self.steps)) if self.steps else None

    def ruled_out(self, below: float, above: float, wealth: float) -> tuple[float, float]:
        """The steps at which the bets against `below` or less, and `above` or more, reached `wealth`."""
        gain, stake = self._seen
        logs = LOG_WEIGHTS + gain - np.array([below, -above])[:, None, None] * stake
        reached = np.exp(np.minimum(logs, 50)).sum(axis=1) >= wealth
        return first_step(self.looks, reached[0]), first_step(self.looks, reached[1])

    def track(self, alpha: float) -> Track:
        gain, stake = self._seen
        surplus = LOG_WEIGHTS + gain - log(2 / alpha)
        end = (surplus / stake).max(axis=1, keepdims=True)
        for _ in range(5):  # Newton's method on a convex curve: every iterate errs on the wide side
            shares = np.exp(surplus - end * stake)
            total = shares.sum(axis=1, keepdims=True)
            end = end + np.log(total) * total / (shares * stake).sum(axis=1, keepdims=True)
        low, high = np.clip(SIDES[:, 0] * np.maximum.accumulate(end[:, 0], axis=1), self._least, 1)
        return Track(self.looks, low, high)

    def _take(self, low: Ints, high: Ints, rounds: Rounds, steps: int) -> None:
        exact = rounds.ran & (low == high)
        guess = self._guess(low * exact, exact)
        surprise = np.array((low - guess, guess - high)) * (rounds.ran / rounds.chances)
        bets = self._bets(guess, surprise[0] * exact, rounds.chances)
        centre = guess.sum(axis=1) / guess.shape[1]
        order = (rounds.order + np.arange(0, low.size, low.shape[1])[:, None]).ravel()
        self._total += float((surprise[0] * exact + centre[:, None]).take(order[:steps]).sum())
        self._settle(surprise.reshape(2, -1).take(order, axis=1).reshape(surprise.shape), bets, centre, steps)

    def _guess(self, values: Ints, exact: Bools) -> Floats:
        """Each case's expected Y in each round, from the rounds before it."""
        sums = self._sums + values.cumsum(axis=0) - values
        counts = self._counts + exact.cumsum(axis=0) - exact
        self._sums, self._counts = sums[-1] + values[-1], counts[-1] + exact[-1]
        if self._paired:
            return np.asarray(sums / (counts + 3))
        overall = (sums.sum(axis=1, keepdims=True) + 0.5) / (counts.sum(axis=1, keepdims=True) + 1)
        return np.asarray((sums + overall / 2) / (counts + 0.5))

    def _bets(self, guess: Floats, surprise: Floats, chances: Floats) -> Floats:
        """λ[side, bet size, round], from the rounds before and never so large that all could be lost."""
        rounds, cases = guess.shape
        halvings = HALVINGS[: rounds + 1]
        squares = np.convolve([self._squares, *np.square(surprise).sum(axis=1)], halvings)
        weights = np.convolve([self._weight, *[cases] * rounds], halvings)
        self._squares, self._weight = squares.item(rounds), weights.item(rounds)
        variance = (1.5 + squares[:rounds]) / (10 + weights[:rounds])
        worst_loss = (np.array((guess - self._least, 1 - guess)) / chances).max(axis=2)
        return np.asarray(np.minimum(BET_SIZES * self._margin / variance, 0.9 / worst_loss[:, None]))

    def _settle(self, surprise: Floats, bets: Floats, centre: Floats, steps: int) -> None:
        """Add up the gains and stakes of `steps` steps, and keep the totals at each look."""
        cases = surprise.shape[2]
        looks = looks_within(self.steps, self.steps + steps)
        if self.steps < self._planned_steps <= self.steps + steps:
            looks = np.union1d(looks, [self._planned_steps])
        # Stretches end at each look and each round's end, so that the bets are constant within one.
        is_edge = np.zeros(steps + 1, bool)
        is_edge[::cases] = is_edge[looks - self.steps] = is_edge[steps] = True
        edges = is_edge.nonzero()[0]
        starts, rounds = edges[:-1], edges[:-1] // cases
        stake = bets[:, :, rounds] * (edges[1:] - starts)
        gain = stake * SIDES * centre[rounds]
        together = len(BET_SIZES) if surprise.size < BLOCK // 4 else 1
        for size in range(0, len(BET_SIZES), together):
            growth = bets[:, size : size + together, :, None] * surprise[:, None]
            growth = growth.reshape(2, together, -1)[:, :, :steps]
            growth += 1
            gain[:, size : size + together] += np.add.reduceat(np.log(growth, out=growth), starts, axis=2)
        totals = self._now + np.array((gain, stake)).cumsum(axis=-1)
        self._now = totals[..., -1:]
        self._seen = np.concatenate((self._seen, totals[..., edges.searchsorted(looks - self.steps) - 1]), -1)
        self.looks = np.concatenate((self.looks, looks))
        self.steps += steps
