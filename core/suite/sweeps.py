"""Expands an arm that lists several models or prompts into one arm for each combination."""

from itertools import product
from math import prod
from typing import Any

from flipwatch.core.errors import InputError
from flipwatch.core.limits import MAX_ARMS

SWEPT_KEYS = ("model", "system", "prompt")
_Levels = dict[str, Any]  # a label for each value


def expand_arms(arms: dict[str, Any], file: str) -> dict[str, Any]:
    """Return the arms' tables, with each sweep replaced by its arms, named as in `chat/small/terse`."""
    expanded: dict[str, Any] = {}
    for name, table in arms.items():
        for arm, own in _expand(name, table, file).items():
            if expanded.setdefault(arm, own) is not own:
                raise InputError(file, f"two arms are named {arm!r}", f"arms.{name}")
    return expanded


def _expand(name: str, table: Any, file: str) -> dict[str, Any]:
    if not isinstance(table, dict):
        return {name: table}
    env = table["env"] if isinstance(table.get("env"), dict) else {}
    swept = {key: table[key] for key in SWEPT_KEYS if key in table} | {f"env.{k}": v for k, v in env.items()}
    factors = {
        key: _levels(key, values, file, f"arms.{name}.{key}")
        for key, values in swept.items()
        if isinstance(values, list | dict)
    }
    if (count := prod(map(len, factors.values()))) > MAX_ARMS:
        raise InputError(file, f"{count:,} arms is more than the limit of {MAX_ARMS}", f"arms.{name}")
    if not factors or not isinstance(table.get("factors", {}), dict):
        return {name: table}
    arms = {}
    for labels in product(*factors.values()):
        arm = table | ({"env": dict(env)} if env else {}) | {"factors": dict(table.get("factors", {}))}
        for (key, levels), label in zip(factors.items(), labels, strict=True):
            field = key.removeprefix("env.")
            (arm if field == key else arm["env"])[field] = levels[label]
            arm["factors"][field] = label
        arms["/".join([name, *labels])] = arm
    return arms


def _levels(key: str, values: list[Any] | _Levels, file: str, place: str) -> _Levels:
    """A table names its values. In a list, prompts are numbered and other values name themselves."""
    if not values:
        raise InputError(file, "lists nothing to sweep over", place)
    if isinstance(values, dict):
        return values
    if len(set(map(repr, values))) < len(values):
        raise InputError(file, "lists one value twice", place)
    numbered = key in ("system", "prompt")
    return {f"{key}-{number}" if numbered else str(value): value for number, value in enumerate(values, 1)}
