"""Finds the class for the `kind` of an arm or a check: a built-in one, or a plugin's."""

from collections.abc import Mapping
from functools import cache
from pkgutil import resolve_name
from typing import Any, Literal

import msgspec

from flipwatch.core.errors import InputError, suggest
from flipwatch.core.parsing.settings import convert
from flipwatch.core.plugins import PluginError, load_plugin, plugin_names

KindGroup = Literal["arms", "checks"]
_PLUGIN_BASES = {
    "arms": "flipwatch.core.arms.plugin:ArmPlugin",
    "checks": "flipwatch.core.checks.plugin:CheckPlugin",
}


def convert_kind(
    table: object, built_in: Mapping[str, str], group: KindGroup, file: object, place: str
) -> Any:
    """Return the arm or check for a table. `built_in` maps each kind to its class, as `module:name`."""
    if not isinstance(table, dict):
        raise InputError(file, "expected a table", place)
    kind = table.get("kind")
    if isinstance(kind, str) and kind in built_in:
        return convert(table, resolve_name(built_in[kind]), file, place)
    if kind not in plugin_names(group):
        problem = "this key is required" if kind is None else f"unknown kind {kind!r}"
        hint = suggest(str(kind or ""), [*built_in, *plugin_names(group)])
        raise InputError(file, f"{problem}; {hint}", f"{place}.kind")
    try:
        return convert(table, plugin_class(group, kind), file, place)
    except PluginError as error:
        raise InputError(file, str(error), f"{place}.kind") from error


@cache
def plugin_class(group: KindGroup, kind: str) -> type:
    """Return a plugin's class, tagged with the name of its entry point."""
    found, base = load_plugin(group, kind), resolve_name(_PLUGIN_BASES[group])
    if not (isinstance(found, type) and issubclass(found, base)):
        raise PluginError(group, kind, f"it is not a subclass of flipwatch.{base.__name__}")
    metaclass: Any = type(found)
    namespace = {"__module__": found.__module__, "__doc__": found.__doc__}
    tagged: type = metaclass(found.__name__, (found,), namespace, tag=kind)
    try:
        msgspec.json.schema(tagged)
    except (TypeError, NameError) as error:
        raise PluginError(group, kind, f"a field has a type that no suite can hold: {error}") from error
    return tagged
