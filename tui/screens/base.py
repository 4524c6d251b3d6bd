"""What every full-screen view shares: the latest summary for its panes, help, and commands."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, ClassVar

from textual.app import App
from textual.binding import Binding, BindingType
from textual.screen import Screen

from flipwatch.core.errors import FlipwatchError
from flipwatch.core.wording import printable
from flipwatch.tui.snapshot import SummarySnapshot
from flipwatch.tui.widgets.pane import HelpTopic
from flipwatch.tui.widgets.text_pane import TextPane

Command = tuple[str, str, Callable[[], object]]
HELP = Binding("question_mark", "help", "help", tooltip="Explain this pane, its words and its keys")
BACK = Binding("escape,q", "app.pop_screen", "back", tooltip="Return to the overview")


def show_error(app: App[Any], error: FlipwatchError) -> None:
    app.notify(printable(str(error)), severity="error", timeout=20, markup=False)


class BaseScreen(Screen[None]):
    """A full-screen view, whose text panes are given each new summary."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("tab", "app.focus_next", "next pane", show=False),
        Binding("shift+tab", "app.focus_previous", "previous pane", show=False),
        Binding("ctrl+c", "app.quit", "quit", show=False),
    ]

    def __init__(self, latest: SummarySnapshot | None = None) -> None:
        super().__init__()
        self.latest = latest

    def on_screen_resume(self) -> None:
        if self.latest:
            self.show(self.latest)

    def show(self, latest: SummarySnapshot) -> None:
        """A covered view only keeps them, and draws when it is uncovered."""
        self.latest = latest
        if self.is_current:
            for pane in self.query(TextPane):
                pane.show(latest)

    def commands(self) -> Iterator[Command]:
        """Each key that works just now and says what it does."""
        by_action = {active.binding.action: active for active in reversed(self.active_bindings.values())}
        for node, binding, _, _ in by_action.values():
            if binding.tooltip and not binding.system and node is not self.app:
                words = f"{binding.tooltip} ({self.app.get_key_display(binding)})"
                yield (
                    binding.description.capitalize(),
                    words,
                    partial(self.app.run_action, binding.action, node),
                )

    def action_help(self) -> None:
        from flipwatch.tui.screens.help import HelpScreen

        self.app.push_screen(HelpScreen(self.focused if isinstance(self.focused, HelpTopic) else None, self))
