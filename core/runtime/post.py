"""A call that Flipwatch itself makes, for an arm or a judge."""

import asyncio
from collections.abc import Callable, Mapping
from typing import TypeVar

from msgspec import Struct

from flipwatch.core.model.trace import ABANDONED
from flipwatch.core.model.trial_error import TrialError, bad_reply
from flipwatch.core.providers.client import Response, read_body
from flipwatch.core.providers.faults import http_error
from flipwatch.core.providers.routing import join_url
from flipwatch.core.providers.wire import ModelRequest, ModelResponse, read_request
from flipwatch.core.runtime.context import TrialContext
from flipwatch.core.runtime.sent_request import sent_request
from flipwatch.core.runtime.trial_call import TrialCall

T = TypeVar("T")


class Call(Struct):
    """A request, and the rules for sending it."""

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

    def read(trial_call: TrialCall, body: bytes, content_type: str) -> ModelResponse:
        if response := trial_call.receive(body, content_type):
            return response
        raise bad_reply(f"{call.path} is not a path at which a model answers")

    return await _exchange(
        context, call, read_request(call.method, call.path, call.body), read, service=False
    )


async def call_service(context: TrialContext, call: Call, parse: Callable[[bytes, str], T]) -> T:
    """Call the user's own service. `parse` gets the body and its content type.

    The caller passes the cost that it finds to `CallLog.report`, which charges the call.
    """

    def read(trial_call: TrialCall, body: bytes, content_type: str) -> T:
        parsed = parse(body, content_type)
        trial_call.receive(body, content_type)
        return parsed

    return await _exchange(context, call, ModelRequest(call.method, call.path), read, service=True)


async def _exchange(
    context: TrialContext,
    call: Call,
    parsed: ModelRequest,
    read: Callable[[TrialCall, bytes, str], T],
    *,
    service: bool,
) -> T:
    services, check = context.services, context.call_log.checks
    request = sent_request(
        parsed, call.body, call.base_url, call.headers, services.secrets, check=check, service=service
    )
    trial_call = TrialCall(context, request, call.base_url)

    async def receive(response: Response) -> T:
        trial_call.responding = True
        return read(trial_call, await read_body(response), response.headers.get("content-type", ""))

    async def send() -> T:
        url = join_url(call.base_url, call.path)
        return await services.client.send(call.method, url, call.headers, call.body, receive)

    try:
        if recorded := trial_call.recorded:
            if recorded.status == ABANDONED:
                await asyncio.Event().wait()  # it went unanswered until the deadline, and does again
            await trial_call.wait(alone=True)
            if recorded.status >= 300:
                raise http_error(recorded.status, {}, recorded.content)
            return read(trial_call, recorded.content, recorded.content_type)
        throttle = services.throttle(call.base_url, call.model, call.rate_limit)
        return await trial_call.send(throttle, send, lambda error: call.idempotent or error.harmless)
    except TrialError as error:
        trial_call.fail(
            error.status or 502, error.body or error.message.encode(errors="replace"), "text/plain"
        )
        raise
    finally:
        trial_call.close()
