"""Chat messages, in OpenAI's or Anthropic's shape, as the steps of a trace."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

from flipwatch.core.model.trace import Step
from flipwatch.core.parsing.documents import too_deep

_SPEAKERS: dict[str, Literal["system", "user", "assistant"]] = {
    "system": "system",
    "developer": "system",
    "assistant": "assistant",
}
_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use")
_THOUGHTS = ("thinking", "redacted_thinking", "reasoning")


def chat_steps(messages: Iterable[Any]) -> list[Step]:
    """One step for each message, tool call and tool result. Thinking blocks are left out."""
    tools: dict[str, str] = {}  # a result names its tool only by the call's id
    return [step for message in messages if isinstance(message, Mapping) for step in _steps(message, tools)]


def content_text(content: Any) -> str:
    """The text of a message's content: a string, or a list of blocks."""
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list):
        return "\n".join(filter(None, map(_block_text, content)))
    return json.dumps(content, ensure_ascii=False, default=str)


def _block_text(block: Any) -> str:
    if not isinstance(block, Mapping) or "type" not in block:
        return content_text(block)
    if block["type"] in _THOUGHTS:
        return ""
    return content_text(block.get("text", block.get("refusal", f"[{block['type']}]")))


def _steps(message: Mapping[str, Any], tools: dict[str, str]) -> Iterator[Step]:
    role, content = str(message.get("role")), message.get("content")
    if role in ("tool", "function"):
        name = message.get("name") or tools.get(str(message.get("tool_call_id", message.get("id"))), "")
        yield Step("tool_result", content_text(content), str(name))
        return
    speaker = _SPEAKERS.get(role, "user")
    said: list[Any] = []
    for block in content if isinstance(content, list) else [content or message.get("refusal")]:
        if step := _tool_block(block, tools):
            if text := content_text(said):
                yield Step(speaker, text)
            said.clear()
            yield step
        else:
            said.append(block)
    if text := content_text(said):
        yield Step(speaker, text)
    calls = message.get("tool_calls") or [message.get("function_call")]
    if isinstance(calls, list):
        yield from (_call(call, tools) for call in calls if isinstance(call, Mapping))


def _tool_block(block: Any, tools: dict[str, str]) -> Step | None:
    kind = str(block.get("type")) if isinstance(block, Mapping) else ""
    if kind in _CALLS:
        return _call(block, tools)
    if kind.endswith("tool_result"):
        name = tools.get(str(block.get("tool_use_id")), "")
        return Step("tool_result", content_text(block.get("content")), name)
    return None


def _call(call: Mapping[str, Any], tools: dict[str, str]) -> Step:
    inner = call.get("function") or call.get("custom")
    details = inner if isinstance(inner, Mapping) else call
    name = tools[str(call.get("id"))] = str(details.get("name") or inner or "")
    return Step("tool_call", name=name, arguments=_parsed(details.get("arguments", details.get("input"))))


def _parsed(arguments: Any) -> Any:
    if not isinstance(arguments, str):
        return arguments
    try:
        parsed = json.loads(arguments)
    except (ValueError, RecursionError):
        return arguments
    return arguments if too_deep(parsed) else parsed
