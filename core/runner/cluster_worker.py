"""What runs inside a Dask worker: an ordinary harness, kept for as long as its runner keeps asking."""

import asyncio
import os
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec import structs

from flipwatch.core.errors import FlipwatchError
from flipwatch.core.harness.executor import TrialRequest, TrialResult
from flipwatch.core.harness.trial import Harness
from flipwatch.core.model.results import Spend
from flipwatch.core.runtime.meter import Meter
from flipwatch.core.store.run_config import Scope
from flipwatch.core.suite.load import build_suite

_SECONDS_WITHOUT_A_RUNNER = 150.0  # longer than a slow worker can hold up a heartbeat
_SECONDS_BETWEEN_REPORTS = 5.0
_NANNYS_HASH_SEED = "6640"


@dataclass
class RemoteSuite:
    """What a worker needs to build the runner's suite."""

    tables: dict[str, Any]
    file: str
    folder: str
    aa: bool
    scope: Scope
    offline: bool


class RemoteMeter(Meter):
    """Reports its calls to the runner and, under a cap, asks the runner before each."""

    def __init__(self) -> None:
        super().__init__()
        self._news = asyncio.Event()
        self.on_change = self._news.set
        self._unsent: list[asyncio.Future[bool]] = []
        self._sent: list[asyncio.Future[bool]] = []

    async def admit(self) -> bool:
        if self.cap is None:
            return True
        answer: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._unsent.append(answer)
        self._news.set()
        return await answer

    async def exchange(self, admitted: bool) -> Spend:
        """Answer the calls that were waiting at the last exchange, wait for news, and return the total."""
        for answer in self._sent:
            if not answer.cancelled():
                answer.set_result(admitted)
        self._sent = []
        with suppress(TimeoutError):
            await asyncio.wait_for(self._news.wait(), _SECONDS_BETWEEN_REPORTS)
        self._news.clear()
        self._sent, self._unsent = self._unsent, []
        return structs.replace(self.spend)


@dataclass
class _Tenant:
    """One runner's harness on this worker."""

    harness: Harness
    meter: RemoteMeter
    renewed: float = field(default_factory=time.monotonic)
    tasks: set[asyncio.Task[Any]] = field(default_factory=set)


_tenants: dict[str, _Tenant] = {}


async def join(key: str, remote: RemoteSuite, share: float) -> str:
    """Why this worker cannot run the suite, or ""."""
    await leave(key)
    if os.environ.get("PYTHONHASHSEED") == _NANNYS_HASH_SEED:  # it would hide flips that set order causes
        del os.environ["PYTHONHASHSEED"]
    folder = Path(os.environ.get("FLIPWATCH_FOLDER") or remote.folder)
    if not folder.is_dir():
        return f"there is no folder {folder}; put the suite's code there, or set FLIPWATCH_FOLDER"
    try:
        suite, meter = build_suite(remote.tables, remote.file, folder, aa=remote.aa), RemoteMeter()
        suite.narrow(remote.scope)
        harness = Harness(suite, meter, offline=remote.offline)
        harness.services.share = share
        tenant = _tenants[key] = _Tenant(harness, meter)
        await harness.prepare()
    except FlipwatchError as error:
        await leave(key)
        return str(error)
    tenant.renewed = time.monotonic()
    tenant.tasks.add(asyncio.create_task(_leave_when_forgotten(key, tenant)))
    return ""


async def renew(key: str, share: float) -> float:
    tenant = _tenants[key]
    tenant.renewed, tenant.harness.services.share = time.monotonic(), share
    return tenant.harness.backoff_seconds()


async def exchange(key: str, admitted: bool) -> Spend:
    return await _tenants[key].meter.exchange(admitted)


async def run(key: str, request: TrialRequest, cap: float | None) -> tuple[TrialResult, Spend]:
    tenant = _tenants[key]
    tenant.meter.cap = cap
    tenant.tasks.add(task := asyncio.create_task(tenant.harness.run(request)))
    task.add_done_callback(tenant.tasks.discard)
    await asyncio.wait([task])
    if task.cancelled():
        raise FlipwatchError("the runner has left")
    return task.result(), structs.replace(tenant.meter.spend)


async def leave(key: str) -> Spend | None:
    """End a runner's trials, and return all that they spent."""
    if tenant := _tenants.pop(key, None):
        others = tenant.tasks - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await tenant.harness.aclose()
        return tenant.meter.spend
    return None


async def _leave_when_forgotten(key: str, tenant: _Tenant) -> None:
    while (left := tenant.renewed + _SECONDS_WITHOUT_A_RUNNER - time.monotonic()) > 0:
        await asyncio.sleep(left)
    await leave(key)
