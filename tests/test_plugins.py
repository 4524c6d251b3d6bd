"""The example package, built and installed by pip, beside a package whose plugins are all broken."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.projects import SAYS_YES

EXAMPLE = Path(__file__).parent.parent / "examples" / "plugin"
BROKEN = """
import flipwatch

class Raises(flipwatch.ArmPlugin):
    async def respond(self, trial): raise KeyError("oops")

class Vague(flipwatch.CheckPlugin):
    async def passes(self, reply, trial): return "no"
"""
ENTRY_POINTS = """
[flipwatch.arms]
missing = no_such_module:Arm
raises = broken:Raises
[flipwatch.checks]
not_a_check = os:getcwd
vague = broken:Vague
[flipwatch.readers]
missing = no_such_module:Reader
"""
ECHO = '[arms.once]\nkind = "echo"\n'


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    install = ["install", "-q", "--no-index", "--no-build-isolation", "--target", folder, EXAMPLE]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)
    (folder / "broken.py").write_text(BROKEN)
    (info := folder / "broken-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: broken-package\nVersion: 1\n")
    (info / "entry_points.txt").write_text(ENTRY_POINTS)
    return folder


@pytest.fixture
def cli(project, site):
    return lambda *arguments: project.cli(*arguments, env=os.environ | {"PYTHONPATH": str(site)})


def test_a_package_adds_an_arm_a_check_and_a_reader(project, cli):
    arms = ECHO + '[arms.twice]\nkind = "echo"\ntimes = 2\n'
    project.suite(arms, '[[checks]]\nkind = "max_words"\nlimit = 3\n', cases=2)
    report = json.loads(cli("run", "suite.toml", "--out", project.out, "--json").stdout)
    assert [arm["passed"] for arm in report["arms"]] == [2, 0]
    assert project.trace(arm=1).checks[0].reason == "it has 4 words"
    project.write("a.tap", "1..2\nok 1 - adds\nnot ok 2 - divides\n")
    assert json.loads(cli("report", "a.tap", "--json").stdout)["arms"][0]["mean"] == 0.5


def test_its_keys_are_in_the_schema_and_are_checked(project, cli):
    done = cli("schema")
    definitions = json.loads(done.stdout)["$defs"]
    assert (
        definitions["MaxWords"]["required"] == ["kind", "limit"]
        and "times" in definitions["Echo"]["properties"]
    )
    assert "'missing' of the package broken-package" in done.stderr and "'not_a_check'" in done.stderr
    project.suite(ECHO + "tmies = 2\n")
    assert "arms.once.tmies: unknown key; did you mean 'times'?" in cli("run", "suite.toml").stderr


def test_a_broken_plugin_is_named_where_it_is_used(project, cli):
    project.suite('[arms.a]\nkind = "missing"\n')
    done = cli("run", "suite.toml")
    assert done.returncode == 2 and "broken-package is broken: ModuleNotFoundError" in done.stderr


@pytest.mark.parametrize(
    ("arm", "check", "kind"),
    [('[arms.a]\nkind = "raises"\n', SAYS_YES, "crash"), (ECHO, '[[checks]]\nkind = "vague"\n', "grader")],
)
def test_a_plugins_fault_is_an_error_and_no_verdict(project, cli, arm, check, kind):
    project.suite(arm, check)
    assert json.loads(cli("run", "suite.toml", "--json").stdout)["arms"][0]["error_kinds"] == {kind: 1}
