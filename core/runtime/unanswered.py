"""The model calls that an agent asked for and never got. What it says after one is no answer to the case."""

from math import inf

from flipwatch.core.model.records import ErrorKind
from flipwatch.core.model.trial_error import TrialError


class UnansweredCalls:
    """A question is whatever identifies a request across the agent's own retries and fallbacks."""

    def __init__(self) -> None:
        self.asked = False
        self._answered: set[int] = set()
        self._open: dict[int, TrialError] = {}
        self.gave_up: TrialError | None = None  # on a slow call; that counts only if no other was answered
        self.finished_at = inf  # when the agent gave its output, by time.monotonic
        self.open_streams = 0

    def failed(self, question: int, error: TrialError) -> None:
        self._open[question] = error

    def abandoned(self, question: int, error: TrialError) -> None:
        """An agent may race two copies of a question, and hang up on the slower."""
        if question not in self._answered:
            self._open.setdefault(question, error)

    def answered(self, question: int) -> None:
        """Coping with a refusal, such as a context that is too long, is the agent's own doing."""
        self._answered.add(question)
        self._open = {
            other: error
            for other, error in self._open.items()
            if other != question and (error.kind is not ErrorKind.REJECTED or error.remedy)
        }

    def outstanding(self) -> TrialError | None:
        otherwise = None if self._answered else self.gave_up
        return max(self._open.values(), key=lambda error: bool(error.remedy), default=otherwise)
