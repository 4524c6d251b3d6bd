"""Nothing carries from one trial to the next, and what goes wrong with a process is called by its name."""

import json
import os
import resource
import signal
import time

import psutil
import pytest

import flipwatch
from flipwatch.core.model.records import ErrorKind, Flag
from flipwatch.core.runtime import pool
from flipwatch.core.runtime.sources import read_sources
from tests.model_server import Say
from tests.projects import command_arm, python_arm, wait_until

ASKS = """
    import http.client, json, os
    from urllib.parse import urlsplit
    URL = urlsplit(os.environ["OPENAI_BASE_URL"])
    def ask(text, connection=None):
        connection = connection or http.client.HTTPConnection(URL.netloc)
        body = json.dumps({"model": "sim", "messages": [{"role": "user", "content": text}]})
        connection.request("POST", URL.path + "/chat/completions", body)
        return json.load(connection.getresponse())["choices"][0]["message"]["content"]
"""


def outputs(project, runs):
    return [project.trace(run=run).output for run in range(1, runs + 1)]


def notes(project):
    return " ".join(project.results().progress.notes)


@pytest.mark.parametrize("can_fork", [True, False])
def test_no_module_state_reaches_the_next_trial_of_an_arm_or_a_check(project, monkeypatch, can_fork):
    monkeypatch.setattr(pool, "_CAN_FORK", can_fork and pool._CAN_FORK)
    project.write(
        "agent.py",
        """
        import dataclasses, flipwatch
        with open("imports", "a") as file:
            file.write("x")
        seen = []
        def answer(text, trial):
            seen.append(text)
            assert type(trial) is flipwatch.TrialInfo and dataclasses.asdict(trial)["case"] == "c0"
            return str(len(seen))
        def check(output):
            seen.append(output)
            return seen == ["1"]
        """,
    )
    check = '[[checks]]\nkind = "python"\nfunction = "agent:check"\n'
    assert project.suite(python_arm(), check, repeat=3, concurrency=1).run().arms[0].passed == 3
    assert len((project.folder / "imports").read_text()) == (2 if pool._CAN_FORK else 8)
    assert not notes(project)


def test_kept_workers_share_state_and_say_so(project):
    project.write("agent.py", "seen = []\ndef answer(text):\n    seen.append(1)\n    return str(len(seen))")
    project.suite(python_arm(more="keep_workers = true"), repeat=3, concurrency=1).run()
    assert outputs(project, 3) == ["1", "2", "3"] and "share the module state" in notes(project)


@pytest.mark.skipif(not pool._CAN_FORK, reason="no fork")
def test_every_unseeded_generator_differs_between_forks(project):
    project.write(
        "agent.py",
        """
        import functools, random, numpy.random, ollama  # the last draws a number of its own
        own, modern, legacy = random.Random(), numpy.random.default_rng(), numpy.random.RandomState()
        @functools.lru_cache
        def answer(text):
            return [each.random() for each in (random, own, numpy.random, modern, legacy)]
        """,
    )
    project.suite(python_arm(), repeat=4, concurrency=1).run()
    assert len({number for output in outputs(project, 4) for number in json.loads(output)}) == 20
    assert not notes(project)


@pytest.mark.skipif(not pool._CAN_FORK, reason="no fork")
@pytest.mark.parametrize(
    ("on_import", "value", "distinct", "cause"),
    [
        ("random.seed(7)", "random.random()", 1, "random numbers"),
        ("own = random.Random(time.time_ns())", "own.random()", 3, "random numbers"),
        ("coin = random.random()", "coin", 3, "random numbers"),
        ("import numpy; coin = numpy.random.rand()", "coin", 3, "random numbers"),
        ("session = uuid.uuid4()", "session", 3, "random numbers"),
        ("import secrets; session = secrets.token_hex()", "session", 3, "random numbers"),
        ("database = f'{os.getpid()}.db'", "database", 3, "process's id"),
        ("home = tempfile.mkdtemp(dir='.')", "home", 3, "temporary folder"),
        ("run = os.environ['FLIPWATCH_RUN']", "run", 3, "reads FLIPWATCH_RUN"),
        ("pool = ThreadPoolExecutor(1); pool.submit(int)", "pool.submit(int).result()", 1, "starts a thread"),
        ("_thread.start_new_thread(time.sleep, (60,))", "1", 1, "starts a thread"),
        ("source = open(__file__, 'rb', 0)", "source.read(3)", 1, "agent.py"),
        ("pair = socket.socketpair()", "1", 1, "a socket"),
    ],
)
def test_an_import_that_forks_cannot_share_is_repeated_for_each_trial(
    project, on_import, value, distinct, cause
):
    imports = "import _thread, os, random, socket, tempfile, time, uuid\nfrom concurrent.futures import *"
    project.write("agent.py", f"{imports}\n{on_import}\ndef answer(text): return f'yes {{{value}}}'")
    assert project.suite(python_arm(), repeat=3, timeout=20).run().arms[0].passed == 3
    assert len(set(outputs(project, 3))) == distinct and cause in notes(project)


@pytest.mark.skipif(not pool._CAN_FORK, reason="no fork")
def test_later_runs_get_other_hash_seeds(project, monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    monkeypatch.setattr(pool, "_SECONDS_BETWEEN_IMPORTS", 0)
    monkeypatch.setattr(pool, "_LIFETIMES_PER_IMPORT", 0)
    project.write("agent.py", "def answer(text): return f'yes {hash(\"a\")}'")
    assert project.suite(python_arm(), cases=3, repeat=3, concurrency=2).run().arms[0].passed == 9
    assert len(set(outputs(project, 3))) > 1


@pytest.mark.parametrize(
    "call",
    [
        "ask(text)",
        "ask(text, own_socket())",
        "subprocess.check_output([sys.executable, __file__, text], text=True).strip()",
    ],
    ids=["python's socket", "a socket of its own", "another program"],
)
def test_an_address_read_on_import_leads_each_call_to_its_own_trial(project, server, call):
    project.write(
        "agent.py",
        ASKS
        + f"""
    import _socket, socket, subprocess, sys
    def own_socket():
        connection = http.client.HTTPConnection(URL.netloc)
        connection.sock = socket.socket()
        _socket.socket.connect(connection.sock, (URL.hostname, URL.port))
        return connection
    def answer(text):
        return {call}
    if __name__ == '__main__':
        print(ask(sys.argv[1]))
    """,
    )
    server.answer = lambda request: Say("yes " + request.body["messages"][0]["content"], delay=0.1)
    project.suite(python_arm(more=f'upstream = "{server.url}"'), cases=4).run()
    for case in range(4):
        assert [step.text for step in project.trace(case).steps] == [
            f"question {case}",
            f"yes question {case}",
        ]
    control = flipwatch.control(project.out).arms[0].control
    assert (control.replays, control.failures, len(server.seen)) == (4, 0, 4)


def test_further_variables_can_get_the_recorders_address(project, server):
    project.write(
        "agent.py", ASKS.replace('["OPENAI_BASE_URL"]', '["MODEL_URL"] + "/v1"') + "    answer = ask"
    )
    arm = python_arm(more=f'upstream = "{server.url}"\nbase_url_env = ["MODEL_URL"]')
    assert project.suite(arm).run().arms[0].passed == 1 and not project.trial().flags & Flag.UNRECORDED
    with pytest.raises(flipwatch.InputError, match="base_url_env: needs an `upstream`"):
        flipwatch.run(project.suite(python_arm(more='base_url_env = ["MODEL_URL"]')).path)


def test_arms_hold_no_more_processes_than_trials_in_flight(project):
    project.write(
        "agent.py",
        f"""
        import psutil, time
        def answer(text):
            time.sleep(0.05)
            return str(len(psutil.Process({os.getpid()}).children(recursive=True)))
        """,
    )
    before = len(psutil.Process().children(recursive=True))
    arms = "".join(python_arm(name=name, more=f'env = {{ A = "{name}" }}') for name in "abc")
    project.suite(arms, repeat=8, concurrency=4).run()
    most = max(int(project.trace(run=run, arm=arm).output) for arm in range(3) for run in range(1, 9))
    assert most - before <= 4 + 3 + 1  # the trials, one process to fork for each arm, and the reaper


@pytest.mark.skipif(not pool._CAN_FORK, reason="no fork")
def test_a_run_goes_on_when_the_process_that_forks_is_killed(project):
    project.write(
        "agent.py",
        """
        import os, time
        def answer(text, trial):
            if trial.run == 2:
                os.kill(os.getppid(), 9)
                time.sleep(60)
            return "yes"
        """,
    )
    arm = project.suite(python_arm(), repeat=4, concurrency=1).run().arms[0]
    assert (arm.passed, arm.error_kinds) == (3, {"crash": 1})


@pytest.mark.parametrize(
    ("ending", "kind", "words"),
    [
        ("os.kill(os.getpid(), 9)", ErrorKind.CRASH, "was killed"),
        ("raise KeyError('total')", ErrorKind.CRASH, "KeyError"),
        ("raise TimeoutError", ErrorKind.TIMEOUT, "stopped waiting"),
    ],
)
def test_a_crash_during_an_open_call_is_a_crash(project, server, ending, kind, words):
    project.write(
        "agent.py",
        ASKS
        + f"""
    import threading, time
    def answer(text):
        threading.Thread(target=ask, args=[text], daemon=True).start()
        while not os.path.exists("asked"):
            time.sleep(0.01)
        {ending}
    """,
    )
    server.answer = lambda request: project.write("asked", "") or Say(delay=5)
    project.suite(python_arm(more=f'upstream = "{server.url}"')).run()
    assert project.trial().error == kind and words in project.trace().error


def test_time_in_which_the_machine_slept_is_no_timeout(project):
    project.write(
        "agent.py",
        """
        import os, time
        def answer(text, trial):
            open(trial.case, "w").close()
            while not os.path.exists("awake"):
                time.sleep(0.01)
            return "yes"
        """,
    )
    runner = project.suite(python_arm(), cases=2, timeout=2).start("run", "suite.toml", "--out", project.out)
    wait_until(lambda: all((project.folder / case).exists() for case in ("c0", "c1")))
    runner.send_signal(signal.SIGSTOP)
    time.sleep(2.2)
    runner.send_signal(signal.SIGCONT)
    time.sleep(0.1)
    project.write("awake", "")
    runner.wait(30)
    assert flipwatch.report(project.out).arms[0].passed == 2 and project.trial().wait > 2


def test_a_low_limit_on_open_files_holds_trials_back_and_says_so(project, server):
    project.write("agent.py", ASKS + "    answer = ask")
    server.answer = lambda request: Say(delay=0.1)
    project.suite(python_arm(more=f'upstream = "{server.url}"'), cases=100, concurrency=100)
    limit = lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))  # noqa: E731
    done = project.cli("run", "suite.toml", "--out", project.out, preexec_fn=limit)
    assert "Traceback" not in done.stderr and flipwatch.report(project.out).arms[0].passed == 100
    assert "ulimit -n" in notes(project)


EDITS_ITS_HELPER = """
    import os, pathlib
    def answer(text):
        import helper
        if os.environ["FLIPWATCH_RUN"] == "2":
            pathlib.Path("helper.py").write_text("WORD = 'the other version'")
        return helper.WORD
    if __name__ == "__main__":
        print(answer(""))
"""


@pytest.mark.parametrize("arm", [python_arm(), command_arm()], ids=["python", "command"])
def test_code_that_changes_mid_run_stops_the_run_until_it_is_put_back(project, arm):
    project.write("agent.py", EDITS_ITS_HELPER)
    project.write("helper.py", "WORD = 'yes'")
    summary = project.suite(arm, repeat=10, concurrency=1).run()
    assert summary.arms[0].passed == 1 and summary.arms[0].errors == summary.trials - 1 < 9
    assert "Put helper.py back" in summary.reason
    with pytest.raises(flipwatch.FlipwatchError, match=r"helper\.py changed"):
        flipwatch.resume(project.out)


@pytest.mark.skipif(not pool._CAN_FORK, reason="no fork")
@pytest.mark.parametrize(
    ("load", "file"),
    [("__import__('hel' + 'per').WORD", "helper.py"), ("Path('settings').read_text()", "settings")],
)
def test_an_edit_does_not_reach_forks_of_code_that_is_already_imported(project, monkeypatch, load, file):
    monkeypatch.setattr(pool, "_SECONDS_BETWEEN_IMPORTS", 0)
    monkeypatch.setattr(pool, "_LIFETIMES_PER_IMPORT", 0)
    project.write(
        "agent.py",
        f"""
        from pathlib import Path
        WORD = {load}
        def answer(text):
            Path("{file}").write_text("WORD = 'the other version'")
            return WORD
        """,
    )
    project.write(file, "WORD = 'yes'")
    assert project.suite(python_arm(), repeat=4, concurrency=1).run().arms[0].passed == 4


def test_the_sources_of_a_command_are_what_it_imports_and_runs(tmp_path):
    files = {
        "run.sh": '. "$(dirname "$0")/lib.sh"; python app/main.py > solution.py; node ui/index.js',
        "lib.sh": "",
        "solution.py": "",
        "unused.py": "",
        "app/main.py": "import os, sibling\nfrom tools import search\n'prompts/system.txt', 'log.txt'",
        "app/sibling.py": "def broken(:",
        "tools/__init__.py": "",
        "tools/search.py": "from .deep import a",
        "tools/deep.py": "from . import search",
        "prompts/system.txt": "",
        "log.txt": "",
        "ui/index.js": "const a = require('./a'); import b from '../b.mjs'",
        "ui/a.js": "",
        "b.mjs": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    expected = files.keys() - {"run.sh", "solution.py", "unused.py", "log.txt"} | {"./run.sh"}
    assert read_sources(tmp_path, ["sh", "./run.sh", "x" * 5000, "\0"]).keys() == expected
