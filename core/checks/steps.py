"""Checks on what the agent did."""

from typing import Annotated, Any

from msgspec import Meta

from flipwatch.core.arms.base import Output
from flipwatch.core.checks.base import Check, broken
from flipwatch.core.checks.json import same_value
from flipwatch.core.model.trace import CheckResult, Step
from flipwatch.core.parsing.documents import as_text
from flipwatch.core.parsing.templates import render, render_value
from flipwatch.core.runtime.context import TrialContext


def _seen(output: Output) -> list[Step]:
    """With no trace, "never called" and "within budget" would be guesses."""
    if not output.steps:
        raise broken("no steps were recorded: give the arm an `upstream`, or have the agent return its steps")
    return output.steps


class _ToolCheck(Check, kw_only=True):
    value: str  # the tool's name
    arguments: dict[str, Any] = {}  # a call may have others besides

    @property
    def subject(self) -> str:
        return self.value

    def try_case(self, variables: dict[str, Any]) -> None:
        self._wanted(variables)

    def _wanted(self, variables: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        return render("value", self.value, variables), render_value("arguments", self.arguments, variables)

    def look(self, context: TrialContext, output: Output) -> tuple[bool, str]:
        """Whether the call was made, and the call in words."""
        name, arguments = self._wanted(context.case.variables)
        calls = (step.arguments for step in _seen(output) if step.kind == "tool_call" and step.name == name)
        made = any(_includes(given, arguments) for given in calls)
        return made, f"{name} {as_text(arguments)}" if arguments else name


def _includes(given: Any, wanted: dict[str, Any]) -> bool:
    given = given if isinstance(given, dict) else {}
    return all(key in given and same_value(given[key], value) for key, value in wanted.items())


class ToolCalled(_ToolCheck, tag="tool_called"):
    async def grade(self, context: TrialContext, output: Output) -> CheckResult:
        made, call = self.look(context, output)
        return self.passes_if(context, made, f"never called {call}")


class ToolNotCalled(_ToolCheck, tag="tool_not_called"):
    async def grade(self, context: TrialContext, output: Output) -> CheckResult:
        made, call = self.look(context, output)
        return self.passes_if(context, not made, f"called {call}")


class MaxSteps(Check, tag="max_steps", kw_only=True):
    value: Annotated[int, Meta(ge=1)]

    @property
    def subject(self) -> str:
        return str(self.value)

    async def grade(self, context: TrialContext, output: Output) -> CheckResult:
        _seen(output)
        return self.passes_if(context, output.actions <= self.value, f"took {output.actions} steps")
