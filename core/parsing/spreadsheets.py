"""Rows from xlsx workbooks and Parquet files."""

import zipfile
from collections.abc import Callable, Iterator
from math import isnan
from pathlib import Path
from typing import Any

import msgspec
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetVisibleEnum

from flipwatch.core.errors import InputError
from flipwatch.core.parsing.delimited import check_header, find_header
from flipwatch.core.parsing.files import check_bytes, reading

Rows = Iterator[tuple[str, dict[str, Any]]]  # each row's place, and its cells by column


def xlsx_rows(path: Path, known: Callable[[str], bool], limit: int) -> Rows:
    """Yield the rows of the one visible sheet that has a table. `known` names tell a header from a title."""
    tables = {}
    for name, rows in _visible_sheets(path, limit).items():
        if rows:
            at, familiar = find_header([cells for _, cells in rows], known)
            tables[name] = familiar, rows[at:]
    names = [name for name, (familiar, _) in tables.items() if familiar] or list(tables)
    if len(names) > 1:
        cause = f"has several sheets with a table ({', '.join(map(repr, names))}); hide or remove all but one"
        raise InputError(path, cause)
    for name in names:
        (number, header), *rows = tables[name][1]
        columns = check_header(header, path, f"row {number}")
        for number, cells in rows:
            if cells != header:
                yield f"row {number}", dict(zip(columns, cells, strict=True))


class SheetError(str):
    """The text of a cell whose formula failed, such as #N/A."""


def _visible_sheets(path: Path, limit: int) -> dict[str, list[tuple[int, list[str]]]]:
    try:
        with reading(path), zipfile.ZipFile(path) as archive:
            check_bytes(path, sum(member.file_size for member in archive.infolist()), limit)
        with CalamineWorkbook.from_path(path) as workbook:
            return {
                sheet.name: _filled_rows(workbook.get_sheet_by_name(sheet.name, load_merged_cells=True))
                for sheet in workbook.sheets_metadata
                if sheet.visible == SheetVisibleEnum.Visible
            }
    except (zipfile.BadZipFile, CalamineError) as error:
        raise InputError(path, f"cannot be read as an xlsx workbook: {error}") from None


def _filled_rows(sheet: CalamineSheet) -> list[tuple[int, list[str]]]:
    """Return the rows that are not blank, with their numbers."""
    rows: list[Any] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:  # a merged cell belongs to each of its rows
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    texts = ((number, list(map(_cell_text, row))) for number, row in enumerate(rows, 1))
    return [(number, cells) for number, cells in texts if "".join(cells).strip()]


def _cell_text(cell: Any) -> str:
    if isinstance(cell, CellError):
        return SheetError(cell.value)
    if isinstance(cell, float):
        return f"{cell:.15g}"  # a spreadsheet's precision, so that 7 is not 7.0
    return str(cell).upper() if isinstance(cell, bool) else str(cell)


def parquet_rows(path: Path, limit: int) -> Rows:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise InputError(
            path, "reading Parquet needs the extra `parquet`: install flipwatch[parquet]"
        ) from None
    number = size = 0
    try:
        with reading(path), pyarrow.parquet.ParquetFile(path) as file:
            check_header(file.schema_arrow.names, path)
            for batch in file.iter_batches(batch_size=1000):
                check_bytes(path, size := size + batch.nbytes, limit)
                for row in batch.to_pylist():
                    number += 1
                    yield f"row {number}", {name: _plain(value) for name, value in row.items()}
    except (pyarrow.ArrowException, ValueError, TypeError) as error:
        raise InputError(path, f"cannot be read as Parquet: {error}") from None


def _plain(value: Any) -> Any:
    """Return a value as JSON would hold it. pandas writes NaN for a missing number."""
    if isinstance(value, float) and isnan(value):
        return None
    return msgspec.to_builtins(value, enc_hook=str)
