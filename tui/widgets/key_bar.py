"""The keys that work just now. Where they do not all fit, help and the way out stay."""

from textual import events
from textual.binding import Binding
from textual.content import Content
from textual.widget import Widget

# On a narrow screen these go first.
_LEAST_NEEDED = ("ctrl+p", "r", "o", "slash", "s", "equals_sign", "x", "m", "f", "c", "enter", "plus")
_PALETTE = Binding("ctrl+p", "command_palette", "commands")


class KeyBar(Widget):
    """The bottom line of a screen. A click presses the key."""

    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__()
        self._ends: dict[str, int] = {}

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.refresh())

    def render(self) -> Content:
        first_keys: dict[str, Binding] = {}
        for active in self.screen.active_bindings.values():
            if active.binding.show:
                first_keys.setdefault(active.binding.action, active.binding)
        bindings = list(first_keys.values())
        bindings[-1:-1] = [_PALETTE]
        labels = {binding.key: self._label(binding) for binding in bindings}
        for key in _LEAST_NEEDED:
            if sum(label.cell_length for label in labels.values()) > self.size.width:
                labels.pop(key, None)
        bar, self._ends = Content(), {}
        for key, label in labels.items():
            bar += label
            self._ends[key] = bar.cell_length
        return bar

    def _label(self, binding: Binding) -> Content:
        key = self.app.get_key_display(binding)
        return Content.assemble((f" {key}", "bold $primary"), f" {binding.description} ")

    def on_click(self, event: events.Click) -> None:
        if key := next((key for key, end in self._ends.items() if event.x < end), None):
            self.app.simulate_key(key)
