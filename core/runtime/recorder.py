"""Answers one request of an agent: from its upstream, keeping what comes back, or from a recording."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from math import inf

import msgspec
from aiohttp import web

from flipwatch.core.model.records import ErrorKind
from flipwatch.core.model.trace import ABANDONED, Fixture
from flipwatch.core.model.trial_error import TrialError
from flipwatch.core.providers.client import Response, read_body
from flipwatch.core.providers.pricing import ask_for_usage
from flipwatch.core.providers.routing import Route, route
from flipwatch.core.providers.wire import is_stream, read_request, unrecordable
from flipwatch.core.runtime.context import TrialContext
from flipwatch.core.runtime.proxy_endpoint import AgentSettings
from flipwatch.core.runtime.sent_request import sent_request
from flipwatch.core.runtime.trial_call import TrialCall

_ROLE_HEADER = "x-flipwatch-role"
_LONGEST_ROLE = 40
# These describe one hop, or a body encoding that the recorder undoes.
_HOP_HEADERS = frozenset(
    {"host", "connection", "keep-alive", "transfer-encoding", "upgrade", "te", "expect"}
    | {"content-length", "content-encoding", "accept-encoding", _ROLE_HEADER}
)
_JSON = "application/json"
_NO_RETRY = {"x-should-retry": "false"}  # the official SDKs obey it
_SECONDS_TOO_SLOW = 5.0
_SECONDS_HELD = 0.05  # a call that left later than this was held back


def error_response(status: int, message: str) -> web.Response:
    return web.Response(status=status, body=_error_body(message), content_type=_JSON, headers=_NO_RETRY)


def _error_body(message: str) -> bytes:
    text = message.encode(errors="replace").decode()
    return msgspec.json.encode({"type": "error", "error": {"type": "flipwatch_error", "message": text}})


def _end_to_end(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name.lower() not in _HOP_HEADERS}


async def respond(
    context: TrialContext, settings: AgentSettings, request: web.BaseRequest, path: str, body: bytes
) -> web.StreamResponse:
    """`path` is what follows the endpoint's own address."""
    secrets, headers = context.services.secrets, _end_to_end(request.headers)
    secrets.add_named(headers)
    role = secrets.clean_text(request.headers.get(_ROLE_HEADER, "").strip())
    context.unanswered.asked = True
    try:
        if reason := unrecordable(request.headers):
            raise TrialError(ErrorKind.REJECTED, reason, 400, remedy=reason)
        target = Route("", "")
        if settings.upstream and context.fixtures.allows_live(check=context.call_log.checks):
            target = route(settings.upstream, path, headers, settings.env)
        sent = sent_request(
            read_request(request.method, path, body),
            body,
            target.base,
            headers,
            secrets,
            role=role[:_LONGEST_ROLE],
            check=context.call_log.checks,
        )
        if not settings.upstream and context.fixtures.source:  # its calls were never recorded
            raise context.fixtures.source.no_fixture(sent)
        call = TrialCall(context, sent, target.base)
    except TrialError as error:
        if error.remedy:
            context.unanswered.failed(hash(path), error)
        return error_response(error.status or 400, error.message)
    try:
        exchange = _Exchange(context, call, request)
        if call.recorded:
            return await exchange.replay(call.recorded)
        return await exchange.relay(target, headers, settings.rate_limit)
    finally:
        call.close(withdrawn=context.unanswered.finished_at < inf or not exchange.cancelled)


class _Exchange:
    """One request from an agent, from its arrival until the agent has the response or has hung up."""

    def __init__(self, context: TrialContext, call: TrialCall, request: web.BaseRequest) -> None:
        self.cancelled = False  # the trial ended first
        self._context, self._call, self._request = context, call, request
        self._stream: web.StreamResponse | None = None
        self._streamed: list[bytes] = []
        self._arrived, self._sent = time.monotonic(), inf

    async def replay(self, recorded: Fixture) -> web.StreamResponse:
        while recorded.status == ABANDONED and self._caller_waits:  # it went unanswered live, too
            await asyncio.sleep(0.02)
        if recorded.status == ABANDONED:
            return web.Response(status=ABANDONED)
        fixtures, body = self._context.fixtures, recorded.content
        fixtures.abandoned += 1  # until it is known that the caller waited
        await self._call.wait(alone=False)
        fixtures.abandoned -= self._caller_waits
        if recorded.status < 300 and not recorded.cut:
            try:
                self._receive(body, recorded.content_type, recorded.status)
            except TrialError as error:
                if not body:
                    return error_response(400, error.message)
                self._call.fail(recorded.status, body, recorded.content_type)  # the stream held an error
        else:
            self._call.fail(recorded.status, body, recorded.content_type, cut=recorded.cut)
        headers = {"content-type": recorded.content_type or "text/plain"}
        if recorded.cut:
            await self._pass_on(body, recorded.status, headers)
            return self._break_stream()
        return self._response(recorded.status, body, headers)

    async def relay(
        self, target: Route, headers: dict[str, str], rate_limit: float | None
    ) -> web.StreamResponse:
        services, request = self._context.services, self._call.request
        with_usage = ask_for_usage(request.parsed, target.base, services.settings.prices)

        async def read(upstream: Response) -> web.StreamResponse:
            return await self._read(upstream, hide_usage=with_usage is not None)

        async def send() -> web.StreamResponse:
            self._sent = time.monotonic()
            if not self._caller_waits:  # nobody would read the response, so it is not paid for
                self._note_abandoned()
                return web.Response(status=ABANDONED)
            body = with_usage or request.body
            return await services.client.send(request.parsed.method, target.url, headers, body, read)

        try:
            return await self._call.send(
                services.throttle(target.base, "", rate_limit), send, self._may_repeat
            )
        except TrialError as error:
            return self._fail(error)
        except asyncio.CancelledError:
            self.cancelled = True
            if self._stream is None:
                self._note_abandoned()
            else:
                self._record_cut(self._stream)
            raise
        finally:
            self._context.unanswered.open_streams -= self._stream is not None

    @property
    def _caller_waits(self) -> bool:
        return self._request.transport is not None and not self._request.transport.is_closing()

    def _question(self) -> int:
        """Return the same number for the same conversation, whichever model it is put to."""
        request = self._call.request
        messages = request.parsed.messages
        return hash(msgspec.json.encode(messages) if messages else request.exact)

    def _may_repeat(self, error: TrialError) -> bool:
        self._sent = inf  # held back, until it is sent again
        idempotent = self._call.request.parsed.inference or error.harmless
        return self._stream is None and idempotent and self._caller_waits

    async def _read(self, upstream: Response, *, hide_usage: bool) -> web.StreamResponse:
        self._call.responding = True
        status, headers = upstream.status_code, _end_to_end(upstream.headers)
        content_type = upstream.headers.get("content-type", "")

        async def pass_on(chunk: bytes) -> None:
            opened = self._stream is not None
            try:
                await self._pass_on(chunk, status, headers)
            finally:
                self._context.unanswered.open_streams += self._stream is not None and not opened

        streams = is_stream(content_type)
        body = await read_body(upstream, pass_on if streams else None, hide_usage=hide_usage and streams)
        self._receive(body, content_type, status)
        return self._response(status, body, headers) if self._stream is None else self._stream

    async def _pass_on(self, chunk: bytes, status: int, headers: dict[str, str]) -> None:
        self._streamed.append(chunk)
        with suppress(ConnectionError):  # an SDK hangs up once it has seen the last event
            if self._stream is None and self._caller_waits:
                self._stream = web.StreamResponse(status=status, headers=headers)
                await self._stream.prepare(self._request)
            if self._stream is not None and self._stream.prepared:
                await self._stream.write(chunk)

    def _receive(self, body: bytes, content_type: str, status: int) -> None:
        context, delivered = self._context, self._stream is not None or self._caller_waits
        self._call.receive(body, content_type, status, delivered=delivered)
        if not delivered:
            self._note_abandoned()
        elif context.call_log.open_calls > 1 or context.unanswered.has_failures:
            context.unanswered.answered(self._question())
        else:  # nothing could be settled by it, so the whole conversation need not be hashed
            context.unanswered.answered(None)

    def _response(self, status: int, body: bytes, headers: dict[str, str]) -> web.Response:
        final = status >= 400 and self._call.request.parsed.inference  # the recorder has done the retrying
        return web.Response(status=status, body=body, headers=headers | (_NO_RETRY if final else {}))

    def _fail(self, error: TrialError) -> web.StreamResponse:
        parsed = self._call.request.parsed
        if parsed.inference or error.kind is not ErrorKind.REJECTED or error.status == 401:
            self._context.unanswered.failed(self._question(), error)
        if self._stream is not None:
            self._record_cut(self._stream)
            return self._break_stream()
        status, body = error.status or 502, error.body or _error_body(error.message)
        if self._caller_waits:
            self._call.fail(status, body, _JSON)
        return self._response(status, body, {"content-type": _JSON})

    def _record_cut(self, stream: web.StreamResponse) -> None:
        self._call.fail(stream.status, b"".join(self._streamed), stream.headers["content-type"], cut=True)

    def _break_stream(self) -> web.StreamResponse:
        """A clean end would pass a broken stream off as whole."""
        if transport := self._request.transport:
            transport.close()
        return web.Response(status=ABANDONED) if self._stream is None else self._stream

    def _note_abandoned(self) -> None:
        """An agent may cancel a call on purpose. It has lost one only if that was held back, or slow."""
        unanswered = self._context.unanswered
        waited = min(time.monotonic(), unanswered.finished_at) - self._arrived
        if self._sent - self._arrived > _SECONDS_HELD and not self._call.recorded:
            held = "the agent's own timeout ran out while its call waited its turn"
            unanswered.abandoned(self._question(), TrialError(ErrorKind.RATE_LIMIT, held))
        elif waited >= min(self._patience(), _SECONDS_TOO_SLOW):
            unanswered.gave_up = TrialError(ErrorKind.TIMEOUT, "the agent stopped waiting for its model")

    def _patience(self) -> float:
        """Return nine tenths of the caller's own timeout, which the official SDKs state; else 0."""
        with suppress(ValueError):
            return 0.9 * float(self._request.headers.get("x-stainless-read-timeout", 0))
        return 0.0
