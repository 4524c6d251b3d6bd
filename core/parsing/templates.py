"""Filling `{{ … }}` from a case's fields. What is filled in is never read as a template again."""

import re
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from flipwatch.core.errors import ConfigError, suggest
from flipwatch.core.parsing.documents import as_text

if TYPE_CHECKING:
    from jinja2 import Environment

Variables = Mapping[str, Any]
_PLAIN_FIELD = re.compile(r"\{\{\s*([A-Za-z_]\w*)\s*\}\}")


def render(key: str, template: str, variables: Variables, escape: Callable[[Any], str] = as_text) -> str:
    try:
        return _compile(template, escape)(variables)
    except KeyError as error:
        raise _no_field(key, error.args[0], variables) from None
    except Exception as error:  # an expression in a template can raise anything
        raise ConfigError(key, f"the template failed: {error}") from error


def render_value(key: str, template: Any, variables: Variables) -> Any:
    """Fill every text in a nested value. A text that is one field alone keeps that field's type."""
    if isinstance(template, dict):
        return {name: render_value(key, item, variables) for name, item in template.items()}
    if isinstance(template, list):
        return [render_value(key, item, variables) for item in template]
    if not isinstance(template, str):
        return template
    if (alone := _PLAIN_FIELD.fullmatch(template)) and alone[1] in variables:
        return variables[alone[1]]
    return render(key, template, variables)


def _no_field(key: str, name: object, variables: Variables) -> ConfigError:
    return ConfigError(key, f"the case has no field {name!r}; {suggest(str(name), variables)}")


@lru_cache(maxsize=4096)
def _compile(template: str, escape: Callable[[Any], str]) -> Callable[[Variables], str]:
    pieces = _PLAIN_FIELD.split(template)
    if any("{{" in text or "{%" in text for text in pieces[::2]):
        compiled = _jinja(escape).from_string(template)
        compiled.globals = dict(compiled.globals)  # Jinja's ChainMap is slow to copy, as each rendering does
        return compiled.render
    # Most templates only name fields, and need not wait for Jinja to be imported.
    return lambda variables: "".join(
        [escape(variables[piece]) if index % 2 else piece for index, piece in enumerate(pieces)]
    )


@cache
def _jinja(escape: Callable[[Any], str]) -> "Environment":
    from jinja2 import StrictUndefined, Undefined
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    return ImmutableSandboxedEnvironment(
        undefined=StrictUndefined,
        keep_trailing_newline=True,
        finalize=lambda value: value if isinstance(value, Undefined) else escape(value),
    )
