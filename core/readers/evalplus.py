"""EvalPlus: `…eval_results.json`, with each task's samples and how they did on the base and plus tests."""

import re
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from msgspec import Struct

from flipwatch.core.errors import InputError
from flipwatch.core.model.records import ErrorKind
from flipwatch.core.model.trace import Trace
from flipwatch.core.parsing.documents import as_text
from flipwatch.core.readers.options import ReadOptions
from flipwatch.core.readers.result_table import (
    ResultTable,
    TrialRow,
    build_table,
    check,
    digest,
    errored,
    graded,
    set_start,
    shaped,
    unix_time,
)

ORIGIN = "EvalPlus"
# A timeout is the solution's own. The second word of each pair is that of early versions.
_PASSED = ("pass", "success")
_FAILED = ("fail", "failed", "timeout", "timed out")


class _Sample(Struct):
    """One solution to a task."""

    base_status: str | None
    plus_status: str | None = None
    solution: str = ""
    base_fail_tests: Any = None
    plus_fail_tests: Any = None

    def statuses(self, plus: bool) -> list[str | None]:
        return [self.base_status, self.plus_status] if plus else [self.base_status]

    def passes(self, plus: bool) -> bool:
        return all(status in _PASSED for status in self.statuses(plus))


class _EarlyTask(Struct):
    """A task as early versions wrote it: for each set of tests, each solution's status and details."""

    base: list[tuple[str, Any]]
    plus: list[tuple[str, Any]] = []

    def samples(self) -> list[_Sample]:
        plus = dict(enumerate(status for status, _ in self.plus))
        return [_Sample(status, plus.get(at)) for at, (status, _) in enumerate(self.base)]


class _Results(Struct):
    """The whole file."""

    eval: dict[str, list[_Sample] | _EarlyTask]
    date: str = ""
    hash: str = ""  # of the data set, tests included


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and isinstance(document.get("eval"), dict) and "hash" in document


def read(document: Any, path: Path, options: ReadOptions) -> ResultTable:
    results = shaped(document, _Results, path, ORIGIN)
    tasks = {
        task: found if isinstance(found, list) else found.samples() for task, found in results.eval.items()
    }
    has_plus = any(sample.plus_status for samples in tasks.values() for sample in samples)
    known = ("base", "plus") if has_plus else ("base",)
    if options.scorer not in (None, *known):
        raise InputError(path, f"has no tests {options.scorer!r} for --scorer; it has {' and '.join(known)}")
    plus = has_plus and options.scorer != "base"
    tests, arm = f"{results.hash} {'plus' if plus else 'base'}", _model(path)
    rows = [_row(task, sample, plus, arm, tests) for task, samples in tasks.items() for sample in samples]
    table = build_table(path, ORIGIN, rows, options)
    set_start(table.design, unix_time(results.date))
    if plus:
        base = fmean(fmean(one.passes(False) for one in samples) for samples in tasks.values() if samples)
        table.progress.notes.append(
            f"A pass needs both the base and the plus tests. On the base tests alone, {arm or path.name} "
            f"has a pass@1 of {base:.3f}; --scorer base reads those."
        )
    return table


def _model(path: Path) -> str:
    """EvalPlus names the file, or else its folder, `MODEL_BACKEND_temp_T`."""
    name = re.sub(r"[._]?eval_results$", "", path.stem) or path.resolve().parent.name
    return name if "_temp_" in name else ""


def _row(task: str, sample: _Sample, plus: bool, arm: str, tests: str) -> TrialRow:
    failed = any(status in _FAILED for status in sample.statuses(plus))
    trial = graded(not failed) if failed or sample.passes(plus) else errored(ErrorKind.GRADER)
    trial.digest = digest(sample.solution)
    return TrialRow(task, trial, partial(_trace, sample, plus), arm=arm, case_digest=tests)


def _trace(sample: _Sample, plus: bool) -> Trace:
    trace = Trace(output=sample.solution)
    inputs = {"base tests": sample.base_fail_tests, "plus tests": sample.plus_fail_tests}
    for name, status in zip(inputs, sample.statuses(plus), strict=False):
        if status in _PASSED or status in _FAILED:
            reason = f"{status} on the inputs {as_text(inputs[name])[:2000]}" if inputs[name] else status
            trace.checks.append(check(name, status in _PASSED, reason))
        else:
            trace.error = f"the {name} have the status {status!r}"
    return trace
