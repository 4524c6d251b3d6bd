"""terminal-bench: a run's `results.json`, with `run_metadata.json` beside it if it is there."""

import re
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct

from flipwatch.core.model.records import ErrorKind, Usage
from flipwatch.core.model.trace import Trace
from flipwatch.core.readers.options import ReadOptions
from flipwatch.core.readers.result_table import (
    ResultTable,
    TrialRow,
    beside,
    build_table,
    check,
    errored,
    graded,
    known,
    load_json,
    set_tokens,
    shaped,
    unfinished,
    unix_time,
)

ORIGIN = "terminal-bench"
METADATA = "run_metadata.json"
_ATTEMPT = re.compile(r"\.(\d{1,9})-of-(\d{1,9})(\.|$)")
_KINDS = {
    "agent_timeout": ErrorKind.TIMEOUT,
    "test_timeout": ErrorKind.TIMEOUT,
    "parse_error": ErrorKind.GRADER,
    "fatal_llm_parse_error": ErrorKind.BAD_REPLY,
    "output_length_exceeded": ErrorKind.BAD_REPLY,
    "context_length_exceeded": ErrorKind.REJECTED,
}


class _Result(Struct):
    """One trial."""

    task_id: str
    trial_name: str = ""
    instruction: str | None = None
    is_resolved: bool | None = None
    failure_mode: str | None = None
    parser_results: dict[str, str] | None = None
    total_input_tokens: int | None = None
    total_output_tokens: int | None = None
    trial_ended_at: str | None = None
    agent_started_at: str | None = None
    agent_ended_at: str | None = None


class _Metadata(Struct):
    """What `run_metadata.json` says was run."""

    agent_name: str | None = None
    model_name: str | None = None


def recognises(document: Any) -> bool:
    results = document.get("results") if isinstance(document, dict) else None
    first = results[0] if isinstance(results, list) and results else None
    return isinstance(first, dict) and {"task_id", "is_resolved", "failure_mode"} <= first.keys()


def read(document: Any, path: Path, options: ReadOptions) -> ResultTable:
    results = shaped(document["results"], list[_Result], path, ORIGIN)
    file = beside(path, METADATA) if path.name == "results.json" else None
    metadata = shaped(load_json(file), _Metadata, file, ORIGIN) if file else _Metadata()
    attempts = [_ATTEMPT.search(result.trial_name) for result in results]
    # Results merged from several runs repeat an attempt's number under another run id.
    run_ids = {attempt.string[attempt.end() :] for attempt in attempts if attempt}
    runs = [int(attempt[1]) if attempt and len(run_ids) == 1 else None for attempt in attempts]
    rows = [_row(result, run, metadata) for result, run in zip(results, runs, strict=True)]
    table = build_table(path, ORIGIN, rows, options, sorted({result.task_id for result in results}))
    table.errors_fail = True
    if attempts[0] and len(run_ids) == 1:
        unfinished(table, int(attempts[0][2]))
    return table


def _row(result: _Result, run: int | None, metadata: _Metadata) -> TrialRow:
    if result.is_resolved is None:
        trial = errored(_KINDS.get(result.failure_mode or "", ErrorKind.CRASH))
    else:
        trial = graded(result.is_resolved)
    trial.seconds = known(unix_time(result.agent_ended_at) - unix_time(result.agent_started_at))
    trial.finished = unix_time(result.trial_ended_at)
    set_tokens(trial, Usage(input=result.total_input_tokens or 0, output=result.total_output_tokens or 0))
    arm = "/".join(filter(None, (metadata.agent_name, metadata.model_name)))
    return TrialRow(
        result.task_id, trial, partial(_trace, result), run, arm=arm, model=metadata.model_name or ""
    )


def _trace(result: _Result) -> Trace:
    checks = [check(name, status == "passed") for name, status in (result.parser_results or {}).items()]
    mode = "" if result.failure_mode in (None, "unset", "none") else f"failure mode: {result.failure_mode}"
    if result.is_resolved is None:
        return Trace(result.instruction, checks=checks, error=mode or "the tests gave no result")
    return Trace(result.instruction, checks=checks, log=mode)
