"""Flipwatch from Python. Each function's options are those of the command of the same name."""

import asyncio
import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Literal, ParamSpec, TypeVar

import numpy as np

from flipwatch.core.errors import InputError, suggest
from flipwatch.core.explain.fork_target import find_target
from flipwatch.core.explain.forks import ForkReport, fork_report
from flipwatch.core.history import read_history
from flipwatch.core.history.model import History
from flipwatch.core.model.forks import ForkRequest
from flipwatch.core.model.results import Source
from flipwatch.core.model.summary import Summary
from flipwatch.core.parsing.settings import convert
from flipwatch.core.readers import ReadOptions, open_results
from flipwatch.core.reports.records import trial_records
from flipwatch.core.runner.events import Ended, Event
from flipwatch.core.runner.job import Job
from flipwatch.core.runner.runner import events
from flipwatch.core.store.experiment import ExperimentFile
from flipwatch.core.summary import summarise

StrPath = str | PathLike[str]
Names = str | Sequence[str]
_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")
_JOB_FIELDS = {"out": "path", "experiment": "path", "case": "cases", "family": "families", "arm": "arms"}


def _checked(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Refuse an unknown or missing argument with an InputError."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def checked(*arguments: _Parameters.args, **options: _Parameters.kwargs) -> _Result:
        name = f"flipwatch.{function.__name__}"
        for option in options.keys() - signature.parameters.keys():
            raise InputError(name, f"unknown option; {suggest(option, signature.parameters)}", option)
        try:
            signature.bind(*arguments, **options)
        except TypeError as error:
            raise InputError(name, str(error)) from None
        return function(*arguments, **options)

    return checked


@_checked
def run(
    suite: StrPath,
    *,
    out: StrPath | None = None,
    repeat: int | None = None,
    concurrency: int | None = None,
    timeout: float | None = None,
    spending_cap: float | None = None,
    seed: int | None = None,
    aa: bool = False,
    fixtures: StrPath | None = None,
    scheduler: str | None = None,
    case: Names = (),
    family: Names = (),
    arm: Names = (),
    flipping: StrPath | None = None,
    failing: StrPath | None = None,
    against: StrPath | None = None,
    share: bool = False,
) -> Summary:
    """Run a suite to its end."""
    return _finish(events(_job(locals())))


@_checked
def stream(
    suite: StrPath,
    *,
    out: StrPath | None = None,
    repeat: int | None = None,
    concurrency: int | None = None,
    timeout: float | None = None,
    spending_cap: float | None = None,
    seed: int | None = None,
    aa: bool = False,
    fixtures: StrPath | None = None,
    scheduler: str | None = None,
    case: Names = (),
    family: Names = (),
    arm: Names = (),
    flipping: StrPath | None = None,
    failing: StrPath | None = None,
    against: StrPath | None = None,
    share: bool = False,
) -> AsyncGenerator[Event]:
    """Run a suite as a stream of events."""
    return events(_job(locals()))


@_checked
def resume(
    experiment: StrPath,
    *,
    errors: bool = False,
    repeat: int | None = None,
    concurrency: int | None = None,
    timeout: float | None = None,
    spending_cap: float | None = None,
    scheduler: str | None = None,
    accept_code_change: bool = False,
) -> Summary:
    """Run what an experiment lacks."""
    return _finish(events(_job(locals())))


@_checked
def stream_resumed(
    experiment: StrPath,
    *,
    errors: bool = False,
    repeat: int | None = None,
    concurrency: int | None = None,
    timeout: float | None = None,
    spending_cap: float | None = None,
    scheduler: str | None = None,
    accept_code_change: bool = False,
) -> AsyncGenerator[Event]:
    """Run what an experiment lacks, as a stream of events."""
    return events(_job(locals()))


@_checked
def control(
    experiment: StrPath,
    *,
    latencies: bool = False,
    concurrency: int | None = None,
    scheduler: str | None = None,
) -> Summary:
    """Replay an experiment's recorded responses through each arm. The agent's tools run again."""
    return _finish(events(_job(locals(), task="control")))


@_checked
def rejudge(experiment: StrPath, *, repeat: int | None = None, concurrency: int | None = None) -> Summary:
    """Judge an experiment's stored traces `repeat` more times."""
    return _finish(events(_job(locals(), task="rejudge")))


@_checked
def regrade(
    experiment: StrPath,
    *,
    out: StrPath | None = None,
    concurrency: int | None = None,
    spending_cap: float | None = None,
) -> Summary:
    """Grade an experiment's trials with its suite's present checks, into a new experiment."""
    options = {"regrade": experiment, "out": out, "concurrency": concurrency, "spending_cap": spending_cap}
    return _finish(events(_job(options)))


@_checked
def fork(
    experiment: StrPath,
    *,
    case: str,
    arm: str | None = None,
    run: int | None = None,
    budget: int | None = None,
    at: int | None = None,
    repeat: int | None = None,
    concurrency: int | None = None,
    spending_cap: float | None = None,
    scheduler: str | None = None,
) -> ForkReport:
    """Search a failing trial for the call that decides it or, with `at`, test a fix from there.

    It makes live calls, and the agent's tools run again.
    """
    options = dict(locals())
    request = convert(
        {name: options.pop(name) for name in ForkRequest.__struct_fields__}, ForkRequest, "options"
    )
    job = _job(options, task="fork")
    with ExperimentFile(Path(experiment)) as source:
        target = find_target(source, request).at
        request.arm, request.run = source.results.design.arms[target.arm].name, target.run
        job.fork = request
        _finish(events(job))
        source.refresh()
        return fork_report(source, request)


@_checked
def report(
    *paths: StrPath,
    case: str | None = None,
    run: str | None = None,
    arm: Names = (),
    input: str | None = None,
    verdict: str | None = None,
    score: str | None = None,
    compliant: str | None = None,
    family: str | None = None,
    severity: str | None = None,
    error: str | None = None,
    cost: str | None = None,
    selection: str | None = None,
    later: str | None = None,
    start: float | None = None,
    later_start: float | None = None,
    direction: Literal["higher", "lower"] = "higher",
    threshold: float | None = None,
    scorer: str | None = None,
    passing: Names = (),
) -> Summary:
    """Summarise experiments, or other tools' results."""
    with _opened(**locals()) as source:
        return summarise(source.results)


@_checked
def trials(
    *paths: StrPath,
    traces: bool = False,
    case: str | None = None,
    run: str | None = None,
    arm: Names = (),
    input: str | None = None,
    verdict: str | None = None,
    score: str | None = None,
    compliant: str | None = None,
    family: str | None = None,
    severity: str | None = None,
    error: str | None = None,
    cost: str | None = None,
    selection: str | None = None,
    later: str | None = None,
    start: float | None = None,
    later_start: float | None = None,
    direction: Literal["higher", "lower"] = "higher",
    threshold: float | None = None,
    scorer: str | None = None,
    passing: Names = (),
) -> list[dict[str, Any]]:
    """Return one record for each stored trial, with its trace if `traces`, as a DataFrame takes them."""
    with _opened(**{name: value for name, value in locals().items() if name != "traces"}) as source:
        return list(trial_records(source, traces=traces))


@_checked
def history(
    *paths: StrPath,
    follow: str | None = None,
    case: str | None = None,
    run: str | None = None,
    arm: Names = (),
    input: str | None = None,
    verdict: str | None = None,
    score: str | None = None,
    compliant: str | None = None,
    family: str | None = None,
    severity: str | None = None,
    error: str | None = None,
    cost: str | None = None,
    selection: str | None = None,
    later: str | None = None,
    start: float | None = None,
    later_start: float | None = None,
    direction: Literal["higher", "lower"] = "higher",
    threshold: float | None = None,
    scorer: str | None = None,
    passing: Names = (),
) -> History:
    """Follow one suite's experiments over time. With no path, the latest experiment's suite."""
    options = {name: value for name, value in locals().items() if name not in ("paths", "follow")}
    return read_history(_files(paths), ReadOptions.from_arguments(**options), follow)


def _files(paths: Sequence[StrPath]) -> list[str]:
    if not all(paths):
        raise InputError("paths", "one of them is empty")
    return convert([_plain(path) for path in paths], list[str], "paths")


def _opened(paths: Sequence[StrPath], **options: Any) -> closing[Source]:
    if not paths:
        raise InputError("paths", "name at least one file or folder")
    return closing(open_results(_files(paths), ReadOptions.from_arguments(**options)))


def _job(arguments: dict[str, Any], **fields: Any) -> Job:
    for name, value in arguments.items():
        one_name = name in ("case", "family", "arm") and isinstance(value, str)
        fields[_JOB_FIELDS.get(name, name)] = [value] if one_name else _plain(value)
        if name in ("suite", "experiment", "regrade") and not value:
            raise InputError("options", "name a file", name)
    return convert(fields, Job, "options")


def _plain(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    return fspath(value) if isinstance(value, PathLike) else value


def _finish(stream: AsyncGenerator[Event]) -> Summary:
    async def last() -> Summary:
        (ended,) = [event async for event in stream if isinstance(event, Ended)]
        return ended.summary

    in_a_loop = False
    with suppress(RuntimeError):
        in_a_loop = asyncio.get_running_loop() is not None
    if not in_a_loop:
        return asyncio.run(last())
    # A notebook's own loop cannot be entered again, so the run gets a loop and a thread to itself.
    with closing(asyncio.new_event_loop()) as loop, ThreadPoolExecutor(1) as thread:
        task = loop.create_task(last())
        try:
            return thread.submit(loop.run_until_complete, task).result()
        finally:
            loop.call_soon_threadsafe(task.cancel)
