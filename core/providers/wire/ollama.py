"""Ollama's own chat and generate."""

import re
from typing import Any

from flipwatch.core.providers.wire.response import ModelResponse, build_response, unfinished
from flipwatch.core.providers.wire.usage import Billed, read_usage

PATH = re.compile(r"/api/(chat|generate)$")


def conversation(request: dict[str, Any]) -> list[Any]:
    if "prompt" in request:
        return [
            {"role": "system", "content": request.get("system")},
            {"role": "user", "content": request["prompt"]},
        ]
    return list(request.get("messages") or [])


def read(document: dict[str, Any]) -> ModelResponse:
    if not document["done"]:
        raise unfinished()
    finish = document.get("done_reason")
    if finish in ("load", "unload"):  # a request with no prompt only moves the model into or out of memory
        return ModelResponse([], str(document.get("model") or ""), [Billed({})])
    return build_response([_message(document)], finish, document.get("model"), usage(document))


def usage(document: dict[str, Any]) -> list[Billed]:
    # genai-prices has no extractor for Ollama, which leaves out a count of 0.
    counts = {
        "prompt_tokens": document.get("prompt_eval_count", 0),
        "completion_tokens": document.get("eval_count", 0),
    }
    return read_usage({"usage": counts}, "openai", "chat")


def assemble(chunks: list[dict[str, Any]]) -> dict[str, Any]:
    if not chunks:
        raise unfinished()
    pieces = [_message(chunk) for chunk in chunks]
    message = {key: "".join(piece.get(key) or "" for piece in pieces) for key in ("content", "thinking")}
    calls = [call for piece in pieces for call in piece.get("tool_calls") or []]
    return chunks[-1] | {"message": message | {"tool_calls": calls}}


def _message(document: dict[str, Any]) -> dict[str, Any]:
    generated = {"content": document.get("response"), "thinking": document.get("thinking")}
    return (document.get("message") or generated) | {"role": "assistant"}
