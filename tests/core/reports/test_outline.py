"""What the readable reports say. Each fact is looked for in text, Markdown and HTML."""

import os
import re
from pathlib import Path

import pytest

from flipwatch.core.model.records import Flag, Outcome
from flipwatch.core.model.results import Regrading
from flipwatch.core.readers import ReadOptions, open_results
from tests.core.reports.test_formats import Page, from_markdown, report
from tests.core.summary.made import from_text
from tests.tui.experiments import Held, failing, shared_with_a_suspect, triage


def assert_says(source, *facts):
    texts = (
        report("text", source),
        from_markdown(report("md", source)).text,
        Page(report("html", source).replace("</t", " </t")).text,
    )
    for text in texts:
        flowing = " ".join(text.split())
        assert [fact for fact in facts if fact not in flowing] == []


def test_a_comparison_with_everything_run():
    assert_says(
        triage(control=True),
        "1 trial: refund-04 run 2",
        "refund-04. Owner: refund team.",
        "Waiting for a person's verdict: new billing-03 run 3.",
        "143 of 144 finished trials graded; 1 error left out (1 timeout)",
        "with errors as fails or as passes",
        "outage 8 39/48 · 81% [",
        "pairs of trials new passed new did not",
        "exploratory",
        "family cases old new change lost won",
        "similar cases",
        "this suite",
        "1 always fails: outage-06",
        "pass^k if like a coin pass@k",
        "Control: 2 of 20 replays failed (2 timeout); live errors: none",
        "does not explain any one live failure",
        "the judge alone flips on 1 of 10 frozen traces (10%); from every cause,",
        "failed, sev-2 1 0",
        "input tokens 129,600 129,600",
        "was fixed before the first trial",
    )


def test_a_stopped_run_says_why_and_how_much_is_missing():
    assert_says(
        failing(),
        "stopped · 72 of 288 planned trials",
        "The quota is exhausted.",
        "30 of 36 finished trials graded",
        "108 of 144 planned trials not run",
        "another model",
    )


def test_a_later_rule_an_unknown_price_and_cut_replies_are_marked():
    columns = {"input_tokens": 10, "flags": [[[Flag.TRUNCATED, Flag.REFUSED]]]}
    source = Held(from_text("PF", columns=columns, rule_applied_later=True))
    assert_says(source, "was applied afterwards", "cost unknown", "truncated replies 1", "refused 1")


def test_of_very_many_arms_the_blocked_ones_are_shown():
    assert_says(Held(from_text(*["PP PP"] * 19, "P1 PP")), "and 8 more arms", "1 trial: c0 run 2")


def paper(*studies):
    paths = [str(Path(os.environ["FLIPWATCH_SAMPLES"], f"paper/study{study}.csv")) for study in studies]
    scores = {"score": "holdout_auc", "selection": "eval_auc", "later": "auc_2007"}
    return open_results(
        paths, ReadOptions(arm=("agent", "model"), start=0.714771, later_start=0.717540, **scores)
    )


@pytest.mark.skipif("FLIPWATCH_SAMPLES" not in os.environ, reason="needs the sample files")
def test_the_published_figures_are_printed_as_published():
    assert_says(
        paper(2),
        "10 of 312 runs, among them the 7 best scores",
        "0.7695 among compliant runs, 0.8293 among all",
        "median sd within an arm 0.0107; range of the arms' means 0.0095",
        *(f" {chance}% " for chance in (28.3, 31.5, 32.9, 40.9, 41.1, 43.6)),
        *(" 1 0.7412 ", " 3 0.7493 ", " 5 0.7526 ", " 10 0.7548 ", " 66.2 "),
    )
    assert_says(
        paper(2, 3),
        "glm-5.3 over glm-5.3-flash: +0.0091 pooled; 21.0 runs an arm",
        "hermes +0.0067, opencode +0.0055, pi +0.0152; interaction χ² 12.3, p = 0.002",
        "32.8% on auc_2007",
    )


def test_a_lone_arm_is_answered_in_the_first_lines_and_no_row_is_all_zeros():
    lines = report("text", Held(from_text("PPPPP PPFPF FFFFF PPPE1 PPPPP"))).splitlines()
    top = " ".join(lines[:15])
    for fact in (
        "Blocked.",
        "Pass rate 67% [",
        "1 error left out",
        "Flip rate 40% [",
        "Add ",
        "1 sev-1 trial",
    ):
        assert fact in top
    assert not [line for line in lines if re.fullmatch(r"[^\d]*(sev-\d)? +0", line)]
    assert any(re.fullmatch(r" *2 +56\.0% \[.+\] +44\.9% +78\.0% \[.+\]", line) for line in lines)


def test_rounding_dust_is_no_share_of_the_variance():
    assert_says(Held(from_text("PPP PFP")), "100% run noise, 0% case differences")


def test_the_noise_split_agrees_with_the_advice_beside_it():
    """One trial varies mostly by run, but the mean of eight varies mostly by case."""
    runs = ["PPPPPPPF", "PFPFFFFF", "FPPPFPPP", "FFFPFFPF", "PPFPPPPP", "FPFFPFFP"]
    text = " ".join(report("text", Held(from_text(" ".join(runs)))).split())
    assert "case differences outweigh run noise" in text
    assert int(re.search(r"(\d+)% run noise", text)[1]) < 50


def test_a_cost_that_is_partly_unknown_is_a_lower_bound():
    source = Held(from_text("PP", columns={"input_tokens": 10, "cost": [[[0.25, float("nan")]]]}))
    assert_says(source, "2 trials · at least $0.25", "trials with no price 1")


def test_regrading_lists_the_verdicts_that_changed():
    regraded = Regrading("old.flipwatch", finished=True, changed=[(0, 1, 2, Outcome.SEV3)])
    source = Held(from_text("PP PP", regraded=regraded))
    assert_says(source, "Regraded: 1 verdict changed.", "trials of old.flipwatch", "A c1 2 sev-3 pass")


def test_many_arms_are_ranked_and_the_cheapest_that_passes_is_named():
    good, bad = " ".join(["PPPPP"] * 20), " ".join(["FFFFF"] * 10 + ["PPPPP"] * 10)
    costs = [[[0.03]], [[0.02]], [[0.001]]]
    source = Held(from_text(good, good, bad, columns={"cost": costs, "input_tokens": 10}))
    assert_says(source, "The cheapest that passes is B.", "3 C 50% $0.0010 blocked")


def test_shared_trials_and_fresh_runs_are_shown():
    source = shared_with_a_suspect()
    assert_says(source, "The change in B touched 1 of 20 cases.", "c0 broken 10/10 0/10")
    page = Page(report("html", source)).text
    assert "○○○○○" in page and "↳ fresh runs" in page and "✗" * 10 in page
