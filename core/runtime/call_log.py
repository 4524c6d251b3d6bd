"""What a trial's model calls add up to: steps, tokens, cost and how the replies ended."""

from math import isfinite, nan
from typing import Any

from msgspec import structs

from flipwatch.core.model.records import Usage
from flipwatch.core.model.trace import Step
from flipwatch.core.parsing.transcript import chat_steps
from flipwatch.core.providers.pricing import cost_of_call
from flipwatch.core.providers.wire.response import ModelResponse
from flipwatch.core.runtime.services import Services


class CallLog:
    def __init__(self, services: Services, *, checks: bool = False) -> None:
        self.checks = checks
        self.usage: dict[str, Usage] = {}
        self.flags = 0
        self.model = ""
        self.costs: list[float] = []
        self._prices = services.settings.prices
        self._meter = services.meter
        self._calls: list[list[Step]] = []
        self._systems: set[str] = set()
        self._latest_tools: list[str] = []

    @property
    def steps(self) -> list[Step]:
        return [step for call in self._calls for step in call]

    @property
    def cost(self) -> float:
        return sum(self.costs) if self.costs else nan

    def open_call(self) -> list[Step]:
        """Keep a place in the trace, so that calls appear in the order in which they were made."""
        self._calls.append([])
        return self._calls[-1]

    def note(
        self,
        place: list[Step],
        sent: list[Any],
        answer: ModelResponse,
        seconds: float,
        asked_for: str,
        url: str | None,
    ) -> None:
        place += self._news(sent)
        if answer.steps:
            place += [structs.replace(answer.steps[0], seconds=round(seconds, 6), usage=answer.usage)]
            place += answer.steps[1:]
        self._latest_tools = [step.name for step in answer.steps if step.kind == "tool_call"]
        self.flags |= answer.flags
        self.model = self.model or answer.model or asked_for
        self.charge((answer.model or asked_for, asked_for), answer.usage, url)

    def charge(self, models: tuple[str, ...], usage: Usage | None, url: str | None) -> None:
        """`models` has the reported name first."""
        model = models[0]
        self.costs.append(cost_of_call(self._prices, models, usage, url) if usage else nan)
        self._meter.charge(self.costs[-1], model)
        if usage:
            self.usage[model] = self.usage[model] + usage if model in self.usage else usage

    def report(self, model: str, usage: Usage | None, cost: float | None) -> None:
        """Take the figures that an agent or a service gives for its own trial."""
        if usage and not self.usage:
            self.charge((model,), usage, "" if model else None)
        self.model = self.model or model
        if cost is not None and isfinite(cost):
            self.costs = [cost]

    def _news(self, sent: list[Any]) -> list[Step]:
        """A request repeats the conversation so far; only what follows the model's last turn is new."""
        if not any(self._calls):
            # Tool calls in a first request are examples, which the model did not make.
            steps = [step for step in chat_steps(sent) if step.kind != "tool_call"]
        else:
            steps = [step for step in chat_steps(sent[_last_turn(sent) :]) if self._is_new(step)]
        unnamed = (step for step in steps if step.kind == "tool_result" and not step.name)
        for step, name in zip(unnamed, self._latest_tools, strict=False):
            step.name = name
        self._systems.update(step.text for step in steps if step.kind == "system")
        return steps

    def _is_new(self, step: Step) -> bool:
        if step.kind == "system":
            return step.text not in self._systems
        return step.kind not in ("assistant", "tool_call")


def _last_turn(messages: list[Any]) -> int:
    """Where the model's last unbroken run of messages starts, or 0."""
    start = None
    for index in reversed(range(len(messages))):
        if isinstance(messages[index], dict) and messages[index].get("role") == "assistant":
            start = index
        elif start is not None:
            break
    return start or 0
