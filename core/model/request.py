"""What a viewer can ask of an experiment's runner."""

from typing import Literal

from msgspec import Struct

from flipwatch.core.model.forks import ForkRequest

Action = Literal["pause", "continue", "stop", "runs", "control", "rejudge", "fork"]


class Request(Struct, omit_defaults=True):
    """One request, which reaches the runner through the experiment file."""

    action: Action
    count: int = 0  # the runs to add, or the times to judge again
    case: int | None = None  # the only case to add runs to
    fork: ForkRequest | None = None
