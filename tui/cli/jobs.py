"""Carrying out a job from the command line: under the screen, in the background or with plain progress."""

import asyncio
import gc
import os
import signal
from contextlib import aclosing, closing
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import click

from flipwatch.core.errors import ExitStatus
from flipwatch.core.runner.job import Job
from flipwatch.core.wording import shell_path
from flipwatch.tui.plain import PlainProgress, on_terminal, say

if TYPE_CHECKING:
    from flipwatch.core.model.results import Source

_RESUME_OPTIONS = ("--errors", "--spending-cap DOLLARS")  # each is needed if the reason names it
_STATUS = {"pass": ExitStatus.PASS, "blocked": ExitStatus.BLOCKED, "undecided": ExitStatus.UNDECIDED}


def carry_out(job: Job, *, headless: bool, as_json: bool, detach: bool = False) -> ExitStatus:
    if detach or (on_terminal() and not (headless or as_json)):
        return _in_background(job, detach=detach)
    path, interrupted = run_here(job)
    if path is None:
        return ExitStatus.INTERRUPTED
    from flipwatch.core.store.experiment import ExperimentFile

    with ExperimentFile(path) as experiment:
        status = _conclude(experiment, path, "json" if as_json else "text")
    return ExitStatus.INTERRUPTED if interrupted else status


def run_here(job: Job) -> tuple[Path | None, bool]:
    """Run with plain progress. Return the experiment's path if it began, and whether it was interrupted."""
    _import_numpy_without_threads()
    return asyncio.run(_follow(job))


def print_report(source: "Source", format: str, out: Path | None = None) -> ExitStatus:
    from flipwatch.core.reports import render
    from flipwatch.core.summary import summarise
    from flipwatch.tui.cli.options import write

    summary = summarise(source.results)
    write(render(format, source, summary), out)
    return _STATUS[summary.decision]


def _import_numpy_without_threads() -> None:
    """Its idle BLAS threads spin for a tenth of a short run's CPU. Agents must not inherit the setting."""
    if (name := "OPENBLAS_NUM_THREADS") not in os.environ:
        os.environ[name] = "1"
        import_module("numpy")
        del os.environ[name]


async def _follow(job: Job) -> tuple[Path | None, bool]:
    from flipwatch.core.runner.events import Started
    from flipwatch.core.runner.runner import cancel_on, events

    cancel_on(signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    progress, path = PlainProgress(warned=job.task == "control"), None
    try:
        async with aclosing(events(job, summary=False)) as stream:
            async for event in stream:
                if isinstance(event, Started):
                    path = event.path
                    gc.freeze()  # what start-up built lives to the end, and need not be scanned again
                progress.show(event)
    except asyncio.CancelledError:
        return path, True
    return path, False


def _in_background(job: Job, *, detach: bool) -> ExitStatus:
    from flipwatch.core.runner.background import Launch

    launch = Launch(job)
    if detach:
        path = launch.started()
        click.echo(path)
        _say_it_runs_on(path)
        return ExitStatus.PASS
    from flipwatch.core.store.experiment import ExperimentFile
    from flipwatch.tui.app import watch

    path = launch.started()
    with closing(ExperimentFile(path)) as experiment:
        if watch(experiment) == "left":
            _say_it_runs_on(path)
            return ExitStatus.UNDECIDED
        return _conclude(experiment, path, "text")


def _conclude(source: "Source", path: Path, format: str) -> ExitStatus:
    """End on the JSON report, or on a text that fits one screen."""
    from flipwatch.core.reports.text import brief
    from flipwatch.core.summary import summarise

    progress = source.results.progress
    if format == "json":
        status = print_report(source, format)
    else:
        summary = summarise(source.results)
        click.echo(brief(source, summary), nl=False)
        status = _STATUS[summary.decision]
    if progress.status == "stopped":
        options = "".join(f" {option}" for option in _RESUME_OPTIONS if option.split()[0] in progress.reason)
        say(f"{progress.reason}\nTo go on: flipwatch resume {shell_path(path)}{options}")
    return status


def _say_it_runs_on(path: Path) -> None:
    name = shell_path(path)
    say(f"Running in the background.\nTo attach: flipwatch watch {name}\nTo stop:   flipwatch stop {name}")
