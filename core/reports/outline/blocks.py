"""What a readable report is made of. Strings here are raw: each format makes them safe in its own way."""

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

Tone = Decision | Literal["", "quiet"]
_Item = TypeVar("_Item")


class Paragraph(NamedTuple):
    text: str
    tone: Tone = ""


class Fact(NamedTuple):
    """Lines under one label."""

    label: str
    lines: list[str]
    tone: Tone = ""


class Facts(NamedTuple):
    facts: list[Fact]


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    labels: int = 1  # leading columns of text; the others hold figures


class Bar(NamedTuple):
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


Block = Paragraph | Facts | Table | Plot


class Section(NamedTuple):
    title: str
    blocks: list[Block]
    detail: bool = False  # may start folded


class Outline(NamedTuple):
    name: str
    decision: Decision
    status: str
    sections: list[Section]


def flat(text: str) -> str:
    """Any string of an outline, as one printable line."""
    return wording.one_line(text, _LINE_WIDTH)


def name(text: str) -> str:
    """A long name keeps both its ends, since test ids differ at the end."""
    half = _NAME_WIDTH // 2
    return text if len(text) <= _NAME_WIDTH else f"{text[: half - 1]}…{text[-half:]}"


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
) -> list[Block]:
    """A row for each of the first items; nothing where there are none."""
    rows = [[name(cell) for cell in row(item)] for item in items[:most]]
    return [Table([name(cell) for cell in header], rows, labels), *more(items, most, noun)] if rows else []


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
