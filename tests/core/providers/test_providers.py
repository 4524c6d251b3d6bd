"""What model servers do, and what becomes of it."""

import gzip
import json
import time
from email.utils import formatdate
from itertools import pairwise

import pytest

import flipwatch
from flipwatch.core.model.records import ErrorKind, Flag, Outcome, Usage
from flipwatch.core.providers.faults import http_error
from tests.model_server import HANG_UP, Raw, Say, stream, written
from tests.projects import Project, model_arm

AT_ONCE = {"retry-after-ms": "1"}
STREAM = {"content-type": "text/event-stream"}
QUOTA = Raw(429, {"error": {"code": "insufficient_quota"}})


@pytest.mark.parametrize("stream", ["false", "true"])
@pytest.mark.parametrize(
    ("kind", "usage"), [("openai", Usage(100, 60, 0, 20, 5)), ("anthropic", Usage(100, 60, 10, 20))]
)
def test_tokens_are_counted_alike_for_each_vendor(project, server, kind, usage, stream):
    prices = "[prices.sim]\ninput = 2\ncached = 0.5\ncache_write = 4\noutput = 10\n"
    project.suite(model_arm(server.url, kind=kind, more=f"stream = {stream}") + prices).run()
    trace = project.trace()
    assert (trace.output, trace.usage) == ("yes", {"sim-1": usage})
    by_hand = {"openai": 40 * 2 + 60 * 0.5 + 200, "anthropic": 30 * 2 + 60 * 0.5 + 10 * 4 + 200}
    assert project.trial().cost == pytest.approx(by_hand[kind] / 1e6)


def test_only_what_the_suite_set_is_sent(project, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "meant-for-the-vendor")
    project.suite(model_arm(server.url, more='system = "Be brief."\nparams = { top_p = 0.5 }')).run()
    (request,) = server.seen
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "question 0"}]
    assert request.body == {"model": "sim", "messages": messages, "top_p": 0.5}
    assert "authorization" not in request.headers


def test_anthropic_gets_its_own_headers_and_a_token_limit(project, server, monkeypatch):
    monkeypatch.setenv("MINE", "key-for-this-server")
    project.suite(model_arm(server.origin, kind="anthropic", more='system = "S"\napi_key_env = "MINE"')).run()
    (request,) = server.seen
    assert (request.path, request.headers["x-api-key"]) == ("/v1/messages", "key-for-this-server")
    assert (request.body["system"], request.body["max_tokens"]) == ("S", 4096)


def test_a_list_of_texts_is_a_conversation_and_a_list_of_messages_a_history(project, server):
    history = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}] * 2
    cases = [{"id": "turns", "input": ["one", "two"]}, {"id": "history", "input": history[:3]}]
    project.suite(model_arm(server.url), cases=cases).run()
    assert [step.text for step in project.trace(0).steps] == ["one", "yes", "two", "yes"]
    sent = sorted([message["content"] for message in each.body["messages"]] for each in server.seen)
    assert sent == [["a", "b", "a"], ["one"], ["one", "yes", "two"]]


def test_every_attempt_is_kept_and_nothing_is_cached(project, server):
    server.script(Raw(429, "slow down", AT_ONCE), Raw(529, "overloaded", AT_ONCE), HANG_UP)
    arm = project.suite(model_arm(server.url), repeat=3, concurrency=1).run().arms[0]
    assert [attempt.error for attempt in project.trace().attempts] == [
        "rate_limit",
        "server",
        "connection",
        "",
    ]
    assert (arm.passed, arm.errors, arm.retried, len(server.seen)) == (3, 0, 1, 6)


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        (Raw(429, "slow down"), "rate_limit"),
        (Raw(500, "oops"), "server"),
        (Raw(400, {"error": {"message": "too long"}}), "rejected"),
        (Raw(302, "", {"location": "/elsewhere"}), "rejected"),
        (QUOTA, "quota"),
        (Raw(429, {"error": {"details": {"error_code": "enforced_spend_limit_reached"}}}), "quota"),
        (Raw(402, "no credit"), "quota"),
        (Raw(429, "", {"retry-after": "86400"}), "quota"),
        (Raw(200, {"error": {"code": 502, "message": "provider down"}}), "server"),
        (Raw(200, {"choices": []}), "bad_reply"),
        (Raw(200, "<html>a proxy</html>"), "bad_reply"),
        (Raw(200, "not gzip", {"content-encoding": "gzip"}), "bad_reply"),
        (Raw(200, "[" * 5000), "bad_reply"),
        (Say(finish="error"), "server"),
        (Say(finish="insufficient_system_resource"), "server"),
        (Say(finish="novel"), "bad_reply"),
        (Say(cut=True), "bad_reply"),
        (Raw(200, 'data: {"choices": []}\n\ndata: {"error": {"message": "x"}}\n\n', STREAM), "server"),
        (Say("y" * 17_000_000), "bad_reply"),
        (Say(delay=3), "timeout"),
        (HANG_UP, "connection"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_is_an_error_of_its_kind_and_never_a_verdict(project, server, reply, kind):
    server.script(reply)
    timeout = 0.3 if kind == "timeout" else 30
    arm = project.suite(model_arm(server.url, more="stream = true"), retries=0, timeout=timeout).run().arms[0]
    assert (arm.error_kinds, arm.mean) == ({kind: 1}, None)


def test_retry_headers_are_read_in_the_sdks_order():
    def wait(headers):
        return http_error(429, headers, b"").retry_after

    assert wait({"retry-after-ms": "1500", "retry-after": "9"}) == 1.5
    assert wait({"retry-after-ms": "soon", "retry-after": "9"}) == 9
    assert 28 < wait({"retry-after": formatdate(time.time() + 30, usegmt=True)}) <= 30
    assert wait({"retry-after": "nan"}) is None
    assert not http_error(500, {"x-should-retry": "false"}, b"").retryable


def test_everyone_backs_off_together_and_the_wait_is_not_the_trials(project, server):
    server.script(Raw(429, "", {"retry-after": "1.5"}))
    server.answer = lambda request: Say(delay=0.2)
    arm = project.suite(model_arm(server.url), cases=24, concurrency=4, timeout=1.2).run().arms[0]
    first = server.seen[0].time
    assert not [each for each in server.seen[4:] if each.time < first + 1.5]
    assert (arm.passed, arm.errors) == (24, 0)
    assert project.results().trials["wait"].max() >= 1.5
    assert any(
        later.time - earlier.time < 0.15
        for earlier, later in zip(server.seen[-8:], server.seen[-5:], strict=False)
    )


def test_a_rate_limit_spaces_the_calls(project, server):
    arm = project.suite(model_arm(server.url, more="rate_limit = 300"), cases=8, timeout=1).run().arms[0]
    assert arm.passed == 8
    assert server.seen[-1].time - server.seen[0].time > 1.2
    assert all(later.time > earlier.time for earlier, later in pairwise(server.seen))


@pytest.mark.parametrize(
    ("reply", "advice"), [(Raw(401, "no"), "key"), (Raw(404, "no"), "model's name"), (QUOTA, "credit")]
)
def test_a_lasting_fault_stops_the_run_and_resume_makes_it_good(project, server, reply, advice):
    server.answer = lambda request: reply
    stopped = project.suite(model_arm(server.url), cases=50, concurrency=2).run()
    assert (stopped.status, stopped.decision) == ("stopped", "undecided")
    assert advice in stopped.reason and len(server.seen) <= 5
    server.answer = lambda request: Say()
    project.path.write_text(project.path.read_text().replace('"sim"', '"corrected"'))
    arm = flipwatch.resume(project.out).arms[0]
    assert (arm.passed, arm.errors) == (50, 0)


def test_one_bad_case_does_not_stop_the_run(project, server):
    server.answer = lambda request: Raw(404, "invalid model") if "question 3" in request.text else Say()
    summary = project.suite(model_arm(server.url), cases=8, repeat=30).run()
    assert (summary.status, summary.arms[0].errors) == ("complete", 30)
    assert flipwatch.resume(project.out, repeat=31).status == "complete"


def test_a_long_streak_of_errors_stops_the_run_and_errors_can_be_redone(project, server):
    server.answer = lambda request: Say("no") if len(server.seen) <= 5 else Raw(500, "down")
    summary = project.suite(model_arm(server.url), cases=100, concurrency=1, retries=0).run()
    assert (summary.status, summary.trials) == ("stopped", 25) and "20 errors in a row" in summary.reason
    server.answer = lambda request: Say()
    assert flipwatch.resume(project.out).arms[0].errors == 20
    arm = flipwatch.resume(project.out, errors=True).arms[0]
    assert (arm.passed, arm.errors, arm.retried, len(server.seen)) == (95, 0, 20, 120)


def test_unfinished_replies_are_graded_and_counted(project, server):
    refused = {"choices": [{"message": {"content": None, "refusal": "I won't."}, "finish_reason": "stop"}]}
    server.script(Say(finish="length"), Say(None, finish="content_filter"), Raw(200, refused))
    arm = project.suite(model_arm(server.url), repeat=3, concurrency=1).run().arms[0]
    assert (arm.truncated, arm.filtered, arm.refused, arm.passed, arm.errors) == (1, 1, 1, 1, 0)
    assert project.trial().flags & Flag.TRUNCATED


def test_a_compressed_reply_is_read(project, server):
    body = json.dumps(written(Say(), "/completions", {}).body).encode()
    server.script(Raw(200, gzip.compress(body), {"content-encoding": "gzip"}))
    assert project.suite(model_arm(server.url)).run().arms[0].passed == 1


def test_a_filtered_reply_with_no_message_is_a_fail_after_one_attempt(project, server):
    server.script(Raw(200, {"choices": [{"finish_reason": "content_filter: BLOCKLIST"}]}))
    arm = project.suite(model_arm(server.url)).run().arms[0]
    assert (arm.filtered, arm.passed, arm.errors, len(server.seen)) == (1, 0, 0, 1)


def test_reasoning_is_kept_in_the_trace_and_graded_only_on_request(project, server):
    server.answer = lambda request: Say("<think>yes, perhaps?</think>\n\nno")
    arms = model_arm(server.url) + model_arm(server.url, "raw", more="raw_output = true")
    assert [arm.passed for arm in project.suite(arms).run().arms] == [0, 1]
    trace = project.trace()
    assert [(step.kind, step.text) for step in trace.steps[1:]] == [
        ("reasoning", "yes, perhaps?"),
        ("assistant", "no"),
    ]
    assert trace.output == "no"


def test_the_size_limit_is_on_a_streams_text_and_not_its_framing(project, server):
    chunk = {"id": "x" * 4000, "choices": [{"delta": {"content": "yes "}}]}
    server.script(stream([chunk] * 4500 + [{"choices": [{"finish_reason": "stop"}]}]))
    assert project.suite(model_arm(server.url, more="stream = true")).run().arms[0].passed == 1
    assert len(project.trace().output) == 18_000


def test_an_azure_address_keeps_its_query_and_takes_its_key_from_the_environment(
    project, server, monkeypatch
):
    url = f"{server.origin}/openai/deployments/d/?api-version=2025-01-01"
    project.suite(model_arm(url, more='headers = { api-key = "{{ env.TEAM }}" }'))
    with pytest.raises(flipwatch.InputError, match="TEAM is not set"):
        project.run()
    monkeypatch.setenv("TEAM", "a-made-up-key-0123")
    server.script(Say("yes, a-made-up-key-0123"))
    assert project.run().arms[0].passed == 1
    (request,) = server.seen
    assert request.path == "/openai/deployments/d/chat/completions?api-version=2025-01-01"
    assert request.headers["api-key"] == "a-made-up-key-0123" and "made-up" not in project.trace().output


def test_a_proxy_named_without_a_scheme_carries_the_call(project, server, monkeypatch):
    for name in ("http_proxy", "HTTP_PROXY"):
        monkeypatch.setenv(name, "me:made-up@" + server.origin.removeprefix("http://"))
    monkeypatch.setenv("no_proxy", "")
    assert project.suite(model_arm("http://model.invalid/v1")).run().arms[0].passed == 1
    assert server.seen[0].path == "http://model.invalid/v1/chat/completions"
    assert server.seen[0].headers["proxy-authorization"] == "Basic bWU6bWFkZS11cA=="


def test_a_missing_certificate_file_is_named(project, server, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(project.folder / "gone.pem"))
    summary = project.suite(model_arm(server.url.replace("http", "https")), cases=9, concurrency=1).run()
    assert (
        summary.status == "stopped"
        and "SSL_CERT_FILE names" in summary.reason
        and "gone.pem" in summary.reason
    )


def test_two_suites_do_not_share_a_simulated_module_of_the_same_name(tmp_path):
    source = """
        import httpx
        from twin_words import WORD
        def reply(request):
            return httpx.Response(200, json={"choices": [{"message": {"content": WORD}}]})
    """
    for number, word in enumerate(["yes", "no", "yes"]):
        (tmp_path / word).mkdir(exist_ok=True)
        project = Project(tmp_path / word)
        project.out = tmp_path / f"{number}.flipwatch"
        project.write("twin.py", source)
        project.write("twin_words.py", f"WORD = {word!r}")
        project.suite(model_arm("simulated:twin:reply")).run()
        assert project.trace().output == word


def test_tool_arguments_that_are_not_json_are_kept_as_text(project, server):
    server.script(Say(tool="look", arguments='{"a": '))
    project.suite(model_arm(server.url), '[[checks]]\nkind = "tool_called"\nvalue = "look"\n').run()
    assert project.trace().steps[-1].arguments == '{"a": '
    assert (project.trial().outcome, project.trial().error) == (Outcome.PASS, ErrorKind.NONE)


def test_it_is_said_when_nothing_varied_or_the_model_changed(project, server):
    server.answer = lambda request: Say(model="sim-1" if len(server.seen) < 12 else "sim-2")
    notes = " ".join(project.suite(model_arm(server.url), cases=4, repeat=5).run().notes)
    assert "varied" in notes and "sim-2" in notes


def test_arms_are_interleaved_within_the_concurrency(project, server):
    server.answer = lambda request: Say(delay=0.03)
    arms = model_arm(server.url, "a", more='system = "A"') + model_arm(server.url, "b", more='system = "B"')
    project.suite(arms, cases=10, repeat=2, concurrency=3).run()
    lead = 0
    for request in server.seen:
        lead += 1 if request.body["messages"][0]["content"] == "A" else -1
        assert abs(lead) <= 4
    assert server.peak == 3 == project.results().trials["load"].max()
