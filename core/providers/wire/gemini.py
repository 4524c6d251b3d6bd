"""Google's generateContent, on the Gemini API and Vertex AI."""

import re
from typing import Any

from flipwatch.core.providers.wire.response import ModelResponse, build_response, unfinished, unread_step
from flipwatch.core.providers.wire.usage import read_usage

PATH = re.compile(r":(generateContent|streamGenerateContent)$")
_MEDIA = ("inlineData", "fileData")
_ANNOTATIONS = {"thought", "thoughtSignature", "partMetadata", "mediaResolution", "videoMetadata"}
_TIERS = {"ON_DEMAND_PRIORITY": "priority", "ON_DEMAND_FLEX": "flex"}  # as Vertex AI names them


def conversation(request: dict[str, Any]) -> list[Any]:
    system = _camel_case(request).get("systemInstruction") or {}
    contents: Any = request.get("contents") or []
    messages = [
        _as_message(each, each.get("role")) for each in ([contents] if "parts" in contents else contents)
    ]
    return [_as_message(system, "system"), *messages]


def read(document: dict[str, Any] | list[dict[str, Any]]) -> ModelResponse:
    if isinstance(document, list):  # a stream that was not asked for as server-sent events
        document = assemble(document)
    counts = document.get("usageMetadata") or {}
    tier = counts.get("serviceTier") or _TIERS.get(counts.get("trafficType", ""))
    billed, model = read_usage(document, "google", "default", service_tier=tier), document.get("modelVersion")
    if _is_blocked(document):
        return build_response([], "content_filter", model, billed)
    candidate, *others = document["candidates"]
    message = _as_message(candidate.get("content") or {}, "model")
    if queries := (candidate.get("groundingMetadata") or {}).get("webSearchQueries"):
        message["content"].insert(0, _tool_use("google_search", {"queries": queries}))
    response = build_response([message], candidate.get("finishReason"), model, billed, _MEDIA)
    if any("functionCall" in part for other in others for part in _parts(other)):
        response.steps.append(unread_step("a candidate other than the first calls tools"))
    return response


def assemble(chunks: list[dict[str, Any]]) -> dict[str, Any]:
    document = {key: value for chunk in chunks for key, value in chunk.items()}
    if _is_blocked(document):
        return document
    pieces: dict[int, list[dict[str, Any]]] = {0: []}
    for chunk in chunks:
        for piece in chunk.get("candidates") or []:
            pieces.setdefault(piece.get("index") or 0, []).append(piece)
    candidates = [
        {key: value for piece in each for key, value in piece.items() if value}
        | {"content": {"parts": [part for piece in each for part in _parts(piece)]}}
        for each in pieces.values()
    ]
    if "finishReason" not in candidates[0]:
        raise unfinished()
    return document | {"candidates": candidates}


def _is_blocked(document: dict[str, Any]) -> bool:
    return bool((document.get("promptFeedback") or {}).get("blockReason"))


def _parts(candidate: dict[str, Any]) -> list[dict[str, Any]]:
    return (candidate.get("content") or {}).get("parts") or []


def _camel_case(fields: dict[str, Any]) -> dict[str, Any]:
    """A request may spell a key either way."""
    return {re.sub(r"_(\w)", lambda found: found[1].upper(), key): value for key, value in fields.items()}


def _as_message(content: dict[str, Any], role: str | None) -> dict[str, Any]:
    parts = content.get("parts") or []
    blocks = [_as_block(part) for part in (parts if isinstance(parts, list) else [parts])]
    return {"role": {"model": "assistant", "system": "system"}.get(role or "", "user"), "content": blocks}


def _as_block(part: dict[str, Any]) -> dict[str, Any]:
    """Return a part as one of Anthropic's content blocks."""
    if part.get("text"):
        return {"type": "thinking" if part.get("thought") else "text", "text": part["text"]}
    match _camel_case(part):
        case {"functionCall": dict(call)}:
            return _tool_use(call.get("name"), call.get("args") or {})
        case {"functionResponse": dict(result)}:
            return _tool_result(result.get("name"), result.get("response"))
        case {"executableCode": dict(code)}:
            return _tool_use("code_execution", code)
        case {"codeExecutionResult": dict(result)}:
            return _tool_result("code_execution", result.get("output"))
        case {"toolCall": dict(call)}:
            return _tool_use(str(call.get("toolType", "")).lower(), call.get("args"))
        case {"toolResponse": dict(result)}:
            return _tool_result(str(result.get("toolType", "")).lower(), result.get("response"))
        case fields:
            kinds = [key for key, value in fields.items() if value and key not in _ANNOTATIONS]
            return {"type": kinds[0]} if kinds else {"type": "text", "text": ""}


def _tool_use(name: Any, arguments: Any) -> dict[str, Any]:
    return {"type": "tool_use", "name": name, "input": arguments}


def _tool_result(name: Any, content: Any) -> dict[str, Any]:
    return {"type": "tool_result", "name": name, "content": content}
