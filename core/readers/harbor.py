"""Harbor: a job's folder holds a `result.json` of its own, and one in the folder of each trial."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from math import isfinite
from pathlib import Path
from typing import Any, Literal

import numpy as np
from msgspec import Struct

from flipwatch.core.errors import InputError
from flipwatch.core.model.records import Outcome, Usage
from flipwatch.core.model.trace import Step, Trace
from flipwatch.core.parsing.transcript import content_text
from flipwatch.core.readers.named_scores import NamedScores, numbers_of
from flipwatch.core.readers.options import ReadOptions
from flipwatch.core.readers.result_table import (
    ResultTable,
    TrialRow,
    beside,
    build_table,
    check,
    end_of,
    errored,
    fault_kind,
    final_answer,
    known,
    load_json,
    not_ended,
    set_start,
    set_tokens,
    shaped,
    unix_time,
)

ORIGIN = "Harbor"
RESULT = "result.json"
_CUT_NAME = 30  # a trial's name keeps 32 characters of its task's, less any dashes at the end
# In a file with no `reward_valid`, the reward stands after these: the agent had its chance.
_AGENTS_OWN = (
    "AgentTimeoutError",
    "NonZeroAgentExitCodeError",
    "ContextWindowExceededError",
    "ContextLengthExceededError",
    "OutputTokenExceededError",
    "OutputLengthExceededError",
    "AgentSafetyRefusalError",
    "ContentPolicyViolationError",
)
_SPEAKERS: dict[str, Literal["system", "user", "assistant"]] = {"system": "system", "user": "user"}


class _Model(Struct):
    """The agent's model."""

    name: str = ""


class _Agent(Struct):
    """The agent under test."""

    name: str = ""
    model_info: _Model | None = None


class _Spent(Struct):
    """The agent's tokens and cost."""

    n_input_tokens: int | None = None  # the cached ones included
    n_cache_tokens: int | None = None
    n_output_tokens: int | None = None
    cost_usd: float | None = None


class _Verified(Struct):
    """The verifier's rewards, by name."""

    rewards: dict[str, Any] | None = None


class _Exception(Struct):
    """What a trial or a step raised."""

    exception_type: str = ""
    exception_message: str = ""


class _Timing(Struct):
    """When the agent ran."""

    started_at: str | None = None
    finished_at: str | None = None


class _Part(Struct):
    """What a trial and each of its steps both record."""

    agent_result: _Spent | None = None
    exception_info: _Exception | None = None


class _Trial(_Part, kw_only=True):
    """One trial's `result.json`."""

    task_name: str
    task_checksum: str = ""  # of its instruction, environment and tests
    source: str | None = None
    agent_info: _Agent | None = None
    verifier_result: _Verified | None = None
    reward_valid: bool | None = None
    finished_at: str | None = None
    agent_execution: _Timing | None = None
    step_results: list[_Part] | None = None

    @property
    def rewards(self) -> dict[str, Any]:
        return (self.verifier_result and self.verifier_result.rewards) or {}

    @property
    def exceptions(self) -> list[_Exception]:
        return [part.exception_info for part in (self, *(self.step_results or [])) if part.exception_info]

    @property
    def fault(self) -> str:
        return "\n".join(f"{raised.exception_type}: {raised.exception_message}" for raised in self.exceptions)


class _Totals(Struct):
    """One agent's trials on one data set, by how they ended."""

    reward_stats: dict[str, dict[str, list[str]]] = {}  # reward → value → trials
    exception_stats: dict[str, list[str]] = {}


class _Stats(Struct):
    """A job's totals."""

    evals: dict[str, _Totals] = {}


def is_job(document: Any) -> bool:
    return isinstance(document, dict) and {"n_total_trials", "stats"} <= document.keys()


def has_trials(job: Path) -> bool:
    return any(job.parent.glob(f"*/{RESULT}"))


def recognises(document: Any) -> bool:
    if not isinstance(document, dict):
        return False
    return is_job(document) or (
        "task_name" in document and not document.keys().isdisjoint(("verifier_result", "exception_info"))
    )


def read(document: Any, path: Path, options: ReadOptions) -> ResultTable:
    if is_job(document):
        return _read_job(document, path, options)
    table = _read_trials([document], path, options)
    if isfinite(finished := table.columns["finished"][0]):
        table.sort_time = finished
    return table


def _read_job(document: dict[str, Any], path: Path, options: ReadOptions) -> ResultTable:
    """The job says whether it finished. Its account of the trials counts only if their folders are gone."""
    listed = [] if has_trials(path) else document.get("trial_results")
    tallied = [] if listed or has_trials(path) else _tallied(shaped(document["stats"], _Stats, path, ORIGIN))
    table = _read_trials(listed or tallied, path, options)
    if tallied:
        _refuse_cut_names(table, path)
        table.progress.notes.append("The trials' folders are missing, so there are no traces or costs.")
    if "finished_at" in document and not document["finished_at"]:
        not_ended(table, path, f"The job, which plans {document['n_total_trials']} trials,")
    set_start(table.design, unix_time(document.get("started_at")))
    return table


def _tallied(stats: _Stats) -> list[dict[str, Any]]:
    """Trials from the job's totals, which list each as `task__suffix` under `agent__model__dataset`."""
    trials = []
    for key, totals in stats.evals.items():
        rewards: dict[str, dict[str, str]] = defaultdict(dict)
        for reward, by_value in totals.reward_stats.items():
            for value, name in ((value, name) for value, names in by_value.items() for name in names):
                rewards[name][reward] = value
        raised = {name: kind for kind, names in totals.exception_stats.items() for name in names}
        agent, *model, source = key.split("__") if "__" in key else (key, "")
        trials += [
            {
                "task_name": name.rpartition("__")[0] or name,
                "source": source,
                "agent_info": {"name": agent, "model_info": {"name": "__".join(model)}},
                "verifier_result": {"rewards": rewards.get(name)},
                "exception_info": {"exception_type": raised[name]} if name in raised else None,
            }
            for name in sorted({*rewards, *raised})  # by their random suffixes, and so not by reward
        ]
    return trials


def _refuse_cut_names(table: ResultTable, path: Path) -> None:
    """Tasks whose names start alike would pass for one task that flips."""
    runs = np.zeros(len(table.design.cases), int)
    np.maximum.at(runs, table.columns["case"], table.columns["run"])
    cut = np.array([len(case.id) >= _CUT_NAME for case in table.design.cases])
    for at in np.flatnonzero(cut & (runs > runs[~cut].max(initial=1))):
        cause = f"several tasks may start with {table.design.cases[at].id!r}, which is all that it keeps"
        raise InputError(path, f"{cause}; open the job's folder, with its trials' folders")


def _read_trials(documents: Any, path: Path, options: ReadOptions) -> ResultTable:
    results = shaped(documents, list[_Trial], path, ORIGIN)
    scores = NamedScores(path, [result.rewards for result in results], options)
    table = build_table(path, ORIGIN, [_row(path, result, scores) for result in results], options)
    table.score_name, table.errors_fail = scores.name, True
    return table


def _row(path: Path, result: _Trial, scores: NamedScores) -> TrialRow:
    valid = result.reward_valid
    if valid is None:
        valid = bool(result.rewards) and all(
            raised.exception_type in _AGENTS_OWN for raised in result.exceptions
        )
    trial = scores.trial(result.rewards) if valid or not result.fault else errored(fault_kind(result.fault))
    parts = [result] if result.agent_result else result.step_results or []
    spent = [part.agent_result for part in parts if part.agent_result]
    counts = (
        Usage(one.n_input_tokens or 0, one.n_cache_tokens or 0, 0, one.n_output_tokens or 0) for one in spent
    )
    set_tokens(trial, sum(counts, Usage()))
    if spent:
        trial.cost = sum(known(one.cost_usd) for one in spent)
    if timing := result.agent_execution:
        trial.seconds = known(unix_time(timing.finished_at) - unix_time(timing.started_at))
    trial.finished = unix_time(result.finished_at)
    agent = result.agent_info or _Agent()
    model = agent.model_info.name if agent.model_info else ""
    trace = partial(_trace, path, result, trial.outcome == Outcome.ERROR)
    arm = "/".join(filter(None, (agent.name, model)))
    return TrialRow(
        result.task_name, trial, trace, None, arm, result.source or "", model, result.task_checksum
    )


def _trace(path: Path, result: _Trial, broke: bool) -> Trace:
    trajectory = beside(path, "agent/trajectory.json")
    steps = [step for entry in load_json(trajectory)["steps"] for step in _steps(entry)] if trajectory else []
    trace = Trace(output=final_answer(steps), steps=steps, scores=numbers_of(result.rewards))
    trace.input = next((step.text for step in steps if step.kind == "user"), None)
    if broke:
        trace.error = result.fault or "the verifier gave no reward"
    else:
        binary = {name: value for name, value in trace.scores.items() if value in (0, 1)}
        trace.checks = [check(name, value == 1, result.fault) for name, value in binary.items()]
    trace.log = end_of(beside(path, "verifier/test-stdout.txt"))
    return trace


def _steps(entry: dict[str, Any]) -> Iterator[Step]:
    """One step of a trajectory in ATIF, Harbor's format for them."""
    if text := content_text(entry.get("message")):
        yield Step(_SPEAKERS.get(entry["source"], "assistant"), text)
    tools = {}
    for call in entry.get("tool_calls") or []:
        name = tools[call.get("tool_call_id")] = str(call.get("function_name"))
        yield Step("tool_call", name=name, arguments=call.get("arguments"))
    for seen in (entry.get("observation") or {}).get("results") or []:
        yield Step(
            "tool_result", content_text(seen.get("content")), tools.get(seen.get("source_call_id"), "")
        )
