"""The report for a terminal: plain, aligned, and within 100 columns."""

import sys
from collections.abc import Iterator
from shutil import get_terminal_size

from flipwatch.core.model.results import Source
from flipwatch.core.model.summary import Summary
from flipwatch.core.reports import outline
from flipwatch.core.reports.layout import cell_width, lay_out, wrapped
from flipwatch.core.reports.outline import decision
from flipwatch.core.reports.outline.blocks import Section, flat
from flipwatch.core.wording import printable

_ON_TERMINAL = bool(sys.stdout and sys.stdout.isatty())
WIDTH = min(max(get_terminal_size().columns, 72), 100) if _ON_TERMINAL else 100
_SCREEN_WIDTH, _SCREEN_LINES = 80, 22  # an 80 × 24 terminal, less the command and the next prompt
_INDENT = "  "


def render(source: Source, summary: Summary) -> str:
    lines = _opening_lines(outline.opening(source, summary), WIDTH)
    for section in outline.sections(source, summary):
        lines += ["", *section_lines(section)]
    return "\n".join(lines) + "\n"


def brief(source: Source, summary: Summary) -> str:
    """The start of the report, cut to fit one 80 × 24 screen, and the commands that show the rest."""
    opening, file = outline.opening(source, summary), outline.file_argument(source)
    top = _opening_lines(opening, _SCREEN_WIDTH)
    watch = f"flipwatch watch {file}"
    bottom = ["", f"Full report: flipwatch report {printable(file)}".rstrip()]
    if opening.command != watch:
        bottom.append(f"To explore:  {printable(watch)}".rstrip())
    room = _SCREEN_LINES - sum(max(1, -(-cell_width(line) // _SCREEN_WIDTH)) for line in top + bottom)
    blocks = decision.essentials(summary, outline.shown_arms(summary))
    middle = ["", *(line.plain for line in lay_out(blocks, _SCREEN_WIDTH))]
    if len(middle) > room:
        middle = [*middle[: room - 1], "…"] if room > 2 else []
    return "\n".join(top + middle + bottom) + "\n"


def _opening_lines(opening: outline.Opening, width: int) -> list[str]:
    """In a pipe each of the first three is one line, for `head -3`. A command is never broken."""
    command = printable(opening.command).replace("\n", " ")
    lines = [flat(opening.decision), flat(opening.evidence), f"{flat(opening.step)} {command}".rstrip()]
    if _ON_TERMINAL:
        step = (
            [lines[2]]
            if cell_width(lines[2]) <= width
            else [*wrapped(opening.step, width), _INDENT + command]
        )
        lines = [*wrapped(lines[0], width), *wrapped(lines[1], width), *filter(str.strip, step)]
    return [*lines, "", *wrapped(opening.status, width)]


def section_lines(section: Section) -> Iterator[str]:
    yield from wrapped(section.title, WIDTH)
    for line in lay_out(section.blocks, WIDTH - len(_INDENT)):
        yield (_INDENT + line.plain).rstrip()
