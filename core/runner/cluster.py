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
from flipwatch.core.model.trace import Trace
from flipwatch.core.runner import cluster_worker
from flipwatch.core.suite.model import Suite

_SECONDS_BETWEEN_ROLL_CALLS = 1.0
_SECONDS_TO_WAIT_FOR_WORKERS = 60.0
_SECONDS_TO_ANSWER = 10.0


@dataclass
class _Worker:
    address: str
    name: str
    places: int
    busy: int = 0
    lost: asyncio.Future[None] = field(default_factory=lambda: asyncio.get_running_loop().create_future())


class Cluster:
    def __init__(self, address: str, suite: Suite, *, aa: bool, offline: bool) -> None:
        self._address = address
        self._key = secrets.token_hex(8)
        tables = suite.tables | {"timeout": suite.settings.timeout}
        self._lease = cluster_worker.Lease(tables, suite.file, str(suite.folder), aa, offline)
        self._client: Any = None
        self._workers: dict[str, _Worker] = {}
        self._backoff_until = 0.0
        self._trouble = ""
        self._change = asyncio.Event()
        self._roll_calls: asyncio.Task[None] | None = None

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
        await self._roll_call()
        if self._trouble:
            raise FlipwatchError(self._trouble)
        self._roll_calls = asyncio.create_task(self._call_the_roll_forever())

    def backoff_seconds(self) -> float:
        return max(0.0, self._backoff_until - time.monotonic())

    async def run(self, order: TrialRequest) -> TrialResult:
        queued = time.monotonic()
        worker = await self._free_worker()
        waited = time.monotonic() - queued
        call = asyncio.create_task(self._on(worker.address, cluster_worker.run, self._key, order))
        try:
            await asyncio.wait([call, worker.lost], return_when=asyncio.FIRST_COMPLETED)
            answer = call.result() if call.done() else OSError("it stopped answering")
        finally:
            call.cancel()
            worker.busy -= 1
            self._change.set()
        if not isinstance(answer, TrialResult):
            self._lose(worker.address)
            trial = Trial(
                order.arm, order.case, order.run, Outcome.ERROR, ErrorKind.CRASH, load=order.load, wait=0
            )
            answer = TrialResult(
                trial, Trace(error=f"the worker {worker.name} was lost during the trial: {answer}")
            )
        answer.trial.wait += waited
        return msgspec.structs.replace(answer, worker=worker.name)

    async def aclose(self) -> None:
        if self._roll_calls:
            self._roll_calls.cancel()
            await asyncio.wait([self._roll_calls])
        if self._client:
            with suppress(TimeoutError):  # a worker that is not told lets the lease run out
                async with asyncio.timeout(_SECONDS_TO_ANSWER):
                    await asyncio.gather(
                        *(self._on(each, cluster_worker.leave, self._key) for each in self._workers)
                    )
            await self._client.close()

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
                await asyncio.wait_for(self._change.wait(), _SECONDS_BETWEEN_ROLL_CALLS)

    def _lose(self, address: str) -> None:
        if worker := self._workers.pop(address, None):
            worker.lost.set_result(None)

    async def _call_the_roll_forever(self) -> None:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_ROLL_CALLS)
            await self._roll_call()

    async def _roll_call(self) -> None:
        try:
            present = (await self._client.scheduler.identity(n_workers=-1))["workers"]
        except (OSError, AttributeError):  # the client drops its `scheduler` when the connection is lost
            present = {}
        for address in self._workers.keys() - present.keys():
            self._lose(address)
        await asyncio.gather(
            *(self._greet(address, info, 1 / len(present)) for address, info in present.items())
        )

    async def _greet(self, address: str, info: dict[str, Any], share: float) -> None:
        if address in self._workers:
            with suppress(TimeoutError):  # whether it is dead or only slow is for the scheduler to say
                async with asyncio.timeout(_SECONDS_TO_ANSWER):
                    backoff = await self._on(address, cluster_worker.renew, self._key, share)
                if isinstance(backoff, float) and backoff:
                    self._backoff_until = max(self._backoff_until, time.monotonic() + backoff)
        elif failure := await self._on(address, cluster_worker.join, self._key, self._lease, share):
            self._trouble = f"On the worker {info['name']}: {failure}"
        else:
            self._workers[address] = _Worker(address, str(info["name"]), info["nthreads"])
            self._change.set()
