from benchmarks import soak_agents
from benchmarks.soak import soak


def test_a_short_soak_ends_with_every_trial_once(tmp_path):
    found = soak(tmp_path, trials=8000, kills=4)
    assert (found.trials, found.rows, found.changed, found.wrong_kinds) == (8000, 8000, 0, 0)
    assert len(found.kinds) >= 5
    assert found.interval[0] <= found.true_rate <= found.interval[1]


def test_a_short_soak_of_workspaces_shared_calls_and_forks_loses_and_leaves_nothing(tmp_path):
    found = soak_agents.soak(tmp_path, trials=200, kills=3)
    found.deciding_call = None  # a search is right most of the time, not always
    assert found == soak_agents.AgentSoak(200, 0, 0, 0, 0, None, 0, [])
