"""OpenAI's chat completions, which Azure OpenAI and most other servers speak too."""

import re
from typing import Any

from flipwatch.core.model.records import Flag
from flipwatch.core.model.trial_error import bad_reply
from flipwatch.core.parsing.documents import as_text
from flipwatch.core.parsing.transcript import REASONING_FIELDS, parse_arguments, reasoning_text
from flipwatch.core.providers.faults import embedded_error
from flipwatch.core.providers.wire.response import (
    FailedResponse,
    ModelResponse,
    build_response,
    unfinished,
    unread_step,
)
from flipwatch.core.providers.wire.usage import Billed, read_usage

PATH = re.compile(r"/chat/completions$")
_IGNORED_BLOCKS = ("reference", "image_url")


def conversation(request: dict[str, Any]) -> list[Any]:
    return list(request.get("messages") or [])


def read(document: dict[str, Any]) -> ModelResponse:
    choice, *others = document["choices"] or [None]
    if choice is None or choice.get("error"):
        error = (
            embedded_error(choice["error"])
            if choice
            else bad_reply("the reply has no choices", retryable=True)
        )
        billed = ModelResponse([], str(document.get("model") or ""), usage(document))
        raise FailedResponse(**vars(error), response=billed)
    message: dict[str, Any] = (choice.get("message") or {}) | {"role": "assistant"}
    if not message.get("content") and message.get("audio"):
        message["content"] = message["audio"].get("transcript")
    response = build_response(
        [message], choice.get("finish_reason"), document.get("model"), usage(document), _IGNORED_BLOCKS
    )
    if not (choice.get("message") or response.flags):
        raise KeyError("message")
    if message.get("refusal"):
        response.flags |= Flag.REFUSED
    if _calls_tools(message) and not any(step.kind in ("tool_call", "unread") for step in response.steps):
        response.steps.append(unread_step("the response's tool calls are in an unknown form"))
    if any(_calls_tools(other.get("message") or {}) for other in others):
        response.steps.append(unread_step("a choice other than the first calls tools"))
    return response


def usage(document: dict[str, Any]) -> list[Billed]:
    counts = document.get("usage") or (document.get("x_groq") or {}).get("usage") or {}
    tier = document.get("service_tier")
    billed = read_usage(
        {"usage": counts}, "openai", "chat", total=counts.get("total_tokens"), service_tier=tier
    )
    for part in billed:
        if isinstance(cached := counts.get("cached_tokens") or counts.get("prompt_cache_hit_tokens"), int):
            part.units.setdefault("cache_read_tokens", cached)  # Moonshot's name, and DeepSeek's
        if isinstance(counts.get("cost"), int | float) and not counts.get("is_byok"):  # OpenRouter
            part.dollars = counts["cost"]
    return billed


def _calls_tools(message: dict[str, Any]) -> bool:
    return bool(message.get("tool_calls") or message.get("function_call") or message.get("executed_tools"))


def assemble(chunks: list[dict[str, Any]]) -> dict[str, Any]:
    pieces: dict[int, list[dict[str, Any]]] = {0: []}
    for chunk in chunks:
        for piece in chunk.get("choices") or []:
            pieces.setdefault(piece.get("index") or 0, []).append(piece)
    keys = ("model", "usage", "x_groq", "service_tier")
    document = {key: chunk[key] for chunk in chunks for key in keys if chunk.get(key)}
    return document | {"choices": [_choice(each) for each in pieces.values()]}


def _choice(pieces: list[dict[str, Any]]) -> dict[str, Any]:
    endings = [piece for piece in pieces if piece.get("finish_reason") or piece.get("error")]
    if not endings:
        raise unfinished()
    # Some servers follow the real finish reason with a "stop" on the chunk that has the usage.
    ending = next((piece for piece in endings if piece.get("finish_reason") != "stop"), endings[0])
    deltas = [piece.get("delta", piece.get("message")) or {} for piece in pieces]
    fields: dict[str, list[Any]] = {}
    for delta in deltas:
        for key, value in delta.items():
            if value:
                fields.setdefault(key, []).append(value)
    calls = [call for calls in fields.get("tool_calls", []) for call in calls]
    calls += [{"function": call} for call in fields.get("function_call", [])]
    message = {key: reasoning_text(fields[key]) for key in REASONING_FIELDS if key in fields}
    return ending | {
        "message": message
        | {
            "content": _content(fields.get("content", [])),
            "refusal": "".join(fields.get("refusal", [])),
            "audio": {
                "transcript": "".join(each.get("transcript") or "" for each in fields.get("audio", []))
            },
            "tool_calls": _tool_calls(calls),
            "executed_tools": fields.get("executed_tools"),  # Groq's own tools
        }
    }


def _content(pieces: list[Any]) -> Any:
    """Mistral streams lists of blocks among its strings."""
    if all(isinstance(piece, str) for piece in pieces):
        return "".join(pieces)
    return [block for piece in pieces for block in (piece if isinstance(piece, list) else [piece])]


def _tool_calls(pieces: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Join the pieces of each call. Some servers give every call the same index, or none."""
    calls: list[dict[str, Any]] = []
    by_index: dict[Any, dict[str, Any]] = {}
    by_id: dict[Any, dict[str, Any]] = {}
    for piece in pieces:
        function = piece.get("function") or piece.get("custom") or {}
        index, call_id, name = piece.get("index"), piece.get("id"), function.get("name") or ""
        call = by_id.get((index, call_id)) or by_index.get(index)
        if call is None or (name and call["name"] and _starts_another(call, piece, name)):
            call = {"id": call_id, "name": "", "arguments": []}
            calls.append(call)
        by_index[index] = call
        if call_id:
            by_id[index, call_id] = call
        if name != call["name"]:
            call["name"] += name
        if arguments := as_text(function.get("arguments", function.get("input"))):
            call["arguments"].append(arguments)
    return [call | {"arguments": "".join(call["arguments"])} for call in calls]


def _starts_another(call: dict[str, Any], piece: dict[str, Any], name: str) -> bool:
    """Return whether a piece with a name is a new call. It may instead repeat the name, or continue it."""
    if piece.get("id") and piece["id"] != call["id"]:
        return True
    if name != call["name"]:
        return bool(call["arguments"] or piece.get("type"))
    arguments = as_text((piece.get("function") or {}).get("arguments"))
    closed = call["arguments"] and call["arguments"][-1].rstrip().endswith("}")
    return (
        bool(closed)
        and arguments.startswith("{")
        and isinstance(parse_arguments("".join(call["arguments"])), dict)
    )
