"""Names cut to size. They tend to differ at their end, so the middle is cut."""

from rich.cells import cell_len, set_cell_size

from flipwatch.core.wording import one_line

_LONGEST = 2000


def fit(text: str, width: int) -> str:
    """Exactly `width` cells of printable text."""
    if cell_len(text) <= width or width < 4:
        return set_cell_size(text, max(0, width))
    tail = set_cell_size(text[::-1], width // 2)[::-1].lstrip()
    return set_cell_size(text, width - cell_len(tail) - 1) + "…" + tail


def short(name: str, width: int) -> str:
    """Any name, made printable, in at most `width` cells."""
    return fit(one_line(name, _LONGEST), width).rstrip()
