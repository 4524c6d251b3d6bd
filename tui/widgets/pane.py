"""What every pane shares: a title, help, and a way to ask for a trial to be opened."""

from dataclasses import dataclass
from typing import ClassVar

from textual.content import Content
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView

from flipwatch.core.explain.runs import TrialAt


@dataclass
class OpenTrial(Message):
    """One trial's trace."""

    trial: TrialAt


@dataclass
class OpenCase(Message):
    """A flipping case opens as a pass beside a fail; any other as this trial."""

    trial: TrialAt


@dataclass
class OpenArms(Message):
    """One case in two arms, side by side."""

    case: int
    baseline: int
    candidate: int


OpenRequest = OpenTrial | OpenCase | OpenArms


class HelpTopic(ScrollView):
    """A widget that `?` can explain."""

    TITLE: ClassVar[str] = ""
    HELP: ClassVar[str] = ""
    WORDS: ClassVar[dict[str, str]] = {}  # the terms that it uses, explained


class Pane(HelpTopic, can_focus=True):
    """A bordered, scrolling widget with a title."""

    ALLOW_SELECT = False

    _labels = ("", "")

    def on_mount(self) -> None:
        self.set_labels(self.TITLE)

    def set_length(self, lines: int) -> None:
        width, height = self.scrollable_content_region.size
        self.virtual_size = Size(width, lines)
        self.show_vertical_scrollbar = (
            lines > height
        )  # Textual keeps it when the lines shrink to an exact fit

    def set_labels(self, title: str, subtitle: str = "") -> None:
        """Setting a border's text repaints the whole pane, so only a change is passed on."""
        if title != self._labels[0]:
            self.border_title = Content(title)
        if subtitle != self._labels[1]:
            self.border_subtitle = Content(subtitle) if subtitle else None
        self._labels = (title, subtitle)
