"""Recognising a file's format from what is in it, and reading it again when it changes."""

import codecs
from pathlib import Path
from typing import Any, Protocol

from flipwatch.core.errors import InputError
from flipwatch.core.limits import MAX_RESULT_BYTES
from flipwatch.core.parsing import delimited
from flipwatch.core.parsing.documents import parse_json
from flipwatch.core.parsing.files import check_file, reading
from flipwatch.core.parsing.table import JsonLines, LinesTable
from flipwatch.core.readers import (
    deepeval,
    evalplus,
    harbor,
    inspect_log,
    junit,
    lm_eval,
    promptfoo,
    swe_bench,
    tau2_bench,
    tau_bench,
    terminal_bench,
)
from flipwatch.core.readers.experiments import experiment_table
from flipwatch.core.readers.installed import InstalledReaders
from flipwatch.core.readers.options import ReadOptions
from flipwatch.core.readers.result_table import NothingYet, NotResults, ResultTable, load_json
from flipwatch.core.readers.table import HALF_LINE, read_delimited, read_document, read_table
from flipwatch.core.readers.table.names import wanted
from flipwatch.core.store.experiment import ExperimentFile, is_experiment


class JsonFormat(Protocol):
    """A module that reads one tool's JSON. The lines of a JSONL file come to it as a list."""

    def recognises(self, document: Any) -> bool: ...

    def read(self, document: Any, path: Path, options: ReadOptions) -> ResultTable: ...


JSON_FORMATS: tuple[JsonFormat, ...] = (
    inspect_log,
    promptfoo,
    tau_bench,
    tau2_bench,
    terminal_bench,
    harbor,
    lm_eval,
    evalplus,
    swe_bench,
    deepeval,
)
SUFFIXES = (".eval", ".json", ".jsonl", ".ndjson", ".xml", ".flipwatch", *delimited.SUFFIXES)
# gzip, Zstandard, xz, Parquet, .xls
_PACKED = (b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"PAR1", b"\xd0\xcf\x11\xe0")


class ResultFile:
    """One file, and what it held when last read."""

    def __init__(self, path: Path, options: ReadOptions, plugins: InstalledReaders) -> None:
        self.path = path
        self.table: ResultTable | None = None
        self.error: InputError | None = None
        self.modified = 0.0
        self.of_known_tool = False  # it is in a tool's own format, whether or not it could be read
        self._options, self._plugins = options, plugins
        self._seen: tuple[int, ...] | None = None
        self._lines: LinesTable | None = None
        self._experiment: ExperimentFile | None = None

    def update(self) -> bool:
        """Read the file if it has changed, and say whether it had. After an error the last table stays."""
        try:
            if not self._changed():
                return False
            self.table, self.error = self._read(), None
        except InputError as error:
            self.error = error
        return True

    def close(self) -> None:
        if self._experiment:
            self._experiment.close()

    def _changed(self) -> bool:
        if self._experiment:
            return self._experiment.refresh()
        try:
            status = self.path.stat()
            seen: tuple[int, ...] = (status.st_ino, status.st_size, status.st_mtime_ns)
            self.modified = status.st_mtime
        except OSError:
            seen = ()  # reading it says why
        changed, self._seen = seen != self._seen, seen
        return changed

    def _read(self) -> ResultTable:
        path, options, suffix = self.path, self._options, self.path.suffix.lower()
        self.of_known_tool = True
        if self._experiment:
            return experiment_table(self._experiment)
        if suffix != ".flipwatch":
            check_file(path, MAX_RESULT_BYTES)
            if (table := self._plugins.read(path, options)) is not None:
                return table
        if path.is_file() and is_experiment(path):
            self._experiment = ExperimentFile(path)
            return experiment_table(self._experiment)
        with reading(path), path.open("rb") as file:
            start = file.read(4096).removeprefix(codecs.BOM_UTF8).lstrip()
        if start.startswith(b"PK\x03\x04") or (start and suffix == ".eval"):
            return inspect_log.read_archive(path, options)
        if path.name == swe_bench.LOG:
            return swe_bench.read_log(path, options)
        if start and suffix not in delimited.SUFFIXES and (start.startswith(b"<") or suffix == ".xml"):
            return junit.read(path, options)
        self.of_known_tool = False
        if not start:
            raise NothingYet(path, "is empty")
        if start.startswith(_PACKED):
            raise NotResults(path, "is compressed or binary; unpack it, or save it as CSV")
        if suffix not in delimited.SUFFIXES and (start.startswith((b"{", b"[")) or suffix in SUFFIXES):
            return self._read_lines() if self._is_lines(start) else self._read_json(load_json(path))
        return read_delimited(path, options)

    def _is_lines(self, start: bytes) -> bool:
        """Whether the first line is a whole object, and the file's name or a second line says JSONL."""
        if not start.startswith(b"{"):
            return False
        if self.path.suffix.lower() in (".jsonl", ".ndjson"):
            return True
        with reading(self.path), self.path.open("rb") as file:
            filled = filter(None, map(bytes.strip, file))
            return next(filled).endswith(b"}") and next(filled, b"").startswith(b"{")

    def _read_lines(self) -> ResultTable:
        lines, self._lines = self._lines, None  # after an error, start afresh
        if not (lines and lines.file.only_grew()):
            with reading(self.path), self.path.open("rb") as file:
                first = next(line for line in file if line.removeprefix(codecs.BOM_UTF8).strip())
            if _tool_record(first, self.path):
                self.of_known_tool = True
                records = JsonLines(self.path)
                table = self._read_json([row for rows in records.new_batches() for row in rows])
                table.progress.notes += [HALF_LINE] if records.cut_short else []
                return table
            lines = LinesTable(self.path, wanted(self._options))
        lines.read_on()
        self._lines = lines
        return read_table(lines, self._options)

    def _read_json(self, document: Any) -> ResultTable:
        for known in JSON_FORMATS:
            if known.recognises(document):
                self.of_known_tool = True
                return known.read(document, self.path, self._options)
        return read_document(document, self.path, self._options)


def _tool_record(line: bytes, path: Path) -> bool:
    try:
        record = parse_json(line.removeprefix(codecs.BOM_UTF8), path)
    except InputError:
        return False  # the table's reader names the line, or finds it half written
    return any(known.recognises([record]) for known in JSON_FORMATS)
