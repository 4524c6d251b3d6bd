"""Two agents with workspaces and shared calls, then forks, with the runner killed at random moments.

python -m benchmarks.soak_agents [TRIALS [KILLS]]
"""

import random
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

import flipwatch
from benchmarks.commands import FLIPWATCH, environment
from benchmarks.server import serving
from flipwatch.core.model.records import Outcome
from flipwatch.core.store.experiment import ExperimentFile

CASES, CALLS, DECIDING_CALL = 20, 4, 3
# Its third call is a coin toss. The arms differ only in the first case, from the second call on.
AGENT = f"""
import json, os, urllib.request

def answer(text):
    assert os.listdir() == ["seed"], "another trial's files are here"
    for call in range(1, {CALLS} + 1):
        edit = os.environ["EDIT"] if text == "0" and call > 1 else ""
        asked = f"pass={{0.5 if call == {DECIDING_CALL} else 1}} case {{text}} call {{call}} {{edit}}"
        body = json.dumps({{"messages": [{{"role": "user", "content": asked}}]}}).encode()
        with urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body) as reply:
            with open("answers", "a") as answers:
                print(json.load(reply)["choices"][0]["message"]["content"], file=answers)
    return "done"
"""
ARM = """
[arms.{name}]
kind = "python"
function = "agent:answer"
upstream = "{url}"
workspace = "repo"
env = {{ EDIT = "{name}" }}
"""
CHECK = '[[checks]]\nkind = "command"\ncommand = ["sh", "-c", "! grep -q no answers"]\n'


@dataclass
class AgentSoak:
    trials: int
    errors: int
    changed: int  # verdicts seen before a kill that are different, or gone, at the end
    unshared: int  # runs of an untouched case in which the arms' verdicts differ
    wrong_diffs: int  # trials whose stored workspace changes contradict their verdict
    deciding_call: int | None
    forks_without_a_trial: int
    left_behind: list[str]  # files and processes


def soak(folder, trials, kills, seed=0):
    luck, path, seen = random.Random(seed), folder / "out.flipwatch", []
    scratch = folder / "tmp"
    for made in (scratch, folder / "repo"):
        made.mkdir()
    (folder / "repo" / "seed").write_text("")
    (folder / "agent.py").write_text(AGENT)
    (folder / "cases.csv").write_text("id,input\n" + "".join(f"c{case},{case}\n" for case in range(CASES)))

    def start(*command):
        quiet, env = subprocess.DEVNULL, environment(folder) | {"TMPDIR": str(scratch)}
        return subprocess.Popen([*FLIPWATCH, *command], cwd=folder, env=env, stdout=quiet, stderr=quiet)

    def run():
        return start("resume", path) if path.exists() else start("run", "suite.toml", "--out", path)

    def kill_at(runner, count, moment):
        with runner:
            while runner.poll() is None and not (path.exists() and count(_results(path)) >= moment):
                time.sleep(luck.uniform(0, 0.1))
            runner.kill()
        seen.append(_results(path).trials.grid)

    with serving() as url:
        arms = "".join(ARM.format(name=name, url=url) for name in ("old", "new"))
        top = f'cases = "cases.csv"\nrepeat = {trials // CASES // 2}\nshare = true\n'
        (folder / "suite.toml").write_text(top + arms + CHECK)
        for moment in sorted(luck.uniform(0, trials * 0.9) for _ in range(kills)):
            kill_at(run(), lambda results: len(results.trials), moment)
        run().wait()
        failing = np.flatnonzero((_results(path).trials.grid[1] == Outcome.SEV3).any(axis=1))
        case = f"c{failing[-1]}"
        for moment in sorted(luck.uniform(1, 20) for _ in range(max(1, kills // 4))):
            kill_at(start("fork", path, "--case", case, "--yes"), lambda results: len(results.forks), moment)
        deciding_call = flipwatch.fork(path, case=case).deciding_call
    results = _results(path)
    grid = results.trials.grid
    return AgentSoak(
        len(results.trials),
        int(np.count_nonzero(grid == Outcome.ERROR)),
        sum(int(np.count_nonzero((before >= Outcome.PASS) & (before != grid))) for before in seen),
        int(np.count_nonzero(grid[0, 1:] != grid[1, 1:])),
        _wrong_diffs(path),
        deciding_call,
        abs(len(results.forks) - len(results.fork_trials)),
        _left_behind(scratch),
    )


def _results(path):
    with ExperimentFile(path) as experiment:
        return experiment.results


def _wrong_diffs(path):
    with ExperimentFile(path) as experiment:
        return sum(
            ("+no" in experiment.trace(arm, case, run + 1).changes[0].diff) != bool(outcome == Outcome.SEV3)
            for (arm, case, run), outcome in np.ndenumerate(experiment.results.trials.grid)
        )


def _left_behind(scratch):
    give_up = time.monotonic() + 10
    while True:
        processes = psutil.process_iter(["pid", "environ"])
        found = [
            str(each.pid) for each in processes if (each.info["environ"] or {}).get("TMPDIR") == str(scratch)
        ]
        found += [entry.name for entry in scratch.iterdir()]
        if not found or time.monotonic() > give_up:
            return found
        time.sleep(0.1)


def main(trials=8000, kills=20):
    with tempfile.TemporaryDirectory() as folder:
        found = soak(Path(folder), trials, kills)
    print(found)
    sys.exit(0 if found == AgentSoak(trials, 0, 0, 0, 0, DECIDING_CALL, 0, []) else 1)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
