"""Small plots made of characters: interval bars, meters and strip plots."""

from collections.abc import Iterable
from itertools import groupby
from math import ceil, floor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from textual.content import Content

from flipwatch.core.model.records import Interval
from flipwatch.core.wording.glyphs import NONCOMPLIANT
from flipwatch.tui.glyphs import Styled

EMPTY = (" ", "")
_DOTS = "•●"  # few runs to many


class Axis(NamedTuple):
    """A range of values spread over `size` cells."""

    low: float
    high: float
    size: int

    @classmethod
    def around(cls, values: Iterable[float | None], size: int, tenths: bool = False) -> "Axis":
        """With `tenths`, the ends are round rates."""
        known = [value for value in values if value is not None] or [0.0, 1.0]
        low, high = min(known), max(known)
        if tenths:
            low, high = min(floor(low * 10 + 1e-9) / 10, 0.9), max(ceil(high * 10 - 1e-9) / 10, 0.1)
        return cls(low, high if high > low else low + 0.1 * max(1, abs(low)), max(size, 1))

    def share(self, value: float) -> float:
        return min(1.0, max(0.0, (value - self.low) / (self.high - self.low)))

    def place(self, value: float) -> int:
        return round(self.share(value) * (self.size - 1))


def joined(marks: Iterable[Styled]) -> Content:
    runs = groupby(marks, key=lambda mark: mark[1])
    return Content.assemble(*(("".join(glyph for glyph, _ in alike), style) for style, alike in runs))


def bar(axis: Axis, middle: float | None, ends: Interval | None, style: str, zero: bool = False) -> Content:
    """As in ├───●──┤, with a mark at zero if asked."""
    marks = [EMPTY] * axis.size
    if ends:
        left, right = map(axis.place, ends)
        marks[left : right + 1] = [("─", style)] * (right + 1 - left)
        marks[left], marks[right] = ("├", style), ("┤", style)
    if zero:
        at = axis.place(0)
        marks[at] = ("│" if marks[at] == EMPTY else "┼", "$muted")
    if middle is not None:
        marks[axis.place(middle)] = ("●", style)
    return joined(marks)


def ruler(axis: Axis, left: str, right: str) -> Content:
    return Content.styled(f"{left} {'┈' * (axis.size - len(left) - len(right) - 2)} {right}", "$muted")


def meter(share: float, width: int, style: str) -> Content:
    filled = floor(min(1.0, max(0.0, share)) * width)
    return Content.assemble(("━" * filled, style), ("┈" * (width - filled), "$pending"))


def strip(
    axis: Axis,
    scores: NDArray[np.float64],
    noncompliant: NDArray[np.bool_],
    mean: float | None,
    sd: float | None,
) -> Content:
    """A dot wherever runs scored, heavier where more did, over a band of one sd either side of the mean."""
    known = np.isfinite(scores)
    shares = (scores[known] - axis.low) / (axis.high - axis.low)
    places = np.rint(shares.clip(0, 1) * (axis.size - 1)).astype(np.intp)
    counts = np.bincount(places[~noncompliant[known]], minlength=axis.size)
    weights = np.ceil(counts * len(_DOTS) / max(counts.max(), 2 * len(_DOTS))).astype(int).tolist()
    marks = [(_DOTS[weight - 1], "$primary") if weight else EMPTY for weight in weights]
    for place in np.unique(places[noncompliant[known]]).tolist():
        marks[place] = (NONCOMPLIANT, "bold $fault")
    if mean is not None:
        marks[axis.place(mean)] = ("┃", "bold $foreground")
        for place in range(axis.place(mean - (sd or 0)), axis.place(mean + (sd or 0)) + 1):
            marks[place] = (marks[place][0], f"{marks[place][1]} on $band")
    return joined(marks)
