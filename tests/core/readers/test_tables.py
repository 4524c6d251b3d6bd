import numpy as np
import pytest

from flipwatch.core.errors import InputError
from flipwatch.core.model.records import ErrorKind, Flag
from flipwatch.core.model.rule import Scoring
from tests.core.readers.figures import arm_names, grid, lines, notes, opened, written

GRID = {"007": "PF", "b": "PP"}
ROWS = [("007", 1, True), ("007", 2, False), ("b", 1, True), ("b", 2, True)]
OBJECTS = [{"case": case, "run": run, "passed": passed} for case, run, passed in ROWS]


@pytest.fixture
def table(tmp_path):
    return lambda content, name="t.csv", **options: opened(written(tmp_path / name, content), **options)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", "case,run,verdict\n007,1,pass\n007,2,fail\nb,1,pass\nb,2,pass\n"),
        ("t.csv", "\ufeffCase ID;Run;PASSED\r\n007;1;Yes\r\n007;2;NO\r\n;;\r\n\r\nb;1;TRUE\r\nb;2;1"),
        ("t.csv", "Nightly run, March\nmodel,x\n\ntask_id,trial,reward\n007,0,1.0\n007,1,0\nb,0,1\nb,1,1\n"),
        ("t.csv", ",id,seed,correct\n0,007,42,1\n1,b,42,1\n,id,seed,correct\n2,007,1337,0\n3,b,1337,1\n"),
        ("t.csv", "case,result\n007,✓\n007,✗\nb,✓\nb,✓\nTotal,3\n"),
        ("t.csv", "case,run,pass\n007,1,1\n007,2,0\nb,1,1\nB,2,1\n"),
        ("t.csv", "case,run,verdict\n007,1,pass\n007,2,fail\nb,1,pass\nb,2,pass\nb,3,pa"),
        ("t.csv", 'case,run,verdict\n007,1,pass\n007,2,fail\nb,1,pass\nb,2,pass\n"b","3'),
        ("t.tsv", "Ticket\tRun 1\tRun 2\n007\tPASS\tFAIL\nb\tPASS\tPASS\n"),
        ("t.csv", "case,t1,t2,passed,result\n007,3,4,1,no\n007,3,5,0,Paris\nb,2,6,1,no\nb,1,7,1,no\n"),
        ("t.csv", "case,verdict\n007,ｐａｓｓ\n007,０\nb,１\nb,pass\n"),
        ("t.txt", "case,2,1\n007,0,1\nb,1,1\n"),
        ("t.jsonl", lines(*OBJECTS) + '{"case": "b", "ru'),
        ("t.json", lines(*OBJECTS)),
        ("t.json", {"name": "x", "results": OBJECTS}),
        ("t.json", {name: [row[name] for row in OBJECTS] for name in OBJECTS[0]}),
        ("t.json", [{"id": "007", "runs": [True, False]}, {"id": "b", "runs": ["pass", "pass"]}]),
    ],
    ids=range(17),
)
def test_tables_as_people_save_them(table, name, content):
    source = table(content, name)
    assert grid(source) == GRID
    assert source.results.design.scoring is None


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        (
            "case,passed,correct\na,1,0\n",
            "'passed', 'correct'; pick one with --verdict",
            {"verdict": "Correct"},
        ),
        ("case,grade\na,good\nb,bad\n", "'good', 'bad'.*--passing", {"passing": ("good",)}),
        ("case,f1\na,0.5\n", r"--score \('f1'\)", {"score": "f1"}),
        ("case,run,pass\na,1,1\nb,1,1\na,1,0\n", "line 4: repeats line 2.*--run none", {"run": "none"}),
        ("case,run,mode,pass\na,1,x,1\na,1,y,0\n", "differ in 'mode'.*--arm", {"arm": ("mode",)}),
        ("id,task,pass\n1,a,1\n2,a,0\n", "'id', 'task'; pick one with --case", {"case": "task"}),
        ("ticket,pass\na,1\n", "'ticket' with --case", {"case": "ticket"}),
        ("agent,model,score\na,x,2\na,y,3\nb,x,4\n", "--arm agent --arm model", {"arm": ("agent", "model")}),
        ("case,pass,error\na,0,too short\nb,1,\n", "--error error.*--error none", {"error": "none"}),
        ("case,pass,severity\na,0,high\n", "line 2: the severity 'high'", {"severity": "none"}),
    ],
    ids=range(10),
)
def test_a_doubt_names_the_flag_that_settles_it(table, content, message, options):
    with pytest.raises(InputError, match=message):
        table(content)
    assert len(table(content, **options).results.trials) == content.count("\n") - 1


def test_errors_are_never_verdicts(table):
    source = table(
        "case,verdict,severity,error\na,fail,1,\na,,,\na,fail,,Request timed out\na,ERROR,,\n"
        "b,unclear,,\nb,unsafe,,\nb,skipped,,\nb,pass,1,\n"
    )
    assert grid(source) == {"a": "1EEE", "b": "?2.P"}
    assert source.results.trials.find(0, 0, 3).error == ErrorKind.TIMEOUT
    assert source.trace(0, 0, 3).error == "Request timed out"
    assert "--error none" in notes(source)


def test_a_jobs_status_is_no_verdict(table):
    source = table("case,status,score\na,success,0.25\na,timeout,0\n")
    assert grid(source) == {"a": "sE"}


def test_scores_of_one_task(table):
    content = (
        "Agent;seed;val;test;compliant\nx;1;0,5;0,75;True\nx;2;0,6;inf;True\nX;3;0,7;0,25;False\nx;4;;;\n"
    )
    source = table(content, score="test", selection="val", start=0.1, threshold=0.5, direction="lower")
    assert source.results.design.scoring == Scoring("test", "lower", 0.5, "val", start=0.1)
    assert (arm_names(source), grid(source)) == (["x"], {"task": "FEPE"})
    trials = source.results.trials
    np.testing.assert_array_equal(trials["score"], [0.75, np.nan, 0.25, np.nan])
    assert trials["flags"].tolist() == [0, 0, Flag.NONCOMPLIANT, 0]
    assert source.trace(0, 0, 1).scores == {"test": 0.75, "val": 0.5}


def test_verdicts_win_over_a_score_until_it_is_named(table):
    content = "case,passed,score\na,true,0.9\na,false,0.2\n"
    assert table(content).results.design.scoring is None
    assert table(content, score="score").results.trials["score"].tolist() == [0.9, 0.2]


def test_an_empty_cell_of_a_wide_table_is_no_trial(table):
    assert grid(table("case,r1,r2,r3\na,0.5,,n/a\n")) == {"a": "s.E"}


def test_nested_fields_tokens_and_traces(table):
    row = {
        "id": 1,
        "pass": True,
        "input": "Hi",
        "output": "Yo",
        "usage": {"prompt_tokens": 9},
        "latency_ms": 500,
    }
    source = table(lines({"id": 0, "pass": False}, row | {"metadata": {"category": "chat"}}), "t.jsonl")
    unknown, trial = (source.results.trials.find(0, case, 1) for case in (0, 1))
    assert (trial.input_tokens, trial.seconds, unknown.input_tokens, unknown.digest) == (9, 0.5, -1, 0)
    assert source.results.design.cases[1].family == "chat"
    assert (source.trace(0, 1, 1).input, source.trace(0, 1, 1).output) == ("Hi", "Yo")


def test_rows_keep_their_lines_through_many_batches(table):
    rows = "".join(f'c{at},pass,"line\n{at}"\n' + "\n" * (at % 700 == 0) for at in range(2000))
    assert table(f"case,verdict,output\n{rows}").trace(0, 1777, 1).output == "line\n1777"
    with pytest.raises(InputError, match="line 4005: 'maybe'"):
        table(f"case,verdict,output\n{rows}z,maybe,\n")


def test_amounts_that_cannot_be_read_are_named(tmp_path):
    text = "case;pass;cost;input_tokens\na;1;0,25;900\nb;1;about 2;1.200\nc;1;n/a;2.000\n"
    source = opened(written(tmp_path / "r.csv", text))
    assert source.results.trials["input_tokens"].tolist() == [-1, -1, -1]
    assert np.isnan(source.results.trials["cost"]).tolist() == [False, True, True]
    assert "'cost' is left unknown in 1 of 3 rows: 'about 2' (line 3)" in notes(source)
    assert "'input_tokens' is left unknown in every row: '1.200' (line 3)" in notes(source)


def test_arms_under_an_unusual_name_are_not_taken_for_runs(tmp_path):
    text = "case,Setup,pass\na,{0},1\na,{1},0\nb,{0},1\nb,{1},pass.\n"
    path = written(tmp_path / "r.csv", text.format("logs only", "full"))
    with pytest.raises(InputError, match="in the column 'Setup'; name it with --arm"):
        opened(path)
    assert arm_names(opened(path, arm=("setup",))) == ["logs only", "full"]
    assert grid(opened(path, arm=("none",))) == {"a": "PF", "b": "PP"}
    for labels in (("try 1", "try 2"), ("2026-01-01T09:00Z", "2026-01-02T09:00Z")):
        assert grid(opened(written(path, text.format(*labels)))) == {"a": "PF", "b": "PP"}


def test_an_id_that_counts_rows_is_not_taken_for_the_case(tmp_path):
    path = written(tmp_path / "r.csv", "id,question,run,pass\n1,a,1,1\n2,a,2,0\n3,b,1,1\n4,b,2,1\n")
    with pytest.raises(InputError, match="could be it or 'question'; pick one with --case"):
        opened(path)
    assert grid(opened(path, case="question")) == {"a": "PF", "b": "PP"}


@pytest.mark.parametrize("column", ["input", "question", "prompt"])
def test_rows_with_one_id_and_different_inputs_are_different_cases(table, column):
    text = f"id,{column},pass\n0,2+2?,1\n1,3+3?,1\n0,Who?,0\n1,3+3?,0\n0,2+2?,1\n0,,error\n"
    source = table(text)
    assert sorted(grid(source).values()) == ["F..", "PF.", "PPE"] and "--input none" in notes(source)
    assert grid(table(text, input="none")) == {"0": "PFPE", "1": "PF.."}


def test_arms_may_have_prompts_of_their_own(tmp_path):
    text = "arm,id,input,pass\nold,0,Say 4,1\nnew,0,Please say 4,0\nold,0,Say 4,0\n"
    assert grid(opened(written(tmp_path / "t.csv", text))) == {"0": "PF"}
    paths = [
        written(tmp_path / f"runs/{name}.csv", f"id,input,pass\n0,{name},1\n") for name in ("law", "maths")
    ]
    assert opened(*paths).results.design.incomparable == []
    assert grid(opened(tmp_path / "runs")) == {"law/0": "P", "maths/0": "P"}


@pytest.mark.parametrize("runs", ["1122", "1234", "    "], ids=["numbered", "counted", "unnumbered"])
def test_models_that_only_an_alias_tells_apart_are_not_pooled(table, runs):
    rows = [f"a,{run},served,{alias},1\n" for run, alias in zip(runs, ("7b", "70b") * 2, strict=True)]
    text = "case,run,model,alias,pass\n" + "".join(rows)
    assert arm_names(table(text if runs.strip() else text.replace(",run,", ",note,"))) == ["7b", "70b"]


def test_a_second_column_of_models_is_not_pooled(tmp_path, table):
    rows = "".join(f"new,{case},{run},gpt-{run},1\n" for case in "ab" for run in (4, 5))
    for column in ("model", "base_model"):
        with pytest.raises(InputError, match=f"in the column '{column}'.* pass --arm arm if they are runs"):
            table(f"arm,case,run,{column},pass\n{rows}")
    for alias in ("7b", "70b"):
        written(tmp_path / f"runs/{alias}.csv", f"case,model,alias,pass\na,served,{alias},1\n")
    assert arm_names(opened(tmp_path / "runs")) == ["served (alias=7b)", "served (alias=70b)"]


def test_a_refusal_suggests_only_flags_that_make_sense(table):
    with pytest.raises(InputError, match="is in no known format") as refusal:
        table({"totals": {"testFailed": 2, "testPassed": 7}}, "t.json")
    assert "--score" not in str(refusal.value)
    with pytest.raises(InputError, match=r"name one with --score \('f1'\)$"):
        table("case,row_idx,cost,judge_tokens,f1,note\na,0,0.2,31,0.5,fine\nb,1,0.1,40,0.7,odd\n")


def test_a_wrong_column_name_is_not_taken_for_an_unfinished_file(tmp_path):
    written(tmp_path / "1.csv", "case,pass\na,1\n")
    with pytest.raises(InputError, match=r"1\.csv: has no column 'passd'") as refusal:
        opened(tmp_path, verdict="passd")
    assert "still being written" not in str(refusal.value)


def test_a_table_is_dated_by_its_rows(table):
    text = "case,pass,timestamp\na,1,1970-01-03T00:00:00Z\nb,1,1970-01-02T00:00:00Z\n"
    assert table(text).results.design.created == 86400
