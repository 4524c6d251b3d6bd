"""A private address on the loopback server, through which one process reaches its model."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from msgspec import Struct

from flipwatch.core.providers.routing import Upstreams
from flipwatch.core.runtime.context import TrialContext

_SECONDS_TO_SETTLE = 2.0


class AgentSettings(Struct):
    """The keys of an arm or a check that say how its process reaches a model."""

    upstream: str | Upstreams | None = None
    rate_limit: float | None = None
    env: dict[str, str] = {}
    base_url_env: list[str] = []


class ProxyEndpoint:
    """One process's address on the recorder, and the trial that its calls belong to."""

    def __init__(self, settings: AgentSettings) -> None:
        self.settings = settings
        self.environment = dict(settings.env)
        self.url = ""
        self.context: TrialContext | None = None  # None between trials, when it refuses every request
        # For a process that forks: the endpoint of the fork that calls from this host and port.
        self.route: Callable[[str, int], ProxyEndpoint | None] | None = None
        self.open_requests: set[asyncio.Task[Any]] = set()

    @asynccontextmanager
    async def serving(self, context: TrialContext) -> AsyncIterator[None]:
        self.context = context
        try:
            yield
            self.context, context.unanswered.finished_at = None, time.monotonic()
            if self.open_requests:
                with context.waiting():
                    await asyncio.wait(self.open_requests, timeout=_SECONDS_TO_SETTLE)
                    # A stream that the agent left early has its token counts at the end.
                    if context.unanswered.open_streams:
                        await asyncio.wait(self.open_requests, timeout=context.services.settings.timeout)
        finally:
            self.context = None
            if self.open_requests:
                for request in self.open_requests:
                    request.cancel()
                await asyncio.wait(self.open_requests)
