"""Cases from JSONL, JSON, CSV, TSV, YAML, xlsx or Parquet, or from a folder of such files and of texts."""

import re
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

from flipwatch.core.errors import InputError, near_miss, suggest
from flipwatch.core.limits import MAX_SUITE_BYTES
from flipwatch.core.parsing import delimited
from flipwatch.core.parsing.documents import TOO_DEEP, as_text, parse_json, too_deep
from flipwatch.core.parsing.files import check_bytes, check_file, folder_entries, read_text

FIELDS = ("id", "input", "expected", "family", "severity", "critical", "owner", "checks")
_TEXT_FIELDS = ("id", "expected", "family", "owner")
_TEXT_SUFFIXES = (".txt", ".md")
_CHECKS_IN_TEXT = re.compile(r"^\s*checks:[\s\[{-]*kind:", re.MULTILINE)

Found = list[tuple[str, dict[str, Any]]]  # each case's place, such as "cases.csv: line 4", and its fields
Entries = Iterator[tuple[str, Any]]  # a place in one file, and what stands there


def find_cases(
    cases: str | list[dict[str, Any]], columns: Mapping[str, str], folder: Path, file: str
) -> Found:
    """Return a suite's cases, from the path or the tables under its key `cases`, renamed by `[columns]`."""
    names = _FieldNames(columns, file)
    if isinstance(cases, str):
        path = folder / cases
        found = _folder_cases(path, names) if path.is_dir() else _file_cases(path, names)
        if not found:
            raise InputError(path, "holds no cases")
    else:
        found = [(f"{file}: cases[{number}]", names.renamed(case)) for number, case in enumerate(cases, 1)]
    names.refuse_unseen()
    return found


def resembled_field(name: str) -> str | None:
    """Return the field that a name may be a misspelling of, among those whose absence raises no error."""
    return near_miss(name, ("severity", "critical", "family", "checks"), cutoff=0.82)


class _FieldNames:
    """Which field each column of a case file fills: the one of its own name, or the one `[columns]` gives."""

    def __init__(self, columns: Mapping[str, str], suite: str) -> None:
        self._suite = suite
        self._columns = {field: _folded(column) for field, column in columns.items()}
        self._targets: dict[str, list[str]] = {}  # by the column's name as it is written
        for field in columns:
            if field not in FIELDS and (meant := near_miss(field, FIELDS, cutoff=0.8)):
                raise InputError(suite, f"unknown key; did you mean {meant!r}?", f"columns.{field}")

    def known(self, column: str) -> bool:
        return _folded(column) in FIELDS or _folded(column) in self._columns.values()

    def targets(self, column: str) -> list[str]:
        if column not in self._targets:
            own = _folded(column) if _folded(column) in FIELDS else column.strip()
            given = [field for field, name in self._columns.items() if name == _folded(column)]
            # Templates may still use a renamed column's own name, unless that name means something else.
            displaced = own in self._columns or (given and (own in FIELDS or resembled_field(own)))
            self._targets[column] = given if displaced or not own else [*given, own]
        return self._targets[column]

    def renamed(self, case: dict[str, Any]) -> dict[str, Any]:
        if not self._columns:
            return dict(case)
        return {field: value for column, value in case.items() for field in self.targets(column)}

    def refuse_unseen(self) -> None:
        seen = {_folded(column) for column in self._targets}
        for field, column in self._columns.items():
            if column not in seen:
                cause = f"the cases have no column {column!r}; {suggest(column, filter(None, self._targets))}"
                raise InputError(self._suite, cause, f"columns.{field}")


def _folded(name: str) -> str:
    return " ".join(name.lower().split())


def _file_cases(path: Path, names: _FieldNames) -> Found:
    check_file(path, MAX_SUITE_BYTES)
    if (read := _READERS.get(path.suffix.lower())) is None:
        raise InputError(path, f"a case file is a folder or ends in one of: {', '.join(_READERS)}")
    return [(f"{path}: {place}", _fields(entry, names, path, place)) for place, entry in read(path, names)]


def _folder_cases(folder: Path, names: _FieldNames) -> Found:
    files = list(_case_files(folder))
    for file in files:
        check_file(file, MAX_SUITE_BYTES)
    check_bytes(folder, sum(file.stat().st_size for file in files), MAX_SUITE_BYTES)
    cases: Found = []
    for file in files:
        name = file.relative_to(folder).with_suffix("").as_posix()
        if file.suffix.lower() in _TEXT_SUFFIXES:
            cases.append((str(file), {"id": name, "input": read_text(file).rstrip("\n")}))
        else:
            found = _file_cases(file, names)
            if len(found) == 1:
                found[0][1]["id"] = found[0][1].get("id") or name
            cases += found
    return cases


def _case_files(folder: Path) -> Iterator[Path]:
    for entry in folder_entries(folder):
        path = Path(entry)
        if entry.is_dir(follow_symlinks=False):
            yield from _case_files(path)
        elif path.suffix.lower() in (*_READERS, *_TEXT_SUFFIXES) and path.stem.lower() != "readme":
            yield path


def _fields(entry: Any, names: _FieldNames, path: Path, place: str) -> dict[str, Any]:
    """Return a case's fields. A blank cell or a null is the empty text."""
    if not isinstance(entry, dict):
        raise InputError(path, "a case must have named fields, such as id and input", place)
    fields: dict[str, Any] = {}
    for column, value in entry.items():
        nested = isinstance(value, dict | list)
        if nested and too_deep(value):
            raise InputError(path, TOO_DEEP, place)
        for name in names.targets(column):
            if name in fields:
                raise InputError(path, f"the field {name!r} appears twice", place)
            if name in _TEXT_FIELDS and not nested:
                fields[name] = as_text(value) if name == "expected" else as_text(value).strip()
            else:
                fields[name] = "" if value is None else value
    return fields


def _listed(document: Any, path: Path) -> list[Any]:
    """Return the cases of a document: a list, a list under `cases`, or one case."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [] if document is None else [document]
    lists = [value for key, value in document.items() if key.lower() == "cases" and isinstance(value, list)]
    if not lists:
        return [document]
    for key, value in document.items():
        # A YAML anchor may stand there, for the cases to refer to.
        if key.lower() in ("checks", "critical", "severity", "expected") and not any(
            isinstance(value, dict | list) and isinstance(case, dict) and case.get(key) is value
            for case in lists[0]
        ):
            cause = "stands beside `cases`, where it applies to no case; indent it under one"
            raise InputError(path, cause, key)
    return lists[0]


def _json_cases(text: str, path: Path, names: _FieldNames, line: int = 0) -> list[Any]:
    cases = _listed(parse_json(text, path, line), path)
    decimals = [
        (at, column)
        for at, case in enumerate(cases)
        if isinstance(case, dict)
        for column, value in case.items()
        if any(isinstance(each, float) for each in (value if isinstance(value, list) else [value]))
        and any(name in _TEXT_FIELDS for name in names.targets(column))
    ]
    if decimals:  # 1.10 is not 1.1
        as_written = _listed(parse_json(text, path, line, parse_float=str), path)
        for at, column in decimals:
            value = as_written[at][column]
            cases[at][column] = value if value == value else None  # pandas writes NaN for a blank
    return cases


def _from_json(path: Path, names: _FieldNames) -> Entries:
    if (text := read_text(path)).strip():
        yield from ((f"case {number}", case) for number, case in enumerate(_json_cases(text, path, names), 1))


def _from_lines(path: Path, names: _FieldNames) -> Entries:
    if (text := read_text(path)).lstrip().startswith("["):
        yield from _from_json(path, names)
        return
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            yield from ((f"line {number}", case) for case in _json_cases(line, path, names, number))


def _from_table(path: Path, names: _FieldNames) -> Entries:
    table = delimited.Delimited(path, names.known)
    for line, row in table.rows():
        yield f"line {line}", _trimmed(dict(zip(table.header, row, strict=True)))


def _trimmed(cells: dict[str, str]) -> dict[str, str]:
    return {name: cell if cell.strip() else "" for name, cell in cells.items()}


def _from_xlsx(path: Path, names: _FieldNames) -> Entries:
    from flipwatch.core.parsing.spreadsheets import SheetError, xlsx_rows

    for place, cells in xlsx_rows(path, names.known, MAX_SUITE_BYTES):
        for name, cell in cells.items():
            if name and isinstance(cell, SheetError):
                raise InputError(path, f"the formula in the column {name!r} gives {cell}", place)
        yield place, _trimmed(cells)


def _from_parquet(path: Path, names: _FieldNames) -> Entries:
    from flipwatch.core.parsing.spreadsheets import parquet_rows

    return parquet_rows(path, MAX_SUITE_BYTES)


def _from_yaml(path: Path, names: _FieldNames) -> Entries:
    from flipwatch.core.parsing.yaml_text import parse_yaml

    documents, lines = parse_yaml(read_text(path), path)
    cases = [case for document in documents for case in _listed(document, path)]
    for number, (case, following) in enumerate(pairwise([*cases, None]), 1):
        place = f"line {lines[id(case)]}" if isinstance(case, dict) else f"case {number}"
        if isinstance(case, dict) and (problem := _misplaced_checks(case, following)):
            raise InputError(path, f"{problem}; look at its indentation", place)
        yield place, case


def _misplaced_checks(case: dict[str, Any], following: Any) -> str:
    """Describe a `checks` that is indented wrongly, and would silently check nothing."""
    if case.keys() == {"checks"}:
        return "`checks` is a case by itself"
    spilt = "kind" in case or (isinstance(following, dict) and "kind" in following)
    if spilt and case.get("checks", ()) is None:
        return "`checks` is empty, and a `kind` stands outside it"
    for name, value in case.items():
        inner = value[-1] if isinstance(value, list) and value else value
        if name != "checks" and _holds_checks(inner):
            return f"`checks` has become part of `{name}`"
    return ""


def _holds_checks(value: Any) -> bool:
    if not isinstance(value, dict):
        return isinstance(value, str) and bool(_CHECKS_IN_TEXT.search(value))
    checks = value.get("checks")
    first = checks[0] if isinstance(checks, list) and checks else checks
    return isinstance(first, dict) and "kind" in first


_READERS: dict[str, Callable[[Path, _FieldNames], Entries]] = {
    ".jsonl": _from_lines,
    ".ndjson": _from_lines,
    ".json": _from_json,
    ".yaml": _from_yaml,
    ".yml": _from_yaml,
    **dict.fromkeys(delimited.SUFFIXES, _from_table),
    ".xlsx": _from_xlsx,
    ".parquet": _from_parquet,
}
