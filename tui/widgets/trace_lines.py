"""One line of a trace, as styled text."""

import re
from collections.abc import Iterable

from textual.content import Content, Span

from flipwatch.core.explain.features import Feature, features_of
from flipwatch.core.explain.rows import Passage, Relation
from flipwatch.core.wording import one_line
from flipwatch.core.wording.glyphs import GLYPHS
from flipwatch.tui.glyphs import COLOURS
from flipwatch.tui.widgets.names import short
from flipwatch.tui.widgets.trace_layout import Block

INDENT = 2
GUTTER = 3
STAR = "★"
# Underlined and reversed, so that neither depends on colour.
_CHANGED = "underline $foreground on $accent 16%"
_FOUND = "bold reverse $fault"
_GUTTERS = {Relation.WORDING: (" ~ ", "$accent"), Relation.ACTION: (" ≠ ", "bold $fault")}
_RULE = (" │ ", "$pending")
_STEP_STYLES = {
    "system": "$text-muted",
    "user": "$unclear",
    "assistant": "$primary",
    "tool_call": "$fault",
    "tool_result": "$accent",
    "reasoning": "$text-muted",
    "unread": "$fail",
}
_DIFF_STYLES = {"+": "$pass", "-": "$fail", "@": "$text-muted"}


def is_starred(passage: Passage | None, stars: set[Feature]) -> bool:
    return bool(stars and passage and passage.step and not stars.isdisjoint(features_of(passage.step)))


def draw_line(
    block: Block, line: int, width: int, stars: set[Feature], sought: re.Pattern[str] | None
) -> Content:
    """`width` is one side's, its indent included."""
    sides = [
        _title(passage, width, stars) if line == 0 else _text(block, side, line - 1, sought)
        for side, passage in enumerate(block.passages)
    ]
    if line == 0 and sought:
        sides = [side.add_spans(list(_found(side.plain, sought, 0, len(side)))) for side in sides]
    gutter = _GUTTERS.get(block.row.relation, _RULE) if line == 0 else _RULE
    return Content.styled(*gutter).join(side.truncate(width, ellipsis=True, pad=True) for side in sides)


def _title(passage: Passage | None, width: int, stars: set[Feature]) -> Content:
    if passage is None:
        return Content.styled("no counterpart", "italic $pending")
    title = short(passage.title, width - 2)  # a verdict comes last, so the middle gives way
    if passage.outcome is not None:
        head = Content.styled(f"{GLYPHS[passage.outcome]} {title}", f"bold {COLOURS[passage.outcome]}")
    elif is_starred(passage, stars):
        head = Content.styled(f"{STAR} {title} ", "bold reverse $fault")
    else:
        head = Content.styled(
            title, f"bold {_STEP_STYLES[passage.step.kind] if passage.step else '$foreground'}"
        )
    aside = one_line(passage.aside)
    room = width - head.cell_length - len(aside)
    return Content.assemble(head, " " * room, (aside, "$text-muted")) if room > 1 else head


def _text(block: Block, side: int, line: int, sought: re.Pattern[str] | None) -> Content:
    column = block.columns[side]
    if line == len(column.lines):
        return Content.styled(" " * INDENT + block.rest(side), "italic $text-muted")
    if line > len(column.lines):
        return Content()
    start, end = column.lines[line]
    text = column.excerpt.text
    unchanged = len(block.columns) > 1 and not block.row.differs
    spans = [Span(0, end - start, "$text-muted")] if unchanged else []
    if (passage := block.passages[side]) and passage.is_diff:
        sign = text[text.rfind("\n", 0, start) + 1]
        spans = [Span(0, end - start, _DIFF_STYLES[sign])] if sign in _DIFF_STYLES else spans
    spans += _clipped(block.changed[side], start, end, _CHANGED)
    if sought:
        spans += _found(text, sought, start, end)
    margin = "… " if line == 0 and column.excerpt.before else " " * INDENT
    return Content.assemble((margin, "$text-muted"), Content(text[start:end], spans))


def _found(text: str, sought: re.Pattern[str], start: int, end: int) -> Iterable[Span]:
    reach = len(sought.pattern)  # a match may begin on the line above, or end on the one below
    matches = sought.finditer(text, max(0, start - reach), end + reach)
    return _clipped((match.span() for match in matches), start, end, _FOUND)


def _clipped(ranges: Iterable[tuple[int, int]], start: int, end: int, style: str) -> list[Span]:
    return [
        Span(max(a, start) - start, min(b, end) - start, style) for a, b in ranges if a < end and b > start
    ]
