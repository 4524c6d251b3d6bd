"""A request in the form in which it is recorded and matched."""

import re
from collections.abc import Mapping
from functools import lru_cache
from hashlib import blake2b

from msgspec import Struct

from flipwatch.core.providers.wire import ModelRequest
from flipwatch.core.secrets import REDACTED, Secrets

_KEY_IN_QUERY = re.compile(r"(?<=[?&])(key|api[-_]?key|access_token)=[^&]*", re.I)
# Keys, and headers that describe the client or label one request. Any other could steer a gateway.
_NOT_ROUTING = re.compile(
    r"authorization|(x-|x-goog-)?api-key|cookie|user-agent|accept|content-type|x-stainless-.*"
    r"|x-goog-api-client|x-server-timeout|trace(parent|state)|baggage|.*-(trace|request-id|trace-id)"
    r"|(x-)?idempotency-key"
)


class SentRequest(Struct):
    """One request, from an agent or from Flipwatch itself."""

    parsed: ModelRequest
    path: str  # without keys
    body: bytes
    exact: str  # as in `Fixture`
    route: dict[str, str]
    role: str
    check: bool
    service: bool  # to the user's own service, whose responses are never shared
    numbered: bool  # it is one of the arm's calls, which are numbered from 1


def sent_request(
    parsed: ModelRequest,
    body: bytes,
    upstream: str,
    headers: Mapping[str, str],
    secrets: Secrets,
    *,
    role: str = "",
    check: bool = False,
    service: bool = False,
) -> SentRequest:
    path = parsed.path
    if "?" in path:
        secrets.add_from_url(path)
        path = _KEY_IN_QUERY.sub(rf"\1={REDACTED}", path)
    if "?" in path or service:
        path = secrets.clean_text(path)
    digest = blake2b(path.encode() + b" ", digest_size=8)
    digest.update(body)
    route = {"upstream": _short_digest(upstream)}
    for name, value in headers.items():
        if _is_routing(name):
            route[name.lower()] = _short_digest(value)
    numbered = not check and (service or parsed.may_act)
    return SentRequest(parsed, path, body, digest.hexdigest(), route, role, check, service, numbered)


@lru_cache(maxsize=256)
def _is_routing(header: str) -> bool:
    return not _NOT_ROUTING.fullmatch(header.lower())


@lru_cache(maxsize=256)
def _short_digest(text: str) -> str:
    """A header or an address may hold a key, so it is not stored."""
    return blake2b(text.encode(errors="replace"), digest_size=5).hexdigest()
