"""Checks on what the agent did."""

from typing import Annotated, Any

from msgspec import Meta

from flipwatch.core.arms.base import Output
from flipwatch.core.checks.base import Check, broken
from flipwatch.core.checks.json import same_value
from flipwatch.core.model.trace import CheckResult
from flipwatch.core.parsing.documents import as_text
from flipwatch.core.parsing.templates import render, render_value
from flipwatch.core.runtime.context import TrialContext


def require_all_steps(output: Output) -> None:
    """Raise unless every call was seen and understood. Else "never called" would be a guess."""
    if not output.steps:
        raise broken("no steps were recorded: give the arm an `upstream`, or have the agent return its steps")
    if unread := next((step for step in output.steps if step.kind == "unread"), None):
        raise broken(f"not every step is known: {unread.text}")


class _ToolCheck(Check, kw_only=True):
    """A check on whether a tool was called."""

    value: str  # the tool's name
    arguments: dict[str, Any] = {}  # a call may have others besides

    @property
    def subject(self) -> str:
        return self.value

    def try_case(self, variables: dict[str, Any]) -> None:
        self._wanted(variables)

    def _wanted(self, variables: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        return render("value", self.value, variables), render_value("arguments", self.arguments, variables)

    def find_call(self, context: TrialContext, output: Output) -> tuple[bool, str]:
        """Return whether the call was made, and the call in words. One that was seen is certain."""
        name, wanted = self._wanted(context.case.variables)
        calls = [step.arguments for step in output.steps if step.kind == "tool_call" and step.name == name]
        made = any(_includes(given, wanted) for given in calls)
        if not made:
            require_all_steps(output)
            # An agent may repair broken arguments, so a forbidden call cannot be ruled out.
            if self.kind == "tool_not_called" and any(isinstance(given, str) and given for given in calls):
                raise broken(f"{name} was called with arguments that are not JSON")
        return made, f"{name} {as_text(wanted)}" if wanted else name


def _includes(given: Any, wanted: dict[str, Any]) -> bool:
    given = given if isinstance(given, dict) else {}
    return all(key in given and same_value(given[key], value) for key, value in wanted.items())


class ToolCalled(_ToolCheck, tag="tool_called"):
    """The agent called the tool."""

    async def grade(self, context: TrialContext, output: Output) -> CheckResult:
        made, call = self.find_call(context, output)
        return self.passes_if(context, made, f"never called {call}")


class ToolNotCalled(_ToolCheck, tag="tool_not_called"):
    """The agent never called the tool."""

    async def grade(self, context: TrialContext, output: Output) -> CheckResult:
        made, call = self.find_call(context, output)
        return self.passes_if(context, not made, f"called {call}")


class MaxSteps(Check, tag="max_steps", kw_only=True):
    """The model's messages and tool calls number at most `value`."""

    value: Annotated[int, Meta(ge=1)]

    @property
    def subject(self) -> str:
        return str(self.value)

    async def grade(self, context: TrialContext, output: Output) -> CheckResult:
        if output.actions <= self.value:
            require_all_steps(output)
        return self.passes_if(context, output.actions <= self.value, f"took {output.actions} steps")
