"""How well `history` finds a change, and how fast, on simulated suites.

python -m benchmarks.history accuracy [REPEATS]
python -m benchmarks.history speed FOLDER [CASES]
"""

import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from flipwatch.core.history.build import build_history
from flipwatch.core.history.reading import arm_records
from tests.core.history.nights import DAY, write_night
from tests.core.summary.made import from_passes

SUITES = {"typical": (0.217, 0.076), "agentic": (0.642, 0.858)}


def fortnight(rng, kind, fall, spread):
    """45 cases × 5 runs for 14 nights. From the ninth, the pass rate is lower by `fall`.

    With `spread` every case loses the same share of its passes; else the fewest cases fail outright.
    """
    before = rng.beta(*SUITES[kind], 45)
    lost = np.clip(45 * fall - (before.cumsum() - before), 0, before)
    after = before * (1 - fall / before.mean()) if spread else before - lost
    passes = rng.random((14, 1, 45, 5)) < np.array([before] * 8 + [after] * 6)[:, None, :, None]
    return build_history("simulated", [arm_records(Path(), from_passes(night))[0] for night in passes], [])


def accuracy(kind, repeats):
    """The share of steady fortnights with any alarm, then of falls that are put on the right night alone."""
    rng = np.random.default_rng(0)
    alarms = np.mean([bool(fortnight(rng, kind, 0, True).changes) for _ in range(repeats)])
    found = [
        [
            [change.first for change in fortnight(rng, kind, 0.14, spread).suite_changes]
            for _ in range(repeats)
        ]
        for spread in (True, False)
    ]
    return alarms, *(np.mean([firsts == [8] for firsts in each]) for each in found)


def write_year(folder, cases):
    """365 files of 10,000 trials, which fall on day 200. For speed, they are copies of 12 with new dates."""
    rng = np.random.default_rng(0)
    chances = rng.beta(*SUITES["typical"], (cases, 1))
    (folder / "originals").mkdir(parents=True)
    originals = [
        write_night(
            folder / "originals", 0, rng.random((cases, 10_000 // cases)) < chances * share, name=str(number)
        )
        for number, share in enumerate([1] * 6 + [0.9] * 6)
    ]
    for day in range(365):
        copy = shutil.copy(originals[day % 6 + 6 * (day >= 200)], folder / f"{day:03}.flipwatch")
        with closing(sqlite3.connect(copy)) as file, file:
            design = "json_set(CAST(value AS TEXT), '$.name', 'year', '$.created', 1767236400 + ?)"
            file.execute(f"UPDATE meta SET value = {design} WHERE key = 'design'", [day * DAY])
    shutil.rmtree(folder / "originals")


def speed(folder, cases):
    if not folder.exists():
        write_year(folder, cases)
    for format in ("text", "json", "html"):
        started = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "flipwatch", "history", folder, "-f", format],
            capture_output=True,
            check=True,
        )
        print(f"{format}: {time.perf_counter() - started:.1f} s")


if __name__ == "__main__":
    if sys.argv[1] == "speed":
        speed(Path(sys.argv[2]), int(sys.argv[3]) if len(sys.argv) > 3 else 2000)
    else:
        for kind in SUITES:
            shares = accuracy(kind, int(sys.argv[2]) if len(sys.argv) > 2 else 1000)
            print(
                kind,
                "any alarm when steady {:.1%}; right night {:.1%} spread, {:.1%} in few cases".format(
                    *shares
                ),
            )
