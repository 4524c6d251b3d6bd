"""`flipwatch history`."""

import os
from pathlib import Path

import click

from flipwatch.core.readers.options import ReadOptions
from flipwatch.tui.cli import options


@click.command()
@options.takes_results
@click.option("--follow", metavar="ARM", help="The arm to follow. Default: the latest experiment's first.")
@click.option(
    "--format",
    "-f",
    type=click.Choice(["text", "json", "html"], case_sensitive=False),
    help="Print it; no screen.",
)
@options.as_json
@options.output_file
def history(
    paths: tuple[str, ...],
    read_options: ReadOptions,
    follow: str | None,
    format: str | None,
    as_json: bool,
    out: Path | None,
) -> None:
    """Follow a suite over time, and find where it changed.

    Each PATH is an experiment or another tool's results; a lone folder holds one in each file or subfolder.
    Default: the experiments of the latest one's suite.
    """
    from flipwatch.core.history import read_history
    from flipwatch.tui.plain import on_terminal

    found = read_history(paths, read_options, follow, os.cpu_count() or 1)
    if on_terminal() and not (format or as_json or out):
        from flipwatch.tui.history_app import browse

        browse(found, read_options)
    else:
        from flipwatch.core.reports.history import render

        options.write(render("json" if as_json else format or "text", found), out)
