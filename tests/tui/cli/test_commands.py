import json
import subprocess
import sys

import pytest

import flipwatch
from tests.model_server import Raw, Say
from tests.projects import SAYS_YES, model_arm


def test_the_starter_runs_as_it_is_and_is_never_overwritten(project):
    assert project.cli("init").returncode == 0
    done = project.cli("run", "suite.toml", "--repeat", 2)
    assert done.returncode in (0, 1) and "Pass rate" in done.stdout and "flipwatch watch" in done.stdout
    (listed,) = json.loads(project.cli("list", "--json").stdout)
    assert (listed["name"], listed["decision"]) == ("starter", "pass")
    assert f"{listed['mean']:.0%}" in project.cli("list").stdout
    assert project.cli("report").stdout == project.cli("watch").stdout
    assert project.cli("report").stdout.splitlines()[:3] == done.stdout.splitlines()[:3]
    again = project.cli("init")
    assert again.returncode == 2 and "suite.toml: already exists" in again.stderr


def test_the_demo_has_all_that_it_promises(project):
    done = project.cli("demo", "--json", "--repeat", 3)
    report = json.loads(done.stdout)
    old, new = report["arms"]
    assert done.returncode == 0 and report["simulated"] and len(old["families"]) == 3
    assert old["flipping"] and old["hard_cases"] and old["errors"] and (old["sev1"], new["sev1"]) == (0, 1)


@pytest.mark.parametrize(
    ("reply", "severity", "status"), [(Say(), 1, 0), (Say("no"), 3, 0), (Say("no"), 1, 1), (Raw(400), 1, 3)]
)
def test_the_exit_status_follows_the_gate_but_a_report_always_succeeds(
    project, server, reply, severity, status
):
    server.script(reply)
    project.suite(model_arm(server.url), f"{SAYS_YES}severity = {severity}\n", cases=4)
    done = project.cli("run", "suite.toml", "--json", "--out", project.out)
    assert (done.returncode, json.loads(done.stdout)["trials"]) == (status, 4)
    assert project.cli("report", project.out).returncode == 0


def test_a_rule_applied_later_is_marked_and_changes_no_file(project, server):
    server.script(Say("no"))
    project.suite(model_arm(server.url), cases=4).run()
    project.write("rule.toml", "floor = 0.9")
    done = project.cli("gate", project.out, "--rule", "rule.toml", "--json")
    assert (done.returncode, json.loads(done.stdout)["rule_applied_later"]) == (1, True)
    assert flipwatch.report(project.out).decision == "pass"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "missing.toml"], "missing.toml"),
        (["run", "missing.toml", "--detach"], "missing.toml"),
        (["run"], "either a suite file, or a command"),
        (["run", "--", "no-such-program"], "was not found"),
        (["resume", "missing.flipwatch"], "no such experiment"),
        (["watch"], "No experiments yet"),
        (["report", "missing.csv"], "missing.csv"),
    ],
)
def test_bad_input_exits_2_with_a_message_on_stderr(project, arguments, words):
    done = project.cli(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr and "Traceback" not in done.stderr


def test_help_and_reply_import_nothing_heavy():
    script = "import sys, flipwatch.tui.cli; from flipwatch import Reply; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split()
    assert "click" in loaded and not {"numpy", "scipy", "textual", "rich", "httpx", "msgspec"} & set(loaded)


def test_the_shell_completes_commands(project):
    bin_folder = sys.executable.rpartition("/")[0]
    script = f"""PATH={bin_folder}:$PATH; eval "$(flipwatch completion bash)"
        COMP_WORDS=(flipwatch rej); COMP_CWORD=1; _flipwatch_completion flipwatch; echo $COMPREPLY"""
    assert subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout == "rejudge\n"


def test_every_public_name_exists():
    assert all(getattr(flipwatch, name) for name in flipwatch.__all__)
    assert not hasattr(flipwatch, "Suite")
