"""Runs a Python function in other processes, one for each trial, so that a hang or crash costs one trial.

Where it is safe, one process imports the function and each trial is a fork of it. Otherwise each trial starts
a new process. With `keep`, processes are reused, and so is their module state.
"""

import asyncio
import itertools
import json
import os
import sys
import time
from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from flipwatch.core.errors import ConfigError, suggest
from flipwatch.core.model.records import ErrorKind
from flipwatch.core.model.trial_error import TrialError, bad_reply
from flipwatch.core.parsing.documents import too_deep
from flipwatch.core.processes import worker
from flipwatch.core.processes.child import Child
from flipwatch.core.processes.fork_server import ForkedChild, ForkServer
from flipwatch.core.runtime.context import TrialContext
from flipwatch.core.runtime.programs import source_watch
from flipwatch.core.runtime.proxy import open_endpoint
from flipwatch.core.runtime.proxy_endpoint import AgentSettings, ProxyEndpoint
from flipwatch.core.runtime.services import Services
from flipwatch.core.runtime.sources import module_files
from flipwatch.core.runtime.workspace import workspace_source

# On macOS the system's own libraries are not safe in a fork.
_CAN_FORK = sys.platform == "linux" and os.path.isdir("/proc/self/fd")
_SECONDS_TO_IMPORT = 120
_IMPORTS_AT_ONCE = 4 * (os.cpu_count() or 1)
# Forks share their parent's hash seed, which would hide flips that come from the order of a set. So a new
# run gets a new parent, as often as that costs little.
_SECONDS_BETWEEN_IMPORTS = 10
_LIFETIMES_PER_IMPORT = 20
_FIRST_ADDRESS, _ADDRESSES = IPv4Address("127.1.0.1"), 2**23


class Function(Struct, frozen=True):
    """A Python function, and how to run it."""

    reference: str  # module:name or path/file.py:name
    python: str | None = None
    keep: bool = False
    workspace: str | bool = False  # that of the arm, in which the import is tried
    has_setup: bool = False

    def __str__(self) -> str:
        return f"runs the Python function {self.reference}" + (f" with {self.python}" if self.python else "")

    @property
    def sources(self) -> list[str]:
        return module_files(self.reference.rpartition(":")[0])


class Raised(TrialError):
    """The function raised an exception."""

    def __init__(self, name: str, text: str) -> None:
        super().__init__(ErrorKind.CRASH, f"{name}: {text}")
        self.name, self.text = name, text


@dataclass
class _Worker:
    """A process that has tried to import the function."""

    child: Child
    endpoint: ProxyEndpoint
    cleanup: AsyncExitStack
    report: dict[str, Any]  # its first reply, whose value is the function's parameters
    renew_at: float
    server: ForkServer | None
    run: int = 1  # the highest that it has forked for
    users: int = 0
    forks: dict[str, tuple[ForkedChild, ProxyEndpoint]] = field(default_factory=dict)  # by source address

    def route(self, address: str, port: int) -> ProxyEndpoint | None:
        """Return the endpoint of the fork that made a connection to the address that it inherited."""
        if address in self.forks:
            return self.forks[address][1]
        import psutil  # a client with sockets of its own, such as uvloop's, is found by this slower means

        with suppress(psutil.Error):
            pids = {each.pid for each in psutil.net_connections("tcp4") if each.laddr == (address, port)}
            pids |= {parent.pid for pid in pids if pid for parent in psutil.Process(pid).parents()}
            return next((endpoint for fork, endpoint in self.forks.values() if fork.pid in pids), None)
        return None


class Pool:
    """The processes that run one function."""

    def __init__(self, services: Services, function: Function, settings: AgentSettings) -> None:
        self.parameters: Collection[str] = ()  # known once it has been called
        self._services, self._function, self._settings = services, function, settings
        self._watch = source_watch(services)
        self._files = self._watch.watch(function.sources)
        self._prompts = [path for path in self._files if path.suffix != ".py"]  # may be read at any time
        self._on_import: list[Path] = []
        self._warm = False
        self._parent: _Worker | None = None  # the one to fork
        self._retired: list[_Worker] = []
        self._idle: list[_Worker] = []
        self._obstacle = ""
        self._uses_folder = False
        self._addresses = itertools.count()
        self._replacing = asyncio.Lock()
        self._importing = asyncio.Semaphore(_IMPORTS_AT_ONCE)

    async def warm(self, offered: Collection[str]) -> None:
        """Import the function now, so that a mistake in it shows before the first call."""
        reference = self._function.reference
        if self._warm:
            return
        if ":" not in reference:
            raise ConfigError("function", "expected module:name, such as agent:answer")
        try:
            first = await self._start_outside_trials(forks=_CAN_FORK and not self._function.keep)
            self._idle.append(first)
            self._obstacle = first.report.get("obstacle", "")
            self._uses_folder = first.report.get("uses_folder", False)
            parameters = None if self._needs_a_trial(first.report) else _value(first.report)
        except TrialError as error:
            missing = isinstance(error, Raised) and error.name == "ModuleNotFoundError"
            hint = " (to use another environment, set `python` to its interpreter)" if missing else ""
            message = self._services.secrets.clean_text(error.message)
            raise ConfigError("function", f"{reference} could not be loaded: {message}{hint}") from None
        if parameters is not None:
            _check_parameters(reference, parameters, offered)
        self._warm = True
        self._files = [*self._files, *map(Path, first.report["imported"])]
        # An edit of what it read on import is a reason not to import it again.
        data_files = [Path(path) for path in first.report.get("data_files", ()) if os.path.isfile(path)]
        self._on_import = [*self._files, *data_files]
        self._watch.changed(self._on_import)  # remembers them as they are now
        for folder in {path.parent for path in self._files}:
            if not folder.is_relative_to(self._services.settings.folder):
                self._services.secrets.add_from_dotenv(folder)
        if first.server and not self._obstacle and not (self._uses_folder and self._function.workspace):
            self._parent = self._idle.pop()
        elif not self._function.keep:
            await self._idle.pop().cleanup.aclose()

    async def call(self, context: TrialContext, offered: dict[str, Any]) -> Any:
        """Parameters are filled by name from `offered`. A first one of another name gets its first value."""
        reference = self._function.reference
        obstacle = self._obstacle
        if self._uses_folder and context.workspace:
            obstacle = obstacle or "uses the current folder"
        if self._function.keep:
            context.notes.append(f"With `keep_workers`, trials share the module state of {reference}.")
        elif obstacle:
            slower = f"Each trial imports {reference} anew, which is slower, because importing it {obstacle}."
            context.notes.append(slower)
        try:
            if self._parent and not obstacle:
                reply = await self._call_in_fork(context, offered)
            else:
                reply = await self._call_in_process(context, offered)
        except TrialError:
            if not self._parent:
                self._watch.check(self._files)  # a half-written file explains a failed import
            raise
        self._check_files(context, reply)
        self._watch.check(self._prompts)
        return _value(reply)

    async def close(self) -> None:
        workers = [*self._idle, *self._retired, *([self._parent] if self._parent else [])]
        await asyncio.gather(*(each.cleanup.aclose() for each in workers))

    def _needs_a_trial(self, report: dict[str, Any]) -> bool:
        """Whether the import failed only for lack of a trial's variables, or of what `setup` makes."""
        raised = report.get("raised")
        if not raised or raised in ("ImportError", "ModuleNotFoundError", "SyntaxError"):
            return False
        # Only a process that may fork watches its import.
        reads_trial = report.get("reads_trial", "FLIPWATCH_" in report["message"])
        if needed := bool(reads_trial or (self._function.has_setup and raised == "FileNotFoundError")):
            self._obstacle = self._obstacle or "needs what `setup` makes"
        return needed and not self._function.keep

    def _check_files(self, context: TrialContext, reply: dict[str, Any]) -> None:
        self._watch.check(Path(path) for path in reply["imported"] if not context.in_workspace(path))

    async def _call_in_fork(self, context: TrialContext, offered: dict[str, Any]) -> dict[str, Any]:
        async with (
            self._parent_for(context) as parent,
            open_endpoint(self._services, self._settings) as endpoint,
        ):
            assert parent.server
            try:
                fork = await parent.server.fork()
            except OSError as error:
                raise TrialError(ErrorKind.CRASH, f"could not fork: {error}") from None
            address = str(_FIRST_ADDRESS + next(self._addresses) % _ADDRESSES)
            parent.forks[address] = fork, endpoint
            request = self._request(context, parent, offered)
            request["environment"][self._services.children.mark] = fork.number
            request["recorder"] = endpoint.url and {
                "url": endpoint.url,
                "inherited_url": parent.endpoint.url,
                "port": urlsplit(endpoint.url).port,
                "address": address,
            }
            try:
                async with endpoint.serving(context):
                    reply = await _exchange(fork, request)
                fork.may_have_children = reply["busy"]
                return reply
            finally:
                del parent.forks[address]
                await fork.end()
                context.log += fork.take_log()

    @asynccontextmanager
    async def _parent_for(self, context: TrialContext) -> AsyncIterator[_Worker]:
        """Yield the worker to fork, having replaced one that has died or is due."""
        if self._replacing.locked() or self._is_due(context):
            with context.waiting():
                async with self._replacing:
                    if self._is_due(context):
                        await self._replace_parent(context)
        parent = self._parent
        assert parent
        parent.run = max(parent.run, context.run)
        parent.users += 1
        try:
            yield parent
        finally:
            parent.users -= 1
            await self._end_retired()

    def _is_due(self, context: TrialContext) -> bool:
        parent = self._parent
        assert parent and parent.server
        return not parent.server.alive or (
            context.run > parent.run
            and time.monotonic() > parent.renew_at
            and not self._watch.changed(self._on_import)
        )

    async def _replace_parent(self, context: TrialContext) -> None:
        old = self._parent
        assert old and old.server
        try:
            new = await self._start_outside_trials(forks=True)
            self._retired.append(new)
            self._watch.check(self._on_import)
            _value(new.report)
            if new.report["obstacle"]:
                raise TrialError(
                    ErrorKind.CRASH, f"this time, importing the function {new.report['obstacle']}"
                )
        except TrialError:
            old.renew_at = float("inf")
            if not old.server.alive:
                raise
        else:
            self._parent, self._retired[-1] = new, old
        finally:
            await self._end_retired()

    async def _end_retired(self) -> None:
        while unused := next((each for each in self._retired if not each.users), None):
            self._retired.remove(unused)
            await unused.cleanup.aclose()

    async def _call_in_process(self, context: TrialContext, offered: dict[str, Any]) -> dict[str, Any]:
        chosen = await self._take(context)
        reusable = False
        try:
            self._check_files(context, chosen.report)
            chosen.report["imported"] = []  # later edits cannot reach what it has loaded
            async with chosen.endpoint.serving(context):
                reply = await _exchange(chosen.child, self._request(context, chosen, offered))
                reusable = self._function.keep and not reply["busy"]
            return reply
        finally:
            context.log += chosen.child.take_log()
            if reusable:
                self._idle.append(chosen)
            else:
                await chosen.cleanup.aclose()

    async def _take(self, context: TrialContext) -> _Worker:
        while self._idle:
            if (chosen := self._idle.pop()).child.alive:
                return chosen
            await chosen.cleanup.aclose()
        with context.waiting():
            if self._function.keep:
                return await self._start({}, None, forks=False)
            return await self._start(context.environment(), context.workspace, forks=False)

    def _request(self, context: TrialContext, chosen: _Worker, offered: dict[str, Any]) -> dict[str, Any]:
        parameters = self.parameters = _value(chosen.report)
        first = {name: next(iter(offered.values())) for name in list(parameters)[:1]}
        return {
            "arguments": first | {name: offered[name] for name in parameters if name in offered},
            "environment": context.environment(),
            "keep": self._function.keep,
        }

    async def _start_outside_trials(self, *, forks: bool) -> _Worker:
        """An arm with a workspace is imported in one, so that it leaves nothing beside the suite."""
        if not self._function.workspace or self._function.keep:
            return await self._start({}, None, forks=forks)
        async with workspace_source(self._services, self._function.workspace).copy() as workspace:
            return await self._start({}, workspace.path, forks=forks)

    async def _start(self, environment: dict[str, str], folder: Path | None, *, forks: bool) -> _Worker:
        home, children = self._services.settings.folder, self._services.children
        python = self._function.python or sys.executable
        python = str(home / python) if "/" in python else python
        command = [python, "-u", worker.__file__, self._function.reference, str(home)]
        async with self._importing, AsyncExitStack() as cleanup:
            endpoint = await cleanup.enter_async_context(open_endpoint(self._services, self._settings))
            server = ForkServer(children) if forks else None
            descriptors = [server.worker_end.fileno()] if server else []
            if server:
                cleanup.callback(server.close)
            started = time.monotonic()
            environment = endpoint.environment | {"FLIPWATCH_SUITE_FOLDER": str(home)} | environment
            child = await children.start(
                [*command, *map(str, descriptors), *(["paths"] if server and folder else [])],
                environment,
                folder=folder,
                pass_fds=descriptors,
            )
            cleanup.push_async_callback(child.end)
            if server:
                server.worker_end.close()
            try:
                report = decode_reply(await asyncio.wait_for(child.read_line(), _SECONDS_TO_IMPORT))
            except TimeoutError:
                message = f"importing it took more than {_SECONDS_TO_IMPORT} s"
                raise TrialError(ErrorKind.TIMEOUT, message) from None
            lifetime = max(_SECONDS_BETWEEN_IMPORTS, _LIFETIMES_PER_IMPORT * (time.monotonic() - started))
            made = _Worker(child, endpoint, cleanup.pop_all(), report, started + lifetime, server)
            endpoint.route = made.route if server else None
            return made


def _check_parameters(reference: str, parameters: dict[str, bool], offered: Collection[str]) -> None:
    for name in list(parameters)[1:]:
        if parameters[name] and name not in offered:
            raise ConfigError("function", f"nothing can be passed as {name!r}; {suggest(name, offered)}")
    if not parameters:
        raise ConfigError("function", f"{reference} must take the {next(iter(offered))}")


async def _exchange(child: Child, request: dict[str, Any]) -> dict[str, Any]:
    child.send(msgspec.json.encode(request) + b"\n")
    reply: dict[str, Any] = decode_reply(await child.read_line())
    return reply


def _value(reply: dict[str, Any]) -> Any:
    if "raised" in reply:
        raise Raised(reply["raised"], reply["message"])
    return reply["value"]


def decode_reply(text: bytes) -> Any:
    """Parse JSON from an agent. NaN is let through, so that it can be named as a score that is not finite."""
    try:
        reply = json.loads(text)
        if not too_deep(reply):
            return reply
    except RecursionError:
        pass
    except ValueError as error:
        raise bad_reply(f"the reply is not valid JSON: {error}") from error
    raise bad_reply("the reply is nested too deeply")


def shared_pool(services: Services, function: Function, settings: AgentSettings) -> Pool:
    """Return the pool for this function, which arms and checks with the same settings share."""
    return services.resource((function, repr(settings)), lambda: Pool(services, function, settings))
