"""`flipwatch plan`."""

from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING, Any

import click

from flipwatch.tui.cli.options import reads_results

if TYPE_CHECKING:
    from flipwatch.core.model.results import Source

_POSITIVE = click.FloatRange(0, min_open=True)
_AMOUNT = click.FloatRange(0)
_COUNT = click.IntRange(1)


@click.command()
@click.option("--gap", type=_POSITIVE, metavar="X", help="The difference to detect; 0.05 is 5 points.")
@click.option("--cases", type=_COUNT, metavar="N", help="The cases you have.")
@click.option("--runs", type=_COUNT, metavar="K", help="The runs of each case that you make now.")
@click.option("--pass-rate", type=click.FloatRange(0, 1), metavar="X", help="The pass rate you expect.")
@click.option(
    "--disagreement",
    type=click.FloatRange(0, 0.5),
    metavar="X",
    help="The chance that two runs of a case disagree.",
)
@click.option("--sd", type=_AMOUNT, metavar="X", help="A score's sd between runs of one case.")
@click.option("--case-sd", type=_AMOUNT, metavar="X", help="A score's sd between cases.")
@click.option("--trial-cost", "price", type=_AMOUNT, metavar="DOLLARS", help="What one trial costs.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@reads_results
def plan(load: Callable[[], "Source | None"], as_json: bool, **numbers: Any) -> None:
    """Say how many cases and runs a decision needs, and the cost.

    Works from earlier results, from plain numbers, or from both: a number replaces what the results say.
    """
    from flipwatch.core.planning import plan
    from flipwatch.tui.cli.plan_text import plan_sections
    from flipwatch.tui.cli.sections import echo_json, echo_sections

    results = None
    if source := load():
        with closing(source):
            results = source.results
    found = plan.plan(results, plan.Given(**numbers))
    if as_json:
        echo_json(found)
    else:
        echo_sections(plan_sections(found, results))
