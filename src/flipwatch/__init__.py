"""Live variance monitoring for LLM and agent evals.

Names are imported on first use: an agent that only needs `Reply` should not wait for numpy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from flipwatch.core.api import control, rejudge, report, resume, run, stream, stream_resumed
    from flipwatch.core.errors import FlipwatchError, InputError, StoreError
    from flipwatch.core.model.reply import Reply, TrialInfo
    from flipwatch.core.model.summary import Summary
    from flipwatch.core.model.trace import Step
    from flipwatch.core.runner.events import Ended, Event, Progressed, Started, TrialFinished

__all__ = [
    "Ended",
    "Event",
    "FlipwatchError",
    "InputError",
    "Progressed",
    "Reply",
    "Started",
    "Step",
    "StoreError",
    "Summary",
    "TrialFinished",
    "TrialInfo",
    "control",
    "rejudge",
    "report",
    "resume",
    "run",
    "stream",
    "stream_resumed",
]
_HOMES = ("model.reply", "errors", "model.trace", "runner.events", "api")  # the lightest first


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'flipwatch' has no attribute {name!r}")
    modules = (import_module(f"flipwatch.core.{home}") for home in _HOMES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))
