"""The search for the call that decides a failing trial.

A trial has n calls. A fork at k replays k of them and passes with some chance v(k). Three kinds of hypothesis
about v compete:

- step: v is `before` until call c has been replayed and `after` from then on. A full replay fails.
- slide: v falls evenly to 0, so that no one call decides.
- flat: v is the same at every k, a full replay included, so that the responses decide nothing.

Counts are arrays of shape (2, n + 1): the passes and the fails at each k.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

import numpy as np

from flipwatch.core.stats.arrays import Bools, Floats

CONFIDENCE = 0.95
_RATES = np.arange(20) / 20 + 0.005
_LEAST_FALL = 0.19
_BEFORE, _AFTER = np.array([(b, a) for b in _RATES for a in _RATES if b - a >= _LEAST_FALL]).T
_STEP_LOGS = np.log([_BEFORE, 1 - _BEFORE, _AFTER, 1 - _AFTER])
_STEP_PRIOR = np.where(_AFTER < 0.01, 6.0, 1.0)  # most failures are final
_SLIDE_STARTS = _RATES[_RATES >= _LEAST_FALL]
_FLAT_PRIOR = np.where(_RATES < 0.01, 4.0, 1.0)  # a case that always fails
_SLIDE_ODDS, _LEAST_FLAT_ODDS = 0.25, 0.1  # against all steps together
# Only full replays tell a flat curve from a step at the last call. These odds make the search run enough.
_FLAT_TO_LAST_CALL = 3.0
FORK_OVERHEAD = 0.1  # of a trial: every fork runs the tools and the checks again
_FEWEST_CALLS_TO_SLIDE = 3  # with fewer, a slide is a step
_MOST_OTHER_RUNS = 16
_DRAWS = 4  # of outcomes for the forks in flight
_NEVER = 1e-9


def opening_counts(calls: int, passes: int, fails: int) -> Floats:
    """Return counts that hold the case's other runs, as forks at 0.

    Very many are scaled down: they would fix `before`, which v only approximates beyond k = 0.
    """
    counts = np.zeros((2, calls + 1))
    counts[:, 0] = passes, fails
    return counts * min(1.0, _MOST_OTHER_RUNS / max(1, passes + fails))


class Posterior:
    """What a set of counts says about v."""

    def __init__(self, counts: Floats, ruled_out: Sequence[int] = ()) -> None:
        """The calls in `ruled_out` are known not to decide."""
        self.counts, self._ruled_out = counts, ruled_out
        calls = self.calls = counts.shape[1] - 1
        # Row c - 1 is the step at call c.
        before = counts[:, :-1].cumsum(1)
        steps = np.vstack([before, before[:, -1:] - before]).T @ _STEP_LOGS
        steps += np.log(_STEP_PRIOR / _STEP_PRIOR.sum() / calls) + counts[0, -1] * np.log(_NEVER)
        steps[[call - 1 for call in ruled_out]] = -np.inf
        self._curves, prior, self._slides = _rivals(calls)
        rivals = np.log(prior) + np.log(self._curves) @ counts[0] + np.log1p(-self._curves) @ counts[1]
        top = max(steps.max(), rivals.max())
        steps, rivals = np.exp(steps - top), np.exp(rivals - top)
        total = steps.sum() + rivals.sum()
        self._steps, self._rivals = steps / total, rivals / total
        self.by_call: Floats = self._steps.sum(1)  # the chance that each call decides
        self.slide = float(self._rivals[self._slides].sum())
        self.flat = float(self._rivals[~self._slides].sum())

    @property
    def shape(self) -> Literal["step", "slide", "flat"] | None:
        """The kind of hypothesis that has reached `CONFIDENCE`, if one has."""
        if self.by_call.max() >= CONFIDENCE:
            return "step"
        if self.slide >= CONFIDENCE:
            return "slide"
        return "flat" if self.flat >= CONFIDENCE else None

    @property
    def likeliest_call(self) -> int:
        return int(self.by_call.argmax()) + 1

    def sides(self, call: int) -> tuple[float, float]:
        """Return the chance of a pass before and after `call`, if it decides."""
        weights = self._steps[call - 1] / self.by_call[call - 1]
        return float(weights @ _BEFORE), 0.0 if call == self.calls else float(weights @ _AFTER)

    def likely_calls(self) -> tuple[int, int]:
        """Return the first and last of the fewest adjacent calls that hold the fall with `CONFIDENCE`."""
        shares = self.by_call + (self.slide + self.flat) / self.calls
        edges = np.append(0.0, shares.cumsum())
        ends = np.searchsorted(edges, edges[:-1] + CONFIDENCE)
        first = int(np.where(ends <= self.calls, ends - np.arange(self.calls), np.inf).argmin())
        return first + 1, int(ends[first])

    def curve(self) -> Floats:
        """Return the expected v(k) for each k."""
        return np.asarray(_mix(self._steps @ _BEFORE, self._steps @ _AFTER) + self._rivals @ self._curves)

    def next_point(self, in_flight: Sequence[int] = ()) -> int | None:
        """Return the k whose fork tells most for its cost, or None if no more forks are needed for now.

        Forks in flight are given outcomes drawn from the posterior. That spreads parallel forks over the
        points that may matter, and starts none when those in flight may well end the search.
        """
        if self.shape:
            return None
        if not in_flight:
            return int(self._worth().argmax())
        # Seeded by the state, so that asking again before anything has changed gives the same answer.
        rng = np.random.default_rng([int(self.counts.sum()), *sorted(in_flight)])
        points, worth = np.array(in_flight), np.zeros(self.calls + 1)
        for _ in range(_DRAWS):
            counts = self.counts.copy()
            failed = rng.random(len(points)) >= self._draw_curve(rng)[points]
            np.add.at(counts, (failed.astype(int), points), 1)
            later = Posterior(counts, self._ruled_out)
            if later.shape:
                return None
            worth += later._worth()
        return int(worth.argmax())

    def _draw_curve(self, rng: np.random.Generator) -> Floats:
        cumulative = np.append(self._rivals, self._steps).cumsum()
        drawn = int(np.searchsorted(cumulative, rng.random() * cumulative[-1]))
        if drawn < len(self._rivals):
            return np.asarray(self._curves[drawn])
        row, pair = divmod(drawn - len(self._rivals), len(_BEFORE))
        return np.append(np.where(np.arange(self.calls) <= row, _BEFORE[pair], _AFTER[pair]), 0.0)

    def _worth(self) -> Floats:
        """For each k: the mutual information between a fork's outcome and the answer, for its cost."""
        weights = self.by_call
        before, after = (self._steps @ rates / weights.clip(min=1e-300) for rates in (_BEFORE, _AFTER))
        within = _mix(weights * _entropy(before), weights * _entropy(after))
        for kind, weight in ((self._slides, self.slide), (~self._slides, self.flat)):
            within += weight * _entropy(self._rivals[kind] @ self._curves[kind] / max(weight, 1e-300))
        cost = (1 + FORK_OVERHEAD) * self.calls - np.arange(self.calls + 1)
        cost[-1] = self.calls / 2  # a full replay is cheap, but must not crowd out the others
        return np.asarray((_entropy(self.curve()) - within) / cost)


@lru_cache(maxsize=4)
def _rivals(calls: int) -> tuple[Floats, Floats, Bools]:
    """Return the slides and flat curves, one a row; their prior odds; and which rows are slides."""
    starts = _SLIDE_STARTS if calls >= _FEWEST_CALLS_TO_SLIDE else _SLIDE_STARTS[:0]
    slides = np.outer(starts, 1 - np.arange(calls + 1) / calls).clip(min=_NEVER)
    curves = np.vstack([slides, np.outer(_RATES, np.ones(calls + 1))])
    flat_odds = max(_LEAST_FLAT_ODDS, _FLAT_TO_LAST_CALL / calls)
    prior = np.append(
        np.full(len(starts), _SLIDE_ODDS / len(_SLIDE_STARTS)), flat_odds * _FLAT_PRIOR / _FLAT_PRIOR.sum()
    )
    return curves, prior, np.arange(len(curves)) < len(starts)


def _mix(before: Floats, after: Floats) -> Floats:
    """For each k, sum `before` over the calls not yet replayed and `after` over the others; 0 at k = n."""
    return np.append(before[::-1].cumsum()[::-1] + after.cumsum() - after, 0.0)


def _entropy(chance: Floats) -> Floats:
    chance = chance.clip(_NEVER, 1 - _NEVER)
    return -chance * np.log(chance) - (1 - chance) * np.log1p(-chance)
