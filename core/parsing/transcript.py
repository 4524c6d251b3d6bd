"""Chat messages, in OpenAI's or Anthropic's shape, as the steps of a trace."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any, Literal

from flipwatch.core.model.trace import Step
from flipwatch.core.parsing.documents import too_deep
from flipwatch.core.parsing.reasoning import split_reasoning

Speaker = Literal["system", "user", "assistant"]

# The fields in which servers send reasoning. One that fills several puts the same text in each.
REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_text", "thinking", "reasoning_details")
REASONING_BLOCKS = ("thinking", "redacted_thinking", "reasoning", "reasoning_text")
_SPEAKERS: dict[str, Speaker] = {"system": "system", "developer": "system", "assistant": "assistant"}


def chat_steps(messages: Iterable[Any]) -> list[Step]:
    """Return a step for each message, piece of reasoning, tool call and tool result."""
    tools: dict[str, str] = {}  # a result names its tool only by the call's id
    return [step for message in messages if isinstance(message, Mapping) for step in _steps(message, tools)]


def content_text(content: Any, separator: str = "\n") -> str:
    """Return the text of a message's content, a string or a list of blocks, less its reasoning blocks."""
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list):
        return separator.join(filter(None, map(_block_text, content)))
    return json.dumps(content, ensure_ascii=False, default=str)


def reasoning_text(value: Any) -> str:
    """Return the readable text of a reasoning field or block. Encrypted reasoning has none."""
    if isinstance(value, list):
        return "".join(map(reasoning_text, value))
    if isinstance(value, Mapping) and not value.get("redacted"):
        keys = ("thinking", "reasoning", "text", "content", "summary")
        return next(filter(None, (reasoning_text(value.get(key)) for key in keys)), "")
    return value if isinstance(value, str) else ""


def block_kind(block: Any) -> Literal["reasoning", "tool_call", "tool_result", "content"]:
    name = str(block.get("type")) if isinstance(block, Mapping) else ""
    if name in REASONING_BLOCKS:
        return "reasoning"
    return (
        "tool_call"
        if name.endswith("tool_use")
        else "tool_result"
        if name.endswith("tool_result")
        else "content"
    )


def _block_text(block: Any) -> str:
    if not isinstance(block, Mapping) or "type" not in block:
        return content_text(block)
    if block["type"] in REASONING_BLOCKS:
        return ""
    return content_text(block.get("text", block.get("refusal", f"[{block['type']}]")))


def _steps(message: Mapping[str, Any], tools: dict[str, str]) -> Iterator[Step]:
    role, content = str(message.get("role")), message.get("content")
    if role in ("tool", "function"):
        call_id = str(message.get("tool_call_id", message.get("id")))
        name = message.get("name") or message.get("tool_name") or tools.get(call_id, "")
        yield Step("tool_result", content_text(content), str(name))
        return
    speaker = _SPEAKERS.get(role, "user")
    if speaker == "assistant" and not message.keys().isdisjoint(REASONING_FIELDS):
        fields = (reasoning_text(message[field]) for field in REASONING_FIELDS if field in message)
        if reasoning := next(filter(None, fields), ""):
            yield Step("reasoning", reasoning)
    if isinstance(content, list):
        yield from _block_steps(speaker, content, tools)
    else:
        yield from _text_steps(speaker, content_text(content or message.get("refusal")))
    calls = message.get("tool_calls") or [message.get("function_call")]
    if isinstance(calls, list):
        yield from (_call(call, tools) for call in calls if isinstance(call, Mapping))


def _block_steps(speaker: Speaker, blocks: list[Any], tools: dict[str, str]) -> Iterator[Step]:
    for kind, group in groupby(blocks, block_kind):
        if kind == "tool_call":
            yield from (_call(block, tools) for block in group)
        elif kind == "tool_result":
            for block in group:
                name = block.get("name") or tools.get(str(block.get("tool_use_id")), "")
                yield Step("tool_result", content_text(block.get("content")), str(name))
        elif kind == "content":
            # A model's text is cut into blocks in mid-sentence, at each citation.
            yield from _text_steps(speaker, content_text(list(group), "" if speaker == "assistant" else "\n"))
        elif reasoning := reasoning_text(list(group)):
            yield Step("reasoning", reasoning)


def _text_steps(speaker: Speaker, text: str) -> Iterator[Step]:
    if speaker == "assistant":
        reasoning, text = split_reasoning(text)
        if reasoning:
            yield Step("reasoning", reasoning)
    if text:
        yield Step(speaker, text)


def _call(call: Mapping[str, Any], tools: dict[str, str]) -> Step:
    inner = call.get("function") or call.get("custom")
    details = inner if isinstance(inner, Mapping) else call
    name = tools[str(call.get("id"))] = str(details.get("name") or (inner if isinstance(inner, str) else ""))
    return Step(
        "tool_call", name=name, arguments=parse_arguments(details.get("arguments", details.get("input")))
    )


def parse_arguments(arguments: Any) -> Any:
    """Return a tool call's arguments parsed, or as they are if they are not JSON."""
    if not isinstance(arguments, str):
        return arguments
    try:
        parsed = json.loads(arguments)
    except (ValueError, RecursionError):
        return arguments
    return arguments if too_deep(parsed) else parsed
