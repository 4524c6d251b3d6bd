"""A pane of text drawn from the summary, in which some lines open something."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import ClassVar, NamedTuple

from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.geometry import Region, clamp
from textual.message import Message
from textual.strip import Strip

from flipwatch.core.wording import one_line
from flipwatch.tui.snapshot import SummarySnapshot
from flipwatch.tui.widgets.names import fit
from flipwatch.tui.widgets.pane import OpenRequest, Pane

Text = str | Content | tuple[str, str]
_LONGEST_PARAGRAPH = 2000


class PaneLine(NamedTuple):
    """One line of a pane, and what Enter opens on it."""

    content: Content
    opens: OpenRequest | None = None


BLANK = PaneLine(Content())


def line(*parts: Text, opens: OpenRequest | None = None) -> PaneLine:
    """One line, cut at the pane's edge. Its text is never read as markup."""
    return PaneLine(Content.assemble(*parts), opens)


def paragraph(text: str, width: int, style: str = "", lead: Text = "") -> Iterator[PaneLine]:
    """Any text, made printable and wrapped. `lead` starts the first line and the rest hang under it."""
    first = Content.assemble(lead)
    wrapped = Content(one_line(text, _LONGEST_PARAGRAPH)).wrap(max(10, width - first.cell_length))
    for number, part in enumerate(wrapped):
        yield line(" " * first.cell_length if number else first, (part.plain.rstrip(), style))


def heading(text: str) -> PaneLine:
    return line((text, "bold $primary"))


def _cell(cell: Content, width: int) -> Content:
    if cell.cell_length <= width:
        return cell.truncate(width, pad=True)
    return Content.styled(fit(cell.plain, width), cell.spans[0].style if cell.spans else "")


def table(rows: list[list[Text]], widest: int = 32) -> list[Content]:
    """Rows in aligned columns; the first row is the heading."""
    cells = [[Content.assemble(cell) for cell in row] for row in rows]
    widths = [min(widest, max(cell.cell_length for cell in column)) for column in zip(*cells, strict=True)]
    gap = Content("  ")
    lines = [gap.join(map(_cell, row, widths)) for row in cells]
    return [lines[0].stylize_before("$muted"), *lines[1:]]


class TextPane(Pane):
    """A pane whose subclass yields lines from the summary in `draw`."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open", "open", tooltip="Open the marked entry"),
        Binding("up,k", "step(-1)", "up", show=False),
        Binding("down,j", "step(1)", "down", show=False),
    ]

    class Marked(Message):
        """Another entry is under the cursor."""

    def __init__(self, id: str) -> None:
        super().__init__(id=id)
        self.latest: SummarySnapshot | None = None
        self._lines = [line(("Working it out…", "$muted"))]
        self._marked: int | None = None
        self._followed: OpenRequest | None = None  # the entry that the cursor stays on as lines move
        self._holding = False

    def draw(self, latest: SummarySnapshot, width: int, height: int) -> Iterable[PaneLine]:
        raise NotImplementedError

    def show(self, latest: SummarySnapshot) -> None:
        self.latest = latest
        self._redraw()

    @property
    def marked(self) -> OpenRequest | None:
        return None if self._marked is None else self._lines[self._marked].opens

    def hold_place(self) -> None:
        """When the marked entry next moves away, stay here instead of following it."""
        self._holding = True

    def on_resize(self) -> None:
        self._redraw()

    def on_focus(self) -> None:
        self.refresh()

    def on_blur(self) -> None:
        self.refresh()

    def _redraw(self) -> None:
        width, height = self.scrollable_content_region.size
        if self.latest is None or not width:
            return
        before, place = self._lines, self._marked or 0
        self._lines = list(self.draw(self.latest, width, height))
        entries = [at for at, entry in enumerate(self._lines) if entry.opens]
        nearest = sorted(entries, key=lambda at: abs(at - place))
        same = (at for at in nearest if self._lines[at].opens == self._followed and not self._holding)
        self._mark(next(same, nearest[0] if nearest else None))
        self.set_length(len(self._lines))
        for y in range(height):
            at = y + self.scroll_offset.y
            old, new = (
                lines[at].content if at < len(lines) else BLANK.content for lines in (before, self._lines)
            )
            if not old.is_same(new):
                self.refresh(Region(0, y, self.size.width, 1))

    def render_line(self, y: int) -> Strip:
        at, width = y + self.scroll_offset.y, self.scrollable_content_region.width
        content = self._lines[at].content if at < len(self._lines) else BLANK.content
        content = content.truncate(width, ellipsis=True, pad=True)
        if at == self._marked and self.has_focus:
            content = content.stylize_before("bold on $band")
        return Strip(content.render_segments(self.visual_style))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "open" or self._marked is not None

    def _mark(self, at: int | None) -> None:
        if at != self._marked:
            appeared = at is None or self._marked is None
            self._marked = at
            self.refresh()
            if appeared:
                self.refresh_bindings()
        if self.marked != self._followed:
            self._followed, self._holding = self.marked, False
            self.post_message(self.Marked())

    def action_step(self, step: int) -> None:
        """Go to the next entry if that is at most a line out of sight; else scroll towards it."""
        top, height = self.scroll_offset.y, self.size.height
        sight = range(max(0, top - 1), min(len(self._lines), top + height + 1))[::step]
        ahead = (at for at in sight if self._lines[at].opens and (at - (self._marked or 0)) * step > 0)
        if (at := next(ahead, None)) is None:
            self.scroll_to(y=top + step, animate=False)
        else:
            self._mark(at)
            self.scroll_to(y=clamp(top, at - height + 1, at), animate=False)

    def action_open(self) -> None:
        if self.marked:
            self.post_message(replace(self.marked))  # a message can be posted only once

    def on_click(self, event: events.Click) -> None:
        if (at := event.get_content_offset(self)) is not None:
            y = at.y + self.scroll_offset.y
            if y < len(self._lines) and self._lines[y].opens:
                self._mark(y)
                self.action_open()
