"""A request that has reached the loopback server."""

from contextlib import suppress
from typing import Any

import msgspec
from aiohttp import web

from flipwatch.core.providers.wire import sent_messages

NO_RETRY = {"x-should-retry": "false"}  # the official SDKs obey it


class ProxiedRequest:
    def __init__(self, request: web.BaseRequest, path: str, body: bytes) -> None:
        self.request, self.path, self.body = request, path, body
        self.messages: list[Any] = []
        self.model = ""
        with suppress(
            ValueError, TypeError, AttributeError, RecursionError
        ):  # that is for the server to judge
            document = msgspec.json.decode(body)
            self.messages, self.model = sent_messages(path, document), str(document.get("model") or "")

    @property
    def caller_waits(self) -> bool:
        return self.request.transport is not None and not self.request.transport.is_closing()

    @property
    def patience(self) -> float:
        """Nine tenths of the caller's own timeout, which the official SDKs state; else 0."""
        with suppress(ValueError):
            return 0.9 * float(self.request.headers.get("x-stainless-read-timeout", 0))
        return 0.0

    @property
    def question(self) -> int:
        """The same for the same conversation, whichever model it is put to."""
        return hash(msgspec.json.encode(self.messages) if self.messages else (self.path, self.body))


def error_response(status: int, message: str) -> web.Response:
    error = {"type": "error", "error": {"type": "flipwatch_error", "message": message}}
    return web.json_response(error, status=status, headers=NO_RETRY)
