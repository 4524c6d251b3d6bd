"""A table's columns, packed a batch at a time so that a million rows stay small."""

import re
import zlib
from array import array
from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from math import nan
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from flipwatch.core.parsing.documents import as_text

_FORMULA = re.compile(r"'+[=+\-@\t\r]")
_AMOUNT = re.compile(r"[$€£]?([-+]?[0-9.,]*[0-9][.,]?(?:[eE][-+]?[0-9]+)?)([%$€£]?)")
_WRITTEN_WITH = {
    ".": re.compile(r"[-+]?([0-9]*|[1-9][0-9]{0,2}(,[0-9]{3})+)(\.[0-9]*)?([eE].*)?"),
    ",": re.compile(r"[-+]?([0-9]*|[1-9][0-9]{0,2}(\.[0-9]{3})+)(,[0-9]*)?([eE].*)?"),
}
_SURE_COMMA = re.compile(r",([0-9]{1,2}|[0-9]{4,})\b|\b0,[0-9]")  # cannot be a thousands separator
_PLAIN: dict[int, Any] = str.maketrans(
    {"−": "-", " ": None, "\xa0": None, "\u202f": None, "'": None, "’": None}
)
_PLAIN |= str.maketrans("０１２３４５６７８９．，％－", "0123456789.,%-")


def cell_text(cell: Any) -> str:
    """Without padding, and without the apostrophe that keeps a spreadsheet from running it as a formula."""
    text = as_text(cell).strip()
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def _all_alike(cells: Sequence[Any]) -> bool:
    return bool(cells) and cells[0] == cells[-1] and cells.count(cells[0]) == len(cells)


class Labels:
    """Text that repeats, such as case ids: each row holds a position in the list of distinct texts."""

    def __init__(self) -> None:
        self._index: defaultdict[Any, int] = defaultdict(count().__next__)
        self._codes = array("i")

    def add(self, cells: Sequence[Any]) -> None:
        if _all_alike(cells):
            self._codes += array("i", [self._index[cells[0]]]) * len(cells)
        else:
            self._codes.fromlist(list(map(self._index.__getitem__, cells)))

    def read(self) -> tuple[NDArray[np.int32], list[str]]:
        texts: dict[str, int] = {}
        merged = np.array([texts.setdefault(cell_text(cell), len(texts)) for cell in self._index], np.int32)
        return merged[np.array(self._codes, np.int32)], list(texts)


class Digests:
    """Long text of which only a checksum is kept."""

    def __init__(self) -> None:
        self._sums = array("I")

    def add(self, cells: Sequence[Any]) -> None:
        self._sums.fromlist([zlib.crc32(as_text(cell).encode()) for cell in cells])

    def read(self) -> NDArray[np.uint32]:
        return np.array(self._sums, np.uint32)


class Cells(NamedTuple):
    """A column in which each cell is a number, a word or empty."""

    numbers: NDArray[np.float64]  # NaN where the cell is empty or a word
    codes: NDArray[np.int32]  # a position in `words`, where 0 is ""
    words: list[str]


class Values:
    """Numbers, with words among them. A batch of plain numbers is converted at once, the rest at the end."""

    def __init__(self) -> None:
        self._numbers = array("d")
        self._put_off: list[slice] = []
        self._texts = Labels()
        self._mark = ""  # the decimal mark, once a batch has shown it

    def add(self, cells: Sequence[Any]) -> None:
        numbers = _floats(cells) if self._mark != "," else None
        if numbers is not None and not self._mark and (np.modf(numbers)[0] > 0).any():
            self._mark = "."
        if numbers is None and self._mark != ".":
            numbers = self._with_commas(cells)
        if numbers is None:
            self._put_off.append(slice(len(self._numbers), len(self._numbers) + len(cells)))
            self._numbers.frombytes(bytes(8 * len(cells)))
            self._texts.add(cells)
        else:
            self._numbers += numbers

    def _with_commas(self, cells: Sequence[Any]) -> "array[float] | None":
        try:
            text = "\0".join(cells)
        except TypeError:
            return None
        if "." in text or not (self._mark or ("," in text and _SURE_COMMA.search(text))):
            return None
        numbers = _floats(text.replace(",", ".").split("\0"))
        if numbers is None or len(numbers) != len(cells):
            return None
        self._mark = ","
        return numbers

    def read(self, lone_comma: str = "") -> Cells:
        """1,234 stays a word unless another cell, or else `lone_comma`, shows the decimal mark."""
        numbers, codes = np.array(self._numbers), np.zeros(len(self._numbers), np.int32)
        if not self._put_off:
            return Cells(numbers, codes, [""])
        put_off = np.zeros(len(numbers), bool)
        for batch in self._put_off:
            put_off[batch] = True
        positions, texts = self._texts.read()
        amounts = [_AMOUNT.fullmatch(text.translate(_PLAIN)) for text in texts]
        mark = self._mark or _decimal_mark([amount[1] for amount in amounts if amount], lone_comma)
        parsed = [_number(amount, mark) if amount else None for amount in amounts]
        words = {"": 0}
        word_of = [
            words.setdefault(text, len(words)) if number is None else 0
            for text, number in zip(texts, parsed, strict=True)
        ]
        numbers[put_off] = np.array(parsed, float)[positions]
        codes[put_off] = np.array(word_of, np.int32)[positions]
        return Cells(numbers, codes, list(words))


def _floats(cells: Sequence[Any]) -> "array[float] | None":
    try:
        if _all_alike(cells):
            return array("d", [nan if cells[0] in ("", None) else float(cells[0])]) * len(cells)
        try:
            return array("d", list(map(float, cells)))
        except (ValueError, TypeError):
            return array("d", [nan if cell == "" or cell is None else float(cell) for cell in cells])
    except (ValueError, OverflowError):
        return None


def _decimal_mark(amounts: list[str], lone_comma: str) -> str:
    for digits in amounts:
        fits = [mark for mark, shape in _WRITTEN_WITH.items() if shape.fullmatch(digits)]
        if len(fits) == 1:
            return fits[0]
    return lone_comma if any("," in digits for digits in amounts) else "."


def _number(amount: re.Match[str], mark: str) -> float | None:
    digits = amount[1]
    if not mark and "," in digits:
        return None
    if not _WRITTEN_WITH[mark or "."].fullmatch(digits):
        return None
    number = float(digits.replace(".", "").replace(",", ".") if mark == "," else digits.replace(",", ""))
    return number / 100 if amount[2] == "%" else number


Column = Labels | Values | Digests
