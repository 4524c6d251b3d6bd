"""One case of a suite."""

from typing import Any

from msgspec import Struct


class Case(Struct):
    """One input, with what is expected of it."""

    id: str
    variables: dict[str, Any]  # all of its fields but `checks`
    family: str = ""
    severity: int = 3
    critical: bool = False
    owner: str = ""
