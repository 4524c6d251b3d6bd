"""What a trial's calls add up to: steps, tokens, cost and how the responses ended."""

from collections import deque
from collections.abc import Callable
from math import isfinite, isnan, nan
from typing import Any

from msgspec import Struct

from flipwatch.core.model.records import Usage
from flipwatch.core.model.trace import Step
from flipwatch.core.providers.pricing import cost_of_call
from flipwatch.core.providers.wire import ModelResponse
from flipwatch.core.runtime.conversation import Conversation
from flipwatch.core.runtime.services import Services

_MOST_WAITING = 64  # calls whose messages are held while an earlier call is still open


class LoggedCall(Struct, eq=False):
    """One request's part of the trace."""

    number: int
    role: str
    messages: list[Any]  # until what is new in them has been put into `sent`
    sent: list[Step] = []
    received: list[Step] = []
    is_open: bool = True


class Bill(Struct):
    """The tokens and dollars of some calls."""

    usage: dict[str, Usage] = {}  # by model
    costs: list[float] = []  # one for each call; NaN where unknown

    def add(self, model: str, usage: Usage | None, cost: float) -> None:
        self.costs.append(cost)
        if usage:
            self.usage[model] = self.usage[model] + usage if model in self.usage else usage


class CallLog:
    """The calls of a trial's arm, or those of its checks."""

    def __init__(self, services: Services, *, checks: bool = False, metered: bool = True) -> None:
        self.checks = checks
        self.bill = Bill()
        self.role_bill = Bill()  # of the calls made under a role
        self.flags = 0
        self.model = ""
        self.open_calls = 0
        self.calls = self.replayed = 0  # as in `Trace`
        self.live = 0  # requests that ran a model, or may have
        self.shared: list[float] = []  # the cost of each call that another arm paid for
        self.skipped_seconds = 0.0  # that shared calls took in that arm, and were not waited for here
        self.awaits_report = False  # a live call to a service has yet to be charged
        self.metered = metered  # what the arm reports was spent now, and not when it was recorded
        self.background: dict[str, Callable[[ModelResponse], None]] = {}  # takes the result, by its id
        self._services = services
        self._calls: list[LoggedCall] = []
        self._waiting: deque[LoggedCall] = deque()
        self._conversations: dict[str, Conversation] = {}

    @property
    def cost(self) -> float:
        return sum(self.bill.costs) if self.bill.costs else nan

    @property
    def has_roles(self) -> bool:
        return any(self._conversations)

    @property
    def steps(self) -> list[Step]:
        """The agent's own steps."""
        return [step for step in self.all_steps if not step.role]

    @property
    def all_steps(self) -> list[Step]:
        while self._waiting:
            self._read_request(self._waiting.popleft())
        calls = sorted(self._calls, key=lambda call: call.number)
        return [step for call in calls for step in (*call.sent, *call.received)]

    def open_call(self, number: int, role: str, messages: list[Any]) -> LoggedCall:
        call = LoggedCall(number, role, messages)
        self.open_calls += 1
        if number:
            self.calls += 1
            self._calls.append(call)
            self._waiting.append(call)
        return call

    def close_call(self, call: LoggedCall) -> None:
        """Requests are read in the order of sending, so that the first to hold a message shows it."""
        self.open_calls -= call.is_open
        call.is_open = False
        while self._waiting and (not self._waiting[0].is_open or len(self._waiting) > _MOST_WAITING):
            self._read_request(self._waiting.popleft())

    def add_response(
        self, call: LoggedCall, response: ModelResponse, seconds: float, usage: Usage | None, requested: str
    ) -> None:
        call.received = response.steps
        for step in response.steps:
            step.call, step.role = call.number, call.role
        if response.steps:
            response.steps[0].seconds, response.steps[0].usage = seconds, usage
        if call.number and not call.role:
            self.flags |= response.flags
            self.model = self.model or response.model or requested

    def report(self, model: str, usage: Usage | None, cost: float | None) -> None:
        """Take the figures that an agent or a service gives for its own trial."""
        bill, counted = self.bill, sum(each for each in self.bill.costs if not isnan(each))
        self.model = self.model or model
        reported = False
        if usage and not bill.usage:
            price = cost_of_call(self._services.settings.prices, (model,), usage, "" if model else None)
            bill.costs, bill.usage, reported = [price], {model: usage}, True
        if cost is not None and isfinite(cost):
            bill.costs, reported = [cost], True
        # Recorded calls were charged as they were made, so only what the report adds to them is new.
        uncounted = self.cost - counted
        if self.awaits_report or (reported and self.metered and (uncounted > 1e-9 or not self.live)):
            self._services.meter.charge(uncounted if reported else nan)
        self.awaits_report = False

    def _read_request(self, call: LoggedCall) -> None:
        if call.role not in self._conversations:
            self._conversations[call.role] = Conversation(self._services.secrets)
        conversation = self._conversations[call.role]
        if call.messages:
            call.sent, call.messages = conversation.new_steps(call.messages), []
            conversation.add_response(call.received)
        if call.role:  # a simulated user is sent what the agent has just said
            others = (each for each in self._calls if each.number < call.number)
            said = {step.text for each in others for step in (*each.sent, *each.received)}
            call.sent = [step for step in call.sent if step.text not in said]
        for step in call.sent:
            step.call, step.role = call.number, call.role
