"""Keeping keys out of everything that is stored or shown."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

REDACTED = "[redacted]"
_SHORTEST = 8  # anything shorter is a placeholder such as "none", and removing it would mangle text
_SECRET_NAME = re.compile(
    r"(TOKEN|PASSWORD|PASSWD|CREDENTIALS?|AUTHORIZATION|COOKIE)(_?\d+)?$|(API|ACCESS)[_-]?KEY|SECRET", re.I
)
_SOME_KEY = re.compile(r"KEY(_?\d+)?$", re.I)
_HARMLESS_KEY = re.compile(r"cache|sort|partition|primary|public", re.I)
_LONGEST_HARMLESS_KEY = 19  # past this, even a PRIMARY_KEY may be a database's access key
_WORDS = re.compile(r"[A-Z]?[a-z_ ]+")
_VENDOR_KEY = re.compile(r"sk-(?<![A-Za-z0-9]sk-)[\w-]{30,}+", re.ASCII)
_URL_SECRET = re.compile(r"://[^/\s:@]*:([^/\s@]+)@|[?&][\w-]*(?:key|token|secret)=([^&\s{]+)", re.I)
_ADDRESS_KEYS = ("url", "base_url", "upstream")
_TABLE_KEYS = ("headers", "env", "body", "params", "upstream")
_ASSIGNMENT = re.compile(
    r"""(?<![\w-])(?=(--[\w-]++ |[\w-]++ ?[=:] ?)["']?((?:Bearer |Basic |Token )?[^\s"']{1,4096}))"""
)


class Secrets:
    """Starts with the environment's keys, and learns others as they pass by."""

    def __init__(self) -> None:
        self._values: list[str] = []
        self._encoded: list[bytes] = []
        self.add_named(os.environ)

    def add(self, value: str) -> None:
        value = value.strip()
        if len(value) >= _SHORTEST and value not in self._values:
            in_json = msgspec.json.encode(_storable(value)).decode()[1:-1]
            forms = {value, in_json, in_json.replace("/", r"\/")}
            self._values = sorted({*self._values, *forms}, key=len, reverse=True)
            self._encoded = [msgspec.json.encode(_storable(form))[1:-1] for form in self._values]

    def add_named(self, values: Mapping[str, str]) -> None:
        """Learn from variables or headers, going by their names."""
        for name, value in values.items():
            if _is_secret(name, value):
                self.add(re.sub(r"^(Bearer|Basic|Token) ", "", value, flags=re.I))
            elif "://" in value:
                for password, key in _URL_SECRET.findall(value):
                    self.add(password or key)

    def add_from_suite(self, tables: dict[str, Any]) -> None:
        """Learn what its arms and checks spell out, or name as the variable that holds a key."""
        own_checks = (case["checks"] for case in tables.get("cases", ()) if "checks" in case)
        for part in chain(tables.get("arms", {}).values(), tables.get("checks", ()), *own_checks):
            self.add(os.environ.get(str(part.get("api_key_env")), ""))
            self.add_from_command(part.get("command", ()))
            self.add_named({key: part[key] for key in _ADDRESS_KEYS if isinstance(part.get(key), str)})
            for table in (part[key] for key in _TABLE_KEYS if isinstance(part.get(key), dict)):
                self.add_named({name: text for name, text in table.items() if isinstance(text, str)})

    def add_from_command(self, command: Iterable[str]) -> None:
        self._add_assignments(" ".join(command))

    def add_from_dotenv(self, folder: Path) -> None:
        """Agents load these themselves, from their own folder or one above."""
        for file in (parent / ".env" for parent in (folder, *folder.parents)):
            with suppress(OSError):
                if file.is_file():
                    self._add_assignments(re.sub(r"(?m)(^|\s)#.*", "", file.read_text(errors="replace")))

    def add_from_url(self, url: str) -> None:
        """Learn the password and the keys in a URL, or in a path with a query."""
        self.add_named({"": f"://{url}"})

    def _add_assignments(self, text: str) -> None:
        """`NAME=value`, `--option value` and `Header: value`."""
        for name, value in _ASSIGNMENT.findall(text):
            self.add_named({name.rstrip("=: "): value})
        self.add_named({"": text})

    def clean_text(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, REDACTED)
        return _VENDOR_KEY.sub(
            lambda found: REDACTED if re.search(r"\d", found[0]) else found[0], _storable(text)
        )

    def clean(self, record: T, shape: type[T]) -> T:
        """The record itself when it is fit to store, which is nearly always; else a copy that is."""
        with suppress(UnicodeEncodeError):  # half a surrogate pair, which the slow path replaces
            encoded = msgspec.json.encode(record)
            if b"sk-" not in encoded and not any(value in encoded for value in self._encoded):
                return record
        return msgspec.convert(self._clean_tree(msgspec.to_builtins(record)), shape)

    def found_in(self, record: object) -> bool:
        plain = msgspec.to_builtins(record)
        return bool(self._clean_tree(plain) != plain)

    def _clean_tree(self, node: Any) -> Any:
        if isinstance(node, str):
            return self.clean_text(node)
        if isinstance(node, list | tuple):
            return [self._clean_tree(item) for item in node]
        if isinstance(node, dict):
            return {self.clean_text(key): self._clean_tree(value) for key, value in node.items()}
        return node


def _is_secret(name: str, value: str) -> bool:
    # A value that its name spells out, as in POSTGRES_PASSWORD=postgres, hides nothing.
    if "{{" in value or value.lower() in name.lower():
        return False
    # Plenty of keys open nothing: a table's, a cache's, the one to sort by.
    harmless = len(value) <= _LONGEST_HARMLESS_KEY and (_HARMLESS_KEY.search(name) or _WORDS.fullmatch(value))
    some_key = _SOME_KEY.search(name) and not harmless and "idempotency" not in name.lower()
    return bool(some_key or _SECRET_NAME.search(name))


def _storable(text: str) -> str:
    return text.encode(errors="replace").decode()
