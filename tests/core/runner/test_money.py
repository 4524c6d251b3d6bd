"""Every call counts when it is made, and none starts at the cap."""

import signal

import pytest

import flipwatch
from tests.model_server import Raw, Say
from tests.projects import SAYS_YES, model_arm, python_arm, wait_until

PRICES = '[prices."sim-1"]\ninput = 0\noutput = 50000\n'  # a dollar a call
LOOPING = """
    import os, time, urllib.request

    def answer(text):
        for _ in range(int(open("calls").read())):
            try:
                urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", b"{}").read()
            except OSError:
                pass
        time.sleep(float(open("sleep").read()))
        return "yes"
"""


def looping(project, server, calls, sleep=0, **settings):
    project.write("agent.py", LOOPING)
    project.write("calls", str(calls))
    project.write("sleep", str(sleep))
    return project.suite(python_arm(more=f'upstream = "{server.url}"'), SAYS_YES + PRICES, **settings)


def test_a_looping_agent_is_stopped_at_the_cap_and_its_trial_runs_again(project, server):
    summary = looping(project, server, 10**9, spending_cap=5).run()
    assert (len(server.seen), summary.cost, summary.trials, summary.status) == (5, 5, 0, "stopped")
    assert flipwatch.resume(project.out).trials == 0 and len(server.seen) == 5
    project.write("calls", "2")
    summary = flipwatch.resume(project.out, spending_cap=10)
    assert (summary.status, summary.arms[0].passed, summary.arms[0].errors, summary.cost) == (
        "complete",
        1,
        0,
        7,
    )


def test_a_cap_is_overshot_only_by_the_calls_in_flight(project, server):
    server.answer = lambda request: Say(delay=0.02)
    summary = looping(project, server, 50, cases=8, concurrency=4, spending_cap=10).run()
    assert 10 <= len(server.seen) == summary.cost <= 13


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_the_calls_of_an_unfinished_trial_survive_and_count_against_the_cap(project, server, how):
    runner = looping(project, server, 3, sleep=60, spending_cap=5).start(
        "run", "suite.toml", "--out", project.out
    )
    wait_until(lambda: len(server.seen) == 3 and (spend := project.results().spend) and spend.calls == 3)
    runner.send_signal(how)
    runner.wait()
    assert flipwatch.report(project.out).cost == 3
    assert flipwatch.resume(project.out).cost == len(server.seen) == 5


def test_a_cap_reached_by_the_last_call_leaves_the_experiment_complete(project, server):
    summary = project.suite(model_arm(server.url), SAYS_YES + PRICES, cases=3, concurrency=1).run(
        spending_cap=3
    )
    assert (summary.status, summary.cost) == ("complete", 3)
    assert flipwatch.control(project.out).cost == 3


def test_a_cap_with_no_price_stops_the_run(project, server):
    summary = project.suite(model_arm(server.url), cases=9, concurrency=1).run(spending_cap=3)
    assert (summary.trials, summary.cost) == (1, None) and "Add 'sim-1' to [prices]" in summary.reason


USAGE = {"model": "sim-1", "usage": {"prompt_tokens": 1, "completion_tokens": 20}}


@pytest.mark.parametrize("choices", [[], [{"error": {"code": 502}, "finish_reason": "error"}]])
def test_an_error_that_comes_with_usage_is_paid_for(project, server, choices):
    server.answer = lambda request: Raw(200, USAGE | {"choices": choices})
    summary = project.suite(model_arm(server.url), SAYS_YES + PRICES, cases=9, concurrency=1, retries=0).run(
        spending_cap=2
    )
    assert summary.cost == len(server.seen) == 2


def test_calls_that_time_out_count_towards_the_cap(project, server):
    server.script(Say())
    server.answer = lambda request: Say(delay=2)
    project.suite(model_arm(server.url), SAYS_YES + PRICES, cases=9, concurrency=1, timeout=0.7).run(
        spending_cap=3
    )
    assert len(server.seen) == 3


def test_an_unpriced_model_stops_a_capped_run_although_its_trials_are_errors(project, server):
    server.answer = lambda request: Say(finish="something_new")
    assert project.suite(model_arm(server.url), cases=9, concurrency=1).run(spending_cap=3).trials == 1
