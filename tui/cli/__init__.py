"""The command line. Modules here import nothing heavy until a command runs, so that `--help` is instant."""

import sys
from typing import Any

import click

from flipwatch.core.errors import ExitStatus, FlipwatchError
from flipwatch.tui.cli import explain, fork, history, housekeeping, init, plan, read, run, select

_COMMANDS_BY_JOB = {
    "Start": [run.demo, init.init],
    "Run": [run.run, read.watch, housekeeping.stop, run.resume],
    "Find out why a case flips": [fork.fork, explain.control, explain.rejudge, explain.fixtures],
    "Decide": [read.report, read.gate, run.regrade, plan.plan, select.select],
    "Look back": [housekeeping.list_experiments, history.history],
    "Set up": [housekeeping.schema, housekeeping.completion],
}
_COMMANDS = [command for commands in _COMMANDS_BY_JOB.values() for command in commands]


class _Commands(click.Group):
    """Lists the commands by job, and turns Flipwatch's errors into exit statuses."""

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for job, commands in _COMMANDS_BY_JOB.items():
            with formatter.section(job):
                rows = [
                    (f"{each.name:10}", each.get_short_help_str(formatter.width - 15)) for each in commands
                ]
                formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except FlipwatchError as error:
            from flipwatch.tui.plain import say

            say(f"Error: {error}")
            ctx.exit(ExitStatus.BAD_INPUT)
        except (KeyboardInterrupt, click.Abort):
            ctx.exit(ExitStatus.INTERRUPTED)


@click.group(cls=_Commands, commands=_COMMANDS, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="flipwatch")
def flipwatch() -> None:
    """Repeat an LLM or agent eval, and watch how much of its result is noise.

    New here? Try `flipwatch demo`, then `flipwatch init`.

    Exit status: 0 pass, 1 blocked, 2 bad usage or input, 3 undecided, 130 interrupted.
    """


def main() -> None:
    # httpx would import its own command line, and Rich and Pygments with it: a fifth of a short run's time.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    flipwatch(prog_name="flipwatch")
