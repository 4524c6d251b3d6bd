"""The loopback server that agents call in place of their model's. Each caller has an unguessable path."""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from flipwatch.core.limits import MAX_CONCURRENCY, MAX_REQUEST_BYTES, MIB
from flipwatch.core.runtime.player import play
from flipwatch.core.runtime.proxied_request import ProxiedRequest, error_response
from flipwatch.core.runtime.proxy_endpoint import ProxyEndpoint
from flipwatch.core.runtime.recorder import Relay


class ProxyServer:
    def __init__(self) -> None:
        self._lines: dict[str, ProxyEndpoint] = {}
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=MAX_CONCURRENCY)
        self._runner = web.ServerRunner(web.Server(self._handle, access_log=None), shutdown_timeout=0.1)
        self._started = asyncio.create_task(self._start())

    async def _start(self) -> None:
        await self._runner.setup()
        await web.SockSite(self._runner, self._socket, backlog=MAX_CONCURRENCY).start()

    @asynccontextmanager
    async def connect(self, line: ProxyEndpoint) -> AsyncIterator[str]:
        await asyncio.shield(self._started)
        token = secrets.token_hex(16)
        self._lines[token] = line
        try:
            yield f"http://127.0.0.1:{self._socket.getsockname()[1]}/{token}"
        finally:
            del self._lines[token]

    async def close(self) -> None:
        await self._started
        await self._runner.cleanup()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        token, slash, rest = request.raw_path.removeprefix("/").partition("/")
        line = self._lines.get(token)
        if line and line.route and request.transport:
            line = line.route(*request.transport.get_extra_info("peername")[:2])
        if not line or not (context := line.context):
            return error_response(403, "Flipwatch passes on model calls during a trial only, not on import.")
        task = asyncio.current_task()
        assert task
        line.open_requests.add(task)
        task.add_done_callback(line.open_requests.discard)
        try:
            body = await request.clone(client_max_size=MAX_REQUEST_BYTES).read()
        except web.HTTPRequestEntityTooLarge:
            return error_response(413, f"Flipwatch records requests of up to {MAX_REQUEST_BYTES // MIB} MiB.")
        except ConnectionError:
            context.fixtures.abandoned += 1
            return error_response(400, "The request was cut short.")
        asked = ProxiedRequest(request, slash + rest, body)
        if context.fixtures.replaying:
            return await play(context, asked, watched=line.watched)
        return await Relay(context, line.settings, asked).respond()
