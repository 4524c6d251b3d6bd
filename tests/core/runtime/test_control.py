"""Recording agents, and replaying them with no live call."""

import hashlib
import json
import re
import shutil
from pathlib import Path

import pytest

import flipwatch
from flipwatch.core.model.records import ErrorKind, Flag, Stage
from flipwatch.core.store.experiment import ExperimentFile
from tests.core.runtime.trials import PLAIN_AGENT, agent, control
from tests.model_server import HANG_UP, Raw, Say
from tests.model_server import stream as event_stream
from tests.projects import SAYS_YES, command_arm, model_arm, python_arm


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
    assert (replayed.replays, replayed.failures, replayed.inexact) == (2, 0, 0)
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


def test_a_changed_tool_result_is_counted_and_shown(project, server):
    body = """\
result = "rejected, balance 0" if broken else "approved, balance 500"
return ask([now(), user(text), model(ask([now(), user(text)])), tool(f"{uuid.uuid4()}: {result}")])"""
    agent(project, server, body, repeat=3).run()
    assert control(project, server).inexact == 0
    project.write("broken", "")
    assert control(project, server).inexact == 3
    (difference,) = project.trace(stage=Stage.CONTROL).differences
    assert (difference.call, difference.place) == (2, "messages[3].content")
    assert "approved, balance 500" in difference.recorded and "rejected, balance 0" in difference.sent


def test_parallel_calls_that_differ_by_an_order_id_keep_their_own_replies(project, server):
    server.answer = lambda request: Say(re.search(r"order (\d+)", request.text)[1])
    body = """\
orders = ["1001", "1002", "1003", "1004"][:: -1 if broken else 1]
replies = ThreadPoolExecutor(4).map(lambda order: ask([now(), user(f"order {order} {uuid.uuid4()}")]), orders)
return "yes" if list(replies) == orders else "mixed up\""""
    assert agent(project, server, body, repeat=5).run().arms[0].passed == 5
    project.write("broken", "")
    replayed = control(project, server)
    assert (replayed.failures, replayed.inexact) == (0, 0)


def test_trials_that_went_round_the_recorder_are_not_replayed(project, server):
    body = f"""\
reply = ask(text, {server.url!r} if trial.run % 2 else None)
if trial.run == 5: raise OSError("after a direct call")
return reply"""
    agent(project, server, body, repeat=6).run()
    assert control(project, server).replays == 3
    assert any("leaves out 3 of the trials" in note for note in flipwatch.report(project.out).notes)
    assert [trial["run"] for trial in json.loads(project.cli("fixtures", project.out).stdout)["trials"]] == [
        2,
        4,
        6,
    ]


@pytest.mark.parametrize(
    ("reply", "path"),
    [
        (Raw(200, bytes(range(256)), {"content-type": "audio/mpeg"}), "/audio/speech"),
        (Raw(200, '{\n  "data" : [1.0, 1e3, "\\u00e9"]\r\n}'), "/embeddings"),
    ],
)
def test_replies_are_replayed_byte_for_byte_also_from_an_export(project, server, reply, path):
    server.answer = lambda request: reply
    wanted = reply.body if isinstance(reply.body, bytes) else reply.body.encode()
    agent(project, server, f"return 'yes' if send({path!r}, {{}}) == {wanted!r} else 'no'").run()
    assert control(project, server).failures == 0
    project.cli("fixtures", project.out, "--out", "kept.json")
    (arm,) = flipwatch.run(project.path, fixtures=project.folder / "kept.json").arms
    assert (arm.passed, arm.control.replays, arm.control.failures) == (1, 1, 0)


STARTED = {"choices": [{"index": 0, "delta": {"content": "ye"}}]}


@pytest.mark.parametrize(
    ("fault", "seen"),
    [
        (event_stream([STARTED, {"error": {"message": "overloaded"}}]), "overloaded"),
        (event_stream([STARTED]), "ye"),
        (Raw(503, "overloaded"), "503"),
    ],
)
def test_an_error_that_the_agent_coped_with_is_replayed(project, server, fault, seen):
    server.script(fault)
    body = """\
try:
    first = send("/chat/completions", {"model": "big", "stream": True, "messages": [user(text)]})
except Exception as error:
    first = getattr(error, "partial", error)
return f"{ask(text)}, after {first}\""""
    assert agent(project, server, body, retries=0).run().arms[0].passed == 1
    replayed = control(project, server)
    assert (replayed.failures, replayed.inexact) == (0, 0)
    assert seen in project.trace().output.partition("after")[2]
    assert project.trace(stage=Stage.CONTROL).output == project.trace().output


@pytest.mark.parametrize(("path", "sent"), [("/embeddings", 2), ("/files", 1), ("/batches", 1)])
@pytest.mark.parametrize("fault", [Raw(500, "down", {"retry-after-ms": "1"}), HANG_UP])
def test_a_request_that_may_have_had_an_effect_is_not_repeated(project, server, path, sent, fault):
    server.answer = lambda request: fault
    agent(project, server, f"return attempt(text, path={path!r})", retries=1).run()
    assert len(server.seen) == sent


def test_a_version_1_export_replays_by_digest_or_else_in_order(project, server):
    def call(question, reply):
        body = json.dumps({"model": "sim", "messages": [{"role": "user", "content": question}]})
        digest = hashlib.blake2b(f"/v1/chat/completions {body}".encode(), digest_size=8).hexdigest()
        message = {"message": {"role": "assistant", "content": reply}, "finish_reason": "stop"}
        fields = {"path": "/v1/chat/completions", "asked": question, "exact": digest, "loose": ["0", "1"]}
        return fields | {"seconds": 0, "content_type": "application/json", "reply": {"choices": [message]}}

    calls = [call("at noon", "B"), call("at one", "C"), call("fixed", "yes A")]
    trials = [{"arm": "a", "case": "c0", "run": 1, "outcome": "pass", "calls": calls}]
    trials.append(trials[0] | {"run": 2, "calls": []})  # it went round the recorder
    project.write("kept.json", json.dumps({"flipwatch_fixtures": 1, "trials": trials}))
    agent(project, server, "return ' '.join([ask('fixed'), ask('at two'), ask('at three')])")
    replayed = project.run(fixtures=project.folder / "kept.json").arms[0].control
    assert (replayed.replays, replayed.failures) == (1, 0)
    assert project.trace(stage=Stage.CONTROL).output == "yes A B C"


def test_an_export_whose_ranges_were_damaged_is_refused(project, server):
    agent(project, server, "ask(text * 99); return ask(text * 100)").run()
    exported = json.loads(project.cli("fixtures", project.out).stdout)
    del exported["trials"][0]["calls"][0]
    project.write("kept.json", json.dumps(exported))
    with pytest.raises(flipwatch.InputError, match=r"trials\[1\].calls\[1\].*export the fixtures again"):
        flipwatch.run(project.path, fixtures=project.folder / "kept.json")


KEY = "hunter2-Zq81mXw04LpT7vRb"


def stored_text(project):
    with ExperimentFile(project.out) as experiment:
        return repr((experiment.trace(0, 0, 1), experiment.fixtures(0, 0, 1)))


def test_no_key_stays_in_a_path_or_a_request(project, server, monkeypatch):
    monkeypatch.setenv("TOOL_API_KEY", KEY)
    body = """\
key, filler = os.environ["TOOL_API_KEY"], "Some earlier text. " * 200
ask(filler + key[:10], path="/chat/completions?key=" + ("other" if broken else "in-the-query-5512"))
return ask(filler + key)"""
    agent(project, server, body).run()
    assert "key=in-the-query-5512" in server.seen[0].path
    assert "in-the-query" not in stored_text(project) and KEY[10:] not in stored_text(project)
    assert not project.trial().flags & Flag.REDACTED  # no response was altered
    project.write("broken", "")
    replayed = control(project, server)
    assert (replayed.failures, replayed.inexact) == (0, 0)


@pytest.mark.parametrize("reply", [Say(f"yes {KEY}"), Say(f"yes {KEY}", cut=True)])
@pytest.mark.parametrize("streams", [False, True])
def test_a_response_altered_by_redaction_is_no_failure_of_the_harness(
    project, server, monkeypatch, reply, streams
):
    monkeypatch.setenv("TOOL_API_KEY", KEY)
    server.script(reply)
    body = f"""\
try:
    said = send("/chat/completions", {{"model": "sim", "stream": {streams}, "messages": [user(text)]}})
except Exception as error:
    said = error.partial
return ask(text) if b"7vRb" in said else "no\""""
    assert agent(project, server, body, retries=0).run().arms[0].passed == 1
    assert project.trial().flags & Flag.REDACTED and KEY[-8:] not in stored_text(project)
    assert control(project, server).failures == 0
    assert project.trial(stage=Stage.CONTROL).flags & Flag.REDACTED


def test_a_python_check_with_no_upstream_is_not_given_a_judges_fixture(project, server):
    server.answer = lambda request: Say('{"verdict": "pass"}' if "Fine" in request.text else "yes")
    checks = '[[checks]]\nkind = "python"\nfunction = "agent:answer"\n'
    checks += '[[checks]]\nkind = "judge"\nrubric = "Fine."\narm = "a"\n'
    project.write("agent.py", PLAIN_AGENT + "        return bool(ask(text)) if broken else True")
    project.suite(model_arm(server.url), checks).run()
    project.write("broken", "")
    assert control(project, server).kinds == {"no_fixture": 1}
    assert "an `upstream` of its own" in project.trace(stage=Stage.CONTROL).error
