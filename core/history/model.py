"""The history of a suite. Encoded as it stands, it is the JSON of `flipwatch history`."""

from typing import Literal

from msgspec import Struct

from flipwatch.core.model.comparison import Decision

# "flipping": a case that used to pass now only sometimes does. "failing": it now seldom or never does.
ChangeKind = Literal["worse", "better", "flipping", "failing"]


class Experiment(Struct, kw_only=True):
    """One experiment of a history. The figures are those of the arm that is followed."""

    path: str
    started: str | None  # ISO 8601, UTC
    commit: str
    mean: float | None  # of the score where there is one, else the pass rate
    decision: Decision | None  # None for one date of a table that holds several
    gated: bool  # it has a floor or a baseline, so a pass says something
    arm: str
    models: list[str]  # as the server reported them
    cases: int
    trials: int
    errors: int
    partial: bool  # it ran only part of the suite, or did not finish
    simulated: bool
    edited_cases: list[str] = []  # their fields or checks differ from when they last ran


class Change(Struct):
    """A change beyond noise, in the whole suite or in one case."""

    first: int  # the index of the first experiment after it
    case: str | None
    before: float  # the mean back to the previous change
    after: float  # the mean up to the next one
    kind: ChangeKind


class CaseHistory(Struct):
    """One row of the grid."""

    id: str
    means: list[float | None]  # one for each experiment


class History(Struct, kw_only=True):
    """A suite's experiments, oldest first, and where their results changed."""

    name: str
    metric: Literal["pass", "score"]
    experiments: list[Experiment]
    changes: list[Change]  # the suite's, then the cases'; each in order of time
    cases: list[CaseHistory]  # those that changed first, and those that never varied last
    notes: list[str]

    @property
    def suite_changes(self) -> list[Change]:
        return [change for change in self.changes if change.case is None]

    @property
    def case_changes(self) -> list[Change]:
        return [change for change in self.changes if change.case is not None]

    @property
    def latest_change(self) -> Change | None:
        """The suite's; or a case's, if the suite has none."""
        return next(reversed(self.suite_changes or self.case_changes), None)
