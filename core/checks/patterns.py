"""A suite's regular expressions, run with a time limit and without holding up other trials."""

import asyncio
from collections import deque
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, TypeVar

from flipwatch.core.checks.base import broken
from flipwatch.core.errors import ConfigError
from flipwatch.core.limits import MAX_REGEX_SECONDS

if TYPE_CHECKING:
    from regex import Match, Pattern

T = TypeVar("T")

_SECONDS_ON_THE_LOOP = 0.005


@lru_cache(maxsize=1024)
def compile_pattern(key: str, pattern: str, ignore_case: bool) -> "Pattern[str]":
    import regex  # most suites have no pattern

    try:
        return regex.compile(pattern, regex.IGNORECASE if ignore_case else 0)
    except regex.error as error:
        raise ConfigError(key, f"is not a regular expression: {error}") from None


async def first_match(pattern: "Pattern[str]", text: str) -> "Match[str] | None":
    return await _in_time(lambda seconds: pattern.search(text, concurrent=True, timeout=seconds))


async def last_match(pattern: "Pattern[str]", text: str) -> "Match[str] | None":
    """Empty matches are left out, or a pattern such as `\\d*` would always find one at the end."""

    def search(seconds: float) -> "Match[str] | None":
        matches = (match for match in pattern.finditer(text, concurrent=True, timeout=seconds) if match[0])
        return next(iter(deque(matches, maxlen=1)), None)

    return await _in_time(search)


async def _in_time(search: Callable[[float], T]) -> T:
    try:
        return search(_SECONDS_ON_THE_LOOP)
    except TimeoutError:
        try:
            return await asyncio.to_thread(search, MAX_REGEX_SECONDS)
        except TimeoutError:
            raise broken(f"the pattern did not finish within {MAX_REGEX_SECONDS:g} s") from None
