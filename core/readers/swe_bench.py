"""SWE-bench: a run's report, `MODEL.RUN.json`, or its logs, `logs/run_evaluation/RUN/MODEL/INSTANCE/`."""

from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct

from flipwatch.core.model.records import ErrorKind, Outcome, Trial
from flipwatch.core.model.trace import Trace
from flipwatch.core.readers.options import ReadOptions
from flipwatch.core.readers.result_table import (
    NothingYet,
    ResultTable,
    TrialRow,
    beside,
    build_table,
    check,
    end_of,
    errored,
    graded,
    load_json,
    set_start,
    shaped,
    unfinished,
    unix_time,
)

ORIGIN = "SWE-bench"
REPORT = "report.json"
LOG = "run_instance.log"
_NOT_APPLIED = ">>>>> Patch Apply Failed"
_LOGS_ALONE = (
    "SWE-bench keeps no log for an instance with an empty or missing patch, so these logs may leave out "
    "fails. Open the run's report, MODEL.RUN.json, to count them."
)


class _RunReport(Struct):
    """The ids of a run's instances, by how they ended."""

    total_instances: int
    resolved_ids: list[str]
    unresolved_ids: list[str]
    empty_patch_ids: list[str] = []
    error_ids: list[str] = []
    incomplete_ids: list[str] = []  # no prediction was given
    infra_failure_ids: list[str] = []  # also among the unresolved or the errors
    failure_reasons: dict[str, str] = {}


class _Tests(Struct):
    """One set of tests, such as FAIL_TO_PASS."""

    success: list[str] = []
    failure: list[str] = []


class _InstanceReport(Struct):
    """One instance's `report.json`."""

    resolved: bool
    infra_failure: bool = False
    infra_failure_reason: str = ""
    tests_status: dict[str, _Tests] = {}


def recognises(document: Any) -> bool:
    if not isinstance(document, dict):
        return False
    first = next(iter(document.values()), None)
    of_instances = isinstance(first, dict) and {"resolved", "patch_exists"} <= first.keys()
    return of_instances or {"total_instances", "resolved_ids", "unresolved_ids"} <= document.keys()


def read(document: Any, path: Path, options: ReadOptions) -> ResultTable:
    if "total_instances" in document:
        return _read_run(shaped(document, _RunReport, path, ORIGIN), path, options)
    rows = []
    for instance, report in shaped(document, dict[str, _InstanceReport], path, ORIGIN).items():
        broke = report.infra_failure and not report.resolved
        trial = errored(ErrorKind.CRASH) if broke else graded(report.resolved)
        rows.append(_row(instance, trial, report.infra_failure_reason, path, "", report))
    return _instance_table(path, rows, options)


def read_log(path: Path, options: ReadOptions) -> ResultTable:
    """Read an instance that has a log and no report: its evaluation broke, or is still under way."""
    log = end_of(path)
    if "Traceback" not in log and _NOT_APPLIED not in log:
        raise NothingYet(path, "is the log of an instance that has not finished")
    trial, reason = _without_report(log)
    return _instance_table(path, [_row(path.resolve().parent.name, trial, reason, path, "")], options)


def _instance_table(path: Path, rows: list[TrialRow], options: ReadOptions) -> ResultTable:
    folder = path.resolve().parent
    for row in rows:
        row.arm = folder.parent.name if folder.name == row.case and folder.parent.name != "logs" else ""
    table = build_table(path, ORIGIN, rows, options)
    table.errors_fail = table.sharded = True
    table.progress.notes.append(_LOGS_ALONE)
    return table


def _without_report(log: str) -> tuple[Trial, str]:
    """The tool calls a patch that does not apply an error, but that is the model's own doing."""
    if _NOT_APPLIED in log:
        return graded(False), "the patch does not apply"
    if "Test timed out after" in log:
        return errored(ErrorKind.TIMEOUT), "the tests timed out"
    return errored(ErrorKind.CRASH), "the evaluation did not finish"


def _read_run(report: _RunReport, path: Path, options: ReadOptions) -> ResultTable:
    model, logs = _model_and_logs(path)
    endings = {instance: (graded(True), "") for instance in report.resolved_ids}
    endings |= {instance: (graded(False), "") for instance in report.unresolved_ids}
    endings |= {instance: (graded(False), "the patch is empty") for instance in report.empty_patch_ids}
    for instance in report.error_ids:
        endings[instance] = _without_report(end_of(beside(path, f"{logs}/{instance}/{LOG}")))
    for instance in report.infra_failure_ids:
        endings[instance] = errored(ErrorKind.CRASH), report.failure_reasons.get(instance, "")
    rows = [_row(instance, *endings[instance], path, f"{logs}/{instance}/") for instance in sorted(endings)]
    for row in rows:
        row.arm = model
    table = build_table(path, ORIGIN, rows, options, sorted({*endings, *report.incomplete_ids}))
    table.errors_fail, table.covers = True, path.parent / logs
    unfinished(table, 1)
    if metadata := beside(path, f"{logs}/../run.json"):
        set_start(table.design, unix_time(shaped(load_json(metadata), dict, path, ORIGIN).get("created_at")))
    resolved, total = len(report.resolved_ids), report.total_instances
    if total > (table.columns["outcome"] != Outcome.ERROR).sum():
        figure = f"{resolved:,} resolved of {total:,} instances, or {resolved / total:.1%}"
        table.progress.notes.append(f"SWE-bench's own figure for {path.name} is {figure}.")
    return table


def _model_and_logs(path: Path) -> tuple[str, str]:
    """Split `MODEL.RUN`. Either may hold dots, so the folder of logs decides, if it is there."""
    stem = path.stem
    splits = [(stem[:at], stem[at + 1 :]) for at in reversed(range(len(stem))) if stem[at] == "."]
    found = [(model, f"logs/run_evaluation/{run}/{model}") for model, run in splits or [("", stem)]]
    return next((one for one in found if (path.parent / one[1]).is_dir()), found[0])


def _row(
    instance: str, trial: Trial, reason: str, path: Path, folder: str, report: _InstanceReport | None = None
) -> TrialRow:
    """`folder` leads from the file at `path` to the instance's logs."""
    return TrialRow(instance, trial, partial(_trace, instance, trial.outcome, reason, path, folder, report))


def _trace(
    instance: str, outcome: int, reason: str, path: Path, folder: str, report: _InstanceReport | None
) -> Trace:
    if not report and (file := beside(path, folder + REPORT)) and outcome != Outcome.ERROR:
        report = shaped(load_json(file), dict[str, _InstanceReport], file, ORIGIN).get(instance)
    log = beside(path, folder + "test_output.txt") or beside(path, folder + LOG)
    trace = Trace(output=end_of(beside(path, folder + "patch.diff")), log=end_of(log))
    if outcome == Outcome.ERROR:
        trace.error = reason or "the test environment failed"
        return trace
    for name in ("FAIL_TO_PASS", "PASS_TO_PASS"):
        if report and (tests := report.tests_status.get(name)):
            trace.checks.append(check(name, not tests.failure, ", ".join(tests.failure[:50])))
    trace.checks.append(check("resolved", outcome == Outcome.PASS, reason))
    return trace
