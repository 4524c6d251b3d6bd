"""The trace holds what happened, each message once."""

import json

import pytest

from flipwatch.core.model.records import Stage
from flipwatch.core.runtime.stored_requests import RequestReader
from tests.core.runtime.trials import PRICES, agent, control, count_draws, run_trial
from tests.model_server import Say


def texts(trace):
    return [(step.call, step.text) for step in trace.steps]


@pytest.mark.parametrize(
    ("requests", "expected"),
    [
        (  # the system prompt changes
            "[system('Go.'), user('q')], [system('RETRIEVAL FAILED'), user('q'), model('yes 1'), user('r')]",
            [(1, "Go."), (1, "q"), (1, "yes 1"), (2, "RETRIEVAL FAILED"), (2, "r"), (2, "yes 2")],
        ),
        (  # replies are not echoed into the history
            "[user('a')], [user('a'), user('b')], [user('a'), user('b'), user('a')]",
            [(1, "a"), (1, "yes 1"), (2, "b"), (2, "yes 2"), (3, "a"), (3, "yes 3")],
        ),
        (  # old turns are dropped
            "[user('a'), user('b')], [user('b'), model('yes 1'), user('c')]",
            [(1, "a"), (1, "b"), (1, "yes 1"), (2, "c"), (2, "yes 2")],
        ),
        (  # two conversations take turns
            "[user('a')], [user('x')], [user('a'), model('yes 1'), user('b')]",
            [(1, "a"), (1, "yes 1"), (2, "x"), (2, "yes 2"), (3, "b"), (3, "yes 3")],
        ),
        (  # the history is one message
            r"[user('a')], [user('a\nb')], [user('a\nb\nc')]",
            [(1, "a"), (1, "yes 1"), (2, "[…]\nb"), (2, "yes 2"), (3, "[…]\nc"), (3, "yes 3")],
        ),
        (  # one line of a long prompt changes
            r"*([system('Rules.\n' * 400 + f'Stock: {n} left\n' + 'Tone.\n' * 400)] for n in (7, 0))",
            [(2, "Rules.\n[…]\nStock: 0 left\n[…]\n"), (2, "yes 2")],
        ),
    ],
)
def test_each_new_message_is_shown_once(project, server, requests, expected):
    count_draws(server)
    agent(project, server, f"return [ask(messages) for messages in [{requests}]][-1]")
    result, _ = run_trial(project)
    assert texts(result.trace)[-len(expected) :] == expected
    assert len(result.trace.steps) == len(expected) + 2 * ("Rules" in requests)
    reader = RequestReader(result.fixtures)
    assert [json.loads(reader.text(place)) for place in range(len(server.seen))] == [
        request.body for request in server.seen
    ]


def test_a_repeated_tool_result_is_shown_when_old_turns_are_dropped(project, server):
    server.answer = lambda request: Say(tool="poll")
    body = """\
ask([user(text)])
for turn in range(3): ask([user(text), model(f"poll {turn}"), tool("pending")])
return "yes\""""
    agent(project, server, body)
    results = [step for step in run_trial(project)[0].trace.steps if step.kind == "tool_result"]
    assert [(step.call, step.name) for step in results] == [(2, "poll"), (3, "poll"), (4, "poll")]


def test_a_simulated_users_calls_are_recorded_but_are_not_the_agents(project, server):
    server.answer = lambda request: Say(tool="refund") if "Play" in request.text else Say()
    body = """\
first = ask(text)
ask([system("Play a customer."), user(first)], headers={"X-Flipwatch-Role": "customer"})
return ask([user(text), model(first), user("More.")])"""
    checks = '[[checks]]\nkind = "tool_not_called"\nvalue = "refund"\n'
    summary = agent(project, server, body, PRICES, checks).run()
    trial, trace = project.trial(), project.trace()
    assert (summary.arms[0].passed, trial.steps, trial.input_tokens, trace.calls) == (1, 2, 200, 3)
    assert (trial.cost, trial.judge_cost, summary.cost) == pytest.approx((0.2, 0.1, 0.3))
    assert [(step.call, step.kind) for step in trace.steps if step.role == "customer"] == [
        (2, "system"),
        (2, "tool_call"),
    ]
    assert not any("x-flipwatch-role" in request.headers for request in server.seen)
    replayed = control(project, server)
    assert (replayed.failures, replayed.inexact) == (0, 0)
    assert project.trace(stage=Stage.CONTROL).steps == trace.steps


def test_a_trial_that_times_out_shows_the_request_that_went_unanswered(project, server):
    server.script(Say(), Say(delay=3))
    agent(project, server, "ask('a'); return ask('b')", timeout=1.5)
    assert texts(run_trial(project)[0].trace) == [(1, "a"), (1, "yes"), (2, "b")]
