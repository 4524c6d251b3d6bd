import random
from collections import Counter

import numpy as np
import pytest

from benchmarks.simulation import Experiment, fixed_design
from flipwatch.core.model.records import Outcome, Stage, Trial
from flipwatch.core.model.results import ArmInfo, CaseInfo
from flipwatch.core.model.rule import Rule, Scoring
from flipwatch.core.runner.scheduler import Scheduler, Slot
from flipwatch.core.summary import summarise
from tests.core.summary.made import blank, from_text, rerun, rotated


def passing(slot):
    return Trial(slot.arm, slot.case, slot.run, Outcome.PASS)


def failing_if(condition, outcome=Outcome.SEV3):
    return lambda slot: Trial(slot.arm, slot.case, slot.run, outcome if condition(slot) else Outcome.PASS)


def drive(results, answer=passing, *, limit=None, scheduler=None):
    """Run one trial at a time, storing as a runner does."""
    scheduler, slots = scheduler or Scheduler(results), []
    while len(slots) != limit and (slot := scheduler.next()):
        results.chances.update(scheduler.new_chances())
        results.stage(slot.stage).add([trial := answer(slot)])
        scheduler.record(slot, trial)
        slots.append(slot)
    if len(slots) != limit:
        results.progress.status, results.progress.ended_early = "complete", bool(scheduler.ended)
        results.progress.reason = scheduler.ended
    return slots


def test_rounds_are_shuffled_with_the_arms_interleaved():
    slots = drive(blank(2, 20, 3))
    assert len(set(slots)) == len(slots) == 120
    assert [slot.run for slot in slots] == sorted(slot.run for slot in slots)
    assert [slot.case for slot in slots[::2]] == [slot.case for slot in slots[1::2]]
    assert len({tuple(slot.case for slot in slots if slot.run == run) for run in (1, 2, 3)}) == 3
    assert 20 < sum(slot.arm for slot in slots[::2]) < 40
    assert slots == drive(blank(2, 20, 3)) != drive(blank(2, 20, 3, seed=1))


@pytest.mark.parametrize("rule", [{}, {"adaptive": True}, {"adaptive": True, "stop_early": True}])
@pytest.mark.parametrize("cut", [1, 45, 131])
def test_a_resumed_experiment_runs_just_what_an_unbroken_one_would(rule, cut):
    answer = failing_if(lambda slot: slot.case < 4 and not slot.arm and slot.run % 3)
    results = blank(2, 20, 12, **rule)
    resumed = drive(results, answer, limit=cut) + drive(results, answer)
    assert resumed == drive(blank(2, 20, 12, **rule), answer)
    again = Scheduler(results)
    assert (again.next(), again.ended) == (None, results.progress.reason)


def test_it_leaves_the_results_alone():
    results = blank(2, 5, 4, adaptive=True, hunt=True, stop_early=True)
    scheduler = Scheduler(results)
    while slot := scheduler.next():
        scheduler.record(slot, failing_if(lambda slot: slot.arm and not slot.case)(slot))
    assert (len(results.trials), len(results.hunt), results.trials.grid.any(), results.chances) == (
        0,
        0,
        False,
        {},
    )


def test_errors_are_run_again_only_when_named():
    results = from_text("PE E.", status="stopped")
    assert list(iter(Scheduler(results).next, None)) == [Slot(Stage.LIVE, 0, 1, 2)]
    redone = list(iter(Scheduler(results, redo={(0, 0, 2)}).next, None))
    assert redone == [Slot(Stage.LIVE, 0, 0, 2), Slot(Stage.LIVE, 0, 1, 2)]


def test_added_runs_are_made_even_after_an_early_end():
    results = blank(2, 30, 20, stop_early=True)
    scheduler = Scheduler(results)
    first = drive(results, scheduler=scheduler)
    assert (len(first), scheduler.ended) == (300, "the comparison is settled: B is equivalent")
    scheduler.extend(22)
    assert (len(drive(results, scheduler=scheduler)), scheduler.ended) == (1020, "")


@pytest.mark.parametrize("effect", [-0.15, 0, 0.15])
def test_the_summary_agrees_with_an_early_end_after_trials_in_flight_land(effect):
    chances = np.array([[0.7] * 40, [0.7 + effect] * 40])
    for seed in range(12):
        rule = Rule(stop_early=True, min_runs=2, adaptive=bool(seed % 2), margin=0.1)
        results = Experiment(chances, 60, rule, seed, concurrency=64, slow_failures=True).run()
        summary = summarise(results)
        finding = summary.comparisons[0].finding
        assert results.progress.reason.endswith(f"B is {finding.replace('unproven', 'within the margin')}")
        assert (summary.decision == "blocked") == (finding == "worse") or summary.comparisons[0].broken_cases
        assert summary.decision != "undecided"
        assert summary.calls_saved == 4800 - len(results.trials) > 0


def test_one_arm_ends_at_its_half_width():
    results = Experiment(np.full((1, 30), 0.8), 200, Rule(stop_early=True, half_width=0.04), 0).run()
    summary = summarise(results)
    assert 0.07 < np.ptp(summary.arms[0].suite_interval) <= 0.08
    assert (summary.decision, results.progress.ended_early) == ("pass", True)


@pytest.mark.parametrize(("direction", "finding"), [("higher", "better"), ("lower", "worse")])
def test_scores_stop_early_too(direction, finding):
    results, luck = blank(2, 1, 200, stop_early=True), random.Random(0)
    results.design.scoring = Scoring("s", direction)
    drive(results, lambda slot: Trial(*slot[1:], Outcome.SCORED, score=luck.gauss(1.5 * slot.arm, 1)))
    assert results.progress.reason.endswith(finding)
    assert summarise(results).comparisons[0].finding == finding
    assert len(results.trials) < 100


def test_critical_cases_go_first_and_a_certain_block_ends_it():
    results = blank(2, 50, 5, stop_early=True)
    results.design.cases[31] = CaseInfo("vital", critical=True)
    slots = drive(results, failing_if(lambda slot: slot.arm and slot.case == 31))
    summary = summarise(results)
    assert {slot.case for slot in slots} == {31}
    assert (summary.decision, summary.calls_saved) == ("blocked", 500 - len(slots))
    assert [reason.rule for reason in summary.arms[1].gate.reasons] == ["critical"]


def test_a_blocked_baseline_ends_nothing_and_by_default_the_whole_plan_runs():
    sev1 = failing_if(lambda slot: not slot.arm and not slot.case and slot.run == 1, Outcome.SEV1)
    assert len(drive(blank(2, 5, 5, stop_early=True), sev1)) == 50
    assert len(drive(blank(1, 5, 5), sev1)) == 25


def test_adaptive_allocation_favours_flipping_cases_and_stays_unbiased():
    chances = np.repeat([1.0, 0.3], [30, 10])[None]
    experiments = [Experiment(chances, 20, Rule(adaptive=True), seed).run() for seed in range(60)]
    summaries = [summarise(results) for results in experiments]
    runs = np.bincount(experiments[0].trials["case"])
    assert runs[:30].mean() < 0.7 * runs[30:].mean()
    assert np.mean([each.arms[0].mean for each in summaries]) == pytest.approx(0.825, abs=0.004)
    assert max(map(int, summaries[0].arms[0].pass_all)) == runs.min()
    assert summaries[0].calls_saved == 800 - runs.sum()


def test_an_earlier_experiment_steers_by_case_id_and_is_no_evidence():
    warm = fixed_design(np.array([[0.5, 1, 1]]), 40, 0)
    warm.design.cases = [CaseInfo("c2"), CaseInfo("gone"), CaseInfo("c0")]
    results = blank(1, 3, 2, adaptive=True)
    results.design.cases[1].critical = True
    slots = drive(results, scheduler=Scheduler(results, warm))
    assert results.chances[2] == pytest.approx([0.22, 1, 1], abs=0.01)
    assert Counter(slot.run for slot in slots)[1] == 3
    assert summarise(results).trials == len(slots)


@pytest.mark.parametrize("cut", [0, 30, 31])
def test_the_hunt_names_a_broken_case_and_touches_no_other_figure(cut):
    results, broken = blank(2, 50, 2, hunt=True), failing_if(lambda slot: slot.arm and slot.case == victim)
    victim = drive(blank(2, 50, 1))[20].case
    slots = drive(results, broken, limit=cut) + drive(results, broken)
    reruns = [slot for slot in slots if slot.stage == Stage.HUNT]
    summary = summarise(results)
    assert {slot.case for slot in reruns} == {victim}
    assert len(set(reruns)) == len(reruns) <= 21  # 1.9¹¹ is the first power past 20 × 50
    assert summary.comparisons[0].broken_cases == [f"c{victim}"]
    assert (summary.trials, summary.arms[1].mean) == (200, 0.98)


def with_a_suspect(**design):
    old, new = rotated("PPPFF PPFFF " * 10), rotated("PFPFF FPFPP " * 10)
    return from_text("PPPPP " + old + "PPPPP " * 80, "FFFFF " + new + "PPPPP " * 80, **design)


@pytest.mark.parametrize("cut", [0, 7])
def test_a_suspect_gets_its_fresh_runs_once_even_across_a_resume(cut):
    results, broken = with_a_suspect(), failing_if(lambda slot: slot.arm)
    slots = drive(results, broken, limit=cut) + drive(results, broken)
    assert sorted(slots) == [Slot(Stage.CONFIRM, arm, 0, run) for arm in (0, 1) for run in range(1, 11)]
    assert (summarise(results).comparisons[0].broken_cases, Scheduler(results).next()) == (["c0"], None)


def test_suspects_wait_for_the_last_trial_in_flight():
    results = with_a_suspect(status="stopped")
    results.trials.grid[1, 0, 4] = Outcome.PENDING
    scheduler = Scheduler(results)
    last = scheduler.next()
    assert (last, scheduler.next()) == (Slot(Stage.LIVE, 1, 0, 5), None)
    scheduler.record(last, Trial(1, 0, 5, Outcome.SEV3))
    assert scheduler.next().stage == Stage.CONFIRM


def test_fresh_runs_that_ended_in_errors_are_made_up_on_resume():
    results = rerun(with_a_suspect(), 0, "P" * 10, "PP" + "E" * 8)
    assert drive(results) == [Slot(Stage.CONFIRM, 1, 0, run) for run in range(11, 19)]
    assert summarise(results).decision == "pass"


@pytest.mark.parametrize("rule", [{}, {"hunt": True, "adaptive": True}, {"stop_early": True}])
@pytest.mark.parametrize("stored_runs", [5, 30])
def test_a_stored_baseline_never_runs(rule, stored_runs):
    chances = np.array([[1.0] + [0.5] * 40, [0.0] + [0.5] * 40])
    results = Experiment(chances, 6, Rule(**rule), 0, stored_runs=stored_runs, one_by_one=True).run()
    assert np.bincount(results.trials["arm"])[0] == 41 * stored_runs
    assert not len(results.hunt) + np.count_nonzero(results.confirm["arm"] == 0)
    assert summarise(results).comparisons[0].broken_cases == ["0"]


@pytest.mark.parametrize(("effect", "decision"), [(0, "pass"), (-0.2, "blocked")])
def test_it_stops_early_against_a_stored_baseline(effect, decision):
    chances = np.array([[0.9] * 40, [0.9 + effect] * 40])
    results = Experiment(chances, 100, Rule(stop_early=True), 1, concurrency=64, stored_runs=100).run()
    assert (summarise(results).decision, results.progress.ended_early) == (decision, True)
    assert np.count_nonzero(results.trials["arm"]) < 40 * 40


def test_a_number_has_suspects_too():
    means = np.array([[0.8] * 60, [0.0] + [0.82] * 59])
    results = Experiment(means, 5, Rule(), 0, scores="normal", one_by_one=True).run()
    assert (len(results.confirm), summarise(results).comparisons[0].broken_cases) == (20, ["0"])


def test_runs_added_to_one_case_enter_no_figure_until_every_case_has_them():
    results = from_text("PF PP", "PF PP", arms=[ArmInfo("main", stored="main.flipwatch"), ArmInfo("pr")])
    before, scheduler = summarise(results), Scheduler(results)
    scheduler.extend_case(0, 4)
    results.progress.case_runs = {0: 4}
    slots = drive(results, scheduler=scheduler, limit=1) + drive(results)
    assert slots == [Slot(Stage.LIVE, 1, 0, 3), Slot(Stage.LIVE, 1, 0, 4)]
    after = summarise(results)
    assert (after.arms[1].mean, after.comparisons) == (0.75, before.comparisons)
    results.progress.runs = 3
    assert drive(results) == [Slot(Stage.LIVE, 1, 1, 3)]
    assert summarise(results).arms[1].trials == 6


def test_a_round_does_not_repeat_a_run_added_to_one_case():
    scheduler = Scheduler(from_text("P P"))
    scheduler.extend_case(0, 2)
    scheduler.extend(2)
    assert list(iter(scheduler.next, None)) == [Slot(Stage.LIVE, 0, 0, 2), Slot(Stage.LIVE, 0, 1, 2)]
