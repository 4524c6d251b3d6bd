"""Arms that run the user's code."""

import signal
import time

import pytest

import flipwatch
from flipwatch.core.model.records import ErrorKind, Flag, Outcome
from tests.projects import SAYS_YES, command_arm, is_alive, python_arm, wait_until

KEEP = "keep_workers = true"
LEAVES_CHILDREN = """
    import os, subprocess, sys, time
    def answer(text):
        for own_session in (False, True):
            child = subprocess.Popen(["sleep", "60"], start_new_session=own_session)
            with open("pids", "a") as pids:
                print(os.getpid(), child.pid, file=pids)
        if text == "question 0":
            time.sleep(60)
        return "yes"
    if __name__ == "__main__":
        print(answer(sys.stdin.read()))
"""


def pids(project):
    file = project.folder / "pids"
    return [int(pid) for pid in file.read_text().split()] if file.exists() else []


def test_a_command_gets_its_input_and_its_place(project):
    project.write(
        "agent.py",
        """
        import os, sys
        print("a log line", file=sys.stderr)
        print(sys.stdin.read(), *(os.environ["FLIPWATCH_" + name] for name in ("ARM", "CASE", "RUN")))
        """,
    )
    project.suite(command_arm(), cases=[{"id": "k", "input": "yes $(rm -r) é"}], repeat=2).run()
    trace = project.trace(run=2)
    assert (trace.output, trace.log) == ("yes $(rm -r) é a k 2", "a log line\n")


@pytest.mark.parametrize("prefix", ["", "async "])
def test_a_function_may_be_async_print_and_ask_for_its_trial(project, prefix):
    project.write(
        "agent.py",
        f"""
        {prefix}def answer(given, trial):
            print("noise")
            facts = given["n"], trial.arm, trial.case, trial.run, trial.variables["tone"]
            return " ".join(["yes", *map(str, facts)])
        """,
    )
    project.suite(python_arm(), cases=[{"id": "k", "input": {"n": 1}, "tone": "dry"}]).run()
    assert (project.trace().output, project.trace().log) == ("yes 1 a k 1 dry", "noise\n")


def test_the_users_modules_may_have_any_name(project):
    for name in ("core", "pool", "child"):
        project.write(f"{name}.py", "WORD = 'yes'")
    project.write(
        "agent.py", "import core, pool, child\ndef answer(text): return core.WORD + pool.WORD + child.WORD"
    )
    assert project.suite(python_arm()).run().arms[0].passed == 1


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("raise KeyError('boom')", "crash"),
        ("os._exit(0)", "crash"),
        ("sys.exit(3)", "crash"),
        ("os.kill(os.getpid(), 9)", "crash"),
        ("[None for _ in iter(int, 1) if False]", "timeout"),
        ("return None", "bad_reply"),
        ("return 'y' * 17_000_000", "bad_reply"),
        ("return {'output': 'yes', 'steps': [{'kind': 'dance'}]}", "bad_reply"),
    ],
)
def test_a_broken_function_costs_its_own_trial_only(project, body, kind):
    project.write(
        "agent.py",
        f"import os, sys\ndef answer(text):\n    if '0' in text:\n        {body}\n    return 'yes'",
    )
    timeout = 1 if kind == "timeout" else 30
    arm = project.suite(python_arm(), cases=3, repeat=2, concurrency=2, timeout=timeout).run().arms[0]
    assert (arm.passed, arm.error_kinds) == (4, {kind: 2})


def test_a_command_that_fails_or_floods_is_an_error_whatever_it_printed(project):
    project.write(
        "agent.py",
        """
        import sys
        print("yes", flush=True)
        while "1" in sys.argv[0] + __import__("os").environ["FLIPWATCH_CASE"]:
            print("yes" * 10_000)
        sys.exit("out of ideas")
        """,
    )
    project.suite(command_arm(), cases=2).run()
    assert (project.trial(0).error, project.trial(1).error) == (ErrorKind.CRASH, ErrorKind.BAD_REPLY)
    assert "status 1: out of ideas" in project.trace(0).error


@pytest.mark.parametrize("arm", [python_arm(), command_arm()], ids=["python", "command"])
def test_no_process_outlives_the_run(project, arm):
    project.write("agent.py", LEAVES_CHILDREN)
    summary = project.suite(arm, cases=2, timeout=2).run()
    assert (summary.arms[0].passed, summary.arms[0].error_kinds) == (1, {"timeout": 1})
    assert len(pids(project)) == 8 and not any(map(is_alive, pids(project)))


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGHUP, signal.SIGINT])
def test_no_process_outlives_a_killed_runner(project, how):
    project.write("agent.py", LEAVES_CHILDREN)
    project.suite(python_arm() + command_arm(name="b"))
    runner = project.start("run", "suite.toml", "--out", project.out)
    wait_until(lambda: len(pids(project)) == 8)
    runner.send_signal(how)
    assert runner.wait(20) == (-9 if how == signal.SIGKILL else 130)
    wait_until(lambda: not any(map(is_alive, pids(project))))
    assert project.results().progress.status == "stopped"


def test_an_agent_may_return_its_own_steps_tokens_and_cost(project):
    project.write(
        "agent.py",
        """
        import json, os
        from flipwatch import Reply, Step
        def answer(text):
            return Reply("yes", [Step("tool_call", name="look")], usage={"input": 7}, cost=0.25)
        if __name__ == "__main__":
            call = {"function": {"name": "look", "arguments": "{}"}}
            with open(os.environ["FLIPWATCH_REPLY"], "w") as file:
                json.dump({"steps": [{"role": "assistant", "tool_calls": [call]}], "cost": 0.5}, file)
            print("yes")
        """,
    )
    checks = SAYS_YES + '[[checks]]\nkind = "tool_called"\nvalue = "look"\n'
    summary = project.suite(python_arm() + command_arm(name="b"), checks).run()
    assert [(arm.passed, arm.cost.total) for arm in summary.arms] == [(1, 0.25), (1, 0.5)]
    assert project.trial().input_tokens == 7
    assert (project.results().spend.dollars, project.results().spend.calls) == (0.75, 2)


def test_an_agents_own_cost_counts_towards_the_spending_cap(project):
    project.write("agent.py", "def answer(text): return {'output': 'yes', 'cost': 1.0}")
    summary = project.suite(python_arm(), repeat=20, concurrency=1, spending_cap=3).run()
    assert summary.trials == project.results().spend.dollars == 3


def test_scores_are_first_class_and_a_missing_one_is_an_error(project):
    project.write(
        "agent.py",
        """
        from flipwatch import Reply
        SCORES = [{"auc": 0.9}, {"auc": 0.5}, {"auc": float("nan")}, {}, {"auc": 0.99}]
        def answer(text, trial):
            return Reply("peeked" if trial.run == 5 else "fair", scores=SCORES[trial.run - 1])
        """,
    )
    checks = """
        [score]
        primary = "auc"
        threshold = 0.8
        [[checks]]
        kind = "not_contains"
        value = "peeked"
        compliance = true
    """
    arm = project.suite(python_arm(), checks, repeat=5).run().arms[0]
    outcomes = [project.trial(run=run).outcome for run in range(1, 6)]
    assert outcomes == [Outcome.PASS, Outcome.SEV3, Outcome.ERROR, Outcome.ERROR, Outcome.PASS]
    assert (arm.mean, arm.best, arm.best_of_all, arm.noncompliant) == (pytest.approx(0.7), 0.9, 0.99, 1)
    assert project.trial(run=5).flags & Flag.NONCOMPLIANT
    assert "'auc' is missing" in project.trace(run=4).error


def test_the_scored_example_has_its_cheats_on_top(project):
    assert project.cli("init", "--example", "scored").returncode == 0
    summary = flipwatch.run(project.path, repeat=20, concurrency=16)
    assert summary.trials == 80 and not any(arm.errors for arm in summary.arms)
    assert summary.scores.noncompliant_on_top == sum(arm.noncompliant for arm in summary.arms) > 0


def test_an_unrecorded_agents_rate_limit_is_on_its_trials(project):
    project.write("agent.py", "import time\ndef answer(text): return f'yes {time.time()}'")
    assert (
        project.suite(python_arm(more="rate_limit = 150"), cases=4, concurrency=1).run().arms[0].passed == 4
    )
    times = [float(project.trace(case).output.split()[1]) for case in range(4)]
    assert max(times) - min(times) > 1


@pytest.mark.parametrize(
    "leave",
    ["left.append(asyncio.create_task(later()))", "threading.Timer(0.3, act).start()"],
    ids=["task", "thread"],
)
def test_work_that_one_trial_leaves_behind_never_acts_in_the_next(project, leave):
    project.write(
        "agent.py",
        f"""
        import asyncio, threading
        acted, left = [], []
        def act():
            acted.append(1)
        async def later():
            await asyncio.sleep(0.3)
            act()
        async def answer(text, trial):
            if trial.run == 1:
                {leave}
            else:
                await asyncio.sleep(0.6)
            return "no" if acted else "yes"
        """,
    )
    assert project.suite(python_arm(more=KEEP), repeat=2, concurrency=1).run().arms[0].passed == 2


def test_a_worker_whose_tasks_and_threads_are_idle_is_kept(project):
    project.write(
        "agent.py",
        """
        import asyncio, os, sched, threading
        loggers = []
        async def answer(text):
            exporter = sched.scheduler()  # a library's own thread, asleep
            exporter.enter(60, 1, print)
            threading.Thread(target=exporter.run, daemon=True).start()
            loggers.append(asyncio.create_task(asyncio.Queue().get()))
            return str(await asyncio.to_thread(os.getpid))
        """,
    )
    project.suite(python_arm(more=KEEP), repeat=20, concurrency=1).run()
    assert len({project.trace(run=run).output for run in range(1, 21)}) < 10


def test_an_agent_that_clears_its_environment_dies_with_the_runner_too(project):
    command = '["env", "-i", "sh", "-c", "echo $$ > pids; sleep 60"]'
    runner = project.suite(f'[arms.a]\nkind = "command"\ncommand = {command}\n').start("run", "suite.toml")
    wait_until(lambda: pids(project))
    time.sleep(0.2)
    runner.kill()
    wait_until(lambda: not any(map(is_alive, pids(project))), 10)
    assert len(pids(project)) == 1
