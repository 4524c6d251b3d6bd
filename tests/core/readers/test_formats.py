import json
import os
import random

import pytest

from flipwatch.core.errors import InputError
from flipwatch.core.limits import MAX_RESULT_BYTES
from flipwatch.core.model.records import ErrorKind, Flag, Outcome
from flipwatch.core.readers import inspect_log
from flipwatch.core.readers.junit import read_report
from tests.core.readers import logs
from tests.core.readers.figures import arm_names, grid, lines, notes, opened, written

MAKERS = {
    "tau-bench": lambda at: written(at / "r.json", logs.tau_bench()),
    "tau2-bench": lambda at: written(at / "r.json", logs.tau2_bench()),
    "terminal-bench": lambda at: written(at / "r.json", logs.terminal_bench()),
    "promptfoo": lambda at: written(at / "r.json", logs.promptfoo()),
    "promptfoo lines": lambda at: written(at / "r.jsonl", lines(*logs.promptfoo()["results"]["results"])),
    "Inspect AI": lambda at: written(at / "r.json", logs.inspect_log()),
    "Inspect AI zstd": lambda at: logs.inspect_archive(at / "r.eval", logs.inspect_log()),
    "Inspect AI deflate": lambda at: logs.inspect_archive(at / "r.eval", logs.inspect_log(), zstd=False),
    "Harbor": logs.harbor_job,
    "Harbor result": lambda at: logs.harbor_job(at) / "result.json",
    "JUnit": lambda at: written(at / "r.xml", logs.junit()),
}


@pytest.fixture
def log(tmp_path):
    return lambda content, **options: opened(written(tmp_path / "log", content), **options)


@pytest.mark.parametrize("name", MAKERS)
def test_each_format_is_recognised_and_keeps_errors_apart(tmp_path, name):
    source = MAKERS[name](tmp_path)
    source = opened(source)
    assert name.startswith(source.results.design.origin)
    assert grid(source) == logs.GRID
    assert (source.results.progress.status, source.results.progress.runs) == ("complete", 2)
    assert source.results.trials.find(0, 1, 1).error in (ErrorKind.RATE_LIMIT, ErrorKind.TIMEOUT)
    assert source.trace(0, 1, 1).error and not source.trace(0, 0, 2).error
    assert source.trace(0, 0, 3) is None
    assert ("counts errors as fails" in notes(source)) == (not name.startswith(("Inspect", "tau2")))


@pytest.mark.parametrize("name", ["tau-bench", "tau2-bench", "Inspect AI", "Inspect AI zstd"])
def test_traces_have_their_steps_and_checks(tmp_path, name):
    trace = opened(MAKERS[name](tmp_path)).trace(0, 0, 2)
    assert [step.kind for step in trace.steps] == ["user", "tool_call", "tool_result", "assistant"]
    assert (trace.input, trace.output, trace.checks[-1].verdict) == ("Ask.", "It has shipped.", "fail")


def scored_log(*values):
    document = logs.inspect_log([("a", run, True) for run in range(1, len(values) + 1)], len(values))
    for sample, value in zip(document["samples"], values, strict=True):
        sample["scores"] = {"match": {"value": value}}
    return document


def test_inspect_values(log):
    assert grid(log(scored_log("C", "N", True, "no", 1, float("nan")))) == {"a": "PFPFPE"}
    assert log(scored_log("C", "P", "0.25")).results.trials["score"].tolist() == [1, 0.5, 0.25]
    with pytest.raises(InputError, match=r"labels 'bad', 'good'.*--passing"):
        log(scored_log("good", "bad"))
    assert grid(log(scored_log("good", "bad", "C"), passing=("good",))) == {"a": "PFF"}
    several = scored_log({"tone": 1, "facts": 0})
    with pytest.raises(InputError, match=r"'match\.tone', 'match\.facts'; pick one with --scorer"):
        log(several)
    assert grid(log(several, scorer="match.facts")) == {"a": "F"}


def test_inspect_says_why_its_headline_differs(log):
    document = scored_log("C", "I")
    document["results"] = {"scores": [{"name": "match", "metrics": {"accuracy": {"value": 1.0}}}]}
    document["eval"]["config"]["epochs_reducer"] = ["max"]
    assert "accuracy is 1.000: it reduces each sample's epochs with max" in notes(log(document))


@pytest.mark.parametrize(("written_input", "total"), [(100, 110), (40, 110)])
def test_inspect_counts_cached_tokens_once(log, written_input, total):
    document = scored_log("C")
    used = {
        "input_tokens": written_input,
        "input_tokens_cache_read": 60,
        "output_tokens": 10,
        "total_tokens": total,
    }
    document["samples"][0]["model_usage"] = {"model-a": used}
    document["samples"][0]["output"]["choices"][0]["stop_reason"] = "max_tokens"
    trial = log(document).results.trials.find(0, 0, 1)
    assert (trial.input_tokens, trial.cached_tokens, trial.flags) == (100, 60, Flag.TRUNCATED)


def test_a_large_archive_is_read_from_its_summaries(tmp_path, monkeypatch):
    monkeypatch.setattr(inspect_log, "_READ_WHOLE_BYTES", 0)
    source = opened(MAKERS["Inspect AI zstd"](tmp_path))
    assert (grid(source), source.trace(0, 1, 2).output) == (logs.GRID, "It has shipped.")


@pytest.mark.parametrize(
    "document",
    [
        logs.tau2_bench(planned=3),
        logs.terminal_bench(planned=3),
        logs.inspect_log(planned=3) | {"status": "cancelled"},
    ],
)
def test_a_run_that_was_cut_short_is_stopped(log, document):
    source = log(document)
    assert (source.results.progress.status, grid(source)) == ("stopped", {"a": "PF.", "b": "EP."})


def test_tau2_simulations_in_a_folder(tmp_path):
    document = logs.tau2_bench()
    for at, simulation in enumerate(document.pop("simulations")):
        written(tmp_path / f"simulations/{at}.json", simulation)
    written(tmp_path / "results.json", document | {"simulation_index": []})
    source = opened(tmp_path)
    trial = source.results.trials.find(0, 0, 1)
    assert (grid(source), trial.input_tokens, trial.cost) == (logs.GRID, 20, 0.25)


def test_terminal_bench_trials_count_once(tmp_path):
    document = logs.terminal_bench()
    written(tmp_path / "results.json", document)
    written(tmp_path / "run_metadata.json", {"agent_name": "shell", "model_name": "model-a"})
    written(tmp_path / "a/a.1-of-2/results.json", document["results"][0])
    source = opened(tmp_path)
    assert (arm_names(source), grid(source)) == (["shell/model-a"], logs.GRID)


def test_promptfoo_arms_old_errors_and_the_cache(log):
    results = logs.promptfoo()["results"]["results"] + logs.promptfoo(column=1)["results"]["results"]
    for result in results:
        del result["failureReason"]
        result["prompt"]["label"] = ("terse", "kind")[result["promptIdx"]]
        result["response"]["cached"] = True
    results[1]["gradingResult"]["metadata"] = {"graderError": True}
    source = log({"results": {"results": results}})
    assert arm_names(source) == ["terse", "kind"]
    assert (grid(source, 0), grid(source, 1)) == ({"a": "PE", "b": "EP"}, logs.GRID)
    assert "--no-cache" in notes(source)


@pytest.mark.parametrize(
    ("raised", "more", "letter"),
    [
        ("AgentTimeoutError", {}, "F"),
        ("ApiRateLimitError", {}, "E"),
        ("NewError", {"reward_valid": True}, "F"),
    ],
)
def test_a_harbor_reward_stands_only_if_the_agent_had_its_chance(log, raised, more, letter):
    assert grid(log(logs.harbor_trial("a", 1, False, exception_info={"exception_type": raised}, **more))) == {
        "a": letter
    }


def test_a_harbor_trace_stays_inside_its_folder(tmp_path):
    job = logs.harbor_job(tmp_path / "job", [("a", 1, True)], finished=None)
    step = {
        "source": "agent",
        "message": "Listing.",
        "tool_calls": [{"tool_call_id": "1", "function_name": "ls", "arguments": {}}],
        "observation": {"results": [{"source_call_id": "1", "content": "a.txt"}]},
    }
    written(job / "a__98/agent/trajectory.json", {"steps": [step]})
    (job / "a__98/verifier/test-stdout.txt").symlink_to(written(tmp_path / "other.txt", "private"))
    source = opened(job)
    trace = source.trace(0, 0, 1)
    assert [(step.name, step.text) for step in trace.steps] == [("", "Listing."), ("ls", ""), ("ls", "a.txt")]
    assert (trace.log, source.results.progress.status, notes(source)) == ("", "running", "")
    written(job / "a__98/agent/trajectory.json", {"steps": [3]})
    assert "cannot be read" in source.trace(0, 0, 1).log


def test_junit_reruns_skips_and_twins(tmp_path):
    xml = """<testsuites><testsuite name="one">
      <testcase classname="C" name="flaky" time="1,5"><flakyFailure message="no"/><flakyError/></testcase>
      <testcase classname="C" name="hard"><failure message="no">trace</failure><rerunFailure/></testcase>
      <testcase name="off"><skipped/></testcase><testcase name="never" status="notrun"/>
      <testcase name="twin"/>
    </testsuite><testsuite name="two"><testcase name="twin"/></testsuite></testsuites>"""
    path = written(tmp_path / "r.xml", xml)
    assert grid(opened(path)) == {"C::flaky": "FEP", "C::hard": "FF.", "one::twin": "P..", "two::twin": "P.."}
    runs = read_report(path).tests
    assert (runs[2].seconds, runs[2].family, runs[3].outcome) == (1.5, "C", Outcome.SEV3)
    assert runs[3].trace.checks[0].reason == "no\n\ntrace"


def test_pytests_extra_entries(log):
    xml = """<testsuite name="pytest" tests="3"><testcase name="rerun"/><testcase name="rerun"/>
      <testcase name="hard"><failure/></testcase>
      <testcase name="hard"><error message='failed on teardown with "x"'/></testcase></testsuite>"""
    assert grid(log(xml)) == {"rerun": "FP", "hard": "F."}
    assert grid(log(xml.replace('tests="3"', 'tests="4"')))["rerun"] == "PP"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("r.json", "", "is empty"),
        ("r.json", "[]", "holds no rows"),
        ("r.json", '{"results": [', "line 1, column 14: is not valid JSON"),
        ("r.json", "[" * 100_000, "nested more than 100"),
        ("r.json", {"name": "left-pad"}, "no column of verdicts or scores"),
        ("r.json", [{"task_id": [], "reward": 1, "traj": []}], r"looks like tau-bench.*task_id"),
        ("r.json", logs.tau_bench(logs.TRIALS * 2), "has run 0 twice.*--run none"),
        ("r.json", logs.inspect_log(planned=10**12), "more than the limit"),
        ("r.jsonl", '{"case": 1}\n{"case"\n{"case": 2}\n', "line 2, column"),
        ("r.eval", b"PK\3\4 and no more", "damaged or unfinished zip"),
        ("r.csv", b"\x1f\x8b\x08", "is compressed"),
        ("r.csv", "case,pass\na,1\n".encode("utf-16"), "not UTF-8"),
        ("r.csv", "arm,case,pass\n" + "".join(f"{at},a,1\n" for at in range(300)), "300 arms"),
        ("r.xml", "<html/>", "not JUnit XML"),
        ("r.xml", "<testsuite><testcase", "not valid XML"),
        ("r.xml", "<testsuite/>", "holds no finished trials"),
        ("r.xml", "<testsuite>" * 200, "nested more than 100"),
        ("r.xml", '<!DOCTYPE t [<!ENTITY e "x">]><testsuite name="&e;"/>', "declares XML entities"),
    ],
    ids=range(18),
)
def test_bad_files_are_refused_with_the_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        opened(written(tmp_path / name, content))


def test_missing_and_oversized_files(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        opened(tmp_path / "r.csv")
    with (tmp_path / "r.csv").open("wb") as file:
        file.truncate(MAX_RESULT_BYTES + 1)
    with pytest.raises(InputError, match="more than the limit"):
        opened(tmp_path / "r.csv")


TABLES = {
    "csv": lambda at: written(at / "r.csv", 'case,run,verdict,score,error\na,1,pass,0.5,\n"b",1,,,timeout\n'),
    "wide": lambda at: written(at / "r.csv", "case;run1;run2\na;0,5;1\nb;;0\n"),
    "jsonl": lambda at: written(
        at / "r.jsonl", lines({"case": "a", "runs": [1, 0]}, {"case": "b", "runs": [1]})
    ),
}


@pytest.mark.parametrize("name", [name for name in MAKERS | TABLES if "Harbor" not in name])
def test_a_damaged_file_is_read_or_refused_and_never_crashes(tmp_path, name):
    path = (MAKERS | TABLES)[name](tmp_path)
    whole, chance, refused = path.read_bytes(), random.Random(name), 0
    for _ in range(100):
        at = chance.randrange(len(whole))
        path.write_bytes(
            whole[:at]
            + chance.choice([b"", b"9", b"-", b'"', b"\n", b"\xff"])
            + whole[at + chance.choice([1, 5, 9999]) :]
        )
        try:
            source = opened(path)
        except InputError:
            refused += 1
        else:
            trials = source.results.trials
            assert source.trace(trials["arm"][0], trials["case"][0], trials["run"][0]) is not None
    assert refused


def test_junit_from_node_and_mocha(tmp_path):
    def nested(outer, inner):
        test = f'<testcase classname="test" name="works">{inner}</testcase>'
        return f'<testsuite name="{outer}"><testsuite name="edge">{test}</testsuite></testsuite>'

    todo = '<testcase classname="test" name="later"><skipped type="todo"/><failure/></testcase>'
    mocha = '<testsuite name="cart"><testcase classname="adds up" name="cart adds up"/></testsuite>'
    text = f"<testsuites>{todo}{nested('A', '')}{nested('B', '<failure/>')}{mocha}</testsuites>"
    source = opened(written(tmp_path / "r.xml", text))
    assert grid(source) == {"A::edge::works": "P", "B::edge::works": "F", "cart adds up": "P"}
    assert [case.family for case in source.results.design.cases] == ["edge", "edge", "cart"]


def test_a_harbor_job_without_its_trials_is_read_from_its_totals(tmp_path):
    def job(passed):
        rewards = {"reward": {"1.0": ["a__x1", "b__c__x2", *passed], "0.0": ["a__x2"]}}
        totals = {"reward_stats": rewards, "exception_stats": {"RuntimeError": ["b__c__x1"]}}
        stats = {"evals": {"shell__model-a__bench": totals}}
        return written(tmp_path / "result.json", {"n_total_trials": 4, "stats": stats})

    written(tmp_path / "unrelated.xml", "<broken")
    source = opened(job([]))
    assert (arm_names(source), grid(source)) == (["shell/model-a"], {"a": "PF", "b__c": "EP"})
    with pytest.raises(InputError, match="several tasks may start with 'long"):
        opened(job([f"{'long' * 8}__x{at}" for at in range(4)]))


def test_inspect_says_why_the_headline_of_a_dictionarys_key_differs(tmp_path):
    log = logs.inspect_log([("a", 1, True), ("a", 2, False)])
    for sample in log["samples"]:
        sample["scores"]["match"]["value"] = {"right": sample["scores"]["match"]["value"]}
    headline = {"name": "right", "scorer": "match", "reducer": "max", "metrics": {"mean": {"value": 1}}}
    source = opened(written(tmp_path / "log.json", log | {"results": {"scores": [headline]}}))
    assert "is 1.000: it reduces each sample's epochs with max" in notes(source)


def test_early_promptfoo_has_its_columns_in_order_and_its_tests_apart(tmp_path):
    def result(provider, wanted, passed):
        grading = {"pass": passed, "assertion": {"type": "contains", "value": wanted}}
        ending = {"error": "timed out"} if passed is None else {"gradingResult": grading}
        prompt = {"raw": "Ask.", "display": f"[{provider}] {{{{q}}}}"}
        return {
            "provider": {"id": provider},
            "prompt": prompt,
            "vars": {"q": 1},
            "success": bool(passed),
        } | ending

    trials = [("new", "yes", True), ("new", "no", None), ("old", "no", False), ("old", "yes", True)]
    head = {"prompts": [{"display": "[old] {{q}}"}, {"display": "[new] {{q}}"}]}
    results = {"version": 2, "results": [result(*trial) for trial in trials], "table": {"head": head}}
    source = opened(written(tmp_path / "r.json", {"results": results}))
    assert arm_names(source) == ["old", "new"]
    assert [list(grid(source, arm).values()) for arm in (0, 1)] == [["F", "P"], ["E", "P"]]


def pytest_report(count, *entries):
    tests = "".join(f'<testcase classname="t" name="{name}">{inner}</testcase>' for name, inner in entries)
    suite = f'<testsuite name="own" tests="{count}">{tests}</testsuite>'
    return f'<testsuites name="pytest tests">{suite}</testsuites>'


@pytest.mark.parametrize("count", [4, 7, 20], ids=["xdist", "as many subtests as reruns", "more subtests"])
def test_pytests_reruns_count_wherever_they_stand(log, count):
    teardown = """<error message='failed on teardown with "x"'/>"""
    entries = [("a", ""), ("b", ""), ("c", "<failure/>"), ("a", ""), ("d", ""), ("c", teardown), ("b", "")]
    assert grid(log(pytest_report(count, *entries))) == {
        "t::a": "FP",
        "t::b": "FP",
        "t::c": "F.",
        "t::d": "P.",
    }


def test_pytests_skipped_subtests(log):
    skip = '<skipped type="pytest.skip"/>'
    source = log(pytest_report(9, ("two", skip * 2), ("one", skip), ("failed", skip + "<failure/>")))
    assert grid(source) == {"t::two": "P", "t::failed": "F"} and "one of its subtests" in notes(source)


@pytest.mark.parametrize(
    ("failure", "letter"),
    [
        ('<failure message="ConnectionError: refused"/>', "E"),
        ('<failure message="openai.RateLimitError: Error code: 429"/>', "E"),
        ('<failure message="httpx.ReadTimeout"/>', "E"),
        ('<failure type="java.net.ConnectException" message="refused"/>', "E"),
        ("<failure>Error: connect ECONNREFUSED 127.0.0.1:9</failure>", "E"),
        ('<failure message="AssertionError: ConnectionError: rate limit"/>', "F"),
        ('<failure type="AssertionFailedError" message="TimeoutError: was expected"/>', "F"),
        ('<failure message="assert timeout &lt; 3"/>', "F"),
        ('<failure message="ConnectionError: x"/><failure message="assert 1 == 2"/>', "F"),
    ],
)
def test_a_broken_connection_is_no_fail(log, failure, letter):
    assert grid(log(pytest_report(1, ("a", failure)))) == {"t::a": letter}


def test_an_expected_failure_counts_only_for_a_test_that_also_passes(tmp_path):
    xfail = '<skipped type="pytest.xfail"/>'
    written(tmp_path / "1.xml", pytest_report(3, ("steady", xfail), ("flips", xfail), ("plain", "")))
    written(tmp_path / "2.xml", pytest_report(3, ("steady", xfail), ("flips", ""), ("plain", "<failure/>")))
    source = opened(tmp_path)
    assert grid(source) == {"t::flips": "FP", "t::plain": "PF"}
    assert [file.rows for file in source.results.pooled] == [(0, 2), (2, 4)]
    assert "xfail" in source.trace(0, 0, 1).checks[0].reason


def jest_suite(count, *tests, file=""):
    entries = "".join(
        f'<testcase classname="{name}" name="{name}" time="{time}" {file}>{inner}</testcase>'
        for name, time, inner in tests
    )
    return f'<testsuite name="undefined" tests="{count}">{entries}</testsuite>'


def test_jests_todo_is_no_pass(log):
    tests = [(" later", 0, ""), (" works", 0.2, ""), (" off", 0, "<skipped/>"), (" breaks", 0, "<failure/>")]
    source = log(jest_suite(3, *tests))
    assert (grid(source), notes(source)) == ({" works": "P", " breaks": "F"}, "")
    source = log(jest_suite(4, (" quick", 0, ""), *tests))
    assert len(grid(source)) == 3 and "1 todo" in notes(source)


@pytest.mark.parametrize("files", [("", ""), ('file="a.js"', 'file="b.js"')])
def test_jest_tests_of_one_title_stay_apart_whatever_the_order_of_files(tmp_path, files):
    one = jest_suite(1, (" works", 1, ""), file=files[0])
    other = jest_suite(2, (" works", 1, "<failure/>"), (" loads", 1, ""), file=files[1])
    written(tmp_path / "1.xml", f"<testsuites>{one}{other}</testsuites>")
    written(tmp_path / "2.xml", f"<testsuites>{other}{one}</testsuites>")
    assert list(grid(opened(tmp_path)).values()) == ["PP", "FF", "PP"]


def test_inspects_excluded_and_invalidated_samples_are_no_trials(log):
    document = scored_log("C", float("nan"), "I", float("nan"))
    document["samples"][1]["scores"]["match"]["reason"] = "excluded"
    document["samples"][2]["invalidation"] = {"author": "ci"}
    document["samples"][3]["scores"]["match"]["reason"] = "grader_failed"
    source = log(document)
    assert grid(source)["a"].replace(".", "") == "PE" and "invalidated in Inspect (2 in" in notes(source)


def test_a_running_eval_is_running_until_it_has_long_been_silent(tmp_path):
    path = written(tmp_path / "log.json", logs.inspect_log(planned=3) | {"status": "started"})
    assert opened(path).results.progress.status == "running"
    os.utime(path, (0, 0))
    assert opened(path).results.progress.status == "stopped"


def test_inspects_shards_count_once(tmp_path):
    def shard(name, case, passed):
        (folder := tmp_path / f"run.shards/{case}").mkdir(parents=True, exist_ok=True)
        logs.inspect_archive(folder / name, logs.inspect_log([(case, 1, passed)], 1, task_id=name + case))

    shard("1.eval", "a", True)
    shard("1.eval", "b", None)
    merged = logs.inspect_log([("a", 1, True), ("b", 1, None)], 1, task_id="merged")
    merged["eval"]["shards"] = {"ledger": [{"shard": case, "log": "1.eval"} for case in "ab"]}
    logs.inspect_archive(tmp_path / "run.eval", merged)
    assert grid(opened(tmp_path)) == grid(opened(tmp_path / "run.shards")) == {"a": "P", "b": "E"}
    shard("2.eval", "b", False)
    assert grid(opened(tmp_path)) == {"a": "P", "b": "F"}


def test_a_recovered_inspect_log_replaces_the_one_that_crashed(tmp_path):
    logs.inspect_archive(tmp_path / "x.eval", logs.inspect_log(logs.TRIALS[:1], task_id="x"))
    logs.inspect_archive(tmp_path / "x-recovered.eval", logs.inspect_log(task_id="x"))
    assert grid(opened(tmp_path)) == logs.GRID


def test_inspect_logs_carry_their_date_settings_and_inputs(tmp_path):
    def log(name, question="Ask.", **settings):
        document = logs.inspect_log([("a", 1, True)], 1, task_id=name)
        document["samples"][0]["input"] = question
        document["eval"] |= {"created": "1970-01-02T00:00:00+00:00", "revision": {"commit": name}}
        document["eval"]["model_generate_config"] = settings
        return written(tmp_path / f"{name}.json", document)

    design = opened(log("1", seed=1), log("2", "Ask again.", seed=2)).results.design
    assert (design.incomparable, design.arms[1].started, design.arms[1].commit) == (["a"], 86400, "2")
    assert grid(opened(tmp_path)) == {"1/a": "P", "2/a": "P"}
    log("2", seed=2, temperature=0.7)
    assert arm_names(opened(tmp_path)) == ["model-a (temperature=none)", "model-a (temperature=0.7)"]


@pytest.mark.parametrize(
    ("document", "old", "new"),
    [
        (logs.tau_bench(), '"Ask."', '"Book."'),
        (logs.tau2_bench(), '"Ask."', '"Book."'),
        (logs.promptfoo(), '"q":', '"other":'),
        (logs.harbor_trial("a", 1, True, task_checksum="one"), '"one"', '"two"'),
    ],
    ids=["tau-bench", "tau2-bench", "promptfoo", "Harbor"],
)
def test_a_case_that_changed_is_neither_pooled_nor_compared(tmp_path, document, old, new):
    text = json.dumps(document)
    paths = written(tmp_path / "1.json", text), written(tmp_path / "2.json", text.replace(old, new))
    assert "a" in opened(*paths).results.design.incomparable
    assert {"1/a", "2/a"} <= grid(opened(tmp_path)).keys()
    assert "a" in grid(opened(tmp_path, input="none"))


def test_a_field_that_a_newer_version_leaves_null_changes_no_case(tmp_path):
    paths = []
    for at, criteria in enumerate([{"b": 1}, {"a": None, "b": 1, "c": None}, {"b": None}]):
        document = logs.tau2_bench()
        document["tasks"][0]["evaluation_criteria"] = criteria
        paths.append(written(tmp_path / f"{at}.json", document))
    assert [opened(paths[0], other).results.design.incomparable for other in paths[1:]] == [[], ["a"]]
