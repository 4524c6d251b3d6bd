"""Checks on the output as text."""

from typing import Any

from flipwatch.core.arms.base import Output
from flipwatch.core.checks.base import Check
from flipwatch.core.errors import ConfigError
from flipwatch.core.model.trace import CheckResult
from flipwatch.core.parsing.templates import render, render_value
from flipwatch.core.runtime.context import TrialContext


class TextCheck(Check, kw_only=True):
    value: str | int | float = "{{ expected }}"
    ignore_case: bool = False

    @property
    def subject(self) -> str:
        return str(self.value)

    def wanted(self, variables: dict[str, Any]) -> str:
        return render("value", str(self.value), variables)

    def try_case(self, variables: dict[str, Any]) -> None:
        if isinstance(render_value("value", self.value, variables), list | dict):
            fixes = "use a json check, a regex of `{{ expected | join('|') }}`, or one check for each item"
            raise ConfigError("value", f"is a list or a table, not a text; {fixes}")
        if not self.wanted(variables) and self.kind != "equals":
            raise ConfigError("value", "is empty, so every output would match")

    def folded(self, text: str) -> str:
        return text.casefold() if self.ignore_case else text


class Equals(TextCheck, tag="equals"):
    async def grade(self, context: TrialContext, output: Output) -> CheckResult:
        wanted = self.wanted(context.case.variables).strip()
        same = self.folded(output.text.strip()) == self.folded(wanted)
        return self.passes_if(context, same, f"the output is not {wanted!r}")


class Contains(TextCheck, tag="contains"):
    async def grade(self, context: TrialContext, output: Output) -> CheckResult:
        wanted = self.wanted(context.case.variables)
        found = self.folded(wanted) in self.folded(output.text)
        return self.passes_if(context, found, f"the output lacks {wanted!r}")


class NotContains(TextCheck, tag="not_contains", kw_only=True):
    value: str | int | float

    async def grade(self, context: TrialContext, output: Output) -> CheckResult:
        unwanted = self.wanted(context.case.variables)
        found = self.folded(unwanted) in self.folded(output.text)
        return self.passes_if(context, not found, f"the output contains {unwanted!r}")
