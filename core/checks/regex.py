"""A pattern that must match somewhere in the output."""

import asyncio
from typing import Any

import regex

from flipwatch.core.arms.base import Output
from flipwatch.core.checks.base import broken
from flipwatch.core.checks.text import TextCheck
from flipwatch.core.errors import ConfigError
from flipwatch.core.limits import MAX_REGEX_SECONDS
from flipwatch.core.model.trace import CheckResult
from flipwatch.core.runtime.context import TrialContext

_SECONDS_ON_THE_LOOP = 0.005


class Regex(TextCheck, tag="regex"):
    def try_case(self, variables: dict[str, Any]) -> None:
        super().try_case(variables)
        try:
            self._pattern(variables)
        except regex.error as error:
            raise ConfigError("value", f"is not a regular expression: {error}") from None

    async def grade(self, context: TrialContext, output: Output) -> CheckResult:
        pattern = self._pattern(context.case.variables)
        try:
            match = pattern.search(output.text, timeout=_SECONDS_ON_THE_LOOP)
        except TimeoutError:
            try:
                match = await asyncio.to_thread(
                    pattern.search, output.text, concurrent=True, timeout=MAX_REGEX_SECONDS
                )
            except TimeoutError:
                raise broken(f"the pattern did not finish within {MAX_REGEX_SECONDS:g} s") from None
        return self.passes_if(context, match is not None, f"nothing matches {pattern.pattern}")

    def _pattern(self, variables: dict[str, Any]) -> "regex.Pattern[str]":
        return regex.compile(self.wanted(variables), regex.IGNORECASE if self.ignore_case else 0)
