"""The blocks that reports and panes are made of. Their strings are raw: each format escapes them itself."""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple, TypeVar

from flipwatch.core import wording
from flipwatch.core.model.comparison import Decision
from flipwatch.core.model.records import Interval
from flipwatch.core.model.summary import ArmSummary

MOST_ARMS = 12  # shown in detail
FEW_ARMS = 4  # more than this are listed down the page, in brief
MOST_ROWS = 20
MOST_NAMES = 8
_NAME_WIDTH = 60
_LINE_WIDTH = 1200

Tone = Decision | Literal["", "quiet", "label", "plot"]
_Item = TypeVar("_Item")


class Toned(str):
    """A table cell with a tone, which formats that have colour show."""

    tone: Tone

    def __new__(cls, text: str, tone: Tone) -> "Toned":
        cell = super().__new__(cls, text)
        cell.tone = tone
        return cell


class CaseLink(NamedTuple):
    """A case that the screen can open: in one arm, or beside a baseline's."""

    case: str
    arm: str
    baseline: str = ""


class Paragraph(NamedTuple):
    """Text that is wrapped to fit."""

    text: str
    tone: Tone = ""


class CaseList(NamedTuple):
    """A statement about some cases of one arm. A report names the first few; the screen lists them."""

    lead: str
    cases: Sequence[str]
    arm: str
    baseline: str = ""
    tone: Tone = ""
    owners: Sequence[str] = ()
    named: bool = False  # `lead` names the first few already

    @property
    def text(self) -> str:
        cases = f": {names(self.cases)}" if self.cases and not self.named else ""
        return f"{self.lead}{cases}. {self.owned_by}".rstrip()

    @property
    def owned_by(self) -> str:
        return (
            f"{'Owner' if len(self.owners) == 1 else 'Owners'}: {names(self.owners)}." if self.owners else ""
        )


class Fact(NamedTuple):
    """Lines under one label."""

    label: str
    lines: list[str]
    tone: Tone = ""


class Facts(NamedTuple):
    """Facts with their labels in one column."""

    facts: list[Fact]


class Table(NamedTuple):
    """Rows of cells under a header."""

    header: list[str]
    rows: list[list[str]]
    labels: int = 1  # leading columns of text; the others hold figures
    links: Sequence[CaseLink] = ()  # one for each row, where rows are cases


class Bar(NamedTuple):
    """One estimate of a plot, with its interval."""

    group: str
    label: str
    value: float
    span: Interval
    text: str


class Plot(NamedTuple):
    """Intervals on one axis."""

    bars: list[Bar]
    axis: Interval
    ends: tuple[str, str]
    zero: bool = False  # marked, for differences

    def place(self, value: float) -> float:
        """From 0 at the left end of the axis to 1 at the right."""
        low, high = self.axis
        return min(1.0, max(0.0, (value - low) / (high - low))) if high > low else 0.5


Block = Paragraph | CaseList | Facts | Table | Plot


class Section(NamedTuple):
    """Blocks under a title."""

    title: str
    blocks: list[Block]
    detail: bool = False  # may start folded


def flat(text: str) -> str:
    """Any string of an outline, as one printable line."""
    return wording.one_line(text, _LINE_WIDTH)


def name(text: str) -> str:
    return wording.shortened(text, _NAME_WIDTH)


def names(texts: Sequence[str], total: int | None = None) -> str:
    return wording.listed([name(text) for text in texts[:MOST_NAMES]], total=total or len(texts))


def facts(label: str, *lines: str, tone: Tone = "") -> list[Fact]:
    """One fact from the lines that are not empty; none if all are."""
    return [Fact(name(label), list(filter(None, lines)), tone)] if any(lines) else []


def more(items: Sequence[object], shown: int, noun: str) -> list[Block]:
    left = len(items) - shown
    return [Paragraph(f"and {left:,} more {noun}; the JSON report has them", "quiet")] if left > 0 else []


def table(
    header: list[str],
    items: Sequence[_Item],
    row: Callable[[_Item], list[str]],
    noun: str,
    labels: int = 1,
    most: int = MOST_ROWS,
    link: Callable[[_Item], CaseLink] | None = None,
) -> list[Block]:
    """A row for each of the first items; nothing where there are none."""
    if not items:
        return []
    rows = [[name(cell) for cell in row(item)] for item in items[:most]]
    links = list(map(link, items[:most])) if link else []
    return [Table([name(cell) for cell in header], rows, labels, links), *more(items, most, noun)]


def by_arm(
    arms: Sequence[ArmSummary], rows: Iterable[tuple[str, Callable[[ArmSummary], str]]]
) -> list[Block]:
    """A column for each arm, or a row if they are many. A figure that no arm has is left out."""
    filled = [[label, *cells] for label, cell in rows if any(cells := [cell(arm) for arm in arms])]
    if not filled:
        return []
    grid = [
        ["", *(arm.name for arm in arms)],
        *([cell or wording.NO_FIGURE for cell in row] for row in filled),
    ]
    header, *body = map(list, zip(*grid, strict=True)) if len(arms) > FEW_ARMS else grid
    return table(header, body, list, "rows", most=len(body))
