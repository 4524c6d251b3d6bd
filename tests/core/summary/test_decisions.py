"""The quick form of `python -m benchmarks.decisions`."""

import pytest
from scipy import stats

from benchmarks import decisions
from benchmarks.simulation import SUITES

REPEATS = 20


@pytest.mark.parametrize("arms", [decisions.identical, decisions.rearranged])
@pytest.mark.parametrize("runner", [{}, decisions.SLOW])
def test_watching_rarely_finds_a_false_winner(arms, runner):
    rates = [decisions.false_winners(kind, arms, REPEATS // 2, **runner) for kind in SUITES]
    assert sum(rates) * REPEATS // 2 <= stats.binom.ppf(0.95, len(SUITES) * REPEATS // 2, 0.05)


@pytest.mark.parametrize("kind", SUITES)
def test_the_interval_of_no_difference_rarely_leaves_zero(kind):
    assert decisions.ever_excluded(kind, decisions.identical, 300) <= 0.05


@pytest.mark.parametrize(("margins", "way", "target"), [(2, "early stop", 0.4), (1, "warmed", 0.65)])
def test_a_typical_suite_decides_with_fewer_calls(margins, way, target):
    spent, found = decisions.spending("typical", margins, way, min_runs=1, repeats=80)
    assert spent <= target
    assert found >= 0.75


@pytest.mark.parametrize("kind", ["typical", "coin"])
def test_the_hunt_names_a_broken_case_with_few_calls(kind):
    assert decisions.hunting(kind, REPEATS, concurrency=8)[1] <= 0.15
