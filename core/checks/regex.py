"""The `regex` check."""

from typing import Any

from flipwatch.core.checks.patterns import compile_pattern, first_match
from flipwatch.core.checks.text import ValueCheck


class Regex(ValueCheck, tag="regex"):
    """The value, a regular expression, matches somewhere in the text."""

    def try_case(self, variables: dict[str, Any]) -> None:
        super().try_case(variables)
        compile_pattern("value", self.wanted(variables), self.ignore_case)

    async def problem(self, text: str, variables: dict[str, Any]) -> str:
        pattern = compile_pattern("value", self.wanted(variables), self.ignore_case)
        return "" if await first_match(pattern, text) else f"nothing matches {pattern.pattern}"
