"""Tracks the calls that an agent never got a response to. Its output after one is not graded."""

from math import inf

from flipwatch.core.model.records import ErrorKind
from flipwatch.core.model.trial_error import TrialError


class UnansweredCalls:
    """The failed calls of one agent or check that no later call has made good.

    A question is a number that identifies a request across the agent's own retries and fallbacks.
    """

    def __init__(self) -> None:
        self.asked = False  # some request reached the recorder
        self._answered: set[int | None] = set()
        self._open: dict[int, TrialError] = {}
        self.gave_up: TrialError | None = None  # on a slow call; that counts only if no other was answered
        self.finished_at = inf  # when the agent gave its output, by time.monotonic
        self.open_streams = 0

    @property
    def has_failures(self) -> bool:
        return bool(self._open)

    def failed(self, question: int, error: TrialError) -> None:
        self._open[question] = error

    def abandoned(self, question: int, error: TrialError) -> None:
        """An agent may race two copies of a question, and hang up on the slower."""
        if question not in self._answered:
            self._open.setdefault(question, error)

    def answered(self, question: int | None) -> None:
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
