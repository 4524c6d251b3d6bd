"""Reads model calls. A wire format is one module that fits `WireFormat` and is listed in `_FORMATS`."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, Protocol
from urllib.parse import unquote

import msgspec
from msgspec import Struct

from flipwatch.core.limits import MAX_OUTPUT_BYTES, MIB
from flipwatch.core.model.trial_error import TrialError, bad_reply
from flipwatch.core.parsing.documents import as_text, too_deep
from flipwatch.core.providers.faults import embedded_error
from flipwatch.core.providers.wire import chat, gemini, messages, ollama, responses
from flipwatch.core.providers.wire.response import FailedResponse, ModelResponse, unread_step
from flipwatch.core.providers.wire.streams import is_stream, stream_events
from flipwatch.core.providers.wire.usage import Billed, read_usage

__all__ = [
    "FailedResponse",
    "ModelRequest",
    "ModelResponse",
    "is_model_call",
    "is_stream",
    "read_request",
    "read_response",
    "unrecordable",
]


class WireFormat(Protocol):
    """One vendor's way of writing a conversation and a model's response to it."""

    @property
    def PATH(self) -> re.Pattern[str]:
        """Matches the path of a call, without its query."""

    def conversation(self, request: dict[str, Any]) -> list[Any]:
        """Return the request's system prompt and history as chat messages."""

    def assemble(self, events: list[dict[str, Any]], /) -> Any:
        """Return the document that a stream's events add up to."""

    def read(self, document: dict[str, Any]) -> ModelResponse: ...


_FORMATS: tuple[WireFormat, ...] = (chat, messages, responses, gemini, ollama)
_MODEL_IN_PATH = re.compile(r"/(?:models|tunedModels|deployments)/([^/:]+)")
# Calls that run a model, but in which it can take no action.
_OTHER_INFERENCE = re.compile(
    r"(/embeddings|/embed|/rerank|/images/\w+|/audio/\w+|/responses/compact"
    r"|:(embedContent|batchEmbedContents|predict))$"
)
_TEXT_COMPLETION = re.compile(r"/completions$")
_NO_INFERENCE = re.compile(
    r"/(files|uploads|vector_stores|conversations|containers|cachedContents|moderations|traces)(/|$)"
    r"|(/count_tokens|/input_tokens|:countTokens|:computeTokens|/tokenize|/detokenize|/cancel)$"
    r"|/api/(show|pull|push|create|copy|blobs/.*)$"
)
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


class ModelRequest(Struct):
    """A request to a model server, as far as it is understood."""

    method: str
    path: str
    document: Any = None  # the parsed body, if that is JSON
    model: str = ""
    messages: list[Any] = []  # the conversation, as chat messages

    @property
    def endpoint(self) -> str:
        return _endpoint(self.path)

    @property
    def inference(self) -> bool:
        """Whether it is known to run a model and to do nothing else, so that it is safe to repeat."""
        others = (_OTHER_INFERENCE, _TEXT_COMPLETION)
        return self.method == "POST" and (
            is_model_call(self.path) or any(pattern.search(self.endpoint) for pattern in others)
        )

    @property
    def may_act(self) -> bool:
        """Whether it is a conversation, or a call in an unknown format that could be one."""
        return self.method == "POST" and (
            is_model_call(self.path)
            or not (_NO_INFERENCE.search(self.endpoint) or _OTHER_INFERENCE.search(self.endpoint))
        )


@lru_cache(maxsize=256)
def _endpoint(path: str) -> str:
    return unquote(path.partition("?")[0]).rstrip("/")


@lru_cache(maxsize=256)
def _wire_format(path: str) -> WireFormat | None:
    return next((each for each in _FORMATS if each.PATH.search(_endpoint(path))), None)


def is_model_call(path: str) -> bool:
    """Return whether a POST to this path holds a conversation in a known format."""
    return _wire_format(path) is not None


def unrecordable(headers: Mapping[str, str]) -> str:
    """Return why a request with these headers cannot be recorded, or "" if it can."""
    if "websocket" in headers.get("upgrade", "").lower():
        return "Flipwatch cannot record a websocket. Have the agent use HTTP, or remove the arm's `upstream`"
    return ""


def read_request(method: str, path: str, body: bytes) -> ModelRequest:
    """Never raises: whether a request is valid is for the server to say."""
    request = ModelRequest(method, path)
    if named := _MODEL_IN_PATH.search(request.endpoint):
        request.model = named[1]
    with suppress(*_MALFORMED):
        request.document = msgspec.json.decode(body)
        request.model = request.model or str(request.document.get("model") or "")
        if method == "POST" and (wire := _wire_format(path)):
            request.messages = wire.conversation(request.document)
    return request


def read_response(request: ModelRequest, body: bytes, content_type: str) -> ModelResponse | None:
    """Read a response whose status was a success. Return None if the request ran no model.

    Raise a TrialError if it holds an error, is cut short or malformed, or did not end in a known way.
    """
    if request.method != "POST":
        fetched = request.method == "GET" and responses.FETCH_PATH.search(request.endpoint)
        return _read(responses, body, content_type) if fetched else None
    if wire := _wire_format(request.path):
        return _read(wire, body, content_type)
    if _NO_INFERENCE.search(request.endpoint):
        return None
    response = ModelResponse([], billed=_other_usage(body))
    if request.may_act:
        response.steps.append(unread_step(f"Flipwatch does not know the format of POST {request.endpoint}"))
    return response


def _read(wire: WireFormat, body: bytes, content_type: str) -> ModelResponse:
    try:
        if is_stream(content_type) or body.startswith((b"data:", b"event:")):
            document = wire.assemble([_decode(event) for event in stream_events(body, content_type)])
        else:
            document = _decode(body)
        response = wire.read(document)
    except _MALFORMED as error:
        text = body.decode(errors="replace")
        raise bad_reply(
            f"the reply is not what this API sends ({error!r}): {text}", retryable=True
        ) from error
    if len(body) > MAX_OUTPUT_BYTES:
        texts = (step.text + as_text(step.arguments) for step in response.steps)
        if sum(len(text.encode(errors="replace")) for text in texts) > MAX_OUTPUT_BYTES:
            raise FailedResponse(**vars(too_long(MAX_OUTPUT_BYTES)), response=response)
    return response


def too_long(limit: int) -> TrialError:
    return bad_reply(f"the reply is longer than the limit of {limit // MIB} MiB")


def _decode(text: bytes) -> Any:
    document = msgspec.json.decode(text)
    if text.count(b"[") + text.count(b"{") > 100 and too_deep(document):
        raise bad_reply("the reply is nested too deeply")
    for each in document if isinstance(document, list) else [document]:
        # A failed response of the Responses API is read whole, for its usage.
        if each.get("error") and each.get("status") != "failed":
            raise embedded_error(each["error"])
    return document


def _other_usage(body: bytes) -> list[Billed]:
    with suppress(*_MALFORMED):
        document = msgspec.json.decode(body)
        return (
            chat.usage(document)
            or read_usage(document, "openai", "embeddings")
            or read_usage(document, "openai", "images")
            or responses.usage(document)
            or ollama.usage(document)
        )
    return []
