"""Forks: what a user asks for, and what is kept of each fork beside its trial."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

MAX_FORKS = 10_000  # for `repeat` and `budget`


class ForkRequest(Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """Search a failing trial for its deciding call or, with `at`, run forks from one point."""

    case: str
    arm: str | None = None  # None: the arm with the case's worst failure
    run: Annotated[int, Meta(ge=1)] | None = None  # None: a run already forked, else the worst failure
    at: Annotated[int, Meta(ge=0)] | None = None  # responses to replay, with the code as it is now
    repeat: Annotated[int, Meta(ge=1, le=MAX_FORKS)] | None = None  # forks to run with `at`
    budget: Annotated[int, Meta(ge=1, le=MAX_FORKS)] | None = None  # of a search, in whole trials


class Fork(Struct, omit_defaults=True):
    """A trial run again with its first responses replayed. Its own trial is in `Results.fork_trials`."""

    arm: int
    case: int
    run: int  # of the original trial
    number: int  # its run among the case's forks
    replayed: int  # calls
    passed: bool | None = None  # whether it avoided the original's failure; None without a verdict
    live_calls: int = 0
    # "strayed": a replayed request differed from its recording.
    # "repeated": the model said and did exactly what it did in the original.
    course: Literal["new", "strayed", "repeated"] = "new"
    batch: int = 0  # 0 in a search; each use of `at` takes the next number
    changes: list[str] = []  # to the suite and code since the experiment ran
    # What a search was started with, so that its finding can be computed again from its forks alone.
    budget: int = 0
    other_runs: tuple[int, int] = (0, 0)  # passes and fails
    volatile: list[str] = []
