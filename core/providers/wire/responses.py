"""OpenAI's Responses API."""

from typing import Any

from flipwatch.core.model.records import Flag
from flipwatch.core.parsing.transcript import chat_steps
from flipwatch.core.providers.faults import reported
from flipwatch.core.providers.wire.chat import token_usage
from flipwatch.core.providers.wire.response import ModelResponse, unfinished

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


def conversation(request: dict[str, Any]) -> list[Any]:
    items = request.get("input") or []
    said = [{"role": "user", "content": items}] if isinstance(items, str) else map(_as_message, items)
    return [{"role": "system", "content": request.get("instructions")}, *said]


def answer(reply: dict[str, Any]) -> ModelResponse:
    if reply.get("error"):
        raise reported(reply["error"])
    flags = 0
    if reply.get("status") == "incomplete":
        filtered = (reply.get("incomplete_details") or {}).get("reason") == "content_filter"
        flags = Flag.FILTERED if filtered else Flag.TRUNCATED
    if any(part.get("type") == "refusal" for item in reply["output"] for part in item.get("content") or []):
        flags |= Flag.REFUSED
    usage = token_usage(reply.get("usage"), "input_tokens", "output_tokens")
    return ModelResponse(
        chat_steps(map(_as_message, reply["output"])), str(reply.get("model") or ""), usage, flags
    )


def assemble(events: list[dict[str, Any]]) -> Any:
    for event in reversed(events):
        if event.get("type") == "error":
            raise reported(event)
        if event.get("type") in _LAST_EVENTS:
            return event["response"]
    raise unfinished()


def _as_message(item: dict[str, Any]) -> dict[str, Any]:
    kind = item.get("type") or "message"
    if kind == "message":
        return item
    if kind.endswith("_call_output"):
        return {"role": "tool", "tool_call_id": item.get("call_id"), "content": item.get("output")}
    if kind.endswith("_call"):
        call = {
            "id": item.get("call_id"),
            "name": item.get("name") or kind.removesuffix("_call"),
            "arguments": item.get("arguments", item.get("input", item.get("action"))),
        }
        return {"role": "assistant", "tool_calls": [call]}
    return {"role": "assistant"}
