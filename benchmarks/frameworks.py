"""A LangGraph agent that makes two calls a trial: time, CPU and memory, over all processes. Linux only.

    python -m benchmarks.frameworks PYTHON [--old CHECKOUT] [--wide]

PYTHON has langgraph, langchain and langchain-openai. CHECKOUT is another version of Flipwatch to run beside
this one. --wide adds 256 trials in flight, with replies that take 500 ms.
"""

import argparse
import json
import shutil
import tempfile
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from benchmarks.commands import FLIPWATCH, questions, timed, write_suite
from benchmarks.tool_server import serving

AGENT = Path(__file__).parent.parent / "tests/core/arms/quick_starts/with_langgraph.py"
_SECONDS_BETWEEN_SAMPLES = 0.25


@contextmanager
def peak_memory():
    """Yield a list of samples of new processes' memory, in MB. Shared pages count once."""
    samples, done, earlier = [0.0], threading.Event(), set(psutil.Process().children(recursive=True))

    def sample():
        while not done.wait(_SECONDS_BETWEEN_SAMPLES):
            total = 0
            for process in set(psutil.Process().children(recursive=True)) - earlier:
                with suppress(psutil.Error):
                    total += process.memory_full_info().pss
            samples.append(total / 1e6)

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield samples
    finally:
        done.set()
        thread.join()


def measure(name, python, trials, in_flight, latency, checkout=None):
    with tempfile.TemporaryDirectory() as path, serving(1, latency) as url:
        folder = Path(path)
        shutil.copy(AGENT, folder / "agent.py")
        arm = f'kind = "python"\nfunction = "agent:answer"\npython = "{python}"\nupstream = "{url}"\n'
        arm += 'env = { OPENAI_API_KEY = "unused", LANGSMITH_TRACING = "false" }\n'
        write_suite(folder, arm, questions(trials // 2), repeat=2, concurrency=in_flight)
        flipwatch = ["env", f"PYTHONPATH={checkout}/src", *FLIPWATCH] if checkout else FLIPWATCH
        with peak_memory() as samples:
            used = timed([*flipwatch, "run", "suite.toml", "--out", "out.flipwatch"], folder, (0, 1, 3))
        timed([*flipwatch, "report", "out.flipwatch", "--json"], folder, (0, 1, 3))
        (report,) = json.loads((folder / "log").read_text())["arms"]
    print(
        f"{name}, {trials} trials, {in_flight} in flight: {used.wall:.1f} s, {used.cpu:.1f} s of CPU, "
        f"{max(samples):,.0f} MB; {report['passed']} passed, errors {report['error_kinds']}"
    )
    return used.wall, used.cpu, max(samples)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python")
    parser.add_argument("--old")
    parser.add_argument("--wide", action="store_true")
    options = parser.parse_args()
    ours = measure("This version", options.python, 64, 32, 0)
    if options.old:
        old = measure("The other", options.python, 64, 32, 0, options.old)
        print(
            "Shares of the other's: time {:.3f}, CPU {:.3f}, memory {:.3f}".format(
                *map(lambda a, b: a / b, ours, old)
            )
        )
    if options.wide:
        measure("This version", options.python, 512, 256, 0.5)


if __name__ == "__main__":
    main()
