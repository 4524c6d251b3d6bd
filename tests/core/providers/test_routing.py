"""Where requests would go. Nothing is sent here."""

import os

import httpx
import pytest

from flipwatch.core.model.trial_error import TrialError
from flipwatch.core.providers.client import proxy_for
from flipwatch.core.providers.routing import Upstreams, agent_environment, join_url, route

OPENAI, ANTHROPIC = "https://api.openai.com/v1", "https://api.anthropic.com"
GOOGLE, AZURE = "https://generativelanguage.googleapis.com", "https://mine.openai.azure.com"
GROQ, LOCAL, RECORDER = "https://api.groq.com/openai/v1", "http://127.0.0.1:8000", "http://127.0.0.1:1/t"
REQUESTS = {
    "openai": ("/v1/chat/completions", {"Authorization": "Bearer sk-proj-made-up"}),
    "anthropic": ("/v1/messages", {"anthropic-version": "1", "X-Api-Key": "sk-ant-made-up"}),
    "azure": ("/openai/deployments/d/chat/completions?api-version=1", {"api-key": "made-up"}),
    "gemini": ("/v1beta/models/m:generateContent", {"x-goog-api-key": "AIza-made-up"}),
    "ollama": ("/api/chat", {"authorization": "Bearer made-up"}),
}
HOMES = {
    "openai": OPENAI,
    "anthropic": ANTHROPIC,
    "azure": AZURE,
    "gemini": GOOGLE,
    "ollama": "http://127.0.0.1:11434",
}


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith(("AZURE_", "GOOGLE_", "GEMINI_", "OLLAMA_")):
            monkeypatch.delenv(name)


@pytest.mark.parametrize("upstream", [OPENAI, ANTHROPIC, AZURE, GOOGLE, GROQ, Upstreams()])
@pytest.mark.parametrize("client", REQUESTS)
def test_one_vendors_key_never_goes_to_another(client, upstream):
    env = {"AZURE_OPENAI_ENDPOINT": AZURE}
    if upstream == GROQ and client in ("openai", "anthropic"):
        with pytest.raises(TrialError, match="was not sent to groq"):
            route(upstream, *REQUESTS[client], env)
    else:
        assert route(upstream, *REQUESTS[client], env).base == HOMES[client]


def test_a_key_whose_look_tells_nothing_is_guarded_by_its_client():
    assert route(OPENAI, "/v1/messages", {"x-api-key": "k"}, {}).base == ANTHROPIC
    assert route(ANTHROPIC, "/v1/chat/completions", {"authorization": "Bearer k"}, {}).base == OPENAI
    assert route("https://unlisted.example/v1", *REQUESTS["gemini"], {}).base == GOOGLE
    with pytest.raises(TrialError, match="no `upstream`"):
        route(OPENAI, *REQUESTS["azure"], {})


def test_a_key_that_could_be_either_vendors_goes_to_neither():
    with pytest.raises(TrialError, match="no `upstream`"):
        route(AZURE, "/v1/chat/completions", {"authorization": "Bearer k"}, {})


def test_a_variable_in_base_url_env_reaches_only_a_named_upstream():
    vertex, path = "https://aiplatform.googleapis.com", "/v1/projects/p/models/m:generateContent"
    for address in (vertex, ANTHROPIC, AZURE):
        assert route(address, "/upstream/v1/other", {"authorization": "Bearer k"}, {}).base == address
    assert route(vertex, f"/upstream{path}", {"authorization": "Bearer ya29.x"}, {}).url == vertex + path
    with pytest.raises(TrialError, match="no `upstream`"):
        route(Upstreams(anthropic=ANTHROPIC), "/upstream/v1/chat/completions", {}, {})


def test_a_client_that_the_table_leaves_out_goes_where_it_would_have_gone():
    table = Upstreams(anthropic=ANTHROPIC)
    assert route(table, "/v1/chat/completions", {}, {"OPENAI_BASE_URL": GROQ}).base == GROQ
    assert route(table, "/api/chat", {}, {"OLLAMA_HOST": "box"}).url == "http://box:11434/api/chat"


@pytest.mark.parametrize(
    ("upstream", "path", "headers", "url"),
    [
        (LOCAL, "/v1/chat/completions", {}, f"{LOCAL}/v1/chat/completions"),
        (f"{LOCAL}/v1/", "/v1/chat/completions", {}, f"{LOCAL}/v1/chat/completions"),
        (f"{LOCAL}/v1", "/chat/completions", {}, f"{LOCAL}/v1/chat/completions"),
        (f"{LOCAL}/v1?tenant=a", "/v1/models?limit=2", {}, f"{LOCAL}/v1/models?tenant=a&limit=2"),
        (f"{LOCAL}/v1", "/api/chat", {}, f"{LOCAL}/api/chat"),
        (f"{LOCAL}/v1", *REQUESTS["gemini"], LOCAL + REQUESTS["gemini"][0]),
        (f"{AZURE}/openai/v1", *REQUESTS["azure"], AZURE + REQUESTS["azure"][0]),
        (f"{AZURE}/openai/v1", "/v1/responses", {}, f"{AZURE}/openai/v1/responses"),
        (f"{GOOGLE}/v1beta/openai", "/v1/chat/completions", {}, f"{GOOGLE}/v1beta/openai/chat/completions"),
        (GROQ, "/openai/v1/chat/completions", {}, f"{GROQ}/chat/completions"),
        (ANTHROPIC, "/messages", {"anthropic-version": "1"}, f"{ANTHROPIC}/v1/messages"),
        (f"{ANTHROPIC}/v1", "/v1/messages", {}, f"{ANTHROPIC}/v1/messages"),
        (
            f"{ANTHROPIC}/v1",
            "/v1/chat/completions",
            {"authorization": "Bearer sk-ant-x"},
            f"{ANTHROPIC}/v1/chat/completions",
        ),
        ("simulated:model:reply", "/v1/chat/completions", {}, "simulated:model:reply/v1/chat/completions"),
    ],
)
def test_the_url_that_a_request_goes_to(upstream, path, headers, url):
    assert route(upstream, path, headers, {}).url == url


def test_a_requests_query_wins_over_the_bases():
    assert join_url(f"{LOCAL}/x?v=1&w=2", "/y?v=3") == f"{LOCAL}/x/y?w=2&v=3"


def test_an_agents_environment(monkeypatch):
    monkeypatch.setenv("no_proxy", "shell.example")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "real")
    own = {"NO_PROXY": "db.example", "GOOGLE_API_KEY": "real"}
    live = agent_environment(RECORDER, OPENAI, own, ["MODEL_URL"], offline=False)
    assert live["no_proxy"] == live["NO_PROXY"] == "db.example,127.0.0.1"
    assert (live["MODEL_URL"], live["OPENAI_BASE_URL"]) == (f"{RECORDER}/upstream", f"{RECORDER}/v1")
    assert "AZURE_OPENAI_ENDPOINT" not in live and live["GOOGLE_API_KEY"] == "real"
    control = agent_environment(RECORDER, AZURE, own, [], offline=True)
    keys = (
        "OPENAI_API_KEY",
        "AZURE_OPENAI_API_KEY",
        "GOOGLE_API_KEY",
        "GEMINI_API_KEY",
        "ANTHROPIC_AUTH_TOKEN",
    )
    assert {control[name] for name in keys} == {"replay"} and control["AZURE_OPENAI_ENDPOINT"] == RECORDER


@pytest.mark.parametrize(
    ("no_proxy", "url", "proxied"),
    [
        ("", "http://model.example:8000", True),
        ("model.example:8000", "http://model.example:8000", False),
        ("model.example:8000", "http://model.example:9000", True),
        ("a, .example", "http://model.example", False),
        ("192.0.2.0/24", "http://192.0.2.7", False),
        ("", "https://model.example", False),
    ],
)
def test_which_addresses_use_the_proxy(monkeypatch, no_proxy, url, proxied):
    monkeypatch.setenv("HTTP_PROXY", "127.0.0.1:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert proxy_for(httpx.URL(url)) == ("http://127.0.0.1:3128" if proxied else None)


def test_a_socks_proxy_is_refused_with_the_reason(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks5://127.0.0.1:1080")
    with pytest.raises(TrialError, match="ALL_PROXY is not the address of an HTTP proxy"):
        proxy_for(httpx.URL(OPENAI))
