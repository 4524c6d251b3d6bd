"""A folder with a suite in it, run through the library or the real command line."""

import json
import subprocess
import sys
import textwrap
import time

import psutil

import flipwatch
from flipwatch.core.model.records import Stage
from flipwatch.core.store.experiment import ExperimentFile

FLIPWATCH = [sys.executable, "-m", "flipwatch"]
SAYS_YES = '[[checks]]\nkind = "contains"\nvalue = "yes"\n'


def wait_until(condition, seconds=30):
    give_up = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < give_up, "the condition never held"
        time.sleep(0.02)
    return result


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def model_arm(url, name="a", kind="openai", more=""):
    return f'[arms.{name}]\nkind = "{kind}"\nbase_url = "{url}"\nmodel = "sim"\n{more}\n'


def python_arm(function="agent:answer", name="a", more=""):
    return f'[arms.{name}]\nkind = "python"\nfunction = "{function}"\n{more}\n'


def command_arm(script="agent.py", name="a", more=""):
    return f'[arms.{name}]\nkind = "command"\ncommand = ["{sys.executable}", "{script}"]\n{more}\n'


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.path = folder / "suite.toml"
        self.out = folder / "out.flipwatch"
        self._started = []

    def write(self, name, text):
        (self.folder / name).write_text(textwrap.dedent(text).lstrip("\n"))

    def suite(self, arms, checks=SAYS_YES, cases=1, **settings):
        """`cases` is a count, or a list of their fields."""
        if isinstance(cases, int):
            cases = [{"id": f"c{number}", "input": f"question {number}"} for number in range(cases)]
        self.write("cases.jsonl", "".join(json.dumps(case) + "\n" for case in cases))
        settings = {"cases": "cases.jsonl", "repeat": 1} | settings
        top = "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
        self.path.write_text(top + textwrap.dedent(arms) + textwrap.dedent(checks))
        return self

    def run(self, **options):
        return flipwatch.run(self.path, out=self.out, **options)

    def cli(self, *arguments, **options):
        command = [*FLIPWATCH, *map(str, arguments)]
        return subprocess.run(
            command, cwd=self.folder, capture_output=True, text=True, timeout=100, **options
        )

    def start(self, *arguments):
        quiet = subprocess.DEVNULL
        command = [*FLIPWATCH, *map(str, arguments)]
        self._started.append(subprocess.Popen(command, cwd=self.folder, stdout=quiet, stderr=quiet))
        return self._started[-1]

    def end_processes(self):
        for process in self._started:
            process.kill()
            process.wait()

    def results(self):
        with ExperimentFile(self.out) as experiment:
            return experiment.results

    def finished(self):
        return len(self.results().trials) if self.out.exists() else 0

    def trial(self, case=0, run=1, arm=0, stage=Stage.LIVE):
        return self.results().stage(stage).find(arm, case, run)

    def trace(self, case=0, run=1, arm=0, stage=Stage.LIVE):
        with ExperimentFile(self.out) as experiment:
            return experiment.trace(arm, case, run, stage)
