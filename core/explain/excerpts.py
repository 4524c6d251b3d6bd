"""Bounded windows onto texts of any size."""

import re
from typing import NamedTuple

from flipwatch.core.explain.words import Ranges, changed_words, first_difference
from flipwatch.core.wording import printable

_LAST_WORD = re.compile(r"\b\w{1,40}\Z")  # which the window's edge may have cut short


class Excerpt(NamedTuple):
    """A part of a text, and how much lies on either side of it."""

    text: str  # printable
    before: int  # characters left out
    after: int

    @classmethod
    def of(cls, text: str, start: int, size: int) -> "Excerpt":
        start = min(start, len(text))
        return cls(printable(text[start : start + size]), start, max(0, len(text) - start - size))


def start_near(text: str, position: int, lead: int) -> int:
    """Where a window should begin, at a line or a word if it can, to show `position` within `lead`."""
    earliest = max(0, position - lead)
    if not earliest:
        return 0
    return text.find("\n", earliest, position) + 1 or text.find(" ", earliest, position) + 1 or earliest


def start_at_difference(left: str, right: str, lead: int) -> int:
    """Where both windows should begin so that the texts' first difference is in view."""
    return 0 if left == right else start_near(left, first_difference(left, right), lead)


def changes(left: Excerpt, right: Excerpt) -> tuple[Ranges, Ranges]:
    """The changed words of two windows. Words that may match beyond the other's end are not marked."""
    texts = [_LAST_WORD.sub("", side.text) if side.after else side.text for side in (left, right)]
    ours, theirs = changed_words(*texts)
    ends = [
        bool(ranges) and ranges[-1][1] >= len(text.rstrip())
        for ranges, text in zip((ours, theirs), texts, strict=True)
    ]
    if ends == [True, False] and right.after:
        ours.pop()
    elif ends == [False, True] and left.after:
        theirs.pop()
    return ours, theirs
