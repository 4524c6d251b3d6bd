"""What a runner is asked to do. It crosses to a background process as JSON."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from flipwatch.core.limits import MAX_CONCURRENCY
from flipwatch.core.model.forks import ForkRequest

Task = Literal["live", "control", "rejudge", "fork"]


class Job(Struct, kw_only=True, forbid_unknown_fields=True):
    """A suite, a command or `regrade` starts an experiment at `path`. Else the one there goes on."""

    task: Task = "live"
    path: str | None = None
    suite: str | None = None
    command: list[str] = []
    junit: str | None = None
    repeat: Annotated[int, Meta(ge=1)] | None = None  # the total of runs; for rejudging, how many more times
    concurrency: Annotated[int, Meta(ge=1, le=MAX_CONCURRENCY)] | None = None
    timeout: Annotated[float, Meta(gt=0, le=1e9)] | None = None
    spending_cap: Annotated[float, Meta(ge=0)] | None = None  # 0: none
    seed: Annotated[int, Meta(ge=0, lt=2**62)] | None = None
    scheduler: str | None = None
    aa: bool = False
    fixtures: str | None = None
    errors: bool = False
    accept_code_change: bool = False
    latencies: bool = False
    # These choose a part of the suite.
    cases: list[str] = []  # ids or glob patterns
    families: list[str] = []
    arms: list[str] = []
    flipping: str | None = None  # a results file
    failing: str | None = None
    against: str | None = None  # an experiment that holds the baseline
    share: bool = False
    regrade: str | None = None  # an experiment whose trials are graded again, into `path`
    only_case: int | None = None  # the position of the one case that `repeat` is for
    fork: ForkRequest | None = None
