"""A dialog in a box: a choice, perhaps with a number or a note."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import HorizontalGroup, VerticalGroup, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Button, Input, Static

from flipwatch.core.wording import printable

_MOST_RUNS = 10_000


class Dialog(NamedTuple):
    """What a dialog says and asks."""

    title: str
    words: str
    choices: dict[str, str]  # the answer → its button; the first is the default
    number: int | None = None  # asks for a number, starting from this
    note: bool = False
    code: Sequence[str] = ()  # what a yes would execute


class DialogChoice(NamedTuple):
    """The button that was chosen, and what was typed."""

    choice: str
    number: int
    note: str


class DialogScreen(ModalScreen[DialogChoice | None]):
    """Shows a `Dialog`. Its result is None when the user cancels."""

    AUTO_FOCUS = "Input, Button"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss", "cancel"),
        Binding("left", "app.focus_previous", show=False),
        Binding("right", "app.focus_next", show=False),
    ]

    def __init__(self, dialog: Dialog) -> None:
        super().__init__(classes="dialog")
        self._dialog = dialog

    def compose(self) -> ComposeResult:
        dialog = self._dialog
        with VerticalGroup(classes="box") as box:
            box.border_title = Content(dialog.title)
            box.border_subtitle = "enter chooses · esc cancels"
            yield Static(Content(dialog.words))
            if dialog.number is not None:
                yield Input(str(dialog.number), restrict=r"[0-9]*", max_length=9, compact=True)
            elif dialog.note:
                yield Input(placeholder="Why? (optional)", compact=True)
            if dialog.code:
                yield Static(f"What it runs or contacts ({len(dialog.code):,}):", classes="lead")
                with VerticalScroll(classes="code"):
                    yield Static(Content("\n".join(f"› {printable(entry)}" for entry in dialog.code)))
            with HorizontalGroup(classes="choices"):
                for choice, label in dialog.choices.items():
                    yield Button(label, name=choice, compact=True)
                yield Button("Cancel", compact=True)

    def on_input_submitted(self) -> None:
        self._answer(next(iter(self._dialog.choices)))

    def on_button_pressed(self, event: Button.Pressed) -> None:
        if event.button.name:
            self._answer(event.button.name)
        else:
            self.dismiss(None)

    def _answer(self, choice: str) -> None:
        typed = "".join(field.value for field in self.query(Input))
        if self._dialog.number is None:
            self.dismiss(DialogChoice(choice, 0, typed.strip()))
        elif 1 <= int(typed or 0) <= _MOST_RUNS:
            self.dismiss(DialogChoice(choice, int(typed), ""))
        else:
            self.notify(f"Give a number from 1 to {_MOST_RUNS:,}.", severity="warning")
