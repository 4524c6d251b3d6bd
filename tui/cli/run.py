"""`flipwatch run`, `resume`, `regrade` and `demo`."""

import sys
from typing import Any

import click

from flipwatch.core.errors import ExitStatus
from flipwatch.tui.cli import options

_headless = click.option("--headless", is_flag=True, help="Plain progress in place of the screen.")
_detach = click.option("--detach", is_flag=True, help="Run in the background, and print the file's path.")
_out = click.option("--out", "path", type=click.Path(dir_okay=False), help="The experiment file to create.")
_timeout = click.option(
    "--timeout", type=options.POSITIVE, metavar="SECONDS", help="The deadline of a trial."
)


_FOR_SUITES = {"aa", "fixtures", "scheduler", "spending_cap", "against", "share"}
_FOR_SUITES |= {"cases", "families", "arms", "flipping", "failing"}


class _SuiteOrCommand(click.Command):
    """Takes whatever follows `--` as a command to repeat."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        ctx.meta["command"] = args[split + 1 :]
        return super().parse_args(ctx, args[:split])

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return ["[OPTIONS] SUITE | [OPTIONS] -- COMMAND..."]


def carry_out(
    headless: bool = True, as_json: bool = False, detach: bool = False, **fields: Any
) -> ExitStatus:
    from flipwatch.core.runner.job import Job
    from flipwatch.tui.cli import jobs

    return jobs.carry_out(Job(**fields), headless=headless, as_json=as_json, detach=detach)


@click.command(cls=_SuiteOrCommand)
@click.argument("suite", type=click.Path(), required=False)
@options.repeat("Runs of each case.")
@options.concurrency
@_out
@_headless
@options.as_json
@_detach
@_timeout
@options.spending_cap
@click.option("--case", "cases", multiple=True, metavar="GLOB", help="Run only these cases.")
@click.option("--family", "families", multiple=True, metavar="NAME", help="Run only this family's cases.")
@click.option("--arm", "arms", multiple=True, metavar="NAME", help="Run only this arm.")
@click.option(
    "--flipping", type=click.Path(), metavar="FILE", help="Run only the cases that flipped in FILE."
)
@click.option("--failing", type=click.Path(), metavar="FILE", help="Run only the cases that failed in FILE.")
@click.option("--against", type=click.Path(), metavar="FILE", help="Take the baseline's trials from FILE.")
@click.option("--share", is_flag=True, help="Pay once for a request that two arms make alike.")
@click.option("--aa", is_flag=True, help="Run the baseline against itself, to see the noise floor.")
@click.option("--fixtures", type=click.Path(), help="Run the control on these exported fixtures first.")
@click.option("--seed", type=click.IntRange(0, 2**62 - 1), metavar="N", help="Fixes the order of trials.")
@options.scheduler
@click.option("--junit", metavar="PATTERN", help="Where a repeated COMMAND writes its JUnit XML.")
def run(**given: Any) -> None:
    """Run a suite, or repeat a command, and watch it.

    \b
      flipwatch run suite.toml
      flipwatch run suite.toml --failing main.flipwatch --against main.flipwatch
      flipwatch run suite.toml --against main.flipwatch --share
      flipwatch run --repeat 20 -- pytest tests/evals
    """
    command = click.get_current_context().meta["command"]
    if bool(command) == bool(given["suite"]):
        raise click.UsageError("Give either a suite file, or a command after --.")
    for option in run.params:
        if option.name in (_FOR_SUITES if command else {"junit"}) and given[str(option.name)]:
            raise click.UsageError(
                f"{option.opts[0]} does not go with a {'command' if command else 'suite'}."
            )
    sys.exit(carry_out(command=command, **given))


@click.command()
@options.experiment_file
@click.option("--errors", is_flag=True, help="Also run errored trials again.")
@options.repeat("Raise the total of runs to this.")
@options.concurrency
@_headless
@options.as_json
@_detach
@_timeout
@options.spending_cap
@options.scheduler
@click.option(
    "--accept-code-change", is_flag=True, help="Go on although the agent's or a check's code changed."
)
def resume(file: str | None, **given: Any) -> None:
    """Run what an experiment still lacks. Default: the latest."""
    sys.exit(carry_out(path=file, **given))


@click.command()
@click.argument("file", type=click.Path(dir_okay=False))
@_out
@options.concurrency
@options.spending_cap
@options.as_json
def regrade(file: str, **given: Any) -> None:
    """Grade stored trials with the suite's present checks.

    The result is a new experiment. FILE is not changed, and the agent's model is not called.
    """
    sys.exit(carry_out(regrade=file, **given))


@click.command()
@options.repeat("Runs of each case.")
@options.concurrency
@_out
@_headless
@options.as_json
def demo(**given: Any) -> None:
    """See it all on a simulated agent. No key, no network."""
    from importlib.resources import files

    status = carry_out(suite=str(files("flipwatch") / "fixtures" / "demo" / "suite.toml"), **given)
    sys.exit(status if status is ExitStatus.INTERRUPTED else ExitStatus.PASS)  # its sev-1 is there on purpose
