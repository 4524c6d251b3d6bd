"""A large table from CSV, JSON or JSONL: the wanted columns packed, and any one row on demand."""

import codecs
import zlib
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import msgspec

from flipwatch.core.errors import InputError
from flipwatch.core.limits import MAX_CELLS, MIB
from flipwatch.core.parsing.columns import Column, Labels
from flipwatch.core.parsing.delimited import Delimited
from flipwatch.core.parsing.documents import as_text, parse_json
from flipwatch.core.parsing.files import reading

Wanted = Callable[[str], type[Column] | None]  # from a column's name, how to keep it
_BATCH_ROWS = 1000
_FLAT_LEVELS = 3


class ColumnTable(ABC):
    """A table of which the wanted columns are kept in memory, and whose rows are read again on demand."""

    lone_comma = ""  # the decimal mark to assume for 1,234; "" if it could be either

    def __init__(self, path: Path, wanted: Wanted) -> None:
        self.path = path
        self.size = 0
        self.names: dict[str, None] = {}  # every column, in order
        self.columns: dict[str, Column] = {}
        self.cut_short = False  # a half-written last line was left out
        self.totals: list[str] = []  # closing rows that were left out
        self._wanted = wanted

    @abstractmethod
    def row(self, at: int) -> dict[str, Any]: ...

    @abstractmethod
    def place(self, at: int) -> str: ...

    def sample(self) -> list[dict[str, Any]]:
        """Some rows from all over the table, for messages."""
        return [
            self.row(at)
            for at in sorted({*range(min(self.size, 30)), *range(0, self.size, self.size // 70 + 1)})
        ]

    def _declare(self, name: str) -> None:
        self.names[name] = None
        if kind := self._wanted(name) or (Labels if len(self.names) == 1 else None):  # it may name the rows
            self.columns[name] = kind()
            self.columns[name].add([None] * self.size)

    def _add(self, size: int, batch: Mapping[str, Sequence[Any]]) -> None:
        for name, column in self.columns.items():
            column.add(batch[name])
        self.size += size
        self._check_size()

    def _check_size(self) -> None:
        if self.size * len(self.columns) > 4 * MAX_CELLS:
            raise InputError(self.path, f"has more than the limit of {4 * MAX_CELLS:,} cells")


class DelimitedTable(ColumnTable):
    """A CSV or TSV file."""

    def __init__(self, path: Path, wanted: Wanted, is_cut: Callable[[str, str], bool]) -> None:
        """`is_cut` says whether a cell, in the named column, is only the start of a word."""
        super().__init__(path, wanted)
        self._file = file = Delimited(
            path, lambda name: bool(wanted(name.strip())) and not name.strip().isdigit()
        )
        self.lone_comma = "," if file.separator == ";" else ""
        self._names = [name or f"column {at}" for at, name in enumerate(file.header, 1)]
        for name in self._names:
            self._declare(name)
        last = file.unfinished_row()
        if last is not None and (len(last) < len(self._names) or is_cut(self._names[-1], last[-1])):
            file.drop_last_line()
            self.cut_short = True
        self.totals = file.drop_totals()
        self._starts: list[tuple[int, int]] = []  # each batch's first row, and the line before it
        for line, columns in file.batches():
            self._starts.append((self.size, line))
            self._add(len(columns[0]), dict(zip(self._names, columns, strict=True)))

    def _find(self, at: int) -> tuple[int, list[str]]:
        first, line = self._starts[bisect_right(self._starts, at, key=lambda start: start[0]) - 1]
        return next(islice(self._file.rows(line), at - first, None))

    def row(self, at: int) -> dict[str, Any]:
        return dict(zip(self._names, self._find(at)[1], strict=True))

    def place(self, at: int) -> str:
        return f"line {self._find(at)[0]}"


class _ObjectTable(ColumnTable):
    """Rows that are JSON objects. Nested fields become columns such as `usage.input_tokens` and `runs.1`."""

    def _add_objects(self, rows: list[Any]) -> None:
        for at, row in enumerate(rows):
            if type(row) is not dict:
                raise InputError(self.path, "a row must be a JSON object", self.place(self.size + at))
        if not {dict, list}.isdisjoint(map(type, chain.from_iterable(map(dict.values, rows)))):
            rows = [dict(self._flatten(row)) for row in rows]
        for name in dict.fromkeys(chain.from_iterable(rows)):
            if name not in self.names:
                self._declare(name)
                self._check_size()
        self._add(len(rows), {name: [row.get(name) for row in rows] for name in self.columns})

    def _flatten(self, row: dict[str, Any], prefix: str = "", level: int = 1) -> Iterator[tuple[str, Any]]:
        for key, value in row.items():
            name = prefix + key
            if type(value) not in (dict, list):
                yield name, value
            elif type(value) is list and self._wanted(f"{name}.1") and level < _FLAT_LEVELS:
                yield from self._flatten(
                    {str(at): item for at, item in enumerate(value, 1)}, f"{name}.", level + 1
                )
            else:
                if self._wanted(name) or name in self.columns:
                    yield name, as_text(value or None)
                if type(value) is dict and level < _FLAT_LEVELS:
                    yield from self._flatten(value, f"{name}.", level + 1)

    def row(self, at: int) -> dict[str, Any]:
        whole = self._object(at)
        return dict(self._flatten(whole)) | whole

    @abstractmethod
    def _object(self, at: int) -> dict[str, Any]: ...


class ListTable(_ObjectTable):
    """A JSON list that has been parsed whole."""

    def __init__(self, path: Path, wanted: Wanted, rows: list[Any]) -> None:
        super().__init__(path, wanted)
        self._rows = rows
        for start in range(0, len(rows), _BATCH_ROWS):
            self._add_objects(rows[start : start + _BATCH_ROWS])

    def _object(self, at: int) -> dict[str, Any]:
        return dict(self._rows[at])

    def place(self, at: int) -> str:
        return f"row {at + 1}"


class JsonLines:
    """A JSONL file, read a batch at a time from where the last reading stopped."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines: list[bytes] = []  # those that are not blank
        self.numbers: list[int] = []
        self.cut_short = False
        self._offset = self._checksum = 0
        self._ended = 0  # lines that have their line end

    def only_grew(self) -> bool:
        """Whether all that was read is still there as it was."""
        checksum = 0
        with reading(self.path), self.path.open("rb") as file:
            for start in range(0, self._offset, MIB):
                checksum = zlib.crc32(file.read(min(MIB, self._offset - start)), checksum)
        return checksum == self._checksum

    def new_batches(self) -> Iterator[list[Any]]:
        with reading(self.path), self.path.open("rb") as file:
            file.seek(self._offset)
            if not self._offset and file.peek(3).startswith(codecs.BOM_UTF8):
                self._consume(file.read(3))
            self.cut_short = finished = False
            while not finished and (lines := list(islice(file, _BATCH_ROWS))):
                finished = not lines[-1].endswith(b"\n")
                if finished and not self._is_whole(lines[-1]):
                    self.cut_short = bool(lines.pop().strip())
                yield self._parse(lines)

    def _consume(self, data: bytes) -> None:
        self._offset += len(data)
        self._checksum = zlib.crc32(data, self._checksum)

    def _is_whole(self, line: bytes) -> bool:
        try:
            parse_json(line, self.path)
        except InputError:
            return False
        return True

    def _parse(self, lines: list[bytes]) -> list[Any]:
        numbers = [number for number, line in enumerate(lines, self._ended + 1) if not line.isspace()]
        filled = [lines[number - self._ended - 1] for number in numbers]
        try:
            values = list(map(msgspec.json.decode, filled))
        except (ValueError, RecursionError, msgspec.DecodeError):
            values = [
                parse_json(line, self.path, number) for line, number in zip(filled, numbers, strict=True)
            ]
        self.lines += filled
        self.numbers += numbers
        self._consume(b"".join(lines))
        self._ended += len(lines) - bool(lines and not lines[-1].endswith(b"\n"))
        return values


class LinesTable(_ObjectTable):
    """A JSONL file, which may still be growing."""

    def __init__(self, path: Path, wanted: Wanted) -> None:
        super().__init__(path, wanted)
        self.file = JsonLines(path)

    def read_on(self) -> None:
        for rows in self.file.new_batches():
            self._add_objects(rows)
        self.cut_short = self.file.cut_short

    def _object(self, at: int) -> dict[str, Any]:
        return dict(parse_json(self.file.lines[at], self.path))

    def place(self, at: int) -> str:
        return f"line {self.file.numbers[at]}"
