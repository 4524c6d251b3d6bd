"""Flipwatch from Python."""

import asyncio
from collections.abc import AsyncGenerator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from os import PathLike, fspath
from typing import Any

from flipwatch.core.model.summary import Summary
from flipwatch.core.parsing.settings import convert
from flipwatch.core.readers import ReadOptions, open_results
from flipwatch.core.runner.events import Ended, Event
from flipwatch.core.runner.job import Job
from flipwatch.core.runner.runner import events
from flipwatch.core.summary import summarise

StrPath = str | PathLike[str]


def stream(suite: StrPath, *, out: StrPath | None = None, **options: Any) -> AsyncGenerator[Event]:
    """Run a suite as a stream of events. `options` are those of `flipwatch run`, such as `repeat`."""
    return events(_job(suite=suite, path=out, **options))


def stream_resumed(experiment: StrPath, **options: Any) -> AsyncGenerator[Event]:
    """Run what an experiment lacks, as a stream of events. `options` are those of `flipwatch resume`."""
    return events(_job(path=experiment, **options))


def run(suite: StrPath, *, out: StrPath | None = None, **options: Any) -> Summary:
    """Run a suite to its end."""
    return _finish(stream(suite, out=out, **options))


def resume(experiment: StrPath, **options: Any) -> Summary:
    """Run what an experiment lacks."""
    return _finish(stream_resumed(experiment, **options))


def control(experiment: StrPath, **options: Any) -> Summary:
    """Replay an experiment's fixtures through each arm's harness. The agent's tools run again."""
    return _finish(events(_job(task="control", path=experiment, **options)))


def rejudge(experiment: StrPath, **options: Any) -> Summary:
    """Judge an experiment's frozen traces `repeat` more times."""
    return _finish(events(_job(task="rejudge", path=experiment, **options)))


def report(*paths: StrPath, **options: Any) -> Summary:
    """Summarise experiments or other tools' results. `options` are the reader flags, such as `score`."""
    if isinstance(options.get("arm"), str):
        options["arm"] = (options["arm"],)
    with closing(open_results([fspath(path) for path in paths], ReadOptions(**options))) as source:
        return summarise(source.results)


def _job(**fields: Any) -> Job:
    plain = {name: fspath(value) if isinstance(value, PathLike) else value for name, value in fields.items()}
    return convert(plain, Job, "options")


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
