"""One interval for each arm against its trials so far: a shaded band, with the mean as a line through it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from rich.cells import cell_len
from textual.content import Content

from flipwatch.core.wording import Scale
from flipwatch.tui.glyphs import Styled
from flipwatch.tui.widgets.names import short
from flipwatch.tui.widgets.plots import EMPTY, Axis, joined

_EIGHTHS = " ▁▂▃▄▅▆▇█"


class Band(NamedTuple):
    """One arm's mean and interval as its trials came in."""

    arm: str  # "" where there is only one
    interval: str  # which one is shaded
    points: list[tuple[int, float, float, float]]  # trials, mean, low, high


def band_chart(bands: Sequence[Band], scale: Scale, width: int, height: int) -> Iterator[Content]:
    """The bands side by side on one scale, in `height` lines and a foot."""
    # The first points are so wide that a scale to hold them would flatten the rest.
    settled = (ends for *_, points in bands for trials, *ends in points if trials >= points[-1][0] / 4)
    axis = Axis.around((end for ends in settled for end in ends), height, tenths=scale.rates)
    labels = {height - 1: scale.value(axis.high), 0: scale.value(axis.low)}
    margin = max(map(len, labels.values()))
    each = max(1, (width - margin) // len(bands) - 2)
    plots = [list(_columns(band, axis, each)) for band in bands]
    for row in reversed(range(height)):
        marks = [(labels.get(row, "").rjust(margin), "$muted")]
        for columns in plots:
            marks += [(" │", "$pending"), *(column[row] for column in columns)]
        yield joined(marks)
    yield Content.assemble(" " * margin, *(_foot(band, each) for band in bands))


def _foot(band: Band, width: int) -> Content:
    trials = f" {band.points[-1][0]:,} trials"
    room = width - len(trials) - 2
    both = ", ".join(filter(None, (band.arm, band.interval)))
    name = Content.styled(
        f" {short(band.arm if band.arm and cell_len(both) > room else both, room)} ", "bold"
    )
    return Content.assemble((" └", "$pending"), name, (trials.rjust(width - name.cell_length, "─"), "$muted"))


def _columns(band: Band, axis: Axis, width: int) -> Iterator[list[Styled]]:
    """Each from the bottom up, with straight lines between the points that were worked out."""
    trials, *figures = zip(*band.points, strict=True)
    at = np.linspace(trials[0], trials[-1], width)
    heights = (
        [axis.share(value) * (axis.size - 1e-6) for value in np.interp(at, trials, values).tolist()]
        for values in figures
    )
    before = None
    for mean, low, high in zip(*heights, strict=True):
        column = [_shade(low - row, high - row) for row in range(axis.size)]
        for row, glyph in _line(int(mean) if before is None else before, int(mean)).items():
            shaded = min(high, row + 1) - max(low, row) > 0.5
            column[row] = (glyph, "$foreground on $band" if shaded else "$foreground")
        before = int(mean)
        yield column


def _shade(low: float, high: float) -> Styled:
    """The band's part of one cell, whose bottom is 0 and whose top is 1."""
    if high <= 0 or low >= 1:
        return EMPTY
    if low <= 0:
        return (" ", "on $band") if high >= 1 else (_EIGHTHS[round(high * 8)], "$band")
    return _EIGHTHS[round(low * 8)], "$background on $band"


def _line(before: int, row: int) -> dict[int, str]:
    """The mean's glyph in each row of a column that it enters at `before` and leaves at `row`."""
    if before == row:
        return {row: "─"}
    corners = {before: "╯", row: "╭"} if row > before else {before: "╮", row: "╰"}
    return dict.fromkeys(range(min(before, row), max(before, row)), "│") | corners
