"""OpenAI's Responses API."""

import re
from typing import Any

from flipwatch.core.model.records import Flag
from flipwatch.core.providers.faults import embedded_error
from flipwatch.core.providers.wire.response import FailedResponse, ModelResponse, build_response, unfinished
from flipwatch.core.providers.wire.usage import Billed, read_usage

PATH = re.compile(r"/responses$")
FETCH_PATH = re.compile(r"/responses/[^/]+$")  # a GET of a response that runs in the background
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_CALLS = ("program", "mcp_approval_request")  # besides the types that end in "_call"
_IGNORED_ITEMS = (
    *("compaction", "item_reference", "mcp_list_tools", "mcp_approval_response", "additional_tools"),
    *("reasoning_deadline", "current_time_reminder", "configuration_update"),
)
_BILLED_CALLS = {"web_search_call": "web_searches", "file_search_call": "storage_searches"}


def conversation(request: dict[str, Any]) -> list[Any]:
    items = request.get("input") or []
    messages = [{"role": "user", "content": items}] if isinstance(items, str) else map(_as_message, items)
    return [{"role": "system", "content": request.get("instructions")}, *messages]


def read(document: dict[str, Any]) -> ModelResponse:
    status, response_id = document.get("status"), str(document.get("id") or "")
    if status in ("queued", "in_progress") or (status == "cancelled" and document.get("background")):
        return ModelResponse([], id=response_id, pending=True)
    if status == "failed" or document.get("error"):
        error = embedded_error(document.get("error") or "the response failed")
        raise FailedResponse(
            **vars(error), response=ModelResponse([], document.get("model") or "", usage(document))
        )
    items = document["output"]
    finish = (
        (document.get("incomplete_details") or {}).get("reason") or "length"
        if status == "incomplete"
        else status
    )
    response = build_response(list(map(_as_message, items)), finish, document.get("model"), usage(document))
    response.id = response_id
    if any(part.get("type") == "refusal" for item in items for part in _parts(item)):
        response.flags |= Flag.REFUSED
    return response


def usage(document: dict[str, Any]) -> list[Billed]:
    total = (document.get("usage") or {}).get("total_tokens")
    billed = read_usage(
        document, "openai", "responses", total=total, service_tier=document.get("service_tier")
    )
    for item in document.get("output") or []:
        # Opening a page that a search found is a web_search_call too, but is free.
        searched = (item.get("action") or {}).get("type", "search") == "search"
        if billed and searched and (unit := _BILLED_CALLS.get(item.get("type"))):
            billed[0].units[unit] = billed[0].units.get(unit, 0) + 1
    return billed


def assemble(events: list[dict[str, Any]]) -> Any:
    for event in reversed(events):
        if event.get("type") == "error":
            raise embedded_error(event)
        if event.get("type") in _LAST_EVENTS:
            # Some servers do not repeat the items in the last event.
            items = [each["item"] for each in events if each.get("type") == "response.output_item.done"]
            return event["response"] | {"output": event["response"].get("output") or items}
    if events and (started := events[0].get("response") or {}).get("background"):
        return started
    raise unfinished()


def _parts(item: dict[str, Any]) -> list[dict[str, Any]]:
    content = item.get("content")
    return content if isinstance(content, list) else []


def _as_message(item: dict[str, Any]) -> dict[str, Any]:
    kind = item.get("type") or "message"
    if kind == "message":
        return {"role": "assistant"} | item
    if kind.endswith("_output"):
        return {
            "role": "tool",
            "tool_call_id": item.get("call_id"),
            "content": item.get("output", item.get("result")),
        }
    if kind.endswith("_call") or kind in _CALLS:
        keys = ("arguments", "input", "action", "actions", "operation", "code", "queries")
        arguments = next((item[key] for key in keys if item.get(key) is not None), None)
        name = item.get("name") or kind.removesuffix("_call")
        return {
            "role": "assistant",
            "tool_calls": [{"id": item.get("call_id"), "name": name, "arguments": arguments}],
        }
    return {"role": "assistant", "content": [] if kind in _IGNORED_ITEMS else [item]}
