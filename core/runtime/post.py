"""A call that Flipwatch itself makes, for an arm or a judge: live and recorded, or replayed."""

import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeVar

import httpx
import msgspec
from msgspec import Struct

from flipwatch.core.providers.client import is_local, read_body
from flipwatch.core.providers.wire import read_answer, sent_messages
from flipwatch.core.providers.wire.response import ModelResponse
from flipwatch.core.runtime.context import TrialContext
from flipwatch.core.runtime.proxy import open_endpoint
from flipwatch.core.runtime.proxy_endpoint import AgentSettings
from flipwatch.core.runtime.retry import with_retries

T = TypeVar("T")


class Call(Struct):
    base_url: str
    path: str
    headers: Mapping[str, str]
    body: bytes
    model: str = ""
    method: str = "POST"
    rate_limit: float | None = None
    idempotent: bool = True


async def call_model(context: TrialContext, call: Call) -> ModelResponse:
    """Call a model, and add the call to the trial's steps, tokens and cost."""
    response, seconds = await post(context, call, partial(read_answer, call.path))
    priced_at = None if context.fixtures.replaying or is_local(call.base_url) else call.base_url
    sent, call_log = sent_messages(call.path, msgspec.json.decode(call.body)), context.call_log
    call_log.note(call_log.open_call(), sent, response, seconds, call.model, priced_at)
    return response


async def post(context: TrialContext, call: Call, parse: Callable[[bytes, str], T]) -> tuple[T, float]:
    """`parse` gets the body and its content type. Returns its result and the seconds that the answer took."""
    services = context.services
    url, headers, rate_limit = call.base_url + call.path, call.headers, call.rate_limit
    if context.fixtures.replaying:
        endpoint = await context.cleanup.enter_async_context(open_endpoint(services, AgentSettings()))
        endpoint.context, endpoint.watched = context, False
        url = endpoint.url + call.path
        headers, rate_limit = {"content-type": "application/json"}, None

    async def send() -> tuple[T, float]:
        started = time.monotonic()

        async def read(response: httpx.Response) -> tuple[T, float]:
            body, content_type = await read_body(response), response.headers.get("content-type", "")
            seconds = time.monotonic() - started
            parsed = parse(body, content_type)
            context.fixtures.record(call.path, call.body, body, content_type, seconds, parsed)
            return parsed, seconds

        return await services.client.send(call.method, url, headers, call.body, read)

    throttle = services.throttle(call.base_url, call.model, rate_limit)
    return await with_retries(context, throttle, send, lambda error: call.idempotent or error.harmless)
