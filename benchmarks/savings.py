"""The CPU of partial runs, stored baselines, shared calls and regrading, against a plain run of the suite.

python -m benchmarks.savings [CASES...]
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.commands import FLIPWATCH, model_arm, questions, timed, write_suite
from benchmarks.server import serving

RUN = ["run", "suite.toml"]
COMMANDS = {
    "run": [*RUN, "--out", "main.flipwatch"],
    "run --against": [*RUN, "--against", "main.flipwatch"],
    "run --against --share": [*RUN, "--against", "main.flipwatch", "--share"],
    "run --against --case": [*RUN, "--against", "main.flipwatch", "--case", "c7"],
    "regrade": ["regrade", "main.flipwatch"],
    "report": ["report", "main.flipwatch"],
}


def main(sizes):
    with serving() as url:
        for cases in sizes:
            with tempfile.TemporaryDirectory() as name:
                write_suite(folder := Path(name), model_arm(url), questions(cases), repeat=1, concurrency=32)
                used = {
                    label: timed([*FLIPWATCH, *command], folder, (0, 1, 3))
                    for label, command in COMMANDS.items()
                }
            for label, each in used.items():
                share = each.cpu / used["run"].cpu
                print(
                    f"{cases:,} cases, {label}: {each.cpu:.1f} s ({share:.2f}× run), {each.megabytes:.0f} MB"
                )


if __name__ == "__main__":
    main(list(map(int, sys.argv[1:])) or [1000, 100_000])
