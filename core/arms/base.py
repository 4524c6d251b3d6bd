"""What every arm does: turn a case into an output."""

from msgspec import Struct

from flipwatch.core.model.trace import Step
from flipwatch.core.runtime.component import Component, Positive
from flipwatch.core.runtime.context import TrialContext


class Output(Struct):
    text: str
    steps: list[Step] = []
    scores: dict[str, float | None] = {}
    artifacts: list[str] = []

    @property
    def actions(self) -> int:
        """The steps that count against a budget: the model's messages and its tool calls."""
        return sum(step.kind in ("assistant", "tool_call") for step in self.steps)


class Arm(Component, kw_only=True):
    factors: dict[str, str] = {}
    rate_limit: Positive | None = None  # calls a minute

    async def answer(self, context: TrialContext) -> Output:
        """Raise a TrialError where there is no output to grade."""
        raise NotImplementedError

    @property
    def replayable(self) -> bool:
        """Whether the control can run it with no live call."""
        return True
