"""Where two requests differ, and whether that is only in times and random ids."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import NamedTuple

import msgspec
from msgspec import Raw

from flipwatch.core.limits import MAX_NESTING, MAX_REGEX_SECONDS
from flipwatch.core.model.trace import RequestDifference
from flipwatch.core.runtime.delta import common_ends, copied_characters, delta
from flipwatch.core.secrets import Secrets

_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?"
    r"|(?:Sept?|Nov|Dec)(?:ember)?|Oct(?:ober)?)"
)
_DAY = r"\d\d?(?:st|nd|rd|th)?"
TIME = re.compile(
    r"(?<![^\W_])(?:"
    r"(?:\d{4}[-/]\d\d?[-/]\d\d?[T ])?\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?"  # a clock, perhaps after a date
    r"(?: ?[AaPp][Mm])?(?:Z| ?[+-]\d\d:?\d\d)?(?: (?:19|20)\d\d\b)?"
    r"|\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[/.]\d\d?[/.]\d{4}|20\d{6}[T_-]\d{6}Z?|datetime\([\d, ]+\d"
    rf"|(?:{_MONTH}\.? +{_DAY}|{_DAY} {_MONTH})(?:,? \d{{4}})?"
    r"|(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs)?|Fri|Sat(?:ur)?|Sun)(?:day)?"
    r"|(?:1[5-9]|2[01])\d{8}(?:\d{3}){0,3}(?:\.\d+)?"  # Unix time, in seconds to nanoseconds
    r"|\d+\.\d+ ?(?:s|secs?|seconds)|\d+(?:\.\d+)? ?ms"  # a measured duration
    r")(?![^\W_])"
)
_WORD = re.compile(r"[\w-]+|[^\w-]+")
_HEX = re.compile(r"[0-9a-f-]+|[0-9A-F-]+")
_NAME = re.compile(r"\d*+(?:[A-Z]?[a-z]++(?:[A-Z][a-z]{2,}+)*+|[A-Z]++)?\d*+")
_TEMPORARY_NAME = re.compile(r"tmp[a-z0-9_]{8}")
_SHORTEST_ID = 6
_CONTEXT_CHARACTERS = 64  # longer than any time or id
_EXCERPT_CHARACTERS = 240
_MOST_COUNTED = 4000  # changed characters that are counted word by word
_PROBE_CHARACTERS = 600
_read_object = msgspec.json.Decoder(dict[str, Raw]).decode
_read_array = msgspec.json.Decoder(list[Raw]).decode


class ChangedValue(NamedTuple):
    """One value that differs between two requests. It is "" on the side that lacks it."""

    place: str
    recorded: str
    sent: str


class Distance(NamedTuple):
    """How far a request is from a recorded one. The smaller of two is the closer."""

    characters: int = 0  # in words that changed
    times_and_ids: int = 0
    first: ChangedValue = ChangedValue("", "", "")  # the first change that is not a time or an id


def json_changes(recorded: str, sent: bytes) -> Iterator[ChangedValue]:
    """Yield the values that differ, in order. Text that is not JSON is one value."""
    return _changes(Raw(recorded.encode()), Raw(sent), "", MAX_NESTING)


def _changes(old: Raw, new: Raw, place: str, depth: int) -> Iterator[ChangedValue]:
    if old == new:
        return
    openings = bytes(memoryview(old)[:1]) + bytes(memoryview(new)[:1]) if depth else b""
    with suppress(ValueError, RecursionError):
        if openings == b"{{":
            olds, news = _read_object(old), _read_object(new)
            if olds.keys() == news.keys() and list(olds) != list(news):  # a model reads a schema in order
                yield ChangedValue(f"the keys of {place or 'the body'}", ", ".join(olds), ", ".join(news))
            for key in olds | news:
                inner = f"{place}.{key}" if place else key
                yield from _changes(olds.get(key, Raw()), news.get(key, Raw()), inner, depth - 1)
            return
        if openings == b"[[":
            pairs = zip_longest(_read_array(old), _read_array(new), fillvalue=Raw())
            for index, (one, other) in enumerate(pairs):
                if one != other:
                    yield from _changes(one, other, f"{place}[{index}]", depth - 1)
            return
        if openings == b'""':
            yield ChangedValue(place or "the body", msgspec.json.decode(old), msgspec.json.decode(new))
            return
    yield ChangedValue(place or "the body", str(old, errors="replace"), str(new, errors="replace"))


class RequestComparer:
    """Compares requests, leaving out secrets and whatever the suite's `volatile` patterns match."""

    def __init__(self, secrets: Secrets | None, volatile: Sequence[str]) -> None:
        self._secrets, self._volatile = secrets, volatile

    def relevant(self, changes: Iterator[ChangedValue]) -> Iterator[ChangedValue]:
        for place, recorded, sent in changes:
            cleaned = self._secrets.clean_text(sent) if self._secrets else sent  # as the recording was
            if self.mask(recorded) != self.mask(cleaned):
                yield ChangedValue(place, recorded, cleaned)

    def distance(self, changes: Iterator[ChangedValue], give_up_past: float) -> Distance:
        """Stop counting once more than `give_up_past` characters have changed."""
        characters, free, first = 0, 0, None
        for change in self.relevant(changes):
            for old, new in _changed_lines(self.mask(change.recorded), self.mask(change.sent)):
                exactly = characters < _MOST_COUNTED  # past that, an estimate does as well
                changed, times_and_ids = _line_distance(old, new) if exactly else (len(old) + len(new), 0)
                characters, free = characters + changed, free + times_and_ids
                first = first or (change if changed else None)
                if characters > give_up_past:
                    return Distance(characters, free, first or change)
        return Distance(characters, free, first) if first else Distance(0, free)

    def mask(self, text: str) -> str:
        if self._volatile:
            import regex  # it can time out, which `re` cannot

            for pattern in self._volatile:
                with suppress(TimeoutError):
                    text = regex.sub(pattern, "\0", text, timeout=MAX_REGEX_SECONDS)
        return text


def excerpt(call: int, change: ChangedValue, *, skip_free: bool = True) -> RequestDifference:
    """Cut a change down to the text around it. `skip_free` passes over times and ids that come first."""
    old, new = change.recorded, change.sent
    if skip_free:
        lines = _changed_lines(old, new, trim=False)
        old, new = next(((a, b) for a, b in lines if _line_distance(*_trimmed(a, b))[0]), (old, new))
    head = common_ends(old, new)[0]
    start = max(0, head - _CONTEXT_CHARACTERS)
    found = skip_free and _first_real_change(old[start:], new[start:], _MOST_COUNTED)
    old_start, new_start = (start + found[0], start + found[1]) if found else (head, head)
    return RequestDifference(call, change.place, _around(old, old_start), _around(new, new_start))


def _first_real_change(old: str, new: str, within: int) -> tuple[int, int] | None:
    """Return the places of the first words that differ and are no times or ids, if `within` the start."""
    # Each time becomes one word of the same length, so that positions still hold.
    olds, news = (
        _WORD.finditer(TIME.sub(lambda time: "_" * len(time[0]), text[: within + 2 * _CONTEXT_CHARACTERS]))
        for text in (old, new)
    )
    for one, other in zip(olds, news, strict=False):
        if max(one.end(), other.end()) > within:
            break
        if one[0] != other[0] and not _is_free(one[0], other[0]):
            return one.start(), other.start()
    return None


def _is_free(old: str, new: str) -> bool:
    return re.sub("_+", "_", old) == re.sub("_+", "_", new) or _are_random_ids(old, new)


def _around(text: str, position: int) -> str:
    start = max(0, position - _CONTEXT_CHARACTERS)
    end = start + _EXCERPT_CHARACTERS
    return ("…" if start else "") + text[start:end] + ("…" if end < len(text) else "")


def _trimmed(old: str, new: str) -> tuple[str, str]:
    head, tail = (max(0, length - _CONTEXT_CHARACTERS) for length in common_ends(old, new))
    return old[head : len(old) - tail], new[head : len(new) - tail]


def _changed_lines(old: str, new: str, *, trim: bool = True) -> Iterator[tuple[str, str]]:
    """Patterns are slow on long texts, so they see only the parts that differ."""
    pairs = [(old, new)]
    if old.count("\n") == new.count("\n"):
        pairs = list(zip(old.split("\n"), new.split("\n"), strict=True))
    for one, other in pairs:
        if one != other:
            yield _trimmed(one, other) if trim else (one, other)


def _line_distance(old: str, new: str) -> tuple[int, int]:
    """Return the characters in words that changed, and the number of times and ids that did."""
    if not (old and new):
        return len(old) + len(new), 0
    if max(len(old), len(new)) > _MOST_COUNTED and _first_real_change(old, new, _PROBE_CHARACTERS):
        return max(1, len(old) + len(new) - 2 * copied_characters(delta(old, new))), 0
    times = sum(one != other for one, other in zip(TIME.findall(old), TIME.findall(new), strict=False))
    olds, news = _WORD.findall(TIME.sub("\0", old)), _WORD.findall(TIME.sub("\0", new))
    if len(olds) != len(news):
        counts = Counter(olds)
        counts.subtract(news)
        return max(1, sum(len(word) * abs(count) for word, count in counts.items())), times
    changed = [(one, other) for one, other in zip(olds, news, strict=True) if one != other]
    words = [pair for pair in changed if not _are_random_ids(*pair)]
    return sum(len(one) + len(other) for one, other in words), times + len(changed) - len(words)


def _are_random_ids(old: str, new: str) -> bool:
    """Two draws of one id have the same length, differ nearly throughout, and spell no name or number."""
    if len(old) != len(new) or len(old) < _SHORTEST_ID or not (old + new).isascii():
        return False
    if _TEMPORARY_NAME.fullmatch(old) and _TEMPORARY_NAME.fullmatch(new):
        return True
    head, tail = common_ends(old, new)
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    if sum(one != other for one, other in zip(old, new, strict=True)) < max(4, len(old) // 2):
        return False
    if _HEX.fullmatch(old + new):
        return bool(re.search("[a-fA-F]", old + new))
    return not all(_NAME.fullmatch(part) for part in re.split("[_-]", f"{old}-{new}"))
