"""`flipwatch init`."""

import shlex
import sys
from pathlib import Path
from typing import Any

import click

from flipwatch.core.errors import InputError
from flipwatch.tui.cli import options
from flipwatch.tui.cli.run import carry_out

_EXAMPLES = ("starter", "demo", "coding", "scored", "smollm")


@click.command()
@click.argument("path", type=click.Path(path_type=Path), default=".")
@click.option("--function", metavar="MODULE:NAME", help="Your agent: a function from input to output.")
@click.option("--cases", type=click.Path(path_type=Path), help="Your cases: CSV, JSONL, YAML, xlsx…")
@click.option("--example", type=click.Choice(_EXAMPLES), help="Copy this bundled suite. Default: starter.")
@click.option("--no-run", is_flag=True, help="With --function, only write the suite.")
def init(path: Path, function: str | None, cases: Path | None, example: str | None, no_run: bool) -> None:
    """Write a suite: an example, or one for your own agent.

    PATH is a folder, or the name of the suite file. Default: suite.toml, here.
    With --function and --cases it runs the suite too.

    \b
      flipwatch init
      flipwatch init --function agent:answer --cases cases.csv
    """
    from flipwatch.tui.plain import on_terminal, say

    suite = path if path.suffix == ".toml" else path / "suite.toml"
    if bool(function) != bool(cases) or (function and example):
        raise click.UsageError("Give --function and --cases together, and without --example.")
    if not (function and cases):
        _write(_example_files(example or "starter", suite), suite)
    else:
        from flipwatch.core.suite.draft import draft_suite

        draft = draft_suite(function, cases, suite)
        _write({suite: draft.text}, suite)
        say(draft.description)
        if not no_run and (not on_terminal() or click.confirm("Run it now?", True, err=True)):
            sys.exit(carry_out(suite=str(suite), headless=False))
    say(f"To run it: flipwatch run {shlex.quote(str(suite))}")


def _example_files(example: str, suite: Path) -> dict[Path, str]:
    from importlib.resources import files

    def inside(folder: Any, target: Path) -> dict[Path, str]:
        texts = {}
        for each in folder.iterdir():
            if each.is_file():
                texts[suite if each.name == "suite.toml" else target / each.name] = each.read_text("utf-8")
            elif each.name != "__pycache__":
                texts |= inside(each, target / each.name)
        return texts

    return inside(files("flipwatch") / "fixtures" / example, suite.parent)


def _write(texts: dict[Path, str], suite: Path) -> None:
    if taken := next((target for target in sorted(texts, key=suite.__ne__) if target.exists()), None):
        raise InputError(taken, "already exists, and is never overwritten. Name another folder.")
    for target, text in texts.items():
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(target.parent, str(error.strerror)) from None
        options.write(text, target)
