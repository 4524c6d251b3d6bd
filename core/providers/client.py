"""The one place that sends HTTP.

It uses aiohttp, because httpx's pool takes time quadratic in the calls in flight. A simulated server is a
function on httpx's requests and responses.
"""

import ipaddress
import os
import ssl
import urllib.request
from collections.abc import AsyncIterable, Awaitable, Callable, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TypeVar

import aiohttp
import httpx
from aiohttp.http_exceptions import ContentEncodingError
from msgspec import Struct
from yarl import URL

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
_TIMEOUT = aiohttp.ClientTimeout(connect=30, sock_connect=30)  # the trial's own deadline covers the rest
_KEEP_ALIVE_SECONDS = 4  # under the 5 after which uvicorn and Node close an idle connection
_FIX_CERTIFICATE = "The server's certificate is not trusted. Name its authority's file in SSL_CERT_FILE"


class Response(Struct):
    """A server's response, whose body is still to be read with `read_body`."""

    status_code: int
    headers: Mapping[str, str]  # looked up in any case
    chunks: AsyncIterable[bytes]  # decompressed


class Client:
    """Sends requests over one pool of connections."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._session: aiohttp.ClientSession | None = None
        self._simulated: dict[str, httpx.MockTransport] = {}
        self._route = lru_cache(maxsize=1024)(self._find_route)

    async def send(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: bytes,
        read: Callable[[Response], Awaitable[T]],
    ) -> T:
        """Pass a successful response to `read`; anything else becomes a TrialError."""
        try:
            if url.startswith(SIMULATED):
                return await _read_success(await self._simulate(method, url, headers, body), read)
            address, proxy, certificates = self._route(url)
            async with self._open_session().request(
                method,
                address,
                headers=headers,
                data=body or None,
                allow_redirects=False,
                proxy=proxy,
                ssl=certificates,
            ) as response:
                return await _read_success(
                    Response(response.status, response.headers, response.content.iter_any()), read
                )
        except aiohttp.ClientConnectorCertificateError as error:
            raise TrialError(ErrorKind.CONNECTION, str(error), remedy=_FIX_CERTIFICATE) from error
        except (httpx.InvalidURL, aiohttp.NonHttpUrlClientError, ValueError) as error:
            raise TrialError(ErrorKind.REJECTED, f"the request could not be sent: {error}") from error
        except (httpx.RequestError, aiohttp.ClientError, aiohttp.http.HttpProcessingError) as error:
            if isinstance(error, httpx.DecodingError) or isinstance(error.__cause__, ContentEncodingError):
                raise bad_reply(f"the reply could not be decompressed: {error}") from error
            unsent = isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
            message = str(error) or type(error).__name__
            if isinstance(
                error, aiohttp.ClientResponseError
            ):  # its text has the proxy's URL, password and all
                message = f"{error.status} {error.message}"
            raise TrialError(ErrorKind.CONNECTION, message, retryable=True, harmless=unsent) from error

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    def _open_session(self) -> aiohttp.ClientSession:
        if self._session is None:
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS),
                cookie_jar=aiohttp.DummyCookieJar(),
                skip_auto_headers=("User-Agent", "Accept", "Accept-Encoding", "Content-Type"),
                timeout=_TIMEOUT,
            )
        return self._session

    async def _simulate(self, method: str, url: str, headers: Mapping[str, str], body: bytes) -> Response:
        function, _, path = url.removeprefix(SIMULATED).partition("/")
        if function not in self._simulated:
            self._simulated[function] = httpx.MockTransport(simulated_server(function, self._folder))
        request = httpx.Request(method, f"http://simulated/{path}", headers=headers, content=body)
        response = await self._simulated[function].handle_async_request(request)
        return Response(response.status_code, response.headers, response.aiter_bytes())

    def _find_route(self, url: str) -> tuple[URL, str | None, ssl.SSLContext | bool]:
        address = httpx.URL(url)  # unlike yarl, it leaves escapes as they are
        proxy = None if is_local(url) else proxy_for(address)
        # Loading the certificates takes 20 ms, which plain HTTP need not pay.
        certificates = self._certificates if address.scheme == "https" or proxy else True
        return URL(str(address), encoded=True), proxy, certificates

    @cached_property
    def _certificates(self) -> ssl.SSLContext:
        try:
            return httpx.create_ssl_context()
        except OSError as error:
            name = "SSL_CERT_FILE" if os.environ.get("SSL_CERT_FILE") else "SSL_CERT_DIR"
            problem = f"{name} names {os.environ.get(name)}, from which no certificates can be read"
            raise _unusable_setting(f"{problem} ({error.strerror})") from error


async def _read_success(response: Response, read: Callable[[Response], Awaitable[T]]) -> T:
    if not 200 <= response.status_code < 300:
        raise http_error(response.status_code, response.headers, await read_body(response))
    return await read(response)


def proxy_for(address: httpx.URL) -> str | None:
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
            return str(httpx.URL(url))
    raise _unusable_setting(
        f"{scheme.upper()}_PROXY is not the address of an HTTP proxy, the only kind supported"
    )


def _unusable_setting(problem: str) -> TrialError:
    return TrialError(ErrorKind.CONNECTION, problem, remedy=f"{problem}. Correct or unset it")


async def read_body(
    response: Response,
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

    async for chunk in response.chunks:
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
