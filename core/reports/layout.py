"""Lays the outline's blocks out as lines of a given width, for the text report and the screen."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from itertools import chain, repeat
from typing import NamedTuple
from unicodedata import combining, east_asian_width

from flipwatch.core.reports.outline.blocks import (
    Bar,
    Block,
    CaseLink,
    CaseList,
    Facts,
    Paragraph,
    Plot,
    Table,
    Tone,
    flat,
)

_INDENT = _GAP = "  "
_WIDEST_LABEL = 16  # a longer one takes a line of its own
_AXIS = 41
_UNBREAKABLE_SPACE = re.compile(r" (?=[=<×\[] ?[\d+−]|\(\d+/\d)|(?<=[=<×]) (?=\d)")


class TextLine(NamedTuple):
    """One printable line: its pieces with their tones, and the case that it is about, if any."""

    pieces: list[tuple[str, Tone]]
    link: CaseLink | None = None

    @property
    def plain(self) -> str:
        return "".join(text for text, _ in self.pieces).rstrip()


_BLANK = TextLine([])


def lay_out(blocks: Iterable[Block], width: int, listed_cases: int = 0) -> Iterator[TextLine]:
    """With `listed_cases`, up to that many cases of a `CaseList` get a line each."""
    before: Block | None = None
    for block in blocks:
        if before and not _follows_closely(before, block):
            yield _BLANK
        before = block
        match block:
            case CaseList() if listed_cases and block.cases:
                yield from _case_list(block, width, listed_cases)
            case Paragraph() | CaseList():
                yield from _paragraph(block.text, block.tone, width)
            case Facts():
                yield from _facts(block, width)
            case Table():
                yield from _table(block, width)
            case Plot():
                yield from _plot(block, width)


def _follows_closely(before: Block, block: Block) -> bool:
    """Whether `block` is a quiet note on what came before, or text that continues other text."""
    if not isinstance(block, Paragraph | CaseList):
        return False
    if isinstance(before, Paragraph | CaseList):
        return block.tone == "quiet" or before.tone != "quiet"
    return block.tone == "quiet" or isinstance(before, Facts)


def cell_width(text: str) -> int:
    """The columns that `text` takes in a terminal."""
    if text.isascii():
        return len(text)
    return sum(0 if combining(one) else 2 if east_asian_width(one) in "WF" else 1 for one in text)


def wrapped(text: str, width: int) -> list[str]:
    """`text` made printable and wrapped, with its later lines indented."""
    text = _UNBREAKABLE_SPACE.sub("\N{NO-BREAK SPACE}", flat(text))
    width = max(width, 12)
    for characters in range(width, width // 2 - 4, -4):  # wide characters take two cells
        lines = textwrap.wrap(text, max(characters, 4), subsequent_indent=_INDENT, break_on_hyphens=False)
        if all(cell_width(line) <= width for line in lines):
            break
    return [line.replace("\N{NO-BREAK SPACE}", " ") for line in lines]


def shortened_to(text: str, width: int) -> str:
    """`text` in at most `width` columns, with its middle cut."""
    width = max(width, 5)
    keep = width // 2
    shown = text
    while cell_width(shown) > width:
        shown = f"{text[: keep - 1]}…{text[-keep:]}"
        keep -= 1
    return shown


def padded(text: str, width: int, right: bool = False) -> str:
    room = " " * (width - cell_width(text))
    return room + text if right else text + room


def _paragraph(text: str, tone: Tone, width: int) -> Iterator[TextLine]:
    return (TextLine([(line, tone)]) for line in wrapped(text, width))


def _case_list(block: CaseList, width: int, most: int) -> Iterator[TextLine]:
    yield from _paragraph(block.lead + ("." if block.named else ":"), block.tone, width)
    for case in block.cases[:most]:
        pieces: list[tuple[str, Tone]] = [("  › ", "plot"), (shortened_to(flat(case), width - 4), "")]
        yield TextLine(pieces, CaseLink(case, block.arm, block.baseline))
    more = f"and {len(block.cases) - most:,} more." if len(block.cases) > most else ""
    for line in wrapped(f"{more} {block.owned_by}", width - 4):
        yield TextLine([(f"    {line}", "quiet")])


def _facts(block: Facts, width: int) -> Iterator[TextLine]:
    labels = [flat(fact.label) for fact in block.facts]
    widest = max(map(cell_width, labels), default=0)
    beside = widest <= _WIDEST_LABEL
    for label, fact in zip(labels, block.facts, strict=True):
        if not beside:
            yield from _paragraph(label, fact.tone or "label", width)
        margin = _INDENT if not beside else padded(label, widest) + _GAP if widest else ""
        for text in fact.lines:
            for line in wrapped(text, width - cell_width(margin)):
                yield TextLine([(margin, fact.tone or "label"), (line, "")])
                margin = " " * cell_width(margin)


def _table(block: Table, width: int) -> Iterator[TextLine]:
    """A table too wide for the page goes on below, with its labels again."""
    cells = [[flat(cell) for cell in row] for row in (block.header, *block.rows)]
    heads = [
        [shortened_to(cell, width // (1 + block.labels)) for cell in row[: block.labels]] for row in cells
    ]
    room = width - sum(max(map(cell_width, column)) + len(_GAP) for column in zip(*heads, strict=True))
    rows = [
        head + [shortened_to(cell, room) for cell in row[block.labels :]]
        for head, row in zip(heads, cells, strict=True)
    ]
    tones: list[list[Tone]] = [["quiet"] * len(block.header)]
    tones += [[getattr(cell, "tone", "") for cell in row] for row in block.rows]
    links: list[CaseLink | None] = [None, *block.links]
    widths = [max(map(cell_width, column)) for column in zip(*rows, strict=True)]
    parts: list[list[int]] = [[]]
    labels = list(range(block.labels))
    for column in range(block.labels, len(widths)):
        if parts[-1] and sum(widths[at] + len(_GAP) for at in labels + parts[-1]) + widths[column] > width:
            parts.append([])
        parts[-1].append(column)
    for part in parts:
        if part is not parts[0]:
            yield _BLANK
        shown = [at for at in labels + part if widths[at]]
        for row, tone, link in zip(rows, tones, chain(links, repeat(None)), strict=False):
            if any(row):
                yield TextLine(
                    [(padded(row[at], widths[at], at in part) + _GAP, tone[at]) for at in shown], link
                )


def _plot(plot: Plot, width: int) -> Iterator[TextLine]:
    groups = [shortened_to(flat(bar.group), min(28, width // 4)) for bar in plot.bars]
    names = ["" if group == above else group for above, group in zip(["", *groups], groups, strict=False)]
    indent = max(cell_width(name) + len(_GAP) if name else 0 for name in names)
    margin = max(len(bar.label) for bar in plot.bars) + len(_GAP)
    room = width - indent - margin - len(_GAP) - max(len(bar.text) for bar in plot.bars)
    cells = max(11, min(_AXIS, (room - 1) | 1))
    for name, bar in zip(names, plot.bars, strict=True):
        labels: list[tuple[str, Tone]] = [
            (padded(name, indent), "label"),
            (bar.label.ljust(margin), "quiet"),
        ]
        yield TextLine([*labels, *_bar(plot, bar, cells), (_GAP + bar.text, "")])
    left, right = plot.ends
    middle = "0" if plot.zero and max(len(left), len(right)) < cells // 2 else " "
    yield TextLine(
        [(" " * (indent + margin) + left.ljust(cells // 2) + middle + right.rjust(cells // 2), "quiet")]
    )


def _bar(plot: Plot, bar: Bar, cells: int) -> list[tuple[str, Tone]]:
    def cell(value: float) -> int:
        return round(plot.place(value) * (cells - 1))

    line = ["·"] * cells
    low, high = map(cell, bar.span)
    line[low : high + 1] = "─" * (high + 1 - low)
    if plot.zero:
        line[cell(0)] = "┼" if low < cell(0) < high else "│"
    line[low], line[high] = "├", "┤"
    line[cell(bar.value)] = "●"
    drawn = "".join(line)
    return [(drawn[:low], "quiet"), (drawn[low : high + 1], "plot"), (drawn[high + 1 :], "quiet")]
