"""tau-bench: a list of `EnvRunResult`."""

from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct

from flipwatch.core.model.records import ErrorKind, Trial
from flipwatch.core.model.trace import Trace
from flipwatch.core.parsing.documents import as_text
from flipwatch.core.parsing.transcript import chat_steps
from flipwatch.core.readers.options import ReadOptions
from flipwatch.core.readers.result_table import (
    ResultTable,
    TrialRow,
    build_table,
    check,
    content_digest,
    digest,
    errored,
    fault_kind,
    final_answer,
    graded,
    shaped,
)

ORIGIN = "tau-bench"


class _Result(Struct):
    """One trial."""

    task_id: int | str
    reward: float | None
    info: dict[str, Any] | None = None
    traj: list[dict[str, Any]] | None = None
    trial: int | None = None


def recognises(document: Any) -> bool:
    first = document[0] if isinstance(document, list) and document else None
    return isinstance(first, dict) and {"task_id", "reward", "traj"} <= first.keys()


def read(document: Any, path: Path, options: ReadOptions) -> ResultTable:
    results = shaped(document, list[_Result], path, ORIGIN)
    table = build_table(path, ORIGIN, list(map(_row, results)), options)
    table.score_name, table.errors_fail = "reward", True
    return table


def rewarded(reward: float | None) -> Trial:
    """Both tau benchmarks count only a full reward as a success."""
    if reward is None or reward != reward:
        return errored(ErrorKind.GRADER)
    trial = graded(abs(reward - 1) <= 1e-6)
    trial.score = reward
    return trial


def count_replies(trial: Trial, messages: list[dict[str, Any]]) -> None:
    if replies := [message.get("content") for message in messages if message.get("role") == "assistant"]:
        trial.steps = len(replies)
        trial.digest = digest(as_text(next(filter(None, reversed(replies)), "")))


def _row(result: _Result) -> TrialRow:
    """The ids of each domain start from 0, and the file does not name its domain."""
    task = (result.info or {}).get("task")
    content = content_digest(task["instruction"]) if isinstance(task, dict) and "instruction" in task else ""
    return TrialRow(
        str(result.task_id), _trial(result), partial(_trace, result), result.trial, case_digest=content
    )


def _trial(result: _Result) -> Trial:
    if "error" in (info := result.info or {}):
        return errored(fault_kind(as_text(info["error"])))
    trial = rewarded(result.reward)
    count_replies(trial, result.traj or [])
    return trial


def _trace(result: _Result) -> Trace:
    info = result.info or {}
    task = info.get("task") or {}
    steps = chat_steps(result.traj or [])
    trace = Trace(task.get("instruction"), task.get("actions"), final_answer(steps), steps)
    trace.error, trace.log = as_text(info.get("error")), as_text(info.get("traceback"))
    details = (info.get("reward_info") or {}).get("info") or {}
    if "r_actions" in details:
        trace.checks.append(check("database state", details["r_actions"] == 1))
    trace.checks += [
        check(f"says {text}", bool(said)) for text, said in (details.get("outputs") or {}).items()
    ]
    if "error" not in info:
        passed = abs((result.reward or 0) - 1) <= 1e-6
        trace.checks.append(check("reward", passed, f"reward {result.reward}"))
    return trace
