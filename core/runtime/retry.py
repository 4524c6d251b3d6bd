"""Trying a call until it is answered or should be given up. Every attempt is noted."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from flipwatch.core.model.records import ErrorKind
from flipwatch.core.model.trace import Attempt
from flipwatch.core.model.trial_error import TrialError
from flipwatch.core.providers.faults import LONGEST_BACKOFF
from flipwatch.core.providers.throttle import Throttle, backoff
from flipwatch.core.runtime.context import TrialContext

T = TypeVar("T")


async def with_retries(
    context: TrialContext,
    throttle: Throttle,
    send: Callable[[], Awaitable[T]],
    may_repeat: Callable[[TrialError], bool],
) -> T:
    failures = 0.0
    while True:
        successes = throttle.successes
        try:
            return await _attempt(context, throttle, send)
        except TrialError as error:
            if not (error.retryable and may_repeat(error)) or failures >= context.services.settings.retries:
                raise
            wait = backoff(failures) if error.retry_after is None else min(error.retry_after, LONGEST_BACKOFF)
            # Being throttled while other calls get through is bad luck, and earns more tries.
            unlucky = error.kind is ErrorKind.RATE_LIMIT and throttle.successes > successes
            failures += 0.25 if unlucky else 1
            context.attempts[-1].backoff = wait
        with context.waiting():
            await asyncio.sleep(wait)


async def _attempt(context: TrialContext, throttle: Throttle, send: Callable[[], Awaitable[T]]) -> T:
    if not throttle.try_enter():
        with context.waiting():
            await throttle.enter()
    try:
        await context.admit_call()  # after the wait, during which the cap may have been reached
    except BaseException:
        throttle.leave()
        raise
    started = time.monotonic()
    attempt = Attempt(0.0, error=ErrorKind.TIMEOUT.word, message="no reply before the trial ended")
    try:
        with context.calling:
            result = await send()
    except TrialError as error:
        attempt = Attempt(0.0, error.kind.word, error.message, error.status)
        if error.kind is ErrorKind.RATE_LIMIT or error.status == 529:
            throttle.throttled(error.retry_after and min(error.retry_after, LONGEST_BACKOFF))
        raise
    else:
        attempt = Attempt(0.0)
        throttle.succeeded()
        return result
    finally:
        attempt.seconds = round(time.monotonic() - started, 6)
        context.attempts.append(attempt)
        throttle.leave()
