"""What arms and checks have in common: they are tables of a suite, checked before the first call."""

from collections.abc import Iterable
from typing import Annotated, Any

from msgspec import Meta, Struct

from flipwatch.core.errors import ConfigError
from flipwatch.core.model.results import SIMULATED
from flipwatch.core.runtime.services import Services

Positive = Annotated[float, Meta(gt=0, le=1e9)]
Severity = Annotated[int, Meta(ge=1, le=3)]


class Component(Struct, tag_field="kind", forbid_unknown_fields=True, kw_only=True, omit_defaults=True):
    """An arm or a check."""

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    def try_case(self, variables: dict[str, Any]) -> None:
        """Raise a ConfigError if it could not be used with this case."""

    async def prepare(self, services: Services) -> None:
        """Raise a ConfigError if this machine lacks what it needs."""

    def code(self) -> Iterable[str]:
        """What it executes or contacts, in words."""
        return ()

    def sources(self) -> Iterable[str]:
        """Paths, relative to the suite, that may hold its code."""
        return ()


def check_url(key: str, url: str) -> None:
    from urllib.parse import urlsplit

    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if usable and parts.username:
        raise ConfigError(key, "may not hold a user and password; send them in an `authorization` header")
    if not usable and not url.startswith(SIMULATED):
        raise ConfigError(key, "must be an address that starts with http:// or https://")


def check_jmespath(key: str, expression: str) -> None:
    import jmespath

    try:
        jmespath.compile(expression)
    except jmespath.exceptions.JMESPathError as error:
        raise ConfigError(key, f"is not a JMESPath expression: {error}") from None
