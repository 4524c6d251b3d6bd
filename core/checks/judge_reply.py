"""Reads the verdict in a judge's reply: one complete, unambiguous JSON object."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from flipwatch.core.checks.base import VERDICT_WORDS

# The first form, as in "{name}" or LaTeX's "{\frac{1}{2}}", is prose.
_BRACE = re.compile(r"""\{(?:[^{}"':]++|\{[^{}"':]*+\})*+\}|[{}]""")
_VERDICT_IN_PROSE = re.compile(
    rf"verdict\W{{1,8}}(?:(?:is|should be)\W+)?({'|'.join(VERDICT_WORDS)})(?:ed|s|es)?\b", re.I
)
_MOST_OBJECTS = 100


def read_verdict(reply: str, judged: Iterable[str]) -> tuple[str, str]:
    """Return the verdict word and the reason, or raise a ValueError that completes "the reply …".

    An object that also stands in one of the `judged` texts may be a quotation, so it does not count.
    """
    objects, prose = _split(reply)
    candidates = [(text, found) for text, found in objects if any(_verdicts(found))]
    evidence = [_squeezed(text) for text in judged if candidates and "verdict" in text.lower()]
    own = [found for text, found in candidates if not any(_squeezed(text) in each for each in evidence)]
    if len(own) != 1:
        raise ValueError("holds more than one verdict" if own else "holds no verdict object of its own")
    if "verdict" not in own[0]:
        raise ValueError("has its verdict inside another object")
    word = str(own[0]["verdict"]).strip().lower()
    if word not in VERDICT_WORDS:
        raise ValueError(f"gives the unknown verdict {word[:40]!r}")
    # A fail may rest on parts that pass, but a pass may not rest on parts that fail.
    parts = set(_verdicts(own[0])) if word == "pass" else set()
    if (parts | {each.lower() for each in _VERDICT_IN_PROSE.findall(prose)}) - {word}:
        raise ValueError("gives verdicts that disagree")
    return word, str(own[0].get("reason") or "")


def _split(reply: str) -> tuple[list[tuple[str, dict[str, Any]]], str]:
    """Return the outermost objects, as written and parsed, and the text around them."""
    decoder = json.JSONDecoder(strict=False, object_pairs_hook=_without_repeats)
    objects, prose, end = [], [], 0
    position = 0
    while brace := _BRACE.search(reply, position):
        position = brace.end()
        if len(brace[0]) > 1:
            continue
        before = reply[end : brace.start()]
        try:
            found, position = decoder.raw_decode(reply, brace.start())
        except (json.JSONDecodeError, RecursionError):
            raise ValueError("holds JSON that is broken or cut short") from None
        if any(_verdicts(found)) and _is_enclosed(before, reply[position : position + 200]):
            raise ValueError("has its verdict inside other JSON")
        objects.append((reply[brace.start() : position], found))
        if len(objects) > _MOST_OBJECTS:
            raise ValueError(f"holds more than {_MOST_OBJECTS} objects")
        prose.append(before)
        end = position
    return objects, " ".join([*prose, reply[end:]])


def _is_enclosed(before: str, after: str) -> bool:
    return bool(re.search(r'(\[|"\s*[:,])$', before.rstrip()[-20:]) or re.match(r'\s*(\]|,\s*("|$))', after))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = {key.strip().lower(): value for key, value in pairs}
    if sum(key.strip().lower() == "verdict" for key, _ in pairs) > 1:
        raise ValueError("holds more than one verdict")
    return fields


def _verdicts(document: Any) -> Iterator[str]:
    """Yield the value of every `verdict` key, at any depth."""
    pending = [document]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            if "verdict" in value:
                yield str(value["verdict"]).strip().lower() or "empty"
            pending += value.values()
        elif isinstance(value, list):
            pending += value


def _squeezed(text: str) -> str:
    """Return a text without the white space and escapes that quoting it may change."""
    return re.sub(r"[\s\\]+", "", text).lower()
