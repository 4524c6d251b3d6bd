"""Where the grid's cells go: a row for each case, or one case's runs wrapped over the pane."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rich.cells import cell_len

from flipwatch.core.stats.arrays import mean_of
from flipwatch.core.wording import NO_FIGURE, one_line, score
from flipwatch.tui.glyphs import CRITICAL, FLIPPING, Styled
from flipwatch.tui.snapshot import Snapshot
from flipwatch.tui.widgets.grid.cells import CURSOR, draw_fresh_runs, draw_runs
from flipwatch.tui.widgets.names import fit, short

_FEWEST_RUNS = 5  # that an arm shows before other arms scroll out of sight
_SHORTEST_LABEL = 14
_SCORE_WIDTH = 6
_GAP = 2


class Cursor(NamedTuple):
    """The selected place in the grid."""

    row: int = 0  # as in `GridOptions.rows`
    arm: int = 0
    run: int = 0  # from 0


def _window(start: int, size: int, total: int, inside: int) -> range:
    """`size` of `total` places, moved from `start` no further than is needed to hold `inside`."""
    start = max(0, min(max(start, inside - size + 1), inside, total - size))
    return range(start, min(start + size, total))


def _in_sight(noun: str, shown: range, total: int) -> list[str]:
    """As in "‹runs 21–40 of 100›"; nothing when all are in sight."""
    before, after = "‹" if shown.start else " ", "›" if shown.stop < total else ""
    return [f"{before}{noun} {shown.start + 1}–{shown.stop} of {total}{after}"] if len(shown) < total else []


class _Columns(NamedTuple):
    """How the pane's width is shared out."""

    arms: int  # in sight
    runs: int  # in sight, in each arm
    label: int  # the rest are widths
    pitch: int  # from one run to the next
    tail: int  # the count and the flip mark after an arm's runs; 1 for the mark alone
    block: int  # one arm, with the gap after it


def _columns(snapshot: Snapshot, width: int) -> _Columns:
    """When room is short, drop spacing first, then long names, counts, runs and arms."""
    arms, _, runs = snapshot.grid.shape
    names = max(snapshot.index.longest_name + 4, _SHORTEST_LABEL if snapshot.fresh_runs else 0)
    label = min(names, max(_SHORTEST_LABEL, width // 4))
    figure = (
        max(_SCORE_WIDTH, *map(len, map(score, snapshot.scores.span)))
        if snapshot.scores
        else len(f"{runs}/{runs}")
    )
    fewest, each = min(runs, _FEWEST_RUNS), (width - label) // max(arms, 1) - _GAP
    crowded = each < fewest + figure + 2 or (each > runs > each - figure - 2)
    tail = 1 if crowded else figure + 2
    arms_shown = min(arms, max(1, (width - label) // (fewest + tail + _GAP)))
    room = (width - label) // max(arms_shown, 1) - tail - _GAP
    pitch, runs_shown = 2 if 2 * runs <= room else 1, min(runs, max(1, room))
    block = runs_shown * pitch + tail + _GAP
    label = max(label, min(names, width - arms_shown * block))
    heading = min(max(map(cell_len, snapshot.arms), default=0) + _GAP, (width - label) // max(arms_shown, 1))
    return _Columns(arms_shown, runs_shown, label, pitch, tail, max(block, heading))


class CaseRows:
    """Names stay put at the left. Every arm shows the same runs, so that arms scroll side by side."""

    def __init__(
        self, snapshot: Snapshot, rows: NDArray[np.intp], folded: frozenset[int], width: int
    ) -> None:
        self._snapshot, self._rows, self._folded, self._width = snapshot, rows, folded, width
        self.height = len(rows)
        self._indent = "  " if len(rows) and rows[0] < 0 else ""
        self._columns = _columns(snapshot, width)
        self.arms, self.runs = range(self._columns.arms), range(self._columns.runs)

    def reveal(self, cursor: Cursor, first_arm: int, first_run: int) -> None:
        arms, _, runs = self._snapshot.grid.shape
        self.arms = _window(first_arm, self._columns.arms, arms, cursor.arm)
        self.runs = _window(first_run, self._columns.runs, runs, cursor.run)

    def heading(self) -> list[list[Styled]]:
        arms, _, runs = self._snapshot.grid.shape
        names = [(fit(self._snapshot.arms[arm], self._columns.block - 1) + " ", "bold") for arm in self.arms]
        lines = [[(" " * self._columns.label, ""), *names]]
        if hidden := " ".join(_in_sight("runs", self.runs, runs) + _in_sight("arms", self.arms, arms)):
            lines.append([(hidden.rjust(min(self._width, self._columns.label + len(hidden) - 1)), "$muted")])
        return lines

    def draw(self, y: int, cursor: Cursor) -> list[Styled]:
        row = int(self._rows[y])
        if row >= (cases := len(self._snapshot.index.cases)):
            return self._fresh_runs(row - cases, cursor.arm if row == cursor.row else None)
        return self._family(~row, row == cursor.row) if row < 0 else self._case(row, cursor)

    def locate(self, cursor: Cursor) -> int | None:
        found = np.flatnonzero(self._rows == cursor.row)
        return int(found[0]) if len(found) else None

    def on_line(self, cursor: Cursor, y: int) -> Cursor:
        return cursor._replace(row=int(self._rows[y]))

    def at(self, x: int, y: int, cursor: Cursor) -> Cursor:
        if x < self._columns.label or not self.runs:
            return self.on_line(cursor, y)
        block, inside = divmod(x - self._columns.label, self._columns.block)
        arm = self.arms[min(block, len(self.arms) - 1)]
        return Cursor(
            int(self._rows[y]), arm, self.runs[min(inside // self._columns.pitch, len(self.runs) - 1)]
        )

    def _case(self, case: int, cursor: Cursor) -> list[Styled]:
        info, here = self._snapshot.index.cases[case], case == cursor.row
        lead = f"{self._indent[1:]}{CRITICAL if info.critical else ' '}"
        room = self._columns.label - len(lead) - 1
        under_family = self._indent and len(info.id) > room
        name = info.id.removeprefix(info.family).lstrip(":./") if under_family else ""
        name = short(name or info.id, room)
        parts = [(lead, "$fault"), (fit(name, room + 1), "bold $primary" if here else "")]
        for arm in self.arms:
            run = cursor.run if here and arm == cursor.arm else -1
            parts += draw_runs(self._snapshot, arm, case, self.runs, self._columns.pitch, run)
            count = (
                self._case_count(arm, case).rjust(self._columns.tail - self._columns.pitch + 1)
                if self._columns.tail > 1
                else ""
            )
            flips = FLIPPING if self._snapshot.tally.flipping[arm, case] else " "
            rest = self._columns.block - len(self.runs) * self._columns.pitch - len(count)
            parts += [(count, "$muted"), (flips.ljust(rest), "bold $fault")]
        return parts

    def _fresh_runs(self, case: int, cursor_arm: int | None) -> list[Styled]:
        label = fit(f"{self._indent[1:]}↳ fresh runs", self._columns.label)
        parts = [(label, "$muted" if cursor_arm is None else "bold $primary")]
        for arm in self.arms:
            drawn = draw_fresh_runs(self._snapshot.fresh_runs[case][arm], self._columns.block)
            parts += [(text, f"{style} on $band") for text, style in drawn] if arm == cursor_arm else drawn
        return parts

    def _case_count(self, arm: int, case: int) -> str:
        tally = self._snapshot.tally
        if self._snapshot.scores:
            return score(float(tally.mean[arm, case]))
        return (
            f"{tally.passed[arm, case]}/{tally.graded[arm, case]}" if tally.graded[arm, case] else NO_FIGURE
        )

    def _family(self, family: int, here: bool) -> list[Styled]:
        index, tally = self._snapshot.index, self._snapshot.tally
        name = fit(one_line(index.families[family]) or "no family", self._columns.label - 3)
        parts = [(f"{'▸' if family in self._folded else '▾'} {name}", CURSOR if here else "bold"), (" ", "")]
        members = index.family_of == family
        for arm in self.arms:
            passed, graded = int(tally.passed[arm, members].sum()), int(tally.graded[arm, members].sum())
            text = f"{passed}/{graded}" if graded else ""
            if self._snapshot.scores and (mean := mean_of(tally.mean[arm, members])) is not None:
                text = f"mean {score(mean)}" if self._columns.block > len(score(mean)) + 5 else score(mean)
            parts.append(
                (fit(text, self._columns.block), "bold $fail" if graded and not passed else "$muted")
            )
        return parts


class WrappedRuns:
    """One case: each arm takes as many lines as its runs need."""

    def __init__(self, snapshot: Snapshot, width: int, height: int) -> None:
        self._snapshot = snapshot
        arms, _, runs = snapshot.grid.shape
        self._label = min(max(map(cell_len, snapshot.arms), default=0) + 2, width // 3)
        if 0 < self._label + runs - width <= self._label // 3:
            self._label = width - runs
        room = max(1, width - self._label)
        self._pitch = 2 if arms * -(-runs // max(1, room // 2)) <= height else 1
        self._lines = max(1, -(-runs // max(1, room // self._pitch)))
        self._across = max(1, -(-runs // self._lines))
        self._stride = self._lines + (
            arms * (self._lines + 1) - 1 <= height
        )  # a blank line, if there is room
        self.height = arms * self._stride - (self._stride - self._lines)
        self.arms, self.runs = range(arms), range(runs)

    def reveal(self, cursor: Cursor, first_arm: int, first_run: int) -> None:
        """Nothing is ever out of sight sideways."""

    def heading(self) -> list[list[Styled]]:
        return []

    def draw(self, y: int, cursor: Cursor) -> list[Styled]:
        arm, line = divmod(y, self._stride)
        runs = self.runs[line * self._across : (line + 1) * self._across]
        name = fit("" if line else self._snapshot.arms[arm], self._label - 1) + " "
        cells = draw_runs(self._snapshot, arm, 0, runs, self._pitch, cursor.run if arm == cursor.arm else -1)
        return [(name, "bold $primary" if arm == cursor.arm else ""), *cells]

    def locate(self, cursor: Cursor) -> int | None:
        return int(cursor.arm * self._stride + cursor.run // self._across)

    def on_line(self, cursor: Cursor, y: int) -> Cursor:
        if y % self._stride == self._lines:  # the blank line: carry on the way the cursor was going
            y += 1 if y > (self.locate(cursor) or 0) else -1
        return self.at(self._label + cursor.run % self._across * self._pitch, y, cursor)

    def at(self, x: int, y: int, cursor: Cursor) -> Cursor:
        arm, line = divmod(y, self._stride)
        column = min(max(0, x - self._label) // self._pitch, self._across - 1)
        return Cursor(0, arm, max(0, min(line * self._across + column, len(self.runs) - 1)))
