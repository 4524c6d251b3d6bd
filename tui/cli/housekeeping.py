"""`flipwatch list`, `stop`, `schema` and `completion`."""

import shlex
import time
from pathlib import Path
from typing import Any

import click

from flipwatch.core.errors import FlipwatchError
from flipwatch.tui.cli import options

_SECONDS_TO_STOP = 30


@click.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--all", "everything", is_flag=True, help="Not only the latest 20.")
def list_experiments(as_json: bool, everything: bool) -> None:
    """List experiments, the latest first."""
    import json

    from flipwatch.core.store.home import experiments
    from flipwatch.core.wording import one_line, printable
    from flipwatch.tui.plain import say

    overviews = [_overview(path) for path in experiments()[: None if everything else 20]]
    if as_json:
        click.echo(json.dumps([fields for fields, _ in overviews], indent=2))
    elif not overviews:
        say("No experiments yet. Try `flipwatch demo`.")
    else:
        table = [["STARTED", "NAME", "STATUS", "TRIALS", "RESULT", "DECISION", "FILE"]]
        for row, in_words in overviews:
            started = (
                time.strftime("%Y-%m-%d %H:%M", time.localtime(row["created"])) if row["created"] else ""
            )
            trials = f"{row['trials']:,}/{row['planned']:,}" if row["planned"] else ""
            table.append(
                [started, one_line(row["name"], 30), row["status"], trials, *in_words, printable(row["path"])]
            )
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        for line in table:
            click.echo("  ".join(map(str.ljust, line, widths)).rstrip())


def _overview(path: Path) -> tuple[dict[str, Any], tuple[str, str]]:
    """Return its JSON fields, and its result and decision in words. The mean is its last arm's."""
    from flipwatch.core.store.experiment import ExperimentFile
    from flipwatch.core.summary import summarise
    from flipwatch.core.wording import Scale
    from flipwatch.core.wording.conclusion import standing

    row = {"path": str(path), "name": path.stem, "status": "unreadable"}
    try:
        with ExperimentFile(path) as experiment:
            results = experiment.results
    except FlipwatchError:
        return row | dict.fromkeys(("created", "trials", "planned", "mean", "decision")), ("", "")
    design, summary = results.design, summarise(results)
    fields = row | {
        "name": design.name,
        "status": "paused" if results.progress.activity == "paused" else summary.status,
        "created": design.created,
        "trials": summary.trials,
        "planned": summary.planned,
        "mean": summary.arms[-1].mean,
        "decision": summary.decision,
    }
    return fields, (Scale(rates=not design.scoring).value(summary.arms[-1].mean), standing(summary))


@click.command()
@options.experiment_file
def stop(file: str | None) -> None:
    """Stop a running experiment; `resume` goes on with it.

    Trials in flight get ten seconds to finish. Default: the one that is running.
    """
    from flipwatch.core.runner.requests import request
    from flipwatch.core.store.experiment import ExperimentFile
    from flipwatch.core.store.home import experiments
    from flipwatch.core.store.lock import has_runner
    from flipwatch.tui.plain import say

    running = [Path(file)] if file else [path for path in experiments() if has_runner(path)]
    if len(running) > 1:
        raise FlipwatchError("\n  ".join(["Several experiments are running. Name one:", *map(str, running)]))
    if not running:
        say("Nothing is running.")
        return
    with ExperimentFile(running[0]) as experiment:
        if has_runner(experiment.path):
            request(experiment, "stop")
        give_up = time.monotonic() + _SECONDS_TO_STOP
        while has_runner(experiment.path):
            if time.monotonic() > give_up:
                raise FlipwatchError(f"{experiment.path}: its runner has been asked to stop, but has not yet")
            time.sleep(0.05)
        experiment.refresh()
        status = experiment.results.progress.status
    go_on = f" To go on: flipwatch resume {shlex.quote(str(running[0]))}" if status == "stopped" else ""
    say(f"The experiment is {status}.{go_on}")


@click.command()
@click.argument("of", type=click.Choice(["suite", "report"]), default="suite")
def schema(of: str) -> None:
    """Print the JSON Schema of suite files, or of the JSON report."""
    import json

    from flipwatch.core.reports import json_schema
    from flipwatch.core.suite.schema import suite_schema
    from flipwatch.tui.plain import say

    click.echo(
        json.dumps(suite_schema(say) if of == "suite" else json_schema(), indent=2, ensure_ascii=False)
    )


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script for completing commands in a shell.

    \b
      bash, zsh:  eval "$(flipwatch completion bash)"
      fish:       flipwatch completion fish | source
    """
    from click.shell_completion import get_completion_class

    completer = get_completion_class(shell)
    assert completer
    root = click.get_current_context().find_root().command
    click.echo(completer(root, {}, "flipwatch", "_FLIPWATCH_COMPLETE").source())
