"""What the runner asks of a harness, here or on a cluster, and what it gets back."""

from typing import Protocol

from msgspec import Struct

from flipwatch.core.model.records import Trial
from flipwatch.core.model.trace import Fixture, Replay, Trace


class Regrade(Struct):
    """A stored trial, to be graded with the suite's present checks."""

    trial: Trial
    trace: Trace
    fixtures: list[Fixture]


class TrialRequest(Struct):
    """One trial to carry out. `arm` and `case` are positions in the suite."""

    arm: int
    case: int
    run: int
    load: int = 0
    replay: Replay | None = None  # None: every call is live
    regrade: Regrade | None = None


class TrialResult(Struct):
    """A finished trial, ready to be stored."""

    trial: Trial
    trace: Trace
    fixtures: list[Fixture] = []
    model: str = ""
    worker: str = ""
    remedy: str = ""  # what to do, when every later trial would fail like this one
    capped: bool = False  # the spending cap cut it short, so it is not stored
    shared_calls: int = 0  # answered from another arm's recording
    shared_dollars: float = 0.0  # what those would have cost
    notes: list[str] = []  # for the experiment's notes


class Executor(Protocol):
    """Carries out trials: a harness in this process, or a cluster of them."""

    async def prepare(self) -> None:
        """Raise an InputError for whatever would make every trial fail. Calls no model."""

    async def run(self, request: TrialRequest) -> TrialResult: ...

    def backoff_seconds(self) -> float: ...

    async def aclose(self) -> None: ...
