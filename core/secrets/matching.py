"""Finds secrets in a text: known values however they are spelt, and other keys by their shape."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal
from urllib.parse import quote

from flipwatch.core.secrets.values import Secret, is_plain

ByteRange = tuple[int, int]


class Index:
    """Finds any of many byte strings in a time that does not grow with their number.

    Wherever a string lies in a text, its last `shortest` bytes cover one whole machine word of that text.
    So the text is read word by word, and looked at closely only where a word is one from such an ending.
    """

    _FEW = 8  # up to this many strings, searching for each in turn is quicker

    def __init__(self, word: Literal["I", "Q"]) -> None:
        self._word, self._width = word, {"I": 4, "Q": 8}[word]
        self.shortest = 2 * self._width - 1
        self._margins: dict[bytes, ByteRange] = {}  # the bytes at either end of a string that are not secret
        self._words: set[int] = set()
        self._lengths: set[int] = set()

    def add(self, text: bytes, before: int, after: int) -> None:
        if text not in self._margins:
            self._margins[text] = before, after
            self._lengths.add(len(text))
            for start in range(len(text) - self.shortest, len(text) - self._width + 1):
                self._words.update(memoryview(text[start : start + self._width]).cast(self._word))

    def find(self, data: bytes) -> Iterator[ByteRange]:
        for start, end in self._each(data) if len(self._margins) <= self._FEW else self._by_words(data):
            before, after = self._margins[data[start:end]]
            yield start + before, end - after

    def _each(self, data: bytes) -> Iterator[ByteRange]:
        for text in tuple(self._margins):  # a copy, as another thread may be adding one
            start = -1
            while (start := data.find(text, start + 1)) >= 0:
                yield start, start + len(text)

    def _by_words(self, data: bytes) -> Iterator[ByteRange]:
        width = self._width
        words = memoryview(data)[: len(data) - len(data) % width].cast(self._word)
        if self._words.isdisjoint(words):
            return
        lengths = tuple(self._lengths)
        for after in (width * place for place, word in enumerate(words, 1) if word in self._words):
            for end in range(after, min(after + width, len(data) + 1)):
                yield from (
                    (end - n, end) for n in lengths if n <= end and data[end - n : end] in self._margins
                )


@lru_cache(maxsize=256)
def spellings(secret: Secret) -> set[tuple[bytes, bytes, bytes]]:
    """The secret as it is, in a URL, and inside JSON, which may itself be inside JSON twice over."""
    forms = level = {(secret.before, secret.value, secret.after)}
    if not re.fullmatch(r"[\w.-]*", "".join(secret), re.ASCII):
        forms = level = forms | {(secret.before, value, secret.after) for value in _url_forms(secret.value)}
        for _ in range(3):
            level = {
                (_in_json(a, ascii), _in_json(b, ascii), _in_json(c, ascii))
                for ascii in (True, False)
                for a, b, c in level
            }
            forms = forms | level
    return {(utf8(before), utf8(value), utf8(after)) for before, value, after in forms}


def _in_json(text: str, ascii: bool) -> str:
    return json.dumps(text, ensure_ascii=ascii)[1:-1]


def _url_forms(value: str) -> tuple[str, ...]:
    return quote(utf8(value), safe=""), quote(utf8(value)), value.replace("/", r"\/")


def utf8(text: str) -> bytes:
    return text.encode(errors="replace")


# Each starts with a literal, which `re` searches for quickly. Group 1, where there is one, is the secret.
_SHAPES = [
    re.compile(pattern)
    for pattern in (
        rb"sk(?:-[\w-]{30,300}+|_(?:live|test)_\w{20,300}+)(?![\w-])",  # OpenAI, Anthropic, Stripe and others
        rb"g(?:h[pousr]_\w{36,}+|ithub_pat_\w{40,}+|lpat-[\w-]{20,}+|sk_\w{40,}+)",  # GitHub, GitLab, Groq
        rb"A(?:[KS]IA[0-9A-Z]{16}\b|Iza[\w-]{35,}+)",  # AWS, Google
        rb"x(?:ox[abeprs]-[\w-]{20,}+|ai-[A-Za-z0-9]{40,}+)",  # Slack, xAI
        rb"hf_[A-Za-z0-9]{34,60}+(?![\w-])",  # Hugging Face
        rb"eyJ[\w-]{8,2000}+\.eyJ[\w-]{8,}+\.[\w-]{16,}+",  # a JSON web token
        rb"PRIVATE KEY-----(?:\s|\\+[nr])*+((?:[A-Za-z0-9+/=]{16,}+(?:\s|\\+[nr])*+)++[A-Za-z0-9+/=]*+)",
        rb"Bearer ([\w.~+/=-]{20,}+)",
        rb"://[\w.%+-]{0,100}+:([\w.%~+=!*-]{8,200}+)@",
        rb"=(?:(?<=[?&]key=)|(?<=api[_-]key=)|(?<=api[kK]ey=)|(?<=[?&]token=)|(?<=access_token=)|(?<=secret=))"
        rb"([\w.%~+/-]{16,}+)",
    )
]
# After a letter or digit, unless that ends an escape of JSON, of a URL or of a terminal's colours.
_INSIDE_WORD = re.compile(rb"(?<=[A-Za-z0-9])(?<!\\[bfnrt])(?<!\\u[0-9a-f]{4})(?<!%[0-9A-F]{2})(?<!\dm)")


def part_of_words(data: bytes, start: int, end: int) -> bool:
    """As a key `test-key` is part of "latest-keyboard"."""
    joined = _INSIDE_WORD.match(data, start) or data[end : end + 1].isalpha()
    return bool(joined) and is_plain(data[start:end].decode(errors="replace"))


def known_shapes(data: bytes) -> Iterator[ByteRange]:
    for shape in _SHAPES:
        found = shape.search(data)
        while found:
            start, end = found.span(shape.groups)
            inside_word = not shape.groups and _INSIDE_WORD.match(data, start)  # as the "sk-" of "task-"
            if not inside_word and not is_plain(data[start:end].decode()):
                yield start, end
            found = shape.search(data, end)
