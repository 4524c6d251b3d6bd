"""Live variance monitoring for LLM and agent evals.

Names are imported on first use: an agent that only needs `Reply` should not wait for numpy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from flipwatch.core.api import (
        control,
        fork,
        history,
        regrade,
        rejudge,
        report,
        resume,
        run,
        stream,
        stream_resumed,
        trials,
    )
    from flipwatch.core.arms.plugin import ArmPlugin
    from flipwatch.core.checks.plugin import CheckPlugin
    from flipwatch.core.errors import FlipwatchError, InputError, StoreError
    from flipwatch.core.model.reply import Reply, TrialInfo
    from flipwatch.core.model.summary import Summary
    from flipwatch.core.model.trace import Step
    from flipwatch.core.readers.interface import ImportedTrial, Reader
    from flipwatch.core.runner.events import Ended, Event, Progressed, Started, TrialFinished

__all__ = [
    "ArmPlugin",
    "CheckPlugin",
    "Ended",
    "Event",
    "FlipwatchError",
    "ImportedTrial",
    "InputError",
    "Progressed",
    "Reader",
    "Reply",
    "Started",
    "Step",
    "StoreError",
    "Summary",
    "TrialFinished",
    "TrialInfo",
    "control",
    "fork",
    "history",
    "regrade",
    "rejudge",
    "report",
    "resume",
    "run",
    "stream",
    "stream_resumed",
    "trials",
]

_MODULES = {
    "model.reply": ("Reply", "TrialInfo"),
    "errors": ("FlipwatchError", "InputError", "StoreError"),
    "model.trace": ("Step",),
    "model.summary": ("Summary",),
    "runner.events": ("Ended", "Event", "Progressed", "Started", "TrialFinished"),
    "api": (
        "control",
        "regrade",
        "rejudge",
        "report",
        "resume",
        "run",
        "stream",
        "stream_resumed",
        "trials",
        "fork",
        "history",
    ),
    "arms.plugin": ("ArmPlugin",),
    "checks.plugin": ("CheckPlugin",),
    "readers.interface": ("ImportedTrial", "Reader"),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"flipwatch.core.{module}"), name)
    raise AttributeError(f"module 'flipwatch' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
