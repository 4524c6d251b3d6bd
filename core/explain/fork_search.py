"""A search for a trial's deciding call: what its forks show so far, and which fork comes next."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from flipwatch.core.explain.runs import TrialAt
from flipwatch.core.model.forks import Fork, SearchSettings
from flipwatch.core.model.results import Results
from flipwatch.core.stats.fork_search import FORK_OVERHEAD, Posterior, opening_counts
from flipwatch.core.wording import counted, out_of

DEFAULT_BUDGET = 80  # whole trials
USUAL_COST = 25  # likewise
MOST_ERRORS_IN_A_ROW = 5
# From just before the deciding call. They show what else the model does, and are the baseline for a fix.
_LEAST_FORKS, _LEAST_PASSES = 10, 2

Status = Literal["found", "gradual", "no_fall", "strayed", "unsteady", "budget", "errors", "unfinished"]


class ForkCount(NamedTuple):
    """How many of some forks passed."""

    passed: int
    forks: int

    @classmethod
    def of(cls, forks: Sequence[Fork]) -> "ForkCount":
        verdicts = [fork.passed for fork in forks if fork.passed is not None]
        return cls(sum(verdicts), len(verdicts))

    def __str__(self) -> str:
        return out_of(self.passed, self.forks)


def forks_of(results: Results, at: TrialAt) -> list[Fork]:
    return [fork for fork in results.forks if (fork.arm, fork.case, fork.run) == at[:3]]


def keeps_erring(forks: Sequence[Fork]) -> bool:
    last = forks[-MOST_ERRORS_IN_A_ROW:]
    return len(last) == MOST_ERRORS_IN_A_ROW and all(fork.passed is None for fork in last)


class Search:
    """The state of one trial's search. It is computed from the finished forks alone."""

    def __init__(self, forks: Sequence[Fork], calls: int, settings: SearchSettings) -> None:
        self.forks, self.calls, self.settings = forks, calls, settings
        self.counted = [fork for fork in forks if fork.passed is not None and not fork.strayed]
        self._since_start = [fork for fork in forks if fork.search and fork.search.start == settings.start]
        self.counts = np.zeros((2, calls + 1), int)  # passes and fails, by the calls replayed
        for fork in self.counted:
            self.counts[int(not fork.passed), fork.replayed] += 1
        self.live_calls = sum(fork.live_calls for fork in forks)
        self.most_live_calls = settings.budget * calls

    @classmethod
    def stored(cls, results: Results, at: TrialAt) -> "Search | None":
        forks = [fork for fork in forks_of(results, at) if fork.search]
        settings = forks[-1].search if forks else None
        return cls(forks, forks[-1].calls, settings) if settings else None

    @cached_property
    def posterior(self) -> Posterior:
        return Posterior(
            opening_counts(self.calls, *self.settings.other_runs) + self.counts, self._constant_calls()
        )

    def _constant_calls(self) -> list[int]:
        """A call cannot decide if the model always answers it alike, and the trial can pass even so."""
        varied = {fork.replayed for fork in self.counted if not fork.same_first_call}
        tried = np.flatnonzero((self.counts.sum(axis=0) >= _LEAST_FORKS) & (self.counts[0] > 0))
        return [point + 1 for point in tried.tolist() if point not in varied]

    @cached_property
    def outside_proof(self) -> Fork | None:
        """A fork which shows that the responses do not determine the verdict.

        One that strayed counts until the search is started again, as the user may have removed the reason.
        """
        strayed = (fork for fork in self._since_start if fork.strayed)
        return next((fork for fork in self.counted if fork.repeated and fork.passed), next(strayed, None))

    @cached_property
    def status(self) -> Status:
        if self.outside_proof:
            return "strayed" if self.outside_proof.strayed else "unsteady"
        if self._has_full_replay(self.counted) and (shape := self.posterior.shape):
            return "found" if shape == "step" else "gradual" if shape == "slide" else "no_fall"
        if keeps_erring(self._since_start):
            return "errors"
        return "budget" if self.next_point() is None else "unfinished"

    @property
    def deciding_call(self) -> int | None:
        return self.posterior.likeliest_call if self.status == "found" else None

    def tally(self, first: int, last: int) -> ForkCount:
        """Count the forks that replayed from `first` to `last` calls."""
        counts = self.counts[:, first : last + 1]
        return ForkCount(int(counts[0].sum()), int(counts.sum()))

    def next_point(self, in_flight: Sequence[int] = ()) -> int | None:
        """Return how many calls the next fork should replay, or None if none is needed for now."""
        if self.outside_proof or keeps_erring(self._since_start):
            return None
        point = self._wanted_point(in_flight) if self._has_full_replay(self.counted) else self.calls
        if point is None:
            return None
        planned = sum(self._charge(self.calls - replayed) for replayed in (*in_flight, point))
        if self._spent + planned > self.most_live_calls:
            return None
        # Each start opens with a full replay, which shows that the agent still follows its recording.
        if not self._has_full_replay(self._since_start):
            return None if in_flight else self.calls
        return point

    def _wanted_point(self, in_flight: Sequence[int]) -> int | None:
        if self.posterior.shape != "step":
            return self.posterior.next_point(in_flight)
        point = self.posterior.likeliest_call - 1
        (passed, forks), coming = self.tally(point, point), in_flight.count(point)
        return point if forks + coming < _LEAST_FORKS or passed + coming < _LEAST_PASSES else None

    def _has_full_replay(self, forks: Sequence[Fork]) -> bool:
        return any(fork.replayed == self.calls and fork.passed is not None for fork in forks)

    def _charge(self, live_calls: int) -> float:
        """Even a fork with no live call counts, so that the budget also bounds the number of forks."""
        return max(live_calls, FORK_OVERHEAD * self.calls)

    @cached_property
    def _spent(self) -> float:
        return sum(self._charge(fork.live_calls) for fork in self.forks)

    @property
    def likely_calls(self) -> tuple[int, int] | None:
        """The first and last of the calls among which the chance of a pass falls."""
        return None if self.status in ("strayed", "unsteady", "no_fall") else self.posterior.likely_calls()

    def sentence(self, verb: str = "pass") -> str:
        """Say what the search has found. `verb` is what a fork does when it avoids the failure."""
        calls, status = self.calls, self.status
        if call := self.deciding_call:
            before, after = self.tally(0, call - 1), self.tally(call, calls)
            return f"Call {call} decides it: {before} forks from before it {verb}, {after} after."
        if proof := self.outside_proof:
            fork = "the full replay" if proof.replayed == calls else f"fork {proof.number}"
            if proof.strayed:
                return f"The cause lies outside the model: in {fork}, the agent strayed from its recording."
            return f"The cause lies outside the model: {fork} had the very same responses, and passed."
        if status == "no_fall":
            return f"No call decides it: {self.tally(0, calls)} forks {verb}, early or late alike."
        if status == "gradual":
            half = calls // 2
            early, late = self.tally(0, half - 1), self.tally(half, calls)
            return (
                f"No one call decides it: the chance falls gradually over calls 1 to {calls}. "
                f"{early} forks from the first half {verb}, {late} from the second."
            )
        first, last = self.posterior.likely_calls()
        left = f"Calls {first} to {last} are left" if first < last else f"Call {first} is the likeliest"
        if status == "errors":
            return f"Stopped after {MOST_ERRORS_IN_A_ROW} forks in a row ended in an error. {left}."
        if status == "budget":
            return f"The budget ended before any call was shown to decide it. {left}."
        return f"No call is shown to decide it yet. {left}."

    @property
    def effort(self) -> str:
        """As in "33 forks, 143 of at most 960 live calls"."""
        errors = sum(fork.passed is None for fork in self.forks)
        uncounted = f" ({errors:,} ended in an error)" if errors else ""
        calls = f"{self.live_calls:,} of at most {self.most_live_calls:,} live calls"
        return f"{counted(len(self.forks), 'fork')}{uncounted}, {calls}"


def search_to_run(
    forks: Sequence[Fork], calls: int, other_runs: tuple[int, int], budget: int | None
) -> Search:
    """Return a trial's search as it would be started or resumed now. `forks` are all of the trial's."""
    forks = [fork for fork in forks if fork.search]
    earlier = forks[-1].search if forks else None
    earlier = earlier or SearchSettings(DEFAULT_BUDGET, other_runs, start=0)
    return Search(
        forks, calls, SearchSettings(budget or earlier.budget, earlier.other_runs, earlier.start + 1)
    )
