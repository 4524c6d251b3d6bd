import numpy as np
import pytest
from scipy import stats

from flipwatch.core.stats import distributions, intervals


@pytest.mark.parametrize(("a", "b"), [(0.5, 0.5), (1, 1), (3, 40), (2500, 0.5), (300_000, 700_000)])
def test_the_beta_distribution_agrees_with_scipy(a, b):
    for probability in (1e-6, 0.025, 0.5, 0.975):
        x = stats.beta.ppf(probability, a, b)
        assert distributions.beta_cdf(x, a, b) == pytest.approx(probability, rel=1e-5)
        assert distributions.beta_quantile(probability, a, b) == pytest.approx(x, abs=1e-9)


@pytest.mark.parametrize("freedom", [1, 2, 4.7, 51, 999_999])
def test_the_t_distribution_agrees_with_scipy(freedom):
    assert distributions.t_critical(0.05, freedom) == pytest.approx(stats.t.isf(0.025, freedom), rel=1e-6)
    assert distributions.t_tails(2.3, freedom) == pytest.approx(2 * stats.t.sf(2.3, freedom), rel=1e-6)


@pytest.mark.parametrize(("passed", "graded"), [(0, 1), (1, 1), (3, 5), (20, 20), (740, 1000)])
def test_the_exact_binomial_interval_agrees_with_scipy(passed, graded):
    expected = stats.binomtest(passed, graded).proportion_ci()
    assert intervals.exact_binomial(passed, graded) == pytest.approx(tuple(expected), abs=1e-9)


def test_the_t_interval_agrees_with_scipy():
    values = np.random.default_rng(0).normal(size=7)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert intervals.t_interval(values) == pytest.approx(tuple(expected))
    assert intervals.t_interval(values[:1]) is None


def test_a_padded_difference_by_hand():
    # Two cases at 0 and the phantoms ±√½: mean 0, variance 1/3, so 2·√(1/12).
    assert intervals.padded_difference(np.zeros(2)) == pytest.approx((-(3**-0.5), 3**-0.5))


def test_chi2_and_f_agree_with_scipy():
    assert distributions.chi2_tail(7, 3) == pytest.approx(stats.chi2.sf(7, 3))
    assert distributions.f_tail(4, 2, 5.5) == pytest.approx(stats.f.sf(4, 2, 5.5))
