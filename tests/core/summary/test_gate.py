import numpy as np
import pytest

from flipwatch.core.model.records import Flag, Outcome, Trial
from flipwatch.core.model.results import ArmInfo, CaseInfo, Selection
from flipwatch.core.model.rule import Rule, Scoring
from flipwatch.core.summary import summarise
from tests.core.summary.made import LETTERS, from_grid, from_scores, from_text, rotated

GOOD = "PPPPP "
WIDE = Rule(margin=0.9)


def reasons(results, arm=-1):
    return [
        (reason.rule, reason.decision, reason.cases) for reason in summarise(results).arms[arm].gate.reasons
    ]


def test_three_families_of_five_cases_run_twice():
    cases = [
        CaseInfo(f"{family}-{number}", family, family == "outage", f"{family} team")
        for family in ("billing", "account", "outage")
        for number in range(1, 6)
    ]
    a = "PP PP PP PP PP  PP PF PP PP PP  FF PF PP PP PP"
    b = "PP PP PP PP PP  PP PF PF PP PP  FF FF FF FF FF"
    summary = summarise(from_text(a, b, cases=cases))
    assert [(arm.passed, arm.trials, arm.gate.decision) for arm in summary.arms] == [
        (26, 30, "blocked"),
        (18, 30, "blocked"),
    ]
    (first,), (second, *others) = (arm.gate.reasons for arm in summary.arms)
    assert (first.message, first.cases) == (
        "A failed 3 trials of critical cases: outage-1, outage-2",
        ["outage-1", "outage-2"],
    )
    assert (second.message.split(":")[0], len(second.cases), second.owners) == (
        "B failed 10 trials of critical cases",
        5,
        ["outage team"],
    )
    assert "B has no pass in family outage (0 of 10)" in [reason.message for reason in others]
    assert [(each.passed, each.graded) for each in summary.arms[1].families] == [(10, 10), (8, 10), (0, 10)]


def test_the_decision_follows_the_candidates_or_the_only_arm():
    assert summarise(from_text("P1")).decision == "blocked"
    assert summarise(from_text("P1", "PP", rule=WIDE)).decision == "pass"
    assert summarise(from_text("PP", "PP", "P1")).decision == "blocked"
    assert summarise(from_text("PP", "PP", "P?", rule=WIDE)).decision == "undecided"


def test_a_sev1_blocks_at_once_but_a_floor_waits_for_the_end():
    assert summarise(from_text("1. ..", status="running")).decision == "blocked"
    running = from_text("F. F.", status="running", rule=Rule(floor=0.2))
    assert reasons(running) == [("incomplete", "undecided", [])]


def test_errors_leave_it_undecided_past_the_limit_or_on_a_critical_case():
    assert reasons(from_text("P" * 19 + "E")) == []
    assert reasons(from_text("P" * 18 + "E")) == [("errors", "undecided", ["c0"])]
    critical = from_text("P" * 19 + "E", cases=[CaseInfo("c", critical=True)])
    assert reasons(critical) == [("critical_error", "undecided", ["c"])]
    assert summarise(from_text("EE", rule=Rule(error_limit=1))).decision == "undecided"


def test_an_unclear_verdict_waits_for_a_review():
    results = from_text("P? ??", rule=Rule(floor=0.9))
    assert reasons(results) == [("review", "undecided", ["c0", "c1"])]
    assert [(ref.case, ref.run) for ref in summarise(results).review_queue] == [
        ("c0", 2),
        ("c1", 1),
        ("c1", 2),
    ]
    assert reasons(from_text("PPPP?", GOOD, rule=WIDE)) == [("review", "undecided", ["c0"])]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (Rule(floor=0.75), []),
        (Rule(floor=0.8), [("floor", "blocked", ["c"])]),
        (Rule(family_floor=0.5), [("floor", "blocked", ["c"])]),
        (Rule(family_floor={"x": 1}), []),
        (Rule(case_floor=0.3), [("floor", "blocked", ["c"])]),
        (Rule(case_floor={"a": 1, "c": 0.25}), []),
        (Rule(case_floor={"typo": 1}), [("floor", "undecided", [])]),
    ],
)
def test_floors(rule, expected):
    cases = [CaseInfo("a", "x"), CaseInfo("b", "x"), CaseInfo("c", "y")]
    assert reasons(from_text("PPPP PPPP PFFF", cases=cases, rule=rule)) == expected


def test_a_floor_is_a_ceiling_where_lower_is_better():
    for floor, decision in [(3, "pass"), (1, "blocked")]:
        results = from_scores([[[1, 2, 3]]], scoring=Scoring("loss", "lower"), rule=Rule(floor=floor))
        assert summarise(results).decision == decision


def test_worse_blocks_and_names_the_cases_lost():
    found = reasons(from_text("PP " * 8, rotated("PF " * 6 + "FF PP")))
    assert found == [("worse", "blocked", ["c6", "c0", "c1", "c2", "c3", "c4", "c5"])]


def test_an_unproven_win_is_undecided_where_better_is_required():
    results = from_text("PPPPF " + GOOD * 20, GOOD * 21, rule=Rule(require="better"))
    assert reasons(results) == [("not_better", "undecided", [])]


@pytest.mark.parametrize(("gained", "expected"), [(5, [("not_better", "undecided", [])]), (6, [])])
def test_a_gain_on_few_cases_is_called_so_and_does_not_meet_require_better(gained, expected):
    results = from_text("FFFFF " * gained + GOOD * 20, GOOD * (20 + gained), rule=Rule(require="better"))
    comparison = summarise(results).comparisons[0]
    assert (comparison.finding, reasons(results)) == ("better", expected)
    assert comparison.sentence.endswith("but that rests on 5 cases.") == bool(expected)


def test_a_win_that_is_significant_only_without_its_errors_does_not_meet_require_better():
    """With the errors as fails it is still ahead on this suite, but on five cases where six are needed."""
    results = from_text(
        "FFFFF " * 6 + GOOD * 60, GOOD * 5 + "PEEEE " + GOOD * 60, rule=Rule(require="better")
    )
    results.trials.add([Trial(0, 5, 1, Outcome.PASS)])
    assert reasons(results) == [("errors", "undecided", ["c5"]), ("not_better", "undecided", [])]


def test_a_pass_needs_evidence():
    assert reasons(from_text(GOOD * 10, GOOD * 10)) == []
    few = from_text(GOOD * 5, GOOD * 5)
    (reason,) = summarise(few).arms[1].gate.reasons
    assert (reason.rule, reason.message) == ("unproven_loss", "B is not yet shown to be within 5 points of A")
    runs = summarise(few).comparisons[0].runs_to_settle
    assert reasons(from_text(*[("P" * runs + " ") * 5] * 2, runs=5)) == []
    assert reasons(from_text(*[("P" * (runs - 3) + " ") * 5] * 2, runs=5)) != []


def test_errors_count_against_a_pass():
    assert reasons(from_text(GOOD * 12, GOOD * 11 + "PPPEE")) == [("errors", "undecided", ["c11"])]
    assert reasons(from_text(GOOD * 50, GOOD * 49 + "PPPEE")) == []


def test_added_runs_can_take_back_a_pass():
    planned = from_text(
        ("P" * 10 + " ") * 12, "PPPPPPPPFP PPPPPFPPPP PPPPPPPPPF " + ("P" * 10 + " ") * 9, runs=5
    )
    assert [rule for rule, *_ in reasons(planned)] == ["unproven_loss"]


def test_a_number_with_no_margin_takes_a_share_of_the_baselines_mean():
    scores = np.random.default_rng(0).normal(200, 40, (2, 4, 5))
    summary = summarise(from_scores(scores))
    comparison = summary.comparisons[0]
    assert (comparison.margin, comparison.margin_assumed) == (pytest.approx(scores[0].mean() / 20), True)
    assert "(5% of A's mean)" in summary.arms[1].gate.reasons[0].message
    assert summarise(from_scores(scores, rule=Rule(margin=60))).decision == "pass"


def test_a_stored_baseline_with_another_reported_model_confounds():
    arms = [ArmInfo("main", stored="main.flipwatch", started=0.0), ArmInfo("pr")]
    results = from_text(GOOD * 20, GOOD * 20, arms=arms, created=90_000.0, columns={"model": [[[1]], [[2]]]})
    results.labels = ["", "small-01", "small-02"]
    comparison = summarise(results).comparisons[0]
    assert (comparison.different_days, comparison.different_models) == (True, True)
    assert reasons(results) == [("confounded", "undecided", [])]


@pytest.mark.parametrize(
    ("design", "expected"),
    [
        ({"new_cases": ["c0"]}, []),
        ({"incomparable": ["c0"]}, [("incomparable", "undecided", ["c0"])]),
        ({"incomparable": ["c0"], "rule": Rule(known=["c0"])}, []),
        ({"removed_cases": ["gone"]}, [("missing_cases", "undecided", ["gone"])]),
        ({"removed_cases": ["gone"], "rule": Rule(known=["gone"])}, []),
    ],
)
def test_cases_that_differ_from_a_stored_baselines(design, expected):
    arms = [ArmInfo("main", stored="main.flipwatch"), ArmInfo("pr")]
    assert reasons(from_text("----- " + GOOD * 20, GOOD * 21, arms=arms, **design)) == expected


def test_experiments_read_together_keep_their_planned_end():
    arms = [ArmInfo("main", planned_runs=5), ArmInfo("pr", planned_runs=5)]
    longer = [("P" * 10 + " ") * 5] * 2
    assert reasons(from_text(*longer, origin="table", runs=None)) == []
    assert reasons(from_text(*longer, origin="table", runs=None, arms=arms))[0][0] == "unproven_loss"


def test_unequal_error_rates_confound():
    assert reasons(from_text("P" * 190 + "E" * 10, "P" * 200)) == [("confounded", "undecided", ["c0"])]


def test_unequal_control_failures_confound():
    results = from_text("P" * 20, "P" * 20, rule=WIDE)
    results.control.add(
        Trial(arm, 0, run, Outcome.PASS, flags=Flag.DROPPED * (arm and run <= 6))
        for arm in (0, 1)
        for run in range(1, 21)
    )
    assert reasons(results) == [("confounded", "undecided", ["c0"])]


def test_a_fixed_rule_cannot_be_applied_to_an_experiment_that_ended_early():
    results = from_text("PP. PP.", "PP. PP.", rule=Rule(min_runs=2), rule_applied_later=True)
    results.progress.ended_early = True
    assert reasons(results) == [("incomplete", "undecided", [])]


@pytest.mark.parametrize(("min_runs", "expected"), [(2, "floor"), (5, "incomplete")])
def test_an_early_end_is_no_way_past_a_floor(min_runs, expected):
    results = from_text("PF... PP...", rule=Rule(floor=0.9, min_runs=min_runs), rule_applied_later=True)
    results.progress.ended_early = True
    assert [rule for rule, *_ in reasons(results)] == [expected]


def test_a_loss_that_shows_only_in_added_runs_blocks():
    good = "P" * 20 + " "
    found = reasons(from_text(good * 8, ("P" + "F" * 19 + " ") * 8, runs=1))
    assert [rule for rule, *_ in found] == ["broken_case", "worse"]


@pytest.mark.parametrize("stop_early", [False, True])
def test_a_loss_made_of_unclear_verdicts_waits_for_the_review(stop_early):
    def rules(candidate):
        results = from_text("PPPPP " * 30, rotated(candidate * 30), rule=Rule(stop_early=stop_early))
        return [rule for rule, *_ in reasons(results)]

    assert rules("P?P?P ") == ["review"]
    assert rules("P?PFP ") == ["worse", "review"]


def test_a_family_with_no_compliant_trial_does_not_pass():
    flags = [[[0], [Flag.NONCOMPLIANT]]]
    results = from_text("PP PP", cases=[CaseInfo("a", "x"), CaseInfo("b", "y")], columns={"flags": flags})
    assert reasons(results) == [("incomplete", "undecided", ["b"])]


def test_early_stopping_does_not_weaken_the_block_at_the_planned_end():
    scores = [[[9, 9.1, 9.2, 9, 9.1]], [[1, 1.1, 1, 1.2, 1]]]
    assert ("worse", "blocked", ["c0"]) in reasons(from_scores(scores, rule=Rule(stop_early=True)))


def test_a_run_that_leaves_out_an_arm_is_undecided():
    results = from_text(GOOD, selection=Selection(1, left_out_arms=["pr"]))
    assert reasons(results) == [("incomplete", "undecided", [])]


def test_a_gain_on_runs_too_few_to_show_a_rare_collapse_says_so():
    summary = summarise(from_scores(np.random.default_rng(0).normal([[[0.7]], [[0.72]]], 0.01, (2, 1, 20))))
    assert (summary.comparisons[0].finding, summary.decision) == ("better", "undecided")
    assert "rare collapse" in summary.comparisons[0].sentence
    assert "20 trials, too few to rule out a rare collapse" in summary.arms[1].gate.reasons[0].message


def test_trials_with_no_value_are_not_left_out():
    cost = np.random.default_rng(0).uniform(1, 3, (20, 1)) + np.zeros((2, 20, 5))
    assert reasons(from_text(GOOD * 20, GOOD * 20, columns={"cost": cost}, rule=Rule(metric="cost"))) == []
    cost[1, :, :2] = np.nan
    results = from_text(GOOD * 20, GOOD * 20, columns={"cost": cost}, rule=Rule(metric="cost"))
    assert reasons(results) == [("incomplete", "undecided", [])]


def random_results(seed):
    """A small experiment of any kind, with every sort of gap."""
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    shape = pick(2, 2, 3), pick(1, 2, 12), pick(1, 2, 6, 12)
    grid = rng.choice(list(LETTERS.values()), shape, p=rng.dirichlet([3, 2] + [pick(0.001, 0.2)] * 6))
    kind = pick("live", "stored", "imported")
    rule = Rule(
        metric=pick(None, None, "latency"),
        secondary=pick([], ["cost"]),
        stop_early=pick(False, True),
        hunt=pick(False, True),
        require=pick("not_worse", "better"),
        margin=pick(None, 0.6),
        known=pick([], ["c0"]),
    )
    columns = {
        "seconds": pick(0.0, 1.0, rng.lognormal(size=shape)),
        "cost": pick(np.nan, rng.choice([0, 1, np.nan], shape)),
        "flags": rng.choice(
            [0, Flag.NONCOMPLIANT, Flag.UNTOUCHED], shape, p=pick([1, 0, 0], [0.6, 0.1, 0.3])
        ),
    }
    return from_grid(
        grid,
        status=pick("complete", "complete", "running"),
        arms=[
            ArmInfo(str(arm), stored="file" if kind == "stored" and not arm else "")
            for arm in range(shape[0])
        ],
        cases=[CaseInfo(f"c{case}", pick("", "x", "y")) for case in range(shape[1])],
        columns=columns,
        rule=rule,
        share=pick(False, True),
        selection=pick(None, None, Selection(50, "flipping")),
        incomparable=pick([], [], ["c0"]),
        **({"origin": "table", "runs": None} if kind == "imported" else {"runs": pick(shape[2], 1)}),
    )


def test_whatever_the_results_a_pass_has_its_loss_under_the_margin():
    passes = 0
    for seed in range(200):
        summary = summarise(random_results(seed))
        for arm, comparison in zip(summary.arms[1:], summary.comparisons, strict=True):
            figures = (comparison.difference, comparison.possible_loss, *(comparison.suite_interval or ()))
            assert all(np.isfinite(figure) for figure in figures if figure is not None), seed
            if arm.gate.decision == "pass":
                passes += 1
                assert comparison.possible_loss <= comparison.margin, seed
    assert passes


def test_verdicts_that_collapse_block_although_the_score_holds():
    luck = np.random.default_rng(1)
    passes = luck.random((2, 50, 5)) < np.array([1, 0.6])[:, None, None]
    scores = luck.normal(0.8, 0.01, passes.shape)
    results = from_grid(
        np.where(passes, Outcome.PASS, Outcome.SEV3), columns={"score": scores}, scoring=Scoring("q")
    )
    gate = summarise(results).arms[1].gate
    assert (
        gate.decision == "blocked"
        and "broke the suite: its pass rate of 100% became" in gate.reasons[-1].message
    )


@pytest.mark.parametrize(("first", "rule"), [("PEEEE", "errors"), ("F----", "missing_cases")])
def test_a_broken_case_cannot_hide_behind_errors_or_absent_runs(first, rule):
    results = from_text("PPPPP " * 80, f"{first} " + "PPPPP " * 79, origin="table", runs=None)
    assert reasons(results) == [(rule, "undecided", ["c0"])]


def test_a_secondary_metric_that_is_unknown_is_no_pass():
    results = from_text(GOOD * 20, GOOD * 20, rule=Rule(secondary=["cost"]))
    assert reasons(results) == [("incomplete", "undecided", [])]
