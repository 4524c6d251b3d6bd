"""How one row of a trace folds and wraps. Only a window of its text is ever touched."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from rich.cells import cell_len, chop_cells

from flipwatch.core.explain.excerpts import Excerpt, changes, start_at_difference
from flipwatch.core.explain.rows import Passage, Relation, Row
from flipwatch.core.explain.words import Ranges

PART = 20_000  # characters of a long text that are unfolded at a time
_FOLDED_LINES = {Relation.SAME: 2, Relation.INCIDENTAL: 2, Relation.WORDING: 4, Relation.ACTION: 5}
_FOLDED_LINES_ALONE = 6


def wrap(text: str, width: int) -> Iterator[tuple[int, int]]:
    """The start and end of each line of printable text, broken between words where it can be."""
    line = re.compile(rf"([^\n]{{0,{width}}})(?:\n|\Z)|([^\n]{{{width // 2},{width}}}) |([^\n]{{{width}}})")
    at = 0
    while at < len(text) and (match := line.match(text, at)):
        shown = match[match.lastindex or 0]
        end, following = at + len(shown), match.end()
        if not shown.isascii() and cell_len(shown) > width:
            end = following = at + max(1, len(chop_cells(shown, width)[0]))
        yield at, end
        at = following


class Column:
    """One side of a row, wrapped."""

    def __init__(self, text: str, start: int, width: int, most_lines: int | None) -> None:
        # A folded window holds more than it shows, so that its words can be matched across the fold.
        self.excerpt = Excerpt.of(text, start, PART if most_lines is None else 2 * (most_lines + 1) * width)
        wrapped = wrap(self.excerpt.text, width)
        self.lines = list(wrapped if most_lines is None else islice(wrapped, most_lines + 2))
        self.hidden = self.excerpt.before + self.excerpt.after
        # A last line takes no more room than a note that it is hidden.
        if most_lines is not None and len(self.lines) > most_lines + bool(most_lines and not self.hidden):
            self.hidden += len(self.excerpt.text) - self.lines[most_lines][0]
            del self.lines[most_lines:]


class Block:
    """A row on screen: a title line, its text, and a last line about whatever is not shown."""

    def __init__(self, row: Row, sides: int, width: int, start: int | None = None) -> None:
        """`start` is where the unfolded part begins; None folds the row."""
        self.row, self.start = row, start
        self.passages: tuple[Passage | None, ...] = (row.left, row.right)[:sides]
        self.texts = [passage.text if passage else "" for passage in self.passages]
        most_lines = None
        if start is None:
            most_lines = _FOLDED_LINES[row.relation] if sides > 1 else _FOLDED_LINES_ALONE
            if any(passage and passage.is_reasoning for passage in self.passages):
                most_lines = 0
            start = start_at_difference(self.texts[0], self.texts[1], 2 * width) if row.compared else 0
        self.columns = [Column(text, start, width, most_lines) for text in self.texts]
        self.cut = any(column.hidden for column in self.columns)
        self.height = 1 + max(len(column.lines) for column in self.columns) + self.cut

    @property
    def size(self) -> int:
        return max(map(len, self.texts))

    @cached_property
    def changed(self) -> tuple[Ranges, ...]:
        """Worked out when the row is first drawn."""
        if self.row.compared:
            return changes(self.columns[0].excerpt, self.columns[1].excerpt)
        return tuple([] for _ in self.columns)

    def unfolded_start(self) -> int:
        """Unfolding keeps in view what the folded row showed."""
        shown = max(column.excerpt.before for column in self.columns)
        return shown if shown > PART // 2 else 0

    def rest(self, side: int) -> str:
        """The last line's words."""
        column = self.columns[side]
        if not column.hidden:
            return ""
        if self.start is None:
            return f"▸ {column.hidden:,} more characters"
        before, after = column.excerpt.before, column.excerpt.after
        sides = (f"← {before:,} before" if before else "", f"{after:,} after →" if after else "")
        return "  ".join(filter(None, sides))
