"""The two lists of the fork screen: a trial's calls with the chance of a pass, and one call's details."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import OptionList
from textual.widgets.option_list import Option

from flipwatch.core.explain.fork_findings import CallDetails, ForkFindings, Point
from flipwatch.core.model.forks import Fork
from flipwatch.core.model.records import Outcome
from flipwatch.core.wording import counted, percent
from flipwatch.core.wording.glyphs import GLYPHS
from flipwatch.tui.glyphs import COLOURS
from flipwatch.tui.widgets.pane import HelpTopic

_BAR = 10  # cells


class _ForkList(OptionList, HelpTopic):
    """A list in a border, which `?` can explain."""

    DEFAULT_CSS = """
    _ForkList {
        max-height: 100%;
        padding: 0 0 0 1;
        background: $background;
        border: round $pending;
        border-title-color: $foreground;
        border-title-style: bold;
        border-subtitle-color: $muted;
        scrollbar-size-vertical: 1;
        & > .option-list--option-highlighted { color: $foreground; background: $surface; text-style: none; }
        & > .option-list--option-disabled { color: $foreground; }
        &:focus {
            border: heavy $primary;
            background-tint: transparent;
            & > .option-list--option-highlighted { color: $foreground; background: $band; text-style: bold; }
        }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("j", "cursor_down", "down", show=False),
        Binding("k", "cursor_up", "up", show=False),
    ]
    WORDS: ClassVar = {
        "call": "One request to the model, and its response.",
        "fork": "The trial run again, with its first responses replayed and the rest live.",
        "chance": "That a fork from just before this call passes, as the search now estimates it.",
        "3/8": "Of 8 forks from just before this call, 3 passed.",
        "→": "The deciding call: once it is replayed, the chance falls.",
    }


class CallList(_ForkList):
    """One line for each place to fork."""

    DEFAULT_CSS = "CallList { text-wrap: nowrap; text-overflow: ellipsis; }"
    TITLE = "Calls"
    HELP = "The failing trial's calls. Each bar is the chance of a pass if the trial goes on live from there."

    def show(self, points: Sequence[Point], deciding_call: int | None) -> None:
        lines = [_call_line(point, point.replayed + 1 == deciding_call) for point in points]
        if not self.option_count:
            self.add_options(lines)
            self.highlighted = 0
        for index, line in enumerate(lines):
            old = self.get_option_at_index(index).prompt
            if not (isinstance(old, Content) and old.is_same(line)):
                self.replace_option_prompt_at_index(index, line)


class CallDetailsList(_ForkList):
    """What the model saw and did at one call, and the forks from just before it. Each of those opens."""

    TITLE = "One call"
    HELP = "What the model saw and did at the marked call, and what it did in forks from just before it."
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "select", "open", tooltip="Open this fork beside the trial")
    ]

    def show(self, findings: ForkFindings, replayed: int, details: CallDetails | None) -> None:
        """`details` is None for the full replay."""
        title = f"Call {replayed + 1}" if details else "The full replay"
        marked = self.highlighted if title == self.border_title else None
        self.border_title = title
        self.set_options(list(_detail_options(findings, replayed, details)))
        if marked is not None and marked < self.option_count:
            self.highlighted = marked


class ForkOption(Option):
    """A line that opens a fork."""

    def __init__(self, prompt: Content, fork: Fork) -> None:
        super().__init__(prompt)
        self.fork = fork


def _call_line(point: Point, decides: bool) -> Content:
    filled = round((point.chance or 0) * _BAR)
    tally = f"{point.tally.passed}/{point.tally.forks}" if point.tally.forks else ""
    return Content.assemble(
        (f"{'→' if decides else ' '}{point.call:>3} ", "bold $fault" if decides else "$muted"),
        ("━" * filled, "$pass"),
        ("·" * (_BAR - filled), "$pending"),
        f" {'' if point.chance is None else percent(point.chance):>4}",
        (f" {tally:>6}  ", "$muted"),
        (point.action, "bold $fault" if decides else ""),
    )


def _detail_options(findings: ForkFindings, replayed: int, details: CallDetails | None) -> Iterator[Option]:
    if details:
        for message in details.saw:
            yield Option(Content.assemble(("saw  ", "bold $accent"), message), disabled=True)
        yield Option(Content.assemble(("did  ", "bold $fault"), details.did), disabled=True)
    if details and details.instead:
        yield _heading(findings.instead_title)
        for action, forks in details.instead:
            yield ForkOption(Content.assemble((f"{len(forks):>2} × ", "bold $pass"), action), forks[0])
    forks = [fork for fork in findings.forks if fork.replayed == replayed]
    yield _heading(f"{counted(len(forks), 'fork')} from here" if forks else "No fork from here")
    for fork in forks:
        outcome = Outcome.ERROR if fork.passed is None else Outcome.PASS if fork.passed else Outcome.SEV3
        notes = ["strayed" if fork.strayed else "", "changed code" if fork.changes else ""]
        words = "".join(f" · {note}" for note in notes if note)
        glyph = f" {GLYPHS[outcome]} ", COLOURS[outcome]
        yield ForkOption(Content.assemble(glyph, f"fork {fork.number}", (words, "$muted")), fork)


def _heading(text: str) -> Option:
    return Option(Content.styled(text, "bold $primary"), disabled=True)
