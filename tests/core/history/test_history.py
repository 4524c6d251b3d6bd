import json
import os
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from benchmarks.history import accuracy
from flipwatch.core.errors import FlipwatchError
from flipwatch.core.history import read_history
from flipwatch.core.history.build import build_history
from flipwatch.core.history.reading import arm_records
from flipwatch.core.model.results import ArmInfo, Selection
from flipwatch.core.model.rule import Rule, Scoring
from flipwatch.core.readers import ReadOptions, open_results
from flipwatch.core.store import home
from flipwatch.core.summary import summarise
from flipwatch.tui.cli.history import history as command
from tests.core.history.nights import DAY, FIRST_NIGHT, write_night
from tests.core.summary.made import from_passes, from_scores

ALL = np.ones((12, 5), bool)


def broken(*cases):
    passes = ALL.copy()
    passes[list(cases)] = False
    return passes


def history_of(nights):
    return build_history("test", [arm_records(Path(), night)[0] for night in nights], [])


def found(history):
    return [(change.first, change.case, change.kind) for change in history.changes]


def printed(*arguments):
    result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    return result.stdout


@pytest.mark.parametrize("kind", ["typical", "agentic"])
def test_a_fall_is_put_on_its_night_and_a_steady_fortnight_is_quiet(kind):
    alarms, *right = accuracy(kind, 30)
    assert alarms <= 0.05 and min(right) >= 0.9


def test_the_json_has_the_documented_keys_in_order_of_date(tmp_path):
    for night in range(6):
        passes, created = broken(0, 1, 2) if night >= 4 else ALL, FIRST_NIGHT + night * DAY
        write_night(tmp_path, 9 - night, passes, created=created, commit="abc", rule=Rule(floor=0.9))
    report = json.loads(printed(tmp_path, "--json"))
    first = {
        "path": str(tmp_path / "support-009.flipwatch"),
        "started": "2027-01-01T03:00:00Z",
        "commit": "abc",
    }
    assert report["experiments"][0].items() >= (first | {"mean": 1, "decision": "pass"}).items()
    assert [each["decision"] for each in report["experiments"][3:5]] == ["pass", "blocked"]
    assert report["changes"][:2] == [
        {"first": 4, "case": None, "before": 1, "after": pytest.approx(0.75), "kind": "worse"},
        {"first": 4, "case": "c0", "before": 1, "after": 0, "kind": "failing"},
    ]


def test_an_edited_case_is_marked_and_is_no_regression(tmp_path):
    for night in range(8):
        edits = dict.fromkeys(range(6), "second") if night >= 4 else {}
        write_night(tmp_path, night, broken(*edits), digests=edits)
    history = read_history([tmp_path])
    assert history.changes == []
    assert [len(each.edited_cases) for each in history.experiments] == [0, 0, 0, 0, 6, 0, 0, 0]
    assert "≠✗" in printed(tmp_path)


def test_new_hard_cases_and_partial_runs_are_no_regression():
    nights = [from_passes([np.vstack([ALL, ~ALL[: 6 * (night >= 4)]])]) for night in range(8)]
    nights[6] = from_passes([ALL[:2]], selection=Selection(18))
    history = history_of(nights)
    assert history.changes == [] and history.experiments[6].partial


def test_one_bad_night_in_many_is_a_fall_and_a_recovery():
    nights = [from_passes([broken(0, 1, 2, 3) if night == 20 else ALL]) for night in range(40)]
    assert found(history_of(nights))[:2] == [(20, None, "worse"), (21, None, "better")]


def test_a_case_that_begins_to_flip_is_named_though_the_suite_is_steady():
    rng = np.random.default_rng(0)
    passes = rng.random((14, 1, 40, 5)) < 0.5
    passes[:7, 0, 3] = True
    passes[7:, 0, 3] = [False, True, False, True, False]
    assert found(history_of(map(from_passes, passes))) == [(7, "c3", "flipping")]


def test_nights_that_always_wobble_are_not_each_a_change():
    rng = np.random.default_rng(0)
    levels = rng.normal(0.7, 0.04, 60) - 0.3 * (np.arange(60) >= 40)
    passes = rng.random((60, 1, 100, 20)) < levels[:, None, None, None]
    assert [change.first for change in history_of(map(from_passes, passes)).suite_changes] == [40]


@pytest.mark.parametrize(("direction", "kind"), [("higher", "better"), ("lower", "worse")])
def test_scores_change_in_their_own_direction(direction, kind):
    scores = np.random.default_rng(0).lognormal(0, 0.5, (10, 1, 8, 5))
    scores[6:] *= 2
    history = history_of(from_scores(night, scoring=Scoring("s", direction)) for night in scores)
    assert found(history)[0] == (6, None, kind)
    assert history.changes[0].after == pytest.approx(scores[6:].mean())


def test_skewed_steady_scores_raise_few_alarms():
    scores = np.random.default_rng(0).lognormal(0, 1.5, (40, 8, 1, 10, 3))
    assert sum(bool(history_of(map(from_scores, nights)).changes) for nights in scores) <= 2


def test_one_arm_is_followed_and_a_stored_baseline_is_not_counted_again(tmp_path):
    for night in range(4):
        write_night(tmp_path, night, [ALL, broken(*range(6 * (night >= 2)))], arms=("main", "pr"))
    assert read_history([tmp_path]).changes == []
    assert found(read_history([tmp_path], follow="pr"))[0] == (2, None, "worse")
    with pytest.raises(FlipwatchError, match="no experiment has an arm 'rp'"):
        read_history([tmp_path], follow="rp")
    against = from_passes([ALL, ALL], arms=[ArmInfo("main", stored="old.flipwatch"), ArmInfo("pr")])
    assert [record.experiment.arm for record in arm_records(Path(), against)] == ["pr"]


def test_the_default_is_the_latest_experiments_suite(tmp_path):
    for night, name in enumerate(["support", "other", "support"]):
        home.remember(write_night(tmp_path, night, ALL, name=name))
    assert [each.path[-13:-10] for each in read_history().experiments] == ["000", "002"]
    (tmp_path / "damaged.flipwatch").write_text("x" * 200)
    notes = " ".join(read_history([tmp_path]).notes)
    assert "damaged.flipwatch" in notes and "other-001" in notes


def table(passes, date=""):
    return "".join(
        f"{date}c{case},{run + 1},{'pass' if passed else 'fail'}\n"
        for (case, run), passed in np.ndenumerate(passes)
    )


def test_other_tools_results_are_dated_by_their_names(tmp_path):
    for day, name in enumerate("zyxw", 1):
        passes = broken(*range(6 * (day > 2)))
        (tmp_path / f"{name}-2027-03-0{day}.csv").write_text("case,run,verdict\n" + table(passes))
    (tmp_path / "README.txt").write_text("")
    history = read_history([tmp_path])
    assert found(history)[0] == (2, None, "worse") and history.experiments[2].path.endswith("03.csv")


def test_undated_files_go_by_their_numbers_not_by_when_they_were_copied(tmp_path):
    for night in range(8, 12):
        (path := tmp_path / f"night-{night}.csv").write_text("case,run,verdict\n" + table(ALL))
        os.utime(path, (0, 1000 - night))
    assert [each.path[-6:-4] for each in read_history([tmp_path]).experiments] == ["-8", "-9", "10", "11"]


def test_several_processes_read_what_one_does(tmp_path):
    for night in range(120):
        (tmp_path / f"{night}.csv").write_text("case,run,verdict\n" + table(broken(*range(night // 90))))
    (tmp_path / "100.csv").write_text("no,results\n")
    history = read_history([tmp_path], processes=2)
    assert history == read_history([tmp_path]) and history.changes[0].first == 90


def test_one_table_can_hold_every_date(tmp_path):
    rows = (table(broken(*range(6 * (day > 2))), f"2027-03-0{day},") for day in (4, 3, 2, 1))
    (tmp_path / "all.csv").write_text("date,case,run,verdict\n" + "".join(rows))
    assert found(read_history([tmp_path / "all.csv"], ReadOptions(arm=("date",))))[0] == (2, None, "worse")


def test_names_stay_text_and_an_empty_experiment_is_shown(tmp_path):
    write_night(tmp_path, 0, ALL, model="<b>\x1b[2J")
    write_night(tmp_path, 1, ALL[:, :0])
    assert "\x1b" not in printed(tmp_path)
    assert "No result came from 1 experiment, the latest" in " ".join(printed(tmp_path).split())
    page = printed(tmp_path, "--format", "html")
    assert "&lt;b&gt;" in page and "<script" not in page


@pytest.mark.parametrize("fall", [0, 4])
def test_a_report_on_nights_that_differ_says_so_and_does_not_pass(tmp_path, fall):
    for night in range(6):
        write_night(tmp_path, night, broken(*range(fall * (night >= 4))), rule=Rule(floor=0.8))
    source = open_results([str(tmp_path)])
    summary = summarise(source.results)
    source.close()
    assert summary.decision == ("undecided" if fall else "pass")
    changes = [(each.file, each.before, round(each.after, 2)) for each in summary.unlike_files]
    assert changes == ([("support-004.flipwatch", 1, 0.67)] if fall else [])
