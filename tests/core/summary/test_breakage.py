import numpy as np
import pytest

from flipwatch.core.model.records import Outcome, Trial
from flipwatch.core.model.results import ArmInfo, CaseInfo, Selection
from flipwatch.core.model.rule import Rule
from flipwatch.core.summary import summarise
from tests.core.summary.made import from_scores, from_text, rerun, rotated

# Cases that flip, so that one case's fall from 5 of 5 to none could be luck.
NOISY = rotated("PPPFF PPFFF " * 10), rotated("PFPFF FPFPP " * 10)
GOOD, BAD = "PPPPP ", "FFFFF "
STORED = [ArmInfo("main", stored="main.flipwatch"), ArmInfo("pr")]


def one_suspect(**design):
    return from_text(GOOD + NOISY[0] + GOOD * 80, BAD + NOISY[1] + GOOD * 80, **design)


def outcome(results):
    summary = summarise(results)
    return summary.decision, [reason.rule for reason in summary.arms[1].gate.reasons]


@pytest.mark.parametrize(
    ("fresh", "status", "expected"),
    [
        (("", ""), "waiting", ("undecided", ["suspect"])),
        (("P" * 6, "F" * 6), "waiting", ("undecided", ["suspect"])),
        (("P" * 10, "F" * 10), "broken", ("blocked", ["broken_case"])),
        (("P" * 10, "P" * 5 + "F" * 5), "broken", ("blocked", ["broken_case"])),  # p = 0.016
        (("P" * 10, "P" * 6 + "F" * 4), "cleared", ("pass", [])),  # p = 0.043
        (("P" * 10, "PP" + "E" * 8), "waiting", ("undecided", ["suspect"])),
        (("P" * 10, "PP" + "?" * 8), "waiting", ("undecided", ["suspect"])),
        (("P" * 10, "P" * 9 + "E"), "cleared", ("pass", [])),
        (("P" * 10, "P" * 9 + "1"), "cleared", ("blocked", ["sev1"])),
    ],
)
def test_fresh_runs_block_or_clear_a_suspect(fresh, status, expected):
    results = rerun(one_suspect(), 0, *fresh)
    assert outcome(results) == expected
    comparison = summarise(results).comparisons[0]
    assert [(suspect.case, suspect.status) for suspect in comparison.suspects] == [("c0", status)]
    assert comparison.difference == pytest.approx(-1 / 101)  # they enter no other figure


def test_an_error_does_not_hide_a_suspect():
    results = from_text(GOOD + NOISY[0] + GOOD * 80, "FFEFF " + NOISY[1] + GOOD * 80)
    assert outcome(results) == ("undecided", ["suspect"])


def test_a_case_with_only_errors_is_not_left_out():
    decision, rules = outcome(from_text(GOOD * 200, "EEEEE " + GOOD * 199))
    assert (decision, rules) == ("undecided", ["errors"])


def test_a_suspect_that_cannot_be_rerun_waits_unless_luck_explains_it():
    assert outcome(one_suspect(origin="table", runs=None)) == ("undecided", ["suspect"])
    assert summarise(one_suspect(origin="table", runs=None)).comparisons[0].runs_to_settle == 10
    halves = [rotated(each * 130) for each in ("PPPFF PPFFF ", "PPFFF PPPFF ")]  # 261 cases at 1 in 252
    lucky = from_text(GOOD + halves[0], BAD + halves[1], origin="table", runs=None)
    assert not summarise(lucky).comparisons[0].suspects


def test_added_runs_prove_a_case_that_broke():
    old, new = (" ".join(2 * case for case in each.split()) for each in (GOOD + NOISY[0], BAD + NOISY[1]))
    results = from_text(old, new, runs=5)
    assert summarise(results).comparisons[0].broken_cases == ["c0"]


def test_another_candidate_never_makes_a_pass_easier():
    old, new = GOOD + BAD + NOISY[0][:18] + GOOD * 80, BAD + GOOD + NOISY[1][:18] + GOOD * 80
    assert outcome(from_text(old, new, origin="table", runs=None)) == ("blocked", ["broken_case"])
    assert outcome(from_text(old, new, old, origin="table", runs=None)) == ("undecided", ["suspect"])
    slightly = rotated("PPPPF " * 6) + GOOD * 94  # z = 2.27
    assert outcome(from_text(GOOD * 100, slightly)) == ("blocked", ["worse"])
    assert outcome(from_text(GOOD * 100, slightly, slightly, slightly)) == ("undecided", ["unproven_loss"])


def test_a_known_case_does_not_block_unless_it_is_critical():
    cases = [CaseInfo(f"c{case}", "roadmap" if case < 2 else "rest") for case in range(50)]
    arms = GOOD + BAD + GOOD * 48, BAD + GOOD + GOOD * 48
    assert outcome(from_text(*arms, cases=cases)) == ("blocked", ["broken_case"])
    known = from_text(*arms, cases=cases, rule=Rule(known=["roadmap"]))
    assert (outcome(known), summarise(known).arms[1].gate.known_passing) == (("pass", []), ["c1"])
    cases[0].critical = True
    assert outcome(from_text(*arms, cases=cases, rule=Rule(known=["c0"])))[1] == ["critical", "broken_case"]


def test_a_family_can_break_with_no_single_case_shown_broken():
    cases = [CaseInfo(f"c{case}", "billing" if case < 6 else "rest") for case in range(56)]
    results = from_text(GOOD * 6 + BAD * 5 + GOOD * 45, rotated("PPFFF " * 6) + GOOD * 50, cases=cases)
    comparison = summarise(results).comparisons[0]
    assert (outcome(results), comparison.broken_cases) == (("blocked", ["broken_family"]), [])
    billing = comparison.families[0]
    assert (billing.baseline, billing.candidate, billing.pairs.baseline_only) == pytest.approx((1, 0.4, 18))
    assert billing.interval == pytest.approx(
        -0.6 + np.array([-1.96, 1.96]) * (5 * 6 * 0.3 + 1) ** 0.5 / 30, abs=1e-4
    )


def test_one_broken_case_does_not_name_its_family():
    cases = [CaseInfo(f"c{case}", "ab"[case % 2]) for case in range(10)]
    good = "P" * 30 + " "
    comparison = summarise(from_text(good * 10, "F" * 30 + " " + good * 9, cases=cases)).comparisons[0]
    assert (comparison.broken_cases, comparison.broken_families) == (["c0"], [])


def test_a_case_whose_score_collapses_blocks_though_the_mean_rose():
    scores = np.random.default_rng(0).normal([[[0.7]], [[0.8]]], 0.05, (2, 40, 10))
    scores[1, 7] -= 0.7
    summary = summarise(from_scores(scores))
    assert (summary.comparisons[0].finding, summary.comparisons[0].broken_cases) == ("better", ["c7"])


def test_a_case_that_fails_blocks_where_a_number_decides():
    seconds = np.random.default_rng(0).normal([[[3]], [[2]]], 0.1, (2, 20, 5))
    results = from_text(GOOD * 20, BAD + GOOD * 19, columns={"seconds": seconds}, rule=Rule(metric="latency"))
    assert outcome(results) == ("blocked", ["broken_case"])


@pytest.mark.parametrize(("fresh", "status"), [("F" * 20, "broken"), ("PPP" + "F" * 17, "cleared")])
def test_a_stored_baselines_suspect_is_judged_against_all_its_earlier_runs(fresh, status):
    results = rerun(one_suspect(arms=STORED), 0, "", fresh)
    assert summarise(results).comparisons[0].suspects[0].status == status


def test_each_chosen_case_is_fixed_failing_or_not_shown_yet():
    old = "FFFFF--- FFFFF--- PPFFF--- PPPPF--- PPPPP--- PPPPP--- --------"
    new = "PPPPPPPP PPPPPPPF PPPPPPPP PPPPPPPP PPPPPPPP PPPPPPPF PPPPPPPP"
    results = from_text(old, new, arms=STORED, selection=Selection(50))
    summary = summarise(results)
    assert [(fix.status, fix.runs_needed) for fix in summary.comparisons[0].fixes] == [
        ("fixed", None),
        ("still failing", None),
        ("not shown yet", 21),
        ("not shown yet", None),  # one failure is all that picking it takes, so it shows nothing
        ("still passing", None),
        ("newly failing", None),
        ("not shown yet", None),
    ]
    assert (outcome(results), summary.comparisons[0].finding) == (
        ("undecided", ["missing_cases"]),
        "unproven",
    )

    results.progress.case_runs = {2: 21}
    results.trials.add(Trial(1, 2, run, Outcome.PASS) for run in range(9, 22))
    later = summarise(results)
    assert later.comparisons[0].fixes[2].status == "fixed"
    assert (later.arms[1].trials, later.comparisons[0].difference) == (56, summary.comparisons[0].difference)


def test_part_of_a_suite_never_passes():
    summary = summarise(from_text(GOOD * 3, selection=Selection(50)))
    assert summary.arms[0].gate.reasons[0].message == "only 3 of the suite's 50 cases ran"
    assert (summary.decision, summarise(from_text(GOOD * 3, selection=Selection(3))).decision) == (
        "undecided",
        "pass",
    )
