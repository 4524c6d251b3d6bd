"""The loopback server that agents call in place of their model's. Each caller has an unguessable path."""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from flipwatch.core.limits import MAX_CONCURRENCY, MAX_REQUEST_BYTES, MIB
from flipwatch.core.runtime.proxy_endpoint import ProxyEndpoint
from flipwatch.core.runtime.recorder import error_response, respond


class ProxyServer:
    """Hands each request to the trial that its endpoint is serving."""

    def __init__(self) -> None:
        self._endpoints: dict[str, ProxyEndpoint] = {}
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=MAX_CONCURRENCY)
        self._runner = web.ServerRunner(web.Server(self._handle, access_log=None), shutdown_timeout=0.1)
        self._started = asyncio.create_task(self._start())

    async def _start(self) -> None:
        await self._runner.setup()
        await web.SockSite(self._runner, self._socket, backlog=MAX_CONCURRENCY).start()

    @asynccontextmanager
    async def connect(self, endpoint: ProxyEndpoint) -> AsyncIterator[str]:
        await asyncio.shield(self._started)
        token = secrets.token_hex(16)
        self._endpoints[token] = endpoint
        try:
            yield f"http://127.0.0.1:{self._socket.getsockname()[1]}/{token}"
        finally:
            del self._endpoints[token]

    async def close(self) -> None:
        await self._started
        await self._runner.cleanup()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        token, slash, rest = request.raw_path.removeprefix("/").partition("/")
        endpoint = self._endpoints.get(token)
        if endpoint and endpoint.route and request.transport:
            endpoint = endpoint.route(*request.transport.get_extra_info("peername")[:2])
        if not endpoint or not (context := endpoint.context):
            return error_response(403, "Flipwatch passes on model calls during a trial only, not on import.")
        task = asyncio.current_task()
        assert task
        endpoint.open_requests.add(task)
        task.add_done_callback(endpoint.open_requests.discard)
        try:
            body = await request.clone(client_max_size=MAX_REQUEST_BYTES).read()
        except web.HTTPRequestEntityTooLarge:
            return error_response(413, f"Flipwatch records requests of up to {MAX_REQUEST_BYTES // MIB} MiB.")
        except ConnectionError:
            context.fixtures.abandoned += 1
            return error_response(400, "The request was cut short.")
        return await respond(context, endpoint.settings, request, slash + rest, body)
