"""Passing an agent's request on to its upstream, and keeping what comes back."""

import asyncio
import time
from contextlib import suppress
from math import inf

import httpx
import msgspec
from aiohttp import web

from flipwatch.core.model.records import ErrorKind
from flipwatch.core.model.trial_error import TrialError
from flipwatch.core.providers.client import is_local, read_body
from flipwatch.core.providers.routing import choose_upstream
from flipwatch.core.providers.wire import is_model_call, is_stream, read_answer
from flipwatch.core.providers.wire.chat import token_usage
from flipwatch.core.runtime.context import TrialContext
from flipwatch.core.runtime.fixtures import ABANDONED
from flipwatch.core.runtime.proxied_request import NO_RETRY, ProxiedRequest, error_response
from flipwatch.core.runtime.proxy_endpoint import AgentSettings
from flipwatch.core.runtime.retry import with_retries

# These describe one hop, or a body encoding that the recorder undoes.
_HOP_HEADERS = frozenset(
    {"host", "connection", "keep-alive", "transfer-encoding", "upgrade", "te", "expect"}
    | {"content-length", "content-encoding", "accept-encoding"}
)
_OTHER_PAID_CALLS = ("/v1/embeddings", "/v1/completions", "/v1/images/", "/v1/audio/")
_SECONDS_TOO_SLOW = 5.0
_SECONDS_HELD = 0.05  # a call that left later than this was held back


class Relay:
    def __init__(self, context: TrialContext, settings: AgentSettings, asked: ProxiedRequest) -> None:
        self._context, self._asked = context, asked
        headers, path = asked.request.headers, asked.path
        self._headers = {name: value for name, value in headers.items() if name.lower() not in _HOP_HEADERS}
        self._is_model_call = asked.request.method == "POST" and is_model_call(path)
        self._is_inference = self._is_model_call or path.startswith(_OTHER_PAID_CALLS)
        self._place = context.call_log.open_call()
        self._stream: web.StreamResponse | None = None
        self._arrived, self._sent = time.monotonic(), inf
        assert settings.upstream
        anthropic = "anthropic-version" in headers or path.startswith("/v1/messages")
        upstream = self._upstream = choose_upstream(settings.upstream, anthropic=anthropic)
        versioned = upstream.endswith("/v1") or (not anthropic and "/" in upstream.partition("://")[2])
        self._url = upstream + (path.removeprefix("/v1") if versioned else path)
        self._throttle = context.services.throttle(upstream, "", settings.rate_limit)
        context.services.secrets.add_named(self._headers)
        context.unanswered.asked = True

    async def respond(self) -> web.StreamResponse:
        try:
            return await with_retries(self._context, self._throttle, self._send, self._may_repeat)
        except TrialError as error:
            self._note_failure(error)
            return self._failure(error)
        except asyncio.CancelledError:
            if self._stream is None:
                self._note_abandoned()
            if self._is_inference and self._sent < inf and self._context.unanswered.finished_at < inf:
                # It was paid for, but nobody knows how much.
                self._context.call_log.charge((self._asked.model,), None, None)
            raise
        finally:
            self._context.unanswered.open_streams -= self._stream is not None

    def _may_repeat(self, error: TrialError) -> bool:
        self._sent = inf  # held back, until it is sent again
        return self._stream is None and (self._is_inference or error.harmless) and self._asked.caller_waits

    def _note_failure(self, error: TrialError) -> None:
        asked, refused = self._asked, error.kind is ErrorKind.REJECTED
        if refused and error.status and error.body:
            self._context.fixtures.record(
                asked.path, asked.body, error.body, "application/json", 0, None, error.status
            )
        if self._is_inference or not refused or error.status == 401:
            self._context.unanswered.failed(asked.question, error)

    def _note_abandoned(self) -> None:
        """An agent may cancel a call on purpose. It has lost one only if that was held back, or slow."""
        context, asked = self._context, self._asked
        context.fixtures.record(asked.path, asked.body, b"", "", 0, None, ABANDONED)
        waited = min(time.monotonic(), context.unanswered.finished_at) - self._arrived
        if self._sent - self._arrived > _SECONDS_HELD:
            held = "the agent's own timeout ran out while its call waited its turn"
            context.unanswered.abandoned(asked.question, TrialError(ErrorKind.RATE_LIMIT, held))
        elif waited >= min(asked.patience, _SECONDS_TOO_SLOW):
            context.unanswered.gave_up = TrialError(
                ErrorKind.TIMEOUT, "the agent stopped waiting for its model"
            )

    def _failure(self, error: TrialError) -> web.StreamResponse:
        if self._stream is not None:
            if transport := self._asked.request.transport:
                transport.close()  # a clean end would pass a broken stream off as whole
            return self._stream
        if error.body and error.status:
            headers = {"content-type": "application/json"} | (NO_RETRY if self._is_inference else {})
            return web.Response(status=error.status, body=error.body, headers=headers)
        return error_response(error.status or 502, error.message)

    async def _send(self) -> web.StreamResponse:
        asked, self._sent = self._asked, time.monotonic()
        if not asked.caller_waits:  # nobody would read the answer, so it is not paid for
            self._note_abandoned()
            return web.Response(status=ABANDONED)
        client = self._context.services.client
        return await client.send(asked.request.method, self._url, self._headers, asked.body, self._relay)

    async def _relay(self, upstream: httpx.Response) -> web.StreamResponse:
        content_type = upstream.headers.get("content-type", "")
        headers = {name: value for name, value in upstream.headers.items() if name not in _HOP_HEADERS}

        async def pass_on(chunk: bytes) -> None:
            with suppress(ConnectionError):  # an SDK hangs up once it has seen the last event
                if self._stream is None and self._asked.caller_waits:
                    self._stream = web.StreamResponse(status=upstream.status_code, headers=headers)
                    self._context.unanswered.open_streams += 1
                    await self._stream.prepare(self._asked.request)
                if self._stream is not None and self._stream.prepared:
                    await self._stream.write(chunk)

        body = await read_body(upstream, pass_on if is_stream(content_type) else None)
        self._keep(body, content_type)
        if self._stream is not None:
            return self._stream
        return web.Response(status=upstream.status_code, body=body, headers=headers)

    def _keep(self, body: bytes, content_type: str) -> None:
        context, asked, seconds = self._context, self._asked, time.monotonic() - self._sent
        delivered = self._stream is not None or asked.caller_waits
        priced_at = None if is_local(self._upstream) else self._upstream
        answer = read_answer(asked.path, body, content_type) if self._is_model_call else None
        if answer:
            place = self._place if delivered else []  # paid for, but no part of what the agent did
            context.call_log.note(place, asked.messages, answer, seconds, asked.model, priced_at)
        elif self._is_inference:
            usage = None
            with suppress(ValueError, TypeError, AttributeError, RecursionError):
                usage = token_usage(
                    msgspec.json.decode(body).get("usage"), "prompt_tokens", "completion_tokens"
                )
            context.call_log.charge((asked.model,), usage, priced_at)
        if delivered:
            context.fixtures.record(asked.path, asked.body, body, content_type, seconds, answer)
            context.unanswered.answered(asked.question)
        else:
            self._note_abandoned()
