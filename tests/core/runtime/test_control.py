"""Recording agents, and replaying them with no live call."""

import json
import re
import shutil
from pathlib import Path

import pytest

import flipwatch
from flipwatch.core.model.records import ErrorKind, Stage
from tests.model_server import Raw, Say
from tests.projects import SAYS_YES, command_arm, model_arm, python_arm

PLAIN_AGENT = """
    import json, os, time, urllib.request
    def ask(text, url=None, path="/chat/completions", timeout=60):
        body = json.dumps({"model": "sim", "messages": [{"role": "user", "content": text}]}).encode()
        url = url or os.environ["OPENAI_BASE_URL"]
        with urllib.request.urlopen(url + path, body, timeout) as reply:
            return json.load(reply).get("choices", [{}])[0].get("message", {}).get("content")
    def attempt(text, **options):
        try:
            return ask(text, **options)
        except OSError:
            return "Sorry."
    def answer(text, trial):
        broken = os.path.exists("broken")
"""


def agent(project, server, body, more="", **settings):
    project.write("agent.py", PLAIN_AGENT + "".join(f"        {line}\n" for line in body.splitlines()))
    return project.suite(python_arm(more=f'upstream = "{server.url}"\n{more}'), **settings)


def control(project, server, **options):
    calls = len(server.seen)
    summary = flipwatch.control(project.out, **options)
    assert len(server.seen) == calls
    return summary.arms[0].control


def use_the_tool(request):
    if found := re.search(r"sunny in (\w+)", request.text):
        return Say(f"yes, {found[1]}")
    return Say(tool="weather", arguments=json.dumps({"city": re.search(r"question (\d)", request.text)[1]}))


@pytest.mark.parametrize("stream", ["0", "1"])
@pytest.mark.parametrize("function", ["chat", "responses", "messages", "as a command"])
def test_agents_on_the_official_sdks_are_recorded_and_replayed(
    project, server, monkeypatch, function, stream
):
    monkeypatch.setenv("OPENAI_API_KEY", "openai-key-of-the-agent")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "anthropic-key-of-the-agent")
    shutil.copy(Path(__file__).with_name("sdk_agents.py"), project.folder / "agent.py")
    server.answer = use_the_tool
    more = f'upstream = "{server.url}"\nenv = {{ STREAM = "{stream}" }}'
    arm = command_arm(more=more) if " " in function else python_arm(f"agent:{function}", more=more)
    assert project.suite(arm, cases=2, concurrency=2).run().arms[0].passed == 2
    for case in (0, 1):
        system, *steps = project.trace(case).steps
        assert system.kind == "system"
        assert [(step.kind, step.name, step.text or step.arguments) for step in steps] == [
            ("user", "", f"question {case}"),
            ("tool_call", "weather", {"city": str(case)}),
            ("tool_result", "weather", f"sunny in {case}"),
            ("assistant", "", f"yes, {case}"),
        ]
        assert (project.trial(case).input_tokens, project.trial(case).output_tokens) == (200, 40)
    assert all("key-of-the-agent" in str(request.headers) for request in server.seen)
    replayed = control(project, server, concurrency=1)
    assert (replayed.replays, replayed.failures) == (2, 0)
    assert project.trace(stage=Stage.CONTROL).steps[-1].text == "yes, 0"


@pytest.mark.parametrize("live_too", [False, True])
def test_a_harness_that_fails_twice_in_twenty_shows_just_that(project, server, live_too):
    body = "if broken and trial.run == 3: raise OSError('planted')\nreturn ask(text)"
    if live_too:
        project.write("broken", "")
    before = agent(project, server, body, cases=2, repeat=10, concurrency=2).run().arms[0]
    project.write("broken", "")
    replayed = control(project, server)
    assert (replayed.replays, replayed.failures, replayed.kinds) == (20, 2, {"crash": 2})
    assert replayed.overhead.p95 >= replayed.overhead.p50 > 0
    assert "planted" in project.trace(run=3, stage=Stage.CONTROL).error
    assert flipwatch.report(project.out).arms[0].mean == before.mean == 1


def test_each_kind_of_harness_failure_is_told_apart(project, server):
    body = """\
if not broken: return ask(text)
if trial.run == 1: time.sleep(60)
if trial.run == 2: return "yes"
if trial.run == 3: return ask(text) + ask("one call more than was recorded")
return ask(text).replace("yes", "no" if trial.run == 4 else "yes")"""
    agent(project, server, body, repeat=5, timeout=2).run()
    project.write("broken", "")
    assert control(project, server).kinds == {"timeout": 1, "dropped": 1, "no_fixture": 1, "changed": 1}


def test_model_arms_and_judges_are_replayed_at_the_recorded_latency(project, server):
    verdict = '{"verdict": "pass"}'
    server.answer = lambda request: Say(verdict if request.body["model"] == "judge" else "yes", delay=0.3)
    judge = '[[checks]]\nkind = "judge"\nrubric = "Fine."\narm = "a"\nmodel = "judge"\n'
    project.suite(model_arm(server.url, more="stream = true"), SAYS_YES + judge, cases=4).run()
    replayed = control(project, server, latencies=True)
    assert (replayed.replays, replayed.failures) == (4, 0)
    assert project.results().control["seconds"].min() >= 0.3


@pytest.mark.parametrize(("more", "advice"), [("", "upstream"), ('upstream = "{}"', "from the environment")])
def test_an_unrecorded_agent_is_never_run_again(project, server, more, advice):
    project.write("agent.py", PLAIN_AGENT + f"        return ask(text, {server.url!r})")
    notes = project.suite(python_arm(more=more.format(server.url))).run().notes
    assert any(advice in note for note in notes) == bool(more)
    with pytest.raises(flipwatch.FlipwatchError, match=advice):
        control(project, server)
    assert len(server.seen) == 1


def test_the_recorder_serves_only_its_own_trial(project, server):
    body = """\
own = os.environ["OPENAI_BASE_URL"]
try:
    return ask(text, own.rsplit("/", 2)[0] + "/" + "0" * 32 + "/v1")
except urllib.error.HTTPError as refusal:
    return f"{refusal.code} {ask(text)}\""""
    agent(project, server, body).run()
    assert (project.trace().output, len(server.seen)) == ("403 yes", 1)


@pytest.mark.parametrize("handling", ["raise", "return 'Sorry, try later.'"])
def test_a_providers_fault_is_not_the_agents_fail_or_crash(project, server, handling):
    server.answer = lambda request: Raw(429, "slow down", {"retry-after-ms": "1"})
    agent(project, server, f"try:\n    return ask(text)\nexcept OSError:\n    {handling}", retries=1).run()
    assert project.trial().error == ErrorKind.RATE_LIMIT
    assert [attempt.status for attempt in project.trace().attempts] == [429, 429]


def test_exported_fixtures_let_the_control_run_first(project, server):
    agent(project, server, "return ask(text)", cases=2, repeat=2).run()
    assert project.cli("fixtures", project.out, "--out", "kept.json").returncode == 0
    kept = json.loads((project.folder / "kept.json").read_text())["trials"]
    assert kept[0]["calls"][0]["asked"] == "question 0"
    assert kept[0]["calls"][0]["reply"]["choices"][0]["message"]["content"] == "yes"
    done = project.cli("run", "suite.toml", "--fixtures", "kept.json", "--json")
    (arm,) = json.loads(done.stdout)["arms"]
    assert (arm["control"]["replays"], arm["control"]["failures"], arm["passed"]) == (4, 0, 4)
    assert len(server.seen) == 8
    assert done.stderr.index("tools") < done.stderr.index("replaying") < done.stderr.index("running")


@pytest.mark.parametrize(
    ("body", "more", "errors"),
    [
        ("attempt('down'); return ask(text)", "", {"server": 1}),
        ("attempt('down', path='/embeddings'); return ask(text)", "", {"server": 1}),
        ("return attempt('refused')", "", {"rejected": 1}),
        ("ask(text); return attempt('held back', timeout=0.2)", "rate_limit = 60", {"rate_limit": 1}),
        ("attempt('refused'); return ask(text)", "", {}),
        ("attempt('once'); return ask('once')", "", {}),
        ("attempt('refused', path='/models'); return ask(text)", "", {}),
    ],
)
def test_a_call_that_was_never_answered_makes_an_error_unless_the_agent_coped(
    project, server, body, more, errors
):
    def answer(request):
        down = "down" in request.text or ("once" in request.text and len(server.seen) == 1)
        return Raw(500, "down") if down else Raw(400, "too long") if "refused" in request.text else Say()

    server.answer = answer
    assert agent(project, server, body, more, retries=0).run().arms[0].error_kinds == errors
    assert not any("held back" in request.text for request in server.seen)
    if "refused" in body and not errors:
        assert control(project, server).failures == 0


def test_embeddings_are_paid_for_too(project, server):
    server.script(Raw(200, {"data": [], "usage": {"prompt_tokens": 1000}}))
    prices = "[prices.sim]\ninput = 1000\noutput = 0"
    summary = agent(project, server, "ask(text, path='/embeddings'); return ask(text)", prices).run()
    assert (summary.cost, summary.arms[0].models) == (pytest.approx(1.1), ["sim-1"])
    assert [step.kind for step in project.trace().steps] == ["user", "assistant"]


def test_a_call_that_the_agent_cancels_is_no_fault_live_or_in_the_control(project, server):
    server.answer = lambda request: Say(delay=0.6 if "slow" in request.text else 0)
    agent(project, server, "attempt('slow', timeout=0.2); return ask(text)").run()
    assert [step.text for step in project.trace().steps] == ["question 0", "yes"]
    assert project.trial().input_tokens == 200 and control(project, server).failures == 0


def test_giving_up_on_the_only_call_is_a_timeout(project, server):
    server.answer = lambda request: Say(delay=0.6)
    assert agent(project, server, "return attempt(text, timeout=0.2)").run().arms[0].error_kinds == {
        "timeout": 1
    }
