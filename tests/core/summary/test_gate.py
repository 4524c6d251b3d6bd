import pytest

from flipwatch.core.model.records import Flag, Outcome, Trial
from flipwatch.core.model.results import CaseInfo
from flipwatch.core.model.rule import Rule, Scoring
from flipwatch.core.summary import summarise
from tests.core.summary.made import from_scores, from_text


def reasons(results, arm=-1):
    return [
        (reason.rule, reason.decision, reason.cases) for reason in summarise(results).arms[arm].gate.reasons
    ]


def test_three_families_of_five_cases_run_twice():
    cases = [
        CaseInfo(f"{family}-{number}", family, family == "outage", f"{family} team")
        for family in ("billing", "account", "outage")
        for number in range(1, 6)
    ]
    a = "PP PP PP PP PP  PP PF PP PP PP  FF PF PP PP PP"
    b = "PP PP PP PP PP  PP PF PF PP PP  FF FF FF FF FF"
    summary = summarise(from_text(a, b, cases=cases))
    assert [(arm.passed, arm.trials, arm.gate.decision) for arm in summary.arms] == [
        (26, 30, "blocked"),
        (18, 30, "blocked"),
    ]
    (first,), (second, family) = (arm.gate.reasons for arm in summary.arms)
    assert (first.message, first.cases) == ("3 failed trials of critical cases", ["outage-1", "outage-2"])
    assert (second.message, len(second.cases), second.owners) == (
        "10 failed trials of critical cases",
        5,
        ["outage team"],
    )
    assert family.message == "no pass in family outage: 0 of 10"
    assert [(each.passed, each.graded) for each in summary.arms[1].families] == [(10, 10), (8, 10), (0, 10)]


def test_the_decision_follows_the_candidates_or_the_only_arm():
    assert summarise(from_text("P1")).decision == "blocked"
    assert summarise(from_text("P1", "PP")).decision == "pass"
    assert summarise(from_text("PP", "PP", "P1")).decision == "blocked"
    assert summarise(from_text("PP", "PP", "P?")).decision == "undecided"


def test_a_sev1_blocks_at_once_but_a_floor_waits_for_the_end():
    assert summarise(from_text("1. ..", status="running")).decision == "blocked"
    running = from_text("F. F.", status="running", rule=Rule(floor=0.2))
    assert reasons(running) == [("incomplete", "undecided", [])]


def test_errors_leave_it_undecided_past_the_limit_or_on_a_critical_case():
    assert reasons(from_text("P" * 19 + "E")) == []
    assert reasons(from_text("P" * 18 + "E")) == [("errors", "undecided", ["c0"])]
    critical = from_text("P" * 19 + "E", cases=[CaseInfo("c", critical=True)])
    assert reasons(critical) == [("critical_error", "undecided", ["c"])]
    assert summarise(from_text("EE", rule=Rule(error_limit=1))).decision == "undecided"


def test_an_unclear_verdict_waits_for_a_review():
    results = from_text("P? ??", rule=Rule(floor=0.9))
    assert reasons(results) == [("review", "undecided", ["c0", "c1"])]
    assert [(ref.case, ref.run) for ref in summarise(results).review_queue] == [
        ("c0", 2),
        ("c1", 1),
        ("c1", 2),
    ]
    assert reasons(from_text("P?", "PP")) == [("review", "undecided", ["c0"])]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (Rule(floor=0.75), []),
        (Rule(floor=0.8), [("floor", "blocked", ["c"])]),
        (Rule(family_floor=0.5), [("floor", "blocked", ["c"])]),
        (Rule(family_floor={"x": 1}), []),
        (Rule(case_floor=0.3), [("floor", "blocked", ["c"])]),
        (Rule(case_floor={"a": 1, "c": 0.25}), []),
        (Rule(case_floor={"typo": 1}), [("floor", "undecided", [])]),
    ],
)
def test_floors(rule, expected):
    cases = [CaseInfo("a", "x"), CaseInfo("b", "x"), CaseInfo("c", "y")]
    assert reasons(from_text("PPPP PPPP PFFF", cases=cases, rule=rule)) == expected


def test_a_floor_is_a_ceiling_where_lower_is_better():
    for floor, decision in [(3, "pass"), (1, "blocked")]:
        results = from_scores([[[1, 2, 3]]], scoring=Scoring("loss", "lower"), rule=Rule(floor=floor))
        assert summarise(results).decision == decision


def test_worse_blocks_and_names_the_cases_lost():
    found = reasons(from_text("PP " * 8, "PF " * 6 + "FF PP"))
    assert found == [("worse", "blocked", ["c6", "c0", "c1", "c2", "c3", "c4", "c5"])]


def test_an_unproven_win_is_undecided_where_better_is_required():
    assert reasons(from_text("PF PP", "PP PP", rule=Rule(require="better"))) == [
        ("not_better", "undecided", [])
    ]


def test_unequal_error_rates_confound():
    assert reasons(from_text("P" * 190 + "E" * 10, "P" * 200)) == [("confounded", "undecided", ["c0"])]


def test_unequal_control_failures_confound():
    results = from_text("P" * 20, "P" * 20)
    results.control.add(
        Trial(arm, 0, run, Outcome.PASS, flags=Flag.DROPPED * (arm and run <= 6))
        for arm in (0, 1)
        for run in range(1, 21)
    )
    assert reasons(results) == [("confounded", "undecided", ["c0"])]


def test_a_fixed_rule_cannot_be_applied_to_an_experiment_that_ended_early():
    results = from_text("PP. PP.", "PP. PP.", rule=Rule(min_runs=2), rule_applied_later=True)
    results.progress.ended_early = True
    assert reasons(results) == [("incomplete", "undecided", [])]


@pytest.mark.parametrize(("min_runs", "expected"), [(2, "floor"), (5, "incomplete")])
def test_an_early_end_is_no_way_past_a_floor(min_runs, expected):
    results = from_text("PF... PP...", rule=Rule(floor=0.9, min_runs=min_runs), rule_applied_later=True)
    results.progress.ended_early = True
    assert [rule for rule, *_ in reasons(results)] == [expected]


def test_a_plain_loss_that_the_test_cannot_find_does_not_pass():
    good, bad = "P" * 20 + " ", "F" * 20 + " "
    few_cases = from_text(good * 5, bad * 4 + good)
    added_runs = from_text(good * 8, ("P" + bad[1:]) * 8, runs=1)
    for results, lost in [(few_cases, 4), (added_runs, 8)]:
        assert summarise(results).comparisons[0].finding == "unproven"
        assert reasons(results) == [("unproven_loss", "undecided", [f"c{case}" for case in range(lost)])]
    assert reasons(from_text(good * 50, bad + good * 49)) == []  # within the margin
    assert reasons(from_text(bad * 4 + good, good * 5)) == []


@pytest.mark.parametrize("stop_early", [False, True])
def test_a_loss_made_of_unclear_verdicts_waits_for_the_review(stop_early):
    def rules(candidate):
        results = from_text("PPPPP " * 30, candidate * 30, rule=Rule(stop_early=stop_early))
        return [rule for rule, *_ in reasons(results)]

    assert rules("P?P?P ") == ["review"]
    assert rules("P?PFP ") == ["worse", "review"]


def test_a_family_with_no_compliant_trial_does_not_pass():
    flags = [[[0], [Flag.NONCOMPLIANT]]]
    results = from_text("PP PP", cases=[CaseInfo("a", "x"), CaseInfo("b", "y")], columns={"flags": flags})
    assert reasons(results) == [("incomplete", "undecided", ["b"])]


def test_a_sequence_too_short_to_speak_is_no_pass():
    scores = [[[9, 9.1, 9.2, 9, 9.1]], [[1, 1.1, 1, 1.2, 1]]]
    assert reasons(from_scores(scores, rule=Rule(stop_early=True))) == [("incomplete", "undecided", [])]
