"""Which variables send an agent's calls to the recorder, and which upstream each call is for."""

import os

from msgspec import Struct


class Upstreams(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """For an agent that uses both SDKs."""

    openai: str = "https://api.openai.com/v1"
    anthropic: str = "https://api.anthropic.com"


def redirection(url: str) -> dict[str, str]:
    bypassed = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or "localhost"
    no_proxy = bypassed if bypassed == "*" else f"{bypassed},127.0.0.1"
    return {
        "OPENAI_BASE_URL": f"{url}/v1",
        "OPENAI_API_BASE": f"{url}/v1",  # LangChain and LiteLLM
        "ANTHROPIC_BASE_URL": url,
        "NO_PROXY": no_proxy,
        "no_proxy": no_proxy,
    }


def choose_upstream(upstream: str | Upstreams, *, anthropic: bool) -> str:
    """One vendor's key is never sent to the other, even if the suite names only the other's address."""
    vendors = upstream if isinstance(upstream, Upstreams) else Upstreams()
    own, other = (vendors.anthropic, vendors.openai) if anthropic else (vendors.openai, vendors.anthropic)
    if isinstance(upstream, Upstreams) or upstream.startswith(other.removesuffix("/v1")):
        return own.rstrip("/")
    return upstream.rstrip("/")
