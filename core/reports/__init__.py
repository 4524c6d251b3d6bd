"""Reports, all from the one summary. A format is a module here with `render(source, summary)`."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from flipwatch.core.errors import FlipwatchError, suggest

if TYPE_CHECKING:
    from flipwatch.core.model.results import Source
    from flipwatch.core.model.summary import Summary

# Format → module, imported when first used.
FORMATS = {
    "text": "text",
    "json": "json",
    "md": "markdown",
    "html": "html",
    "csv": "csv",
    "junit": "junit",
}


def render(format: str, source: Source, summary: Summary) -> str:
    """The whole report, ending in a newline."""
    if format not in FORMATS:
        raise FlipwatchError(f"unknown report format {format!r}; {suggest(format, FORMATS)}")
    report: str = import_module(f"{__name__}.{FORMATS[format]}").render(source, summary)
    return report


def json_schema() -> dict[str, Any]:
    """The JSON Schema that every JSON report satisfies."""
    from flipwatch.core.reports.json import schema

    return schema()
