"""The grid itself: its cursor, its keys, and painting only the lines that changed."""

from dataclasses import replace
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np
from rich.segment import Segment
from rich.style import Style as RichStyle
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, clamp
from textual.strip import Strip
from textual.style import Style

from flipwatch.core.explain.runs import TrialAt
from flipwatch.core.model.records import Outcome, Stage
from flipwatch.core.reports.grid_marks import fresh_count
from flipwatch.core.wording import counted, one_line, out_of
from flipwatch.tui.glyphs import Styled
from flipwatch.tui.snapshot import CaseIndex, Snapshot
from flipwatch.tui.widgets.grid.cells import describe, legend
from flipwatch.tui.widgets.grid.layouts import CaseRows, Cursor, WrappedRuns
from flipwatch.tui.widgets.grid.options import FILTERS, SORTS, GridOptions
from flipwatch.tui.widgets.names import short
from flipwatch.tui.widgets.pane import OpenArms, OpenCase, OpenTrial, Pane

_GridLine = tuple[Styled, ...]
_NEED_CASES = ("find", "filter", "sort", "fold", "fold_all", "group")


def _after(name: str, names: list[str]) -> str:
    return names[(names.index(name) + 1) % len(names)]


class GridPane(Pane):
    """A row for each case and a mark for each trial, with a cursor."""

    TITLE = "Cases × runs"
    HELP = "Each row is a case, each mark one run of it. Beside the marks: passes out of graded runs."
    WORDS: ClassVar = {
        "arm": "One version under test. The first is the baseline.",
        "● ✗ ▲ !": "A pass; a fail; a serious fail (sev-2); a fail that must never ship (sev-1).",
        "? unclear": "Waits for a person's verdict, and is never a pass.",
        "E error": "No verdict, as after a timeout. Neither a pass nor a fail.",
        "◌ · -": "Running; not started; left out.",
        "○ untouched": "A pass whose every call was shared: the change never touched it. Such a fail is dim.",
        "↳ fresh runs": "Extra runs that block or clear a suspect case. They enter no other figure.",
        "~ flips": "The same case got different verdicts in different runs.",
        "◆ critical": "One failed run of this case blocks the release.",
        "▁▄▇ ⊘": "A score, lowest to highest; a non-compliant run, which broke the task's rules.",
    }
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open", "open", tooltip="Open the trial, or a pass beside a fail if the case flips"),
        Binding("t", "open_trial", "trial", show=False, tooltip="Open only this trial"),
        Binding("a", "open_arms", "arms", show=False, tooltip="Open this case beside the baseline's"),
        Binding("slash", "find", "find", tooltip="Find cases by name, family or owner"),
        Binding("f", "filter", "filter", tooltip=f"Next filter: {', '.join(FILTERS)}"),
        Binding("s", "sort", "sort", tooltip=f"Next order: {', '.join(SORTS)}"),
        Binding("space", "fold", "fold", show=False, tooltip="Fold or unfold this family"),
        Binding("z", "fold_all", "fold all", show=False, tooltip="Fold or unfold every family"),
        Binding("g", "group", "group", show=False, tooltip="Group by family, or list the cases flat"),
        Binding("up,k", "lines(-1)", "up", show=False),
        Binding("down,j", "lines(1)", "down", show=False),
        Binding("left,h", "runs(-1)", "previous run", show=False),
        Binding("right,l", "runs(1)", "next run", show=False),
        Binding("shift+left", "run_pages(-1)", "earlier runs", show=False),
        Binding("shift+right", "run_pages(1)", "later runs", show=False),
        Binding("left_square_bracket", "arms(-1)", "previous arm", show=False),
        Binding("right_square_bracket", "arms(1)", "next arm", show=False),
        Binding("pageup", "pages(-1)", "page up", show=False),
        Binding("pagedown", "pages(1)", "page down", show=False),
        Binding("home", "lines(-1_000_000_000)", "first row", show=False),
        Binding("end", "lines(1_000_000_000)", "last row", show=False),
    ]

    def __init__(self) -> None:
        super().__init__(id="grid")
        self.options = GridOptions()
        self.cursor = Cursor()
        self._snapshot: Snapshot | None = None
        self._grid_layout: CaseRows | WrappedRuns | None = None
        self._cursor_line = 0
        self._title = self.TITLE
        self._steered = False  # the view keeps up with the cursor once the user has moved it
        self._following = True  # the newest run, until the user moves sideways
        self._top: list[list[Styled]] = []
        self._bottom: list[list[Styled]] = []
        self._painted: dict[int, _GridLine] = {}
        self._strip = lru_cache(512)(self._make_strip)
        self._rich_style = lru_cache(64)(self._make_style)

    def show(self, snapshot: Snapshot) -> None:
        old, self._snapshot = self._snapshot, snapshot
        if old and old.index is not snapshot.index:
            self._renumber(old.index, snapshot.index)
        self._arrange()

    def _renumber(self, old: CaseIndex, new: CaseIndex) -> None:
        """A source that is read again may list its cases and families in another order."""
        if 0 <= (row := self.cursor.row) < len(old.cases):
            self.cursor = self.cursor._replace(row=new.position.get(old.cases[row].id, row))
        folded = {old.families[family] for family in self.options.folded}
        kept = frozenset(family for family, name in enumerate(new.families) if name in folded)
        self.options = replace(self.options, folded=kept)

    def reorder(self, **changes: Any) -> None:
        """The list is shown from its top, wherever that leaves the cursor's case."""
        self.options, self._steered = replace(self.options, **changes), False
        self.scroll_to(y=0, animate=False, force=True)
        self._arrange()

    def on_resize(self) -> None:
        self._arrange()

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._strip.cache_clear()
        self._rich_style.cache_clear()

    def render_line(self, y: int) -> Strip:
        line = self._painted[y] = self._line(y)
        return self._strip(line, self.size.width)

    @property
    def _page(self) -> int:
        return max(1, self.size.height - len(self._top) - len(self._bottom))

    def _cursor_in_sight(self) -> bool:
        return 0 <= self._cursor_line - self.scroll_offset.y < self._page

    def _arrange(self) -> None:
        snapshot, (width, height) = self._snapshot, self.scrollable_content_region.size
        if snapshot is None or not width:
            return
        keep_up = self._steered and self._cursor_in_sight()
        self._bottom = legend(snapshot, width, min(3, height // 5))
        old, total = self._grid_layout, len(snapshot.index.cases)
        cases = self.options.cases(snapshot) if total != 1 else np.arange(1)
        if total == 1:
            layout: CaseRows | WrappedRuns = WrappedRuns(snapshot, width, height - len(self._bottom))
        else:
            layout = CaseRows(snapshot, self.options.rows(snapshot, cases), self.options.folded, width)
        self._grid_layout = layout
        self._keep_cursor(snapshot, layout)
        layout.reveal(self.cursor, *((old.arms.start, old.runs.start) if old else (0, 0)))
        self._top = layout.heading()
        self.set_length(layout.height + len(self._top) + len(self._bottom))
        shown = [out_of(len(cases), total)] if len(cases) < total else []
        self._title = " · ".join([self.TITLE, *map(one_line, self.options.words()), *shown])
        self._settle(scroll=keep_up)

    def _keep_cursor(self, snapshot: Snapshot, layout: CaseRows | WrappedRuns) -> None:
        """It stays on its case; if that has gone from the list, on its line."""
        arms, _, runs = snapshot.grid.shape
        row, arm, run = self.cursor._replace(row=0) if isinstance(layout, WrappedRuns) else self.cursor
        if self._following and snapshot.progress.in_flight and len(layout.runs) < runs:
            run = max(flight[2] for flight in snapshot.progress.in_flight) - 1
        self.cursor = Cursor(row, clamp(arm, 0, max(0, arms - 1)), clamp(run, 0, max(0, runs - 1)))
        if layout.height and layout.locate(self.cursor) is None:
            self.cursor = layout.on_line(self.cursor, min(self._cursor_line, layout.height - 1))

    def _move(self, cursor: Cursor) -> None:
        if layout := self._grid_layout:
            self._following &= cursor.run == self.cursor.run
            self.cursor, self._steered = cursor, True
            layout.reveal(cursor, layout.arms.start, layout.runs.start)
            self._top = layout.heading()
            self._settle(scroll=True)

    def _settle(self, scroll: bool) -> None:
        line = self._cursor_line = (self._grid_layout and self._grid_layout.locate(self.cursor)) or 0
        if scroll:
            top = clamp(self.scroll_offset.y, line - self._page + 1, max(0, line - 1)) if line > 1 else 0
            self.scroll_to(y=top, animate=False, force=True)
        self.set_labels(self._title, short(self._cursor_words(), self.size.width - 3))
        for y in range(self.size.height):
            if self._painted.get(y) != self._line(y):
                self.refresh(Region(0, y, self.size.width, 1))

    @property
    def selected_case(self) -> int | None:
        if self._snapshot and self._grid_layout and self._grid_layout.height and self.cursor.row >= 0:
            return self.cursor.row % len(self._snapshot.index.cases)
        return None

    def _selected_trial(self) -> TrialAt | None:
        """On a row of fresh runs, the arm's worst one."""
        case, arm = self.selected_case, self.cursor.arm
        if case is None or not (self._snapshot and self._grid_layout and self._grid_layout.runs):
            return None
        if case == self.cursor.row:
            return TrialAt(arm, case, self.cursor.run + 1)
        return TrialAt(arm, case, 1 + int(self._snapshot.fresh_runs[case][arm].argmax()), Stage.CONFIRM)

    def _cursor_words(self) -> str:
        if not (snapshot := self._snapshot) or (at := self._selected_trial()) is None:
            return ""
        if at.stage == Stage.CONFIRM:
            passes = fresh_count(snapshot.fresh_runs[at.case][at.arm])
            return f"{snapshot.arms[at.arm]}: {passes} fresh runs pass"
        return f"{snapshot.name(at)}: {describe(snapshot, at.arm, at.case, at.run - 1)}"

    def _line(self, y: int) -> _GridLine:
        if self._grid_layout is None:
            return ()
        if y < len(self._top):
            return tuple(self._top[y])
        y -= len(self._top)
        if y >= self._page:
            return tuple(self._bottom[y - self._page]) if y - self._page < len(self._bottom) else ()
        if y + self.scroll_offset.y < self._grid_layout.height:
            return tuple(self._grid_layout.draw(y + self.scroll_offset.y, self.cursor))
        return () if self._grid_layout.height or y else ((self._why_empty(), "$muted"),)

    def _why_empty(self) -> str:
        total = len(self._snapshot.index.cases) if self._snapshot else 0
        return f"None of {counted(total, 'case')}. Esc shows all." if total else "No cases yet."

    def _make_style(self, style: str) -> RichStyle:
        return (self.visual_style + Style.parse(style) if style else self.visual_style).rich_style

    def _make_strip(self, line: _GridLine, width: int) -> Strip:
        segments = [Segment(text, self._rich_style(style)) for text, style in line if text]
        return Strip(segments).adjust_cell_length(width, self._rich_style(""))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "open_arms":
            return self._snapshot is not None and len(self._snapshot.arms) > 1
        return action not in _NEED_CASES or self._snapshot is None or len(self._snapshot.index.cases) > 1

    def on_click(self, event: events.Click) -> None:
        at = event.get_content_offset(self)
        if at is None or self._grid_layout is None:
            return
        y = at.y - len(self._top)
        if y < 0:
            self.action_run_pages(1 if at.x > self.size.width // 2 else -1)
        elif y < self._page and y + self.scroll_offset.y < self._grid_layout.height:
            cursor = self._grid_layout.at(at.x, y + self.scroll_offset.y, self.cursor)
            again = cursor == self.cursor
            self._move(cursor)
            if again or cursor.row < 0:
                self.action_open()

    def on_mouse_scroll_left(self) -> None:
        self.action_runs(-1)

    def on_mouse_scroll_right(self) -> None:
        self.action_runs(1)

    def action_lines(self, count: int) -> None:
        if (layout := self._grid_layout) and layout.height:
            start = self._cursor_line if self._cursor_in_sight() else self.scroll_offset.y - 1 + (count < 0)
            self._move(layout.on_line(self.cursor, clamp(start + count, 0, layout.height - 1)))

    def action_pages(self, count: int) -> None:
        self.action_lines(count * self._page)

    def action_runs(self, count: int) -> None:
        """Past an arm's last run comes the next arm's first."""
        if self._snapshot and self._snapshot.grid.size:
            arms, _, runs = self._snapshot.grid.shape
            place = clamp(self.cursor.arm * runs + self.cursor.run + count, 0, arms * runs - 1)
            self._move(Cursor(self.cursor.row, *divmod(place, runs)))

    def action_run_pages(self, count: int) -> None:
        self.action_runs(count * len(self._grid_layout.runs) if self._grid_layout else 0)

    def action_arms(self, count: int) -> None:
        if self._snapshot and 0 <= self.cursor.arm + count < len(self._snapshot.arms):
            self._move(self.cursor._replace(arm=self.cursor.arm + count))

    async def action_find(self) -> None:
        await self.run_action("screen.find")

    def action_filter(self, name: str = "") -> None:
        self.reorder(filter=name or _after(self.options.filter, list(FILTERS)))

    def action_sort(self, name: str = "") -> None:
        self.reorder(sort=name or _after(self.options.sort, list(SORTS)))

    def action_group(self) -> None:
        self.reorder(grouped=not self.options.grouped)

    def action_fold(self) -> None:
        if self._snapshot and self._grid_layout and self._grid_layout.height and self.options.grouped:
            row = self.cursor.row
            family = ~row if row < 0 else int(self._snapshot.index.family_of[self.selected_case])
            if len(self._snapshot.index.families) > 1:
                self.cursor = self.cursor._replace(row=~family)
                self.options = replace(self.options, folded=self.options.folded ^ {family})
                self._arrange()
                self._move(self.cursor)

    def action_fold_all(self) -> None:
        families = range(len(self._snapshot.index.families) if self._snapshot else 0)
        self.reorder(folded=frozenset(() if self.options.folded else families))

    def action_open(self) -> None:
        if self.cursor.row < 0:
            self.action_fold()
        elif at := self._finished_trial():
            self.post_message(OpenCase(at) if at.stage == Stage.LIVE else OpenTrial(at))

    def action_open_trial(self) -> None:
        if at := self._finished_trial():
            self.post_message(OpenTrial(at))

    def action_open_arms(self) -> None:
        if (at := self._selected_trial()) and self._snapshot and len(self._snapshot.arms) > 1:
            self.post_message(OpenArms(at.case, 0, at.arm or 1))

    def _finished_trial(self) -> TrialAt | None:
        if (at := self._selected_trial()) is None or (snapshot := self._snapshot) is None:
            return None
        runs = snapshot.grid[:, at.case] if at.stage == Stage.LIVE else snapshot.fresh_runs[at.case]
        if runs[at.arm, at.run - 1] < Outcome.ERROR:
            self.notify(f"Nothing to open. {self._cursor_words()}.", markup=False)
            return None
        return at
