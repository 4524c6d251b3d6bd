"""The vendors' own clients, through the recorder, against a simulated server."""

import shutil
from pathlib import Path

import pytest

import flipwatch
from flipwatch.core.model.records import ErrorKind, Outcome, Stage
from tests.model_server import Raw, Say, written
from tests.projects import SAYS_YES, python_arm

CLIENTS = ["openai", "azure", "other", "anthropic", "gemini", "ollama"]
KEYS = ["OPENAI_API_KEY", "AZURE_OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"]
PRICES = "[prices.sim]\ninput = 1000\noutput = 0\n"  # ten cents a call
AGENTS = """
    import json, os, httpx
    URL = os.environ["OPENAI_BASE_URL"]

    def background(question):
        response = httpx.post(f"{URL}/responses", json={"model": "sim", "background": True}).json()
        while question == "wait" and response["status"] != "completed":
            response = httpx.get(f"{URL}/responses/{response['id']}").json()
        return "done"

    def without_usage(question):
        lines = httpx.post(f"{URL}/chat/completions", json={"model": "sim", "stream": True}).iter_lines()
        chunks = [json.loads(line[5:]) for line in lines if line.startswith("data: {")]
        return "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks)

    def websocket(question):
        return httpx.get(f"{URL}/responses", headers={"connection": "Upgrade", "upgrade": "websocket"}).text
"""


@pytest.fixture
def arm(project, server, monkeypatch):
    shutil.copy(Path(__file__).with_name("official_clients.py"), project.folder)
    project.write("agents.py", AGENTS)
    for name in KEYS:
        monkeypatch.setenv(name, f"made-up-{name.lower()}")
    # Should a client miss the recorder, it still cannot leave this machine.
    monkeypatch.setenv("https_proxy", server.origin)
    more = f'upstream = "{server.origin}"\nbase_url_env = ["MODEL_URL"]\nkeep_workers = true'
    return lambda function: python_arm(function, more=more) + PRICES


def test_each_client_gives_a_full_trace_and_a_clean_control(project, server, arm, monkeypatch):
    def answer(request):
        if "shipped" in request.text:
            return Say("yes", reasoning="So.")
        return Say(tool="find", arguments='{"order": 7}', reasoning="Look.")

    server.answer = answer
    cases = [
        {"id": f"{client}-{stream}", "input": "Where?", "client": client, "stream": stream}
        for client in CLIENTS
        for stream in (False, True)
    ]
    project.suite(arm("official_clients:answer"), SAYS_YES, cases, concurrency=1).run()
    live_calls = len(server.seen)
    for name in KEYS:
        monkeypatch.delenv(name)
    control = flipwatch.control(project.out).arms[0].control
    for number, case in enumerate(cases):
        for stage in (Stage.LIVE, Stage.CONTROL):
            trace = project.trace(number, stage=stage)
            assert [(step.kind, step.name or step.text) for step in trace.steps] == [
                ("system", "Be brief."),
                ("user", "Where?"),
                ("reasoning", "Look."),
                ("tool_call", "find"),
                ("tool_result", "find"),
                ("reasoning", "So."),
                ("assistant", "yes"),
            ], (case, stage, trace.error)
        trial = project.trial(number)
        assert (trial.outcome, trial.input_tokens, trial.output_tokens) == (Outcome.PASS, 200, 40), case
        assert trial.cost == pytest.approx(0.2)
    assert (control.replays, control.failures, control.inexact) == (12, 0, 0)
    assert live_calls == len(server.seen) == 24
    assert "made-up" not in project.cli("fixtures", project.out).stdout


def test_a_background_responses_tool_call_is_seen_or_the_check_is_an_error(project, server, arm):
    def answer(request):
        done = written(Say(tool="pay"), "/responses", {}).body
        finished = len(server.seen) == 3
        return Raw(200, done if finished else done | {"status": "queued", "output": [], "usage": None})

    server.answer = answer
    check = '[[checks]]\nkind = "tool_not_called"\nvalue = "pay"\n'
    project.suite(arm("agents:background"), check, [{"id": "c", "input": "wait"}]).run()
    assert (project.trial().outcome, project.trial().cost) == (Outcome.SEV3, pytest.approx(0.1))
    project.out = project.folder / "left.flipwatch"
    project.suite(arm("agents:background"), check, [{"id": "c", "input": "leave"}]).run()
    assert project.trial().error == ErrorKind.GRADER


def test_a_stream_with_usage_off_keeps_its_cost_and_the_agent_sees_no_extra_chunk(project, server, arm):
    project.suite(arm("agents:without_usage")).run()
    assert server.seen[0].body["stream_options"] == {"include_usage": True}
    assert (project.trial().outcome, project.trial().cost) == (Outcome.PASS, pytest.approx(0.1))
    assert flipwatch.control(project.out).arms[0].control.failures == 0


def test_a_websocket_is_refused_with_the_reason(project, server, arm):
    project.suite(arm("agents:websocket")).run()
    assert project.trial().error == ErrorKind.REJECTED and not server.seen
    assert "cannot record a websocket" in project.trace().error
