"""Finds the arm kinds, check kinds and readers that installed packages add through entry points."""

from functools import cache
from pkgutil import resolve_name
from typing import Any, Literal

from flipwatch.core.errors import FlipwatchError

Group = Literal["arms", "checks", "readers"]


class PluginError(FlipwatchError):
    """An installed plugin cannot be used. The message names it and its package."""

    def __init__(self, group: Group, name: str, cause: str) -> None:
        package = _entry_points(group)[name][1]
        super().__init__(f"the plugin {name!r} of the package {package} is broken: {cause}")


def plugin_names(group: Group) -> list[str]:
    """Return the installed plugins' names without importing any of them."""
    return sorted(_entry_points(group))


def load_plugin(group: Group, name: str) -> Any:
    """Import a plugin, or raise a PluginError."""
    try:
        return resolve_name(_entry_points(group)[name][0])
    except (Exception, SystemExit) as error:  # importing another package's code can raise anything
        raise PluginError(group, name, f"{type(error).__name__}: {error}") from error


@cache
def _entry_points(group: Group) -> dict[str, tuple[str, str]]:
    """Each plugin's `module:name` and package."""
    from importlib.metadata import entry_points  # slow, and built-in kinds never need it

    found = entry_points(group=f"flipwatch.{group}")
    return {each.name: (each.value, each.dist.name if each.dist else "unknown") for each in found}
