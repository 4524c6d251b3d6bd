"""One call of a trial, live or replayed: where its response comes from, what is recorded and what is paid."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from math import isnan, nan
from typing import TypeVar

from flipwatch.core.model.records import ErrorKind, Usage
from flipwatch.core.model.trace import ABANDONED
from flipwatch.core.model.trial_error import TrialError
from flipwatch.core.providers.pricing import cost_of_response
from flipwatch.core.providers.throttle import Throttle
from flipwatch.core.providers.wire import FailedResponse, ModelResponse, read_response
from flipwatch.core.providers.wire.response import unread_step
from flipwatch.core.runtime.context import TrialContext
from flipwatch.core.runtime.retry import with_retries
from flipwatch.core.runtime.sent_request import SentRequest

T = TypeVar("T")

_SECONDS_TO_OVERLAP = 0.05  # within which an agent's parallel calls are taken to arrive
_draws = random.SystemRandom()  # user code in this process may seed the shared generator


class TrialCall:
    """Both the proxy and Flipwatch's own calls go through this. `recorded` is None for a live call."""

    def __init__(self, context: TrialContext, request: SentRequest, upstream: str) -> None:
        self.request = request
        self._unpaid = False  # a live attempt has left, and has not been charged
        self.responding = False  # the server has begun a successful response to it
        self._context, self._upstream, self._log = context, upstream, context.call_log
        self._fixture, self.recorded = context.fixtures.open(request, context.services.settings.volatile)
        self._mode = context.fixtures.replay.mode if self.recorded and context.fixtures.replay else "live"
        self._logged = self._log.open_call(self._fixture.call, request.role, request.parsed.messages)
        self._started = 0.0
        if self.recorded:
            self._log.replayed += bool(self._fixture.call)
            self._log.metered = False

    async def send(
        self, throttle: Throttle, send: Callable[[], Awaitable[T]], may_repeat: Callable[[TrialError], bool]
    ) -> T:
        """Make the live call. Each attempt that the server may bill is charged once, however it ends."""

        async def attempt() -> T:
            self._unpaid, self.responding, self._started = True, False, time.monotonic()
            try:
                return await send()
            except FailedResponse as error:
                if self.request.parsed.method == "POST":
                    self._charge(error.response)
                else:
                    self._finish_background(error.response)
                raise
            except TrialError as error:
                lost = error.kind is ErrorKind.CONNECTION and not error.harmless
                if self._unpaid and self._may_cost and (self.responding or lost):
                    self._context.services.meter.charge(nan)
                raise
            except asyncio.CancelledError:
                if self._unpaid and self._may_cost:
                    self._charge(None)
                raise

        return await with_retries(self._context, throttle, attempt, may_repeat)

    async def wait(self, *, alone: bool) -> None:
        """Take the recorded call's time, if that is wanted. `alone`: no other call can overlap it."""
        context, seconds = self._context, self.recorded.seconds if self.recorded else 0.0
        with context.calling:
            if context.fixtures.replay and context.fixtures.replay.latencies:
                await asyncio.sleep(seconds)
            elif self._mode == "shared":
                held = 0.0 if alone else min(seconds, _SECONDS_TO_OVERLAP)
                await asyncio.sleep(held)
                if self._log.open_calls > 1:  # the times of parallel calls do not add up
                    await asyncio.sleep(seconds - held)
                else:
                    self._log.skipped_seconds += seconds - held
                    context.advance_clock(seconds - held)
                    await asyncio.sleep(0.001)  # lets the deadline act, if it has now passed

    def receive(
        self, body: bytes, content_type: str, status: int = 200, *, delivered: bool = True
    ) -> ModelResponse | None:
        """Read, record and pay for a successful response. Raise a TrialError if it holds no answer.

        `delivered` is false if the caller had hung up: the response is then paid for, but not kept.
        """
        request, fixture, recorded = self.request, self._fixture, self.recorded
        if recorded and recorded.redacted and not body:
            raise TrialError(ErrorKind.REJECTED, "This response held a secret, so it was not recorded.", 400)
        response = None if request.service else read_response(request.parsed, body, content_type)
        fixture.seconds = recorded.seconds if recorded else round(time.monotonic() - self._started, 4)
        if delivered:
            self._context.fixtures.set_response(
                fixture, status, body, content_type, response.steps if response else None
            )
        if request.service:
            self._log.awaits_report = not recorded  # its cost is in the reply, which the arm reads
        elif response and request.parsed.method == "GET":
            self._finish_background(response)
        elif response and response.pending:
            self._start_background(response.id)
        elif response:
            self._complete(response, delivered=delivered)
            if delivered and request.parsed.inference:  # a request in an unknown format may have effects
                fixture.draw = recorded.draw if recorded else f"{_draws.getrandbits(48):012x}"
        self._unpaid = False
        return response

    def fail(self, status: int, body: bytes, content_type: str, *, cut: bool = False) -> None:
        """Record the failure that the caller was given. `cut`: its connection broke after `body`."""
        self._context.fixtures.set_response(self._fixture, status, body, content_type, None)
        self._fixture.cut = cut

    def close(self, *, withdrawn: bool = False) -> None:
        """`withdrawn`: the agent cancelled the call, so its request is left out of the steps."""
        if withdrawn and self._fixture.status == ABANDONED:
            self._logged.messages = []
        self._log.close_call(self._logged)

    @property
    def _may_cost(self) -> bool:
        return self.request.service or self.request.parsed.inference or self.request.parsed.may_act

    def _complete(self, response: ModelResponse, *, delivered: bool = True) -> None:
        usage = self._charge(response)
        if delivered:
            seconds, requested = self._fixture.seconds, self.request.parsed.model
            self._log.add_response(self._logged, response, seconds, usage, requested)

    def _charge(self, response: ModelResponse | None) -> Usage | None:
        """Only a live call is paid for. A shared or regraded one still counts towards its arm's cost."""
        services, requested = self._context.services, self.request.parsed.model
        cost = nan if self._mode not in ("control", "fork") else 0.0
        if response and isnan(cost):
            cost = cost_of_response(services.settings.prices, response, requested, self._upstream)
            self._fixture.cost = None if isnan(cost) else cost
        bill = self._log.role_bill if self.request.role else self._log.bill
        usage = response.usage if response else None
        bill.add((response and response.model) or requested, usage, cost)
        if self._mode == "live":
            self._log.live += 1
            services.meter.charge(cost)
        elif self._mode == "shared":
            self._log.shared.append(cost)
        self._unpaid = False
        return usage

    def _start_background(self, response_id: str) -> None:
        """A later request fetches its output. Without one, the call is unread and its cost unknown."""
        waiting = self._log.background
        waiting[response_id] = self._complete
        unread = ModelResponse([unread_step("the agent never fetched the result of a background response")])
        self._log.add_response(self._logged, unread, self._fixture.seconds, None, "")

        def give_up() -> None:
            if waiting.pop(response_id, None):
                self._charge(None)

        self._context.cleanup.callback(give_up)

    def _finish_background(self, response: ModelResponse) -> None:
        if not response.pending and (complete := self._log.background.pop(response.id, None)):
            complete(response)
