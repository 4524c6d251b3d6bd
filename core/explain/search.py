"""Finding words in the rows of a trace, folded or not."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from flipwatch.core.explain.rows import Row

MOST_HITS = 1000


class Hit(NamedTuple):
    """One match of a search."""

    row: int
    side: int
    position: int | None  # in the text; None for the title


def pattern_for(words: str) -> re.Pattern[str]:
    return re.compile(re.escape(words), re.IGNORECASE)


def find(rows: Sequence[Row], sought: re.Pattern[str]) -> list[Hit]:
    """The first `MOST_HITS` places, top to bottom. What both sides share is found once."""
    return list(islice(_hits(rows, sought), MOST_HITS))


def _hits(rows: Sequence[Row], sought: re.Pattern[str]) -> Iterator[Hit]:
    for at, (left, right, _) in enumerate(rows):
        if any(side and sought.search(side.title) for side in (left, right)):
            yield Hit(at, 0, None)
        for side, passage in enumerate((left, right)):
            if passage and not (side and left and left.text == passage.text):
                yield from (Hit(at, side, match.start()) for match in sought.finditer(passage.text))
