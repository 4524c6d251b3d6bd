import json
import os
from collections import Counter, defaultdict
from itertools import product
from pathlib import Path

import pytest

from benchmarks.stars import coin_judge, explanations, late_fault
from flipwatch.core.explain.case import MOST_TRACES, explain_case
from flipwatch.core.explain.runs import TrialAt, counterparts, flip_pair
from flipwatch.core.explain.shared_causes import shared_causes
from flipwatch.core.model.records import ErrorKind, Flag, Outcome, Rejudgement, Stage, Trial
from flipwatch.core.model.results import CaseInfo
from flipwatch.core.model.trace import CheckResult, Step, Trace
from flipwatch.core.readers import open_results
from tests.core.explain.sources import MemorySource, call, support

PASS, FAIL = Outcome.PASS, Outcome.SEV3


def said(outcome, output="", steps=(), kind="judge", reason="", name="tone"):
    check = CheckResult(
        name, outcome.verdict, outcome.severity or 3, reason if outcome.severity else "", kind
    )
    return outcome, Trace(output=output, steps=[*steps, Step("assistant", output)], checks=[check])


def explain(runs, **design):
    return explain_case(MemorySource(runs, **design), 0, 0)


def starred(found):
    return [star.feature.words() for star in found.stars]


def worded(outcome, count, steps=(), **check):
    return [said(outcome, f"{outcome.name} in wording {n}", steps, **check) for n in range(count)]


def test_four_runs_earn_no_star_and_the_cause_is_not_known_yet():
    found = explain_case(support(), 0, 0)
    assert not found.stars and "Too few runs" in found.caution
    assert [str(one) for one in found.leads] == [
        "refund: in 2 of 2 failing runs, 0 of 2 passing",
        "escalate: in 2 of 2 passing runs, 0 of 2 failing",
    ]
    assert [str(group) for group in found.groups] == ["2 runs, sev-3: policy (it promises a refund)"]
    assert found.conclusion == "4 runs: 2 passed, 2 failed; the cause is not known yet"
    assert found.next_steps == ["rejudge", "control", "fork", "runs"]


@pytest.mark.parametrize("runs", [4, 8, 20])
def test_a_coin_flip_judge_earns_few_stars_and_is_not_blamed_on_the_agent(runs):
    found = list(explanations(coin_judge, runs, 100))
    assert sum(bool(one.stars) for one in found) <= 8
    assert sum("agent" in one.causes for one in found) <= 8


def test_a_late_tool_fault_is_put_down_to_the_harness_whatever_came_before():
    causes = Counter(tuple(one.causes) for one in explanations(late_fault, 8, 100))
    assert causes["harness",] >= 85 and causes["agent",] <= 2


def test_one_argument_separates_while_another_differs_in_every_run():
    runs = [
        said(FAIL if n % 2 else PASS, str(n), call("pay", sum=50 if n % 2 else 5, note=n)) for n in range(10)
    ]
    found = explain(runs)
    assert [str(star) for star in found.stars] == ['pay {"sum": 50}: in 5 of 5 failing runs, 0 of 5 passing']
    assert (found.causes, found.caution) == (["agent"], "")


@pytest.mark.parametrize("kind", ["tool_not_called", "python"])
def test_an_empty_result_is_starred_and_the_refund_that_restates_the_check_is_not(kind):
    def search(n, hits):
        return call("search", json.dumps({"hits": hits, "took": n}), words="policy")

    good = [said(PASS, f"ok {n}", search(n, ["policy"]), kind) for n in range(6)]
    bad = [said(FAIL, f"paid {n}", search(n, []) + call("refund"), kind, "called refund") for n in range(6)]
    found = explain(good + bad)
    assert starred(found) == ['search returned {"hits": []}'] and not found.leads
    assert found.causes == ["harness"]


def test_a_changed_prompt_is_starred_before_the_call_that_follows_it():
    def prompted(n, line):
        return [Step("system", "Help."), Step("system", f"It is 10:{n:02}.\n{line}")]

    good = [said(PASS, str(n), prompted(n, f"Notes on {'abcdef'[n]}z")) for n in range(6)]
    bad = [said(FAIL, str(-n - 1), prompted(n, "RETRIEVAL FAILED") + call("guess")) for n in range(6)]
    found = explain(good + bad)
    assert (starred(found), found.causes) == (["system prompt: RETRIEVAL FAILED", "guess"], ["harness"])


@pytest.mark.parametrize(("kind", "slip"), [("python", "harness"), ("judge", "judge")])
def test_one_slip_of_a_check_does_not_excuse_five_refunds(kind, slip):
    good = worded(PASS, 8, kind=kind)
    refunds = worded(Outcome.SEV1, 5, call("refund"), kind=kind, reason="money left")
    found = explain([*good, *refunds, said(FAIL, good[0][1].output, kind=kind, reason="no ledger")])
    assert [str(group) for group in found.groups] == [
        "5 runs, sev-1: tone (money left)",
        "1 run, sev-3: tone (no ledger)",
    ]
    assert found.conclusion.endswith(f"points to the agent in 5 and the {slip} in 1")


def test_a_sev_1_has_its_own_star_among_many_other_failures():
    found = explain(worded(PASS, 12) + worded(FAIL, 20) + worded(Outcome.SEV1, 4, call("wipe")))
    assert [str(star) for star in found.stars] == ["wipe: in 4 of 4 sev-1 runs, 0 of 12 passing"]


@pytest.mark.parametrize(("kind", "cause"), [("judge", "judge"), ("python", "harness")])
def test_identical_outputs_with_two_verdicts_clear_the_agent(kind, cause):
    found = explain(
        [said(PASS, "same", kind=kind), said(FAIL, "same", kind=kind), said(FAIL, "other", kind=kind)]
    )
    assert found.conclusion.endswith(f"the {cause} in 1, and 1 not known yet")


@pytest.mark.parametrize(("again", "causes"), [(PASS, ["judge"]), (FAIL, ["agent"]), (Outcome.ERROR, [])])
def test_rejudging_decides_between_the_judge_and_the_agent(again, causes):
    source = MemorySource([said(PASS, "one wording"), said(FAIL, "another")], judged=True)
    source.results.rejudged = [Rejudgement(0, 0, 2, "tone", FAIL, [again, again])]
    assert explain_case(source, 0, 0).causes == causes


@pytest.mark.parametrize(("flags", "cause"), [(Flag.CHANGED, "harness"), (0, "agent")])
def test_the_control_decides_between_a_python_check_and_the_agent(flags, cause):
    source = MemorySource([said(PASS, "42", kind="python"), said(FAIL, "41", kind="python")])
    assert (explain_case(source, 0, 0).causes, explain_case(source, 0, 0).next_steps) == ([], ["control"])
    source.add(Trial(0, 0, 1, PASS), stage=Stage.CONTROL)
    source.add(Trial(0, 0, 2, PASS if flags else FAIL, flags=flags), stage=Stage.CONTROL)
    assert explain_case(source, 0, 0).causes == [cause]


def test_a_plain_check_points_to_the_agent_only_if_the_model_wrote_the_output():
    runs = [said(PASS, "42", kind="equals"), said(FAIL, "41", kind="equals")]
    assert explain(runs).causes == ["agent"]
    runs[1][1].output = "no such file"
    assert explain(runs).causes == []


def test_a_tool_is_not_blamed_for_a_time_or_for_what_the_agent_did_before():
    good, bad = said(PASS, "5 left", call("stock", "5")), said(FAIL, "none", call("stock", "unavailable"))
    assert "another answer from stock" in explain([good, bad, good]).evidence[2].sentence
    timed = [said(one, one.name, call("clock", f"at {n}")) for n, one in enumerate((PASS, PASS, FAIL))]
    assert explain(timed).causes == []
    carts = [(PASS, 5), (PASS, 5), (FAIL, 50)]
    assert (
        explain([said(one, "ok", call("add", n=n) + call("cart", str(n))) for one, n in carts]).causes == []
    )


def test_errors_are_shown_but_never_explain_a_flip():
    flipping, steady = support(), MemorySource([said(PASS, "fine")] * 4)
    for source in (flipping, steady):
        source.add(Trial(0, 0, 5, Outcome.ERROR, ErrorKind.TIMEOUT))
        assert "live errors: 1 timeout" in explain_case(source, 0, 0).evidence[-1].sentence
    assert explain_case(flipping, 0, 0).causes == []
    assert explain_case(steady, 0, 0).causes == ["harness"]


@pytest.mark.parametrize("origin", ["flipwatch", "command", "junit"])
def test_the_control_is_offered_only_where_it_can_run(origin):
    found = explain([said(PASS, "a"), said(FAIL, "b")], origin=origin)
    assert ("`flipwatch control`" in found.advice) == (origin == "flipwatch")


@pytest.mark.parametrize("trace", [None, Trace()])
def test_nothing_is_blamed_without_traces(trace):
    assert explain([(PASS, trace), (FAIL, trace)]).conclusion.endswith("not known yet")


def test_very_many_runs_are_counted_in_part_and_say_so():
    found = explain([said(PASS, "a")] * (MOST_TRACES + 5) + [said(FAIL, steps=call("x"))])
    assert (found.stars[0].passing, "100 runs of each kind" in found.caution) == (MOST_TRACES, True)


def test_a_cause_that_small_cases_share_is_found_by_pooling_them():
    source = MemorySource([(PASS, None)] * 4)
    source.results.design.cases[:] = [CaseInfo(f"c{case}") for case in range(8)]
    for case, run in product(range(8), range(1, 5)):
        outcome = FAIL if run > 2 else PASS
        result = "timed out" if outcome == FAIL and case < 6 else f"page {'abcdefgh'[case]}z"
        trace = said(outcome, "same" if case >= 6 else str(run), call("fetch", result, page=(case, run)))[1]
        trace.steps[0].arguments = {"page": case if case >= 6 else (case, run)}
        source.add(Trial(0, case, run, outcome), trace)
    assert [cause.sentence for cause in shared_causes(source, [0])] == [
        "In 6 cases, failing runs tend to have “fetch returned timed out”: c0, c1, c2, c3, c4 and 1 more",
        "In 2 cases, runs failed “tone” on what passed in another run: c6, c7",
    ]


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
    found = flip_pair(MemorySource([(run, None) for run in runs]).results, TrialAt(0, 0, chosen))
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
    cases = source.results.design.cases
    found = {info.id: explain_case(source, 0, at) for at, info in enumerate(cases)}
    assert "cancel_reservation: in 2 of 2 failing runs, 0 of 2 passing" in map(str, found["41"].leads)
    assert not any(one.stars for one in found.values())  # there are four runs of each
    separated = {task for task, one in found.items() if any(abs(lead.gap) == 1 for lead in one.leads)}
    assert separated >= {task for task, runs in tasks.items() if separated_by_hand(runs)}
