"""Learns a run's keys and passwords, and removes them from everything that is stored or shown."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from flipwatch.core.secrets.dotenv_files import MOST_FOLDERS, dotenv_variables
from flipwatch.core.secrets.matching import ByteRange, Index, known_shapes, part_of_words, spellings, utf8
from flipwatch.core.secrets.values import Secret, by_name, in_variable, inside, whole

T = TypeVar("T")

REDACTED = "[redacted]"


class Secrets:
    """The secrets of one run. It starts with the environment's, and learns others as they pass by."""

    def __init__(self) -> None:
        self._indexes = Index("Q"), Index("I")
        self._searched: set[tuple[Path, int]] = set()
        self.add_named(os.environ)

    def add(self, value: str) -> None:
        """Learn a value that is known to be a key. A placeholder or an ordinary word is ignored."""
        self._learn(whole(value))

    def add_named(self, values: Mapping[str, str]) -> None:
        """Learn from variables or headers, by their names and by the look of their values."""
        for name, value in values.items():
            self._learn(in_variable(name, value))

    def add_from_url(self, url: str) -> None:
        """Learn the password and the keys in a URL, or in a path with a query."""
        self._learn(inside(url))

    def add_from_command(self, command: Iterable[str]) -> None:
        words = list(command)
        self._learn(inside(" ".join(words)))
        for word, following in zip(words, [*words[1:], ""], strict=False):  # values with spaces in them
            name, equals, value = word.partition("=")
            if re.fullmatch(r"[\w-]+" if equals else r"--[\w-]+", name):
                self._learn(by_name(name, value if equals else following))

    def add_from_suite(self, tables: dict[str, Any]) -> None:
        """Learn what its arms and checks spell out, or name as the variable that holds a key."""
        own_checks = (case["checks"] for case in tables.get("cases", ()) if "checks" in case)
        for part in chain(tables.get("arms", {}).values(), tables.get("checks", ()), *own_checks):
            self.add(os.environ.get(str(part.get("api_key_env")), ""))
            for key in ("command", "setup", "teardown"):
                self.add_from_command(map(str, part.get(key, ())))
            for key in ("headers", "env"):
                self.add_named(dict(_texts(part.get(key))))
            for key in ("url", "base_url", "upstream", "body", "params"):
                for name, text in _texts(part.get(key)):
                    self._learn(by_name(name, text))
                    self._learn(inside(text) if "://" in text else ())

    def add_from_dotenv(self, folder: Path) -> None:
        """Learn from the .env files in a folder, above it and below it. An agent may load any of them."""
        places = {(folder, MOST_FOLDERS), *((parent, 1) for parent in folder.absolute().parents)}
        for place in places - self._searched:
            self._read_dotenv_files(*place)
        self._searched |= places

    def add_from_workspace(self, folder: Path) -> None:
        """Learn from the .env files that a trial's folder holds now."""
        self._read_dotenv_files(folder, MOST_FOLDERS)

    def clean_text(self, text: str) -> str:
        data = utf8(text)
        pieces, done = [], 0
        for start, end in sorted(self._find(data)):
            if start >= done:
                pieces += [data[done:start], REDACTED.encode()]
            done = max(done, end)
        return b"".join([*pieces, data[done:]]).decode()

    def clean(self, record: T, shape: type[T]) -> T:
        """Return the record itself when it is fit to store, which is nearly always; else a copy that is."""
        with suppress(UnicodeEncodeError):  # half a surrogate pair, which `clean_text` replaces
            if not any(self._find(msgspec.json.encode(record))):
                return record
        return msgspec.convert(self._clean_tree(msgspec.to_builtins(record)), shape)

    def found_in(self, record: object) -> bool:
        """Whether any text in the record holds a secret."""
        with suppress(UnicodeEncodeError):
            if not any(self._find(msgspec.json.encode(record))):
                return False
        return any(
            any(self._find(utf8(text))) for pair in _texts(msgspec.to_builtins(record)) for text in pair
        )

    def _clean_tree(self, node: Any) -> Any:
        if isinstance(node, str):
            return self.clean_text(node)
        if isinstance(node, list | tuple):
            return [self._clean_tree(item) for item in node]
        if isinstance(node, dict):
            return {self._clean_tree(key): self._clean_tree(value) for key, value in node.items()}
        return node

    def _find(self, data: bytes) -> Iterator[ByteRange]:
        long, short = (index.find(data) for index in self._indexes)
        return chain(long, (span for span in short if not part_of_words(data, *span)), known_shapes(data))

    def _learn(self, secrets: Iterable[Secret]) -> None:
        long, short = self._indexes
        for secret in secrets:
            for before, value, after in spellings(secret):
                text = before + value + after
                if len(text) >= short.shortest:
                    (long if len(text) >= long.shortest else short).add(text, len(before), len(after))

    def _read_dotenv_files(self, folder: Path, most_folders: int) -> None:
        for variables in dotenv_variables(folder, most_folders):
            self.add_named(variables)


def _texts(node: object, name: str = "") -> Iterator[tuple[str, str]]:
    """Every text in nested tables and lists, with the key that it is under."""
    if isinstance(node, str):
        yield name, node
    elif isinstance(node, list | tuple):
        for item in node:
            yield from _texts(item, name)
    elif isinstance(node, dict):
        for key, value in node.items():
            yield from _texts(value if isinstance(value, str | list | tuple | dict) else "", str(key))
