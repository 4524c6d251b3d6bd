import numpy as np
import pytest
from scipy import stats

from flipwatch.core.model.comparison import Pairs
from flipwatch.core.model.records import Flag, Outcome
from flipwatch.core.model.results import ArmInfo
from flipwatch.core.model.rule import Rule, Scoring
from flipwatch.core.summary import summarise
from tests.core.summary.made import from_grid, from_passes, from_scores, from_text, rotated

WEAK, STRONG = rotated("PFFFF " * 8 + "PPPPP " * 12), rotated("PPPPF " * 8 + "PPPPP " * 12)
ERROR = (5 * 8 * 0.3 + 1) ** 0.5 / 100
P = 2 * stats.norm.sf(0.24 / ERROR)


def compared(results):
    return summarise(results).comparisons[0]


def test_a_clear_win():
    found = compared(from_text(WEAK, STRONG))
    assert (found.finding, found.extends, found.p) == ("better", True, pytest.approx(P))
    assert (found.baseline_mean, found.candidate_mean, found.difference) == pytest.approx((0.68, 0.92, 0.24))
    assert found.suite_interval == pytest.approx(stats.norm.interval(0.95, 0.24, ERROR))
    assert found.pairs == Pairs(both=68, baseline_only=0, candidate_only=24, neither=8)
    assert found.sentence == (
        "B is better than A on this suite: its pass rate is 24 points higher, "
        "and that extends to similar cases."
    )
    assert compared(from_text(STRONG, WEAK)).finding == "worse"


def test_moves_are_listed_worst_first():
    moves = compared(from_text("PF PP PP PF", "PP FF PF FP")).moves
    assert [(move.case, move.candidate - move.baseline) for move in moves] == [
        ("c1", -1),
        ("c2", -0.5),
        ("c0", 0.5),
    ]


@pytest.mark.parametrize("status", ["running", "stopped"])
def test_the_p_value_is_withheld_until_the_planned_end(status):
    found = compared(from_text(WEAK + "PPPP.", STRONG + "PPPPP", status=status))
    assert (found.p, found.finding) == (None, "unproven")


@pytest.mark.parametrize(("added", "status"), [("F", "complete"), (".", "running")])
def test_a_finding_that_added_runs_do_not_overturn_stands_with_its_own_figures(added, status):
    weak, strong = WEAK.replace(" ", added.replace("F", "P") + " "), STRONG.replace(" ", added + " ")
    found = compared(from_text(weak + "PPPPPP", strong + "PPPPPP", runs=5, status=status))
    assert found.finding == ("better" if status == "running" else "unproven")
    assert found.suite_interval[0] < found.difference < found.suite_interval[1]


def test_added_runs_can_find_a_winner():
    weak, strong = (rotated(case * 4 + " ") for case in ("PFFFF", "PPPPF"))
    found = compared(from_text(weak * 2, strong * 2, runs=1))
    assert (found.finding, found.test, found.p) == ("better", "confidence sequence", None)


def test_a_win_needs_enough_runs_but_a_loss_does_not():
    arms = ("FF " * 10 + "PP", "PP " * 11)
    found = compared(from_text(*arms))
    assert (found.finding, found.p < 0.01) == ("unproven", True)
    assert "needs 5 runs" in found.sentence
    assert compared(from_text(*arms, rule=Rule(min_runs=2))).finding == "better"
    assert compared(from_text(*reversed(arms))).finding == "worse"


@pytest.mark.parametrize("stop_early", [False, True])
def test_failures_that_end_as_errors_make_no_winner(stop_early):
    arms = (rotated("PPPPPF " * 8) + "PPPPPP " * 40, rotated("PPPPPE " * 8) + "PPPPPP " * 40)
    found = compared(from_text(*arms, rule=Rule(stop_early=stop_early)))
    assert found.finding != "better"
    assert stop_early or (found.p < 0.01 and "errors could account" in found.sentence)


def test_a_win_must_stay_significant_with_its_errors_as_fails():
    old, new = rotated("PPPPF " * 8) + "PPPPP " * 40, "PPPPP " * 8
    assert compared(from_text(old, new + "PPPPP " * 40)).finding == "better"
    found = compared(from_text(old, new + rotated("PPPPE " * 5) + "PPPPP " * 35))  # still 3 passes ahead
    assert (found.finding, "errors could account" in found.sentence) == ("unproven", True)


def test_a_stray_error_does_not_spoil_a_clear_win():
    assert compared(from_text(WEAK + "PPPPP", STRONG + "PPEPP")).finding == "better"


def test_equivalence_takes_evidence():
    same = np.ones((2, 50, 8))
    assert compared(from_passes(same)).finding == "equivalent"
    assert compared(from_passes(same[:, :5])).finding == "unproven"
    errored = np.where(np.random.default_rng(0).random(same.shape) < 0.04, Outcome.ERROR, same * Outcome.PASS)
    assert compared(from_grid(errored)).finding == "unproven"


def test_several_candidates_split_alpha():
    weak, strong = rotated("PPPPF " * 5), "PPPPP " * 5  # z = 5 / √6, so p = 0.041
    assert compared(from_text(weak, strong)).finding == "better"
    assert compared(from_text(weak, strong, strong)).finding == "unproven"


def test_arms_with_different_cases_are_compared_on_the_common_ones():
    summary = summarise(from_text("PP PF FF --", "-- PP PF FF", origin="table", runs=None))
    found = summary.comparisons[0]
    assert (found.missing_cases, found.new_cases) == (["c0"], ["c3"])
    assert (found.baseline_mean, found.candidate_mean) == (0.25, 0.75)
    assert (found.paired, found.cases, found.difference) == (True, 2, 0.5)


def test_arms_with_no_case_in_common_are_unpaired_and_never_better():
    arms = ("FFFFF " * 15 + "PPPPP " * 5 + "----- " * 20, "----- " * 20 + "PPPPP " * 20)
    found = compared(from_text(*arms, origin="table", runs=None))
    assert (found.paired, found.finding, found.difference) == (False, "unproven", 0.75)
    assert found.p == pytest.approx(stats.chi2_contingency([[5, 15], [20, 0]], correction=False).pvalue)


def test_one_case_is_compared_by_its_runs():
    found = compared(from_text("PF" * 10, "P" * 20))
    assert (found.finding, found.extends) == ("better", False)
    assert found.p == pytest.approx(2 * stats.norm.sf(0.5 / (0.25 / 19 + 1 / 400) ** 0.5))
    assert found.interval[0] > 0


def test_other_metrics_are_exploratory_unless_the_rule_lists_them():
    seconds = np.random.default_rng(0).normal([[[2]], [[3]]], 0.1, (2, 20, 5))
    for listed, finding, decision in [([], None, "pass"), (["latency"], "worse", "blocked")]:
        summary = summarise(
            from_text(STRONG, STRONG, columns={"seconds": seconds}, rule=Rule(secondary=listed))
        )
        latency = summary.comparisons[0].secondary[0]
        assert (latency.metric, latency.finding, summary.decision) == ("latency", finding, decision)
        if not listed:
            expected = stats.ttest_rel(seconds[1].mean(axis=1), seconds[0].mean(axis=1)).confidence_interval()
            assert (
                0.8 < latency.interval[0] <= expected.low < expected.high <= latency.interval[1] + 1e-6 < 1.2
            )


@pytest.mark.parametrize(("direction", "finding"), [("higher", "better"), ("lower", "worse")])
def test_one_scored_task_is_compared_by_welchs_test(direction, finding):
    scores = np.random.default_rng(0).normal([[[0]], [[2]]], 1, (2, 1, 12))
    summary = summarise(from_scores(scores, scoring=Scoring("s", direction)))
    found, arm = summary.comparisons[0], summary.arms[0]
    assert found.p == pytest.approx(stats.ttest_ind(*scores[:, 0], equal_var=False).pvalue)
    assert (found.finding, found.paired) == (finding, False)
    assert arm.best == (scores[0].max() if direction == "higher" else scores[0].min())
    assert summary.scores.gaps[0].stronger == ("B" if direction == "higher" else "A")


def test_noncompliant_scores_are_counted_and_left_out():
    scores = np.array([[[9, 8, 3, 2, 1, 2.5, np.nan]]])
    summary = summarise(from_scores(scores, noncompliant=[1, 1, 0, 0, 0, 1, 0]))
    arm = summary.arms[0]
    assert (arm.mean, arm.sd, arm.best, arm.best_of_all, arm.noncompliant, arm.errors) == (2, 1, 3, 9, 3, 1)
    assert summary.scores.noncompliant_on_top == 2
    assert summary.scores.best_of[0].none_compliant == pytest.approx(4 / 7)


def test_gains_by_factor():
    levels = [("a", "old"), ("b", "old"), ("a", "new"), ("b", "new")]
    arms = [ArmInfo(f"{agent} {model}", factors={"agent": agent, "model": model}) for agent, model in levels]
    scores = np.array([0, 0.5, 1, 3.5])[:, None, None] + [-1, 0, 1]
    summary = summarise(from_scores(scores, arms=arms)).scores
    gain = next(gain for gain in summary.gains if gain.factor == "model")
    assert (gain.before, gain.after, gain.pooled, gain.by_level) == ("old", "new", 2, {"a": 1, "b": 3})
    assert (gain.chi2, gain.runs_needed) == pytest.approx((3, 4))
    assert [(gap.gap, gap.shared) for gap in summary.gaps[:2]] == [
        (3, {"agent": "b"}),
        (2.5, {"model": "new"}),
    ]


def test_scores_are_equivalent_once_a_rare_zero_is_ruled_out():
    scores = np.random.default_rng(0).normal(0.7, 0.01, (2, 1, 70))
    assert compared(from_scores(scores[:, :, :30], origin="table")).finding == "unproven"
    assert compared(from_scores(scores, origin="table")).finding == "equivalent"


def test_shared_calls_leave_untouched_cases_out_of_the_noise():
    old = np.random.default_rng(0).random((50, 5)) < 0.5
    new = old.copy()
    new[:3] = np.roll(old[:3], 1, axis=1)
    flags = np.zeros((2, 50, 5), int)
    flags[0, 3:20] = flags[1, 20:] = Flag.UNTOUCHED  # on whichever arm ran later
    summary = summarise(from_passes([old, new], columns={"flags": flags}, share=True))
    assert (summary.decision, summary.comparisons[0].touched) == ("pass", ["c0", "c1", "c2"])
    assert summarise(from_passes([old, new], origin="table")).decision == "undecided"


def test_experiments_read_together_share_no_plan():
    summary = summarise(from_text("PF " * 20 + "-- " * 20, "-- " * 20 + "PP " * 20, runs=None))
    found = summary.comparisons[0]
    assert (found.paired, found.suite_interval, summary.planned) == (False, None, 80)
    assert summary.arms[1].suite_interval[0] > 0.5  # the other arm's cases are not missing from it
    assert "share no case" in found.sentence


def test_one_cases_runs_do_not_meet_min_runs_for_the_rest():
    arms = ("FFFFF " + "F---- " * 40, "PPPPP " + "P---- " * 40)
    found = compared(from_text(*arms, origin="table", runs=None, rule=Rule(stop_early=True)))
    assert (found.finding, "needs 5 runs" in found.sentence) == ("unproven", True)


def test_the_sequence_compares_scores_that_never_vary():
    steady = np.linspace(0.5, 0.9, 20)[:, None].repeat(5, axis=1)
    found = compared(from_scores([steady, steady - 0.3], rule=Rule(stop_early=True)))
    assert found.finding == "worse"
    assert -0.4 < found.suite_interval[0] < -0.3 < found.suite_interval[1] < -0.2
