"""Commands that read a large, simulated experiment: reports, comparison, planning and selection.

python -m benchmarks.analysis
"""

import multiprocessing
import random
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.commands import FLIPWATCH, best_of, timed
from flipwatch.core.model.records import Outcome, Trial
from flipwatch.core.model.results import ArmInfo, CaseInfo, Design, Progress
from flipwatch.core.model.rule import Scoring
from flipwatch.core.model.trace import Trace
from flipwatch.core.store.writer import Writer

RUNS = 100
COMMANDS = {False: ["report", "plan"], True: ["report", "select"]}


def write(path, cases, scored):
    luck, trace = random.Random(0), Trace(output="simulated")
    chances = [luck.betavariate(0.217, 0.076) for _ in range(cases)]
    infos = [CaseInfo(f"case-{case}", f"family-{case % 10}") for case in range(cases)]
    scoring = Scoring("score") if scored else None
    writer = Writer.create(
        path, Design("benchmark", [ArmInfo("a"), ArmInfo("b")], infos, RUNS, scoring=scoring)
    )
    for run in range(1, RUNS + 1):
        for case, chance in enumerate(chances):
            for arm in (0, 1):
                if scored:
                    trial = Trial(arm, case, run, Outcome.SCORED, score=luck.gauss(chance, 0.1))
                else:
                    trial = Trial(arm, case, run, Outcome.PASS if luck.random() < chance else Outcome.SEV3)
                writer.add(trial, trace)
    writer.set_progress(Progress("complete", runs=RUNS))
    writer.close()


def measure(folder, cases, scored):
    path = folder / f"{cases}-{scored}.flipwatch"
    # Written by another process, as a child's peak memory is never reported below its parent's.
    (writing := multiprocessing.Process(target=write, args=(path, cases, scored))).start()
    writing.join()
    return [best_of(3, partial(timed, [*FLIPWATCH, command, path], folder)) for command in COMMANDS[scored]]


def main():
    with tempfile.TemporaryDirectory() as name:
        for scored, commands in COMMANDS.items():
            small, large = (measure(Path(name), cases, scored) for cases in (500, 5000))
            for command, tenth, whole in zip(commands, small, large, strict=True):
                what = f"{command}, two arms, 1,000,000 {'scores' if scored else 'verdicts'}"
                growth = f"{whole.wall / tenth.wall:.1f}× the time of a tenth"
                print(f"{what}: {whole.wall:.2f} s, {whole.megabytes:.0f} MB; {growth}")


if __name__ == "__main__":
    main()
