"""A long run against a faulty server, with the runner killed at random moments.

python -m benchmarks.soak [TRIALS [KILLS]]
"""

import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

import flipwatch
from benchmarks.commands import FLIPWATCH, environment, model_arm, write_suite
from benchmarks.server import FAULTS, serving
from flipwatch.core.model.records import ErrorKind, Outcome
from flipwatch.core.store.experiment import ExperimentFile

CASES = 500


@dataclass
class Soak:
    trials: int
    rows: int  # in the file, not counting errors that were run again
    changed: int  # verdicts seen before a kill that are different, or gone, at the end
    kinds: set[str]
    wrong_kinds: int
    true_rate: float
    interval: tuple[float, float]
    megabytes: list[float]  # through the last sitting


def soak(folder, trials, kills, seed=0):
    luck = random.Random(seed)
    chances = [round(luck.betavariate(2, 0.7), 2) for _ in range(CASES)]
    faults = [list(FAULTS)[case % len(FAULTS)] for case in range(CASES)]
    # The first case with each fault gets it half the time, so that retries run out; the rest get it seldom.
    rates = [0.5 if case < len(FAULTS) else 0.005 for case in range(CASES)]
    inputs = [
        f"pass={p} fault={fault} rate={rate}" for p, fault, rate in zip(chances, faults, rates, strict=True)
    ]
    path, seen = folder / "out.flipwatch", []
    with serving() as url:
        write_suite(
            folder, model_arm(url), inputs, repeat=trials // CASES, concurrency=64, timeout=3, retries=1
        )
        for moment in sorted(luck.uniform(0, trials / 2) for _ in range(kills)):
            with _sitting(folder, path) as runner:
                time.sleep(luck.uniform(0, 0.8))  # sometimes that is during start-up
                while _count(path) < moment and runner.poll() is None:
                    time.sleep(luck.uniform(0, 0.05))
                runner.kill()
            if path.exists():
                seen.append(_results(path).trials.grid)
        megabytes = _to_the_end(folder, path)
    results = _results(path)
    grid, errors = results.trials.grid, results.trials["error"]
    cases = results.trials["case"][errors > 0]
    kinds = [ErrorKind(error).word for error in errors[errors > 0]]
    return Soak(
        len(results.trials),
        _count(path),
        sum(int(np.count_nonzero((before >= Outcome.PASS) & (before != grid))) for before in seen),
        set(kinds),
        sum(kind != FAULTS[faults[case]][0] for kind, case in zip(kinds, cases, strict=True)),
        float(np.mean(chances)),
        flipwatch.report(path).arms[0].suite_interval,
        megabytes,
    )


def _sitting(folder, path):
    command = ["resume", path] if path.exists() else ["run", "suite.toml", "--out", path]
    quiet = subprocess.DEVNULL
    return subprocess.Popen(
        [*FLIPWATCH, *command], cwd=folder, env=environment(folder), stdout=quiet, stderr=quiet
    )


def _to_the_end(folder, path):
    megabytes = []
    with _sitting(folder, path) as runner:
        process = psutil.Process(runner.pid)
        while runner.poll() is None:
            megabytes.append(process.memory_info().rss / 2**20)
            time.sleep(0.1)
    return megabytes


def _results(path):
    with ExperimentFile(path) as experiment:
        return experiment.results


def _count(path):
    if not path.exists():
        return 0
    with closing(sqlite3.connect(path)) as database:
        return database.execute("SELECT count(*) FROM trials WHERE superseded = 0").fetchone()[0]


def main(trials=100_000, kills=20):
    with tempfile.TemporaryDirectory() as folder:
        found = soak(Path(folder), trials, kills)
    early, late = (found.megabytes[int(len(found.megabytes) * share)] for share in (0.2, 0.9))
    low, high = found.interval
    print(f"{found.trials:,} of {trials:,} trials in {found.rows:,} rows after {kills} kills")
    print(f"verdicts lost or changed: {found.changed}; errors of the wrong kind: {found.wrong_kinds}")
    print(f"kinds seen: {', '.join(sorted(found.kinds))}")
    print(f"true pass rate {found.true_rate:.2%}; interval for this suite {low:.2%} to {high:.2%}")
    print(f"memory in the last sitting: {early:.0f} MB early, {late:.0f} MB late ({late / early:.2f}×)")
    whole = found.trials == found.rows == trials and not found.changed and not found.wrong_kinds
    sys.exit(0 if whole and low <= found.true_rate <= high and late < 1.1 * early else 1)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
