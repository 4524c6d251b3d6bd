"""Answering a request from fixtures, in the control."""

import asyncio
from contextlib import nullcontext, suppress

from aiohttp import web

from flipwatch.core.model.trial_error import TrialError
from flipwatch.core.providers.wire import is_model_call, read_answer
from flipwatch.core.runtime.context import TrialContext
from flipwatch.core.runtime.fixtures import ABANDONED
from flipwatch.core.runtime.proxied_request import ProxiedRequest, error_response


async def play(context: TrialContext, asked: ProxiedRequest, *, watched: bool) -> web.StreamResponse:
    """`watched`: the caller is an agent, whose calls make the trace."""
    fixture = context.fixtures.play(asked.path, asked.body)
    if fixture is None:
        return error_response(400, "The control has no fixture for this request, and makes no live call.")
    while fixture.status == ABANDONED and asked.caller_waits:  # it went unanswered live, too
        await asyncio.sleep(0.02)
    reply = fixture.body.encode()
    if watched and fixture.status < 400 and is_model_call(asked.path):
        with suppress(TrialError):
            answer, call_log = read_answer(asked.path, reply, fixture.content_type), context.call_log
            call_log.note(call_log.open_call(), asked.messages, answer, fixture.seconds, asked.model, None)
    if context.fixtures.latencies and fixture.status != ABANDONED:
        context.fixtures.abandoned += 1  # until it is known that the caller waited
        with context.calling if watched else nullcontext():
            await asyncio.sleep(fixture.seconds)
        context.fixtures.abandoned -= asked.caller_waits
    headers = {"content-type": fixture.content_type or "text/plain"}
    return web.Response(status=fixture.status, body=reply, headers=headers)
