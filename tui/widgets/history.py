"""The panes of the history screen."""

from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.geometry import clamp
from textual.message import Message
from textual.strip import Strip

from flipwatch.core.history import History
from flipwatch.core.reports.history import outline
from flipwatch.core.reports.history.chart import BETTER, EDITED, NEW_MODEL, WORSE, Chart, Row
from flipwatch.tui.widgets.outline_pane import TONES
from flipwatch.tui.widgets.pane import Pane


class HistoryGrid(Pane):
    """Cases × experiments, scrolling under the trend. The cursor is on one experiment and one case."""

    TITLE = "History"
    HELP = (
        "Each column is one experiment, the oldest on the left. The bars are the suite's mean, and each row "
        "below them is a case. Cases that changed come first."
    )
    WORDS: ClassVar[dict[str, str]] = {
        f"{WORSE} {BETTER}": "The first experiment after a change that is more than noise.",
        EDITED: "The case or one of its checks was edited, so its results before and after are not compared.",
        NEW_MODEL: "The server reported another model than in the experiment before.",
        "partial": "It ran only part of the suite, or did not finish. Its bar is dimmed.",
    }
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left,h", "move(-1, 0)", "earlier", show=False),
        Binding("right,l", "move(1, 0)", "later", show=False),
        Binding("up,k", "move(0, -1)", "up", show=False),
        Binding("down,j", "move(0, 1)", "down", show=False),
        Binding("pageup", "page(-1)", "page up", show=False),
        Binding("pagedown", "page(1)", "page down", show=False),
        Binding("home", "move(-1000000, 0)", "oldest", show=False),
        Binding("end", "move(1000000, 0)", "latest", show=False),
        Binding(
            "n", "next_change", "next change", tooltip="Go to the next experiment at which something changed"
        ),
    ]

    class Moved(Message):
        """The cursor is on another cell."""

    def __init__(self, history: History, cursor: tuple[int, int]) -> None:
        super().__init__()
        self._history, self._chart = history, Chart(history, 80)
        self._heading: list[Row] = []
        self.cursor = cursor  # experiment, row

    def on_resize(self) -> None:
        self._chart.fit(self.scrollable_content_region.width)
        self._chart.show(len(self._history.experiments) - 1)
        self.action_move(0, 0)

    def action_move(self, across: int, down: int) -> None:
        history, chart = self._history, self._chart
        column = clamp(self.cursor[0] + across, 0, len(history.experiments) - 1)
        row = clamp(self.cursor[1] + down, 0, max(0, len(history.cases) - 1))
        self.cursor = column, row
        chart.show(column)
        self._heading = chart.heading(clamp(self.size.height // 5, 3, 7))
        self.set_length(len(self._heading) + len(history.cases))
        top = clamp(self.scroll_offset.y, row - self._page + 1, row)
        self.scroll_to(y=top, animate=False, immediate=True)
        self.set_labels(
            outline.grid_title(history, len(history.experiments), len(history.cases)), chart.legend
        )
        self.refresh()
        self.post_message(self.Moved())

    @property
    def _page(self) -> int:
        return max(1, self.size.height - len(self._heading))

    def action_page(self, step: int) -> None:
        self.action_move(0, step * self._page)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "next_change" or bool(self._history.changes)

    def action_next_change(self) -> None:
        """Go to the next change, or round to the first, and to a case that changed there."""
        places = sorted({change.first for change in self._history.changes})
        column = next((place for place in places if place > self.cursor[0]), places[0])
        changed = {change.case for change in self._history.changes if change.first == column}
        rows = (row for row, case in enumerate(self._history.cases) if case.id in changed)
        self.cursor = column, next(rows, self.cursor[1])
        self.action_move(0, 0)

    def on_click(self, event: events.Click) -> None:
        if (at := event.get_content_offset(self)) is not None:
            chart, (column, row) = self._chart, self.cursor
            if at.x >= chart.name_width:
                column = chart.columns.start + (at.x - chart.name_width) // chart.column_width
            if at.y >= len(self._heading):
                row = at.y - len(self._heading) + self.scroll_offset.y
            self.cursor = column, row
            self.action_move(0, 0)

    def render_line(self, y: int) -> Strip:
        (column, marked), cases = self.cursor, self._history.cases
        row = y - len(self._heading) + self.scroll_offset.y if y >= len(self._heading) else -1
        pieces = self._heading[y] if row < 0 else self._chart.case_row(cases[row]) if row < len(cases) else []
        content = Content.assemble(*((text, TONES[tone]) for text, tone in pieces))
        content = content.truncate(self.scrollable_content_region.width, pad=True)
        start = self._chart.name_width + (column - self._chart.columns.start) * self._chart.column_width
        end = start + min(3, self._chart.column_width)
        if row == marked:
            content = content.stylize_before("on $band").stylize("bold underline", start, end)
        elif len(pieces) > 1:
            content = content.stylize_before("on $band", start, end)
        return Strip(content.render_segments(self.visual_style))
