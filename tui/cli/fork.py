"""`flipwatch fork`: find the call that decides a failing trial, or test a fix from one point."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from flipwatch.core.errors import ExitStatus, FlipwatchError
from flipwatch.tui.cli import options

if TYPE_CHECKING:
    from flipwatch.core.explain.fork_findings import ForkFindings
    from flipwatch.core.model.forks import ForkRequest
    from flipwatch.core.model.results import Source

_BAR = 10  # characters


@click.command()
@options.experiment_file
@click.option("--case", required=True, metavar="ID", help="The case.")
@click.option("--arm", metavar="NAME", help="Default: the arm with the worst failure.")
@click.option("--run", type=click.IntRange(1), metavar="N", help="Default: the last forked, or the worst.")
@click.option("--budget", type=click.IntRange(1), metavar="TRIALS", help="The most that a search may cost.")
@click.option(
    "--at", type=click.IntRange(0), metavar="K", help="Replay K responses, then run the code as it is now."
)
@click.option("--repeat", type=click.IntRange(1), metavar="R", help="Forks to run with --at.")
@options.concurrency
@options.spending_cap
@options.scheduler
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
def fork(file: str | None, as_json: bool, yes: bool, **given: Any) -> None:
    """Find the call that decides a failure, or test a fix."""
    from flipwatch.core.explain.fork_findings import ForkFindings
    from flipwatch.core.explain.fork_target import find_target
    from flipwatch.core.model.forks import ForkRequest
    from flipwatch.core.runner.job import Job
    from flipwatch.core.store.experiment import ExperimentFile
    from flipwatch.core.store.home import latest
    from flipwatch.tui.cli.jobs import run_here
    from flipwatch.tui.plain import say

    path, interrupted = Path(file or latest()), False
    request = ForkRequest(**{name: given.pop(name) for name in ForkRequest.__struct_fields__})
    with ExperimentFile(path) as experiment:
        before = ForkFindings(experiment, find_target(experiment, request))
        request.arm, request.run = before.arm, before.target.at.run
        if warning := before.warning(request):
            say("\n  ".join([f"Forking {before.name}. {warning} The experiment:", *experiment.code()]))
    if warning:
        _confirm(yes)
        interrupted = run_here(Job(task="fork", path=str(path), fork=request, **given))[1]
    with ExperimentFile(path) as experiment:
        findings = ForkFindings(experiment, before.target)
        reason = experiment.results.progress.fork_reason if warning else ""
        if request.at is not None and len(findings.forks) == len(before.forks):
            raise click.Abort if interrupted else FlipwatchError(f"No fork has finished. {reason}")
        answered = _print_result(experiment, findings, request, as_json)
    if next_step := "\n".join(filter(None, [reason, findings.next_step(path) if request.at is None else ""])):
        say(next_step)
    sys.exit(ExitStatus.INTERRUPTED if interrupted else ExitStatus.PASS if answered else ExitStatus.UNDECIDED)


def _confirm(yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise FlipwatchError("There is no terminal to ask on. Give --yes to go on.")
    click.confirm("Go on?", True, abort=True, err=True)


def _print_result(source: "Source", findings: "ForkFindings", request: "ForkRequest", as_json: bool) -> bool:
    """Return whether the forks gave an answer."""
    from flipwatch.core.explain.forks import fork_report
    from flipwatch.core.reports.json import encode
    from flipwatch.core.wording import printable

    report = fork_report(source, request)
    if as_json:
        click.echo(encode(report), nl=False)
    elif request.at is None:
        click.echo(printable("\n".join([findings.name, *_search_lines(findings)])))
    else:
        click.echo(printable("\n".join([findings.name, report.sentence, *findings.batches[-1].remarks()])))
    if request.at is None:
        return report.status not in ("budget", "errors", "unfinished")
    return report.points[0].forks > 0


def _search_lines(findings: "ForkFindings") -> Iterator[str]:
    from flipwatch.core.wording import one_line, percent

    yield findings.sentence
    yield from findings.remarks()
    search = findings.search
    if search is None or search.outside_proof:
        return
    yield f"{search.effort}.\n"
    yield "  call  chance before it    forks  what the model did"
    for point in findings.points():
        mark = "→" if point.replayed + 1 == search.deciding_call else " "
        bar = f"{'━' * round((point.chance or 0) * _BAR):·<{_BAR}} {percent(point.chance):>5}"
        forks = f"{point.tally.passed}/{point.tally.forks}" if point.tally.forks else ""
        yield f"{mark} {point.call:>4}  {bar}  {forks:>7}  {one_line(point.action, 44)}"
    if call := search.deciding_call:
        details = findings.details(call)
        yield f"\nAt call {call} the model saw"
        yield from (f"  {message}" for message in details.saw or ["nothing new"])
        yield f"It did\n  {details.did}"
        if details.instead:
            yield findings.instead_title
            yield from (f"  {len(one.forks)} × {one.action}" for one in details.instead)
