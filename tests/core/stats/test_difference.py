from itertools import product

import numpy as np
import pytest
from scipy import stats

from flipwatch.core.stats import case_tests
from flipwatch.core.stats.case_tests import Counts
from flipwatch.core.stats.difference import Difference, Noise, sequence_tail

NO_FAMILIES = np.zeros(0), np.zeros(0)


def verdicts(seed, *runs):
    rng = np.random.default_rng(seed)
    values = (rng.random((2, 40, max(runs))) < rng.random((40, 1))).astype(float)
    for side, count in zip(values, runs, strict=False):
        side[:, count:] = np.nan
    return values


def test_the_paired_standard_error_by_hand():
    before, after = verdicts(1, 5)
    noise = Difference.of(before, after, verdicts=True, paired=True).noise
    assert noise.mean == pytest.approx((after - before).mean())
    assert noise.error == pytest.approx(np.sqrt(5 * (after - before).var(1, ddof=1).sum() + 1) / 200)


def test_one_run_takes_the_differences_for_noise():
    before, after = verdicts(1, 1)
    noise = Difference.of(before, after, verdicts=True, paired=True).noise
    assert noise.error == pytest.approx(np.sqrt(np.square(after - before).sum() + 1) / 40)


def test_unequal_runs_add_each_arms_own_variance():
    before, after = verdicts(1, 12, 4)
    variance = before.var(1, ddof=1).sum() / 12 + after[:, :4].var(1, ddof=1).sum() / 4
    noise = Difference.of(before, after, verdicts=True, paired=False).noise
    assert noise.error == pytest.approx(np.sqrt(variance / 40**2 + 1 / 160**2))


def test_one_case_of_numbers_is_welchs_test():
    before, after = np.random.default_rng(0).normal([[[0]], [[1]]], [[[1]], [[3]]], (2, 1, 12))
    noise = Difference.of(before, after, verdicts=False, paired=False).noise
    expected = stats.ttest_ind(after[0], before[0], equal_var=False)
    assert (noise.p, *noise.interval(0.025)) == pytest.approx(
        (expected.pvalue, *expected.confidence_interval())
    )


def test_runs_that_differ_as_wholes_give_the_variance():
    before, after = verdicts(2, 6)
    after[:, 0] = 0
    found = Difference.of(before, after, verdicts=True, paired=True)
    assert found.unsteady
    assert found.noise.p == pytest.approx(stats.ttest_rel(after.mean(0), before.mean(0)).pvalue)


def test_a_perfect_record_bounds_the_loss_by_its_number_of_trials():
    noise = Difference.of(*np.ones((2, 10, 5)), verdicts=True, paired=True).noise
    assert noise.lowest(0.05) == pytest.approx(0.08 ** (1 / 50) - 1)


def test_the_boundary_holds_however_late_it_is_read():
    steps = np.arange(1, 1001)
    sums = np.random.default_rng(0).normal(size=(1000, 1000)).cumsum(axis=1)
    critical = stats.norm.isf([sequence_tail(0.1, step) for step in steps])
    assert 0.02 < (sums / np.sqrt(steps) > critical).any(axis=1).mean() < 0.1


def test_the_one_sided_p_agrees_with_scipy():
    for old, old_runs, new, runs in [(10, 10, 5, 10), (5, 10, 0, 20), (40, 50, 1, 5), (0, 0, 3, 4)]:
        expected = stats.fisher_exact([[new, runs - new], [old, old_runs - old]], "less").pvalue
        assert case_tests.fewer_passes(old, old_runs, new, runs) == pytest.approx(expected)


def test_a_case_is_charged_only_for_those_that_could_have_done_as_badly():
    passed = np.array([[5, 3, 2, 5, 5, 0], [0, 2, 3, 4, 5, 0]])
    levels, _ = case_tests.adjusted_p(Counts(passed, np.full((2, 6), 5)), NO_FAMILIES, 0.025)
    assert levels == pytest.approx([3 / 252, 1, 1, 1, 1, 1])
    passed[:, 1] = 5, 0
    levels, _ = case_tests.adjusted_p(Counts(passed, np.full((2, 6), 5)), NO_FAMILIES, 0.025)
    assert levels[:2] == pytest.approx(3 / 252 / 2)


def test_a_familys_p_by_hand():
    counts = Counts(np.array([[5, 5], [0, 0]]), np.full((2, 2), 5))
    p, least = case_tests.family_p(counts, np.zeros(2, int), 1)
    assert p == least == pytest.approx(stats.norm.sf(4.5 / (2 * stats.hypergeom.var(10, 5, 5)) ** 0.5))


@pytest.mark.parametrize("runs", [3, 5, 10])
@pytest.mark.parametrize("cases", [1, 10, 50, 500])
def test_the_worst_case_of_an_unchanged_suite_is_seldom_called_fixed_whatever_its_pass_rate(runs, cases):
    needed = {
        fails: case_tests.passes_to_show_fix(fails, runs, 0.05, 1, cases) for fails in range(1, runs + 1)
    }
    rates = np.linspace(0.001, 0.999, 999)
    at_most = [stats.binom.cdf(fails, runs, 1 - rates) ** cases for fails in range(runs + 1)]
    fixed = sum((at_most[fails] - at_most[fails - 1]) * rates**n for fails, n in needed.items() if n)
    assert needed[1] is None
    assert 0.01 < (fixed / (1 - at_most[0])).max() <= 0.05


def test_the_lowest_end_is_the_lower_of_the_normal_and_the_exact_bound():
    rng = np.random.default_rng(0)
    for trials, tail in product((20, 300, 50_000), (0.05, 0.001)):
        for lost, spread in rng.integers(0, [15, 60], (20, 2)):
            noise = Noise(-lost / trials, spread / trials**2, trials)
            exact = -stats.beta.ppf(1 - 1.6 * tail, lost + 1, trials - lost)
            assert noise.lowest(tail) == pytest.approx(min(noise.interval(tail)[0], exact))
