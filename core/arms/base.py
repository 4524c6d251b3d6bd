"""What every arm does: turn a case into an output."""

from typing import Any

from msgspec import Struct

from flipwatch.core.model.trace import Step
from flipwatch.core.runtime.component import Component, Positive
from flipwatch.core.runtime.context import TrialContext


class Output(Struct):
    """What an arm gives for one trial, and the checks grade."""

    text: str
    steps: list[Step] = []
    scores: dict[str, float | None] = {}
    artifacts: list[str] = []
    prompt: Any = None  # what the arm was given, where that is not the case's input; judges see it

    @property
    def actions(self) -> int:
        """The steps that count against a budget: the model's messages and its tool calls."""
        return sum(step.kind in ("assistant", "tool_call") and not step.role for step in self.steps)


class Arm(Component, kw_only=True):
    """One version under test. Its fields are the keys of its table in the suite."""

    factors: dict[str, str] = {}
    rate_limit: Positive | None = None  # calls a minute

    async def answer(self, context: TrialContext) -> Output:
        """Raise a TrialError where there is no output to grade."""
        raise NotImplementedError

    async def admit_trial(self, context: TrialContext) -> None:
        """For an arm whose calls are not recorded: hold its trials to the rate limit and the spending cap."""
        if self.rate_limit:
            throttle = context.services.throttle("", context.arm, self.rate_limit)
            with context.waiting():
                await throttle.enter()
            throttle.leave()
        await context.admit_call()

    @property
    def replayable(self) -> bool:
        """Whether the control can run it with no live call."""
        return True
