"""Draws the reports' blocks and sections in a pane."""

from collections.abc import Iterable, Iterator

from flipwatch.core.explain.runs import TrialAt
from flipwatch.core.reports.layout import lay_out
from flipwatch.core.reports.outline.blocks import Block, CaseLink, Section, Tone, flat
from flipwatch.tui.snapshot import Snapshot
from flipwatch.tui.widgets.pane import OpenArms, OpenCase, OpenRequest
from flipwatch.tui.widgets.text_pane import BLANK, PaneLine, heading, line

_LISTED_CASES = 12  # for one statement; the grid's filters reach the rest
TONES: dict[Tone, str] = {
    "": "",
    "pass": "$pass",
    "blocked": "$fail",
    "undecided": "$fault",
    "quiet": "$muted",
    "label": "bold",
    "plot": "$primary",
}


def section_lines(
    sections: Iterable[Section], width: int, snapshot: Snapshot | None = None
) -> Iterator[PaneLine]:
    """Sections with no blocks are left out. With `snapshot`, the lines that name a case open it."""
    for number, section in enumerate(section for section in sections if section.blocks):
        if number:
            yield BLANK
        if section.title:
            yield heading(flat(section.title))
        yield from block_lines(section.blocks, width, snapshot)


def block_lines(blocks: Iterable[Block], width: int, snapshot: Snapshot | None = None) -> Iterator[PaneLine]:
    for pieces, link in lay_out(blocks, width, _LISTED_CASES):
        styled = [(text, TONES[tone]) for text, tone in pieces]
        if styled:  # padding at the end must not bring on an ellipsis
            styled[-1] = (styled[-1][0].rstrip(), styled[-1][1])
        yield line(*styled, opens=_open_request(snapshot, link) if link and snapshot else None)


def _open_request(snapshot: Snapshot, link: CaseLink) -> OpenRequest | None:
    if (case := snapshot.index.position.get(link.case)) is None:  # one that the suite no longer has
        return None
    arm = snapshot.arm_position(link.arm)
    if link.baseline:
        return OpenArms(case, snapshot.arm_position(link.baseline), arm)
    return OpenCase(TrialAt(arm, case, 1 + int(snapshot.grid[arm, case].argmax())))
