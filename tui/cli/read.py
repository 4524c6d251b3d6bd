"""`flipwatch watch`, `report` and `gate`: commands that only read results."""

import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from flipwatch.core.reports import FORMATS
from flipwatch.tui.cli import options

if TYPE_CHECKING:
    from flipwatch.core.model.results import Source

_format = click.option(
    "--format",
    "-f",
    type=click.Choice(list(FORMATS), case_sensitive=False),
    default="text",
    help="Default: text.",
)


def _opened(load: options.Load, wait: bool = False) -> "closing[Source]":
    source = load(or_latest=True, wait=wait)
    assert source
    return closing(source)


@click.command()
@options.reads_results
def watch(load: options.Load) -> None:
    """Open an experiment, live or finished, or other tools' results.

    Each PATH is one arm unless it holds several; NAME=PATH names it. Default: the latest experiment.
    """
    from flipwatch.tui.plain import follow, on_terminal

    with _opened(load, wait=on_terminal()) as source:
        if on_terminal():
            from flipwatch.tui import app

            app.watch(source)
        else:
            from flipwatch.tui.cli.jobs import print_report

            follow(source)
            print_report(source, "text")


@click.command()
@options.reads_results
@_format
@options.as_json
@options.output_file
def report(load: options.Load, format: str, as_json: bool, out: Path | None) -> None:
    """Print the report of an experiment, or of other tools' results.

    Each PATH is one arm unless it holds several; NAME=PATH names it. Default: the latest experiment.
    """
    from flipwatch.tui.cli.jobs import print_report

    with _opened(load) as source:
        print_report(source, "json" if as_json else format, out)


@click.command()
@options.reads_results
@click.option("--rule", type=click.Path(path_type=Path), help="A TOML file. Default: the results' own rule.")
@_format
@options.as_json
@options.output_file
def gate(load: options.Load, rule: Path | None, format: str, as_json: bool, out: Path | None) -> None:
    """Apply a rule to finished results, and exit with its decision."""
    from flipwatch.core.suite.rule_file import apply_rule
    from flipwatch.tui.cli.jobs import print_report

    with _opened(load) as source:
        if rule:
            apply_rule(rule, source.results.design)
        sys.exit(print_report(source, "json" if as_json else format, out))
