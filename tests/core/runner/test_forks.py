"""Forks of real agent processes, whose simulated model has a planted fault."""

import json
import signal
from collections import Counter

import pytest

import flipwatch
from benchmarks.forks import real_searches
from flipwatch.core.errors import FlipwatchError
from flipwatch.core.model.records import Stage
from tests.model_server import Say
from tests.projects import SAYS_YES, model_arm, python_arm, wait_until

AGENT = """
    import json, os, urllib.request
    import tools

    def ask(messages):
        body = json.dumps({"model": "sim", "messages": messages}).encode()
        with urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body) as reply:
            return json.load(reply)["choices"][0]["message"]

    def answer(text):
        messages = [{"role": "system", "content": "Be quick."}, {"role": "user", "content": text}]
        while (message := ask(messages)).get("tool_calls"):
            [call] = message["tool_calls"]
            result = tools.use(call["function"]["name"])
            messages += [message, {"role": "tool", "tool_call_id": call["id"], "content": result}]
        return message["content"]

    def parallel(text):
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(3) as pool:
            parts = pool.map(lambda part: ask([{"role": "user", "content": part}])["content"], "abc")
        return ask([{"role": "user", "content": " ".join(parts)}])["content"]
"""
TOOLS = "def use(name):\n    return name + ' done'\n"
PRICES = "[prices.sim-1]\ninput = 1000\noutput = 1000\n"


class Model:
    """Makes four calls. The second guesses every other time, and then the answer is wrong."""

    def __init__(self):
        self.asked = Counter()

    def __call__(self, request):
        messages = request.body["messages"]
        call = len(messages) // 2
        self.asked[call] += 1
        if call == 2:
            return Say(None, "guess" if self.asked[2] % 2 and "careful" not in request.text else "verify")
        if call < 4:
            return Say(None, f"step{call}")
        return Say(f"{'no' if 'guess done' in request.text else 'yes'}, in wording {self.asked[4]}")


@pytest.fixture
def ran(project, server):
    """Runs a suite, one trial at a time, so that run 1 fails."""

    def run(model=None, checks=SAYS_YES, function="agent:answer", tools=TOOLS, repeat=4, more=""):
        server.answer = model or Model()
        project.write("agent.py", AGENT)
        project.write("tools.py", tools)
        arm = python_arm(function, more=f'upstream = "{server.url}"\n{more}')
        project.suite(arm, checks, repeat=repeat, concurrency=4).run(concurrency=1)
        server.seen.clear()
        return project

    return run


def fork(project, **options):
    return flipwatch.fork(project.out, case="c0", **{"concurrency": 4} | options)


def test_the_command_asks_first_names_the_call_and_changes_no_figure(ran, server):
    project = ran(checks=SAYS_YES + PRICES)
    summary = flipwatch.report(project.out)
    unasked = project.cli("fork", project.out, "--case", "c0", input="")
    assert unasked.returncode == 2 and not server.seen
    assert all(words in unasked.stderr for words in ("320 live calls (about $", "tools run again", "--yes"))

    done = project.cli("fork", project.out, "--case", "c0", "--yes", "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["arm"], report["run"], report["calls"]) == (0, "a", 1, 4)
    assert report["deciding_call"] == 2 and 0.3 < report["before"] < 0.7 and report["after"] < 0.1
    assert report["live_calls"] == len(server.seen)
    assert report["live_calls"] == sum((4 - point["replayed"]) * point["forks"] for point in report["points"])
    assert [point["passed"] for point in report["points"] if point["replayed"] >= 2] == [0] * 3

    again = project.cli("fork", project.out, "--case", "c0")  # it has ended, so there is nothing to ask
    assert report["live_calls"] == len(server.seen) and "--run 1 --at 1" in again.stderr
    assert all(
        words in again.stdout for words in ("Call 2 decides it", "step1 returned", "guess", "× verify")
    )
    after = flipwatch.report(project.out)
    assert (after.trials, after.decision, after.arms[0].mean) == (4, summary.decision, summary.arms[0].mean)
    page = project.cli("report", project.out, "--format", "html").stdout
    assert report["sentence"] in page and "× verify" in page


def test_a_call_that_never_varies_is_not_named_after_a_streak_of_bad_luck(ran):
    model, calls = Model(), []

    def answer(request):
        """Call 2 decides. Forks that start at it all guess, until ten have started at call 1."""
        calls.append(len(request.body["messages"]) // 2)
        unlucky = calls[-1] == 2 and calls[-2] != 1 and calls.count(1) < 4 + 10
        return Say(None, "guess") if unlucky else model(request)

    report = fork(ran(answer), concurrency=1)
    assert (report.status, report.deciding_call) == ("found", 2)


def test_a_search_of_twelve_calls_with_eight_forks_in_flight():
    [(named, live_calls)] = real_searches([[1.0] * 7 + [0.0] * 6])
    assert named == 7 and live_calls <= 16 * sum(range(13)) / 5


def test_an_edited_prompt_or_tool_is_tested_from_one_point_but_never_searched(ran):
    project = ran()
    assert fork(project, at=1, repeat=12).points[0].passed == 6
    project.write("agent.py", AGENT.replace("Be quick", "Be careful"))
    fixed = fork(project, at=1, repeat=12)
    assert (fixed.points[0].passed, fixed.comparison.unchanged.passed, fixed.live_calls) == (12, 6, 36)
    assert "better" in fixed.sentence and "not the suite" in fixed.sentence
    with pytest.raises(FlipwatchError, match=r"agent\.py changed.*--at"):
        fork(project)

    project.write("agent.py", AGENT)
    project.write("tools.py", "def use(name):\n    return 'refused' if name == 'guess' else name + ' done'\n")
    guarded = fork(project, at=2, repeat=3)
    assert (guarded.points[0].passed, guarded.comparison.changes) == (3, ["the code in tools.py changed"])
    assert guarded.comparison.p is None


def test_a_tool_that_answers_otherwise_puts_the_cause_outside_the_model(ran, server):
    project = ran(
        tools="import os\n" + TOOLS.replace("' done'", "(' late' if os.path.exists('late') else ' done')")
    )
    (project.folder / "late").touch()
    report = fork(project)
    assert (report.status, report.deciding_call, report.live_calls, len(server.seen)) == (
        "strayed",
        None,
        0,
        0,
    )
    assert report.difference.call == 2 and "late" in report.difference.sent and "outside" in report.sentence
    (project.folder / "late").unlink()
    assert fork(project).deciding_call == 2


def test_json_escapes_the_terminal_controls_in_a_tools_result(ran):
    late = r"(' \x9b2J\u202e' if os.path.exists('late') else ' done')"
    project = ran(tools="import os\n" + TOOLS.replace("' done'", late))
    (project.folder / "late").touch()
    printed = project.cli("fork", project.out, "--case", "c0", "--yes", "--json").stdout
    assert "\x9b2J\u202e" in json.loads(printed)["difference"]["sent"]
    assert "\x9b" not in printed and "\u202e" not in printed


def test_a_judges_own_flips_are_no_rescue(ran, server):
    judged, model = Counter(), Model()

    def answer(request):
        if request.body["model"] != "judge":
            return model(request)
        judged[request.text] += 1  # it fails each trace the first time, and every other wording
        passes = judged[request.text] > 2 or len(judged) % 2 == 0
        return Say(json.dumps({"verdict": "pass" if passes and judged[request.text] != 2 else "fail"}))

    judge = f'[[checks]]\nkind = "judge"\nrubric = "Fine."\nbase_url = "{server.url}"\nmodel = "judge"\n'
    report = fork(ran(answer, judge), concurrency=1)
    assert (report.status, report.deciding_call) == ("unsteady", None)


def test_parallel_calls_each_get_their_own_response(ran):
    asked = Counter()

    def answer(request):
        part = request.body["messages"][0]["content"]
        asked[part] += 1
        if len(part) > 1:
            return Say("no" if "bad" in part else "yes")
        return Say("bad" if part == "b" and asked[part] % 2 else f"{part} is fine")

    project = ran(answer, function="agent:parallel")
    [planted] = [step.call for step in project.trace().steps if step.text == "bad"]
    assert fork(project).deciding_call == planted
    assert not any(one.strayed for one in project.results().forks)


def test_for_a_sev_1_other_failures_do_not_count(ran):
    checks = '[[checks]]\nkind = "tool_not_called"\nvalue = "guess"\nseverity = 1\n'
    report = fork(ran(checks=checks + SAYS_YES.replace("yes", "never said")))
    assert report.deciding_call == 2 and "avoid the sev-1" in report.sentence


def test_a_search_keeps_to_its_budget_and_the_spending_cap_and_resumes(ran, server):
    project = ran(checks=SAYS_YES + PRICES)
    short = fork(project, budget=2)
    assert (short.status, short.deciding_call) == ("budget", None) and 0 < len(server.seen) <= 8
    spend = project.results().spend
    cap = spend.dollars + 3 * spend.dollars / spend.calls
    capped = fork(project, budget=80, spending_cap=cap, concurrency=1)
    results = project.results()
    assert capped.status == "unfinished" and "spending cap" in results.progress.fork_reason
    assert results.spend.calls <= spend.calls + 4 and results.progress.status == "complete"
    assert not capped.errors
    assert fork(project, budget=80, spending_cap=0).deciding_call == 2
    numbers = [one.number for one in project.results().forks]
    assert numbers == list(range(1, len(project.results().fork_trials) + 1))


def test_a_killed_search_keeps_its_forks_and_goes_on(ran):
    project = ran(more="workspace = true")
    running = project.start("fork", project.out, "--case", "c0", "--yes", "--concurrency", 1)
    wait_until(lambda: len(project.results().forks) >= 3)
    running.send_signal(signal.SIGKILL)
    running.wait()
    kept = project.results().forks
    assert fork(project).deciding_call == 2
    assert project.results().forks[: len(kept)] == kept
    assert project.trace(run=len(kept), stage=Stage.FORK).calls == 4


def test_errors_are_not_counted_and_a_streak_of_them_stops_the_search(ran):
    project = ran(
        tools="import os\ndef use(name):\n    assert not os.path.exists('down')\n    return name + ' done'\n"
    )
    (project.folder / "down").touch()
    report = fork(project)
    assert (report.status, report.errors, report.points) == ("errors", 5, [])


def test_a_model_arm_has_one_call_to_fork(project, server):
    server.answer = lambda request: Say("yes" if len(server.seen) % 2 == 0 else "no")
    project.suite(model_arm(server.url), repeat=4, concurrency=1).run()
    assert fork(project).deciding_call == 1


def test_what_cannot_be_forked_is_refused_with_the_reason(ran, server):
    project = ran(repeat=2)
    for options, words in [
        ({"case": "c"}, "Did you mean 'c0'"),
        ({"arm": "other"}, "no arm 'other'"),
        ({"run": 2}, "did not fail"),
        ({"run": 9}, "was not run"),
        ({"at": 5}, "0 to 4"),
        ({"repeat": 5}, "goes with --at"),
        ({"at": 1, "repeat": 10**6}, "10,000"),
    ]:
        with pytest.raises(FlipwatchError, match=words):
            flipwatch.fork(project.out, **{"case": "c0"} | options)
    assert not server.seen


def test_an_agent_whose_calls_were_not_recorded_is_refused(project):
    project.write("agent.py", "def answer(text):\n    return 'no'\n")
    project.suite(python_arm()).run()
    with pytest.raises(FlipwatchError, match="upstream"):
        fork(project)
