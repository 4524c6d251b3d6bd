"""Forks: what a user asks for, and what is kept of each fork beside its trial."""

from msgspec import Struct


class ForkRequest(Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """Search a failing trial for its deciding call or, with `at`, run forks from one point."""

    case: str
    arm: str | None = None  # None: the arm with the case's worst failure
    run: int | None = None  # None: a run already forked, else the worst failure
    at: int | None = None  # responses to replay, with the code as it is now
    repeat: int | None = None  # forks to run with `at`
    budget: int | None = None  # of a search, in whole trials


class SearchSettings(Struct):
    """What a search was run with. Its finding can be computed again from these and its forks' results."""

    budget: int  # in whole trials
    other_runs: tuple[int, int]  # how many of the case's other runs passed, and failed
    start: int = 1  # counts the times that the search was started or resumed


class Fork(Struct, omit_defaults=True):
    """A trial run again with its first responses replayed. Its own trial is in `Results.fork_trials`."""

    arm: int
    case: int
    run: int  # of the original trial
    number: int  # its run among the case's forks
    replayed: int  # calls
    calls: int = 0  # of the original trial
    passed: bool | None = None  # whether it avoided the original's failure; None after an error
    live_calls: int = 0
    strayed: bool = False  # a replayed request differed from its recording, or was never made
    repeated: bool = False  # the model said and did exactly what it did in the original
    same_first_call: bool = False  # its first live response was exactly that of the original
    search: SearchSettings | None = None  # None for a fork from a chosen point
    batch: int = 0  # for those: each request takes the trial's next number
    changes: list[str] = []  # and what had changed in the suite and code since the experiment ran
