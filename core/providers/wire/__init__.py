"""The three model APIs: what their requests say and their replies hold, streamed or not."""

from types import ModuleType
from typing import Any

import msgspec

from flipwatch.core.model.trial_error import bad_reply
from flipwatch.core.parsing.documents import too_deep
from flipwatch.core.providers.faults import reported
from flipwatch.core.providers.wire import chat, messages, responses
from flipwatch.core.providers.wire.response import ModelResponse

_APIS = {"/chat/completions": chat, "/messages": messages, "/responses": responses}


def _api(path: str) -> ModuleType | None:
    return _APIS.get(path.partition("?")[0].removeprefix("/v1"))


def is_model_call(path: str) -> bool:
    return _api(path) is not None


def is_stream(content_type: str) -> bool:
    return "event-stream" in content_type


def read_answer(path: str, body: bytes, content_type: str) -> ModelResponse:
    api = _api(path)
    assert api
    try:
        if is_stream(content_type):
            document = api.assemble([_checked(data) for data in _event_data(body)])
        else:
            document = _checked(body)
        answer: ModelResponse = api.answer(document)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        text = body.decode(errors="replace")
        raise bad_reply(
            f"the reply is not what this API sends ({error!r}): {text}", retryable=True
        ) from error
    return answer


def sent_messages(path: str, request: dict[str, Any]) -> list[Any]:
    """The request's conversation, as chat messages."""
    api = _api(path)
    return list(api.conversation(request)) if api else []


def _checked(text: bytes) -> Any:
    document = msgspec.json.decode(text)
    if text.count(b"[") + text.count(b"{") > 100 and too_deep(document):
        raise bad_reply("the reply is nested too deeply")
    if document.get("error"):
        raise reported(document["error"])
    return document


def _event_data(body: bytes) -> list[bytes]:
    """The data of each server-sent event."""
    events = b"\n".join(body.splitlines()).split(b"\n\n")
    data = (
        b"\n".join(line[5:] for line in event.split(b"\n") if line.startswith(b"data:")).strip()
        for event in events
    )
    return [text for text in data if text and text != b"[DONE]"]
