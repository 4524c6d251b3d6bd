from itertools import product

import numpy as np
import pytest
from scipy import stats

from flipwatch.core.stats import ranking
from flipwatch.core.stats.best_of import best_of
from flipwatch.core.stats.reliability import CaseStats


def wrong_by_enumeration(stronger, weaker, k):
    strong, weak = (np.array([sum(draw) for draw in product(side, repeat=k)]) for side in (stronger, weaker))
    return np.mean(weak[:, None] > strong + 1e-9)


@pytest.mark.parametrize("k", [1, 3])
def test_the_wrong_ranking_chance_agrees_with_enumeration(k):
    rng = np.random.default_rng(0)
    stronger, weaker = rng.normal(0.3, size=12), rng.normal(size=11)
    found = ranking.wrong_ranking(stronger, weaker, [k])[k]
    assert found == pytest.approx(wrong_by_enumeration(stronger, weaker, k), abs=5e-4)


def test_a_tie_is_not_a_wrong_ranking():
    stronger, weaker = np.array([1, 1, 2 / 3, 0]), np.array([1 / 3, 1, 2 / 3, 0])
    assert ranking.wrong_ranking(stronger, weaker, [3])[3] == pytest.approx(
        wrong_by_enumeration(stronger, weaker, 3)
    )


def test_rank_correlation_agrees_with_scipy():
    x, noise = np.random.default_rng(0).integers(0, 6, (2, 40)).astype(float)
    assert ranking.rank_correlation(x, x + noise) == pytest.approx(stats.spearmanr(x, x + noise).statistic)
    assert ranking.rank_correlation(x, np.ones(40)) is None


def test_an_interaction_of_two_levels_is_a_z_test():
    chi2, p = ranking.interaction(np.array([1.0, 4.0]), np.array([1.0, 3.0]), np.array([99, 99]))
    assert (chi2, p) == pytest.approx((9 / 4, 2 * stats.norm.sf(1.5)))


def test_with_few_runs_the_interaction_is_welchs_test():
    groups = np.random.default_rng(0).normal([[0], [1], [3]], [[1], [2], [1]], (3, 4))
    _, p = ranking.interaction(groups.mean(axis=1), groups.var(axis=1, ddof=1) / 4, np.full(3, 3))
    assert p == pytest.approx(stats.f_oneway(*groups, equal_var=False).pvalue)


@pytest.mark.parametrize("runs", [5, 30])
def test_the_correlations_interval_holds(runs):
    rng, truth = np.random.default_rng(0), 6 / np.pi * np.arcsin(0.6 / 2)
    samples = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], (400, runs))
    spans = [ranking.correlation_interval(ranking.rank_correlation(*each.T), runs) for each in samples]
    assert np.mean([low <= truth <= high for low, high in spans]) > 0.92


def test_best_of_k_agrees_with_enumeration():
    selection = np.array([[1, 3, 3, np.nan], [2, 1, 5, np.nan]])
    scores = np.array([[10, 30, 20, np.nan], [5, 50, 40, np.nan]])
    attempts = np.array([4, 3])  # the first pool's fourth run broke the rules; the second has three runs
    for k, found in enumerate(best_of(selection, scores, attempts, 3), 1):
        kept = []
        for pool, runs in enumerate(attempts):
            for draw in product(range(runs), repeat=k):
                if eligible := [run for run in draw if run < 3]:
                    kept.append((scores[pool, max(eligible, key=selection[pool].__getitem__)], 0.5 / runs**k))
        values, chances = np.array(sorted(kept)).T
        assert found.nothing == pytest.approx(1 - chances.sum())
        assert found.mean == pytest.approx(np.average(values, weights=chances))
        assert found.median == values[chances.cumsum() >= chances.sum() / 2 - 1e-12][0]


def test_the_variance_split_agrees_with_an_analysis_of_variance():
    groups = [[1.0, 2.0, 4.0], [7.0, 9.0], [3.0, 3.0, 5.0]]
    fold = CaseStats.of(np.array([[*group, np.nan][:3] for group in groups]))
    run = (14 / 3 + 2 + 8 / 3) / 5
    between = stats.f_oneway(*groups).statistic * run
    assert fold.run_variance() == pytest.approx(run)
    assert fold.case_variance() == pytest.approx((between - run) / ((8 - 22 / 8) / 2))
