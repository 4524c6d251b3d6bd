"""Results on which an earlier gate decided wrongly, read as a user's files are."""

from contextlib import closing

import msgspec
import numpy as np
import pytest

import flipwatch
from flipwatch.core.errors import InputError
from flipwatch.core.model.records import Outcome, Trial
from flipwatch.core.model.rule import Rule
from flipwatch.core.readers import open_results
from flipwatch.core.suite.rule_file import apply_rule
from flipwatch.core.summary import summarise
from tests.core.summary.made import from_scores, from_text, rotated
from tests.projects import python_arm

GOOD, BAD = "PPPPP ", "FFFFF "


def under(rule, *paths):
    with closing(open_results(list(map(str, paths)))) as source:
        apply_rule(rule, source.results.design)
        return summarise(source.results)


@pytest.fixture
def gate(tmp_path):
    """Decide on two arms written like "PPF PfP"; a small letter is a non-compliant trial."""

    def decide(old, new, families=(), rule=""):
        rows = ["arm,case,run,verdict,compliant,family"]
        for arm, text in (("old", old), ("new", new)):
            for case, runs in enumerate(text.split()):
                family = families[case] if case < len(families) else "rest" if families else ""
                rows += [
                    f"{arm},c{case},{run},{'pass' if letter in 'Pp' else 'fail'},{letter.isupper()},{family}"
                    for run, letter in enumerate(runs, 1)
                ]
        (tmp_path / "runs.csv").write_text("\n".join(rows))
        (tmp_path / "rule.toml").write_text(rule)
        summary = under(tmp_path / "rule.toml", tmp_path / "runs.csv")
        return summary.decision, summary.arms[1].gate.reasons, summary.comparisons[0]

    return decide


def test_four_broken_cases_block_by_name(gate):
    decision, reasons, _ = gate(GOOD * 50, BAD * 4 + GOOD * 46)
    assert (decision, reasons[0].rule) == ("blocked", "broken_case")
    assert reasons[0].message == "new broke 4 cases that old passes: c0, c1, c2, c3"


def test_broken_cases_block_however_good_the_mean(gate):
    decision, reasons, comparison = gate(GOOD * 30 + BAD * 20, BAD * 8 + GOOD * 42)
    assert (decision, comparison.finding) == ("blocked", "better")
    assert [(reason.rule, len(reason.cases)) for reason in reasons] == [("broken_case", 8)]


def test_five_of_a_hundred_cases_lost_over_thirty_runs(gate):
    good, bad = "P" * 30 + " ", "F" * 30 + " "
    decision, _, comparison = gate(good * 100, bad * 5 + good * 95)
    assert (decision, comparison.broken_cases) == ("blocked", ["c0", "c1", "c2", "c3", "c4"])


@pytest.mark.parametrize(
    ("old", "new"),
    [(GOOD * 5, rotated("PPFFF " * 5)), (GOOD * 10, BAD * 5 + GOOD * 5)],
)
def test_a_large_loss_on_few_cases_blocks(gate, old, new):
    assert gate(old, new)[0] == "blocked"


def test_a_family_that_collapses_blocks_by_name(gate):
    decision, reasons, comparison = gate(GOOD * 50, "PFFFF " + BAD * 3 + GOOD * 46, ["outage"] * 4)
    assert (decision, comparison.broken_families) == ("blocked", ["outage"])
    assert "new broke family outage: 100% became 5%" in [reason.message for reason in reasons]


def test_a_large_loss_in_one_run_is_no_pass(gate):
    assert gate("P " * 6, "P " + "F " * 5)[0] == "blocked"


def test_a_candidate_with_two_of_fifty_cases_is_undecided(gate):
    decision, reasons, comparison = gate(GOOD * 50, GOOD * 2)
    assert (decision, reasons[0].rule, len(reasons[0].cases)) == ("undecided", "missing_cases", 48)
    assert (comparison.baseline_mean, comparison.candidate_mean, comparison.runs_to_settle) == (1, 1, None)


def test_a_missing_case_may_be_listed_as_known(gate):
    assert gate(GOOD * 50, GOOD * 49)[0] == "undecided"
    assert gate(GOOD * 50, GOOD * 49, rule='known = ["c49"]')[0] == "pass"


def test_failures_that_do_not_comply_are_not_left_out(gate):
    decision, reasons, comparison = gate(GOOD * 20, GOOD * 2 + "fffff " * 18)
    assert (decision, reasons[0].rule, comparison.compliance) == ("undecided", "noncompliant", (1, 0.1))


def test_failures_that_do_not_comply_make_no_winner(gate):
    decision, _, comparison = gate(rotated("PPPFF " * 20), rotated("PPPfF " * 18 + "PPPFF " * 2))
    assert (decision, comparison.finding) == ("undecided", "unproven")


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("", "blocked"),
        ('known = ["hard"]', "pass"),
        ('known = ["c0"]', "pass"),
        ("family_floor.hard = 0", "pass"),
    ],
)
def test_a_family_that_fails_in_both_arms_has_a_way_out(gate, rule, expected):
    decision, reasons, _ = gate(BAD * 11 + GOOD * 9, BAD + GOOD * 19, ["hard"], rule)
    assert decision == expected
    assert all("old fails it too" in reason.message and "`known`" in reason.advice for reason in reasons)


def test_a_case_that_the_hunt_names_blocks():
    results = from_text("PP " * 200, "FF " + "PP " * 199, rule=Rule(hunt=True))
    results.hunt.add(
        Trial(arm, 0, run, (Outcome.PASS, Outcome.SEV3)[arm]) for arm in (0, 1) for run in range(1, 13)
    )
    summary = summarise(results)
    assert (summary.decision, summary.arms[1].gate.reasons[0].rule) == ("blocked", "broken_case")


def test_a_rule_is_stored_and_hashed_with_every_field():
    assert set(msgspec.to_builtins(Rule())) == set(Rule.__struct_fields__)
    assert Rule().hash() == Rule(min_runs=5, alpha=0.05).hash() != Rule(min_runs=4).hash()


def test_a_floor_is_on_the_pass_rate_whatever_the_metric(gate):
    with pytest.raises(InputError, match="a floor is on the pass rate"):
        gate(GOOD, GOOD, rule='metric = "latency"\nfloor = 2.0')
    (reason,) = summarise(from_text(GOOD, rule=Rule(metric="latency", floor=2.0))).arms[0].gate.reasons
    assert (reason.decision, reason.message) == (
        "undecided",
        "the floor of 2 on the suite is not a pass rate",
    )


@pytest.mark.parametrize("stop_early", [False, True])
@pytest.mark.parametrize("runs", [10, 25])
def test_runs_too_few_to_show_a_rare_zero_are_not_equivalent(stop_early, runs):
    scores = np.random.default_rng(0).normal(0.8, 0.005, (2, 1, runs))
    summary = summarise(from_scores(scores, rule=Rule(stop_early=stop_early)))
    assert (summary.decision, summary.comparisons[0].finding) == ("undecided", "unproven")


def test_watching_does_not_pass_a_score_that_is_0_one_run_in_twenty():
    rng = np.random.default_rng(0)
    scores = rng.normal(0.8, 0.01, (100, 2, 10, 20))
    scores[:, 1] *= rng.random((100, 10, 20)) > 0.05
    decisions = [summarise(from_scores(each, rule=Rule(stop_early=True))).decision for each in scores]
    assert decisions.count("pass") <= 8


def test_experiments_are_compared_only_where_case_and_checks_are_the_same(project):
    project.write("agent.py", "def answer(case): return 'YES'")

    def run(name, check, question="question"):
        cases = [{"id": f"c{case}", "input": "question" if case else question} for case in range(12)]
        checks = f'[[checks]]\nkind = "contains"\nvalue = "yes"\nignore_case = {check}\n'
        project.suite(python_arm(), checks, cases, repeat=5)
        flipwatch.run(project.path, out=project.folder / name)
        return project.folder / name

    strict, lenient, reworded = run("a", "false"), run("b", "true"), run("c", "true", "another")
    summary = flipwatch.report(strict, lenient)
    assert (summary.decision, summary.comparisons[0].finding) == ("undecided", "unproven")
    assert [(reason.rule, len(reason.cases)) for reason in summary.arms[1].gate.reasons] == [
        ("incomparable", 12)
    ]
    summary = flipwatch.report(lenient, reworded)
    assert (summary.comparisons[0].cases, summary.comparisons[0].incomparable) == (11, ["c0"])

    project.write("later.toml", "stop_early = true")
    later = under(project.folder / "later.toml", lenient, reworded)
    assert later.comparisons[0].test == summary.comparisons[0].test == "z test on run noise"
