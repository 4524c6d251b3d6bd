"""YAML that keeps what was typed: `no`, `007`, `1.10` and dates stay text, and tags build no objects."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from flipwatch.core.errors import InputError
from flipwatch.core.limits import MAX_NESTING, MAX_SUITE_BYTES, MIB
from flipwatch.core.parsing.documents import TOO_DEEP

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_NUMBER = re.compile(r"-?[0-9]{1,18}(\.[0-9]+)?")
_NODE_BYTES = 16  # what a value weighs beside its text, so that empty ones count too


def parse_yaml(text: str, file: object) -> tuple[list[Any], dict[int, int]]:
    """The file's documents, and the line on which each mapping starts, by its `id()`."""
    try:
        events = yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        builder = _Builder(events, file)
        return builder.documents(), builder.lines
    except yaml.MarkedYAMLError as error:
        place = f"line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(file, f"is not valid YAML: {error.problem}", place) from None
    except yaml.YAMLError as error:
        raise InputError(file, f"is not valid YAML: {str(error).splitlines()[0]}") from None


def _scalar(event: yaml.ScalarEvent) -> Any:
    """A number or a boolean only where it would be written back the same."""
    text = event.value
    if event.style or event.tag:
        return text
    if match := _NUMBER.fullmatch(text):
        number = float(text) if match[1] else int(text)
        return number if str(number) == text else text
    return _WORDS.get(text, text)


class _Builder:
    """Builds plain values from the parser's events, within the limits of depth and size."""

    def __init__(self, events: Iterator[Any], file: object) -> None:
        self._events = events
        self._file = file
        self._anchors: dict[str, tuple[Any, int]] = {}  # value, size
        self._size = 0  # with aliases written out
        self._repeated = 0
        self.lines: dict[int, int] = {}

    def documents(self) -> list[Any]:
        return [self._value(event, 0) for event in self._events if isinstance(event, yaml.NodeEvent)]

    def _refuse(self, event: Any, cause: str) -> InputError:
        return InputError(self._file, cause, f"line {event.start_mark.line + 1}")

    def _value(self, event: Any, depth: int) -> Any:
        if depth > MAX_NESTING:
            raise self._refuse(event, TOO_DEEP)
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        if event.tag and not re.fullmatch(r"!|tag:yaml\.org,2002:\w+", event.tag):
            raise self._refuse(event, f"the tag {event.tag!r} is not supported; put the value in quotes")
        before = self._size
        self._size += _NODE_BYTES
        if isinstance(event, yaml.ScalarEvent):
            self._size += len(event.value)
            value = _scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in self._children()]
        else:
            value = self._mapping(depth + 1)
            self.lines[id(value)] = event.start_mark.line + 1
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - before
        return value

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise self._refuse(event, f"the alias *{event.anchor} has no finished anchor before it")
        value, size = self._anchors[event.anchor]
        self._size += size
        self._repeated += size
        if self._repeated > MAX_SUITE_BYTES:
            raise self._refuse(
                event, f"aliases expand to more than the limit of {MAX_SUITE_BYTES // MIB} MiB"
            )
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged = []
        for key in self._children():
            if not isinstance(key, yaml.ScalarEvent):
                raise self._refuse(key, "a key must be text; put a value that starts with { in quotes")
            value = self._value(next(self._events), depth)
            if key.value == "<<":
                merged += value if isinstance(value, list) else [value]
                if not all(isinstance(other, dict) for other in merged):
                    raise self._refuse(key, "<< takes a mapping or a list of mappings")
            elif key.value in own:
                raise self._refuse(key, f"the key {key.value!r} appears twice")
            else:
                own[key.value] = value
        for other in merged:
            own.update({name: value for name, value in other.items() if name not in own})
        return own
