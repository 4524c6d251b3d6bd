"""What runs inside a Dask worker: an ordinary harness, kept for as long as its runner keeps asking."""

import asyncio
import os
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from flipwatch.core.errors import FlipwatchError
from flipwatch.core.harness.executor import TrialRequest, TrialResult
from flipwatch.core.harness.trial import Harness
from flipwatch.core.suite.load import build_suite

_SECONDS_WITHOUT_A_RUNNER = 150.0  # longer than a slow worker can hold up a roll call
_NANNYS_HASH_SEED = "6640"


@dataclass
class Lease:
    tables: dict[str, Any]
    file: str
    folder: str
    aa: bool
    offline: bool


@dataclass
class _Tenant:
    harness: Harness
    renewed: float = field(default_factory=time.monotonic)
    tasks: set[asyncio.Task[Any]] = field(default_factory=set)


_tenants: dict[str, _Tenant] = {}


async def join(key: str, lease: Lease, share: float) -> str:
    """Why this worker cannot run the suite, or ""."""
    await leave(key)
    if os.environ.get("PYTHONHASHSEED") == _NANNYS_HASH_SEED:  # it would hide flips that set order causes
        del os.environ["PYTHONHASHSEED"]
    folder = Path(os.environ.get("FLIPWATCH_FOLDER") or lease.folder)
    if not folder.is_dir():
        return f"there is no folder {folder}; put the suite's code there, or set FLIPWATCH_FOLDER"
    try:
        harness = Harness(build_suite(lease.tables, lease.file, folder, aa=lease.aa), offline=lease.offline)
        harness.services.share = share
        tenant = _tenants[key] = _Tenant(harness)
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


async def run(key: str, order: TrialRequest) -> TrialResult:
    tenant = _tenants[key]
    tenant.tasks.add(task := asyncio.create_task(tenant.harness.run(order)))
    task.add_done_callback(tenant.tasks.discard)
    await asyncio.wait([task])
    if task.cancelled():
        raise FlipwatchError("the runner has left")
    return task.result()


async def leave(key: str) -> None:
    if tenant := _tenants.pop(key, None):
        others = tenant.tasks - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await tenant.harness.aclose()


async def _leave_when_forgotten(key: str, tenant: _Tenant) -> None:
    while (left := tenant.renewed + _SECONDS_WITHOUT_A_RUNNER - time.monotonic()) > 0:
        await asyncio.sleep(left)
    await leave(key)
