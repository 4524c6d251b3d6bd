"""What must stay the same for two sittings to be one experiment. Scheduling settings are no part of it."""

from collections.abc import Collection
from hashlib import blake2b

import msgspec

from flipwatch.core.runtime.component import Component
from flipwatch.core.suite.model import Suite

_FREE_TO_CHANGE = ("rate_limit", "api_key_env")
_CODE_SUFFIXES = (".py", ".sh", ".js", ".mjs", ".ts", ".rb")
CODE = "the code in "


def identity(suite: Suite) -> dict[str, str]:
    """A digest for each part, under a name fit for a message."""
    settings = suite.settings
    parts: dict[str, object] = {"the list of arms": list(suite.arms), "[score]": settings.score}
    parts |= {f"rule.{key}": value for key, value in msgspec.to_builtins(settings.rule).items()}
    for name, arm in suite.arms.items():
        parts |= {f"arms.{name}.{key}": value for key, value in _essentials(arm).items()}
    for number, check in enumerate(suite.checks, 1):
        parts |= {f"checks[{number}].{key}": value for key, value in _essentials(check).items()}
    for case in suite.cases:
        parts[f"case {case.id!r}"] = [
            case.variables,
            [_essentials(check) for check in suite.own_checks.get(case.id, ())],
        ]
    for source in {source for _, part in suite.parts() for source in part.sources()}:
        if source.endswith(_CODE_SUFFIXES) and len(source) < 255 and (suite.folder / source).is_file():
            parts[CODE + source] = (suite.folder / source).read_bytes()
    return {
        name: blake2b(msgspec.json.encode(value, order="sorted"), digest_size=8).hexdigest()
        for name, value in parts.items()
    }


def changes(before: dict[str, str], after: dict[str, str], *, free: Collection[str] = ()) -> list[str]:
    """`free` holds the starts of names that may differ."""
    return [
        f"{name} {'was added' if name not in before else 'was removed' if name not in after else 'changed'}"
        for name in before | after
        if before.get(name) != after.get(name) and not name.startswith(tuple(free))
    ]


def _essentials(part: Component) -> dict[str, object]:
    return {key: value for key, value in msgspec.to_builtins(part).items() if key not in _FREE_TO_CHANGE}
