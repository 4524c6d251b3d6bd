"""Checks on the output as text."""

import json
import unicodedata
from contextlib import suppress
from typing import Any

from flipwatch.core.arms.base import Output
from flipwatch.core.checks.base import Check
from flipwatch.core.checks.patterns import compile_pattern, last_match
from flipwatch.core.errors import ConfigError
from flipwatch.core.model.trace import CheckResult
from flipwatch.core.parsing.documents import as_text
from flipwatch.core.parsing.templates import render, render_value
from flipwatch.core.runtime.context import TrialContext

_QUOTED_CHARACTERS = 200
# Models write curly quotes and no-break spaces and hyphens where people type plain ones.
_PLAIN_PUNCTUATION = str.maketrans("‘’“”\u00a0\u202f\u2011", "''\"\"  -")


def normalized(text: str) -> str:
    """Return the one spelling of a text that Unicode can write in several ways, as it can "ö"."""
    return unicodedata.normalize("NFC", text)


class TextCheck(Check, kw_only=True):
    """A check on the output's text, or on the part of it that `extract` finds."""

    extract: str | None = None
    ignore_case: bool = False

    async def problem(self, text: str, variables: dict[str, Any]) -> str:
        """Return why the text fails, or "" if it passes."""
        raise NotImplementedError

    def try_case(self, variables: dict[str, Any]) -> None:
        if self.extract is not None:
            compile_pattern("extract", normalized(self.extract), self.ignore_case)

    async def grade(self, context: TrialContext, output: Output) -> CheckResult:
        text, extracted = normalized(output.text), ""
        if self.extract is not None:
            match = await last_match(
                compile_pattern("extract", normalized(self.extract), self.ignore_case), text
            )
            if match is None:
                return self.result(context, "fail", f"nothing in the output matches {self.extract}")
            text = next((group for group in match.groups() or [match[0]] if group is not None), "")
            extracted = f" (extracted: {context.services.secrets.clean_text(text)[:_QUOTED_CHARACTERS]!r})"
        problem = await self.problem(text, context.case.variables)
        return self.passes_if(context, not problem, problem + extracted)

    def comparable(self, text: str) -> str:
        text = text.translate(_PLAIN_PUNCTUATION)
        return normalized(unicodedata.normalize("NFD", text).casefold() if self.ignore_case else text)


class ValueCheck(TextCheck, kw_only=True):
    """A check that compares the text with one value."""

    value: str | int | float = "{{ expected }}"

    @property
    def subject(self) -> str:
        return str(self.value)

    def wanted(self, variables: dict[str, Any]) -> str:
        return normalized(render("value", str(self.value), variables))

    def try_case(self, variables: dict[str, Any]) -> None:
        super().try_case(variables)
        if isinstance(render_value("value", self.value, variables), list | dict):
            fixes = (
                'use kind = "one_of" to accept any item, one check for each item to require all, or "json"'
            )
            raise ConfigError("value", f"is a list or a table, not a text; {fixes}")
        written_blank = (
            self.value == "" if self.kind == "equals" else "{" not in str(self.value) and self.value != ""
        )
        if not (self.wanted(variables).strip() or written_blank):
            raise ConfigError("value", 'is empty; to require an empty output, use "equals" with value = ""')


class Equals(ValueCheck, tag="equals"):
    """The text is the value, outer white space aside."""

    async def problem(self, text: str, variables: dict[str, Any]) -> str:
        wanted = self.wanted(variables).strip()
        return (
            ""
            if self.comparable(text.strip()) == self.comparable(wanted)
            else f"the output is not {wanted!r}"
        )


class Contains(ValueCheck, tag="contains"):
    """The value is somewhere in the text."""

    async def problem(self, text: str, variables: dict[str, Any]) -> str:
        wanted = self.wanted(variables)
        return "" if self.comparable(wanted) in self.comparable(text) else f"the output lacks {wanted!r}"


class NotContains(ValueCheck, tag="not_contains", kw_only=True):
    """The value is nowhere in the text."""

    value: str | int | float

    async def problem(self, text: str, variables: dict[str, Any]) -> str:
        unwanted = self.wanted(variables)
        return (
            f"the output contains {unwanted!r}" if self.comparable(unwanted) in self.comparable(text) else ""
        )


class OneOf(TextCheck, tag="one_of", kw_only=True):
    """The text is one of a list of literal texts, outer white space aside."""

    value: list[str | int | float] | str = "{{ expected }}"

    @property
    def subject(self) -> str:
        return self.value if isinstance(self.value, str) else ", ".join(map(str, self.value))

    def try_case(self, variables: dict[str, Any]) -> None:
        super().try_case(variables)
        self._choices(variables)

    async def problem(self, text: str, variables: dict[str, Any]) -> str:
        choices = self._choices(variables)
        found = self.comparable(text.strip()) in map(self.comparable, choices)
        return "" if found else f"the output is none of {', '.join(map(repr, choices))}"

    def _choices(self, variables: dict[str, Any]) -> list[str]:
        choices = render_value("value", self.value, variables)
        if isinstance(choices, str) and choices.lstrip().startswith("["):  # a list in a spreadsheet's cell
            with suppress(ValueError, RecursionError):
                choices = json.loads(choices, parse_float=str)
            if isinstance(choices, str):
                raise ConfigError("value", f'{choices} is not a list in JSON, such as ["yes", "no"]')
        choices = choices if isinstance(choices, list) else [choices]
        texts = [as_text(choice).strip() for choice in choices]
        if not any(texts) or any(isinstance(choice, list | dict) for choice in choices):
            raise ConfigError("value", "must be a list of one or more texts")
        return [text for text in texts if text]
