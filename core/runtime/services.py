"""What trials share: connections, throttles, worker processes and the loopback server."""

import time
from collections.abc import Callable, Hashable
from contextlib import AsyncExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from msgspec import Struct

from flipwatch.core.model.case import Case
from flipwatch.core.model.rule import Price
from flipwatch.core.processes.child import Children
from flipwatch.core.providers.throttle import Throttle
from flipwatch.core.runtime.meter import Meter
from flipwatch.core.secrets import Secrets

if TYPE_CHECKING:
    from flipwatch.core.providers.client import Client


class TrialSettings(Struct, frozen=True):
    """The settings of a suite that a trial needs."""

    folder: Path  # the suite's
    timeout: float
    retries: int
    prices: dict[str, Price]
    scored: bool  # it has a [score] table
    volatile: list[str]  # patterns of text that may differ between requests that count as the same
    first_case: Case  # for trying templates before the run


class _Closable(Protocol):
    """A resource that is closed with its harness."""

    async def close(self) -> None: ...


_Resource = TypeVar("_Resource", bound=_Closable)


class Services:
    """The resources that the trials of one harness share. Each is made on first use."""

    def __init__(self, settings: TrialSettings, meter: Meter, *, offline: bool = False) -> None:
        self.settings, self.meter = settings, meter
        self.offline = offline  # no trial will make a live call, so no key is needed
        self.secrets = Secrets()
        self.share = 1.0  # this machine's part of each rate limit
        self._throttles: dict[tuple[str, str], Throttle] = {}
        self._resources: dict[Hashable, Any] = {}
        self._cleanup = AsyncExitStack()

    @cached_property
    def client(self) -> "Client":
        from flipwatch.core.providers.client import Client

        client = Client(self.settings.folder)
        self._cleanup.push_async_callback(client.close)
        return client

    @cached_property
    def children(self) -> Children:
        children = Children(self.settings.folder)
        self._cleanup.push_async_callback(children.close)
        return children

    def throttle(self, base_url: str, model: str, per_minute: float | None) -> Throttle:
        if (base_url, model) not in self._throttles:
            self._throttles[base_url, model] = Throttle()
        throttle = self._throttles[base_url, model]
        throttle.limit(per_minute, self.share)
        return throttle

    def resource(self, key: Hashable, make: Callable[[], _Resource]) -> _Resource:
        """Return the resource kept under `key`, making it if need be. It is closed with the harness."""
        if key not in self._resources:
            self._resources[key] = make()
        resource: _Resource = self._resources[key]
        return resource

    def backoff_seconds(self) -> float:
        until = max((throttle.paused_until for throttle in self._throttles.values()), default=0.0)
        return max(0.0, until - time.monotonic())

    async def close(self) -> None:
        for resource in self._resources.values():  # first, as they may use the client and child processes
            self._cleanup.push_async_callback(resource.close)
        await self._cleanup.aclose()
