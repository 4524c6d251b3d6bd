"""The first three lines of every report: what was decided, why, and what to do next."""

import json
import re
import shlex
from xml.etree import ElementTree

import pytest

from flipwatch.core.model.results import ArmInfo, CaseInfo, Selection
from flipwatch.core.model.rule import Rule
from flipwatch.core.readers import open_results
from flipwatch.core.reports.text import brief
from flipwatch.core.store.experiment import ExperimentFile
from flipwatch.core.summary import summarise
from tests.core.reports.test_formats import Page, from_markdown, report
from tests.core.summary.made import from_text
from tests.tui.experiments import START, Held, triage, write_triage

DAY = 86_400


def arms(main, pr, infos=None, **options):
    """Each arm is {runs: how many cases have them}."""
    texts = (" ".join(runs for runs, count in arm.items() for _ in range(count)) for arm in (main, pr))
    return Held(from_text(*texts, arms=infos or [ArmInfo("main"), ArmInfo("pr")], **options))


def first_lines(source):
    return report("text", source).splitlines()[:3]


def test_every_format_opens_with_the_same_three_lines():
    source = arms({"PPPPP": 50}, {"PPPPP": 47, "FFFFF": 3})
    lines = first_lines(source)
    assert re.fullmatch(r"Blocked\. pr broke 3 cases that main passes: c47, c48, c49\.", lines[0])
    assert re.fullmatch(
        r"Pass rate: main 100%, pr 94(\.0)?%, a change of −6(\.0)? points \[.+\] on 50 cases × 5 runs\.",
        lines[1],
    )
    assert lines[2].startswith("Next: ")
    markdown = from_markdown("\n".join(report("md", source).splitlines()[:3])).text
    page = Page(report("html", source).partition("<body>")[2]).text
    for text in (markdown.replace("❌ ", ""), page):
        assert [line for line in text.splitlines() if line][:3] == lines
    gate = ElementTree.fromstring(report("junit", source).encode()).find("testsuite")
    assert gate.find(".//failure").text.splitlines()[:3] == lines
    summary = summarise(source.results)
    for method in (summary.rule_hash, "p =", "p <", "α"):
        assert method not in " ".join(report("text", source).splitlines()[:5])


def test_a_broken_family_is_named_beside_its_cases():
    cases = [CaseInfo(f"c{case}", "outage" if case < 4 else "rest") for case in range(50)]
    source = arms({"PPPPP": 50}, {"FFFFF": 4, "PPPPP": 46}, cases=cases)
    assert first_lines(source)[0].endswith("c0, c1, c2, c3. It also broke family outage.")


def test_a_pass_says_what_was_ruled_out():
    source = arms({"PPPPP": 50}, {"PPPPP": 49, "PPPPF": 1})
    decision, evidence, step = first_lines(source)
    assert re.search(r"change of −0.4 points \(at worst a loss of [0-4]\.\d points\)", evidence)
    assert decision == "Pass. pr is not worse than main: a loss of 5 points or more is ruled out."
    assert step == "Next: ship it."
    assert "unproven" not in report("text", source)


def test_one_arm_with_no_floor_has_nothing_to_pass():
    source = Held(from_text("PFFFFF FFFFFP FPFFFF"))
    decision, evidence, _ = first_lines(source)
    assert decision == "Measured. No minimum pass rate is set, so there is nothing to pass."
    assert evidence.startswith("Pass rate 17% [")
    assert "✅" not in report("md", source) and '<span class="pass">' not in report("html", source)
    assert json.loads(report("json", source))["decision"] == "pass"
    assert first_lines(Held(from_text("PPPPP PPPPF", rule=Rule(floor=0.5))))[0].startswith("Pass. ")


def test_two_arms_are_advised_to_settle_the_comparison_with_a_command_that_does(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_triage(tmp_path / "my run.flipwatch").close()
    undecided = arms({"PFPFP": 3, "FPFPF": 3, "PPPPP": 4}, {"FPFPP": 3, "PFPFF": 3, "PPPPP": 4}).results
    total = summarise(undecided).comparisons[0].runs_to_settle
    with ExperimentFile(tmp_path / "my run.flipwatch") as experiment:
        monkeypatch.setattr(experiment, "results", undecided)
        text = report("text", experiment)
    advice, command = text.splitlines()[2].split(": ")[1:]
    assert text.startswith("Undecided. ")
    assert advice == f"{total - 5} more runs of each case would probably settle it"
    assert shlex.split(command) == ["flipwatch", "resume", "my run.flipwatch", "--repeat", str(total)]
    assert "Add cases" not in text and "Add runs" not in text


@pytest.mark.parametrize("flag", ["--errors", "--spending-cap DOLLARS", ""])
def test_a_stopped_run_gives_the_command_that_resumes_it(tmp_path, monkeypatch, flag):
    monkeypatch.chdir(tmp_path)
    write_triage(tmp_path / "-a.flipwatch", 20).close()
    with ExperimentFile(tmp_path / "-a.flipwatch") as experiment:
        experiment.results.progress.reason = f"It stopped. Use `flipwatch resume {flag}`."
        short = brief(experiment, summarise(experiment.results))
    assert short.splitlines()[2].endswith(f": flipwatch resume ./-a.flipwatch {flag}".rstrip())
    assert "flipwatch report ./-a.flipwatch" in short


def test_a_stored_baseline_gives_its_age_and_both_models():
    infos = [ArmInfo("main", started=START - 3 * DAY, stored="main.flipwatch"), ArmInfo("pr")]
    source = arms({"PPPPP": 20}, {"PPPPP": 20}, infos, created=START, columns={"model": [[[1]], [[1]]]})
    source.results.labels += ["m-0806", "m-1120"]
    assert "Stored baseline, run 3 days earlier (2027-01-12) on m-0806." in first_lines(source)[1]
    source.results.trials["model"][source.results.trials["arm"] == 1] = 2
    assert "Different reported models: m-0806 for main, m-1120 for pr." in first_lines(source)[1]


def test_separate_experiments_say_when_they_ran_on_different_days():
    def evidence(apart):
        infos = [ArmInfo("main", started=START - apart), ArmInfo("pr", started=START)]
        return first_lines(arms({"PPPPP": 20}, {"PPPPP": 20}, infos))[1]

    assert evidence(2 * DAY).startswith("Different days: main ran 2 days earlier (2027-01-13).")
    assert evidence(60).startswith("Pass rate")


def test_a_partial_run_says_so_and_gives_each_chosen_case():
    infos = [ArmInfo("main", stored="main.flipwatch"), ArmInfo("pr")]
    source = arms({"F" * 8: 2}, {"P" * 8: 1, "F" * 8: 1}, infos, selection=Selection(50))
    lines = first_lines(source)
    assert lines[0] == "Undecided. Only 2 of the suite's 50 cases ran. Of those: 1 fixed, 1 still failing."
    assert "Partial run" not in lines[1]
    short = " ".join(brief(source, summarise(source.results)).split())
    assert "c0 fixed 0/8 8/8" in short and "c1 still failing 0/8 0/8" in short


def test_the_sample_is_the_trials_that_were_graded():
    source = Held(from_text(" ".join(["P" * 49 + "F"] + ["P" + "-" * 49] * 9)))
    assert "10 cases, 59 trials" in first_lines(source)[1]
    assert "× 50 runs" not in report("text", source)


def test_the_short_report_gives_the_control_and_the_notes():
    source = triage(control=True)
    source.results.progress.notes = ["Only the exit status was read."]
    short = brief(source, summarise(source.results))
    assert "Control of new: 2 of 20 replays failed" in short and "Only the exit status" in short


def test_nights_that_differ_are_said_first(tmp_path):
    for night in range(1, 7):
        rows = [
            f"c{case},{run},{'fail' if (case + run) % 10 < (1 if night < 4 else 5) else 'pass'}"
            for case in range(40)
            for run in range(1, 6)
        ]
        (tmp_path / f"2027-01-0{night}.csv").write_text("\n".join(["case,run,verdict", *rows]))
    decision, _, step = first_lines(open_results([str(tmp_path)]))
    assert decision.startswith("Undecided. ") and "2027-01-04" in decision and "flipwatch history" in step
