"""Picks what is new out of each request, so that a trace holds every message once."""

from collections import Counter
from itertools import zip_longest
from typing import Any

from flipwatch.core.model.trace import Step
from flipwatch.core.parsing.transcript import chat_steps
from flipwatch.core.runtime.delta import copied_characters, delta, seams
from flipwatch.core.secrets import Secrets

_MODEL_STEPS = ("assistant", "reasoning", "tool_call")
_LONG_REPEAT = 2000  # characters
_LONGEST_LINE = 200
_OMITTED = "[…]"


class Conversation:
    """The messages that one caller has sent so far."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._messages: list[Any] = []  # of the last request
        self._uncounted: list[Step] = []  # the first request's steps; many trials make no second
        self._counts: dict[int, int] = {}  # how often each step stands in the last request
        self._shown: dict[int, int] = {}  # the most times that it has stood in one request
        self._awaited_tools: list[str] = []

    def new_steps(self, messages: list[Any]) -> list[Step]:
        """Return the steps of a request that no earlier one held."""
        if not self._messages:
            self._messages, self._uncounted = messages, chat_steps(messages)
            # The model's turns in a first request are examples. Later ones are its responses, sent back.
            return [step for step in self._uncounted if step.kind not in ("reasoning", "tool_call")]
        if self._uncounted:
            self._counts = dict(Counter(map(_key, self._uncounted)))
            self._shown, self._uncounted = dict(self._counts), []
        changed = _changed_pairs(self._messages, messages)
        replaced = chat_steps(old for old, _ in changed)
        self._messages = messages
        for step in replaced:
            self._counts[_key(step)] = self._counts.get(_key(step), 1) - 1
        steps = chat_steps(new for _, new in changed)
        results = self._latest_results(steps)
        found = []
        for step in steps:
            key = _key(step)
            count = self._counts[key] = self._counts.get(key, 0) + 1
            shown = self._shown.get(key, 0)
            self._shown[key] = max(count, shown)
            if step.kind not in _MODEL_STEPS and (count > shown or id(step) in results):
                found.append(step)
        earlier = {step.kind: step.text for step in replaced if step.kind in ("system", "user")}
        for step in found:
            if step.kind in earlier:
                step.text = self._without_repeats(earlier[step.kind], step)
        return found

    def add_response(self, steps: list[Step]) -> None:
        self._awaited_tools = [step.name for step in steps if step.kind == "tool_call"]

    def _latest_results(self, steps: list[Step]) -> set[int]:
        """Name the results of the last response's tool calls. They are new even if their text is not."""
        if not self._awaited_tools:
            return set()
        start = max((place for place, step in enumerate(steps) if step.kind in _MODEL_STEPS), default=0)
        results = [step for step in steps[start:] if step.kind == "tool_result"][: len(self._awaited_tools)]
        for step, name in zip(results, self._awaited_tools, strict=False):
            step.name = step.name or name
        return set(map(id, results))

    def _without_repeats(self, old: str, step: Step) -> str:
        """Some agents keep their whole history in one message. Leave out what the last one already held."""
        new = step.text
        if step.kind == "user" and new.startswith(old) and "\n" in new[len(old) - 1 : len(old) + 1]:
            return _OMITTED + self._secrets.clean_text(new[len(old) :])
        if len(new) < _LONG_REPEAT:
            return new
        pieces = delta(old, new)
        if copied_characters(pieces) < _LONG_REPEAT:
            return new
        if self._secrets.found_in(list(seams(new, pieces))):
            old, new = self._secrets.clean_text(old), self._secrets.clean_text(new)
            pieces = delta(old, new)
        return "".join(
            piece if isinstance(piece, str) else _ends_of(old[piece[0] : piece[1]]) for piece in pieces
        )


def _key(step: Step) -> int:
    return hash((step.kind, step.text))


def _changed_pairs(olds: list[Any], news: list[Any]) -> list[tuple[Any, Any]]:
    """Pair the messages that differ by position. After a new turn of the model, so do all that follow it."""
    pairs = list(zip_longest(olds, news))
    turn = len(news) - 1
    while turn >= 0 and not (isinstance(news[turn], dict) and news[turn].get("role") == "assistant"):
        turn -= 1
    tail = turn if turn >= 0 and pairs[turn][0] != pairs[turn][1] else len(pairs)
    return [pair for pair in pairs[:tail] if pair[0] != pair[1]] + pairs[tail:]


def _ends_of(repeated: str) -> str:
    """Keep the rest of the line on either side of a change, if that is short."""
    start, end = repeated.find("\n", 0, _LONGEST_LINE), repeated.rfind("\n", -_LONGEST_LINE)
    if 0 <= end <= start:
        return repeated
    return repeated[: start + 1] + _OMITTED + (repeated[end:] if end >= 0 else "")
