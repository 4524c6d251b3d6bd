"""Orders the trials of an experiment whose arms share calls."""

from collections import deque
from dataclasses import dataclass, field

from flipwatch.core.model.records import Outcome
from flipwatch.core.model.trace import Fixture, Replay
from flipwatch.core.runner.scheduler import Slot
from flipwatch.core.store.experiment import ExperimentFile


@dataclass
class _Group:
    """The arms of one case and run."""

    left: int  # that have yet to finish
    fixtures: list[Fixture]  # of those that have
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

    def finished(self, slot: Slot, fixtures: list[Fixture]) -> None:
        group = self._groups[slot.case, slot.run]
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
        results, group = self._experiment.results, _Group(0, [])
        for arm, info in enumerate(results.design.arms):
            trial = results.trials.find(arm, case, run)
            if trial and (trial.outcome != Outcome.ERROR or (arm, case, run) not in self._redo):
                group.fixtures += self._experiment.fixtures(arm, case, run)
            elif not info.stored:
                group.left += 1
        return group
