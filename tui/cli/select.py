"""`flipwatch select`."""

from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING

import click

from flipwatch.core.errors import ExitStatus
from flipwatch.tui.cli.options import reads_results

if TYPE_CHECKING:
    from flipwatch.core.model.results import Source


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with each output in full.")
@reads_results
def select(load: Callable[[], "Source | None"], as_json: bool) -> None:
    """Name the best attempt, and show what more attempts buy.

    Exits 3 when a case has no compliant attempt.
    """
    from flipwatch.core.planning import selection
    from flipwatch.tui.cli.sections import echo_json, echo_sections
    from flipwatch.tui.cli.select_text import selection_sections

    if not (source := load()):
        raise click.UsageError("Give the PATH of an experiment or a result file.")
    with closing(source):
        found = selection.select(source)
        if as_json:
            echo_json(found)
        else:
            echo_sections(selection_sections(found, source.results))
    if found.without or not found.best:
        click.get_current_context().exit(ExitStatus.UNDECIDED)
