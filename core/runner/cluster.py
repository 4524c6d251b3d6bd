"""Running trials on the workers of a Dask cluster.

Trials go through `Client.run`, addressed to one worker, and not through `submit`. The scheduler therefore
never merges two repeats, nor silently reruns a lost worker's trial.
"""

import asyncio
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec

from flipwatch.core.errors import FlipwatchError
from flipwatch.core.harness.executor import TrialRequest, TrialResult
from flipwatch.core.model.records import ErrorKind, Outcome, Trial
from flipwatch.core.model.results import Spend
from flipwatch.core.model.trace import Trace
from flipwatch.core.runner import cluster_worker
from flipwatch.core.runtime.meter import Meter
from flipwatch.core.store.run_config import Scope
from flipwatch.core.suite.model import StoredArm, Suite

_SECONDS_BETWEEN_HEARTBEATS = 1.0
_SECONDS_TO_WAIT_FOR_WORKERS = 60.0
_SECONDS_TO_ANSWER = 10.0
_SECONDS_BETWEEN_COUNTS = 0.1


@dataclass
class _Worker:
    """A Dask worker that has loaded the suite."""

    address: str
    name: str
    places: int
    busy: int = 0
    spend: Spend = field(default_factory=Spend)  # as it last reported
    reporting: asyncio.Task[None] | None = None
    lost: asyncio.Future[None] = field(default_factory=lambda: asyncio.get_running_loop().create_future())


class Cluster:
    """An Executor that sends each trial to the least busy worker."""

    def __init__(self, address: str, suite: Suite, meter: Meter, *, aa: bool, offline: bool) -> None:
        self._address = address
        self._key = secrets.token_hex(8)
        tables = suite.tables | {"timeout": suite.settings.timeout}
        stored = next((name for name, arm in suite.arms.items() if isinstance(arm, StoredArm)), "")
        scope = Scope(
            [name for name in suite.arms if name != stored], [case.id for case in suite.cases], stored
        )
        self._suite = cluster_worker.RemoteSuite(tables, suite.file, str(suite.folder), aa, scope, offline)
        self._meter = meter
        self._client: Any = None
        self._workers: dict[str, _Worker] = {}
        self._backoff_until = 0.0
        self._trouble = ""
        self._change = asyncio.Event()
        self._heartbeats: asyncio.Task[None] | None = None

    async def prepare(self) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise FlipwatchError("--scheduler needs the dask extra: install flipwatch[dask]") from None
        try:
            self._client = await Client(self._address, asynchronous=True, set_as_default=False)  # type: ignore[no-untyped-call]
            await self._client.wait_for_workers(1, timeout=_SECONDS_TO_WAIT_FOR_WORKERS)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise FlipwatchError(
                f"{self._address}: no cluster with a worker answers there: {error}"
            ) from error
        await self._heartbeat()
        if self._trouble:
            raise FlipwatchError(self._trouble)
        self._heartbeats = asyncio.create_task(self._heartbeat_forever())

    def backoff_seconds(self) -> float:
        return max(0.0, self._backoff_until - time.monotonic())

    async def run(self, request: TrialRequest) -> TrialResult:
        queued = time.monotonic()
        worker = await self._free_worker()
        waited = time.monotonic() - queued
        call = asyncio.create_task(
            self._on(worker.address, cluster_worker.run, self._key, request, self._meter.cap)
        )
        try:
            await asyncio.wait([call, worker.lost], return_when=asyncio.FIRST_COMPLETED)
            answer = call.result() if call.done() else OSError("it stopped answering")
        finally:
            call.cancel()
            worker.busy -= 1
            self._change.set()
        if isinstance(answer, tuple):
            answer, spend = answer
            self._count(worker, spend)
        else:
            self._lose(worker.address)
            trial = Trial(
                request.arm,
                request.case,
                request.run,
                Outcome.ERROR,
                ErrorKind.CRASH,
                load=request.load,
                wait=0,
            )
            answer = TrialResult(
                trial, Trace(error=f"the worker {worker.name} was lost during the trial: {answer}")
            )
        answer.trial.wait += waited
        return msgspec.structs.replace(answer, worker=worker.name)

    async def aclose(self) -> None:
        if self._heartbeats:
            self._heartbeats.cancel()
            await asyncio.wait([self._heartbeats])
        if self._client:
            with suppress(TimeoutError):  # a worker that is not told ends its trials after a while
                async with asyncio.timeout(_SECONDS_TO_ANSWER):
                    await asyncio.gather(*map(self._leave, list(self._workers.values())))
            await self._client.close()

    async def _leave(self, worker: _Worker) -> None:
        self._lose(worker.address)
        if isinstance(spend := await self._on(worker.address, cluster_worker.leave, self._key), Spend):
            self._count(worker, spend)

    async def _follow_spend(self, worker: _Worker) -> None:
        """Count a worker's calls as they are made, and tell it whether more may start."""
        while True:
            spend = await self._on(worker.address, cluster_worker.exchange, self._key, not self._meter.at_cap)
            if not isinstance(spend, Spend):
                return self._lose(worker.address)
            self._count(worker, spend)
            if self._meter.cap is None:  # no call waits for an answer
                await asyncio.sleep(_SECONDS_BETWEEN_COUNTS)

    def _count(self, worker: _Worker, spend: Spend) -> None:
        if spend.calls > (before := worker.spend).calls:  # two replies may cross on the way
            worker.spend = spend
            self._meter.add(
                spend.dollars - before.dollars, spend.calls - before.calls, spend.unpriced - before.unpriced
            )

    async def _on(self, address: str, function: Callable[..., Any], *arguments: object) -> Any:
        """The result, or else the exception."""
        try:
            return (await self._client.run(function, *arguments, workers=[address]))[address]
        except Exception as error:  # Dask passes on whatever the network or the worker raised
            return error

    async def _free_worker(self) -> _Worker:
        last_seen = time.monotonic()
        while True:
            if self._workers:
                last_seen = time.monotonic()
                worker = min(self._workers.values(), key=lambda each: each.busy / each.places)
                if worker.busy < worker.places:
                    worker.busy += 1
                    return worker
            elif time.monotonic() - last_seen > _SECONDS_TO_WAIT_FOR_WORKERS:
                raise FlipwatchError(
                    f"{self._address}: no worker is left. Start some, then resume. {self._trouble}"
                )
            self._change.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._change.wait(), _SECONDS_BETWEEN_HEARTBEATS)

    def _lose(self, address: str) -> None:
        if worker := self._workers.pop(address, None):
            worker.lost.set_result(None)
            if worker.reporting:
                worker.reporting.cancel()

    async def _heartbeat_forever(self) -> None:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_HEARTBEATS)
            await self._heartbeat()

    async def _heartbeat(self) -> None:
        try:
            present = (await self._client.scheduler.identity(n_workers=-1))["workers"]
        except (OSError, AttributeError):  # the client drops its `scheduler` when the connection is lost
            present = {}
        for address in self._workers.keys() - present.keys():
            self._lose(address)
        await asyncio.gather(
            *(self._join_or_renew(address, info, 1 / len(present)) for address, info in present.items())
        )

    async def _join_or_renew(self, address: str, info: dict[str, Any], share: float) -> None:
        if address in self._workers:
            with suppress(TimeoutError):  # whether it is dead or only slow is for the scheduler to say
                async with asyncio.timeout(_SECONDS_TO_ANSWER):
                    backoff = await self._on(address, cluster_worker.renew, self._key, share)
                if isinstance(backoff, float) and backoff:
                    self._backoff_until = max(self._backoff_until, time.monotonic() + backoff)
        elif failure := await self._on(address, cluster_worker.join, self._key, self._suite, share):
            self._trouble = f"On the worker {info['name']}: {failure}"
        else:
            worker = self._workers[address] = _Worker(address, str(info["name"]), info["nthreads"])
            worker.reporting = asyncio.create_task(self._follow_spend(worker))
            self._change.set()
