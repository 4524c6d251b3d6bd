"""CSV and TSV as people save them: any common separator, a title above the header, blank rows."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from flipwatch.core.errors import InputError
from flipwatch.core.limits import MAX_RESULT_BYTES
from flipwatch.core.parsing.files import Malformed, reading

SUFFIXES = (".csv", ".tsv", ".tab")
_SEPARATORS = ",;\t|"
_TOTAL = re.compile(
    r'"?(Totals?|TOTALS?|Grand [Tt]otal|Average|AVERAGE|Mean|MEAN|Overall|Pass [Rr]ate):?"?[,;\t|]'
)
_HEAD_ROWS = 50  # the header is looked for in this many rows that are not blank
_BATCH_ROWS = 500  # few enough to stay in the processor's cache

csv.field_size_limit(max(csv.field_size_limit(), MAX_RESULT_BYTES))  # the size of the file is limit enough


def _filled(row: list[str]) -> int:
    return sum(1 for cell in row if cell.strip())


def find_header(rows: list[list[str]], known: Callable[[str], bool]) -> tuple[int, int]:
    """Return the header's position among rows that are not blank, and how many known names it has."""
    filled = list(map(_filled, rows[:_HEAD_ROWS]))
    widths = Counter(filled)
    usual = max(widths, key=lambda width: (widths[width], width))
    first_full = next(at for at, width in enumerate(filled) if width >= usual)
    names = [len({cell.strip().lower() for cell in row if known(cell)}) for row in rows[:_HEAD_ROWS]]
    # Below the first full row, one familiar word is only a value.
    places = [at for at, count in enumerate(names) if at <= first_full or count > 1]
    best = max(places, key=lambda at: (names[at], at <= first_full, filled[at]))
    return best, names[best]


def check_header(cells: list[str], path: Path, place: str = "") -> list[str]:
    """Return the columns' names, which must differ."""
    names = [cell.strip() for cell in cells]
    for name, count in Counter(name.lower() for name in names if name).items():
        if count > 1:
            raise InputError(path, f"two columns are named {name!r}", place)
    return names


class Delimited:
    """A table's header and rows. `known` says which column names help to tell the header from a title."""

    def __init__(self, path: Path, known: Callable[[str], bool]) -> None:
        self.path = path
        with reading(path), path.open(encoding="utf-8-sig") as file:
            self._lines = file.readlines()
        guesses = [(*self._try_separator(separator, known), separator) for separator in _SEPARATORS]
        _, self._first_line, header, self.separator = max(guesses, key=lambda guess: guess[0])
        if not header:
            raise InputError(path, "is empty")
        if "\0" in "".join(header):
            raise InputError(path, "is not UTF-8 text; save it with the encoding UTF-8")
        self.header = check_header(header, path, f"line {self._first_line}")

    def _try_separator(
        self, separator: str, known: Callable[[str], bool]
    ) -> tuple[tuple[int, ...], int, list[str]]:
        """How well this separator fits, the line after the header, and the header."""
        reader = csv.reader(self._lines, delimiter=separator)
        head = list(islice(((row, reader.line_num) for row in reader if _filled(row)), _HEAD_ROWS))
        if not head:
            return (), 0, []
        best, familiar = find_header([row for row, _ in head], known)
        header, line = head[best]
        fitting = sum(len(row) == len(header) for row, _ in head[best:])
        return (familiar, len(header) > 1, fitting, len(header)), line, header

    def unfinished_row(self) -> list[str] | None:
        """The last line's cells, if the file stops before that line ends and it is a row by itself."""
        if self._lines[-1].endswith("\n") or len(self._lines) == self._first_line:
            return None
        quotes = sum(line.count('"') for line in self._lines[:-1]) if '"' in self._lines[-1] else 0
        if quotes % 2:
            return None
        cells = next(csv.reader(self._lines[-1:], delimiter=self.separator))
        return [] if self._lines[-1].count('"') % 2 and not self._lines[-1].endswith('"') else cells

    def drop_last_line(self) -> None:
        self._lines.pop()

    def drop_totals(self) -> list[str]:
        """Drop closing rows such as "Total", unless an earlier row starts alike. Returns their labels."""
        labels = []
        for at in range(len(self._lines) - 1, self._first_line, -1):
            if not self._lines[at].strip(f'{self.separator}" \n'):
                continue
            total = _TOTAL.match(self._lines[at])
            if not total or any(
                line.startswith(total[0]) for line in islice(self._lines, self._first_line, at)
            ):
                break
            labels.append(total[1])
            del self._lines[at:]
        return labels

    def batches(self) -> Iterator[tuple[int, list[tuple[str, ...]]]]:
        """The same rows as `rows()`, many at a time and as columns, each batch with the line before it."""
        reader = self._reader(islice(self._lines, self._first_line, None))
        while True:
            start = self._first_line + reader.line_num
            try:
                rows = list(islice(reader, _BATCH_ROWS))
            except csv.Error:
                rows = [row for _, row in self.rows(start)]  # raises, naming the line
            if not rows:
                return
            columns = list(zip(*rows, strict=True)) if set(map(len, rows)) == {len(self.header)} else []
            if not columns or not self._all_data(columns):
                end = self._first_line + reader.line_num
                columns = list(zip(*(row for _, row in self.rows(start, end)), strict=True))
            if columns:
                yield start, columns

    def _all_data(self, columns: list[tuple[str, ...]]) -> bool:
        """A quick proof that no row is blank or the header again."""
        pairs = zip(self.header, columns, strict=True)
        return any("" not in column and name not in column for name, column in pairs)

    def _reader(self, lines: Iterable[str]) -> Any:
        return csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)

    def rows(self, start: int | None = None, end: int | None = None) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not blank, as wide as the header, with its line number."""
        start = self._first_line if start is None else start
        reader = self._reader(self._lines[at] for at in range(start, end or len(self._lines)))
        line = start + 1
        try:
            for row in reader:
                if self._holds_data(row):
                    yield line, self._fit(row, line)
                line = start + reader.line_num + 1
        except csv.Error as error:
            cause = f"a quotation mark is misplaced or never closed ({error})"
            raise Malformed(self.path, cause, f"line {line}") from None

    def _holds_data(self, row: list[str]) -> bool:
        text = "".join(row).strip()
        # A pasted Markdown table has a rule under its header, and may end a code block.
        is_markup = text == "```" or (self.separator == "|" and "---" in text and not text.strip("-: "))
        return bool(text) and not is_markup and row != self.header

    def _fit(self, row: list[str], line: int) -> list[str]:
        width = len(self.header)
        if _filled(row[width:]):
            cause = (
                f"has {len(row)} cells and the header has {width}; quote a cell that holds {self.separator!r}"
            )
            raise InputError(self.path, cause, f"line {line}")
        return row[:width] + [""] * (width - len(row))
