"""An experiment in memory: the one shape that live, finished and imported results all take."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

import msgspec
import numpy as np
from msgspec import Struct, structs
from numpy.typing import NDArray

from flipwatch.core.errors import InputError
from flipwatch.core.limits import MAX_ARMS, MAX_CELLS
from flipwatch.core.model.forks import Fork
from flipwatch.core.model.records import Outcome, Rejudgement, Review, Stage, Trial
from flipwatch.core.model.rule import Rule, Scoring
from flipwatch.core.model.trace import Trace

# The fields of `Trial`, in order, as the experiment file packs them.
TRIAL_LAYOUT = "HIIBBH" + "dddddd" + "fff" + "iiiiii" + "IHHH"
TRIAL_DTYPE = np.dtype(
    [(name, "<" + code) for name, code in zip(Trial.__struct_fields__, TRIAL_LAYOUT, strict=True)]
)
SIMULATED = "simulated:"  # then `module:function`, a stand-in for a server
_BLANK = Trial(0, 0, 0, Outcome.PENDING)

Columns = Mapping[str, NDArray[Any]]


class ArmInfo(Struct, omit_defaults=True):
    """What a design says of one arm."""

    name: str
    kind: str = ""
    factors: dict[str, str] = {}  # such as {"agent": "pi", "model": "glm-5.3"}
    started: float | None = None  # Unix time, where it ran in another experiment than the other arms
    commit: str = ""  # likewise
    planned_runs: int | None = None  # likewise: as first planned
    stored: str = ""  # the file that its trials were copied from; no trial of it is run here


class CaseInfo(Struct, omit_defaults=True, gc=False):
    """What a design says of one case."""

    id: str
    family: str = ""
    critical: bool = False
    owner: str = ""
    digest: str = ""  # of its fields and of every check on it; "" where that is not known


class Selection(Struct, omit_defaults=True):
    """Says that an experiment ran only the chosen cases or arms of its suite."""

    suite_cases: int  # how many the whole suite has
    picked_by: Literal["name", "flipping", "failing"] = "name"  # the last two: by results in an earlier file
    left_out_arms: list[str] = []


class Regrading(Struct, omit_defaults=True):
    """Says that an experiment holds another's trials, graded again."""

    file: str
    finished: bool = False  # until then, resuming goes on regrading and runs no agent
    changed: list[tuple[int, int, int, int]] = []  # arm, case, run and former outcome of each changed verdict


class Spend(Struct, omit_defaults=True):
    """Every live call that the experiment has made, in any stage, in finished trials or not."""

    dollars: float = 0.0
    calls: int = 0
    unpriced: int = 0  # calls whose cost is unknown, and not in `dollars`
    shared_calls: int = 0  # answered from another arm's recording, and not in `calls`
    shared_dollars: float = 0.0


class Design(Struct, omit_defaults=True):
    """What was fixed before the first trial."""

    name: str
    arms: list[ArmInfo]
    cases: list[CaseInfo]
    runs: int | None = None  # as first planned; None where an imported file does not say
    seed: int = 0
    rule: Rule = msgspec.field(default_factory=Rule)  # a factory, so that a default rule is stored too
    rule_applied_later: bool = False
    scoring: Scoring | None = None
    origin: str = "flipwatch"  # or the format it was read from
    simulated: bool = False
    judged: bool = False  # has a judge check
    spending_cap: float | None = None
    created: float | None = None  # Unix time
    commit: str = ""  # of the git repository that holds the suite
    share: bool = False  # arms share the responses to identical requests
    selection: Selection | None = None
    incomparable: list[str] = []  # cases whose fields or checks differ between the arms' experiments
    new_cases: list[str] = []  # those that a stored baseline lacks
    removed_cases: list[str] = []  # those of a stored baseline that the suite no longer has
    regraded: Regrading | None = None

    @property
    def from_suite(self) -> bool:
        return self.origin == "flipwatch"

    @property
    def from_command(self) -> bool:
        """Whether it is a repeated command."""
        return self.origin == "command"

    @property
    def imported(self) -> bool:
        """Whether it was read from other tools' files, or put together from several experiments."""
        return not (self.from_suite or self.from_command)


class Progress(Struct, omit_defaults=True):
    """Where the runner stands."""

    status: Literal["running", "stopped", "complete"] = "complete"
    activity: Literal["live", "paused", "control", "rejudge", "fork"] | None = None  # None: no runner
    runs: int = 0  # the present target, added runs included
    case_runs: dict[int, int] = {}  # a higher target for single cases, by position
    reason: str = ""  # why it stopped, and what to do; or why it ended early
    fork_reason: str = ""  # why the last forks stopped short, or were refused
    open_runs: list[int] = []  # runs of a repeated command that have saved trials and have not ended
    ended_early: bool = False  # the rule was met before the plan ran out
    in_flight: list[tuple[int, int, int]] = []  # arm, case, run
    backoff_until: float = 0.0  # Unix time
    side_done: int = 0  # of the control or the rejudging under way
    side_total: int = 0
    notes: list[str] = []  # shown with the results, such as why another tool's headline differs

    def runs_of(self, case: int | None) -> int:
        """Return the target for one case, or with None for all."""
        return self.runs if case is None else max(self.runs, self.case_runs.get(case, 0))


class Trials:
    """Trials as columns named after the fields of `Trial`, at most one for each cell."""

    def __init__(self) -> None:
        self._size = 0
        self._columns = {name: np.empty(0, TRIAL_DTYPE[name]) for name in Trial.__struct_fields__}
        self.rows = np.full((0, 0, 0), -1, np.int32)  # [arm, case, run - 1] → position in the columns
        self.grid = np.zeros((0, 0, 0), np.uint8)  # [arm, case, run - 1] → Outcome

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._columns[name][: self._size]

    def find(self, arm: int, case: int, run: int) -> Trial | None:
        inside = all(0 <= at < size for at, size in zip((arm, case, run - 1), self.rows.shape, strict=True))
        if not inside or (row := self.rows[arm, case, run - 1]) < 0:
            return None
        return Trial(*(column[row].item() for column in self._columns.values()))

    def reserve(self, arms: int, cases: int, runs: int) -> None:
        """Grow the grid to at least this shape."""
        shape = tuple(map(max, self.rows.shape, (arms, cases, runs)))
        if shape != self.rows.shape:
            check_size("results", *shape)
            padding = [(0, new - old) for new, old in zip(shape, self.rows.shape, strict=True)]
            self.rows = np.pad(self.rows, padding, constant_values=-1)
            self.grid = np.pad(self.grid, padding)

    def add(self, trials: Iterable[Trial]) -> None:
        self.add_packed(np.array([structs.astuple(trial) for trial in trials], TRIAL_DTYPE))

    def add_packed(self, records: NDArray[np.void]) -> None:
        self.add_columns({name: records[name] for name in self._columns})

    def add_columns(self, columns: Columns) -> None:
        """Add trials; a later one replaces an earlier one in its cell. Columns left out are unknown."""
        count = len(columns["arm"])
        if not count:
            return
        arm, case, run = (columns[name].astype(np.intp) for name in ("arm", "case", "run"))
        self.reserve(int(arm.max()) + 1, int(case.max()) + 1, int(run.max()))
        cells = np.ravel_multi_index((arm, case, run - 1), self.rows.shape)
        rows = self.rows.reshape(-1)
        target: NDArray[np.int32] | slice
        fresh = cells[rows[cells] < 0]
        if len(fresh) > 1 and not np.diff(np.sort(fresh)).all():
            fresh = fresh[np.sort(np.unique(fresh, return_index=True)[1])]
        size = self._size + len(fresh)
        self.make_room(size)
        positions = np.arange(self._size, size, dtype=np.int32)
        target = slice(self._size, size)
        if len(fresh) < count:
            rows[fresh] = positions
            target = rows[cells]
        for name, column in self._columns.items():
            column[target] = columns.get(name, getattr(_BLANK, name))
        rows[fresh] = positions
        self._size = size
        self.grid.reshape(-1)[cells] = columns["outcome"]

    def make_room(self, size: int) -> None:
        """Allocate for this many trials at once, where that is known."""
        if size > len(self._columns["arm"]):
            for name, column in self._columns.items():
                grown = np.empty(max(size, 2 * len(column)), column.dtype)
                grown[: self._size] = column[: self._size]
                self._columns[name] = grown


class PooledFile(Struct):
    """One of the files of a folder that were read as further runs."""

    name: str
    started: float | None  # Unix time
    rows: tuple[int, int]  # its trials are at these positions of `Results.trials`, the end excluded


@dataclass
class Results:
    """An experiment's design, progress and trials."""

    design: Design
    progress: Progress = field(default_factory=Progress)
    trials: Trials = field(default_factory=Trials)  # reviews applied; the grid also marks RUNNING, SKIPPED
    control: Trials = field(default_factory=Trials)  # the latest control
    hunt: Trials = field(default_factory=Trials)  # here `run` counts a case's reruns
    confirm: Trials = field(default_factory=Trials)  # likewise
    fork_trials: Trials = field(default_factory=Trials)  # here `run` is `Fork.number`
    forks: list[Fork] = field(default_factory=list)
    spend: Spend | None = None  # None where calls were not counted: then the trials' costs are all there is
    reviews: dict[tuple[int, int, int], Review] = field(default_factory=dict)
    rejudged: list[Rejudgement] = field(default_factory=list)
    chances: dict[int, NDArray[np.float64]] = field(default_factory=dict)  # adaptive: run → π by case
    pooled: list[PooledFile] = field(default_factory=list)
    labels: list[str] = field(default_factory=lambda: [""])

    def __post_init__(self) -> None:
        runs = max(self.progress.runs, self.design.runs or 0)
        self.trials.reserve(len(self.design.arms), len(self.design.cases), runs)

    def stage(self, stage: Stage) -> Trials:
        return (self.trials, self.control, self.hunt, self.confirm, self.fork_trials)[stage]


class Source(Protocol):
    """Results that may still be growing. `trace` may be called from another thread than `refresh`."""

    @property
    def results(self) -> Results: ...

    def refresh(self) -> bool:
        """Take in what has been written since the last call; say whether anything changed."""

    def trace(self, arm: int, case: int, run: int, stage: Stage = Stage.LIVE) -> Trace | None: ...

    def close(self) -> None: ...


def check_size(file: object, arms: int, cases: int, runs: int) -> None:
    if arms > MAX_ARMS:
        raise InputError(file, f"{arms:,} arms is more than the limit of {MAX_ARMS}")
    if arms * cases * runs > MAX_CELLS:
        shape = f"{arms:,} arms × {cases:,} cases × {runs:,} runs"
        raise InputError(file, f"{shape} is more than the limit of {MAX_CELLS:,} trials")
