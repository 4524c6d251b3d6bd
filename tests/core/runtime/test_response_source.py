"""Forks, regrades and shared calls: which calls are live, and which are paid for."""

import re

import pytest

from flipwatch.core.harness.executor import Regrade
from flipwatch.core.model.records import ErrorKind, Flag, Outcome
from flipwatch.core.model.trace import Fixture, Replay
from flipwatch.core.runtime.meter import Meter
from flipwatch.core.runtime.sharing import first_obstacle, possible_saving
from tests.core.runtime.trials import PRICES, agent, count_draws, run_trial
from tests.model_server import Raw, Say
from tests.projects import SAYS_YES, model_arm

CHAIN = """\
history = [now(), user("Be brief." if broken else "Be kind.")]
for turn in range(3):
    history += [model(ask(history)), tool(f"result {turn}")]
return " ".join(each["content"] for each in history if each["role"] == "assistant")"""
STRAYED = Flag.INEXACT | Flag.DROPPED | Flag.NO_FIXTURE | Flag.CHANGED


def judge(server, rubric="Fine."):
    return f'[[checks]]\nkind = "judge"\nrubric = "{rubric}"\nbase_url = "{server.url}"\nmodel = "sim"\n'


@pytest.mark.parametrize("edited", [False, True])
@pytest.mark.parametrize(
    ("calls", "output"), [(0, "yes 4 yes 5 yes 6"), (2, "yes 1 yes 2 yes 4"), (3, "yes 1 yes 2 yes 3")]
)
def test_a_fork_replays_its_first_calls_and_pays_for_the_rest(project, server, calls, output, edited):
    count_draws(server)
    source, _ = run_trial(agent(project, server, CHAIN, PRICES))
    if edited:
        project.write("broken", "")
    fork, spend = run_trial(project, Replay("fork", source.fixtures, calls))
    assert (fork.trace.output, fork.trace.calls, fork.trace.replayed) == (output, 3, calls)
    assert (spend.calls, spend.dollars, fork.trial.cost) == pytest.approx(
        (3 - calls, *[0.3 - calls / 10] * 2)
    )
    assert [each.call for each in fork.trace.differences] == list(range(1, calls + 1) if edited else [])
    assert fork.trial.flags & STRAYED == (Flag.INEXACT if edited and calls else 0)


def test_parallel_calls_in_a_fork_keep_their_numbers_in_any_order(project, server):
    count_draws(server)
    body = """\
orders = ["1001", "1002", "1003", "1004"][:: -1 if broken else 1]
return repr(sorted((order, ask([now(), user(f"order {order}")])) for order in orders))"""
    source, _ = run_trial(agent(project, server, body))
    project.write("broken", "")
    fork, _ = run_trial(project, Replay("fork", source.fixtures, 2))
    assert re.findall(r"yes (\d)", fork.trace.output) == ["1", "2", "6", "5"]
    assert [each.call for each in fork.fixtures] == [3, 4, 2, 1] and not fork.trial.flags & STRAYED


def test_a_fork_that_skips_a_replayed_call_is_flagged(project, server):
    source, _ = run_trial(agent(project, server, "return ask('a') if broken else ask('a') + ask('b')"))
    project.write("broken", "")
    fork, _ = run_trial(project, Replay("fork", source.fixtures, 2))
    assert (fork.trial.outcome, fork.trial.flags & STRAYED) == (Outcome.PASS, Flag.DROPPED)
    assert [(each.call, each.recorded, each.sent) for each in fork.trace.differences] == [(2, "b", "")]


def test_a_judge_is_live_in_a_fork_and_in_a_regrade_only_if_it_changed(project, server):
    server.answer = lambda request: Say('{"verdict": "pass"}' if "rubric" in request.text else "yes")
    source, _ = run_trial(project.suite(model_arm(server.url), judge(server, "Due 2027-01-02.")))
    stored = Regrade(source.trial, source.trace, source.fixtures)
    assert run_trial(project, Replay("fork", source.fixtures, 1))[1].calls == 1
    assert run_trial(project, regrade=stored)[1].calls == 0
    version_1 = [Fixture(each.path, each.exact, each.body, check=each.check) for each in source.fixtures]
    assert run_trial(project, regrade=Regrade(source.trial, source.trace, version_1))[1].calls == 0
    project.suite(model_arm(server.url), judge(server, "Due 2027-01-03."))
    regraded, spend = run_trial(project, regrade=stored)
    assert (spend.calls, len(server.seen), regraded.trial.outcome) == (1, 4, Outcome.PASS)
    assert [each.check for each in regraded.fixtures] == [False, True]


def test_a_shared_call_is_credited_to_the_arm_and_not_charged(project, server):
    server.answer = lambda request: Say(f"yes {len(server.seen)}", delay=0.2)
    body = "return ask('a') + ask('b') + ask('new' if broken else 'c')"
    first, _ = run_trial(agent(project, server, body, PRICES))
    same, spend = run_trial(project, Replay("shared", first.fixtures))
    assert (same.trace.output, same.shared_calls, spend.calls) == (first.trace.output, 3, 0)
    assert (same.trial.cost, same.shared_dollars) == pytest.approx((0.3, 0.3))
    assert same.trial.seconds >= 0.6 and same.trial.input_tokens == 300 and same.trial.flags & Flag.UNTOUCHED
    project.write("broken", "")
    changed, spend = run_trial(project, Replay("shared", same.fixtures))
    assert (changed.trace.output, changed.shared_calls, spend.calls) == ("yes 1yes 2yes 4", 2, 1)
    assert not changed.trial.flags & (Flag.UNTOUCHED | STRAYED)


def test_a_shared_calls_time_counts_against_the_deadline(project, server):
    first, _ = run_trial(project.suite(model_arm(server.url), timeout=30))
    first.fixtures[0].seconds = 31
    assert run_trial(project, Replay("shared", first.fixtures))[0].trial.error == ErrorKind.TIMEOUT


def test_a_response_that_two_arms_hold_serves_once(project, server):
    count_draws(server)
    first, _ = run_trial(agent(project, server, "return ask('a') + (ask('a') if broken else '')"))
    second, _ = run_trial(project, Replay("shared", first.fixtures))
    project.write("broken", "")
    third, _ = run_trial(project, Replay("shared", first.fixtures + second.fixtures))
    assert third.trace.output == "yes 1yes 2"


@pytest.mark.parametrize(
    ("more", "place"),
    [
        ('api_key_env = "OTHER_API_KEY"', None),
        ('headers = { x-request-id = "7" }', None),
        ('headers = { x-provider = "other" }', "the header x-provider"),
        ("params = { temperature = 1 }", "temperature"),
        ("elsewhere", "the upstream"),
    ],
)
def test_only_the_same_request_to_the_same_place_is_shared(project, server, monkeypatch, more, place):
    monkeypatch.setenv("OTHER_API_KEY", "another-key-19283")
    other = (
        model_arm(f"{server.origin}/v2", "b")
        if more == "elsewhere"
        else model_arm(server.url, "b", more=more)
    )
    first, _ = run_trial(project.suite(model_arm(server.url) + other + PRICES))
    shared, _ = run_trial(project, Replay("shared", first.fixtures), arm=1)
    assert shared.shared_calls == (place is None)
    obstacle = first_obstacle(first.fixtures, shared.fixtures)
    assert (obstacle and obstacle.difference.place) == place
    assert possible_saving(first.fixtures, shared.fixtures).calls == 0
    unshared, _ = run_trial(project, arm=1)
    assert possible_saving(first.fixtures, unshared.fixtures) == (
        (0, 0) if place else (1, pytest.approx(0.1))
    )


@pytest.mark.parametrize(
    "clock", ["now()", "system(f'At {time.time()}')", "system(str(datetime.datetime.now()))"]
)
def test_a_timestamp_prevents_sharing_until_the_suggested_pattern_is_volatile(project, server, clock):
    body = f"return ask([{clock}, user('changed' if broken else text)])"
    first, _ = run_trial(agent(project, server, body))
    second, _ = run_trial(project, Replay("shared", first.fixtures))
    assert second.shared_calls == 0
    volatile = [first_obstacle(first.fixtures, second.fixtures).volatile]
    assert possible_saving(first.fixtures, second.fixtures, volatile).calls == 1
    agent(project, server, body, volatile=volatile)
    assert run_trial(project, Replay("shared", first.fixtures))[0].shared_calls == 1
    project.write("broken", "")
    changed, _ = run_trial(project, Replay("shared", first.fixtures))
    obstacle = first_obstacle(first.fixtures, changed.fixtures, volatile)
    assert (changed.shared_calls, obstacle.difference.sent, obstacle.volatile) == (0, "changed", "")


@pytest.mark.parametrize("fault", [Raw(400, "refused"), Raw(200, {"error": "down"}), Say(finish="odd")])
def test_an_error_is_never_shared(project, server, fault):
    server.script(fault)
    first, _ = run_trial(project.suite(model_arm(server.url), retries=0))
    second, _ = run_trial(project, Replay("shared", first.fixtures))
    assert (first.trial.outcome, second.trial.outcome, second.shared_calls) == (
        Outcome.ERROR,
        Outcome.PASS,
        0,
    )


def test_a_service_is_charged_once_and_never_shared(project, server):
    server.answer = lambda request: Raw(200, {"text": "yes", "cost": 0.5})
    project.suite(f'[arms.a]\nkind = "http"\nurl = "{server.url}/agent"\noutput = "text"\ncost = "cost"\n')
    first, spend = run_trial(project)
    assert (spend.calls, spend.dollars) == (1, 0.5)
    assert run_trial(project, Replay("shared", first.fixtures))[1].dollars == 0.5
    assert run_trial(project, Replay("control", first.fixtures))[1].calls == 0
    assert len(server.seen) == 2


@pytest.mark.parametrize("kind", ["model", "agent"])
@pytest.mark.parametrize("ending", ["timeout", "cancelled"])
def test_a_call_cut_short_is_charged_once_as_unknown(project, server, kind, ending):
    server.script(Say(), Say(delay=4))
    settings = {"timeout": 1.5 if ending == "timeout" else 30}
    if kind == "agent":
        agent(project, server, "ask('a'); return ask('b')", PRICES, **settings)
    else:
        project.suite(model_arm(server.url) + PRICES, cases=[{"id": "c", "input": ["a", "b"]}], **settings)
    _, spend = run_trial(project, cancel_when=None if ending == "timeout" else lambda: len(server.seen) == 2)
    assert (spend.calls, spend.unpriced, spend.dollars) == (2, 1, pytest.approx(0.1))


@pytest.mark.parametrize(
    ("fault", "calls", "unpriced"),
    [(Raw(429, "wait", {"retry-after-ms": "1"}), 1, 0), (Say(cut=True), 2, 1), (Say(finish="abort"), 2, 0)],
)
def test_each_attempt_that_may_be_billed_is_charged(project, server, fault, calls, unpriced):
    server.script(fault)
    result, spend = run_trial(project.suite(model_arm(server.url, more="stream = true") + PRICES, SAYS_YES))
    assert (result.trial.outcome, spend.calls, spend.unpriced) == (Outcome.PASS, calls, unpriced)


def test_no_live_call_starts_at_the_cap_but_replayed_ones_do(project, server):
    source, _ = run_trial(agent(project, server, CHAIN, PRICES))
    meter = Meter()
    meter.cap = 0.05
    fork, spend = run_trial(project, Replay("fork", source.fixtures, 1), meter=meter)
    assert (fork.capped, fork.trace.replayed, spend.calls, len(server.seen)) == (True, 1, 1, 4)
