"""Several paths, folders, experiments among them, and following."""

import os
from contextlib import closing

import msgspec
import numpy as np
import pytest

from flipwatch.core.errors import InputError
from flipwatch.core.model.records import ErrorKind, Flag, Outcome, Stage, Trial
from flipwatch.core.model.results import ArmInfo, CaseInfo, Design, Progress
from flipwatch.core.model.rule import Rule, Scoring
from flipwatch.core.model.trace import Trace
from flipwatch.core.readers import open_results
from flipwatch.core.reports import render
from flipwatch.core.store.experiment import ExperimentFile
from flipwatch.core.store.writer import Writer
from flipwatch.core.summary import summarise
from tests.core.readers import logs
from tests.core.readers.figures import arm_names, grid, lines, notes, opened, written


def test_paths_are_arms_paired_by_case_id(tmp_path):
    old = written(tmp_path / "old.csv", "case,pass,output\nb,0,from old\nc,1,\n")
    new = written(tmp_path / "lr=0.1/r.json", logs.tau_bench())
    source = opened(old, f"next={new}")
    assert arm_names(source) == ["old", "next"]
    assert (grid(source, 0), grid(source, 1)) == (
        {"b": "F.", "c": "P.", "a": ".."},
        {"b": "EP", "c": "..", "a": "PF"},
    )
    assert (source.trace(0, 0, 1).output, source.trace(1, 0, 2).output) == ("from old", "It has shipped.")
    assert arm_names(opened(new, written(tmp_path / "base/r.json", logs.tau_bench()))) == ["lr=0.1", "base"]
    with pytest.raises(InputError, match="two arms would be named 'x'"):
        opened(f"x={old}", f"x={new}")


def test_scores_and_verdicts_are_not_mixed(tmp_path):
    paths = (
        written(tmp_path / "a.csv", "case,pass\na,1\n"),
        written(tmp_path / "b.csv", "case,score\na,0.4\n"),
    )
    with pytest.raises(InputError, match="--threshold"):
        opened(*paths)
    assert grid(opened(*paths, threshold=0.5), 1) == {"a": "F"}


def test_a_folders_files_are_repeats_and_its_shards_are_not(tmp_path):
    for run, passed in ((10, False), (2, True)):
        for case in "ab":
            written(tmp_path / f"run{run}/{case}.xml", logs.junit([(case, 1, passed)]))
    written(tmp_path / "coverage.xml", "<coverage/>")
    written(tmp_path / "summary.csv", "case,score\na,0.5\n")
    source = opened(tmp_path)
    assert grid(source) == {"a": "PF", "b": "PF"}
    assert "'coverage.xml', 'summary.csv'" in notes(source)


def test_a_folder_keeps_models_and_tasks_apart_and_takes_the_last_retry(tmp_path):
    one = [("1", 1, True)]
    written(tmp_path / "1.json", logs.inspect_log([("1", 1, None)], 1, task_id="x") | {"status": "error"})
    written(tmp_path / "2.json", logs.inspect_log(one, 1, task_id="x"))
    written(tmp_path / "3.json", logs.inspect_log(one, 1, task="maths"))
    written(tmp_path / "4.json", logs.inspect_log(one, 1, model="model-b"))
    source = opened(tmp_path)
    assert (arm_names(source), grid(source)) == (["model-a", "model-b"], {"orders/1": "P", "maths/1": "P"})
    assert source.results.progress.status == "complete"


def test_a_folder_is_followed_and_a_damaged_file_is_never_passed_over(tmp_path):
    report = logs.junit([("a", 1, True)])
    written(tmp_path / "1.xml", report)
    source = opened(tmp_path)
    assert not source.refresh()
    second = written(tmp_path / "2.xml", report[:40])
    assert source.refresh() and grid(source) == {"a": "P"}
    assert source.results.progress.status == "stopped"
    os.utime(second, (0, 0))
    with pytest.raises(InputError, match=r"2\.xml: is not valid XML"):
        opened(tmp_path)
    written(second, report)
    refreshed(source)
    assert (grid(source), source.results.progress.status) == ({"a": "PP"}, "complete")


def refreshed(source):
    """On a busy machine a source rests after a slow refresh."""
    while not source.refresh():
        pass
    return source


def test_jsonl_is_followed_wherever_the_writer_pauses(tmp_path):
    text = lines(*({"case": "é", "pass": at % 2 == 0} for at in range(4))).replace("\\u00e9", "é").encode()
    path = written(tmp_path / "r.jsonl", text[: text.index(b"\n")])
    source = opened(path)
    for size in range(text.index(b"\n") + 1, len(text) + 1):
        with path.open("ab") as file:
            file.write(text[size - 1 : size])
        assert grid(refreshed(source)) == {"é": "PFPF"[: text[:size].count(b"}")]}
    with path.open("a") as file:
        file.write("oops\n")
    assert "not up to date" in notes(refreshed(source)) and "line 5" in notes(source)
    written(path, lines(*[{"case": "new", "pass": False}] * 9))
    assert (grid(refreshed(source)), notes(source)) == ({"new": "F" * 9}, "")


def test_a_rewritten_jsonl_file_is_read_afresh(tmp_path):
    rows = [{"case": "a", "pass": 1}] * 3
    path = written(tmp_path / "r.jsonl", lines(*rows))
    source = opened(path)
    written(path, lines(rows[0], {"case": "a", "pass": 0}, *rows[1:]))
    assert grid(refreshed(source)) == {"a": "PFPP"}


def experiment(path, cases, trials, **design):
    writer = Writer.create(path, Design("suite", [ArmInfo("agent")], cases, 2, **design))
    for trial, *stage in trials:
        trace = Trace(output=f"{path.stem} {cases[trial.case].id}")
        writer.add(trial, trace, stage=stage[0] if stage else Stage.LIVE)
    writer.set_progress(Progress(runs=2))
    writer.close()
    return path


def test_experiments_keep_their_rule_critical_cases_and_hunts(tmp_path):
    rule, critical = Rule(margin=0.1), CaseInfo("b", critical=True, owner="billing")
    old = experiment(
        tmp_path / "old.flipwatch",
        [CaseInfo("a"), CaseInfo("b")],
        [[Trial(0, 1, 1, Outcome.PASS)]],
        rule=rule,
    )
    trials = [[Trial(0, 0, 2, Outcome.SEV2)], [Trial(0, 0, 7, Outcome.SEV1), Stage.HUNT]]
    new = experiment(tmp_path / "new.flipwatch", [critical], trials, rule=rule)
    with closing(opened(old)) as alone:
        assert isinstance(alone, ExperimentFile)
    with closing(opened(old, new)) as source:
        design = source.results.design
        assert (arm_names(source), design.rule, design.cases[1]) == (["old", "new"], rule, critical)
        assert grid(source, 1) == {"a": "..", "b": ".2"}
        assert source.results.hunt.find(1, 1, 7).outcome == Outcome.SEV1
        assert source.trace(1, 1, 7, Stage.HUNT).output == "new b"


@pytest.mark.parametrize("scoring", [None, Scoring("score")])
def test_the_csv_report_reads_back_to_the_same_trials(tmp_path, scoring):
    cases = [CaseInfo("=SUM(1)", "-f"), CaseInfo('a,"b"'), CaseInfo("Total")]
    trials = [
        Trial(0, 0, 1, Outcome.PASS, cost=0.25, seconds=1.5, input_tokens=9, flags=Flag.TRUNCATED),
        Trial(0, 0, 2, Outcome.SEV1, flags=Flag.NONCOMPLIANT),
        Trial(0, 1, 1, Outcome.UNCLEAR),
        Trial(0, 1, 2, Outcome.ERROR, ErrorKind.REJECTED),
        Trial(0, 2, 2, Outcome.SCORED if scoring else Outcome.SEV2),
    ]
    for trial in trials if scoring else []:
        trial.score = trial.score if trial.outcome == Outcome.ERROR else -0.1 * trial.run
    with closing(
        opened(experiment(tmp_path / "e.flipwatch", cases, [[t] for t in trials], scoring=scoring))
    ) as source:
        report = render("csv", source, summarise(source.results))
    back = opened(written(tmp_path / "r.csv", report)).results
    assert (back.design.cases, back.design.scoring) == (cases, scoring)
    assert msgspec.json.encode([back.trials.find(0, t.case, t.run) for t in trials]) == msgspec.json.encode(
        trials
    )


def repeated(path, cases, runs, *more, **design):
    passes = [[Trial(0, case, run + 1, Outcome.PASS)] for case in range(len(cases)) for run in range(runs)]
    return experiment(path, list(map(CaseInfo, cases)), [*passes, *more], **design)


def test_an_adaptive_experiment_keeps_its_chances_or_is_refused(tmp_path):
    path = tmp_path / "adaptive.flipwatch"
    writer = Writer.create(path, Design("suite", [ArmInfo("agent")], [CaseInfo("a"), CaseInfo("b")], 2))
    writer.set_chances(2, np.array([1.0, 0.2]))
    writer.add(Trial(0, 0, 1, Outcome.PASS), Trace())
    writer.close()
    with closing(opened(f"renamed={path}")) as source:
        assert source.results.chances[2].tolist() == [1.0, 0.2]
    with pytest.raises(InputError, match=r"adaptive\.flipwatch: .* more runs, which would bias"):
        opened(path, repeated(tmp_path / "even.flipwatch", "ab", 2))


def test_two_experiments_share_no_plan(tmp_path):
    old = repeated(tmp_path / "old.flipwatch", "abc", 2, rule=Rule(hunt=True))
    with closing(opened(old, repeated(tmp_path / "new.flipwatch", "ab", 1))) as source:
        summary = summarise(source.results)
    assert [arm.planned for arm in summary.arms] == [6, 2]
    assert "2 of their 3 cases in common" in " ".join(summary.notes)
    assert summary.rule.hunt and summary.rule_applied_later


def test_a_hunt_leaves_no_gap_between_a_folders_experiments(tmp_path):
    for name in ("1", "2"):
        repeated(tmp_path / f"{name}.flipwatch", "a", 2, [Trial(0, 0, 9, Outcome.SEV3), Stage.HUNT])
    with closing(opened(tmp_path)) as source:
        assert (grid(source), len(source.results.hunt)) == ({"a": "PPPP"}, 2)


def night(path, digests, outcome=Outcome.PASS, *more, **design):
    cases = [CaseInfo(case, digest=digest) for case, digest in digests.items()]
    trials = [[Trial(0, case, run, outcome)] for case in range(len(cases)) for run in (1, 2)]
    return experiment(path, cases, [*trials, *more], **design)


def test_cases_that_changed_between_experiments_are_incomparable(tmp_path):
    old = night(tmp_path / "old.flipwatch", {"a": "1", "b": "1", "c": ""}, created=100.0, commit="aaa")
    new = night(tmp_path / "new.flipwatch", {"a": "1", "b": "2", "c": "2"}, created=200.0, commit="bbb")
    with closing(opened(old, new)) as source:
        design = source.results.design
    assert design.incomparable == ["b"]
    assert [(arm.started, arm.commit) for arm in design.arms] == [(100.0, "aaa"), (200.0, "bbb")]


def test_a_folder_never_pools_two_versions_of_a_case(tmp_path):
    night(tmp_path / "mon.flipwatch", {"a": "1", "b": "1"}, created=1.0)
    night(tmp_path / "tue.flipwatch", {"a": "1", "b": "1"}, created=2.0)
    night(tmp_path / "fri.flipwatch", {"a": "1", "b": "2"}, Outcome.SEV3, created=3.0)
    with closing(opened(tmp_path)) as source:
        assert grid(source) == {"a": "PPPPFF", "mon/b": "PPPP..", "b": "....FF"}
        assert source.results.design.incomparable == [] and "different cases" in notes(source)


def test_each_kind_of_rerun_keeps_its_own_count(tmp_path):
    reruns = [[Trial(0, 0, run, Outcome.SEV3), Stage.CONFIRM] for run in range(1, 11)]
    reruns += [[Trial(0, 0, 3, Outcome.SEV3), Stage.HUNT], [Trial(0, 0, 2, Outcome.PASS), Stage.CONTROL]]
    for name in ("1", "2"):
        night(tmp_path / f"{name}.flipwatch", {"a": "1"}, Outcome.PASS, *reruns)
    with closing(opened(tmp_path)) as source:
        results = source.results
        assert grid(source) == {"a": "PPPP"}
        assert results.confirm["run"].tolist() == list(range(1, 21))
        assert (results.hunt["run"].tolist(), results.control["run"].tolist()) == ([3, 6], [2, 4])
        assert source.trace(0, 0, 11, Stage.CONFIRM).output == "2 a"


@pytest.mark.parametrize(("name", "start"), [("", None), ("r.jsonl", ""), ("r.jsonl", '{"case": "a", ')])
def test_a_path_with_no_trial_yet_can_be_waited_for(tmp_path, name, start):
    path = written(tmp_path / name, start) if name else tmp_path
    with pytest.raises(InputError):
        opened(path)
    source = open_results([str(path)], wait=True)
    summary = summarise(source.results)
    assert summary.decision == "undecided" and "Waiting for the first trial" in summary.reason
    written(tmp_path / "r.jsonl", lines({"case": "a", "pass": True}))
    assert grid(refreshed(source)) == {"a": "P"}


@pytest.mark.parametrize(("second", "noted"), [("small-2", False), ("large-1", True)])
def test_a_folder_says_when_it_pools_files_that_may_be_different_models(tmp_path, second, noted):
    for name in ("small-1", second):
        written(tmp_path / f"{name}.json", logs.tau_bench())
    assert ("give each as a path" in notes(opened(tmp_path))) == noted
