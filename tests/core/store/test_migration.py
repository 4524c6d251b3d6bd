"""Files of every released format open whole, and only a runner changes one."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import flipwatch
from flipwatch.core.explain.forks import fork_report
from flipwatch.core.model.forks import ForkRequest
from flipwatch.core.model.records import Stage
from flipwatch.core.store.experiment import ExperimentFile
from flipwatch.core.store.writer import Writer

HERE = Path(__file__).parent
DIES_AT = """
import os, sqlite3, sys
from flipwatch.core.store.migration import migrate
connection = sqlite3.connect(sys.argv[1], isolation_level=None)
connection.set_trace_callback(lambda sql: sql.startswith(sys.argv[2]) and os.kill(os.getpid(), 9))
migrate(connection)
"""


@pytest.fixture
def old(tmp_path):
    return Path(shutil.copy(HERE / "version-1.flipwatch", tmp_path))


def pragma(path, text):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(f"PRAGMA {text}").fetchall()


def contents(path):
    with ExperimentFile(path) as experiment:
        results = experiment.results
        stored = [
            (stage, key, experiment.trace(*key, stage), experiment.fixtures(*key, stage))
            for stage in Stage
            for key in zip(
                *(results.stage(stage)[name].tolist() for name in ("arm", "case", "run")), strict=True
            )
        ]
        return results.design, results.rejudged, experiment.config(), stored, flipwatch.report(path)


def test_reading_changes_nothing_and_migrating_loses_nothing(old, tmp_path):
    bytes_before, before = old.read_bytes(), contents(old)
    assert old.read_bytes() == bytes_before and len(before[3]) == 240
    assert all(case.digest for case in before[0].cases) and before[0].rule.min_runs == 5
    Writer.reopen(old).close()
    assert pragma(old, "user_version") == [(2,)] and contents(old) == before
    Writer.create(fresh := tmp_path / "fresh.flipwatch", before[0]).close()
    for table in ("meta", "trials", "traces", "chances", "rejudgements", "forks", "reviews", "requests"):
        assert pragma(old, f"table_info({table})") == pragma(fresh, f"table_info({table})") != []


@pytest.mark.parametrize("statement", ["CREATE TABLE", "ALTER TABLE", "PRAGMA user_version =", "COMMIT"])
def test_a_kill_during_the_migration_leaves_version_1_whole(old, statement):
    before = contents(old)
    assert subprocess.run([sys.executable, "-c", DIES_AT, old, statement]).returncode == -9
    assert pragma(old, "user_version") == [(1,)] and contents(old) == before
    Writer.reopen(old).close()
    assert contents(old) == before


def test_every_commit_is_synced_whatever_sqlite_defaults_to(old, monkeypatch):
    opened, connect = [], sqlite3.connect

    def unsynced(*arguments, **options):
        opened.append(connect(*arguments, **options))
        opened[-1].execute("PRAGMA synchronous = OFF")
        return opened[-1]

    monkeypatch.setattr(sqlite3, "connect", unsynced)
    with closing(Writer.reopen(old)):
        assert opened[-1].execute("PRAGMA synchronous").fetchone() == (2,)


def test_the_second_format_opens_whole(tmp_path):
    path = Path(shutil.copy(HERE / "version-2.flipwatch", tmp_path))
    summary = flipwatch.report(path)
    assert [(arm.trials, arm.passed, arm.errors, arm.sev1) for arm in summary.arms] == [
        (21, 13, 1, 0),
        (21, 12, 1, 1),
    ]
    assert (summary.decision, summary.arms[0].stored, summary.arms[1].control.replays) == (
        "blocked",
        "main.flipwatch",
        21,
    )
    with ExperimentFile(path) as experiment:
        results = experiment.results
        assert (results.spend.calls, results.spend.shared_calls, len(results.forks)) == (304, 3, 45)
        assert (experiment.trace(1, 0, 1).calls, len(experiment.fixtures(1, 0, 1))) == (7, 8)
        assert fork_report(experiment, ForkRequest(case="double-charge")).deciding_call == 3
