"""The quick forms of `python -m benchmarks.gate` and `python -m benchmarks.decisions`."""

import pytest
from scipy import stats

from benchmarks import decisions, gate
from benchmarks.simulation import SUITES
from flipwatch.core.model.rule import Rule

REPEATS = 20


def at_most(rate, repeats):
    """The largest share of so many experiments that a true `rate` gives, 99 times in 100."""
    return stats.binom.ppf(0.99, repeats, rate) / repeats


@pytest.mark.parametrize(
    ("kind", "cases", "change", "expected"),
    [
        ("typical", 50, "the same", (0.03, 0.16, 0.81)),
        ("typical", 50, "1 margin worse", (0.56, 0.39, 0.05)),
        ("typical", 20, "2 margins worse", (0.68, 0.32, 0)),
        ("agentic", 50, "the same", (0.03, 0.56, 0.41)),
        ("agentic", 50, "best case broken", (0.93, 0.05, 0.02)),
    ],
)
def test_how_often_the_gate_blocks_waits_and_passes(kind, cases, change, expected):
    repeats = 150
    for share, rate in zip(gate.shares(kind, cases, change, repeats), expected, strict=True):
        least, most = stats.binom.interval(0.999, repeats, max(rate, 0.001))
        assert least <= round(share * repeats) <= most


@pytest.mark.parametrize("name", gate.WAYS)
def test_every_way_of_running_keeps_both_promises(name):
    way = gate.WAYS[name]
    repeats = 8 if way.added or way.rule != Rule() else 16
    assert gate.false_blocks("typical", way, repeats) <= at_most(0.06, repeats)
    assert gate.false_passes("typical", way, repeats) <= at_most(0.08, repeats)


def test_an_unchanged_agent_is_seldom_called_fixed_and_a_mended_one_often():
    assert gate.called_fixed("agentic", 10, 30)[0] <= at_most(0.05, 30)
    assert gate.called_fixed("agentic", 10, 5, mended=True)[1] > 0.3


@pytest.mark.parametrize("arms", [decisions.identical, decisions.rearranged])
def test_watching_rarely_finds_a_false_winner(arms):
    rates = [decisions.false_winners(kind, arms, REPEATS // 2, **decisions.SLOW) for kind in SUITES]
    assert sum(rates) * REPEATS // 2 <= stats.binom.ppf(0.95, len(SUITES) * REPEATS // 2, 0.05)


@pytest.mark.parametrize("kind", SUITES)
def test_the_interval_of_no_difference_rarely_leaves_zero(kind):
    assert decisions.ever_excluded(kind, decisions.identical, 300) <= 0.05


def test_early_stopping_finds_a_large_gain_with_fewer_calls():
    spent, found = decisions.spending("typical", 2, "early stop", min_runs=1, repeats=30)
    assert spent <= 0.6
    assert found >= 0.75


@pytest.mark.parametrize("kind", ["typical", "coin"])
def test_the_hunt_names_a_broken_case_with_few_calls(kind):
    assert decisions.hunting(kind, REPEATS, concurrency=8)[1] <= 0.15
