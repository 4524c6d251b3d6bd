"""The screen under load, measured from outside: `flipwatch watch` on a terminal, a writer in another process.

    python -m benchmarks.screen [--cases 10000] [--runs 100] [--rate 2000]

A key's time runs from writing it to the terminal until the text that it changes comes back.
"""

import argparse
import fcntl
import multiprocessing
import os
import pty
import select
import struct
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from multiprocessing.synchronize import Event
from pathlib import Path
from statistics import median, quantiles

import numpy as np
import psutil

from flipwatch.core.model.records import Outcome, Trial
from flipwatch.core.model.results import ArmInfo, CaseInfo, Design, Progress
from flipwatch.core.model.trace import Trace
from flipwatch.core.store.writer import Writer
from flipwatch.tui.widgets.grid.options import FILTERS, SORTS

COLUMNS, LINES = 140, 42
LIVE_SECONDS = 50  # of trials held back, to arrive while the screen is open
WATCH = [str(Path(sys.executable).with_name("flipwatch")), "watch"]
DOWN = b"\x1b[B"


def simulated_trials(cases: int, runs: int) -> Iterator[Trial]:
    random = np.random.default_rng(0)
    chances = random.beta(0.217, 0.076, cases)
    for run in range(1, runs + 1):
        passes = (random.random(cases) < chances).tolist()
        for case in random.permutation(cases).tolist():
            outcome = Outcome.PASS if passes[case] else Outcome.SEV3
            yield Trial(0, case, run, outcome, finished=time.time(), seconds=1.0, digest=run)


def write(path: Path, cases: int, runs: int, rate: int, ready: Event, finish: Event) -> None:
    """Most of the trials at once, then `rate` a second until told to finish."""
    infos = [CaseInfo(f"case-{case:06}") for case in range(cases)]
    writer = Writer.create(path, Design("benchmark", [ArmInfo("arm")], infos, runs, simulated=True))
    trials, trace = simulated_trials(cases, runs), Trace(output="simulated")
    for trial in islice(trials, max(0, cases * runs - rate * LIVE_SECONDS)):
        writer.add(trial, trace)
    writer.then(ready.set)
    ready.wait()
    started = time.monotonic()
    for count, trial in enumerate(trials):
        writer.add(trial, trace)
        if count % 20 == 0 and not finish.is_set():
            writer.set_progress(Progress("running", "live", runs))
            time.sleep(max(0, started + count / rate - time.monotonic()))
    writer.set_progress(Progress("complete", None, runs))
    writer.close()


class Terminal:
    def __init__(self, descriptor: int, process: psutil.Process, started: float) -> None:
        self.descriptor, self.process, self.started = descriptor, process, started
        self.output = b""

    def read(self, seconds: float) -> None:
        if select.select([self.descriptor], [], [], max(0, seconds))[0]:
            self.output += os.read(self.descriptor, 1 << 16)

    def wait_for(self, words: str) -> float:
        """Seconds since the start, or since the last key."""
        while words.encode() not in self.output:
            if time.monotonic() - self.started > 60:
                raise TimeoutError(f"{words!r} never appeared")
            self.read(1)
        return time.monotonic() - self.started

    def rest(self, seconds: float) -> float:
        """The share of a core that the screen uses meanwhile."""
        before, end = sum(self.process.cpu_times()[:2]), time.monotonic() + seconds
        while time.monotonic() < end:
            self.read(end - time.monotonic())
        return (sum(self.process.cpu_times()[:2]) - before) / seconds

    def press(self, key: bytes, words: str) -> float:
        self.rest(0.07)
        self.output, self.started = b"", time.monotonic()
        os.write(self.descriptor, key)
        return self.wait_for(words)


@contextmanager
def watching(path: Path) -> Iterator[Terminal]:
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", LINES, COLUMNS, 0, 0))
    size = {"COLUMNS": str(COLUMNS), "LINES": str(LINES)}
    environment = os.environ | size | {"TERM": "xterm-256color", "XDG_CONFIG_HOME": str(path.parent)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed copy has its bytecode
    environment["PYTHONPYCACHEPREFIX"] = str(path.parent / "bytecode")
    command = [*WATCH, str(path)]
    started = time.monotonic()
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment) as screen:
        try:
            yield Terminal(ours, psutil.Process(screen.pid), started)
        finally:
            screen.kill()
            os.close(ours)
            os.close(theirs)


def report_keys(name: str, seconds: list[float]) -> None:
    print(
        f"  {name}: median {1000 * median(seconds):.0f} ms, p95 {1000 * quantiles(seconds, n=20)[-1]:.0f} ms"
    )


def report_opening(terminal: Terminal) -> None:
    grid, figures = terminal.wait_for("case-000000"), terminal.wait_for("similar cases")
    print(f"  from launch: grid {grid:.2f} s, figures {figures:.2f} s")


def report_keys_under_load(terminal: Terminal, cases: int) -> None:
    report_keys(
        "cursor key", [terminal.press(DOWN, f"case-{row:06} run") for row in range(1, min(cases, 150))]
    )
    for key, names, lead in ((b"s", list(SORTS), "by"), (b"f", list(FILTERS), "only")):
        titles = cycle([f"{lead} {name}" for name in names[1:]] + ["Cases × runs"])
        report_keys(
            "sort" if key == b"s" else "filter", [terminal.press(key, next(titles)) for _ in 4 * names]
        )


def measure(folder: Path, cases: int, runs: int, rate: int) -> None:
    path = folder / f"{cases}x{runs}.flipwatch"
    ready, finish = multiprocessing.Event(), multiprocessing.Event()
    writer = multiprocessing.Process(target=write, args=(path, cases, runs, rate, ready, finish))
    writer.start()
    try:
        while not ready.wait(1):
            if not writer.is_alive():
                raise SystemExit("the writer failed")
        if rate:
            print(f"{cases:,} cases × {runs:,} runs, {rate:,} verdicts a second arriving")
            with watching(path) as terminal:
                report_opening(terminal)
                report_keys_under_load(terminal, cases)
                print(f"  following: {terminal.rest(10):.0%} of a core")
                print(f"  memory: {terminal.process.memory_info().rss / 1e6:.0f} MB")
    finally:
        finish.set()
        writer.join()
    print(f"{cases:,} cases × {runs:,} runs, finished")
    with watching(path) as terminal:
        terminal.wait_for("similar cases")  # the first launch compiles, and is not counted
    with watching(path) as terminal:
        report_opening(terminal)
        terminal.rest(1)
        print(f"  idle: {terminal.rest(5):.1%} of a core")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--rate", type=int, default=2000, help="verdicts a second")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder), 50, 5, 0)
        measure(Path(folder), options.cases, options.runs, options.rate)


if __name__ == "__main__":
    main()
