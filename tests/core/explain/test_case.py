import json
import os
from collections import defaultdict
from pathlib import Path

import pytest

from flipwatch.core.explain.case import MOST_TRACES, explain_case
from flipwatch.core.explain.rows import read_story
from flipwatch.core.explain.runs import TrialAt, counterparts, flip_pair
from flipwatch.core.model.records import ErrorKind, Flag, Outcome, Rejudgement, Stage, Trial
from flipwatch.core.model.trace import Attempt, CheckResult, Trace
from flipwatch.core.readers import open_results
from tests.core.explain.stories import Stories, call, support

PASS, FAIL = Outcome.PASS, Outcome.SEV3


def said(outcome, output="", steps=(), kind="judge"):
    return outcome, Trace(
        output=output, steps=[*steps], checks=[CheckResult("tone", outcome.verdict, kind=kind)]
    )


def test_an_agent_flip_names_the_call_and_the_check():
    found = explain_case(support(), 0, 0)
    assert [str(one) for one in found.separators] == [
        "refund: in 2 of 2 failing runs, 0 of 2 passing",
        "escalate: in 2 of 2 passing runs, 0 of 2 failing",
    ]
    assert found.checks == ["policy in 2 of 4 runs"]
    assert found.conclusion == "4 runs: 2 passed, 2 failed; the evidence points to the agent"
    assert "by chance" in found.caution
    assert "not ruled out" in found.evidence[1].sentence


def test_arguments_separate_where_the_name_does_not():
    runs = [said(PASS, steps=call("pay", sum=5))] * 5 + [said(FAIL, steps=call("pay", sum=50))] * 5
    found = explain_case(Stories(runs), 0, 0)
    assert str(found.separators[0]) == 'pay {"sum": 50}: in 5 of 5 failing runs, 0 of 5 passing'
    assert found.caution == ""


@pytest.mark.parametrize(("kind", "cause"), [("judge", "judge"), ("python", "harness")])
def test_identical_outputs_with_two_verdicts_clear_the_agent(kind, cause):
    runs = [said(PASS, "same", kind=kind), said(FAIL, "same", kind=kind), said(FAIL, "other", kind=kind)]
    assert explain_case(Stories(runs), 0, 0).causes == [cause]


@pytest.mark.parametrize(("again", "cause"), [(PASS, "judge"), (FAIL, "agent"), (Outcome.ERROR, "agent")])
def test_rejudging_decides_between_the_judge_and_the_agent(again, cause):
    source = Stories([said(PASS, "one wording"), said(FAIL, "another")], judged=True)
    source.results.rejudged = [Rejudgement(0, 0, 2, "tone", FAIL, [FAIL, again])]
    assert explain_case(source, 0, 0).causes == [cause]


def test_a_verdict_that_changes_on_replay_points_to_the_harness():
    source = Stories([said(PASS, "42", kind="equals"), said(FAIL, "no such file", kind="equals")])
    source.add(Trial(0, 0, 1, PASS), stage=Stage.CONTROL)
    source.add(Trial(0, 0, 2, PASS, flags=Flag.CHANGED), stage=Stage.CONTROL)
    found = explain_case(source, 0, 0)
    assert found.causes == ["harness"]
    assert found.evidence[2].sentence == "control: 1 of 2 replays failed (1 changed verdict)"


def test_a_tool_that_answers_the_same_call_differently_points_to_the_harness():
    good, bad = (
        said(PASS, "5 left", call("stock", "5")),
        said(FAIL, "none left", call("stock", "unavailable")),
    )
    found = explain_case(Stories([good, bad, good]), 0, 0)
    assert found.causes == ["harness"]
    assert "stock answered the same calls differently in 1 of 1 failing runs" in found.evidence[2].sentence
    stamped = [
        said(outcome, outcome.name, call("clock", str(at))) for at, outcome in enumerate((PASS, PASS, FAIL))
    ]
    assert explain_case(Stories(stamped), 0, 0).causes == ["agent"]


def test_errors_are_shown_but_never_explain_a_flip():
    flipping, steady = support(), Stories([said(PASS, "fine")] * 4)
    for source in (flipping, steady):
        source.add(Trial(0, 0, 5, Outcome.ERROR, ErrorKind.TIMEOUT))
        assert "live errors: 1 timeout" in explain_case(source, 0, 0).evidence[-1].sentence
    assert explain_case(flipping, 0, 0).causes == ["agent"]
    assert explain_case(steady, 0, 0).causes == ["harness"]
    assert explain_case(steady, 0, 0).evidence[-1].sentence == "live errors: 1 timeout"


@pytest.mark.parametrize(
    ("origin", "words"),
    [("flipwatch", "`flipwatch control`"), ("command", "cannot be"), ("junit", "cannot be")],
)
def test_the_control_is_offered_only_where_it_can_run(origin, words):
    source = Stories([said(PASS, "a"), said(FAIL, "b")], origin=origin)
    assert words in explain_case(source, 0, 0).evidence[-1].sentence


@pytest.mark.parametrize("trace", [None, Trace()])
def test_nothing_is_blamed_without_traces(trace):
    found = explain_case(Stories([(PASS, trace), (FAIL, trace)]), 0, 0)
    assert found.conclusion.endswith("no evidence of the cause yet")


def test_an_attempt_gives_its_status_once():
    trace = Trace(attempts=[Attempt(seconds=1, error="rejected", status=401, message="HTTP 401: no key")])
    story = read_story(Stories([(Outcome.ERROR, trace)]), TrialAt(0, 0, 1))
    assert story.after["attempts"].text == "1. rejected, 1.0 s: HTTP 401: no key"


def test_very_many_runs_are_counted_in_part_and_say_so():
    found = explain_case(Stories([said(PASS, "a")] * (MOST_TRACES + 5) + [said(FAIL, steps=call("x"))]), 0, 0)
    assert (found.separators[0].passing, "first 100" in found.caution) == (MOST_TRACES, True)
    without_calls = Stories([said(PASS, "a")] * (MOST_TRACES + 5) + [said(FAIL, "b")])
    assert "first 100" in explain_case(without_calls, 0, 0).caution


@pytest.mark.parametrize(
    ("runs", "chosen", "pair"),
    [
        ([PASS, FAIL, Outcome.SEV1, PASS], 4, (4, 3)),
        ([PASS, FAIL, Outcome.SEV1, PASS], 2, (1, 2)),
        ([Outcome.SEV2, FAIL], 1, (2, 1)),
        ([Outcome.SEV2, Outcome.SEV1], 1, None),
        ([PASS, Outcome.ERROR], 1, None),
    ],
)
def test_a_flip_opens_as_the_better_run_and_the_worse(runs, chosen, pair):
    found = flip_pair(Stories([(run, None) for run in runs]).results, TrialAt(0, 0, chosen))
    assert (found and tuple(at.run for at in found)) == pair


def test_counterparts_are_the_flip_then_the_other_arm_then_the_control():
    source = support()
    source.add(Trial(0, 0, 3, PASS), stage=Stage.CONTROL)
    replay = TrialAt(0, 0, 3, Stage.CONTROL)
    assert counterparts(source.results, TrialAt(0, 0, 3)) == [TrialAt(0, 0, 2), TrialAt(1, 0, 3), replay]
    assert counterparts(source.results, replay)[0] == TrialAt(0, 0, 3)


def separated_by_hand(runs):
    sides = {True: [], False: []}
    for run in runs:
        made = [one["function"] for message in run["traj"] for one in message.get("tool_calls") or []]
        exact = {(one["name"], json.dumps(json.loads(one["arguments"]), sort_keys=True)) for one in made}
        sides[run["reward"] == 1].append(exact | {one["name"] for one in made})
    ways = (sides.values(), reversed(sides.values())) if all(sides.values()) else ()
    return any(set.intersection(*ours) - set.union(*theirs) for ours, theirs in ways)


@pytest.mark.skipif("FLIPWATCH_SAMPLES" not in os.environ, reason="needs the sample files")
def test_tau_bench_flips_are_separated_by_tool_calls():
    path = Path(os.environ["FLIPWATCH_SAMPLES"], "tau-bench/gpt-4o-airline.json")
    source, tasks = open_results([str(path)]), defaultdict(list)
    for run in json.loads(path.read_text()):
        tasks[str(run["task_id"])].append(run)
    found = {
        info.id: explain_case(source, 0, at).separators for at, info in enumerate(source.results.design.cases)
    }
    assert str(found["41"][0]) == "cancel_reservation: in 2 of 2 failing runs, 0 of 2 passing"
    separated = {task for task, calls in found.items() if calls and abs(calls[0].gap) == 1}
    assert separated == {task for task, runs in tasks.items() if separated_by_hand(runs)}
    assert len(separated) >= 24
