"""Which variables send an agent's calls to the recorder, and which server each call then goes to."""

import ipaddress
import os
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from urllib.parse import parse_qsl, urlsplit

from msgspec import Struct, structs

from flipwatch.core.model.records import ErrorKind
from flipwatch.core.model.results import SIMULATED
from flipwatch.core.model.trial_error import TrialError

_PLACEHOLDER_KEY = "replay"
_STAND_IN = "/upstream"  # ends the address in `base_url_env`, whose calls go to a named upstream or nowhere
_VERSION = re.compile(r"/v\d\w*(?=/|$)")
_OLLAMA_PORT = 11434


class Upstreams(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A server for each vendor's client. One that is left out goes where it would without Flipwatch."""

    openai: str | None = None
    anthropic: str | None = None
    azure: str | None = None
    gemini: str | None = None
    ollama: str | None = None


class Route(Struct):
    """Where one request goes."""

    base: str  # the upstream, which has the rate limit and the prices
    url: str


class _Sdk(Struct):
    """A vendor's client library."""

    vendor: str  # as genai-prices names it
    url: str  # where it goes by default
    url_variables: tuple[str, ...]  # its own, then those of LangChain and LiteLLM
    key_variables: tuple[str, ...]  # it will not start without the first
    key_prefixes: tuple[str, ...] = ()  # those that no other vendor's keys have


_SDKS = {
    "openai": _Sdk(
        "openai",
        "https://api.openai.com/v1",
        ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
        ("OPENAI_API_KEY",),
        ("sk-proj-", "sk-svcacct-", "sk-admin-"),
    ),
    "anthropic": _Sdk(
        "anthropic",
        "https://api.anthropic.com",
        ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"),
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        ("sk-ant-",),
    ),
    "azure": _Sdk(
        "azure",
        "",
        ("AZURE_OPENAI_ENDPOINT", "AZURE_API_BASE"),
        ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN", "AZURE_API_KEY"),
    ),
    "gemini": _Sdk(
        "google",
        "https://generativelanguage.googleapis.com",
        ("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_BASE"),
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        ("AIza", "ya29."),
    ),
    "ollama": _Sdk("ollama", f"http://127.0.0.1:{_OLLAMA_PORT}", ("OLLAMA_HOST", "OLLAMA_API_BASE"), ()),
}


def upstream_urls(upstream: str | Upstreams) -> list[str]:
    """Return every address that an arm's `upstream` names."""
    return [upstream] if isinstance(upstream, str) else [url for url in structs.astuple(upstream) if url]


@lru_cache(maxsize=1024)
def is_local(url: str) -> bool:
    if url.startswith(SIMULATED):
        return True
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback or ipaddress.ip_address(host).is_unspecified
    except ValueError:
        return host == "localhost"


@lru_cache(maxsize=1024)
def vendor_of(url: str) -> str:
    """Return genai-prices' name for the vendor at an address, or "" for a server that it does not list."""
    if is_local(url):
        return ""
    from genai_prices.data_snapshot import get_snapshot  # slow to import

    try:
        return get_snapshot().find_provider(None, None, url).id
    except LookupError:
        return ""


@lru_cache(maxsize=1024)
def join_url(base: str, path: str) -> str:
    """Add a path to a base URL. Either may have a query, and the path may repeat the end of the base."""
    base, _, base_query = base.partition("?")
    path, _, query = path.partition("?")
    base = base.rstrip("/")
    segments = base.split("/")[1 if base.startswith(SIMULATED) else 3 :]
    endings = ("/" + "/".join(segments[start:]) for start in range(len(segments)))
    repeated = next((ending for ending in endings if f"{path}/".startswith(f"{ending}/")), "")
    given = {pair.partition("=")[0] for pair in query.split("&")}
    pairs = [pair for pair in base_query.split("&") if pair.partition("=")[0] not in given]
    query = "&".join(filter(None, [*pairs, query]))
    return base + path.removeprefix(repeated) + (f"?{query}" if query else "")


def agent_environment(
    url: str,
    upstream: str | Upstreams | None,
    env: Mapping[str, str],
    base_url_env: Iterable[str],
    *,
    offline: bool,
) -> dict[str, str]:
    """Return an arm's `env` with the variables that send its calls to the recorder at `url`.

    An `offline` process gets placeholder keys: a client needs one, and a real one could pay for a call.
    """
    own = {**os.environ, **env}
    azure = _SDKS["azure"]
    uses_azure = any(own.get(name) for name in (*azure.url_variables, *azure.key_variables)) or any(
        vendor_of(each) == "azure" or each == getattr(upstream, "azure", None)
        for each in upstream_urls(upstream or Upstreams())
    )
    # Azure's variable changes what other clients do, so it is set only where the upstream could be Azure.
    maybe_azure = isinstance(upstream, str) and not (vendor_of(upstream) or _is_versioned(upstream))
    sdks = {name: sdk for name, sdk in _SDKS.items() if sdk is not azure or uses_azure or maybe_azure}
    variables = dict(env)
    for name, sdk in sdks.items():
        variables |= dict.fromkeys(sdk.url_variables, f"{url}/v1" if name == "openai" else url)
    variables["GEMINI_API_BASE"] += "/v1beta"
    if "azure" in sdks:
        # Without the first, `openai.chat` refuses to choose. With the second, LangChain's Azure client fails.
        only_azure = uses_azure and not own.get("OPENAI_API_KEY")
        variables["OPENAI_API_TYPE"] = own.get("OPENAI_API_TYPE") or ("azure" if only_azure else "openai")
        if "OPENAI_API_BASE" not in own:
            variables["OPENAI_API_BASE"] = ""  # not left unset, or a .env file could set it
    variables |= dict.fromkeys(base_url_env, url + _STAND_IN)
    if offline:
        needed = [name for sdk in sdks.values() for name in sdk.key_variables[:1]]
        present = [name for sdk in _SDKS.values() for name in sdk.key_variables if name in own]
        variables |= dict.fromkeys([*needed, *present], _PLACEHOLDER_KEY)
    sources = (source.get(name) for source in (env, os.environ) for name in ("no_proxy", "NO_PROXY"))
    bypassed = next(filter(None, sources), "localhost")
    return variables | dict.fromkeys(
        ("NO_PROXY", "no_proxy"), "*" if bypassed == "*" else f"{bypassed},127.0.0.1"
    )


def route(upstream: str | Upstreams, path: str, headers: Mapping[str, str], env: Mapping[str, str]) -> Route:
    """Choose a request's server. Raise a TrialError rather than send one vendor's key to another."""
    headers = {name.lower(): value for name, value in headers.items()}
    stands_in = path.startswith(f"{_STAND_IN}/")
    path = path.removeprefix(_STAND_IN) if stands_in else path
    sdk, key_vendor = _sdk_of(path, headers), _key_vendor(path, headers)
    if isinstance(upstream, Upstreams):
        base = getattr(upstream, sdk) or ("" if stands_in else _default_url(sdk, env))
    elif stands_in or _serves(upstream, sdk, key_vendor):
        base = upstream
    elif sdk in ("openai", "anthropic") and vendor_of(upstream) in ("azure", "google") and not key_vendor:
        base = ""  # the key could be either vendor's
    else:
        base = _default_url(sdk, env)
    if not base:
        raise _refusal(f"The arm has no `upstream` for the agent's {sdk} client", sdk)
    if key_vendor and vendor_of(base) not in ("", key_vendor):
        raise _refusal(f"The agent's key is for {key_vendor}, so it was not sent to {vendor_of(base)}", sdk)
    return Route(base.rstrip("/"), _url(base, sdk, path))


def _refusal(cause: str, sdk: str) -> TrialError:
    remedy = f'{cause}. Correct the key, or name its server with upstream = {{ {sdk} = "…" }}'
    return TrialError(ErrorKind.REJECTED, remedy, 400, remedy=remedy)


def _sdk_of(path: str, headers: Mapping[str, str]) -> str:
    if "anthropic-version" in headers or path.startswith("/v1/messages"):
        return "anthropic"
    if "x-goog-api-key" in headers or re.match(
        r"(/upload)?/v1(beta1?|alpha)/|/v1/(projects|publishers)/|/v1/models/[^/?]+:\w+Content", path
    ):
        return "gemini"
    if path.startswith("/openai/") and ("api-key" in headers or "api-version=" in path):
        return "azure"
    return "ollama" if re.match(r"/api/(?!v\d)", path) else "openai"


def _key_vendor(path: str, headers: Mapping[str, str]) -> str:
    """Return the vendor that issued the request's key, where the key shows it."""
    keys = [headers.get(name, "") for name in ("authorization", "x-api-key", "x-goog-api-key", "api-key")]
    keys += [value for name, value in parse_qsl(path.partition("?")[2]) if name == "key"]
    bare = [key.rpartition(" ")[2] for key in keys if key]
    return next(
        (sdk.vendor for sdk in _SDKS.values() for key in bare if key.startswith(sdk.key_prefixes)), ""
    )


def _serves(upstream: str, sdk: str, key_vendor: str) -> bool:
    """Return whether an arm's only upstream is meant for this client, or for another that the agent uses."""
    vendor = vendor_of(upstream)
    if is_local(upstream) or vendor == _SDKS[sdk].vendor:
        return True
    if sdk not in ("openai", "anthropic"):  # only a gateway speaks these formats for their vendors
        return not (vendor or _is_versioned(upstream))
    if vendor not in ("openai", "anthropic", "azure", "google"):
        return True
    # These vendors take each other's clients at a path of their own, or with a key of their own.
    return f"/{sdk}" in urlsplit(upstream).path or (sdk == "openai" and key_vendor == vendor)


def _default_url(sdk: str, env: Mapping[str, str]) -> str:
    """Return where the client would go without Flipwatch."""
    values = (source.get(name) for source in (env, os.environ) for name in _SDKS[sdk].url_variables)
    url = next(filter(None, values), _SDKS[sdk].url)
    if sdk == "ollama" and "://" not in url:
        host, slash, path = url.partition("/")
        url = f"http://{host}{'' if re.search(r':[0-9]+$', host) else f':{_OLLAMA_PORT}'}{slash}{path}"
    return url


def _is_versioned(url: str) -> bool:
    return bool(_VERSION.search(urlsplit(url).path))


def _url(base: str, sdk: str, path: str) -> str:
    address, mark, query = base.partition("?")
    address = address.rstrip("/")
    if sdk == "openai":
        # The recorder's own address ends in /v1. A base URL with a path has whatever its server needs.
        if urlsplit(address).path and not address.startswith(SIMULATED) and path.startswith("/v1/"):
            path = path.removeprefix("/v1")
    elif sdk == "anthropic":
        path = path if path.startswith("/v1/") else f"/v1{path}"  # Vercel's client expects it in the base URL
    elif _VERSION.match(path) or sdk != "gemini":  # the client adds its whole path, version and all
        address = re.sub(r"/v\d\w*(/openai)?$", "", address)
    return join_url(address + mark + query, path)
