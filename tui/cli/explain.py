"""`flipwatch control`, `fixtures` and `rejudge`: is it the harness, or the judge?"""

import sys
from pathlib import Path
from typing import Any

import click

from flipwatch.core.errors import FlipwatchError, InputError
from flipwatch.tui.cli import options
from flipwatch.tui.cli.run import carry_out


@click.command()
@options.experiment_file
@click.option("--latencies", is_flag=True, help="Make each response take as long as it did live.")
@options.concurrency
@options.scheduler
@options.as_json
@click.option("--yes", "-y", is_flag=True, help="On a terminal, do not ask first.")
def control(file: str | None, yes: bool, **given: Any) -> None:
    """Replay recorded responses, to see how often the harness fails."""
    from flipwatch.core.runner.run_configs import NOTHING_RECORDED
    from flipwatch.core.store.experiment import ExperimentFile
    from flipwatch.core.store.home import latest
    from flipwatch.core.wording import CONTROL_WARNING
    from flipwatch.tui.plain import on_terminal, say

    path = Path(file or latest())
    with ExperimentFile(path) as experiment:
        if experiment.config().command:
            raise FlipwatchError(NOTHING_RECORDED)
        say("\n  ".join([CONTROL_WARNING + " The experiment:", *experiment.code(live=False)]))
    if on_terminal() and not (yes or given["as_json"]) and not click.confirm("Go on?", True, err=True):
        raise click.Abort
    sys.exit(carry_out(task="control", path=str(path), **given))


@click.command()
@options.experiment_file
@options.output_file
def fixtures(file: str | None, out: Path | None) -> None:
    """Export recorded responses, to keep in a repository."""
    from flipwatch.core.runner.recordings import export
    from flipwatch.core.store.experiment import ExperimentFile
    from flipwatch.core.store.home import latest

    with ExperimentFile(Path(file or latest())) as experiment:
        if not (text := export(experiment)):
            raise InputError(experiment.path, "holds no recorded responses; an agent needs an `upstream`")
    options.write(text, out)


@click.command()
@options.experiment_file
@options.repeat("How many more times to judge each trace. Default: 5.")
@options.concurrency
@options.as_json
def rejudge(file: str | None, **given: Any) -> None:
    """Judge the same traces again, to see how often the judge flips."""
    sys.exit(carry_out(task="rejudge", path=file, **given))
