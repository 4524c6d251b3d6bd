import math
import random
import subprocess
import sys

import msgspec
import numpy as np
import pytest
from scipy import stats

from benchmarks.simulation import SUITES, fixed_design
from flipwatch.core.model.records import ErrorKind, Flag, Outcome, Rejudgement, Trial
from flipwatch.core.model.results import CaseInfo
from flipwatch.core.model.rule import Rule, Scoring
from flipwatch.core.model.summary import Summary
from flipwatch.core.summary import summarise
from flipwatch.core.summary.tally import tally
from flipwatch.core.wording import headline
from tests.core.summary.made import from_grid, from_passes, from_text, worked_example


def only(results):
    return summarise(results).arms[0]


def test_the_worked_example():
    arm = only(worked_example())
    assert headline(arm) == "Pass rate 74% [61–83] (50 cases × 5 runs, clustered by case); sev-1 count 0"
    assert round(196 * arm.stderr, 1) == 11.0
    assert (arm.flipping, arm.flip_rate, len(arm.hard_cases)) == (9, 0.18, 8)
    assert (arm.pass_all["5"], arm.pass_any["5"]) == pytest.approx((0.66, 0.84))
    assert arm.disagreement == pytest.approx((3 * 8 + 6 * 12) / 20 / 50)
    assert (arm.layers.run, arm.layers.advice) == (pytest.approx(9.6 / 200), "cases")


def test_the_flip_rate_and_pass_k_carry_padded_intervals():
    def padded(values):
        values = [*values, 0, 0, 1, 1]
        return pytest.approx(np.mean(values) + np.array([-2, 2]) * stats.sem(values))

    passes = [5] * 33 + [0] * 8 + [1, 1, 2, 2, 2, 2, 3, 3, 4]
    arm = only(worked_example())
    assert arm.flip_interval == padded([0 < c < 5 for c in passes])
    assert arm.pass_all_interval["3"] == padded(stats.hypergeom.pmf(3, 5, passes, 3))
    assert arm.pass_any_interval["3"] == padded(stats.hypergeom.sf(0, 5, passes, 3))
    assert arm.pass_all_interval["1"] == pytest.approx(arm.interval)
    assert only(from_text("P F")).flip_interval is None


def test_pass_k_of_one_case_follows_from_its_exact_interval():
    arm, ends = only(from_text("PPPPPPPFFP")), np.array(stats.binomtest(8, 10).proportion_ci())
    assert arm.pass_all_interval["3"] == pytest.approx(ends**3)
    assert arm.pass_any_interval["2"] == pytest.approx(1 - (1 - ends) ** 2)


def test_fifty_cases_that_all_pass():
    assert np.round(only(from_passes(np.ones((1, 50, 5)))).interval, 2).tolist() == [0.91, 1]


def test_the_spread_of_the_runs_own_pass_rates():
    arm = only(from_passes([np.arange(50)[:, None] < [37, 35, 38, 36, 39]]))
    assert arm.run_means == pytest.approx([0.74, 0.70, 0.76, 0.72, 0.78])
    assert round(100 * arm.run_sd, 1) == 3.2


@pytest.mark.parametrize("cases", [5, 50])
@pytest.mark.parametrize("kind", SUITES)
def test_both_intervals_hold_their_coverage(kind, cases):
    rng, repeats = np.random.default_rng(cases), 200
    population = SUITES[kind](rng, 200_000).mean()
    similar = watched = finished = 0
    for seed in range(repeats):
        chances = SUITES[kind](rng, cases)
        arm = only(fixed_design(chances[None], 5, seed))
        similar += arm.interval[0] <= population <= arm.interval[1]
        spans = [point.suite_interval for point in arm.band]
        watched += all(low <= chances.mean() <= high for low, high in spans[:-1])
        finished += spans[-1][0] <= chances.mean() <= spans[-1][1]
    assert min(similar, watched, finished) >= stats.binom.ppf(0.01, repeats, 0.95)


def test_cases_weigh_the_same_and_errors_stay_out():
    arm = only(from_text("PEEE FFFP EEEE"))
    assert (arm.mean, arm.graded_cases, arm.cases) == (0.625, 2, 3)
    assert arm.bounds == pytest.approx((2 / 12, 9 / 12))
    assert arm.error_kinds == {"timeout": 7}
    assert arm.pass_all == pytest.approx({"1": 0.625})


def test_what_flips_and_what_is_hard():
    counts = tally(from_text("PPP PFP FFF F2F 212 P?P PEP FEE ???"))
    assert counts.flipping[0].tolist() == [0, 1, 0, 1, 0, 1, 0, 0, 0]
    assert counts.hard[0].tolist() == [0, 0, 1, 0, 1, 0, 0, 0, 0]


def test_one_case_gets_its_exact_interval_and_says_so():
    summary = summarise(from_text("PPPFP"))
    assert summary.arms[0].interval == pytest.approx(tuple(stats.binomtest(4, 5).proportion_ci()))
    assert "one case" in summary.notes[0]


def test_a_noncompliant_trial_leaves_the_mean_but_its_sev1_counts():
    summary = summarise(from_text("P1 PF", columns={"flags": [[[0, Flag.NONCOMPLIANT], [0, 0]]]}))
    arm = summary.arms[0]
    assert (arm.mean, arm.sev1, arm.compliant, arm.noncompliant) == (0.75, 1, 3, 1)
    assert summary.decision == "blocked"


def test_the_sequence_waits_for_a_slow_trial():
    grid = np.full((1, 30, 6), Outcome.PASS)
    grid[0, 7, 1] = Outcome.PENDING
    waiting = only(from_grid(grid, status="running"))
    assert waiting.suite_interval[0] <= only(from_grid(grid[:, :, :2], status="running")).suite_interval[0]
    grid[0, 7, 1] = Outcome.PASS
    assert only(from_grid(grid, status="running")).suite_interval[0] > waiting.suite_interval[0] + 0.05


def test_the_band_narrows_and_ends_at_the_present():
    arm = only(fixed_design(np.full((1, 50), 0.7), 20, 0))
    widths = [np.ptp(point.suite_interval) for point in arm.band]
    assert widths[-1] < widths[2] / 2
    assert [point.trials for point in arm.band] == [*range(32, 1000, 32), 1000]
    assert (arm.band[-1].interval, arm.band[-1].suite_interval) == (arm.interval, arm.suite_interval)


def test_ragged_imported_runs_give_the_figures_of_tidy_ones():
    ragged = only(from_text("-P-F- PP--- ----- --F-P", origin="table", runs=None))
    tidy = only(from_text("PF PP FP", origin="table", runs=None))
    assert (ragged.mean, ragged.interval, ragged.suite_interval) == (
        tidy.mean,
        tidy.interval,
        tidy.suite_interval,
    )
    assert (ragged.cases, ragged.planned) == (3, 6)


def test_a_case_found_after_the_grid_was_made():
    results = from_text("PP PF", origin="command", status="running")
    results.design.cases.append(CaseInfo("late"))
    assert (only(results).mean, tally(results).graded.tolist()) == (0.75, [[2, 2, 0]])


def test_cost_and_an_unknown_price():
    columns = {"cost": [[[1, 2], [3, 6]]], "input_tokens": 100, "cached_tokens": 25, "output_tokens": 9}
    summary = summarise(from_text("PP PF", columns=columns | {"judge_cost": 0.5}))
    cost = summary.arms[0].cost
    assert (cost.total, cost.per_trial, cost.per_pass, cost.cache_share, summary.cost) == (12, 3, 4, 0.25, 14)
    assert [cost.spread.p50, cost.spread.p95] == pytest.approx(np.percentile([1, 2, 3, 6], [50, 95]))
    summary = summarise(from_text("PP PF", columns=columns | {"cost": [[[1, 2], [3, math.nan]]]}))
    cost = summary.arms[0].cost
    assert (cost.total, cost.known, cost.unpriced, cost.per_pass, summary.cost) == (None, 6, 1, None, None)


def test_the_rate_and_the_time_left():
    summary = summarise(
        from_text("PPP.. PPP..", status="running", columns={"finished": np.arange(10).reshape(5, 2).T / 2})
    )
    assert (summary.per_second, summary.seconds_left) == (2, 2)


def test_a_repeated_command_is_paced_by_whole_runs():
    finished = 100 + np.array([10, 20, 0]) + np.array([[0], [0.001]])
    results = from_text(
        "PP. PP.", status="running", origin="command", created=100, columns={"finished": finished}
    )
    assert summarise(results).seconds_left == pytest.approx(10, abs=0.01)


def test_each_control_failure_has_one_kind():
    results = from_text("PPPPPP")
    faults = [
        (ErrorKind.CRASH, Flag.NO_FIXTURE),
        (ErrorKind.TIMEOUT, Flag.DROPPED),
        (ErrorKind.CONNECTION, 0),
        (0, Flag.DROPPED | Flag.CHANGED),
        (0, Flag.CHANGED),
        (0, Flag.RETRIED),
    ]
    results.control.add(
        Trial(0, 0, run, Outcome.ERROR if error else Outcome.PASS, error, flags, wait=run)
        for run, (error, flags) in enumerate(faults, 1)
    )
    arm = only(results)
    assert (arm.control.replays, arm.control.failures, arm.control.wait.p50, arm.mean) == (6, 5, 3.5, 1)
    assert arm.control.kinds == {"dropped": 2, "no_fixture": 1, "timeout": 1, "changed": 1}


def test_a_gap_in_an_imported_column_of_costs_is_not_free():
    cost = only(from_text("PPFE", columns={"cost": [1, math.nan, 2, math.nan]}, origin="table")).cost
    assert (cost.total, cost.known, cost.unpriced, cost.per_trial) == (None, 3, 1, None)


def test_a_second_rejudging_does_not_erase_a_flip():
    results = from_text("P")
    results.rejudged = [
        Rejudgement(0, 0, 1, "tone", Outcome.PASS, [again]) for again in (Outcome.SEV3, Outcome.PASS)
    ]
    assert (only(results).judge.traces, only(results).judge.flipping) == (1, 1)


def test_a_judge_that_breaks_has_not_flipped():
    results = from_text("PP PP")
    results.rejudged = [
        Rejudgement(0, 0, 1, "tone", Outcome.PASS, [Outcome.PASS, Outcome.ERROR]),
        Rejudgement(0, 1, 1, "tone", Outcome.PASS, [Outcome.SEV3, Outcome.PASS]),
        Rejudgement(0, 1, 1, "facts", Outcome.PASS, [Outcome.UNCLEAR]),
    ]
    judge = only(results).judge
    assert (judge.traces, judge.flipping, judge.cases) == (2, 1, ["c1"])
    assert msgspec.structs.astuple(judge.checks[0]) == ("tone", 2, 1, 1)


def noted(results, words):
    return any(words in note for note in summarise(results).notes)


def test_the_note_that_no_output_varied():
    assert noted(from_text("PPE FFF", columns={"digest": [[[5, 5, 0], [6, 6, 6]]]}), "No output varied")
    assert not noted(from_text("PPP FFF", columns={"digest": [[[5, 5, 5], [6, 7, 6]]]}), "No output varied")
    assert not noted(from_text("P F", columns={"digest": 5}), "No output varied")
    assert not noted(from_text("PP FF", columns={"digest": 5}, status="running"), "No output varied")
    assert noted(from_text("PPP FFF", columns={"digest": 5}, status="running"), "No output varied")


def test_the_notes_on_drift_and_a_changed_model():
    luck = np.random.default_rng(0).random((1, 40, 10))
    drifting = from_passes(luck < np.repeat([0.9, 0.6], 5), columns={"model": np.repeat([1, 2], 5)})
    drifting.labels += ["m-01", "m-02"]
    assert noted(drifting, "drifted")
    assert noted(drifting, "changed: m-01, m-02")
    assert summarise(from_passes(luck < 0.8)).notes == []


def test_one_bad_worker_shows_up():
    worker = np.arange(120).reshape(1, 24, 5) % 3 + 1
    grid = np.where((worker == 2) & (np.arange(5) < 3), Outcome.ERROR, Outcome.PASS)
    results = from_grid(grid, columns={"worker": worker})
    results.labels += ["w1", "w2", "w3"]
    assert summarise(results).notes == [
        "Worker w2 had errors in 24 of 40 trials, against 0 of 80 on the others."
    ]


def test_the_first_paint_and_a_plain_report_leave_scipy_alone():
    script = (
        "import sys; from flipwatch.core.summary import summarise;"
        "from tests.core.summary.made import from_text;"
        "summarise(from_text('.. ..', '.. ..', status='running')); summarise(from_text('PF PE FF'));"
        "sys.exit('scipy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def floats_in(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [found for item in value for found in floats_in(item)]
    return [value] if isinstance(value, float) else []


SCORES = [0, 1, -1, 0.5, 0.1, 0.3, 7e20, 1e-313, 4e-288, 1.7e308, -1.7e308, math.inf, math.nan]


def test_any_results_give_a_summary_of_finite_plain_numbers():
    for seed in range(600):
        luck = random.Random(seed)
        check_summary(
            shape=(luck.randint(1, 3), luck.randint(0, 7), luck.randint(0, 6)),
            outcomes=luck.choices(list(Outcome), k=luck.randint(1, 5)),
            scores=[float(score) for score in luck.choices(SCORES, k=luck.randint(1, 4))],
            scoring=luck.choice([None, Scoring("s"), Scoring("s", "lower", None, "a", "b", 0, 1)]),
            origin=luck.choice(["flipwatch", "command", "table"]),
            status=luck.choice(["running", "stopped", "complete"]),
            metric=luck.choice([None, "pass", "score", "cost"]),
            stop_early=luck.random() < 0.5,
            seed=seed,
        )


def check_summary(shape, outcomes, scores, scoring, origin, status, metric, stop_early, seed):
    rng = np.random.default_rng(seed)
    columns = {name: rng.choice(scores, shape) for name in ("score", "selection", "later")}
    columns |= {"flags": rng.random(shape) < 0.1, "cost": rng.choice([0, 0.5, math.nan], shape)}
    rule = Rule(
        metric, ["cost", "pass"], floor=0.5, case_floor=0.1, stop_early=stop_early, hunt=True, min_runs=2
    )
    results = from_grid(
        rng.choice(outcomes, shape), columns=columns, scoring=scoring, origin=origin, status=status, rule=rule
    )
    summary = summarise(results)
    assert all(map(math.isfinite, floats_in(msgspec.to_builtins(summary))))
    assert msgspec.json.decode(msgspec.json.encode(summary), type=Summary).trials == len(results.trials)
    for arm in summary.arms:
        assert all(span[0] <= arm.mean <= span[1] for span in (arm.interval, arm.suite_interval) if span)
