"""The runner: start-up, throughput, scaling, each arm kind, the recorder and the control.

python -m benchmarks.runner
"""

import asyncio
import fcntl
import os
import pty
import select
import statistics
import struct
import subprocess
import sys
import tempfile
import termios
import time
from pathlib import Path

import flipwatch
from benchmarks.commands import (
    FLIPWATCH,
    best_of,
    environment,
    model_arm,
    questions,
    run_suite,
    timed,
    write_suite,
)
from benchmarks.server import serving
from flipwatch.core.store.experiment import ExperimentFile
from flipwatch.core.store.lock import has_runner

AGENT = """
import http.client, json, os
from urllib.parse import urlsplit
url = urlsplit(os.environ["OPENAI_BASE_URL"])
connection = http.client.HTTPConnection(url.netloc)
def answer(text):
    body = json.dumps({"messages": [{"role": "user", "content": text}]}).encode()
    connection.request("POST", url.path + "/chat/completions", body)
    return json.load(connection.getresponse())["choices"][0]["message"]["content"]
"""
PYTHON = 'kind = "python"\nfunction = "agent:answer"\n'


def start_up(folder, url):
    python = best_of(5, lambda: timed([sys.executable, "-c", ""], folder)).wall
    for name, measure in {
        "--help": lambda: timed([*FLIPWATCH, "--help"], folder),
        "one trial": lambda: run_suite(folder, model_arm(url), 1, repeat=1),
    }.items():
        wall = best_of(5, measure).wall
        print(f"{name}: {wall:.2f} s ({wall / python:.0f}× an empty Python)")


def scaling(folder, url):
    small, large = (
        run_suite(folder, model_arm(url), 1000, repeat=runs, concurrency=32) for runs in (10, 100)
    )
    ratio = large.wall / small.wall
    print(f"100,000 trials: {large.wall:.1f} s, {ratio:.1f}× the time of 10,000; {large.megabytes:.0f} MB")


def arm_kinds(folder, url):
    (folder / "agent.py").write_text(AGENT)
    arms = {
        "openai": model_arm(url),
        "anthropic": model_arm(url, "anthropic"),
        "http": f'kind = "http"\nurl = "{url}/chat/completions"\noutput = "choices[0].message.content"\n',
        "command (echo)": 'kind = "command"\ncommand = ["echo", "yes"]\n',
        "python, kept workers": f'{PYTHON}keep_workers = true\nenv = {{ OPENAI_BASE_URL = "{url}" }}\n',
        "python, in a workspace": f'{PYTHON}workspace = true\nenv = {{ OPENAI_BASE_URL = "{url}" }}\n',
        "python": f'{PYTHON}env = {{ OPENAI_BASE_URL = "{url}" }}\n',
        "python, recorded": f'{PYTHON}upstream = "{url}"\n',
    }
    base = None
    for name, arm in arms.items():
        used = run_suite(folder, arm, 500, repeat=10)
        base = base or used
        print(f"{name}: {used.cpu / 5:.2f} ms CPU a trial ({used.cpu / base.cpu:.1f}× openai)")
    control = timed([*FLIPWATCH, "control", "out.flipwatch"], folder)
    print(f"its control: {control.cpu / 5:.2f} ms CPU a trial ({control.cpu / used.cpu:.1f}× live)")
    direct, recorded = (_median_seconds(folder, arms[name]) for name in ("python", "python, recorded"))
    added = 1000 * (recorded - direct)
    print(f"the recorder adds {added:.2f} ms to a call ({recorded / direct:.1f}× a direct one)")


def library(folder, url):
    command = run_suite(folder, model_arm(url), 500, repeat=10)
    started = time.process_time()
    flipwatch.run(folder / "suite.toml", out=folder / "library.flipwatch")
    cpu = time.process_time() - started
    print(f"flipwatch.run: {cpu / 5:.2f} ms CPU a trial ({cpu / command.cpu:.1f}× the command)")


def commit_delay(folder, url):
    async def heard():
        events = flipwatch.stream(folder / "suite.toml", out=folder / "delay.flipwatch")
        return [time.time() async for event in events if isinstance(event, flipwatch.TrialFinished)]

    write_suite(folder, model_arm(url), questions(500), repeat=10)
    committed = asyncio.run(heard())
    with ExperimentFile(folder / "delay.flipwatch") as experiment:
        delays = sorted(1000 * (committed - experiment.results.trials["finished"]))
    middle, worst = statistics.median(delays), delays[len(delays) * 99 // 100]
    print(f"from finished to committed: {middle:.0f} ms median, {worst:.0f} ms p99 ({worst / 50:.1f}× 50 ms)")


def _median_seconds(folder, arm):
    run_suite(folder, arm, 500, repeat=2, concurrency=1)
    with ExperimentFile(folder / "out.flipwatch") as experiment:
        return statistics.median(experiment.results.trials["seconds"])


def throughput(folder):
    with serving(latency=0.5) as url:
        plain = run_suite(folder, model_arm(url), 1000, repeat=10, concurrency=256).wall
        ideal = 10_000 / 256 * 0.5
        print(f"500 ms, 256 in flight, 10,000 trials: {plain:.1f} s, {plain / ideal:.2f}× the ideal")
        write_suite(folder, model_arm(url), questions(1000), repeat=10, concurrency=256)
        painted, watched = _under_the_screen(folder)
        print(f"with the screen: {watched:.1f} s, {watched / plain:.2f}× that; first paint {painted:.2f} s")


def _under_the_screen(folder):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 42, 140, 0, 0))
    command, started, painted = (
        [*FLIPWATCH, "run", "suite.toml", "--out", "out.flipwatch"],
        time.perf_counter(),
        None,
    )
    with subprocess.Popen(
        command, cwd=folder, env=environment(folder), stdin=theirs, stdout=theirs, stderr=theirs
    ) as screen:
        while not painted or has_runner(folder / "out.flipwatch"):
            if select.select([ours], [], [], 0.02)[0] and b"Cases" in os.read(ours, 1 << 16):
                painted = painted or time.perf_counter() - started
        finished = time.perf_counter() - started
        screen.kill()
    return painted, finished


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ |= environment(folder)
        with serving() as url:
            for part in (start_up, arm_kinds, library, commit_delay, scaling):
                part(folder, url)
        throughput(folder)


if __name__ == "__main__":
    main()
