"""The report for a terminal: plain, aligned, and within 100 columns."""

import re
import sys
import textwrap
from collections.abc import Iterator
from shutil import get_terminal_size
from unicodedata import combining, east_asian_width

from flipwatch.core.model.results import Source
from flipwatch.core.model.summary import Summary
from flipwatch.core.reports.outline import describe
from flipwatch.core.reports.outline.blocks import Bar, Block, Facts, Paragraph, Plot, Section, Table, flat

_TERMINAL = get_terminal_size().columns if sys.stdout and sys.stdout.isatty() else 100
WIDTH = min(max(_TERMINAL, 72), 100)
_INDENT = _GAP = "  "
_ROOM = WIDTH - len(_INDENT)
_WIDEST_LABEL = 16  # a longer one takes a line of its own
_AXIS = 41
_UNBREAKABLE_SPACE = re.compile(r" (?=[=<×\[] ?[\d+−]|\(\d+/\d)|(?<=[=<×]) (?=\d)")


def render(source: Source, summary: Summary) -> str:
    outline = describe(summary)
    lines = [
        f"{_shortened(flat(outline.name), 80)}: {outline.decision.upper()}",
        *_wrapped(outline.status, WIDTH),
    ]
    for section in outline.sections:
        lines += ["", *section_lines(section)]
    return "\n".join(lines) + "\n"


def section_lines(section: Section) -> Iterator[str]:
    yield from _wrapped(section.title, WIDTH)
    for before, block in zip([None, *section.blocks], section.blocks, strict=False):
        if before and not isinstance(block, Paragraph):
            yield ""
        yield from ((_INDENT + line).rstrip() for line in _lines(block))


def _lines(block: Block) -> Iterator[str]:
    match block:
        case Paragraph():
            yield from _wrapped(block.text, _ROOM)
        case Facts():
            yield from _facts(block)
        case Table():
            yield from _table(block)
        case Plot():
            yield from _plot(block)


def _cells(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if combining(one) else 2 if east_asian_width(one) in "WF" else 1 for one in text)


def _wrapped(text: str, width: int) -> list[str]:
    text = _UNBREAKABLE_SPACE.sub("\N{NO-BREAK SPACE}", flat(text))
    for characters in range(width, width // 2 - 4, -4):  # wide characters take two cells
        lines = textwrap.wrap(text, characters, subsequent_indent=_INDENT, break_on_hyphens=False)
        if all(_cells(line) <= width for line in lines):
            break
    return [line.replace("\N{NO-BREAK SPACE}", " ") for line in lines]


def _padded(text: str, width: int, right: bool = False) -> str:
    room = " " * (width - _cells(text))
    return room + text if right else text + room


def _facts(block: Facts) -> Iterator[str]:
    labels = [flat(fact.label) for fact in block.facts]
    width = max(map(_cells, labels), default=0)
    beside = width <= _WIDEST_LABEL
    for label, fact in zip(labels, block.facts, strict=True):
        if not beside:
            yield from _wrapped(label, _ROOM)
        margin = _padded(label, width) + _GAP * bool(width) if beside else _INDENT
        for text in fact.lines:
            for line in _wrapped(text, _ROOM - _cells(margin)):
                yield margin + line
                margin = " " * _cells(margin)


def _shortened(text: str, width: int) -> str:
    keep = width // 2
    shown = text
    while _cells(shown) > width:
        shown = f"{text[: keep - 1]}…{text[-keep:]}"
        keep -= 1
    return shown


def _table(block: Table) -> Iterator[str]:
    """A table too wide for the page goes on below, with its labels again."""
    cells = [[flat(cell) for cell in row] for row in (block.header, *block.rows)]
    heads = [[_shortened(cell, _ROOM // (1 + block.labels)) for cell in row[: block.labels]] for row in cells]
    room = _ROOM - sum(max(map(_cells, column)) + len(_GAP) for column in zip(*heads, strict=True))
    rows = [
        head + [_shortened(cell, room) for cell in row[block.labels :]]
        for head, row in zip(heads, cells, strict=True)
    ]
    widths = [max(map(_cells, column)) for column in zip(*rows, strict=True)]
    parts: list[list[int]] = [[]]
    labels = list(range(block.labels))
    for column in range(block.labels, len(widths)):
        if parts[-1] and sum(widths[at] + len(_GAP) for at in labels + parts[-1]) + widths[column] > _ROOM:
            parts.append([])
        parts[-1].append(column)
    for part in parts:
        if part is not parts[0]:
            yield ""
        shown = [at for at in labels + part if widths[at]]
        for row in filter(any, rows):
            yield _GAP.join(_padded(row[at], widths[at], right=at in part) for at in shown)


def _plot(plot: Plot) -> Iterator[str]:
    groups = [_shortened(flat(bar.group), 28) for bar in plot.bars]
    names = [group * (group != above) for above, group in zip(["", *groups], groups, strict=False)]
    width = max(map(_cells, names))
    labels = [
        _padded(name, width and width + 2) + bar.label for name, bar in zip(names, plot.bars, strict=True)
    ]
    margin = max(map(_cells, labels)) + len(_GAP)
    room = _ROOM - margin - len(_GAP) - max(len(bar.text) for bar in plot.bars)
    cells = max(11, min(_AXIS, (room - 1) | 1))
    for label, bar in zip(labels, plot.bars, strict=True):
        yield _padded(label, margin) + _bar(plot, bar, cells) + _GAP + bar.text
    left, right = plot.ends
    middle = "0" if plot.zero and max(len(left), len(right)) < cells // 2 else " "
    yield " " * margin + left.ljust(cells // 2) + middle + right.rjust(cells // 2)


def _bar(plot: Plot, bar: Bar, cells: int) -> str:
    def cell(value: float) -> int:
        return round(plot.place(value) * (cells - 1))

    line = ["·"] * cells
    low, high = map(cell, bar.span)
    line[low : high + 1] = "─" * (high + 1 - low)
    if plot.zero:
        line[cell(0)] = "┼" if low < cell(0) < high else "│"
    line[low], line[high] = "├", "┤"
    line[cell(bar.value)] = "●"
    return "".join(line)
