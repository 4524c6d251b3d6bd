"""The one place that sends HTTP.

httpx runs on aiohttp's connection pool here, because its own takes time quadratic in the calls in flight.
"""

import asyncio
import ipaddress
import ssl
import urllib.request
from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TypeVar

import aiohttp
import httpx
from httpx_aiohttp import AiohttpTransport

from flipwatch.core.errors import ConfigError
from flipwatch.core.limits import MAX_OUTPUT_BYTES, MIB
from flipwatch.core.model.records import ErrorKind
from flipwatch.core.model.results import SIMULATED
from flipwatch.core.model.trial_error import TrialError, bad_reply
from flipwatch.core.processes.worker import load_function
from flipwatch.core.providers.faults import refusal

T = TypeVar("T")

_CONNECT_SECONDS = 30
_KEEP_ALIVE_SECONDS = 4  # under the 5 after which uvicorn and Node close an idle connection
_parse_url = lru_cache(maxsize=1024)(httpx.URL)


@lru_cache(maxsize=1024)
def is_local(url: str) -> bool:
    if url.startswith(SIMULATED):
        return True
    host = _parse_url(url).host
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def load_simulation(key: str, url: str, folder: Path) -> None:
    if url.startswith(SIMULATED):
        try:
            load_function(url.removeprefix(SIMULATED), str(folder))
        except Exception as error:  # importing the user's module can raise anything
            raise ConfigError(key, f"the simulated server could not be loaded: {error}") from error


class Client:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._transports: dict[str, httpx.AsyncBaseTransport] = {}

    async def send(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: bytes,
        read: Callable[[httpx.Response], Awaitable[T]],
    ) -> T:
        """Hand a successful response to `read`; anything else becomes a TrialError."""
        try:
            transport, address = self._route(url)
            timeouts = {"timeout": {"connect": _CONNECT_SECONDS}}
            request = httpx.Request(method, address, headers=headers, content=body, extensions=timeouts)
            response = await transport.handle_async_request(request)
            try:
                if not response.is_success:
                    raise refusal(response.status_code, response.headers, await read_body(response))
                return await read(response)
            finally:
                await response.aclose()
        except httpx.DecodingError as error:
            raise bad_reply(f"the reply could not be decompressed: {error}") from error
        except (httpx.InvalidURL, httpx.UnsupportedProtocol, ValueError) as error:
            raise TrialError(ErrorKind.REJECTED, f"the request could not be sent: {error}") from error
        except (httpx.TransportError, aiohttp.ClientError, aiohttp.http.HttpProcessingError) as error:
            unsent = isinstance(
                error.__cause__, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError
            )
            message = str(error) or type(error).__name__
            raise TrialError(ErrorKind.CONNECTION, message, retryable=True, harmless=unsent) from error

    async def close(self) -> None:
        await asyncio.gather(*(transport.aclose() for transport in self._transports.values()))

    def _route(self, url: str) -> tuple[httpx.AsyncBaseTransport, httpx.URL]:
        if url.startswith(SIMULATED):
            function, _, path = url.removeprefix(SIMULATED).partition("/")
            if function not in self._transports:
                self._transports[function] = httpx.MockTransport(load_function(function, str(self._folder)))
            return self._transports[function], _parse_url(f"http://simulated/{path}")
        address = _parse_url(url)
        origin = f"{address.scheme}://{address.host}"
        if origin not in self._transports:
            self._transports[origin] = self._connect(address, direct=is_local(url))
        return self._transports[origin], address

    def _connect(self, address: httpx.URL, *, direct: bool) -> AiohttpTransport:
        proxies = {} if direct or urllib.request.proxy_bypass(address.host) else urllib.request.getproxies()
        proxy = proxies.get(address.scheme) or proxies.get("all")
        encrypted = address.scheme == "https" or proxy
        return AiohttpTransport(
            # Loading the certificates takes 20 ms, which plain HTTP need not pay.
            verify=self._certificates if encrypted else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            limits=httpx.Limits(max_connections=None, keepalive_expiry=_KEEP_ALIVE_SECONDS),
            proxy=httpx.Proxy(proxy) if proxy else None,
        )

    @cached_property
    def _certificates(self) -> ssl.SSLContext:
        return httpx.create_ssl_context()


async def read_body(
    response: httpx.Response, on_chunk: Callable[[bytes], Awaitable[None]] | None = None
) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > MAX_OUTPUT_BYTES:
            raise bad_reply(f"the reply is longer than the limit of {MAX_OUTPUT_BYTES // MIB} MiB")
        if on_chunk:
            await on_chunk(chunk)
    return bytes(body)
