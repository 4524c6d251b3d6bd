"""Turning TOML tables into typed settings, with messages that name the file, the key and the cause."""

import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar, get_args

import msgspec

from flipwatch.core.errors import InputError, suggest
from flipwatch.core.limits import MAX_SUITE_BYTES
from flipwatch.core.parsing.documents import TOO_DEEP, too_deep
from flipwatch.core.parsing.files import check_file, read_text

T = TypeVar("T")

_PLAIN_WORDS = {
    "`str`": "text",
    "`int`": "a whole number",
    "`float`": "a number",
    "`bool`": "true or false",
    "`array`": "a list",
    "`object`": "a table",
}


def read_toml(path: Path) -> dict[str, Any]:
    check_file(path, MAX_SUITE_BYTES)
    try:
        tables = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(path, f"is not valid TOML: {error}") from None
    except RecursionError:
        raise InputError(path, TOO_DEEP) from None
    if too_deep(tables):
        raise InputError(path, TOO_DEEP)
    plain: dict[str, Any] = msgspec.to_builtins(tables)  # dates and times become text
    return plain


def convert(table: object, shape: type[T], file: object, place: str = "") -> T:
    try:
        return msgspec.convert(table, shape)
    except msgspec.ValidationError as error:
        cause, _, path = str(error).partition(" - at `$")
        keys = re.findall(r"\.(\w+)", path)
        if named := re.fullmatch(r"Object (contains unknown|missing required) field `(.*)`", cause, re.S):
            unknown = f"unknown key; {suggest(named[2], _keys(shape, keys))}"
            cause = unknown if named[1] == "contains unknown" else "this key is required"
            keys.append(named[2])
        else:
            cause = _in_plain_words(cause, shape, keys)
        raise InputError(file, cause, ".".join(filter(None, [place, *keys]))) from None


def _in_plain_words(cause: str, shape: Any, keys: list[str]) -> str:
    if cause.startswith("Invalid enum value"):
        choices = [each for each in _flatten(_type_at(shape, keys)) if isinstance(each, str)]
        return f"{cause.removeprefix('Invalid enum value ')} is not allowed; {suggest('', choices)}"
    cause = re.sub(
        r"`([\w |]+)`", lambda union: " or ".join(f"`{name}`" for name in union[1].split(" | ")), cause
    )
    for word, plain in _PLAIN_WORDS.items():
        cause = cause.replace(word, plain)
    return cause[0].lower() + cause[1:].replace(" or `null`", "")


def _flatten(shape: Any) -> list[Any]:
    return [shape, *(inner for argument in get_args(shape) for inner in _flatten(argument))]


def _fields(shape: Any) -> dict[str, Any]:
    structs = (each for each in _flatten(shape) if hasattr(each, "__struct_fields__"))
    return {field.encode_name: field.type for each in structs for field in msgspec.structs.fields(each)}


def _type_at(shape: Any, keys: list[str]) -> Any:
    for key in keys:
        shape = _fields(shape).get(key)
    return shape


def _keys(shape: Any, keys: list[str]) -> list[str]:
    return list(_fields(_type_at(shape, keys)))
