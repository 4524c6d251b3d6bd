"""A JSON Schema for suite files, for editors that check TOML."""

from collections.abc import Callable, Mapping
from pkgutil import resolve_name
from typing import Any

import msgspec

from flipwatch.core.arms import ARM_KINDS
from flipwatch.core.checks import CHECK_KINDS
from flipwatch.core.plugins import PluginError, plugin_names
from flipwatch.core.suite.kinds import KindGroup, plugin_class
from flipwatch.core.suite.model import Settings
from flipwatch.core.suite.sweeps import SWEPT_KEYS

_TEXT = {"type": "string"}
_SWEEP = [{"type": "array", "items": _TEXT}, {"type": "object", "additionalProperties": _TEXT}]


def suite_schema(warn: Callable[[str], None] = lambda _: None) -> dict[str, Any]:
    """Return the schema, with installed plugins' keys. A broken plugin is left out, and passed to `warn`."""
    arm_kinds, check_kinds = _classes(ARM_KINDS, "arms", warn), _classes(CHECK_KINDS, "checks", warn)
    (_, *references), definitions = msgspec.json.schema_components([Settings, *arm_kinds, *check_kinds])
    arms, checks = references[: len(arm_kinds)], references[len(arm_kinds) :]
    for reference in arms:
        _allow_sweeps(definitions[reference["$ref"].rpartition("/")[2]]["properties"])
    schema: dict[str, Any] = definitions.pop("Settings")
    check_list = {"type": "array", "items": {"oneOf": checks}}
    case = {
        "type": "object",
        "properties": {"critical": {"type": "boolean"}, "family": _TEXT, "checks": check_list},
    }
    schema["properties"] |= {
        "arms": {"type": "object", "minProperties": 1, "additionalProperties": {"oneOf": arms}},
        "checks": check_list,
        "cases": {"oneOf": [_TEXT, {"type": "array", "items": case}]},
    }
    header = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "Flipwatch suite"}
    return schema | header | {"$defs": definitions}


def _classes(built_in: Mapping[str, str], group: KindGroup, warn: Callable[[str], None]) -> list[type]:
    classes = [resolve_name(name) for name in built_in.values()]
    for kind in (kind for kind in plugin_names(group) if kind not in built_in):
        try:
            classes.append(plugin_class(group, kind))
        except PluginError as error:
            warn(str(error))
    return classes


def _allow_sweeps(properties: dict[str, Any]) -> None:
    for key in SWEPT_KEYS:
        if key in properties:
            properties[key] = {"anyOf": [properties[key], *_SWEEP]}
    if "env" in properties:
        properties["env"]["additionalProperties"] = {"anyOf": [_TEXT, *_SWEEP]}
