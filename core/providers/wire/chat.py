"""OpenAI's chat completions, which most other servers speak too."""

from typing import Any

from flipwatch.core.model.records import Flag, Usage
from flipwatch.core.model.trace import Step
from flipwatch.core.parsing.transcript import chat_steps
from flipwatch.core.providers.faults import reported
from flipwatch.core.providers.wire.response import ModelResponse, count, unfinished

_FLAGS = {"length": Flag.TRUNCATED, "content_filter": Flag.FILTERED}


def conversation(request: dict[str, Any]) -> list[Any]:
    return list(request.get("messages") or [])


def answer(reply: dict[str, Any]) -> ModelResponse:
    choice = reply["choices"][0]
    message, finish = choice["message"], choice.get("finish_reason")
    if finish == "error" or choice.get("error"):
        raise reported(choice.get("error") or "the finish reason was 'error'")
    flags = _FLAGS.get(finish, 0) | (Flag.REFUSED if message.get("refusal") else 0)
    text = message.get("content")
    plain = text and isinstance(text, str) and not (message.get("tool_calls") or message.get("function_call"))
    steps = [Step("assistant", text)] if plain else chat_steps([message | {"role": "assistant"}])
    usage = token_usage(reply.get("usage"), "prompt_tokens", "completion_tokens")
    return ModelResponse(steps, str(reply.get("model") or ""), usage, flags)


def token_usage(usage: Any, prompt: str, completion: str) -> Usage | None:
    if not usage or usage.get(prompt) is None:
        return None
    return Usage(
        count(usage, prompt),
        count(usage, f"{prompt}_details", "cached_tokens"),
        count(usage, f"{prompt}_details", "cache_write_tokens"),
        count(usage, completion),
        count(usage, f"{completion}_details", "reasoning_tokens"),
    )


def assemble(chunks: list[dict[str, Any]]) -> dict[str, Any]:
    choices = [each for chunk in chunks for each in chunk.get("choices") or [] if not each.get("index")]
    last = next((choice for choice in reversed(choices) if choice.get("finish_reason")), None)
    if last is None:
        raise unfinished()
    deltas = [choice.get("delta") or {} for choice in choices]
    message = {key: "".join(delta.get(key) or "" for delta in deltas) for key in ("content", "refusal")}
    reply = {key: chunk[key] for chunk in chunks for key in ("model", "usage") if chunk.get(key)}
    return reply | {"choices": [last | {"message": message | {"tool_calls": _tool_calls(deltas)}}]}


def _tool_calls(deltas: list[dict[str, Any]]) -> list[dict[str, Any]]:
    pieces: dict[int, list[dict[str, Any]]] = {}
    for delta in deltas:
        for call in delta.get("tool_calls") or []:
            pieces.setdefault(call.get("index", len(pieces)), []).append(call.get("function") or {})
    return [
        {
            "name": next((part["name"] for part in parts if part.get("name")), ""),
            "arguments": "".join(part.get("arguments") or "" for part in parts),
        }
        for parts in pieces.values()
    ]
