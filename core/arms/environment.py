"""`{{ env.NAME }}` in an arm's templates, so that a suite holds no secret."""

import os
import re
from collections.abc import Iterable

from flipwatch.core.errors import ConfigError
from flipwatch.core.runtime.services import Services

_VARIABLE = re.compile(r"\{\{\s*env\.(\w+)")


class EnvironmentValue(str):
    """Text from the environment. Unlike a case's, it may be a whole address."""


def variable_names(*templates: object) -> list[str]:
    return _VARIABLE.findall(repr(templates))


def environment_values(names: Iterable[str]) -> dict[str, EnvironmentValue]:
    """The control needs no variable to be set, so a missing one is "0", which also serves as a port."""
    return {name: EnvironmentValue(os.environ.get(name, "0").strip()) for name in names}


def require_variables(key: str, names: Iterable[str], services: Services) -> None:
    for name in names:
        if not services.offline and name not in os.environ:
            raise ConfigError(key, f"the environment variable {name} is not set")


def protect_variables(names: Iterable[str], services: Services) -> None:
    """Have their values redacted from everything that is stored."""
    for name in names:
        services.secrets.add(os.environ.get(name, "").strip())
