"""`flipwatch run -- COMMAND`."""

import json
import re
import signal
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from flipwatch.core.model.records import Outcome
from tests.core.readers import logs
from tests.projects import Project, wait_until

REPORTER = """
    import os, sys
    run = int(os.environ["FLIPWATCH_RUN"])
    if run in (1, 3):
        sys.exit("died early")
    os.makedirs("reports", exist_ok=True)
    failure = '<failure message="off by one"/>' if run == 4 else ""
    with open(sys.argv[1] if sys.argv[1:] else "reports/junit.xml", "w") as file:
        file.write(f'<testsuite><testcase name="a"/><testcase name="b">{failure}</testcase></testsuite>')
"""


def repeat(project, runs, *command, options=()):
    done = project.cli("run", "--repeat", runs, "--out", project.out, "--json", *options, "--", *command)
    return json.loads(done.stdout)


# Without the plugins that these tests do not need, pytest starts several times sooner.
PYTEST = ["env", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", sys.executable, "-m", "pytest"]


def rows(project):
    results = project.results()
    letters = {Outcome.PASS: "P", Outcome.SEV3: "F", Outcome.ERROR: "E"}
    return {
        case.id.rpartition("::")[2]: "".join(letters.get(cell, ".") for cell in row)
        for case, row in zip(results.design.cases, results.trials.grid[0], strict=True)
    }


def test_each_pytest_test_is_a_row_and_a_dead_run_a_column_of_errors(project):
    project.write(
        "test_evals.py",
        """
        import os, pytest
        RUN = int(os.environ["FLIPWATCH_RUN"])
        def test_steady():
            if RUN == 3:
                os._exit(1)
        def test_flaky():
            assert RUN != 2, "the second run is unlucky"
        @pytest.mark.skip
        def test_skipped(): ...
        """,
    )
    (arm,) = repeat(project, 3, *PYTEST)["arms"]
    assert (arm["cases"], arm["trials"], arm["passed"], arm["errors"], arm["flipping"]) == (2, 6, 3, 2, 1)
    assert "the second run is unlucky" in project.trace(case=1, run=2).checks[0].reason


@pytest.mark.parametrize("arguments", [[], ["{junit}"]], ids=["found", "placeholder"])
def test_any_junit_report_is_read_and_a_stale_one_is_not(project, arguments):
    project.write("suite.py", REPORTER)
    (arm,) = repeat(project, 4, sys.executable, "suite.py", *arguments)["arms"]
    assert (arm["cases"], arm["trials"], arm["passed"], arm["errors"]) == (2, 8, 3, 4)
    assert "died early" in project.trace(case=1, run=1).log
    (arm,) = json.loads(project.cli("resume", project.out, "--repeat", 5, "--json").stdout)["arms"]
    assert (arm["trials"], arm["passed"]) == (10, 5)


def test_overlapping_runs_may_not_share_a_report(project):
    project.write("suite.py", REPORTER)
    report = repeat(project, 4, sys.executable, "suite.py", options=["--concurrency", 2])
    assert report["status"] == "stopped" and "{junit}" in report["reason"]


def test_any_other_command_is_one_case_run_one_at_a_time(project):
    script = """mkdir lock || exit 9; sleep 0.05; rmdir lock
        case $FLIPWATCH_RUN in 2) exit 1;; 3) kill -9 $$;; 4) sleep 60;; esac"""
    (arm,) = repeat(project, 5, "sh", "-c", script, options=["--timeout", 1])["arms"]
    assert (arm["cases"], arm["passed"], arm["sev3"]) == (1, 2, 1)
    assert arm["error_kinds"] == {"crash": 1, "timeout": 1}
    assert "Only the command's exit status was read" in project.results().progress.notes[0]


def test_a_failure_that_no_test_shows_still_fails(project):
    script = """echo '<testsuite><testcase name="a"/></testsuite>' > $FLIPWATCH_JUNIT; exit 1"""
    report = repeat(project, 2, "sh", "-c", script)
    assert (report["decision"], report["arms"][0]["hard_cases"]) == (
        "blocked",
        ["exit status with no failed test"],
    )


def test_redoing_a_runs_errors_keeps_its_verdicts(project):
    broken = '<testcase name="a"><failure/></testcase><testcase name="b"><error/></testcase><testcase/>'
    project.write("report.txt", f"<testsuite>{broken}</testsuite>")
    repeat(project, 1, "cp", "report.txt", "{junit}")
    project.write("report.txt", '<testsuite><testcase name="a"/><testcase name="b"/></testsuite>')
    (arm,) = json.loads(project.cli("resume", project.out, "--errors", "--json").stdout)["arms"]
    assert (arm["trials"], arm["passed"], arm["errors"]) == (2, 1, 0)


def test_a_command_whose_folder_is_gone_is_not_run_elsewhere(project):
    (folder := project.folder / "tests").mkdir()
    Project(folder).cli("run", "--repeat", 1, "--out", project.out, "--", "true")
    folder.rmdir()
    done = project.cli("resume", project.out, "--repeat", 2)
    assert done.returncode == 2 and "which is gone" in done.stderr and project.finished() == 1


AWKWARD_TESTS = """
    import collections, os, subprocess, sys, unittest, pytest
    RUN, tries = int(os.environ["FLIPWATCH_RUN"]), collections.Counter()
    def first(name):
        tries[name] += 1
        return tries[name] == 1
    @pytest.fixture
    def leaky():
        yield
        raise RuntimeError("in teardown")
    @pytest.mark.parametrize("n", [1, "a::b"])
    def test_rerun(n): assert not first(n)
    def test_subtest_rerun(subtests):
        with subtests.test(): assert not first("sub")
    def test_subtest_skipped(subtests):
        with subtests.test(): pytest.skip()
    class Old(unittest.TestCase):
        def test_unittest(self):
            with self.subTest(): self.assertEqual(RUN, 1)
    def test_fail_and_teardown(leaky): assert False
    def test_teardown(leaky): pass
    class Refused(ConnectionError): pass
    def test_connection(): raise Refused()
    def test_connection_once():
        if first("connection"): raise ConnectionError()
    def test_says_connection(): assert "ConnectionError" == ""
    @pytest.mark.xfail
    def test_xfail(): assert False
    @pytest.mark.xfail
    def test_xfail_flips(): assert RUN == 2
    @pytest.mark.xfail(strict=True)
    def test_xpass_strict(): pass
    def test_skipped(): pytest.skip()
"""


@pytest.mark.parametrize("workers", [[], ["-p", "xdist", "-n", "2"]], ids=["serial", "xdist"])
def test_pytests_reruns_subtests_and_xfail_are_exact(project, workers):
    project.write("test_evals.py", AWKWARD_TESTS)
    repeat(project, 2, *PYTEST, "-p", "rerunfailures", "--reruns", "1", "--tb=line", *workers)
    assert rows(project) == {
        "test_rerun[1]": "FF",
        "b]": "FF",
        "test_subtest_rerun": "FF",
        "test_subtest_skipped": "PP",
        "test_unittest": "PF",
        "test_fail_and_teardown": "FF",
        "test_teardown": "EE",
        "test_connection": "EE",
        "test_connection_once": "PP",
        "test_says_connection": "FF",
        "test_xfail_flips": "FP",
        "test_xpass_strict": "FF",
    }


def test_the_grid_fills_during_a_run_and_an_interrupted_run_is_finished_on_resume(project):
    project.write(
        "test_evals.py",
        """
        import os, time, pytest
        def test_early(): assert not os.path.exists("go")
        @pytest.mark.xfail
        def test_xfail(): assert os.environ["FLIPWATCH_RUN"] == "2"
        def test_late():
            while not os.path.exists("go"): time.sleep(0.02)
        """,
    )
    runner = project.start("run", "--repeat", 1, "--out", project.out, "--", *PYTEST)
    wait_until(project.finished)
    runner.send_signal(signal.SIGKILL)
    runner.wait()
    assert rows(project) == {"test_early": "P"}
    project.write("go", "")
    project.cli("resume", project.out)
    project.cli("resume", project.out, "--repeat", 2)
    assert rows(project) == {"test_early": "PF", "test_late": "PP", "test_xfail": "FP"}


def test_the_plugin_loads_where_flipwatch_is_not_installed_and_ignores_a_nested_pytest(project):
    venv.create(other := project.folder / "venv", symlinks=True)
    site = sysconfig.get_path("purelib", vars={"base": str(other)})
    for name in ("pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments", "py"):
        for source in Path(pytest.__file__).parents[1].glob(f"{name}*"):
            if re.fullmatch(rf"{name}(\.py|-[\d.]+\.dist-info)?", source.name):
                Path(site, source.name).symlink_to(source)
    python = other / "bin/python"
    assert subprocess.run([python, "-Ic", "import flipwatch"], capture_output=True).returncode
    project.write("inner.py", "def test_inner(): assert False")
    project.write(
        "test_evals.py",
        """
        import pytest
        def test_nested(): pytest.main(["inner.py"])
        def test_subtest_skipped(subtests):
            with subtests.test(): pytest.skip()
        """,
    )
    repeat(project, 1, python, "-m", "pytest")
    assert rows(project) == {"test_nested": "P", "test_subtest_skipped": "P"}
    project.out.unlink()
    repeat(project, 1, "env", "PYTHONPATH=.", python, "-m", "pytest")  # only its XML is left to read
    assert rows(project) == {"test_nested": "P"}


def test_a_script_may_start_pytest_twice_and_run_other_tests_too(project):
    project.write("test_evals.py", "import os\ndef test_a(): assert 'STRICT' not in os.environ")
    project.write("other.txt", '<testsuite><testcase name="other"/></testsuite>')
    command = " ".join(PYTEST)
    repeat(project, 1, "sh", "-c", f"{command}; cp other.txt other.xml; STRICT=1 {command}")
    assert rows(project) == {"test_a": "P", "test_a (2)": "F", "other": "P"}


def test_an_eval_tools_results_are_read_in_place_of_its_exit_status(project):
    log = logs.inspect_log([("a", 1, True), ("a", 2, False), ("b", 1, None)])
    project.write("log.txt", json.dumps(log))
    script = "mkdir -p logs; cp log.txt logs/$FLIPWATCH_RUN.json; echo '[{}]' > other.json"
    repeat(project, 2, "sh", "-c", script)
    assert rows(project) == {"orders/a": "PP", "orders/a (run 2)": "FF", "orders/b": "EE"}
    assert project.trace().output == "It has shipped."
    log["samples"][0]["scores"]["match"]["value"] = 0.17
    project.write("log.txt", json.dumps(log))
    project.out.unlink()
    report = repeat(project, 1, "sh", "-c", script)
    assert report["arms"][0]["passed"] == 0 and "holds scores" in " ".join(report["notes"])
