"""Workspaces, `setup` and `teardown`, `command` checks, and artifacts in a shared folder."""

import json
import signal
import sys
import tempfile

import pytest

import flipwatch
from flipwatch.core.model.records import ErrorKind, Outcome, Stage
from flipwatch.core.runtime import folders
from tests.core.arms.test_independence import ASKS
from tests.core.runner.test_cluster import cluster  # noqa: F401
from tests.model_server import Say
from tests.projects import SAYS_YES, command_arm, is_alive, model_arm, python_arm, wait_until

WRITES = """
    import os, pathlib, sys, time
    def answer(text):
        if os.environ["FLIPWATCH_CASE"] in {writers}:
            pathlib.Path("answer.txt").write_text(text)
        time.sleep({seconds})
        return {{"output": "done", "artifacts": ["answer.txt"]}}
    def check(output, input, artifacts):
        return os.path.exists(artifacts[0]) and pathlib.Path(artifacts[0]).read_text() == input
    if __name__ == "__main__":
        answer(sys.stdin.read())
"""
READS_ARTIFACT = '[[checks]]\nkind = "python"\nfunction = "agent:check"\n'
ALL = ("c0", "c1", "c2", "c3")


def shell(script):
    return json.dumps(["sh", "-c", script])


def command_check(script):
    return f'[[checks]]\nkind = "command"\ncommand = {shell(script)}\n'


@pytest.fixture(autouse=True)
def temporary(tmp_path_factory, monkeypatch):
    """The folder for temporary files, in which nothing may be left."""
    folder = tmp_path_factory.mktemp("temporary")
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    wait_until(lambda: not any(folder.glob("flipwatch*")), 10)


@pytest.mark.parametrize(
    ("arm", "check"),
    [
        (python_arm, READS_ARTIFACT),
        (command_arm, command_check('grep -q "${FLIPWATCH_CASE#c}" answer.txt || exit 1')),
    ],
    ids=["python", "command"],
)
def test_each_trial_is_graded_on_its_own_files(project, arm, check):
    project.write("agent.py", WRITES.format(writers=("c0", "c2"), seconds=0.05))
    project.suite(arm(more="workspace = true\noffline = true"), check, cases=4, repeat=2).run()
    assert [project.trial(case, run).outcome for case in range(4) for run in (1, 2)] == [Outcome.PASS] * 2 + [
        Outcome.SEV3
    ] * 2 + [Outcome.PASS] * 2 + [Outcome.SEV3] * 2
    assert not (project.folder / "answer.txt").exists()
    control = flipwatch.control(project.out).arms[0].control
    assert (control.replays, control.failures) == (8, 0)


def test_a_stale_artifact_is_an_error(project):
    project.write("agent.py", WRITES.format(writers=("c0", "c2"), seconds=0))
    project.write("answer.txt", "question 1")
    arm = project.suite(python_arm(), READS_ARTIFACT, cases=4, repeat=2, concurrency=1).run().arms[0]
    assert (arm.passed, arm.errors) == (4, 4)
    assert "is stale" in project.trace(1, 2).error and "`workspace`" in project.trace(1, 2).error


def test_an_artifact_that_two_trials_wrote_is_an_error_even_for_the_first_to_finish(project):
    project.write("agent.py", WRITES.format(writers=ALL, seconds="0.2 * (1 + int(text[-1]))"))
    arm = project.suite(python_arm(), READS_ARTIFACT, cases=4).run().arms[0]
    assert arm.errors == 4 and all("`workspace`" in project.trace(case).error for case in range(4))


def test_artifacts_with_names_of_their_own_need_no_workspace(project):
    project.write(
        "agent.py", WRITES.format(writers=ALL, seconds=0.05).replace('"answer.txt"', "str(os.getpid())")
    )
    assert project.suite(python_arm(), READS_ARTIFACT, cases=4, repeat=8).run().arms[0].passed == 32


def test_a_crash_on_a_shared_database_points_to_workspaces_which_mend_it(project):
    project.write(
        "agent.py",
        """
        import sqlite3
        def answer(text):
            sqlite3.connect("memory.db").execute("create table notes (text)")
            return "yes"
        """,
    )
    project.suite(python_arm(), repeat=2, concurrency=1).run()
    assert "`workspace`" in project.trace(run=2).error
    assert (
        flipwatch.run(project.suite(python_arm(more="workspace = true"), repeat=2).path).arms[0].passed == 2
    )


@pytest.mark.parametrize(
    "on_import",
    [
        "HOME = Path.cwd()",
        "HOME = Path(os.environ['FLIPWATCH_WORKSPACE'])",
        "HOME = Path('out'); HOME.mkdir()",
    ],
)
def test_a_module_that_finds_its_folder_on_import_finds_the_trials(project, on_import):
    project.write(
        "agent.py",
        f"""
        import os
        from pathlib import Path
        {on_import}
        def answer(text):
            (HOME / "made").touch(exist_ok=False)
            return "yes"
        """,
    )
    check = command_check("find . | grep -q made")
    assert project.suite(python_arm(more="workspace = true"), check, repeat=2).run().arms[0].passed == 2
    assert not [*project.folder.glob("made"), *project.folder.glob("out")]


def test_what_a_trial_changed_is_kept_as_a_diff(project, monkeypatch):
    monkeypatch.setenv("SERVICE_API_KEY", "k3y-0f-the-5ervice-2718281828")
    repo = project.folder / "repo"
    (repo / "src").mkdir(parents=True)
    for name in ("src/edited.py", "gone.txt", "touched.txt", "target.txt"):
        (repo / name).write_text("one\ntwo\n")
    (repo / "link").symlink_to(repo / "target.txt")
    script = r"""
        printf 'one\n2' > src/edited.py; rm gone.txt; touch touched.txt
        echo more >> from-setup; echo linked > link
        printf '\0\1' > binary; head -c 300000 /dev/zero > large; mkfifo pipe; echo $SERVICE_API_KEY > key
        mkdir __pycache__ locked; touch __pycache__/x locked/y; chmod 500 locked; echo yes
    """
    setup = shell("echo start > from-setup; echo start > untouched")
    project.suite(
        f'[arms.a]\nkind = "command"\ncommand = {shell(script)}\nworkspace = "repo"\nsetup = {setup}\n'
    ).run()
    assert [(each.path, each.change, each.diff, each.note) for each in project.trace().changes] == [
        ("binary", "added", "", "binary, 2 bytes"),
        ("from-setup", "modified", "@@ -1 +1,2 @@\n start\n+more\n", ""),
        ("gone.txt", "deleted", "@@ -1,2 +0,0 @@\n-one\n-two\n", ""),
        ("key", "added", "@@ -0,0 +1 @@\n+[redacted]\n", ""),
        ("large", "added", "", "too large to compare, 300,000 bytes"),
        ("locked/y", "added", "", ""),
        ("src/edited.py", "modified", "@@ -1,2 +1,2 @@\n one\n-two\n+2\n", ""),
        ("target.txt", "modified", "@@ -1,2 +1 @@\n-one\n-two\n+linked\n", ""),
    ]
    assert (repo / "target.txt").read_text() == "one\ntwo\n"


def test_the_diff_has_limits_and_survives_a_crash(project):
    script = "for n in $(seq 230); do seq 1000 > f$n; done; exit 3"
    project.suite(f'[arms.a]\nkind = "command"\ncommand = {shell(script)}\nworkspace = true\n').run()
    trace = project.trace()
    assert (project.trial().error, len(trace.changes), trace.more_changes) == (ErrorKind.CRASH, 200, 30)
    assert 0.99 < sum(len(each.diff) for each in trace.changes) / folders.MAX_DIFF_CHARACTERS <= 1
    assert "past the limit" in trace.changes[-1].note


def test_an_edit_of_the_copied_folder_reaches_no_trial_and_no_resume(project):
    (project.folder / "repo").mkdir()
    project.write("repo/word", "yes")
    script = 'cat word; echo no > "$FLIPWATCH_SUITE_FOLDER/repo/word"'
    arm = f'[arms.a]\nkind = "command"\ncommand = {shell(script)}\nworkspace = "repo"\n'
    assert project.suite(arm, repeat=3, concurrency=1).run().arms[0].passed == 3
    with pytest.raises(flipwatch.FlipwatchError, match="repo/ changed"):
        flipwatch.resume(project.out, repeat=4)


def test_a_command_checks_status_is_the_verdict(project, server):
    server.answer = lambda request: Say(request.body["messages"][0]["content"][-1])
    check = command_check('mkdir own || exit 9; echo "why $(pwd)" ; exit $(cat)')
    project.suite(model_arm(server.url), check, cases=3).run()
    assert [project.trial(case).outcome for case in range(3)] == [Outcome.PASS, Outcome.SEV3, Outcome.ERROR]
    assert project.trace(1).checks[0].reason.startswith("why /") and "status 2" in project.trace(2).error


@pytest.mark.parametrize(
    ("more", "check", "message"),
    [
        ("", command_check("true"), "arms.a.workspace: is needed by a `command` check"),
        ('workspace = "rpeo"', SAYS_YES, "arms.a.workspace: there is no folder"),
        ('setup = ["./reset.sh"]', SAYS_YES, "arms.a.setup: './reset.sh' was not found"),
        ("workspace = true", '[[checks]]\nkind = "command"\ncommand = ["pytset"]', "'pytset' was not found"),
    ],
)
def test_a_suite_that_cannot_work_is_refused(project, more, check, message):
    project.write("agent.py", "")
    with pytest.raises(flipwatch.InputError, match=message):
        project.suite(command_arm(more=more), check).run()


def test_a_trial_cannot_replace_a_check_that_lies_beside_the_suite(project):
    project.write("agent.py", "if '1' in input(): open('check.py', 'w').close()")
    project.write("check.py", "raise SystemExit(1)")
    check = f'[[checks]]\nkind = "command"\ncommand = ["{sys.executable}", "check.py"]\n'
    project.suite(command_arm(more="workspace = true"), check, cases=2).run()
    assert [project.trial(case).outcome for case in range(2)] == [Outcome.SEV3, Outcome.ERROR]


def test_setup_and_teardown_surround_each_trial_outside_its_time(project):
    log = '>> "$FLIPWATCH_SUITE_FOLDER/$FLIPWATCH_CASE"'
    project.write(
        "setup.sh",
        f"""
        echo setup {log}
        [ $FLIPWATCH_CASE != c0 ] || {{ echo no database; exit 4; }}
        sleep 60 >&- 2>&- &
        echo $! > server
        """,
    )
    project.write(
        "agent.py",
        """
        import os, time
        def answer(text):
            os.kill(int(open("server").read()), 0)
            time.sleep(60 * ("1" in text))
            return "yes " + open("server").read()
        """,
    )
    more = f'workspace = true\nsetup = ["sh", "setup.sh"]\nteardown = {shell(f"echo teardown $(ls) {log}")}'
    project.suite(python_arm(more=more), cases=3, timeout=1.5).run()
    assert [project.trial(case).error for case in range(3)] == [
        ErrorKind.CRASH,
        ErrorKind.TIMEOUT,
        ErrorKind.NONE,
    ]
    assert project.trace(0).error == "`setup` exited with status 4: no database"
    logs = [(project.folder / f"c{case}").read_text().split() for case in range(3)]
    assert logs == [["setup", "teardown"]] + [["setup", "teardown", "server"]] * 2
    assert not is_alive(int(project.trace(2).output.split()[1]))


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_teardown_runs_once_and_nothing_is_left_when_the_runner_is_ended(project, temporary, how):
    project.write(
        "agent.py", "import time\ndef answer(text):\n    open('started', 'w').close()\n    time.sleep(60)"
    )
    teardown = shell('ls >> "$FLIPWATCH_SUITE_FOLDER/torn-down"')
    project.suite(python_arm(more=f"workspace = true\nteardown = {teardown}"), cases=2)
    runner = project.start("run", "suite.toml", "--out", project.out)
    wait_until(lambda: len([*temporary.glob("*/started")]) == 2)
    runner.send_signal(how)
    runner.wait(20)
    wait_until(lambda: not any(temporary.iterdir()))
    assert (project.folder / "torn-down").read_text() == "started\nstarted\n"


def test_replayed_responses_may_hold_the_workspaces_path(project, server):
    project.write(
        "agent.py",
        ASKS + "    def answer(text):\n        open(ask(os.getcwd()), 'w').close()\n        return 'yes'",
    )
    server.answer = lambda request: Say(request.body["messages"][0]["content"] + "/made")
    arm = python_arm(more=f'workspace = true\nupstream = "{server.url}"')
    project.suite(arm, command_check("test -f made || exit 2; test $FLIPWATCH_RUN = 2"), repeat=2).run()
    flipwatch.control(project.out)
    assert project.results().stage(Stage.CONTROL)["flags"].tolist() == [0, 0]
    assert [project.trial(run=run, stage=Stage.CONTROL).outcome for run in (1, 2)] == [
        Outcome.SEV3,
        Outcome.PASS,
    ]
    forked = project.cli("fork", project.out, "--case", "c0", "--at", 1, "--repeat", 3, "--yes")
    assert project.results().stage(Stage.FORK)["outcome"].tolist() == [Outcome.SEV3] * 3, forked.stderr
    assert len(server.seen) == 2


def test_a_regrade_replays_the_agent_for_a_check_that_needs_its_files(project, server):
    project.write(
        "agent.py", ASKS + "    def answer(text):\n        open(ask(text), 'w').close()\n        return 'yes'"
    )
    server.answer = lambda request: Say(request.body["messages"][0]["content"][-1])
    arms = python_arm(more=f'workspace = true\nupstream = "{server.url}"')
    arms += python_arm(name="b", more=f'workspace = true\nenv = {{ OPENAI_BASE_URL = "{server.url}" }}')
    project.suite(arms, cases=2).run()
    seconds = project.trial().seconds
    project.suite(arms, command_check("test -f 0"), cases=2)
    done = project.cli("regrade", project.out, "--out", "new.flipwatch")
    project.out = project.folder / "new.flipwatch"
    assert [project.trial(case).outcome for case in range(2)] == [Outcome.PASS, Outcome.SEV3], done.stderr
    assert (
        project.trial(arm=1).error == ErrorKind.GRADER and "cannot be replayed" in project.trace(arm=1).error
    )
    assert (project.trial().seconds, len(server.seen)) == (seconds, 4)


def test_the_coding_example_tells_a_right_edit_from_a_careless_one(project):
    assert project.cli("init", "--example", "coding").returncode == 0
    assert project.run(repeat=3).arms[0].errors == 0
    right = ("/ 100", "-(-items", ".split()")
    for case in range(3):
        for run in (1, 2, 3):
            (change,) = project.trace(case, run).changes
            assert (project.trial(case, run).outcome == Outcome.PASS) == (right[case] in change.diff)


def test_cluster_workers_make_workspaces(project, cluster):  # noqa: F811
    project.write("agent.py", WRITES.format(writers=("c0", "c2"), seconds=0))
    project.suite(
        python_arm(more='workspace = true\nsetup = ["touch", "ready"]'),
        READS_ARTIFACT + command_check("test -f ready"),
        cases=4,
        repeat=2,
    )
    arm = project.run(scheduler=cluster[0]).arms[0]
    assert (arm.passed, arm.errors, project.trace().changes[0].diff) == (4, 0, "@@ -0,0 +1 @@\n+question 0\n")


def test_a_regrade_does_not_grade_the_files_of_an_agent_that_has_changed(project):
    agent = "def answer(text):\n    open('made', 'w').write('{}')\n    return 'yes'"
    project.write("agent.py", agent.format("first"))
    arm = python_arm(more="workspace = true\noffline = true")
    project.suite(arm).run()
    project.write("agent.py", agent.format("the second"))
    project.suite(arm, command_check("grep second made")).cli(
        "regrade", project.out, "--out", "new.flipwatch"
    )
    project.out = project.folder / "new.flipwatch"
    assert project.trial().error == ErrorKind.GRADER and "made is not as it was" in project.trace().error
