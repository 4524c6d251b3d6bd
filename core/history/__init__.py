"""One suite's experiments over time."""

from flipwatch.core.history.build import read_history
from flipwatch.core.history.model import History

__all__ = ["History", "read_history"]
