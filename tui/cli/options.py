"""Options that several commands share."""

import dataclasses
import functools
import typing
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from flipwatch.core.errors import InputError
from flipwatch.core.limits import MAX_CONCURRENCY
from flipwatch.core.readers.options import ReadOptions

if TYPE_CHECKING:
    from flipwatch.core.model.results import Source

Command = Callable[..., Any]
Load = Callable[..., "Source | None"]

POSITIVE = click.FloatRange(0, 1e9, min_open=True)
experiment_file = click.argument("file", type=click.Path(dir_okay=False), required=False)
as_json = click.option("--json", "as_json", is_flag=True, help="Print the JSON report; no screen.")
concurrency = click.option(
    "--concurrency", type=click.IntRange(1, MAX_CONCURRENCY), metavar="N", help="Trials at a time."
)
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster; 'local' for none.")
spending_cap = click.option(
    "--spending-cap", type=click.FloatRange(0, 1e9), metavar="DOLLARS", help="Stop at this cost; 0: never."
)
output_file = click.option(
    "--out", "-o", type=click.Path(dir_okay=False, path_type=Path), help="Write to this new file."
)


def repeat(text: str) -> Callable[[Command], Command]:
    return click.option("--repeat", type=click.IntRange(1, 10**9), metavar="K", help=text)


def takes_results(command: Command) -> Command:
    """Add PATH… and the readers' flags, and pass them as `paths` and `read_options`."""
    fields = dataclasses.fields(ReadOptions)

    @functools.wraps(command)
    def with_options(**given: Any) -> Any:
        options = ReadOptions(**{field.name: given.pop(field.name) for field in fields})
        return command(read_options=options, **given)

    paths = click.argument("paths", nargs=-1, type=click.Path(), metavar="[PATH]...")
    return _after_its_own(with_options, [paths, *map(_reader_flag, fields)])


def reads_results(command: Command) -> Command:
    """Like `takes_results`, with `--prices`, but pass `load` in their place.

    `load()` opens the paths, or gives None if there are none; `load(or_latest=True)` opens the latest then.
    """

    @functools.wraps(command)
    def with_load(
        paths: tuple[str, ...], read_options: ReadOptions, prices: Path | None, **given: Any
    ) -> Any:
        return command(load=functools.partial(_open, paths, read_options, prices), **given)

    prices = click.option(
        "--prices", type=click.Path(path_type=Path), help="Price tokens by this file's [prices]."
    )
    return takes_results(_after_its_own(with_load, [prices]))


def _after_its_own(command: Command, decorators: list[Callable[[Command], Command]]) -> Command:
    """Add parameters that the help lists after the command's own."""
    own = command.__dict__.pop("__click_params__", [])
    for decorate in reversed(decorators):
        command = decorate(command)
    command.__dict__["__click_params__"] += own
    return command


def _reader_flag(field: dataclasses.Field[Any]) -> Callable[[Command], Command]:
    origin, arguments = typing.get_origin(field.type), typing.get_args(field.type)
    kind: Any = click.Choice(arguments) if origin is typing.Literal else float if float in arguments else str
    return click.option(
        "--" + field.name.replace("_", "-"),
        type=kind,
        default=field.default,
        multiple=origin is tuple,
        metavar={str: "NAME", float: "X"}.get(kind),
        help=field.metadata["help"],
    )


def _open(
    paths: tuple[str, ...],
    options: ReadOptions,
    prices: Path | None,
    or_latest: bool = False,
    wait: bool = False,
) -> "Source | None":
    from flipwatch.core.readers import open_results

    if not paths and or_latest:
        from flipwatch.core.store.home import latest

        paths = (str(latest()),)
    if not paths:
        return None
    source = open_results(paths, options, wait=wait)
    if prices:
        from flipwatch.core.readers.repricing import Repriced
        from flipwatch.core.suite.rule_file import load_prices

        return Repriced(source, load_prices(prices), prices)
    return source


def write(text: str, out: Path | None) -> None:
    if out is None:
        click.echo(text, nl=False)
        return
    from flipwatch.tui.plain import say

    try:
        with out.open("x", encoding="utf-8", errors="replace", newline="") as file:
            file.write(text)
    except FileExistsError:
        raise InputError(out, "already exists, and is never overwritten") from None
    except OSError as error:
        raise InputError(out, str(error.strerror)) from None
    say(f"Wrote {out}")
