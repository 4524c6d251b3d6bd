"""Figures that once misled, and those of sweeps, spending and regrading."""

import math

import numpy as np
import pytest
from scipy import stats

from benchmarks import coverage
from flipwatch.core.model.records import Flag, Outcome, Rejudgement, Trial
from flipwatch.core.model.results import ArmInfo, Regrading, Spend
from flipwatch.core.model.rule import Rule, Scoring
from flipwatch.core.stats.intervals import skewed_mean
from flipwatch.core.summary import summarise
from tests.core.summary.made import from_passes, from_scores, from_text


def only(results):
    return summarise(results).arms[0]


def test_pass_k_stops_where_errors_would_thin_out_the_failing_cases():
    arm = only(from_text(" ".join(["PPPPP"] * 31 + ["PFFEP"] * 9)))
    assert (arm.k_cases, list(arm.pass_all), arm.pass_all["4"]) == (40, ["1", "2", "3", "4"], 0.775)
    assert arm.pass_all["1"] == pytest.approx(arm.mean)


def test_a_few_short_cases_are_left_out_for_every_k():
    arm = only(from_text(" ".join(["PPPPP"] * 9 + ["PPPPF"] * 9 + ["FEEEE"] * 2)))
    assert (arm.k_cases, arm.graded_cases) == (18, 20)
    assert list(arm.pass_all.values()) == pytest.approx([0.9, 0.8, 0.7, 0.6, 0.5])


def test_pass_k_never_rises_and_pass_at_k_never_falls():
    rng = np.random.default_rng(0)
    for _ in range(50):
        arm = only(from_text(" ".join(map("".join, rng.choice(list("PPPFE"), (rng.integers(2, 30), 7))))))
        assert (np.diff(list(arm.pass_all.values())) <= 1e-12).all()
        assert (np.diff(list(arm.pass_any.values())) >= -1e-12).all()


def test_the_real_sample_size():
    arm = only(from_text("PPPF P--- P---", origin="table", runs=None))
    assert (arm.cases, arm.trials, arm.fewest_runs, arm.runs) == (3, 6, 1, 4)


def test_a_finished_fixed_design_has_the_narrower_interval():
    passes = np.array([5] * 33 + [0] * 8 + [1, 1, 2, 2, 2, 2, 3, 3, 4])[:, None]
    results = from_passes([(np.arange(5) + np.arange(50)[:, None]) % 5 < passes])
    fixed, half = only(results), 1.96 * math.sqrt(5 * 9.6 / 4 + 3) / 250
    assert fixed.suite_interval == pytest.approx((0.74 - half, 0.74 + half), abs=1e-5)
    results.design.runs = 3  # the last two were added after a look
    added = only(results)
    assert (fixed.suite_interval_method, added.suite_interval_method) == ("fixed", "sequence")
    assert np.ptp(added.suite_interval) > 3 * half


def test_the_fixed_interval_allows_for_errors_and_for_whole_runs_going_badly():
    assert only(from_text(" ".join(["PPPPE"] * 50))).suite_interval[0] < 0.8
    passes = np.random.default_rng(0).random((1, 200, 5)) < [0.9, 0.9, 0.5, 0.9, 0.5]
    by_runs = stats.ttest_1samp(passes[0].mean(axis=0), 0).confidence_interval()
    assert only(from_passes(passes)).suite_interval == pytest.approx((by_runs.low, min(1, by_runs.high)))


def test_the_flip_rates_interval_holds_with_unequal_runs():
    assert coverage.ragged_flip_rate("agentic", 200, 60) >= 0.9


@pytest.mark.parametrize("kind", coverage.SCORES)
def test_score_intervals_hold_on_skewed_and_zero_inflated_scores(kind):
    assert min(coverage.similar_scores(kind, cases, 600) for cases in (5, 10, 50)) >= 0.9
    assert coverage.suite_scores(kind, 10, 5, 80) >= 0.88


def test_many_symmetric_scores_keep_the_t_interval():
    values = 0.74 + 0.01 * stats.norm.ppf(np.arange(1, 53) / 53)
    assert skewed_mean(values) == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))


@pytest.mark.parametrize("stop_early", [False, True])
def test_ten_runs_cannot_rule_out_a_rare_collapse(stop_early):
    scores = np.random.default_rng(0).normal(0.9, 0.005, (2, 1, 10))
    summary = summarise(from_scores(scores, rule=Rule(margin=0.05, stop_early=stop_early)))
    assert (summary.comparisons[0].finding, summary.decision) == ("unproven", "undecided")


def test_the_interaction_test_holds_its_size_at_three_runs():
    assert coverage.interaction_size(3, 150) <= 0.06


def test_the_share_of_run_noise_agrees_with_the_advice():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        layers = only(from_passes(rng.random((1, 20, 5)) < rng.beta(3, 3, (20, 1)))).layers
        assert (layers.run_share > 0.5) == (layers.advice == "runs")


def test_the_gap_to_the_best_possible_of_two_attempts():
    columns = {"selection": [[[2, 1]]]}
    curve = summarise(
        from_scores([[[3, 7]]], scoring=Scoring("s", selection="v"), columns=columns)
    ).scores.best_of
    assert [point.gap for point in curve[:2]] == pytest.approx([0, 4 * 0.5])  # half the draws hold both


def test_the_correlations_interval_counts_cases_and_not_their_runs():
    costs, noise = np.random.default_rng(0).random((2, 1, 6, 40))
    widths = [
        np.ptp(
            only(
                from_scores((costs + noise).reshape(shape), columns={"cost": costs.reshape(shape)})
            ).cost.score_correlation_interval
        )
        for shape in ((1, 1, 240), (1, 6, 40))
    ]
    assert widths[0] < 0.2 and widths[1] > 1


@pytest.mark.parametrize(
    ("spend", "costs"),
    [
        (None, (2, 2)),
        (Spend(11.5, 30), (11.5, 11.5)),
        (Spend(3, 30, 4), (None, 3)),
        (Spend(0, 4, 4), (None, None)),
    ],
)
def test_the_total_is_what_was_spent_and_a_stored_baseline_is_free(spend, costs):
    arms = [ArmInfo("old", stored="old.flipwatch", started=0.5, commit="a"), ArmInfo("new")]
    results = from_text("PP --", "PP PP", arms=arms, columns={"cost": 0.5}, created=86_400, commit="b")
    results.spend = spend
    summary = summarise(results)
    assert (summary.cost, summary.known_cost) == costs
    assert [(arm.planned, arm.commit, arm.started_at[:10]) for arm in summary.arms] == [
        (2, "a", "1970-01-01"),
        (4, "b", "1970-01-02"),
    ]


def test_a_redacted_trial_is_neither_a_harness_failure_nor_a_judges_flip():
    results = from_text("PPP", columns={"flags": [Flag.REDACTED, 0, 0]})
    flags = (Flag.REDACTED | Flag.CHANGED | Flag.INEXACT, Flag.INEXACT, 0)
    results.control.add(Trial(0, 0, run, Outcome.PASS, flags=flag) for run, flag in enumerate(flags, 1))
    results.rejudged = [
        Rejudgement(0, 0, 1, "tone", Outcome.PASS, [Outcome.SEV3]),
        Rejudgement(0, 0, 2, "tone", Outcome.PASS, [Outcome.PASS]),
    ]
    arm = only(results)
    assert (arm.control.failures, arm.control.redacted, arm.control.inexact) == (0, 1, 1)
    assert (arm.judge.flipping, arm.judge.redacted, arm.judge.traces) == (0, 1, 1)


def test_trials_with_no_recorded_call_are_counted_and_named():
    summary = summarise(from_text("PP PF", columns={"flags": [[[0, 0], [0, Flag.UNRECORDED]]]}))
    assert [(trial.case, trial.run) for trial in summary.arms[0].unrecorded_trials] == [("c1", 2)]
    assert "1 of 4 trials of A made no recorded model call" in summary.notes[0]


def test_forks_enter_no_figure():
    results = from_text("PPF PPP", columns={"cost": 1})
    before = summarise(results)
    results.fork_trials.add([Trial(0, 0, 1, Outcome.SEV1, cost=5)])
    assert summarise(results).arms == before.arms


def test_a_regraded_experiment_names_the_verdicts_that_changed():
    regrading = Regrading("old.flipwatch", True, [(0, 1, 2, Outcome.SEV3)])
    summary = summarise(from_text("PP PP", regraded=regrading, columns={"cost": 1}))
    (changed,) = summary.regraded.changed
    assert (changed.case, changed.run, changed.before, changed.after) == ("c1", 2, "sev-3", "pass")
    assert not summary.cost


def test_a_sweep_is_ranked_and_its_cheapest_passing_arm_named():
    passes = np.ones((5, 60, 5), bool)
    passes[0, :2, 0] = passes[1, :1, 0] = passes[3, :30] = passes[4, :1, 0] = False
    costs = np.array([9, 2, 5, 1, math.nan])[:, None, None]
    ranking = summarise(from_passes(passes, columns={"cost": costs})).ranking
    rows = [(arm.name, arm.rank, arm.tied_with_best) for arm in ranking.arms]
    assert rows == [("C", 1, True), ("B", 2, True), ("E", 2, True), ("A", 4, True), ("D", 5, False)]
    assert (ranking.cheapest, ranking.unpriced) == ("B", ["E"])


def test_lower_scores_rank_first_where_lower_is_better():
    scores = np.random.default_rng(0).normal([[[5]], [[1]], [[3]]], 0.1, (3, 4, 6))
    ranking = summarise(from_scores(scores, scoring=Scoring("loss", "lower"))).ranking
    assert [(arm.name, arm.tied_with_best) for arm in ranking.arms] == [
        ("B", True),
        ("C", False),
        ("A", False),
    ]


def test_of_equal_arms_one_is_seldom_told_from_the_best():
    passes = np.random.default_rng(0).random((60, 5, 20, 5)) < 0.6
    ties = [arm.tied_with_best for each in passes for arm in summarise(from_passes(each)).ranking.arms]
    assert np.mean(ties) >= 0.95
