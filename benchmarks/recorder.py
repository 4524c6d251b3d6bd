"""The recorder: a long request, many long conversations at once, ten times the turns, and one-call arms.

python -m benchmarks.recorder [OTHER_SRC]

OTHER_SRC is the `src` folder of another checkout, which is measured side by side.
"""

import asyncio
import hashlib
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import msgspec

from benchmarks.commands import environment, model_arm, questions, write_suite
from benchmarks.server import serving
from flipwatch.core.harness.accounting import trial_result
from flipwatch.core.harness.executor import TrialRequest
from flipwatch.core.harness.trial import Harness
from flipwatch.core.model.records import Outcome, Trial
from flipwatch.core.model.trace import Trace
from flipwatch.core.providers.wire import read_request
from flipwatch.core.runtime.sent_request import sent_request
from flipwatch.core.runtime.trial_call import TrialCall
from flipwatch.core.suite.load import load_suite

# Its input is "KILOBYTES TURNS SHAPE". It starts with that much history, and adds 1 KB at each turn.
AGENT = r"""
import datetime, http.client, json, os, random
from urllib.parse import urlsplit
random.seed(0)
WORDS = ["".join(random.choices("etaoinshrdlu", k=random.randint(2, 9))) for _ in range(5000)]
TEXT = " ".join(random.choices(WORDS, k=200_000))
def answer(text):
    kilobytes, turns, shape = text.split()
    url = urlsplit(os.environ["OPENAI_BASE_URL"])
    connection = http.client.HTTPConnection(url.netloc)
    said = [TEXT[n * 2500 : (n + 1) * 2500] for n in range(int(kilobytes) * 2 // 5)]
    for turn in range(int(turns)):
        said.append(TEXT[-(turn + 1) * 1000 :][:1000])
        texts = ["\n".join(said)] if shape == "one-message" else said
        system = f"It is {datetime.datetime.now() if shape == 'timestamp' else 'today'}. pass=1"
        messages = [{"role": "system", "content": system}]
        messages += [{"role": "user", "content": each} for each in texts]
        body = json.dumps({"messages": messages}).encode()
        connection.request("POST", url.path + "/chat/completions", body)
        reply = json.load(connection.getresponse())
    return reply["choices"][0]["message"]["content"]
"""
# Reports on Flipwatch's own process, and leaves out start-up, the agents and the server.
RUNNER = """
import resource, sys, time, flipwatch, flipwatch.core.runner.runner
started, cpu = time.perf_counter(), time.process_time()
if sys.argv[1] == "run":
    graded = sum(arm.passed for arm in flipwatch.run("suite.toml", out="out.flipwatch").arms)
else:
    graded = flipwatch.control("out.flipwatch").arms[0].control.replays
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
print(time.perf_counter() - started, time.process_time() - cpu, megabytes, graded)
"""
REPLY = json.dumps({"choices": [{"message": {"content": "yes"}, "finish_reason": "stop"}]}).encode()


class Measured(NamedTuple):
    """One run of a suite."""

    wall: float
    cpu: float
    megabytes: float
    graded: float


def measure(folder, source, action="run"):
    if action == "run":
        (folder / "out.flipwatch").unlink(missing_ok=True)
    variables = environment(folder) | ({"PYTHONPATH": source} if source else {})
    printed = subprocess.check_output([sys.executable, "-c", RUNNER, action], cwd=folder, env=variables)
    return Measured(*map(float, printed.split()))


def agent_arm(url, recorded=True):
    reach = f'upstream = "{url}"' if recorded else f'env = {{ OPENAI_BASE_URL = "{url}" }}'
    return f'kind = "python"\nfunction = "agent:answer"\n{reach}\n'


def long_requests(shape, calls):
    luck = random.Random(0)
    words = ["".join(luck.choices("etaoinshrdlu", k=luck.randint(2, 9))) for _ in range(5000)]
    said = [" ".join(luck.choices(words, k=385)) for _ in range(200 + calls)]
    for turn in range(calls):
        texts = ["\n".join(said[: 200 + turn])] if shape == "one-message" else said[: 200 + turn]
        system = f"It is 10:{turn:02}." if shape == "timestamp" else "Be brief."
        messages = [
            {"role": "system", "content": system},
            *({"role": "user", "content": text} for text in texts),
        ]
        yield json.dumps({"model": "simulated", "messages": messages}).encode()


async def record(harness, bodies):
    """Do all that a trial does with these requests, short of sending them and writing the file."""
    context = harness.context(TrialRequest(0, 0, 1))
    for body in bodies:
        parsed = read_request("POST", "/v1/chat/completions", body)
        call = TrialCall(context, sent_request(parsed, body, "", {}, harness.services.secrets), "simulated:")
        call.receive(REPLY, "application/json")
        call.close()
    trial_result(context, context.call_log, Trial(0, 0, 1, Outcome.PASS), Trace(steps=context.call_log.steps))


async def hash_and_parse(_harness, bodies):
    for body in bodies:
        hashlib.blake2b(body).digest()
        msgspec.json.decode(body)


async def one_request(folder, url):
    write_suite(folder, model_arm(url), ["unused"])
    harness = Harness(load_suite(folder / "suite.toml"))

    async def milliseconds(work, bodies):
        times = []
        for _ in range(7):
            started = time.process_time()
            await work(harness, bodies)
            times.append(time.process_time() - started)
        return min(times) * 1000 / len(bodies)

    for shape, calls in [("messages", 16), ("timestamp", 16), ("one-message", 16), ("messages", 1)]:
        bodies = list(long_requests(shape, calls))
        own, plain = await milliseconds(record, bodies), await milliseconds(hash_and_parse, bodies)
        print(f"500 KB, {shape}, {calls} a trial: {own:.2f} ms, {own / plain:.1f}× a hash and parse")
    await harness.aclose()


def through_sockets(folder, url, sources):
    for name, source in sources.items():
        cpu = []
        for kilobytes in (0, 500):
            write_suite(folder, agent_arm(url), [f"{kilobytes} 16 messages"], repeat=6, concurrency=1)
            cpu.append(min(measure(folder, source).cpu for _ in range(2)))
        print(
            f"{name}: 500 KB adds {(cpu[1] - cpu[0]) / 96 * 1000:.1f} ms to a call, sockets and file included"
        )


def many_agents(folder, _url, sources):
    with serving(0.5) as url:
        for name, source in sources.items():
            runs = []
            for recorded in (False, True):
                write_suite(
                    folder,
                    agent_arm(url, recorded),
                    ["500 16 messages"],
                    repeat=48,
                    concurrency=48,
                    timeout=15,
                )
                runs.append(measure(folder, source))
            plain, own = runs
            print(
                f"{name}: 48 agents take {own.wall:.1f} s, {own.wall / plain.wall:.2f}× their unrecorded "
                f"{plain.wall:.1f} s; {own.graded:.0f} graded"
            )


def more_turns(folder, url, sources):
    for name, source in sources.items():
        for shape in ("messages", "timestamp", "one-message"):
            live, replayed = [], []
            for turns in (1, 50, 500):
                write_suite(folder, agent_arm(url), [f"0 {turns} {shape}"], repeat=1, timeout=120)
                live.append(measure(folder, source))
                replayed += [] if source else [measure(folder, source, "control")]
            for what, (least, *runs) in [("live", live), *([("control", replayed)] if replayed else [])]:
                cpu = " to ".join(f"{run.cpu - least.cpu:.2f}" for run in runs)
                memory = " to ".join(f"{run.megabytes - least.megabytes:.0f}" for run in runs)
                print(f"{name}, {shape}, {what}, 50 to 500 turns (98× the bytes): {cpu} s, {memory} MB")


def one_call_arms(folder, url, sources):
    cpu = {(name, runs): [] for name in sources for runs in (1, 11)}
    for _ in range(3):
        for name, runs in cpu:
            write_suite(folder, model_arm(url), questions(500), repeat=runs, concurrency=32)
            cpu[name, runs].append(measure(folder, sources[name]).cpu)
    for name in sources:
        print(f"{name}: a one-call trial takes {(min(cpu[name, 11]) - min(cpu[name, 1])) / 5:.3f} ms of CPU")


def main():
    sources = {"this checkout": ""} | {source: os.path.abspath(source) for source in sys.argv[1:]}
    with tempfile.TemporaryDirectory() as scratch, serving() as url:
        folder = Path(scratch)
        (folder / "agent.py").write_text(AGENT)
        for benchmark in (through_sockets, many_agents, more_turns, one_call_arms):
            benchmark(folder, url, sources)
        asyncio.run(one_request(folder, url))  # last, as a child process inherits this one's peak memory


if __name__ == "__main__":
    main()
