"""Cases from JSONL, JSON, CSV, TSV or YAML, or from a folder of such files and of texts."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from flipwatch.core.errors import InputError
from flipwatch.core.limits import MAX_SUITE_BYTES
from flipwatch.core.parsing import delimited
from flipwatch.core.parsing.documents import TOO_DEEP, as_text, parse_json, too_deep
from flipwatch.core.parsing.files import check_bytes, check_file, folder_entries, read_text

FIELDS = ("id", "input", "expected", "family", "severity", "critical", "owner", "checks")
_TEXT_FIELDS = ("id", "expected", "family", "owner")
_TEXT_SUFFIXES = (".txt", ".md")

Found = Iterator[tuple[str, Any]]  # a place in the file, and what stands there


def read_case_file(path: Path | str) -> list[tuple[str, dict[str, Any]]]:
    """Each case's place, such as "cases.csv: line 4", and its fields."""
    path = Path(path)
    cases = _folder_cases(path) if path.is_dir() else _file_cases(path)
    if not cases:
        raise InputError(path, "holds no cases")
    return cases


def _file_cases(path: Path) -> list[tuple[str, dict[str, Any]]]:
    check_file(path, MAX_SUITE_BYTES)
    if (read := _READERS.get(path.suffix.lower())) is None:
        raise InputError(path, f"a case file is a folder or ends in one of: {', '.join(_READERS)}")
    return [(f"{path}: {place}", _fields(found, path, place)) for place, found in read(path)]


def _folder_cases(folder: Path) -> list[tuple[str, dict[str, Any]]]:
    files = list(_case_files(folder))
    for file in files:
        check_file(file, MAX_SUITE_BYTES)
    check_bytes(folder, sum(file.stat().st_size for file in files), MAX_SUITE_BYTES)
    cases: list[tuple[str, dict[str, Any]]] = []
    for file in files:
        name = file.relative_to(folder).with_suffix("").as_posix()
        if file.suffix.lower() in _TEXT_SUFFIXES:
            cases.append((str(file), {"id": name, "input": read_text(file).rstrip("\n")}))
        else:
            found = _file_cases(file)
            if len(found) == 1:
                found[0][1].setdefault("id", name)
            cases += found
    return cases


def _case_files(folder: Path) -> Iterator[Path]:
    for entry in folder_entries(folder):
        path = Path(entry)
        if entry.is_dir(follow_symlinks=False):
            yield from _case_files(path)
        elif path.suffix.lower() in (*_READERS, *_TEXT_SUFFIXES) and path.stem.lower() != "readme":
            yield path


def _fields(found: Any, path: Path, place: str) -> dict[str, Any]:
    if not isinstance(found, dict):
        raise InputError(path, "a case must have named fields, such as id and input", place)
    fields: dict[str, Any] = {}
    for written, value in found.items():
        name = written.strip().lower() if _known(written) else written.strip()
        if name in fields:
            raise InputError(path, f"the field {name!r} appears twice", place)
        if isinstance(value, dict | list):
            if too_deep(value):
                raise InputError(path, TOO_DEEP, place)
        elif name in _TEXT_FIELDS and value is not None:
            value = as_text(value) if name == "expected" else as_text(value).strip()
        if value is not None:
            fields[name] = value
    return fields


def _known(name: str) -> bool:
    return name.strip().lower() in FIELDS


def _listed(document: Any) -> list[Any]:
    """The cases of a document: a list, a list under `cases`, or one case."""
    if isinstance(document, dict):
        lists = [
            value for key, value in document.items() if key.lower() == "cases" and isinstance(value, list)
        ]
        return lists[0] if lists else [document]
    return document if isinstance(document, list) else [] if document is None else [document]


def _json_cases(text: str, path: Path, line: int = 0) -> list[Any]:
    cases = _listed(parse_json(text, path, line))
    decimals = [
        (at, name)
        for at, case in enumerate(cases)
        if isinstance(case, dict)
        for name, value in case.items()
        if isinstance(value, float) and name.strip().lower() in _TEXT_FIELDS
    ]
    if decimals:  # 1.10 is not 1.1
        as_written = _listed(parse_json(text, path, line, parse_float=str))
        for at, name in decimals:
            cases[at][name] = as_written[at][name]
    return cases


def _from_json(path: Path) -> Found:
    if (text := read_text(path)).strip():
        yield from ((f"case {number}", case) for number, case in enumerate(_json_cases(text, path), 1))


def _from_lines(path: Path) -> Found:
    if (text := read_text(path)).lstrip().startswith("["):
        yield from _from_json(path)
        return
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            yield from ((f"line {number}", case) for case in _json_cases(line, path, number))


def _from_table(path: Path) -> Found:
    table = delimited.Delimited(path, _known)
    for line, row in table.rows():
        cells = zip(table.header, row, strict=True)
        yield f"line {line}", {name: cell for name, cell in cells if name and cell.strip()}


def _from_yaml(path: Path) -> Found:
    from flipwatch.core.parsing.yaml_text import parse_yaml

    documents, lines = parse_yaml(read_text(path), path)
    for number, case in enumerate((case for document in documents for case in _listed(document)), 1):
        yield f"line {lines[id(case)]}" if isinstance(case, dict) else f"case {number}", case


_READERS: dict[str, Callable[[Path], Found]] = {
    ".jsonl": _from_lines,
    ".ndjson": _from_lines,
    ".json": _from_json,
    ".yaml": _from_yaml,
    ".yml": _from_yaml,
    **dict.fromkeys(delimited.SUFFIXES, _from_table),
}
