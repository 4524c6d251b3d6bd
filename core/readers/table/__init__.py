"""Results as a table: long, with a row for each trial, or wide, with a column for each run."""

from math import isfinite, nan
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flipwatch.core.model.records import Outcome
from flipwatch.core.model.results import Design, Progress
from flipwatch.core.model.rule import Scoring
from flipwatch.core.model.trace import Trace
from flipwatch.core.parsing.columns import Labels, Values, cell_text
from flipwatch.core.parsing.table import ColumnTable, DelimitedTable, ListTable
from flipwatch.core.readers.named_scores import as_number
from flipwatch.core.readers.options import ReadOptions
from flipwatch.core.readers.result_table import NothingYet, NotResults, ResultTable, set_start, unix_time
from flipwatch.core.readers.runs import number_runs
from flipwatch.core.readers.table import layout, names
from flipwatch.core.readers.table.extras import cells_trace, extra_columns, own_columns
from flipwatch.core.readers.table.grades import grade_columns, long_grades, wide_grades, with_severity
from flipwatch.core.readers.table.roles import Roles
from flipwatch.core.readers.words import is_cut_word, listing

ORIGIN = "table"
HALF_LINE = "The last line is only half written, and is left out."
_DATES = ("date", "timestamp", "started", "startedat", "createdat", "finished", "finishedat")
_WRAPPERS = ("results", "trials", "rows", "records", "data", "runs", "samples")


def read_delimited(path: Path, options: ReadOptions) -> ResultTable:
    wanted = names.wanted(options)
    table = DelimitedTable(path, wanted, lambda name, cell: wanted(name) is Values and is_cut_word(cell))
    return read_table(table, options)


def read_document(document: Any, path: Path, options: ReadOptions) -> ResultTable:
    rows = _rows(document, path)
    try:
        return read_table(ListTable(path, names.wanted(options), rows), options)
    except NotResults:
        if not rows or rows[0] is not document:
            raise
        # One object is rarely a trial, and its numbers are more likely totals than scores.
        cause = "is in no known format: it has no list of trials, and no column of verdicts or scores by case"
        raise NotResults(path, f"{cause}. Its keys are {listing(list(document))}") from None


def _rows(document: Any, path: Path) -> list[Any]:
    """A list of objects, bare or under one key; an object of columns; or one object as one row."""
    if isinstance(document, list) and all(isinstance(row, dict) for row in document[:1]):
        return document
    if not isinstance(document, dict):
        raise NotResults(path, "holds no list of results")
    if {"arms", "comparisons"} <= document.keys():
        raise NotResults(path, "is a report, which holds no trials; open the experiment or its CSV report")
    lists = {key: value for key, value in document.items() if isinstance(value, list)}
    tables = [
        key for key, value in lists.items() if value and isinstance(value[0], dict) and "role" not in value[0]
    ]
    tables = [key for key in tables if key.lower() in _WRAPPERS] or tables
    if len(tables) > 1:
        raise NotResults(
            path, f"holds several lists, {listing(tables)}; save the one with the trials by itself"
        )
    if tables:
        return lists[tables[0]]
    if len(lists) == len(document) and len(set(map(len, lists.values()))) == 1:
        return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
    return [document]


def read_table(table: ColumnTable, options: ReadOptions) -> ResultTable:
    if not table.size:
        why = ": its one line is unfinished or damaged" if table.cut_short else ""
        raise NothingYet(table.path, f"holds no rows{why}")
    roles = Roles(table, options)
    notes = [HALF_LINE] if table.cut_short else []
    notes += [f"The closing row {label!r} is taken for a summary, and left out." for label in table.totals]
    runs = roles.run_columns()
    verdict, score = (None, None) if runs else grade_columns(roles, notes)
    grades = wide_grades(roles, runs) if runs else long_grades(roles, verdict, score, notes)
    columns: dict[str, NDArray[Any]] = grades._asdict()
    if not runs:
        columns |= extra_columns(roles, grades.outcome != Outcome.ERROR, notes)
    labels = own_columns(roles, columns) if roles.is_own_report else [""]
    design, places = _places(roles, runs, bool(score), notes)
    rows = np.tile(np.arange(table.size), len(runs) or 1)
    columns["outcome"] = with_severity(roles, grades.outcome, rows)
    columns["error"] = np.where(grades.outcome == Outcome.ERROR, grades.error, 0)
    columns["score"] = np.where(grades.outcome == Outcome.ERROR, np.nan, grades.score)
    columns |= places
    if not (kept := grades.outcome != Outcome.SKIPPED).all():
        columns, rows = {name: column[kept] for name, column in columns.items()}, rows[kept]
    parts = {role: roles.first(role) for role in ("selection", "later") if role in columns}
    if score and (verdict or parts):
        design.scoring = Scoring(score, selection=parts.get("selection"), later=parts.get("later"))
    named = {field: name for field, name in [("score", score), *parts.items()] if name}

    def trace(at: int) -> Trace:
        scores = {
            name: float(columns[field][at]) for field, name in named.items() if isfinite(columns[field][at])
        }
        check = runs[columns["run"][at] - 1] if runs else verdict or score or ""
        return cells_trace(table.row(int(rows[at])), Outcome(columns["outcome"][at]), check, scores)

    set_start(design, _start(table))
    progress, settings = Progress(notes=notes), roles.settings()
    return ResultTable(design, columns, trace, progress, labels, score or "", generic=True, settings=settings)


def _start(table: ColumnTable) -> float:
    """The earlier date of the first and the last row, written as in ISO 8601 or as Unix time."""
    dated = [name for name in table.names if names.plain(name) in _DATES]
    cells = [cell_text(table.row(at).get(name)) for name in dated[:1] for at in (0, table.size - 1)]
    times = [number if (number := as_number(cell)) > 1e9 else unix_time(cell) for cell in cells]
    return min(filter(isfinite, times), default=nan)


def _places(
    roles: Roles, runs: list[str], scored: bool, notes: list[str]
) -> tuple[Design, dict[str, NDArray[Any]]]:
    """The design, and each trial's arm, case and run."""
    table = roles.table
    case_name, arm_names, run_name = roles.case(), roles.arms(), roles.first("run")
    if case_name is None and not roles.options.case:
        case_name = _unnamed_case(roles, runs, scored or bool(run_name), notes)
    elif case_name and run_name and not roles.options.case:
        layout.refuse_row_ids(roles, case_name, run_name)
    arm, arms = layout.arms_of(roles, arm_names)
    keys = [name for name in (*arm_names, case_name, run_name) if name]
    written = layout.written_runs(roles, run_name) if run_name else np.zeros(table.size) if runs else None
    case, ids = layout.case_ids(roles, case_name, arm, written, notes)
    if written is not None:
        layout.refuse_duplicates(roles, keys, arm, case, written)
    if not (roles.options.run or roles.options.arm or roles.is_own_report):
        layout.refuse_hidden_arms(roles, arm, case, written is not None)
    case, cases = layout.cases_of(roles, case_name, arm, case, ids, notes)
    run = np.repeat(np.arange(1, len(runs) + 1), table.size) if runs else number_runs(arm, case, written)
    places = {"arm": np.tile(arm, len(runs) or 1), "case": np.tile(case, len(runs) or 1), "run": run}
    return Design(table.path.stem, arms, cases, origin=ORIGIN), places


def _unnamed_case(roles: Roles, runs: list[str], one_task: bool, notes: list[str]) -> str | None:
    """A wide table's first column names its cases. Scores with no case column are runs of one task."""
    table = roles.table
    others = [name for name in table.names if not names.role_of(name) and name not in runs]
    if (
        runs
        and isinstance(table.columns.get(first := next(iter(table.names))), Labels)
        and not names.role_of(first)
    ):
        return first
    if not one_task:
        columns = listing(others or list(table.names), 20)
        raise NotResults(table.path, f"has no case column by a usual name; name one of {columns} with --case")
    if not roles.first("run"):
        notes.append(
            "No column names a case, so every row is a run of one task. If one does, pass it to --case."
        )
    return None
