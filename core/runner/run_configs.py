"""Records how an experiment is run, and gets its suite back later."""

import shlex
from pathlib import Path

from msgspec import structs

from flipwatch.core.errors import FlipwatchError, InputError
from flipwatch.core.model.records import Outcome
from flipwatch.core.runner.job import Job
from flipwatch.core.secrets import REDACTED, Secrets
from flipwatch.core.store.experiment import ExperimentFile
from flipwatch.core.store.run_config import CODE, RunConfig
from flipwatch.core.suite.identity import changes, identity, rule_identity
from flipwatch.core.suite.load import build_suite, load_suite
from flipwatch.core.suite.model import Suite
from flipwatch.core.wording import listed

NOTHING_RECORDED = "A repeated command has no recorded model calls to replay or judge again."


def command_config(job: Job) -> RunConfig:
    code = [f"runs {shlex.join(job.command)}"]
    return with_overrides(RunConfig(str(Path.cwd()), command=job.command, junit=job.junit, code=code), job)


def describe(config: RunConfig, suite: Suite) -> RunConfig:
    code = suite.code()
    code += [f"on the cluster at {config.scheduler}"] if config.scheduler else []
    return structs.replace(
        config, folder=str(suite.folder), suite=suite.tables, identity=identity(suite), code=code
    )


def without_secrets(config: RunConfig) -> RunConfig:
    secrets = Secrets()
    secrets.add_from_suite(config.suite)
    secrets.add_from_command(config.command)
    secrets.add_from_dotenv(Path(config.folder))
    return structs.replace(
        secrets.clean(config, RunConfig), folder=config.folder, suite_path=config.suite_path
    )


def with_overrides(config: RunConfig, job: Job) -> RunConfig:
    given = {name: getattr(job, name) for name in ("concurrency", "timeout", "scheduler", "spending_cap")}
    config = structs.replace(config, **{name: value for name, value in given.items() if value is not None})
    return structs.replace(config, scheduler=None) if job.scheduler == "local" else config


def apply_overrides(suite: Suite, config: RunConfig) -> Suite:
    for name in ("concurrency", "timeout", "spending_cap"):
        if (value := getattr(config, name)) is not None:
            setattr(suite.settings, name, value or None)
    return suite


def suite_to_resume(
    experiment: ExperimentFile, config: RunConfig, *, accept_code_change: bool
) -> tuple[Suite, list[str]]:
    """The suite as it is on disk now, and the changes to its code that were accepted."""
    suite = suite_on_disk(experiment, config)
    results, before, now = experiment.results, stored_identity(config), identity(suite)
    graded = set(results.trials["arm"][results.trials["outcome"] > Outcome.ERROR].tolist())
    # What has no verdict yet may still be corrected, as after a misspelt model name.
    free = [f"arms.{arm.name}." for place, arm in enumerate(results.design.arms) if place not in graded]
    if not graded:
        free += ["checks[", CODE]
    if found := changes(before, now, free=[*free, CODE]):
        cause = f"has changed since {experiment.path.name} ran: {listed(found)}. Undo that"
        if not Path(config.suite_path).is_file():
            cause = "is gone, and the stored copy has had secrets removed. Put it back"
        raise InputError(config.suite_path, f"{cause}, or start a new experiment.")
    code_changes = changes(before, now, free=free)
    if code_changes and not accept_code_change:
        raise FlipwatchError(
            f"{experiment.path}: {listed(code_changes)} since it ran, and two versions would mix in one "
            "figure. Start a new experiment, or resume with --accept-code-change."
        )
    return _in_stored_order(suite, experiment, config), code_changes


def suite_to_fork(experiment: ExperimentFile, config: RunConfig) -> tuple[Suite, list[str]]:
    """Return the suite as it is on disk now, and what has changed since the experiment ran."""
    if config.command:
        raise FlipwatchError(NOTHING_RECORDED)
    suite, design = suite_on_disk(experiment, config), experiment.results.design
    cases = {case.id: case for case in suite.cases}
    gone = [f"arm {arm.name!r}" for arm in design.arms if arm.name not in suite.arms]
    if gone := gone + [f"case {case.id!r}" for case in design.cases if case.id not in cases]:
        raise InputError(config.suite_path, f"no longer has {listed(gone)}, which {experiment.path.name} ran")
    suite.arms = {arm.name: suite.arms[arm.name] for arm in design.arms}
    suite.cases = [cases[case.id] for case in design.cases]
    return apply_overrides(suite, config), changes(stored_identity(config), identity(suite), free=["rule."])


def suite_to_replay(experiment: ExperimentFile, config: RunConfig) -> Suite:
    """The suite as it ran. Its code may have changed: trying a mended harness is what a control is for."""
    if config.command:
        raise FlipwatchError(NOTHING_RECORDED)
    if REDACTED in repr(config.suite) and Path(config.suite_path).is_file():
        return suite_to_resume(experiment, config, accept_code_change=True)[0]
    suite = _stored_suite(experiment, config)
    suite.narrow(config.scope)
    return _in_stored_order(suite, experiment, config)


def suite_on_disk(experiment: ExperimentFile, config: RunConfig) -> Suite:
    """Return the suite as it is now, whatever has changed; or the stored copy if its file is gone."""
    on_disk = Path(config.suite_path).is_file()
    suite = load_suite(config.suite_path, aa=config.aa) if on_disk else _stored_suite(experiment, config)
    suite.narrow(config.scope)
    return apply_overrides(suite, config)


def stored_identity(config: RunConfig) -> dict[str, str]:
    others = {name: digest for name, digest in config.identity.items() if not name.startswith("rule.")}
    return others | rule_identity(config.suite)


def _stored_suite(experiment: ExperimentFile, config: RunConfig) -> Suite:
    if not config.suite:
        raise FlipwatchError(f"{experiment.path}: holds no suite, so it can only be read")
    return build_suite(
        config.suite, f"{experiment.path} (its stored suite)", Path(config.folder), aa=config.aa
    )


def _in_stored_order(suite: Suite, experiment: ExperimentFile, config: RunConfig) -> Suite:
    places = {case.id: place for place, case in enumerate(experiment.results.design.cases)}
    suite.cases.sort(key=lambda case: places.get(case.id, len(places)))
    return apply_overrides(suite, config)
