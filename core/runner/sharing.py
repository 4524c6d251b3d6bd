"""Orders the trials of arms that share calls, and says how more could have been shared."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice, product

from flipwatch.core.harness.executor import TrialResult
from flipwatch.core.model.records import Flag, Outcome
from flipwatch.core.model.results import Spend
from flipwatch.core.model.trace import Fixture, Replay
from flipwatch.core.runner.scheduler import Slot
from flipwatch.core.runtime.sharing import first_obstacle, possible_saving
from flipwatch.core.store.experiment import ExperimentFile
from flipwatch.core.wording import counted, money, one_line

_MOST_PAIRS = 200  # of trials, read back for advice
_LITTLE_SHARED = 0.1  # of all calls, or for each pair of trials


@dataclass
class _Group:
    """The arms of one case and run."""

    left: int  # that have yet to finish
    fixtures: list[Fixture] = field(default_factory=list)  # of those that have
    outputs: set[int] = field(default_factory=set)  # their digests
    busy: bool = False
    waiting: deque[Slot] = field(default_factory=deque)


class SharedCalls:
    """Runs the arms of a case and run one after another, each with the recordings of those before it.

    Other cases and runs go on meanwhile, so a waiting trial takes none of the concurrency.
    """

    def __init__(self, experiment: ExperimentFile, redo: set[tuple[int, int, int]]) -> None:
        self.ready: deque[Slot] = deque()  # those whose turn has come
        self._experiment, self._redo = experiment, redo
        self._groups: dict[tuple[int, int], _Group] = {}

    def admit(self, slot: Slot) -> bool:
        """Return whether the slot may start now. If not, it comes back in `ready`."""
        key = slot.case, slot.run
        group = self._groups[key] = self._groups.get(key) or self._load(*key)
        if group.busy:
            group.waiting.append(slot)
            return False
        group.busy = True
        return True

    def replay(self, slot: Slot) -> Replay | None:
        fixtures = self._groups[slot.case, slot.run].fixtures
        return Replay("shared", fixtures) if fixtures else None

    def finished(self, slot: Slot, result: TrialResult) -> None:
        """Call before the result is stored. It lets the next arm of the case and run start."""
        group, fixtures = self._groups[slot.case, slot.run], result.fixtures
        if result.trial.digest not in group.outputs:  # the agent made something else of the same responses
            result.trial.flags &= ~Flag.UNTOUCHED.value
        group.outputs.add(result.trial.digest)
        group.fixtures, group.left, group.busy = (
            group.fixtures + fixtures,
            group.left - 1,
            bool(group.waiting),
        )
        if group.waiting:
            self.ready.append(group.waiting.popleft())
        elif group.left <= 0:
            del self._groups[slot.case, slot.run]

    def _load(self, case: int, run: int) -> _Group:
        results, group = self._experiment.results, _Group(0)
        for arm, info in enumerate(results.design.arms):
            trial = results.trials.find(arm, case, run)
            if trial and (trial.outcome != Outcome.ERROR or (arm, case, run) not in self._redo):
                group.fixtures += self._experiment.fixtures(arm, case, run)
                group.outputs.add(trial.digest)
            elif not info.stored:
                group.left += 1
        return group


ADVICE_OPENINGS = ("Not every call was shared", "The arms sent identical requests")


def sharing_advice(experiment: ExperimentFile, spend: Spend, volatile: list[str]) -> str:
    """Say why few calls were shared or, without sharing, what it would have saved. Else return ""."""
    design = experiment.results.design
    pairs = islice(_recorded_pairs(experiment, experiment.results.progress.runs), _MOST_PAIRS)
    if not design.share:
        savings = [possible_saving(*pair, volatile) for pair in pairs]
        calls = sum(saving.calls for saving in savings)
        if calls <= _LITTLE_SHARED * len(savings):  # as when two judges' requests agree by chance
            return ""
        dollars = sum(saving.dollars for saving in savings)
        worth = "" if math.isnan(dollars) or not dollars else f" ({money(dollars)})"
        sample = f" in the first {_MOST_PAIRS} pairs of trials" if len(savings) == _MOST_PAIRS else ""
        saved = f"at least {counted(calls, 'call')}{worth}{sample}"
        return f"{ADVICE_OPENINGS[1]}: --share would have saved {saved}."
    obstacle = next(filter(None, (first_obstacle(*pair, volatile) for pair in pairs)), None)
    few = spend.shared_calls <= _LITTLE_SHARED * (spend.calls + spend.shared_calls)
    if not (obstacle and (few or obstacle.volatile)):
        return ""
    found = obstacle.difference
    advice = f"{ADVICE_OPENINGS[0]}. The arms' requests first differ in {found.place}"
    if found.recorded or found.sent:
        advice += f": {one_line(found.recorded, 80)!r} against {one_line(found.sent, 80)!r}"
    if obstacle.volatile:
        patterns = ", ".join(f"'{pattern}'" for pattern in [*volatile, obstacle.volatile])
        return f"{advice}. That is a time; to ignore it, put this in the suite: volatile = [{patterns}]"
    return f"{advice}."


def _recorded_pairs(experiment: ExperimentFile, runs: int) -> Iterator[tuple[list[Fixture], list[Fixture]]]:
    """Yield the baseline's and a candidate's fixtures for the first cases and runs that both recorded."""
    results = experiment.results
    arms, cases = range(1, len(results.design.arms)), range(len(results.design.cases))
    keys = product(range(1, runs + 1), cases, arms)
    for run, case, arm in islice(keys, 2 * _MOST_PAIRS):
        if (baseline := experiment.fixtures(0, case, run)) and (
            candidate := experiment.fixtures(arm, case, run)
        ):
            yield baseline, candidate
