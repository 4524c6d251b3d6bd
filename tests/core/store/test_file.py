import os
import random
import resource
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import flipwatch
from flipwatch import StoreError
from flipwatch.core.model.records import ErrorKind, Outcome, Review, Stage, Trial
from flipwatch.core.model.results import ArmInfo, CaseInfo, Design
from flipwatch.core.model.trace import Trace
from flipwatch.core.store.experiment import ExperimentFile
from flipwatch.core.store.writer import Writer
from tests.projects import model_arm, wait_until

VERSION_1 = Path(__file__).with_name("version-1.flipwatch")
DESIGN = Design("d", [ArmInfo("a")], [CaseInfo("c'); DROP TABLE trials; --")], runs=3)


def sql(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement).fetchall()


@pytest.fixture
def path(tmp_path):
    writer = Writer.create(tmp_path / "e.flipwatch", DESIGN)
    writer.add(Trial(0, 0, 1, Outcome.UNCLEAR), Trace(output="first"))
    writer.add(Trial(0, 0, 2, Outcome.ERROR, ErrorKind.SERVER), Trace(error="down"))
    writer.close()
    return writer.path


def test_a_viewer_follows_the_writer_and_an_error_gives_way_but_is_kept(path):
    with ExperimentFile(path) as viewer:
        assert not viewer.refresh()
        writer = Writer.reopen(path)
        writer.add(Trial(0, 0, 2, Outcome.PASS, score=0.5), Trace(output="second"), again=True)
        wait_until(lambda: viewer.refresh() and viewer.results.trials.find(0, 0, 2).score == 0.5)
        writer.close()
        assert (len(viewer.results.trials), viewer.trace(0, 0, 2).output) == (2, "second")
        assert viewer.trace(0, 0, 3) is None
    assert sql(path, "SELECT count(*) FROM trials") == [(3,)]


def test_nothing_can_take_the_place_of_a_verdict(path):
    writer = Writer.reopen(path)
    writer.add(Trial(0, 0, 1, Outcome.PASS), Trace(), again=True)
    with pytest.raises(StoreError, match="UNIQUE"):
        writer.close()
    assert flipwatch.report(path).arms[0].passed == 0


def test_a_review_stands_beside_the_original(path):
    with ExperimentFile(path) as experiment:
        experiment.review(Review(0, 0, 1, Outcome.PASS, "fine"))
        experiment.review(Review(0, 0, 2, Outcome.PASS, "an error is no verdict to review"))
    assert flipwatch.report(path).arms[0].passed == 1
    assert sql(path, "SELECT outcome FROM trials WHERE run = 1") == [(Outcome.UNCLEAR,)]


def test_a_closed_file_is_whole_on_its_own(path):
    assert os.listdir(path.parent) == [path.name]


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda path: sql(path, "PRAGMA user_version = 3"), "newer Flipwatch"),
        (lambda path: sql(path, "PRAGMA application_id = 7"), "not a Flipwatch experiment"),
        (lambda path: path.write_text("hello " * 100), "not a Flipwatch experiment"),
        (lambda path: path.write_text(""), "not a Flipwatch experiment"),
        (lambda path: os.truncate(path, 9000), "damaged"),
        (lambda path: sql(path, "UPDATE trials SET figures = zeroblob(112)"), "damaged"),
        (lambda path: sql(path, "UPDATE meta SET value = '{'"), "damaged"),
        (lambda path: sql(path, "DROP TABLE trials"), "damaged"),
    ],
)
def test_a_file_that_cannot_be_used_is_named_and_left_alone(path, harm, cause):
    harm(path)
    before = path.read_bytes()
    for use in (flipwatch.report, flipwatch.resume):
        with pytest.raises(StoreError, match=rf"e\.flipwatch: .*{cause}"):
            use(path)
    assert path.read_bytes() == before


def test_damage_anywhere_gives_a_message_or_the_right_figures(tmp_path):
    whole, luck, path = VERSION_1.read_bytes(), random.Random(3), tmp_path / "e.flipwatch"
    for size in [1, 8, 200] * 100:
        start = luck.randrange(len(whole) - size)
        path.write_bytes(whole[:start] + luck.randbytes(size) + whole[start + size :])
        try:
            arms = flipwatch.report(path).arms
        except flipwatch.FlipwatchError as error:
            assert "e.flipwatch" in str(error)
        else:
            assert [(arm.trials, arm.passed) for arm in arms] == [(60, 41), (60, 48)]


def test_a_full_disk_loses_nothing_committed(project, server):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    project.suite(model_arm(server.url), cases=40, repeat=30)
    done = project.cli("run", "suite.toml", "--out", project.out, preexec_fn=small_disk)
    assert done.returncode == 2 and "disk may be full" in done.stderr and "Traceback" not in done.stderr
    stopped = flipwatch.report(project.out)
    assert 0 < stopped.trials < 1200 and "disk may be full" in stopped.reason
    assert flipwatch.resume(project.out).arms[0].passed == 1200


def test_the_first_format_still_opens_whole(tmp_path):
    path = shutil.copy(VERSION_1, tmp_path)
    assert sql(path, "PRAGMA user_version") == [(1,)]
    summary = flipwatch.report(path)
    figures = [(arm.trials, arm.passed, arm.errors, arm.sev1, arm.control.failures) for arm in summary.arms]
    assert figures == [(60, 41, 2, 0, 2), (60, 48, 1, 1, 1)]
    assert (summary.decision, summary.rule.margin, summary.arms[0].judge.traces) == ("blocked", 0.05, 58)
    with ExperimentFile(Path(path)) as experiment:
        assert experiment.trace(1, 2, 3).steps[-3].name == "issue_refund"
        assert experiment.trace(1, 2, 3, Stage.CONTROL).output and len(experiment.fixtures(1, 2, 3)) == 4
