from itertools import combinations

import numpy as np
import pytest
from scipy.stats import chi2_contingency

from flipwatch.core.stats.separation import can_separate, separation_p, shared_separation_p


def chi_square(column, failed):
    table = [[np.sum((column == has) & (failed == side)) for has in (True, False)] for side in (True, False)]
    return chi2_contingency(table, correction=False).statistic


def test_p_is_the_share_of_all_arrangements_with_a_feature_as_sharp():
    present = np.array([[1, 1, 1, 0, 0, 0, 0], [1, 0, 1, 0, 1, 0, 0], [0, 1, 1, 1, 1, 0, 1]], bool).T
    failed = np.arange(7) < 3
    arrangements = [np.isin(range(7), chosen) for chosen in combinations(range(7), 3)]
    sharpest = np.array([max(chi_square(column, one) for column in present.T) for one in arrangements])
    expected = [np.mean(sharpest >= chi_square(column, failed) - 1e-9) for column in present.T]
    assert separation_p(present, failed.astype(int))[0] == pytest.approx(expected, abs=1e-6)


def test_four_runs_can_never_separate_and_eight_can():
    assert not any(can_separate(4 - failing, failing) for failing in (1, 2, 3))
    assert [can_separate(8 - failing, failing) for failing in (1, 2, 4)] == [False, True, True]
    assert can_separate(19, 1)


def test_groups_of_failures_keep_the_error_rate():
    rng, labels = np.random.default_rng(0), np.repeat([0, 1, 2], [10, 5, 5])
    starred = [separation_p(rng.random((20, 6)) < 0.5, labels).min() <= 0.05 for _ in range(200)]
    assert np.mean(starred) <= 0.08


def test_pooling_finds_a_feature_of_many_small_cases_but_not_of_one_large_one():
    rng = np.random.default_rng(0)

    def case(runs, decides):
        present, failed = rng.random((runs, 5)) < 0.5, np.arange(runs) % 2 == 0
        present[:, 0] = failed if decides else present[:, 0]
        return present, failed

    assert np.argwhere(shared_separation_p([case(4, True) for _ in range(6)]) <= 0.05).tolist() == [[0, 0]]
    lone = [shared_separation_p([case(16, True), case(8, False), case(8, False)]) for _ in range(60)]
    assert np.mean([p.min() <= 0.05 for p in lone]) <= 0.25
    null = [shared_separation_p([case(6, False) for _ in range(4)]) for _ in range(150)]
    assert np.mean([p.min() <= 0.05 for p in null]) <= 0.08
