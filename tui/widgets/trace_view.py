"""The rows of one trial or two, drawn a line at a time."""

import re
from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.geometry import Size
from textual.strip import Strip

from flipwatch.core.explain.excerpts import start_near
from flipwatch.core.explain.features import Feature
from flipwatch.core.explain.rows import Row
from flipwatch.core.explain.search import Hit
from flipwatch.core.wording import printable
from flipwatch.tui.widgets.pane import HelpTopic
from flipwatch.tui.widgets.trace_layout import PART, Block
from flipwatch.tui.widgets.trace_lines import GUTTER, INDENT, draw_line

_CURSOR_WIDTH = 1
_NARROWEST = 8
_STEP = 3  # lines scrolled inside a row that is taller than the view


class TraceView(HelpTopic, can_focus=True, inherit_bindings=False):
    """A scrolling list of a trace's rows, which fold and unfold."""

    DEFAULT_CSS = """
    TraceView {
        height: 1fr;
        overflow: hidden scroll;
        scrollbar-size-vertical: 1;
        background: $background;
    }
    """
    ALLOW_SELECT = False
    TITLE = "Trace"
    HELP = "What a trial did, step by step; two are lined up on their tool calls. Above: all the case's runs."
    WORDS: ClassVar = {
        "★": "A tool call, result or prompt that separates passing from failing runs better than chance.",
        "lead": "One that separates them less surely. It may be chance.",
        "call": "One request to the model, and its response.",
        "→": "The cause that the evidence points to. It is evidence, not proof.",
        "agent": "The model did something else in the failing runs.",
        "judge": "A judge graded the same trace differently. r tests it.",
        "harness": "Tools, checks or machines around the agent. In the overview, c tests it.",
        "≠ ~": "A different call, result or outcome; different wording.",
    }
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,j", "move(1)", "Next step", show=False),
        Binding("up,k", "move(-1)", "Previous step", show=False),
        Binding("pagedown", "page(1)", "Page down", show=False),
        Binding("pageup", "page(-1)", "Page up", show=False),
        Binding("home,g", "edge(0)", "First step", show=False),
        Binding("end,G", "edge(-1)", "Last step", show=False),
        Binding("enter,space", "fold", "fold", tooltip="Unfold this step, or fold it again"),
        Binding("f", "fold_all", "Unfold or fold every step", show=False),
        Binding("right", "part(1)", "Next part of a very long text", show=False),
        Binding("left", "part(-1)", "Previous part of a very long text", show=False),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[Row] = []
        self.blocks: list[Block] = []
        self.cursor = 0
        self.stars: set[Feature] = set()
        self.sought: re.Pattern[str] | None = None
        self._sides = 1
        self._side_width = 0
        self._unfolded: dict[int, int] = {}  # row → where its unfolded part starts
        self._tops = [0]

    def show(self, rows: list[Row], sides: int) -> None:
        self.rows, self._sides, self._unfolded = rows, sides, {}
        self._lay_out()
        self.go_to(0)

    def on_resize(self) -> None:
        if self._width_of_a_side() != self._side_width:
            self._lay_out()
            self.go_to(self.cursor)

    def _width_of_a_side(self) -> int:
        room = self.size.width - self.styles.scrollbar_size_vertical - _CURSOR_WIDTH
        return max(_NARROWEST, (room - GUTTER * (self._sides - 1)) // self._sides)

    def _block(self, at: int) -> Block:
        return Block(self.rows[at], self._sides, self._side_width - INDENT, self._unfolded.get(at))

    def _lay_out(self, only: int | None = None) -> None:
        if only is None:
            self._side_width = self._width_of_a_side()
            self.blocks = [self._block(at) for at in range(len(self.rows))]
        else:
            self.blocks[only] = self._block(only)
        self._tops = list(accumulate((block.height for block in self.blocks), initial=0))
        self.virtual_size = Size(0, self._tops[-1])
        self.refresh()

    def _row_at(self, line: int) -> int:
        return min(bisect_right(self._tops, line), len(self.blocks)) - 1

    def render_line(self, y: int) -> Strip:
        line, style = y + self.scroll_offset.y, self.visual_style
        if line >= self._tops[-1]:
            return Strip.blank(self.size.width, style.rich_style)
        at = self._row_at(line)
        text = draw_line(self.blocks[at], line - self._tops[at], self._side_width, self.stars, self.sought)
        text = Content.assemble(("▌", "$primary") if at == self.cursor else " ", text)
        if at == self.cursor:
            text = text.stylize_before("on $surface")
        return Strip(Content.to_strips(self, text, text.cell_length, 1, style, apply_selection=False)[0])

    def _scroll_to_line(self, line: int) -> None:
        self.scroll_to(y=max(0, line), animate=False, immediate=True)

    def go_to(self, at: int, line: int = 0) -> None:
        """Put the cursor on a row, with the given line of it in view and a little of what comes before."""
        if not self.blocks:
            return
        self.cursor = at
        first, top, height = self._tops[at] + line, self.scroll_offset.y, self.size.height
        if first < top or min(self._tops[at + 1], first + height // 2) > top + height:
            self._scroll_to_line(first - height // 4)
        self.refresh()

    def jump(self, direction: int, wanted: Callable[[Row], bool]) -> tuple[int, int]:
        """Go to the next wanted row, round the end if need be. Gives its rank and how many there are."""
        places = [at for at, row in enumerate(self.rows) if wanted(row)]
        if not places:
            return 0, 0
        rank = (bisect_right(places, self.cursor - (direction < 0)) - (direction < 0)) % len(places)
        self.go_to(places[rank])
        return rank + 1, len(places)

    def reveal(self, hit: Hit) -> None:
        if hit.position is None:
            self.go_to(hit.row)
            return
        text = self.blocks[hit.row].texts[hit.side]
        start = self._unfolded[hit.row] = start_near(text, hit.position, PART // 2)
        self._lay_out(hit.row)
        position = len(printable(text[start : hit.position]))
        lines = self.blocks[hit.row].columns[hit.side].lines
        self.go_to(hit.row, bisect_right(lines, position, key=lambda line: line[0]))

    def action_move(self, direction: int) -> None:
        if not self.blocks:
            return
        top, height = self.scroll_offset.y, self.size.height
        first, end = self._tops[self.cursor : self.cursor + 2]
        if end <= top or first >= top + height:  # the wheel has left the cursor behind
            self.cursor = self._row_at(top)
        elif (end > top + height) if direction > 0 else (first < top):
            self._scroll_to_line(top + direction * _STEP)
        else:
            self.cursor = min(max(self.cursor + direction, 0), len(self.blocks) - 1)
            first, end = self._tops[self.cursor : self.cursor + 2]
            if direction > 0:
                self._scroll_to_line(max(top, min(first, end - height)))
            else:
                self._scroll_to_line(min(top, max(first, end - height)))
        self.refresh()

    def action_page(self, direction: int) -> None:
        self._scroll_to_line(self.scroll_offset.y + direction * (self.size.height - 1))
        self.cursor = max(0, self._row_at(self.scroll_offset.y))
        self.refresh()

    def action_edge(self, at: int) -> None:
        self.cursor = max(0, self._row_at(self._tops[at]))
        self._scroll_to_line(self._tops[at])
        self.refresh()

    def action_fold(self) -> None:
        if not self.blocks:
            return
        if self._unfolded.pop(self.cursor, None) is None:
            self._unfolded[self.cursor] = self.blocks[self.cursor].unfolded_start()
        self._lay_out(self.cursor)
        self.go_to(self.cursor)

    def action_fold_all(self) -> None:
        folded = {at: block.unfolded_start() for at, block in enumerate(self.blocks) if block.start is None}
        self._unfolded = self._unfolded | folded if folded else {}
        self._lay_out()
        self.go_to(self.cursor)

    def action_part(self, direction: int) -> None:
        start = self._unfolded.get(self.cursor)
        if start is not None and (moved := max(0, start + direction * PART)) < self.blocks[self.cursor].size:
            self._unfolded[self.cursor] = moved
            self._lay_out(self.cursor)
            self.go_to(self.cursor)

    def on_click(self, event: events.Click) -> None:
        line = event.y + self.scroll_offset.y
        if line >= self._tops[-1]:
            return
        at = self._row_at(line)
        block, again = self.blocks[at], at == self.cursor
        on_last_line = block.cut and line == self._tops[at + 1] - 1
        self.cursor = at
        if on_last_line and block.start is not None:
            self.action_part(1)
        elif again or on_last_line:
            self.action_fold()
        self.refresh()
