"""Anthropic's messages."""

import re
from typing import Any

from flipwatch.core.providers.wire.response import ModelResponse, build_response, unfinished
from flipwatch.core.providers.wire.usage import Billed, read_usage

# The Assistants API has a path that ends alike.
PATH = re.compile(r"^(?!.*/threads/).*/messages$")
_IGNORED_BLOCKS = ("container_upload", "compaction", "fallback", "mcp_tool_listing")
_BILLED_APART = ("compaction", "advisor_message")  # iterations that the top-level usage leaves out


def conversation(request: dict[str, Any]) -> list[Any]:
    return [{"role": "system", "content": request.get("system")}, *(request.get("messages") or [])]


def read(document: dict[str, Any]) -> ModelResponse:
    message = {"role": "assistant", "content": document["content"]}
    billed = _usage(document.get("usage") or {})
    return build_response(
        [message], document.get("stop_reason"), document.get("model"), billed, _IGNORED_BLOCKS
    )


def _usage(usage: dict[str, Any]) -> list[Billed]:
    billed = []
    for counts in [usage, *(each for each in usage.get("iterations") or [] if each["type"] in _BILLED_APART)]:
        for part in read_usage({"usage": counts}, "anthropic", "default", speed=usage.get("speed")):
            part.model = str(counts.get("model") or "")
            billed.append(part)
    return billed


def assemble(events: list[dict[str, Any]]) -> dict[str, Any]:
    document: dict[str, Any] = {}
    blocks: list[tuple[dict[str, Any], list[dict[str, Any]]]] = []  # each with its deltas
    deltas: dict[int, list[dict[str, Any]]] = {}
    for event in events:
        match event.get("type"):
            case "message_start":
                document = event["message"]
                blocks = [(block, []) for block in document.get("content") or []]
            case "content_block_start":
                deltas[event["index"]] = []
                blocks.append((event["content_block"], deltas[event["index"]]))
            case "content_block_delta":
                deltas[event["index"]].append(event["delta"])
            case "message_delta":
                totals = {
                    key: value for key, value in (event.get("usage") or {}).items() if value is not None
                }
                document |= event["delta"] | {"usage": (document.get("usage") or {}) | totals}
    if not document.get("stop_reason"):
        raise unfinished()
    return document | {"content": [_whole_block(*each) for each in blocks]}


def _whole_block(block: dict[str, Any], deltas: list[dict[str, Any]]) -> dict[str, Any]:
    for key in ("text", "thinking"):
        if text := "".join(delta.get(key, "") for delta in deltas):
            return block | {key: block.get(key, "") + text}
    if arguments := "".join(delta.get("partial_json", "") for delta in deltas):
        return block | {"input": arguments}
    return block
