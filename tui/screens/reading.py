"""A view that is read rather than watched: one pane or two, side by side where there is room."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container

from flipwatch.tui.screens.base import BACK, HELP, BaseScreen
from flipwatch.tui.snapshot import SummarySnapshot
from flipwatch.tui.widgets.key_bar import KeyBar
from flipwatch.tui.widgets.text_pane import TextPane


class ReadingScreen(BaseScreen):
    """One or two text panes, with a key back to the overview."""

    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (120, "-wide")]
    BINDINGS: ClassVar[list[BindingType]] = [Binding("tab", "next_pane", "next pane"), HELP, BACK]

    def __init__(self, latest: SummarySnapshot | None, *panes: TextPane, stacked: bool = False) -> None:
        super().__init__(latest)
        self._panes = Container(*panes, classes="panes stacked" if stacked else "panes beside")

    def compose(self) -> ComposeResult:
        yield self._panes
        yield KeyBar()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "next_pane" or len(self._panes.children) > 1

    def action_next_pane(self) -> None:
        self.focus_next()
