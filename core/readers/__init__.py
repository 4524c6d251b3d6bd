"""Other tools' results, opened in the shape of an experiment."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from flipwatch.core.readers.options import ReadOptions

if TYPE_CHECKING:
    from flipwatch.core.model.results import Source

__all__ = ["ReadOptions", "open_results"]


def open_results(
    paths: Sequence[str],
    options: ReadOptions = ReadOptions(),  # noqa: B008
    *,
    wait: bool = False,
) -> "Source":
    """Open files and folders, each `PATH` or `NAME=PATH`, as the arms of one experiment.

    With `wait`, a path that holds no trial yet is no error: the results are empty until it does.
    """
    from flipwatch.core.readers.imported import open_paths

    return open_paths([paths] if isinstance(paths, str) else paths, options, wait)
