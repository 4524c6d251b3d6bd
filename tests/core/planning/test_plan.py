import numpy as np
import pytest

from benchmarks.simulation import SUITES, Experiment, fixed_design
from flipwatch.core.errors import FlipwatchError
from flipwatch.core.model.rule import Rule
from flipwatch.core.planning.plan import Given, plan
from flipwatch.core.summary import summarise
from tests.core.summary.made import from_scores, from_text, worked_example


@pytest.mark.parametrize(("gap", "cases"), [(0.1, 100), (0.05, 400)])
def test_with_no_data_ten_points_take_a_hundred_cases(gap, cases):
    found = plan(None, Given(gap=gap, runs=1, price=0.02))
    assert (found.for_half_width.cases, found.for_half_width.cost) == (cases, pytest.approx(cases * 0.02))
    assert len(found.assumptions.assumed) == 2


def test_the_worked_example_wants_more_cases():
    found = plan(worked_example(), Given())
    assert (found.advice, found.same_cases.cases, found.same_cases.cost) == ("cases", 50, None)
    assert found.now.similar_cases == pytest.approx(
        np.ptp(summarise(worked_example()).arms[0].interval) / 2, rel=0.02
    )
    assert found.now.this_suite == pytest.approx(2 * (0.048 / 250) ** 0.5)
    assert found.double_cases.similar_cases < 0.085 < 0.1 < found.double_runs.similar_cases


def test_a_suite_of_coins_wants_more_runs():
    assert plan(fixed_design(np.full((1, 50), 0.9), 5, 0), Given()).advice == "runs"


def test_a_suite_that_always_passes_gains_nothing_from_runs():
    found = plan(from_text("PPPPP " * 20), Given())
    assert (found.advice, len(found.assumptions.assumed)) == ("cases", 1)


def test_a_steady_arm_does_not_turn_anothers_noise_into_case_differences():
    basis = plan(fixed_design(np.array([[0.5] * 30, [1] * 30]), 20, 0), Given()).assumptions
    assert (basis.run_variance, basis.case_variance) == pytest.approx((0.25, 0), abs=0.01)


@pytest.mark.parametrize("kind", ["typical", "agentic"])
def test_each_planned_size_decides_about_four_times_in_five(kind):
    chances = SUITES[kind](np.random.default_rng(0), 50)
    sizes = plan(fixed_design(chances[None], 20, 0), Given(gap=0.04))
    arms = np.array([chances, chances + 0.04 * (1 - chances) / (1 - chances.mean())])

    def simulate(arms, size, **rule):
        experiments = (Experiment(arms, size.runs, Rule(**rule), seed).run() for seed in range(40))
        return [summarise(results) for results in experiments]

    found = [each.comparisons[0].finding == "better" for each in simulate(arms, sizes.to_find)]
    passed = [each.decision == "pass" for each in simulate(arms[[0, 0]], sizes.to_pass)]
    better = [each.decision == "pass" for each in simulate(arms, sizes.same_cases, require="better")]
    assert all(0.65 <= np.mean(each) <= 0.975 for each in (found, passed, better))


def test_one_scored_task_by_hand():
    found = plan(None, Given(sd=3, gap=2, price=10))
    assert (found.same_cases.runs, found.same_cases.cost, found.other_sizes) == (36, 720, [])


def test_scores_are_planned_for_their_widest_gap():
    found = plan(from_scores([[[0, 2, 4]], [[1, 3, 5]]], columns={"cost": 0.5}), Given())
    assert (found.assumptions.gap, found.same_cases.runs, found.same_cases.cost) == (1, 64, 64)
    assert found.gaps[0].runs_needed == pytest.approx(64)


def test_no_number_of_runs_makes_up_for_too_few_cases():
    found = plan(None, Given(cases=4))
    assert found.same_cases is None
    assert min(size.cases for size in found.other_sizes) >= 6


@pytest.mark.parametrize(
    ("results", "given", "words"),
    [
        (None, Given(gap=5), "write 0.05 for 5 points"),
        (None, Given(gap=float("nan")), "between 1e-12 and 1e12"),
        (None, Given(pass_rate=0.99, disagreement=0.3), "at most 2%"),
        (None, Given(sd=1, pass_rate=0.5), "cannot be used with scores"),
        (None, Given(case_sd=1), "needs --sd"),
        (from_text("EE"), Given(), "no graded trial"),
        (from_scores([[[1], [2]]]), Given(), "give --sd"),
    ],
)
def test_what_cannot_be_planned_is_refused(results, given, words):
    with pytest.raises(FlipwatchError, match=words):
        plan(results, given)


@pytest.mark.parametrize("rate", [0.1, 0.74, 0.97, 1])
def test_the_cases_for_a_half_width_give_that_half_width(rate):
    cases = plan(None, Given(pass_rate=rate, gap=0.03)).for_half_width.cases
    assert plan(None, Given(pass_rate=rate, cases=cases)).now.similar_cases == pytest.approx(0.03, rel=0.1)
