"""The `json` check, and the comparison of JSON values."""

import json
import re
from collections.abc import Callable
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError

from flipwatch.core.checks.base import broken
from flipwatch.core.checks.text import TextCheck, normalized
from flipwatch.core.errors import ConfigError
from flipwatch.core.parsing.documents import as_text, too_deep
from flipwatch.core.parsing.templates import render_value
from flipwatch.core.runtime.component import check_jmespath
from flipwatch.core.runtime.services import Services

_FENCE = re.compile(r"```(?:json)?(.*)```", re.S | re.I)


class Json(TextCheck, tag="json", kw_only=True):
    """The text is JSON. It may also have to fit a schema, and to hold a value."""

    path: str | None = None  # JMESPath
    value: Any = None
    schema: dict[str, Any] | None = None

    @property
    def subject(self) -> str:
        return self.path or ""

    def try_case(self, variables: dict[str, Any]) -> None:
        super().try_case(variables)
        render_value("value", self.value, variables)

    async def prepare(self, services: Services) -> None:
        check_jmespath("path", self.path or "@")
        if self.schema is not None:
            from jsonschema import Draft202012Validator, SchemaError

            try:
                Draft202012Validator.check_schema(self.schema)
            except SchemaError as error:
                raise ConfigError("schema", error.message) from None

    async def problem(self, text: str, variables: dict[str, Any]) -> str:
        text = text.strip()
        try:
            document = _parse(fenced[1] if (fenced := _FENCE.fullmatch(text)) else text)
        except ValueError as error:
            return f"the output is not JSON: {error}"
        return self._schema_problem(document) or self._value_problem(document, variables)

    def _schema_problem(self, document: Any) -> str:
        if self.schema is None:
            return ""
        from jsonschema import Draft202012Validator
        from referencing import Registry
        from referencing.exceptions import Unresolvable

        try:  # the empty registry keeps a remote $ref from being fetched
            error = next(Draft202012Validator(self.schema, registry=Registry()).iter_errors(document), None)
        except Unresolvable as unresolved:
            raise broken(f"the schema cannot be used: {unresolved}") from None
        return f"{error.json_path}: {error.message}" if error else ""

    def _value_problem(self, document: Any, variables: dict[str, Any]) -> str:
        try:
            found = jmespath.search(self.path, document) if self.path else document
        except JMESPathError as error:
            return str(error)
        if self.value is None:
            return f"there is nothing at {self.path}" if self.path and found is None else ""
        wanted = render_value("value", self.value, variables)
        return (
            ""
            if same_value(found, wanted, self.comparable)
            else f"found {as_text(found) or 'nothing'}, not {as_text(wanted)}"
        )


def same_value(found: Any, wanted: Any, comparable: Callable[[str], str] = normalized) -> bool:
    """A case file's cell is text, so "3" stands for 3 as well. True is not 1."""
    if isinstance(found, str) and isinstance(wanted, str):
        return comparable(found) == comparable(wanted)
    if isinstance(wanted, str):
        try:
            wanted = _parse(wanted)
        except ValueError:
            return False
    if isinstance(found, dict) and isinstance(wanted, dict):
        found, wanted = ({normalized(str(key)): each[key] for key in each} for each in (found, wanted))
        return found.keys() == wanted.keys() and all(
            same_value(found[key], wanted[key], comparable) for key in found
        )
    if isinstance(found, list) and isinstance(wanted, list):
        return len(found) == len(wanted) and all(
            same_value(one, other, comparable) for one, other in zip(found, wanted, strict=True)
        )
    return bool(found == wanted) and isinstance(found, bool) == isinstance(wanted, bool)


def _parse(text: str) -> Any:
    def refuse(word: str) -> None:
        raise ValueError(f"{word} is not a JSON value")

    try:
        document = json.loads(text, parse_constant=refuse)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if too_deep(document):
        raise ValueError("it is nested too deeply")
    return document
