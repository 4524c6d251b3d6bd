import numpy as np
import pytest
from scipy.stats import binom, fisher_exact

from benchmarks.forks import Row, measure, simulated_search
from flipwatch.core.explain.fork_batch import batches
from flipwatch.core.explain.fork_search import search_to_run
from flipwatch.core.model.forks import Fork, SearchSettings
from flipwatch.core.stats.fork_search import Posterior

SETTINGS = SearchSettings(80, (4, 4))


def forks(replayed, passes, fails, calls=8, **fields):
    fields = fields if "batch" in fields else {"search": SETTINGS} | fields
    verdicts = [True] * passes + [False] * fails
    return [Fork(0, 0, 1, 1, replayed, calls, one, calls - replayed, **fields) for one in verdicts]


def test_the_odds_between_calls_are_those_of_a_plain_sum_over_rates():
    counts = np.array([[4, 2, 1, 0, 0], [4, 1, 3, 5, 1]], float)
    rates = np.arange(20) / 20 + 0.005
    weights = np.zeros(4)
    for call in range(1, 5):
        for before in rates:
            for after in rates[rates <= before - 0.19]:
                chances = [before if k < call else after for k in range(4)]
                likelihood = binom.pmf(counts[0, :4], counts.sum(0)[:4], chances).prod()
                weights[call - 1] += likelihood * (6 if after < 0.01 else 1)
    by_call = Posterior(counts).by_call
    assert by_call / by_call.sum() == pytest.approx(weights / weights.sum())


def test_searches_with_eight_forks_in_flight_are_right_and_cheap():
    rows = [measure(Row(levels), 30, 20) for levels in ((0.5, 0), (0.8, 0.15), (0.6,))]
    right, wrong, cost = np.mean(rows, 0)
    assert right >= 0.9 and wrong <= 0.05 and cost <= 248 / 5


@pytest.mark.parametrize("calls", [1, 2, 12])
def test_a_check_that_flips_by_itself_is_not_taken_for_a_call(calls):
    rng = np.random.default_rng(0)
    assert sum(simulated_search([0.5] * (calls + 1), rng).status == "unsteady" for _ in range(40)) >= 38


def test_a_long_trial_is_not_searched_by_a_flood_of_cheap_late_forks():
    search = simulated_search([0.6] * 100 + [0] * 201, np.random.default_rng(0))
    assert search.deciding_call == 100 and len(search.forks) < 150


@pytest.mark.parametrize(("chances", "call"), [([0.5, 0], 1), ([0.7, 0.7, 0], 2), ([0] * 13, None)])
def test_very_short_trials_and_cases_that_always_fail(chances, call):
    search = simulated_search(chances, np.random.default_rng(1))
    assert (search.deciding_call, search.status) == (call, "found" if call else "no_fall")
    assert not call or search.tally(call - 1, call - 1).passed >= 2


def test_a_search_starts_with_one_full_replay_and_so_does_each_resumption():
    fresh = search_to_run([], 8, (4, 4), None)
    assert (fresh.next_point(), fresh.next_point([8])) == (8, None)
    assert search_to_run(forks(8, 0, 1) + forks(4, 1, 1), 8, (4, 4), None).next_point() == 8


def test_the_sentence_counts_the_forks_on_either_side_and_a_finished_search_stays_finished():
    made = forks(8, 0, 1) + forks(2, 3, 3) + forks(4, 8, 5) + forks(5, 0, 13)
    search = search_to_run(made, 8, (0, 50), None)
    assert search.sentence() == "Call 5 decides it: 11 of 19 forks from before it pass, 0 of 14 after."
    assert search.next_point() is None


def test_at_the_budget_it_names_the_calls_that_are_left():
    made = forks(8, 0, 1) + forks(2, 6, 2) + forks(6, 0, 10)
    spent = search_to_run(made, 8, (4, 4), 8)
    assert (spent.status, spent.deciding_call, spent.likely_calls) == ("budget", None, (3, 6))
    assert spent.sentence().endswith("Calls 3 to 6 are left.")
    assert search_to_run(made, 8, (4, 4), 20).status == "unfinished"


def test_a_batch_is_compared_only_with_unchanged_forks_from_its_own_point():
    edit = ["the code in tools.py changed"]
    made = [
        *forks(3, 2, 6),
        *forks(2, 9, 0),
        *forks(3, 1, 7, batch=1),
        *forks(3, 5, 5, batch=2, changes=edit),
        *forks(3, 10, 0, batch=3, strayed=True),
        *forks(3, 19, 1, batch=4, changes=edit),
        *forks(0, 5, 5, batch=5, changes=edit),
    ]
    found = batches(made, (3, 4))
    assert [tuple(batch.unchanged) for batch in found] == [(2, 8), (3, 16), (3, 16), (3, 16), (3, 7)]
    assert found[3].p == pytest.approx(fisher_exact([[19, 1], [3, 13]]).pvalue)
    assert "19 of 20 forks pass now, against 3 of 16 unchanged: better" in found[3].sentence()
    assert "no clear difference" in found[1].sentence()
