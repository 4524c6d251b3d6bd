"""A real Dask scheduler and two worker processes, on loopback."""

import json
import socket
import subprocess
import sys

import pytest

import flipwatch
from tests.core.runner.test_money import looping
from tests.model_server import Say
from tests.projects import python_arm, wait_until

AGENT = """
    import json, os, time, urllib.request
    def answer(text, trial):
        with open("calls", "a") as calls:
            print(trial.case, trial.run, os.environ["WORKER"], file=calls)
        while os.environ["WORKER"] == "doomed" and not os.path.exists("spared"):
            time.sleep(0.05)
        with urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", b"{}") as reply:
            return json.load(reply)["choices"][0]["message"]["content"]
"""


@pytest.fixture
def cluster(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address, processes = f"tcp://127.0.0.1:{port}", {}
    quiet = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]

    def start(name, *arguments):
        command = ["env", f"WORKER={name}", sys.executable, "-m", *arguments, *quiet]
        with (tmp_path / f"{name}.log").open("w") as log:
            processes[name] = subprocess.Popen(command, stdout=log, stderr=log, cwd=tmp_path)

    start("scheduler", "distributed.cli.dask_scheduler", "--port", str(port))
    for name in ("steady", "doomed"):
        start(name, "distributed.cli.dask_worker", address, "--name", name, "--nthreads", "2", "--no-nanny")
    try:
        wait_until(
            lambda: all("Registered to" in (tmp_path / f"{n}.log").read_text() for n in ("steady", "doomed")),
            60,
        )
        yield address, processes
    finally:
        for process in processes.values():
            process.kill()
            process.wait()


def test_a_killed_workers_trials_are_errors_and_nothing_is_merged_or_rerun(project, server, cluster):
    address, processes = cluster
    calls = project.folder / "calls"
    server.answer = lambda request: Say(delay=0.02)
    project.write("agent.py", AGENT)
    project.suite(python_arm(more=f'upstream = "{server.url}"'), cases=4, repeat=10, concurrency=4)
    runner = project.start("run", "suite.toml", "--out", project.out, "--scheduler", address)
    wait_until(lambda: calls.exists() and calls.read_text().count("doomed") == 2)
    processes["doomed"].kill()
    assert runner.wait(60) == 0
    arm = flipwatch.report(project.out).arms[0]
    assert (arm.trials, arm.passed, arm.error_kinds) == (40, 38, {"crash": 2})
    assert {worker.name: worker.errors for worker in arm.workers} == {"steady": 0, "doomed": 2}
    made = [tuple(line.split()[:2]) for line in calls.read_text().splitlines()]
    assert len(made) == len(set(made)) == 40
    (replayed,) = json.loads(project.cli("control", project.out, "--json").stdout)["arms"]
    assert (replayed["control"]["replays"], replayed["control"]["failures"], len(server.seen)) == (40, 0, 38)


def test_a_cluster_keeps_the_cap_shares_calls_and_takes_a_stored_baseline(project, server, cluster):
    looping(project, server, 10**9, cases=4, concurrency=4, spending_cap=10)
    summary = project.run(scheduler=cluster[0])
    assert 10 <= len(server.seen) == summary.cost <= 13 and summary.trials == 0
    project.write("calls", "2")
    flipwatch.resume(project.out, spending_cap=0)
    earlier = project.out.rename(project.folder / "main.flipwatch")
    server.seen.clear()
    summary = project.run(scheduler=cluster[0], against=earlier, share=True, case=["c1", "c3"], repeat=2)
    assert [arm.passed for arm in summary.arms] == [2, 4] and len(server.seen) == summary.cost == 4
