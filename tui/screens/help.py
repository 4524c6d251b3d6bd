"""Help for the focused pane: what it shows, its words, and the keys that work in it."""

from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Grid, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen, Screen
from textual.widgets import Static

from flipwatch.tui.widgets.pane import HelpTopic

_UNUSED = ("page_left", "page_right", "scroll_left", "scroll_right")  # inherited; no pane scrolls that way


class HelpScreen(ModalScreen[None]):
    """A box over the view that it explains."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q,question_mark", "dismiss", "close")]

    def __init__(self, pane: HelpTopic | None, view: Screen[Any]) -> None:
        super().__init__(classes="dialog")
        self._pane = pane
        keys: dict[str, list[str]] = {}
        bindings = [active.binding for active in view.active_bindings.values()]
        for binding in sorted(bindings, key=lambda binding: not binding.tooltip):  # moving about comes last
            if (
                binding.action not in _UNUSED
                and not binding.system
                and (words := binding.tooltip or binding.description.capitalize())
            ):
                keys.setdefault(words, []).append(self.app.get_key_display(binding))
        self._keys = {" ".join(names): words for words, names in keys.items()}

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="box help") as box:
            box.border_title = f"Help: {self._pane.TITLE}" if self._pane else "Help"
            box.border_subtitle = "↑ ↓ scroll · esc closes"
            if self._pane:
                yield Static(Content(self._pane.HELP))
                yield from _section("Words", self._pane.WORDS)
            yield from _section("Keys", self._keys)

    def on_click(self) -> None:
        self.dismiss()


def _section(title: str, entries: dict[str, str]) -> ComposeResult:
    yield Static(title, classes="lead")
    with Grid():
        for term, meaning in entries.items():
            yield Static(Content(term), classes="term")
            yield Static(Content(meaning))
