import json

import pytest
from click.testing import CliRunner

from flipwatch.core.model.records import Flag, Outcome, Trial
from flipwatch.core.model.results import ArmInfo, CaseInfo, Design, Progress
from flipwatch.core.model.rule import Scoring
from flipwatch.core.model.trace import Trace
from flipwatch.core.store.writer import Writer
from flipwatch.tui.cli import flipwatch

TABLE = """\
case,run,dev,test,compliant,cost
a,1,0.9,0.99,no,1
a,2,0.7,0.60,yes,2
a,3,0.6,0.80,yes,3
b,1,0.2,0.30,{b},2
b,2,0.2,0.40,{b},2
"""


def select(*arguments):
    return CliRunner().invoke(flipwatch, ["select", *map(str, arguments)])


def from_table(tmp_path, *flags, b="yes"):
    (tmp_path / "runs.csv").write_text(TABLE.format(b=b))
    return select(tmp_path / "runs.csv", "--score", "test", "--selection", "dev", *flags)


def test_the_selection_score_chooses_among_compliant_attempts(tmp_path):
    found = json.loads(from_table(tmp_path, "--json").stdout)
    assert [(pick["run"], pick["score"], pick["passed_over"]) for pick in found["best"]] == [
        (2, 0.6, 1),
        (1, 0.3, 0),
    ]
    assert [point["cost"] for point in found["best_of"][:3]] == pytest.approx([2, 4, 6])


def test_the_gap_to_the_best_possible_leaves_out_attempts_that_broke_the_rules(tmp_path):
    found = json.loads(from_table(tmp_path, "--json").stdout)
    assert [(pick["best_possible"], round(pick["gap"], 9)) for pick in found["best"]] == [
        (0.8, 0.2),
        (0.4, 0.1),
    ]
    assert "Mean gap to the best possible test: 0.1500." in " ".join(from_table(tmp_path).stdout.split())


def test_where_lower_is_better(tmp_path):
    assert json.loads(from_table(tmp_path, "--json", "--direction", "lower").stdout)["best"][0]["run"] == 3


def test_a_case_with_no_compliant_attempt_is_named(tmp_path):
    result = from_table(tmp_path, b="no")
    assert result.exit_code == 3
    assert "No compliant attempt for: b." in result.stdout


def test_verdicts_alone_give_nothing_to_select_by(tmp_path):
    (tmp_path / "runs.csv").write_text("case,run,verdict\na,1,pass\n")
    result = select(tmp_path / "runs.csv")
    assert (result.exit_code, "no score to select by" in result.stderr) == (2, True)
    assert select().exit_code == 2


def test_the_attempt_comes_with_its_output_and_artifacts_as_plain_text(tmp_path):
    path = tmp_path / "scored.flip"
    writer = Writer.create(
        path, Design("tune", [ArmInfo("agent")], [CaseInfo("task")], 2, scoring=Scoring("auc"))
    )
    writer.add(Trial(0, 0, 1, Outcome.SCORED, flags=Flag.NONCOMPLIANT, score=0.9), Trace(output="peeked"))
    writer.add(
        Trial(0, 0, 2, Outcome.SCORED, score=0.7), Trace(output="depth=3\x1b[2J", artifacts=["out/model.bin"])
    )
    writer.set_progress(Progress(runs=2))
    writer.close()
    printed = select(path).stdout
    assert "agent, task, run 2" in printed
    assert "out/model.bin" in printed
    assert "depth=3␛[2J" in printed
    assert json.loads(select(path, "--json").stdout)["best"][0]["output"] == "depth=3\x1b[2J"
