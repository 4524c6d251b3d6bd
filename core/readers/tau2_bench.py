"""tau2-bench: one file of `Results`, or `results.json` with a folder of simulations beside it."""

from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from flipwatch.core.model.records import Outcome, Usage
from flipwatch.core.model.trace import CheckResult, Trace
from flipwatch.core.parsing.documents import as_text
from flipwatch.core.parsing.files import folder_entries
from flipwatch.core.parsing.transcript import chat_steps
from flipwatch.core.readers.options import ReadOptions
from flipwatch.core.readers.result_table import (
    ResultTable,
    TrialRow,
    beside,
    build_table,
    check,
    content_digest,
    errored,
    fault_kind,
    final_answer,
    known,
    load_json,
    set_start,
    set_tokens,
    shaped,
    unfinished,
    unix_time,
)
from flipwatch.core.readers.tau_bench import count_replies, rewarded

ORIGIN = "tau2-bench"
_BROKEN = ("infrastructure_error", "unexpected_error")  # other endings are graded, and the agent's own doing


class _Agent(Struct):
    """The agent under test."""

    llm: str | None = None


class _Environment(Struct):
    """The domain, such as airline."""

    domain_name: str = ""


class _Info(Struct):
    """What was run."""

    num_trials: int = 0
    agent_info: _Agent = field(default_factory=_Agent)
    environment_info: _Environment = field(default_factory=_Environment)


class _Task(Struct):
    """One task and what counts as solving it."""

    id: int | str
    user_scenario: Any = None
    evaluation_criteria: Any = None


class _Reward(Struct):
    """A simulation's reward and its parts."""

    reward: float | None = None
    nl_assertions: Any = None
    communicate_checks: Any = None
    reward_breakdown: dict[str, float] | None = None


class _Tokens(Struct):
    """One message's token counts."""

    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Simulation(Struct):
    """One trial."""

    task_id: int | str
    trial: int | None = None
    termination_reason: str = ""
    end_time: str | None = None
    duration: float | None = None
    agent_cost: float | None = None
    reward_info: _Reward | None = None
    messages: list[dict[str, Any]] | None = None
    info: dict[str, Any] | None = None


class _Results(Struct):
    """The whole file."""

    info: _Info
    tasks: list[_Task]
    simulations: list[_Simulation] = []


def recognises(document: Any) -> bool:
    if not isinstance(document, dict) or not {"info", "tasks"} <= document.keys():
        return False
    return "simulations" in document or "simulation_index" in document


def read(document: Any, path: Path, options: ReadOptions) -> ResultTable:
    results = shaped(document, _Results, path, ORIGIN)
    tasks = {str(task.id): task for task in results.tasks}
    model = results.info.agent_info.llm or ""
    simulations = results.simulations or _simulations_beside(path)
    rows = [_row(path, simulation, tasks.get(str(simulation.task_id)), model) for simulation in simulations]
    table = build_table(path, ORIGIN, rows, options, tasks)
    table.score_name, table.task = "reward", results.info.environment_info.domain_name
    set_start(table.design, unix_time(document.get("timestamp")))
    for case in table.design.cases if options.input != "none" else ():
        if task := tasks.get(case.id):
            case.digest = content_digest([task.user_scenario, task.evaluation_criteria])
    if results.info.num_trials > 0:
        unfinished(table, results.info.num_trials)
    return table


def _simulations_beside(path: Path) -> list[_Simulation]:
    folder = path.parent / "simulations"
    entries = folder_entries(folder) if folder.is_dir() else []
    files = [beside(path, f"simulations/{entry.name}") for entry in entries if entry.name.endswith(".json")]
    return [shaped(load_json(file), _Simulation, file, ORIGIN) for file in files if file]


def _fault(simulation: _Simulation) -> str:
    if simulation.termination_reason not in _BROKEN:
        return ""
    return as_text((simulation.info or {}).get("error")) or simulation.termination_reason


def _row(path: Path, simulation: _Simulation, task: _Task | None, model: str) -> TrialRow:
    reward = simulation.reward_info.reward if simulation.reward_info else None
    trial = errored(fault_kind(fault)) if (fault := _fault(simulation)) else rewarded(reward)
    trial.seconds, trial.finished = known(simulation.duration), unix_time(simulation.end_time)
    messages = simulation.messages or []
    count_replies(trial, messages)
    used = [
        message["usage"]
        for message in messages
        if message.get("role") == "assistant" and message.get("usage")
    ]
    counts = shaped(used, list[_Tokens], path, ORIGIN)
    usage = Usage(
        input=sum(count.prompt_tokens or 0 for count in counts),
        output=sum(count.completion_tokens or 0 for count in counts),
    )
    set_tokens(trial, usage)
    trial.cost = known(simulation.agent_cost or None)  # 0 stands for a model that it has no price for
    trace = partial(_trace, simulation, task, Outcome(trial.outcome), {model: usage} if counts else {})
    return TrialRow(str(simulation.task_id), trial, trace, simulation.trial, arm=model, model=model)


def _trace(simulation: _Simulation, task: _Task | None, outcome: Outcome, usage: dict[str, Usage]) -> Trace:
    steps = chat_steps(simulation.messages or [])
    trace = Trace(output=final_answer(steps), steps=steps, error=_fault(simulation), usage=usage)
    if task:
        trace.input, trace.expected = task.user_scenario, task.evaluation_criteria
    if simulation.reward_info and outcome != Outcome.ERROR:
        reason = f"reward {simulation.reward_info.reward}; ended by {simulation.termination_reason}"
        trace.checks = [*_checks(simulation.reward_info), check("reward", outcome == Outcome.PASS, reason)]
    return trace


def _checks(reward: _Reward) -> list[CheckResult]:
    """The parts that the reward is the product of, each with the assertions that it missed."""
    missed = {
        part: "; ".join(as_text(item.get(key)) for item in items or [] if not item.get("met"))
        for part, items, key in (
            ("COMMUNICATE", reward.communicate_checks, "info"),
            ("NL_ASSERTION", reward.nl_assertions, "nl_assertion"),
        )
    }
    missed["DB"] = "the database does not end in the expected state"
    parts = (reward.reward_breakdown or {}).items()
    return [check(part, value == 1, "" if value == 1 else missed.get(part, "")) for part, value in parts]
