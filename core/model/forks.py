"""What is kept of a fork beside its trial."""

from msgspec import Struct


class Fork(Struct):
    """A trial run again with its first responses replayed. Its own trial is in `Results.fork_trials`."""

    arm: int
    case: int
    run: int  # of the original trial
    number: int  # its run among the case's forks
    replayed: int  # calls
