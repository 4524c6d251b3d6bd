"""lm-evaluation-harness, EvalPlus, SWE-bench and DeepEval, on simulated results in their layouts."""

import pytest

from flipwatch.core.errors import InputError
from flipwatch.core.model.records import ErrorKind
from flipwatch.core.summary import summarise
from tests.core.readers import logs
from tests.core.readers.figures import arm_names, grid, lines, notes, opened, written


def means(source):
    return [arm.mean for arm in summarise(source.results).arms]


def test_lm_eval_tasks_whose_ids_restart_are_different_cases(tmp_path):
    tasks = {"algebra": [1, 0], "high_school_law": [0, 0], "anatomy": [1, 1]}
    summary = logs.lm_eval_run(tmp_path / "org__model", tasks)
    expected = {f"{task}/{at}": "FP"[mark] for task, marks in tasks.items() for at, mark in enumerate(marks)}
    for path in (tmp_path, summary.parent, summary):
        source = opened(path)
        assert (arm_names(source), grid(source), notes(source)) == (["org/model"], expected, "")
    assert (source.results.design.created, source.results.design.commit) == (1.7e9, "abc1234")
    assert source.results.design.cases[0].family == "algebra"
    trace = source.trace(0, 1, 1)
    assert (trace.input, trace.output, trace.checks[0].verdict) == ("Q: algebra 1", "41", "fail")
    summary.unlink()
    assert (arm_names(opened(tmp_path)), grid(opened(tmp_path))) == (["org__model"], expected)


def test_lm_eval_repeats_are_runs_and_other_settings_are_arms(tmp_path):
    logs.lm_eval_run(tmp_path, {"maths": [1, 0]}, day=1)
    second = logs.lm_eval_run(tmp_path, {"maths": [0, 0]}, day=2)
    assert grid(opened(tmp_path)) == {"maths/0": "PF", "maths/1": "FF"}
    assert grid(opened(second)) == {"maths/0": "F", "maths/1": "F"}
    logs.lm_eval_run(tmp_path, {"maths": [1, 1]}, day=3, shots=5)
    source = opened(tmp_path)
    assert arm_names(source) == ["org/model (num_fewshot=0)", "org/model (num_fewshot=5)"]
    assert means(source) == [0.25, 1]


def test_lm_eval_filters_are_not_runs(tmp_path):
    samples = [
        logs.lm_eval_sample("maths", at, filter=name, perplexity=-2.5, bleu=["a", "b"], acc=mark)
        for name, marks in (("strict", [0, 1]), ("flexible", [1, 1]))
        for at, mark in enumerate(marks)
    ]
    path = written(tmp_path / "renamed.jsonl", lines(*samples))
    assert grid(opened(path)) == {"0": "F", "1": "P"} and "'acc,flexible'" in notes(opened(path))
    for scorer in ("flexible", "acc,flexible"):
        assert grid(opened(path, scorer=scorer)) == {"0": "P", "1": "P"}
    with pytest.raises(InputError, match="has no metric 'bleu'; it has 'perplexity,strict'"):
        opened(path, scorer="bleu")


def test_lm_eval_files_joined_or_renamed_keep_their_cases_apart(tmp_path):
    samples = [logs.lm_eval_sample(task, 0, acc=mark) for task, mark in (("law", 0), ("maths", 1))]
    assert list(grid(opened(written(tmp_path / "all.jsonl", lines(*samples)))).values()) == ["F", "P"]
    paths = [written(tmp_path / f"out/{at}.jsonl", lines(sample)) for at, sample in enumerate(samples)]
    assert grid(opened(tmp_path / "out")) == {"0/0": "F", "1/0": "P"}
    assert opened(*paths).results.design.incomparable == ["0"]


def test_lm_eval_totals_alone_say_what_is_missing(tmp_path):
    summary = logs.lm_eval_run(tmp_path, {})
    for path in (summary, tmp_path):
        with pytest.raises(InputError, match="run it with --log_samples"):
            opened(path)


def test_evalplus_needs_both_sets_of_tests(tmp_path):
    tasks = {"H/0": [("pass", "pass"), ("pass", "fail")], "H/1": [("fail", "pass"), ("timeout", "timeout")]}
    path = written(tmp_path / "model_vllm_temp_0.8_eval_results.json", logs.evalplus(tasks))
    written(tmp_path / "model_vllm_temp_0.8.jsonl", lines({"task_id": "H/0", "solution": "pass"}))
    source = opened(tmp_path)
    assert (arm_names(source), grid(source)) == (["model_vllm_temp_0.8"], {"H/0": "PF", "H/1": "FF"})
    assert "pass@1 of 0.500; --scorer base" in notes(source)
    assert [check.verdict for check in source.trace(0, 0, 2).checks] == ["pass", "fail"]
    assert grid(opened(path, scorer="base")) == {"H/0": "PP", "H/1": "FF"}
    other = written(tmp_path / "mini.json", logs.evalplus(tasks) | {"hash": "other tests"})
    assert opened(path, other).results.design.incomparable == ["H/0", "H/1"]


def test_evalplus_without_plus_tests_early_and_unknown(tmp_path):
    def read(document):
        return grid(opened(written(tmp_path / "eval_results.json", document)))

    assert read(logs.evalplus({"a": [("pass", None), ("fail", None)]})) == {"a": "PF"}
    assert read(logs.evalplus({"a": [("pass", "pass"), ("pass", None), ("new", "pass")]})) == {"a": "PEE"}
    early = {"base": [["success", []], ["success", []]], "plus": [["timed out", []], ["success", []]]}
    assert read({"hash": "x", "eval": {"a": early}}) == {"a": "FP"}


def test_swe_bench_from_its_report_or_its_logs(tmp_path):
    report = logs.swe_bench_run(tmp_path, "org__model-4.1", "run.1")
    expected = {"empty": "F", "fixed": "P", "infra": "E", "slow": "E", "unapplied": "F", "unfixed": "F"}
    for path in (report, tmp_path):
        source = opened(path)
        assert (arm_names(source), grid(source)) == (["org__model-4.1"], expected)
        assert summarise(source.results).arms[0].bounds[0] == pytest.approx(1 / 6)
        assert "1 resolved of 6 instances" in notes(source)
    assert source.results.trials.find(0, 3, 1).error == ErrorKind.TIMEOUT
    trace = source.trace(0, 5, 1)
    assert (trace.output, trace.checks[0].name, trace.checks[0].reason) == ("+x", "FAIL_TO_PASS", "test_a")
    logs.swe_bench_run(tmp_path, "org__model-4.1", "run.2")
    assert grid(opened(tmp_path))["fixed"] == "PP"
    source = opened(tmp_path / "logs/run_evaluation/run.1")
    del expected["empty"]
    assert grid(source) == expected and "may leave out fails" in notes(source)


def test_swe_bench_instances_without_predictions_leave_the_run_unfinished(tmp_path):
    report = {"total_instances": 2, "resolved_ids": ["a"], "unresolved_ids": [], "incomplete_ids": ["b"]}
    source = opened(written(tmp_path / "old.json", report))
    assert (grid(source), source.results.progress.status) == ({"a": "P", "b": "."}, "stopped")
    assert "or 50.0%" in notes(source)


def test_deepeval_from_its_hidden_folder_or_its_results_folder(tmp_path):
    tests = [
        logs.deepeval_case("test_case_0", "Refund?", True, True),
        logs.deepeval_case("test_case_1", "Late?", True, False),
        logs.deepeval_case("judged", "Lost?", True, "the judge timed out"),
        logs.deepeval_case("both", "Gone?", False, "the judge timed out"),
    ]
    run = logs.deepeval_run(tests)
    latest = written(tmp_path / ".deepeval/.latest_test_run.json", {"testRunData": run})
    written(tmp_path / ".deepeval/.latest_run_full.json", run)
    for path in (latest, latest.parent):
        source = opened(path)
        assert grid(source) == {"Refund?": "P", "Late?": "F", "judged": "E", "both": "F"}
    assert [check.verdict for check in source.trace(0, 2, 1).checks] == ["pass", None]
    assert opened(latest, score="metric 1").results.trials["score"][:2].tolist() == [0.9, 0.1]
    written(tmp_path / "results/test_run_20260102_030405.json", run)
    written(tmp_path / "results/20260103_030405", logs.deepeval_run(tests[::-1]))
    assert grid(opened(tmp_path / "results"))["Late?"] == "FF"
    written(tmp_path / "results/test_run_20260104_030405.json", logs.deepeval_run(tests, temperature=1))
    assert arm_names(opened(tmp_path / "results")) == ["model-a (temperature=0)", "model-a (temperature=1)"]


def test_deepeval_repeats_are_runs_and_namesakes_are_not(tmp_path):
    tests = [
        *(logs.deepeval_case(f"test_a[case0-{run}-2]", "A?", run == 1) for run in (1, 2)),
        *(logs.deepeval_case(f"test_b[{run}-2]", "B?", True) for run in (1, 2)),
        logs.deepeval_case("test_sum[1-3]", "1 + 3?", True),
        *(logs.deepeval_case("test_loop", text, text == "C?") for text in ("C?", "D?")),
    ]
    found = grid(opened(written(tmp_path / "run.json", logs.deepeval_run(tests))))
    assert list(found)[:3] == ["test_a[case0]", "test_b", "test_sum[1-3]"]
    assert list(found.values()) == ["PF", "PP", "P.", "P.", "F."]
