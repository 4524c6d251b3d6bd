"""Getting to the point where trials can start: a checked suite, a ready executor and a file to write to."""

import asyncio
import secrets
import time
from contextlib import AsyncExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

from flipwatch.core.harness.executor import Executor
from flipwatch.core.harness.trial import Harness
from flipwatch.core.model.results import Design, Results, check_size
from flipwatch.core.runner import recordings, run_configs
from flipwatch.core.runner.control import replayable_arms
from flipwatch.core.runner.job import Job
from flipwatch.core.store import home
from flipwatch.core.store.experiment import ExperimentFile
from flipwatch.core.store.run_config import RunConfig
from flipwatch.core.store.writer import Writer, refuse_existing
from flipwatch.core.suite.load import load_suite
from flipwatch.core.suite.model import DEFAULT_RUNS, Suite


@dataclass
class Ready:
    suite: Suite
    executor: Executor
    warm: Results | None


@dataclass
class Opened:
    experiment: ExperimentFile
    writer: Writer
    config: RunConfig
    last_request: int = 0  # this one and those before it were meant for an earlier runner
    ready: Ready | None = None
    kept_fixtures: recordings.Recordings | None = None


async def open_job(job: Job, cleanup: AsyncExitStack) -> Opened:
    if job.suite:
        return await _start_suite(job, job.suite, cleanup)
    if job.command:
        from flipwatch.core.runner.repeats import command_design

        config = run_configs.command_config(job)
        return _create(job, command_design(config, job.repeat or DEFAULT_RUNS), config, cleanup)
    return _reopen(job, cleanup)


def executor_for(suite: Suite, config: RunConfig, *, offline: bool) -> Executor:
    if not config.scheduler:
        return Harness(suite, offline=offline)
    from flipwatch.core.runner.cluster import Cluster

    return Cluster(config.scheduler, suite, aa=config.aa, offline=offline)


async def get_ready(suite: Suite, config: RunConfig, cleanup: AsyncExitStack) -> Ready:
    ready = Ready(suite, executor_for(suite, config, offline=False), None)
    cleanup.push_async_callback(ready.executor.aclose)
    if (rule := suite.settings.rule).warm and rule.adaptive:
        from flipwatch.core.readers import open_results

        with closing(open_results([str(suite.folder / rule.warm)])) as source:
            ready.warm = source.results
    await ready.executor.prepare()
    return ready


async def _start_suite(job: Job, file: str, cleanup: AsyncExitStack) -> Opened:
    if job.path:
        refuse_existing(Path(job.path))
    config = run_configs.with_overrides(
        RunConfig(suite_path=str(Path(file).parent.resolve() / Path(file).name), aa=job.aa), job
    )
    suite = run_configs.apply_overrides(load_suite(file, aa=job.aa), config)
    settings = suite.settings
    settings.repeat = job.repeat or settings.repeat
    check_size(file, len(suite.arms), len(suite.cases), settings.repeat)
    seed = next(seed for seed in (job.seed, settings.seed, secrets.randbits(48)) if seed is not None)
    design = suite.design(seed, time.time())
    kept = job.fixtures or (settings.fixtures and suite.folder / settings.fixtures)
    kept_fixtures = recordings.from_file(Path(kept), design, replayable_arms(suite)) if kept else None
    ready = await get_ready(suite, config, cleanup)
    opened = _create(job, design, run_configs.describe(config, suite), cleanup)
    opened.ready, opened.kept_fixtures = ready, kept_fixtures
    return opened


def _create(job: Job, design: Design, config: RunConfig, cleanup: AsyncExitStack) -> Opened:
    path = Path(job.path) if job.path else home.new_path(design.name)
    config.home = str(path.resolve().parent)
    writer = Writer.create(path, design, run_configs.without_secrets(config))
    cleanup.push_async_callback(asyncio.to_thread, writer.close)
    with suppress(OSError):  # a home folder that cannot be written is no reason not to run
        home.remember(path)
    return Opened(cleanup.enter_context(ExperimentFile(path)), writer, config)


def _reopen(job: Job, cleanup: AsyncExitStack) -> Opened:
    experiment = cleanup.enter_context(ExperimentFile(Path(job.path or home.latest())))
    last_request = max((request[0] for request in experiment.requests()), default=0)
    why_it_stopped = experiment.results.progress.reason
    writer = Writer.reopen(experiment.path)
    cleanup.push_async_callback(asyncio.to_thread, writer.close)
    experiment.refresh()  # another runner may have written until the lock was ours
    if (progress := experiment.results.progress).status == "running":
        progress.status, progress.reason = "stopped", why_it_stopped
    return Opened(experiment, writer, run_configs.with_overrides(experiment.config(), job), last_request)
