"""Sends a viewer's request to the experiment's runner, or starts a runner for it."""

import time

from flipwatch.core.errors import FlipwatchError
from flipwatch.core.model.forks import ForkRequest
from flipwatch.core.model.request import Action, Request
from flipwatch.core.runner.background import Launch
from flipwatch.core.runner.job import Job
from flipwatch.core.store.experiment import ExperimentFile
from flipwatch.core.store.lock import has_runner

__all__ = ["Action", "request"]

_SECONDS_TO_DELIVER = 2.0


def request(
    experiment: ExperimentFile,
    action: Action,
    count: int = 0,
    *,
    case: int | None = None,
    fork: ForkRequest | None = None,
) -> None:
    """`count` is the runs to add, to one `case` or to all, or else the times to judge again."""
    if has_runner(experiment.path) and _delivered(experiment, Request(action, count, case, fork)):
        return
    job = Job(path=str(experiment.path), only_case=case, fork=fork)
    if action == "runs":
        job.repeat = experiment.results.progress.runs_of(case) + count
    elif action == "control" or action == "rejudge" or action == "fork":
        job.task, job.repeat = action, count or None
    elif action != "continue":
        raise FlipwatchError(f"{experiment.path}: nothing is running")
    Launch(job).started()


def _delivered(experiment: ExperimentFile, request: Request) -> bool:
    """Return False if the runner ended without taking it. One that is still starting will take it later."""
    number = experiment.add_request(request)
    give_up = time.monotonic() + _SECONDS_TO_DELIVER
    while time.monotonic() < give_up:
        alive = has_runner(experiment.path)
        if number not in experiment.requests(number - 1):
            return True
        if not alive:
            return request.action in ("stop", "pause")
        time.sleep(0.02)
    return True
