"""Text from cases and models, made safe to show."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

# Controls but the newline, line separators, direction overrides, lone surrogates, and what XML forbids.
_UNSAFE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_CONTROL_PICTURES = 0x2400


def printable(text: str) -> str:
    """`text` with its newlines kept, tabs as spaces, and every other control shown instead of obeyed."""
    return _UNSAFE.sub(_visible, text.replace("\r\n", "\n").replace("\t", "    "))


def _visible(match: re.Match[str]) -> str:
    code = ord(match[0])
    return chr(_CONTROL_PICTURES + code) if code < ord(" ") else ascii(match[0])[1:-1]


def one_line(text: str, width: int = 200) -> str:
    """`text` as one printable line of at most `width` characters."""
    if len(text) <= width and text.isprintable():
        return " ".join(text.split())
    words = text.split(maxsplit=width)[:width]
    line = printable(" ".join(word[: width + 1] for word in words))
    return line if len(line) <= width else line[: width - 1] + "…"


def shortened(name: str, width: int) -> str:
    """A long name keeps both its ends, since test ids differ at the end."""
    half = width // 2
    return name if len(name) <= width else f"{name[: half - 1]}…{name[-half:]}"


def listed(names: Sequence[str], most: int = 8, total: int | None = None) -> str:
    """As in "a, b, c and 5 more". Give `total` where `names` is itself only the start of the list."""
    shown = names[:most]
    more = (len(names) if total is None else total) - len(shown)
    return ", ".join(shown) + (f" and {more:,} more" if more > 0 else "")


def shell_path(path: Path) -> str:
    """A path as one word of a command, relative to the current folder if it lies inside that."""
    short = str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    return shlex.quote(f"./{short}" if short.startswith("-") else short)
