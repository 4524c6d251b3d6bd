"""Worker processes for a Python function. Each serves one trial at a time, so a hang or crash costs one."""

import asyncio
import json
import sys
from collections.abc import Collection
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Any

import msgspec

from flipwatch.core.errors import ConfigError, suggest
from flipwatch.core.model.records import ErrorKind
from flipwatch.core.model.trial_error import TrialError, bad_reply
from flipwatch.core.parsing.documents import too_deep
from flipwatch.core.processes import worker
from flipwatch.core.processes.child import Child
from flipwatch.core.runtime.context import TrialContext
from flipwatch.core.runtime.proxy import open_endpoint
from flipwatch.core.runtime.proxy_endpoint import AgentSettings, ProxyEndpoint
from flipwatch.core.runtime.services import Services

_SECONDS_TO_IMPORT = 120


class Raised(TrialError):
    """The function raised an exception; its process is still usable."""

    def __init__(self, name: str, text: str) -> None:
        super().__init__(ErrorKind.CRASH, f"{name}: {text}")
        self.name, self.text = name, text


@dataclass
class _Worker:
    child: Child
    line: ProxyEndpoint
    cleanup: AsyncExitStack
    parameters: dict[str, bool]  # name → whether it is required


class Pool:
    def __init__(self, services: Services, function: str, python: str | None, settings: AgentSettings):
        self._services = services
        self._command = [python or sys.executable, "-u", worker.__file__, function]
        self._settings = settings
        self._idle: list[_Worker] = []

    async def warm(self, offered: Collection[str]) -> None:
        """Import the function now, so that a mistake in it shows before the first call."""
        if ":" not in self._command[-1]:
            raise ConfigError("function", "expected module:name, such as agent:answer")
        try:
            self._idle = self._idle or [await self._start()]
        except TrialError as error:
            missing = isinstance(error, Raised) and error.name == "ModuleNotFoundError"
            hint = " (to use another environment, set `python` to its interpreter)" if missing else ""
            message = self._services.secrets.clean_text(error.message)
            raise ConfigError(
                "function", f"{self._command[-1]} could not be loaded: {message}{hint}"
            ) from None
        parameters = self._idle[0].parameters
        for name in list(parameters)[1:]:
            if parameters[name] and name not in offered:
                raise ConfigError("function", f"nothing can be passed as {name!r}; {suggest(name, offered)}")
        if not parameters:
            raise ConfigError("function", f"{self._command[-1]} must take the {next(iter(offered))}")

    async def call(self, context: TrialContext, offered: dict[str, Any]) -> Any:
        """Parameters are filled by name from `offered`. A first one of another name gets its first value."""
        chosen = await self._take(context)
        named = {name: offered[name] for name in chosen.parameters if name in offered}
        first = next(iter(chosen.parameters))
        request = {
            "first": named.pop(first) if first in named else next(iter(offered.values())),
            "first_name": first,
            "named": named,
            "environment": context.environment(),
        }
        reusable = False
        try:
            async with chosen.line.serving(context):
                chosen.child.send(msgspec.json.encode(request) + b"\n")
                reply = decode_reply(await chosen.child.line())
                reusable = not reply["busy"]
            return _value(reply)
        finally:
            context.log += chosen.child.take_log()
            if reusable:
                self._idle.append(chosen)
            else:
                await chosen.cleanup.aclose()

    async def close(self) -> None:
        await asyncio.gather(*(each.cleanup.aclose() for each in self._idle))

    async def _take(self, context: TrialContext) -> _Worker:
        while self._idle:
            if (chosen := self._idle.pop()).child.alive:
                return chosen
            await chosen.cleanup.aclose()
        with context.waiting():
            return await self._start()

    async def _start(self) -> _Worker:
        async with AsyncExitStack() as cleanup:
            line = await cleanup.enter_async_context(open_endpoint(self._services, self._settings))
            child = await self._services.children.start(self._command, line.environment)
            cleanup.push_async_callback(child.end)
            try:
                parameters = _value(decode_reply(await asyncio.wait_for(child.line(), _SECONDS_TO_IMPORT)))
            except TimeoutError:
                message = f"importing it took more than {_SECONDS_TO_IMPORT} s"
                raise TrialError(ErrorKind.TIMEOUT, message) from None
            return _Worker(child, line, cleanup.pop_all(), parameters)


def function_in_words(function: str, python: str | None) -> str:
    return f"runs the Python function {function}" + (f" with {python}" if python else "")


def source_files(function: str) -> list[str]:
    module = function.rpartition(":")[0]
    endings = (".py", "/__init__.py", "/__main__.py")
    return [module] if module.endswith(".py") else [module.replace(".", "/") + end for end in endings]


def _value(reply: dict[str, Any]) -> Any:
    if "raised" in reply:
        raise Raised(reply["raised"], reply["message"])
    return reply["value"]


def decode_reply(text: bytes) -> Any:
    """JSON from an agent. NaN is let through, so that it can be named as a score that is not finite."""
    try:
        reply = json.loads(text)
        if not too_deep(reply):
            return reply
    except RecursionError:
        pass
    except ValueError as error:
        raise bad_reply(f"the reply is not valid JSON: {error}") from error
    raise bad_reply("the reply is nested too deeply")


def shared_pool(services: Services, function: str, python: str | None, settings: AgentSettings) -> Pool:
    """Return the pool for this function, which arms and checks with the same settings share."""
    key = repr((function, python, settings))
    return services.resource(key, lambda: Pool(services, function, python, settings))
