"""Anthropic's messages."""

from typing import Any

from flipwatch.core.model.records import Flag, Usage
from flipwatch.core.parsing.transcript import chat_steps
from flipwatch.core.providers.wire.response import ModelResponse, count, unfinished

_FLAGS = {
    "max_tokens": Flag.TRUNCATED,
    "model_context_window_exceeded": Flag.TRUNCATED,
    "pause_turn": Flag.TRUNCATED,  # the turn is unfinished unless the caller sends it back
    "refusal": Flag.REFUSED,
}


def conversation(request: dict[str, Any]) -> list[Any]:
    return [{"role": "system", "content": request.get("system")}, *(request.get("messages") or [])]


def answer(reply: dict[str, Any]) -> ModelResponse:
    steps = chat_steps([{"role": "assistant", "content": reply["content"]}])
    flags = _FLAGS.get(str(reply.get("stop_reason")), 0)
    return ModelResponse(steps, str(reply.get("model") or ""), _usage(reply.get("usage")), flags)


def _usage(usage: Any) -> Usage | None:
    if not usage:
        return None
    cached, written = count(usage, "cache_read_input_tokens"), count(usage, "cache_creation_input_tokens")
    prompt = count(usage, "input_tokens") + cached + written  # this vendor counts the three apart
    thinking = count(usage, "output_tokens_details", "thinking_tokens")
    return Usage(prompt, cached, written, count(usage, "output_tokens"), thinking)


def assemble(events: list[dict[str, Any]]) -> dict[str, Any]:
    reply: dict[str, Any] = {}
    blocks: dict[int, dict[str, Any]] = {}
    deltas: dict[int, list[dict[str, Any]]] = {}
    for event in events:
        match event.get("type"):
            case "message_start":
                reply = event["message"]
            case "content_block_start":
                blocks[event["index"]] = event["content_block"]
            case "content_block_delta":
                deltas.setdefault(event["index"], []).append(event["delta"])
            case "message_delta":
                totals = {
                    key: value for key, value in (event.get("usage") or {}).items() if value is not None
                }
                reply |= event["delta"] | {"usage": (reply.get("usage") or {}) | totals}
    if not reply.get("stop_reason"):
        raise unfinished()
    return reply | {"content": [_filled(block, deltas.get(index, [])) for index, block in blocks.items()]}


def _filled(block: dict[str, Any], deltas: list[dict[str, Any]]) -> dict[str, Any]:
    if text := "".join(delta.get("text", "") for delta in deltas):
        return block | {"text": block.get("text", "") + text}
    if arguments := "".join(delta.get("partial_json", "") for delta in deltas):
        return block | {"input": arguments}
    return block
