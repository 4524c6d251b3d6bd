"""JSON as programs write it, NaN included."""

import json
import re
import unicodedata
from collections.abc import Callable
from typing import Any

import msgspec

from flipwatch.core.errors import InputError
from flipwatch.core.limits import MAX_NESTING
from flipwatch.core.parsing.files import Malformed

TOO_DEEP = f"is nested more than {MAX_NESTING} levels deep"
_HALF_PAIR = re.compile("[\ud800-\udfff]")


def parse_json(
    text: str | bytes, file: object, line: int = 0, parse_float: Callable[[str], Any] | None = None
) -> Any:
    """Parse a whole file, or the one `line` of it."""
    place = f"line {line}" if line else ""
    try:
        if parse_float is None:
            try:
                return msgspec.json.decode(text)
            except msgspec.DecodeError:
                pass  # the slower parser takes NaN and half an emoji, and says where a fault is
        whole = json.dumps(json.loads(text, parse_float=parse_float), ensure_ascii=False)
        return json.loads(_HALF_PAIR.sub("\ufffd", whole))
    except json.JSONDecodeError as error:
        place = f"line {line or error.lineno}, column {error.colno}"
        raise Malformed(file, f"is not valid JSON: {error.msg.removesuffix(' at')}", place) from None
    except RecursionError:
        raise InputError(file, TOO_DEEP, place) from None
    except UnicodeError:
        raise Malformed(file, "is not UTF-8 text; save it with the encoding UTF-8", place) from None
    except ValueError:
        raise InputError(file, "holds a number with too many digits", place) from None


def too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        inner = [
            item.values() if type(item) is dict else item for item in level if type(item) in (dict, list)
        ]
        if not inner:
            return False
        level = [item for items in inner for item in items]
    return True


def loose_spelling(label: str) -> str:
    """Return a label without regard to letter case, width, spacing or a closing period."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".")


def as_text(value: Any) -> str:
    """A value as it would stand in a cell."""
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)
