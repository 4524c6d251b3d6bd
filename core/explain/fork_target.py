"""The trial that a request for forks names, and what forking it may cost."""

from difflib import get_close_matches
from math import isfinite
from typing import NamedTuple

import numpy as np

from flipwatch.core.errors import FlipwatchError
from flipwatch.core.explain.runs import TrialAt, outcomes, runs_where
from flipwatch.core.explain.steps import count_calls
from flipwatch.core.model.forks import ForkRequest
from flipwatch.core.model.records import Flag, Outcome, Trial
from flipwatch.core.model.results import Results, Source
from flipwatch.core.model.trace import Trace
from flipwatch.core.wording import counted, listed, money, one_line

MAX_FORKS = 10_000
_MOST_OTHER_RUNS = 100


class ForkTarget(NamedTuple):
    """A failing trial whose responses were recorded."""

    at: TrialAt
    trial: Trial
    trace: Trace
    calls: int

    @property
    def is_sev1(self) -> bool:
        return self.trial.outcome == Outcome.SEV1

    def avoided_by(self, outcome: int, trace: Trace | None) -> bool | None:
        """Return whether another run passed or, for a sev-1, was free of that sev-1. None for an error."""
        if outcome < Outcome.PASS:
            return None
        if not self.is_sev1 or outcome == Outcome.PASS:
            return outcome == Outcome.PASS
        names = {check.name for check in self.trace.checks if check.verdict == "fail" and check.severity == 1}
        checks = [check for check in trace.checks if check.name in names] if trace else []
        if not checks:
            return outcome != Outcome.SEV1
        return all(one.verdict == "pass" or (one.verdict == "fail" and one.severity > 1) for one in checks)

    def other_runs(self, source: Source) -> tuple[int, int]:
        """Return how many of the case's other runs avoided this failure, and how many did not."""
        arm, case, own, _ = self.at
        row = outcomes(source.results, arm, case)
        runs = [run for run in runs_where(row >= Outcome.PASS) if run != own][:_MOST_OTHER_RUNS]
        avoided = [
            self.avoided_by(int(row[run - 1]), source.trace(arm, case, run) if self.is_sev1 else None)
            for run in runs
        ]
        return avoided.count(True), avoided.count(False)

    def cost_of(self, live_calls: float) -> str:
        """As in "40 live calls (about $0.12)". Prices each like the trial's dearest, as contexts grow."""
        calls = counted(round(live_calls), "live call")
        if not isfinite(self.trial.cost) or not self.trial.cost:
            return calls
        sizes = [step.usage.input + step.usage.output for step in self.trace.own_steps if step.usage]
        share = max(sizes) / sum(sizes) if sum(sizes) else 1 / self.calls
        return f"{calls} (about {money(live_calls * share * self.trial.cost)})"


def find_target(source: Source, request: ForkRequest) -> ForkTarget:
    """Raise a FlipwatchError that says why, if the request names nothing that can be forked."""
    results = source.results
    if not results.design.from_suite:
        raise FlipwatchError("Only a suite's own experiment can be forked: these results hold no recordings.")
    _check_numbers(request)
    at = _choose_trial(results, request)
    name = f"Run {at.run} of {one_line(request.case, 60)} in {one_line(results.design.arms[at.arm].name, 60)}"
    trial, trace = results.trials.find(*at[:3]), source.trace(*at)
    if trial is None or trace is None:
        raise FlipwatchError(f"{name} has not finished, or was not run.")
    if trial.outcome < Outcome.SEV3:
        ended = "ended in an error" if trial.error else "did not fail"
        raise FlipwatchError(f"{name} {ended}. Only a failing trial can be forked.")
    if trial.flags & Flag.REDACTED:
        raise FlipwatchError(
            f"{name} had a secret removed from its recording, so no replay would be true to it."
        )
    if trial.flags & Flag.UNRECORDED or not (calls := count_calls(trace)):
        raise FlipwatchError(f"{name} has no recorded call to replay. An agent needs an `upstream` for that.")
    if not 0 <= (request.at or 0) <= calls:
        raise FlipwatchError(f"{name} made {counted(calls, 'call')}, so --at can be 0 to {calls}.")
    return ForkTarget(at, trial, trace, calls)


def _check_numbers(request: ForkRequest) -> None:
    if request.at is None and request.repeat is not None:
        raise FlipwatchError("--repeat goes with --at. A search is limited by --budget.")
    if request.at is not None and request.budget is not None:
        raise FlipwatchError("--budget goes with a search. With --at, give the number of forks by --repeat.")
    for option, value in (("--repeat", request.repeat), ("--budget", request.budget)):
        if value is not None and not 1 <= value <= MAX_FORKS:
            raise FlipwatchError(f"{option} must be from 1 to {MAX_FORKS:,}.")
    if request.run is not None and request.run < 1:
        raise FlipwatchError("Runs are numbered from 1.")


def _choose_trial(results: Results, request: ForkRequest) -> TrialAt:
    """Fill in what the request leaves out: the trial forked last, else the first with the worst failure."""
    design = results.design
    case = _position("case", request.case, [case.id for case in design.cases])
    names = [arm.name for arm in design.arms]
    # The last arm comes first: it is a candidate, where there is a baseline.
    arms = list(range(len(names))[::-1]) if request.arm is None else [_position("arm", request.arm, names)]
    if not (arms := [arm for arm in arms if not design.arms[arm].stored]):
        raise FlipwatchError(f"{names[0]} is a stored baseline. Fork it in {design.arms[0].stored}.")
    for fork in reversed(results.forks):
        if fork.case == case and fork.arm in arms and request.run in (None, fork.run):
            return TrialAt(fork.arm, case, fork.run)
    first = (request.run or 1) - 1
    rows = results.trials.grid[arms, case, first : request.run]
    if request.run is None and not (rows >= Outcome.SEV3).any():
        raise FlipwatchError(
            f"No run of {one_line(request.case, 60)} has failed, so there is nothing to fork."
        )
    arm, run = np.unravel_index(rows.argmax(), rows.shape) if rows.size else (0, 0)
    return TrialAt(arms[arm], case, first + int(run) + 1)


def _position(noun: str, name: str, names: list[str]) -> int:
    if name in names:
        return names.index(name)
    near = get_close_matches(name, names[:10_000])
    hint = f"Did you mean {near[0]!r}?" if near else f"It has {listed(names)}."
    raise FlipwatchError(f"This experiment has no {noun} {name!r}. {hint}")
