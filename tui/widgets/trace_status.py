"""The line under a trace: what the last key did, or the search box."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widget import Widget
from textual.widgets import Input, Static

from flipwatch.core.explain.search import MOST_HITS, Hit, find, pattern_for
from flipwatch.core.wording import one_line, out_of
from flipwatch.tui.widgets.trace_view import TraceView


class TraceStatus(Widget):
    """Shows one line of status, and searches the trace."""

    DEFAULT_CSS = """
    TraceStatus {
        height: 1;
        padding: 0 1;
        Static { color: $text-muted; text-wrap: nowrap; }
        Input { display: none; }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "close", "cancel")]

    def __init__(self, view: TraceView) -> None:
        super().__init__()
        self._view = view
        self._line = Static(markup=False)
        self._box = Input(placeholder="Find", compact=True)
        self._words = ""
        self._hits: list[Hit] = []
        self._hit = -1

    def compose(self) -> ComposeResult:
        yield self._line
        yield self._box

    def say(self, words: str) -> None:
        self._line.update(words, layout=False)

    def ask(self) -> None:
        self._box.display, self._line.display = True, False
        self.screen.set_focus(self._box)

    def action_close(self) -> None:
        self._box.display, self._line.display = False, True
        self.screen.set_focus(self._view)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self.action_close()
        self._words = event.value
        self.search()
        self.step(1)

    def search(self) -> None:
        """Find the words in the view's present rows, to go on from its cursor."""
        view = self._view
        view.sought = pattern_for(self._words) if self._words else None
        view.refresh()
        self._hits = find(view.rows, view.sought) if view.sought else []
        self._hit = sum(hit.row < view.cursor for hit in self._hits) - 1

    def step(self, direction: int) -> None:
        words = f"“{one_line(self._words, 30)}”"
        if not self._hits:
            self.say(f"{words} is not here" if self._words else "press / to search")
            return
        self._hit = (self._hit + direction) % len(self._hits)
        self._view.reveal(self._hits[self._hit])
        more = " or more" if len(self._hits) == MOST_HITS else ""
        self.say(f"{words}: match {out_of(self._hit + 1, len(self._hits))}{more} · n next · N previous")
