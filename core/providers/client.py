"""The one place that sends HTTP.

httpx runs on aiohttp's connection pool here, because its own takes time quadratic in the calls in flight.
"""

import asyncio
import ipaddress
import os
import ssl
import urllib.request
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TypeVar

import aiohttp
import httpx
from httpx_aiohttp import AiohttpTransport

from flipwatch.core.limits import MAX_OUTPUT_BYTES, MIB
from flipwatch.core.model.records import ErrorKind
from flipwatch.core.model.results import SIMULATED
from flipwatch.core.model.trial_error import TrialError, bad_reply
from flipwatch.core.providers.faults import http_error
from flipwatch.core.providers.routing import is_local
from flipwatch.core.providers.simulation import simulated_server
from flipwatch.core.providers.wire import too_long
from flipwatch.core.providers.wire.streams import hide_usage_event, is_stream

T = TypeVar("T")

MAX_STREAM_BYTES = 256 * MIB  # with its framing, which can be a hundred times the text
_CONNECT_SECONDS = 30
_KEEP_ALIVE_SECONDS = 4  # under the 5 after which uvicorn and Node close an idle connection
_FIX_CERTIFICATE = "The server's certificate is not trusted. Name its authority's file in SSL_CERT_FILE"


class Client:
    """Sends requests, over one pool of connections for each server."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._transports: dict[str, httpx.AsyncBaseTransport] = {}
        self._route = lru_cache(maxsize=1024)(self._find_route)

    async def send(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: bytes,
        read: Callable[[httpx.Response], Awaitable[T]],
    ) -> T:
        """Pass a successful response to `read`; anything else becomes a TrialError."""
        try:
            transport, address = self._route(url)
            timeouts = {"timeout": {"connect": _CONNECT_SECONDS}}
            request = httpx.Request(method, address, headers=headers, content=body, extensions=timeouts)
            response = await transport.handle_async_request(request)
            try:
                if not response.is_success:
                    raise http_error(response.status_code, response.headers, await read_body(response))
                return await read(response)
            finally:
                await response.aclose()
        except httpx.DecodingError as error:
            raise bad_reply(f"the reply could not be decompressed: {error}") from error
        except (httpx.InvalidURL, httpx.UnsupportedProtocol, ValueError) as error:
            raise TrialError(ErrorKind.REJECTED, f"the request could not be sent: {error}") from error
        except (httpx.TransportError, aiohttp.ClientError, aiohttp.http.HttpProcessingError) as error:
            if isinstance(error.__cause__, aiohttp.ClientConnectorCertificateError):
                raise TrialError(ErrorKind.CONNECTION, str(error), remedy=_FIX_CERTIFICATE) from error
            unsent = isinstance(
                error.__cause__, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError
            )
            message = str(error) or type(error).__name__
            raise TrialError(ErrorKind.CONNECTION, message, retryable=True, harmless=unsent) from error

    async def close(self) -> None:
        await asyncio.gather(*(transport.aclose() for transport in self._transports.values()))

    def _find_route(self, url: str) -> tuple[httpx.AsyncBaseTransport, httpx.URL]:
        if url.startswith(SIMULATED):
            function, _, path = url.removeprefix(SIMULATED).partition("/")
            if function not in self._transports:
                self._transports[function] = httpx.MockTransport(simulated_server(function, self._folder))
            return self._transports[function], httpx.URL(f"http://simulated/{path}")
        address = httpx.URL(url)
        origin = f"{address.scheme}://{address.host}:{address.port}"
        if origin not in self._transports:
            self._transports[origin] = self._connect(address, direct=is_local(url))
        return self._transports[origin], address

    def _connect(self, address: httpx.URL, *, direct: bool) -> AiohttpTransport:
        proxy = None if direct else proxy_for(address)
        encrypted = address.scheme == "https" or proxy
        return AiohttpTransport(
            # Loading the certificates takes 20 ms, which plain HTTP need not pay.
            verify=self._certificates if encrypted else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            limits=httpx.Limits(max_connections=None, keepalive_expiry=_KEEP_ALIVE_SECONDS),
            proxy=proxy,
        )

    @cached_property
    def _certificates(self) -> ssl.SSLContext:
        try:
            return httpx.create_ssl_context()
        except OSError as error:
            name = "SSL_CERT_FILE" if os.environ.get("SSL_CERT_FILE") else "SSL_CERT_DIR"
            problem = f"{name} names {os.environ.get(name)}, from which no certificates can be read"
            raise _unusable_setting(f"{problem} ({error.strerror})") from error


def proxy_for(address: httpx.URL) -> httpx.Proxy | None:
    """Return the proxy that HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and NO_PROXY choose for an address."""
    proxies = urllib.request.getproxies()
    scheme = address.scheme if address.scheme in proxies else "all"
    port = address.port or (443 if address.scheme == "https" else 80)
    if scheme not in proxies or urllib.request.proxy_bypass(f"{address.host}:{port}"):
        return None
    for network in proxies.get("no", "").split(","):  # urllib knows no address ranges
        with suppress(ValueError):
            if ipaddress.ip_address(address.host) in ipaddress.ip_network(network.strip(), strict=False):
                return None
    url = proxies[scheme] if "://" in proxies[scheme] else f"http://{proxies[scheme]}"
    if url.startswith(("http://", "https://")):
        with suppress(httpx.InvalidURL):
            return httpx.Proxy(url)
    raise _unusable_setting(
        f"{scheme.upper()}_PROXY is not the address of an HTTP proxy, the only kind supported"
    )


def _unusable_setting(problem: str) -> TrialError:
    return TrialError(ErrorKind.CONNECTION, problem, remedy=f"{problem}. Correct or unset it")


async def read_body(
    response: httpx.Response,
    on_chunk: Callable[[bytes], Awaitable[None]] | None = None,
    *,
    hide_usage: bool = False,
) -> bytes:
    """Return the body, passing it to `on_chunk` as it arrives.

    `hide_usage` is for a stream whose usage was turned on by `ask_for_usage`, and not by its reader.
    """
    limit = MAX_OUTPUT_BYTES
    body = bytearray()
    passed = 0

    async def pass_on(end: int) -> None:
        nonlocal passed
        piece = bytes(body[passed:end])
        if hide_usage:
            body[passed:end] = piece = hide_usage_event(piece)
        passed += len(piece)
        if on_chunk and piece:
            await on_chunk(piece)

    # httpx's decoding layers cost a tenth of a short call, and most bodies need no decoding.
    stream, encoded = response.stream, "content-encoding" in response.headers
    async for chunk in (
        stream if isinstance(stream, httpx.AsyncByteStream) and not encoded else response.aiter_bytes()
    ):
        body += chunk
        if len(body) > limit:
            limit = MAX_STREAM_BYTES if is_stream(response.headers.get("content-type", "")) else limit
            if len(body) > limit:
                raise too_long(limit)
        if hide_usage:  # only whole lines can be told apart
            await pass_on(max(passed, body.rfind(b"\n", len(body) - len(chunk)) + 1))
        elif on_chunk:
            await on_chunk(chunk)
    if hide_usage:
        await pass_on(len(body))
    return bytes(body)
