"""Opens a job: checks its suite, prepares an executor, and creates or reopens the experiment file."""

import asyncio
import secrets
import subprocess
import time
from contextlib import AsyncExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from flipwatch.core.errors import InputError
from flipwatch.core.harness.executor import Executor
from flipwatch.core.harness.trial import Harness
from flipwatch.core.model.results import Design, Results, check_size
from flipwatch.core.runner import partial, recordings, regrade, run_configs
from flipwatch.core.runner.control import replayable_arms
from flipwatch.core.runner.job import Job
from flipwatch.core.runner.stored_baseline import StoredBaseline
from flipwatch.core.runtime.meter import Meter
from flipwatch.core.store import home
from flipwatch.core.store.experiment import ExperimentFile
from flipwatch.core.store.run_config import RunConfig
from flipwatch.core.store.writer import Writer, refuse_existing
from flipwatch.core.suite.identity import set_case_digests
from flipwatch.core.suite.load import load_suite
from flipwatch.core.suite.model import DEFAULT_RUNS, Suite


@dataclass
class PreparedSuite:
    """A suite whose executor is ready to run trials."""

    suite: Suite
    executor: Executor
    warm: Results | None


@dataclass
class OpenExperiment:
    """An experiment file that this runner has locked."""

    experiment: ExperimentFile
    writer: Writer
    config: RunConfig
    meter: Meter = field(default_factory=Meter)
    last_request: int = 0  # this one and those before it were meant for an earlier runner
    prepared: PreparedSuite | None = None
    kept_fixtures: recordings.Recordings | None = None


async def open_job(job: Job, cleanup: AsyncExitStack) -> OpenExperiment:
    if job.suite:
        return await _start_suite(job, job.suite, cleanup)
    if job.regrade:
        return await _start_regrade(job, Path(job.regrade), cleanup)
    if job.command:
        from flipwatch.core.runner.repeats import command_design

        config = run_configs.command_config(job)
        design = command_design(config, job.repeat or DEFAULT_RUNS)
        design.commit = _git_commit(Path.cwd())
        return _create(job, design, config, cleanup)
    return _reopen(job, cleanup)


def executor_for(suite: Suite, config: RunConfig, meter: Meter, *, offline: bool = False) -> Executor:
    if not config.scheduler:
        return Harness(suite, meter, offline=offline)
    from flipwatch.core.runner.cluster import Cluster

    return Cluster(config.scheduler, suite, meter, aa=config.aa, offline=offline)


async def prepare_suite(
    suite: Suite, config: RunConfig, meter: Meter, cleanup: AsyncExitStack
) -> PreparedSuite:
    prepared = PreparedSuite(suite, executor_for(suite, config, meter), None)
    cleanup.push_async_callback(prepared.executor.aclose)
    if (rule := suite.settings.rule).warm and rule.adaptive:
        from flipwatch.core.readers import open_results

        with closing(open_results([str(suite.folder / rule.warm)])) as source:
            prepared.warm = source.results
    await prepared.executor.prepare()
    return prepared


async def _start_suite(job: Job, file: str, cleanup: AsyncExitStack) -> OpenExperiment:
    if job.path:
        refuse_existing(Path(job.path))
    config = run_configs.with_overrides(
        RunConfig(suite_path=str(Path(file).parent.resolve() / Path(file).name), aa=job.aa), job
    )
    suite = run_configs.apply_overrides(load_suite(file, aa=job.aa), config)
    settings = suite.settings
    if job.aa and (job.share or job.against):
        raise InputError(
            "--aa", "measures the noise between two live draws, so it takes no --share or --against"
        )
    settings.share |= job.share
    config.scope, selection = partial.choose(suite, job)
    baseline = None
    if job.against:
        baseline = StoredBaseline(cleanup.enter_context(ExperimentFile(Path(job.against))), suite)
        baseline.add_to(config.scope, suite)
    suite.narrow(config.scope)
    settings.repeat = job.repeat or settings.repeat
    check_size(file, len(suite.arms), len(suite.cases), settings.repeat)
    seed = next(seed for seed in (job.seed, settings.seed, secrets.randbits(48)) if seed is not None)
    design = suite.design(seed, time.time())
    design.selection, design.commit = selection, _git_commit(suite.folder)
    set_case_digests(design.cases, suite)
    if baseline:
        baseline.describe_in(design)
    kept = job.fixtures or (settings.fixtures and suite.folder / settings.fixtures)
    kept_fixtures = recordings.from_file(Path(kept), design, replayable_arms(suite)) if kept else None
    meter = Meter()
    prepared = await prepare_suite(suite, config, meter, cleanup)
    opened = _create(job, design, run_configs.describe(config, suite), cleanup, baseline)
    opened.meter, opened.prepared, opened.kept_fixtures = meter, prepared, kept_fixtures
    return opened


async def _start_regrade(job: Job, file: Path, cleanup: AsyncExitStack) -> OpenExperiment:
    if job.path:
        refuse_existing(Path(job.path))
    with ExperimentFile(file) as original:
        config = run_configs.with_overrides(original.config(), job)
        suite = regrade.suite_to_regrade(original, config)
        design = regrade.regraded_design(original, suite)
    meter = Meter()
    prepared = await prepare_to_regrade(suite, meter, cleanup)
    opened = _create(job, design, regrade.regraded_config(config, suite), cleanup)
    opened.meter, opened.prepared = meter, prepared
    return opened


async def prepare_to_regrade(suite: Suite, meter: Meter, cleanup: AsyncExitStack) -> PreparedSuite:
    harness = Harness(suite, meter)
    cleanup.push_async_callback(harness.aclose)
    await harness.prepare(grading_only=True)
    return PreparedSuite(suite, harness, None)


def _git_commit(folder: Path) -> str:
    """Return the commit checked out in the folder's repository, or "" if it is in none."""
    with suppress(OSError, subprocess.SubprocessError):
        command = ["git", "rev-parse", "--verify", "HEAD"]
        return subprocess.run(
            command, cwd=folder, capture_output=True, text=True, timeout=5, check=True
        ).stdout.strip()
    return ""


def _create(
    job: Job,
    design: Design,
    config: RunConfig,
    cleanup: AsyncExitStack,
    baseline: StoredBaseline | None = None,
) -> OpenExperiment:
    path = Path(job.path) if job.path else home.new_path(design.name)
    config.home = str(path.resolve().parent)
    copied, labels = (baseline.trials(), baseline.labels) if baseline else ((), [""])
    writer = Writer.create(path, design, run_configs.without_secrets(config), copied, labels)
    cleanup.push_async_callback(asyncio.to_thread, writer.close)
    with suppress(OSError):  # a home folder that cannot be written is no reason not to run
        home.remember(path)
    return OpenExperiment(cleanup.enter_context(ExperimentFile(path)), writer, config)


def _reopen(job: Job, cleanup: AsyncExitStack) -> OpenExperiment:
    experiment = cleanup.enter_context(ExperimentFile(Path(job.path or home.latest())))
    last_request = max(experiment.requests(), default=0)
    why_it_stopped = experiment.results.progress.reason
    writer = Writer.reopen(experiment.path)
    cleanup.push_async_callback(asyncio.to_thread, writer.close)
    experiment.refresh()  # another runner may have written until the lock was ours
    if (progress := experiment.results.progress).status == "running":
        progress.status, progress.reason = "stopped", why_it_stopped
    return OpenExperiment(
        experiment, writer, run_configs.with_overrides(experiment.config(), job), last_request=last_request
    )
