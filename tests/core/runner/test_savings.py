"""Paying only for what changed: part of a suite, a stored baseline, shared calls and regrading."""

import json
import random
import subprocess

import pytest

import flipwatch
from flipwatch.core.model.records import Flag, Outcome
from flipwatch.core.runner.requests import request
from flipwatch.core.store.experiment import ExperimentFile
from flipwatch.core.store.lock import has_runner
from tests.model_server import Raw, Say
from tests.projects import SAYS_YES, model_arm, python_arm, wait_until

CASES = [
    {"id": f"{family}-{number}", "family": family, "input": f"{family} question {number}"}
    for family in ("billing", "outage")
    for number in range(3)
]
PRICES = '[prices."sim-1"]\ninput = 0\noutput = 50000\n'  # a dollar a call
# Two calls a trial. The tool's result is in the second request.
AGENT = """
    import datetime, json, os, urllib.request

    def ask(*texts):
        body = json.dumps({"model": "sim", "messages": [{"role": "user", "content": t} for t in texts]})
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        with urllib.request.urlopen(url, body.encode()) as reply:
            return json.load(reply)["choices"][0]["message"]["content"]

    def answer(text):
        text += f" at {datetime.datetime.now().isoformat()}" if os.environ.get("CLOCK") else ""
        tool = os.environ.get("TOOL", "old") if "outage question 0" in text else "unchanged"
        return ask(text, ask(text), tool)
"""


def stored(project, name="main.flipwatch", **options):
    project.run(**options)
    return project.out.rename(project.folder / name)


def ids(project):
    return [case.id for case in project.results().design.cases]


@pytest.mark.parametrize(
    ("options", "chosen"),
    [
        ({"case": "billing-1"}, ["billing-1"]),
        ({"case": ["*-2"]}, ["billing-2", "outage-2"]),
        ({"family": "Outage", "case": "billing-0"}, ["billing-0", "outage-0", "outage-1", "outage-2"]),
    ],
)
def test_a_partial_run_calls_for_its_cases_alone_resumes_so_and_never_passes(
    project, server, options, chosen
):
    summary = project.suite(model_arm(server.url), SAYS_YES + '[rule]\nknown = ["outage-1"]', CASES).run(
        **options
    )
    assert ids(project) == chosen and summary.decision == "undecided"
    assert flipwatch.resume(project.out, repeat=2).trials == len(server.seen) == 2 * len(chosen)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"case": "biling-1"}, "--case: no case matches 'biling-1'; did you mean 'billing-1'"),
        ({"family": "refunds"}, "--family: no family matches"),
        ({"arm": "b"}, "--arm: no arm matches"),
        ({"aa": True, "share": True}, "--aa"),
    ],
)
def test_a_choice_that_matches_nothing_is_refused_before_any_call(project, server, options, cause):
    with pytest.raises(flipwatch.InputError, match=cause):
        project.suite(model_arm(server.url), cases=CASES).run(**options)
    assert not server.seen and not project.out.exists()


def test_flipping_and_failing_take_their_cases_from_an_earlier_file(project, server):
    turns = iter(["yes", "no"] * 99)
    server.answer = lambda request: Say(
        next(turns)
        if "billing question 1" in request.text
        else "no"
        if "question 2" in request.text
        else "yes"
    )
    earlier = stored(project.suite(model_arm(server.url), cases=CASES, repeat=2))
    for options, chosen in [
        ({"flipping": earlier}, ["billing-1"]),
        ({"failing": earlier}, ["billing-1", "billing-2", "outage-2"]),
        ({"failing": earlier, "family": "outage"}, ["outage-2"]),
    ]:
        project.run(**options)
        assert ids(project) == chosen
        project.out.unlink()
    with pytest.raises(flipwatch.InputError, match="nothing to run"):
        project.run(flipping=earlier, family="outage")


def test_a_stored_baseline_costs_nothing_and_the_new_file_stands_alone(project, server):
    earlier = stored(project.suite(model_arm(server.url), SAYS_YES + PRICES, cases=20, repeat=8))
    before = earlier.read_bytes()
    server.seen.clear()
    summary = project.run(against=earlier, repeat=5)
    assert (len(server.seen), summary.cost, summary.decision) == (100, 100, "pass")
    assert [(arm.name, arm.trials) for arm in summary.arms] == [("a (stored)", 160), ("a", 100)]
    assert earlier.read_bytes() == before
    earlier.unlink()
    assert project.trace(19, 8).output == "yes"
    assert [arm.trials for arm in flipwatch.resume(project.out, repeat=10).arms] == [160, 200]
    assert [arm.control and arm.control.failures for arm in flipwatch.control(project.out).arms] == [None, 0]


def test_the_stored_baseline_takes_the_place_of_the_first_of_several_arms(project, server):
    arms = model_arm(server.url, "main") + model_arm(server.url, "pr", more='system = "new"')
    earlier = stored(project.suite(arms, cases=2), arm="main")
    server.seen.clear()
    assert [arm.name for arm in project.run(against=earlier).arms] == ["main", "pr"]
    assert ["new" in request.text for request in server.seen] == [True, True]


def test_new_changed_and_removed_cases_are_named_and_not_compared(project, server):
    earlier = stored(project.suite(model_arm(server.url), cases=CASES, repeat=5))
    now = [
        CASES[0] | {"input": "rewritten"},
        CASES[1] | {"owner": "payments"},
        *CASES[2:5],
        {"id": "x", "input": "?"},
    ]
    summary = project.suite(model_arm(server.url), cases=now, repeat=5).run(against=earlier)
    design = project.results().design
    assert (design.incomparable, design.new_cases, design.removed_cases) == (
        ["billing-0"],
        ["x"],
        ["outage-2"],
    )
    assert summary.arms[0].trials == 20 and summary.decision == "undecided"
    assert {"incomparable", "missing_cases"} <= {reason.rule for reason in summary.arms[1].gate.reasons}


@pytest.mark.parametrize(
    ("file", "before", "after", "comparable"),
    [
        ("suite.toml", "[[checks]]", '[[checks]]\nname = "says yes"', True),
        ("agent.py", "text): return 'yes'", "text): return 'yes!'", True),
        ("agent.py", "'yes' in output", "True", False),
        ("suite.toml", "[[checks]]", "[[checks]]\nseverity = 1", False),
    ],
)
def test_only_what_can_change_a_verdict_makes_a_baseline_incomparable(
    project, file, before, after, comparable
):
    project.write("agent.py", "def answer(text): return 'yes'\ndef grade(output): return 'yes' in output\n")
    earlier = stored(project.suite(python_arm(), '[[checks]]\nkind = "python"\nfunction = "agent:grade"'))
    project.write(file, (project.folder / file).read_text().replace(before, after))
    if comparable:
        assert project.run(against=earlier).comparisons[0].difference == 0
    else:
        with pytest.raises(flipwatch.InputError, match="regrade"):
            project.run(against=earlier)


def coin(seed):
    luck = random.Random(seed)
    return lambda request: Say(luck.choice(["yes", "no"]) + f" {luck.random()}")


def agents(server, **tools):
    more = f'upstream = "{server.url}"\nenv = {{{{ {{}} }}}}'
    return "".join(python_arm(name=name, more=more.format(env)) for name, env in tools.items())


def test_live_arms_share_every_call_that_a_change_does_not_reach(project, server):
    server.answer = coin(1)
    project.write("agent.py", AGENT)
    arms = agents(server, old='TOOL = "old"', new='TOOL = "new"')
    summary = project.suite(arms, SAYS_YES + PRICES, CASES, repeat=4).run(share=True)
    # One arm's 48 calls, and the other's second call in the 4 runs of one case.
    assert len(server.seen) == summary.cost == 52
    assert [arm.cost.total for arm in summary.arms] == [48, 48]
    results = project.results()
    untouched = [0, 1, 2, 4, 5]
    assert (results.trials.grid[0, untouched] == results.trials.grid[1, untouched]).all()
    assert (results.trials["flags"] & Flag.UNTOUCHED > 0).sum() == 20 and results.spend.shared_calls == 44
    assert len({project.trace(0, run).output for run in range(1, 5)}) == 4  # runs never share
    assert [arm.control.failures for arm in flipwatch.control(project.out).arms] == [0, 0]


def test_a_stored_baseline_shares_its_calls_run_by_run(project, server):
    server.answer = coin(2)
    project.write("agent.py", AGENT)
    earlier = stored(project.suite(agents(server, a='TOOL = "old"'), cases=CASES, repeat=2))
    server.seen.clear()
    project.suite(agents(server, a='TOOL = "new"'), cases=CASES, repeat=2, share=True).run(against=earlier)
    assert len(server.seen) == 2
    flipwatch.resume(project.out, repeat=3)  # the baseline has no third run to share
    assert len(server.seen) == 2 + 12


def test_three_arms_pay_once_and_a_resumed_run_shares_with_what_is_stored(project, server):
    arms = "".join(model_arm(server.url, name) for name in "abc")
    project.suite(arms, SAYS_YES + PRICES, cases=4, repeat=2, share=True, concurrency=1)
    assert project.run(spending_cap=3).trials == 7
    assert flipwatch.resume(project.out, spending_cap=0).trials == 24 and len(server.seen) == 8


def test_an_error_is_never_shared_and_nothing_is_under_aa(project, server):
    server.script(Raw(400, {"error": {"message": "no"}}))
    summary = project.suite(model_arm(server.url, "a") + model_arm(server.url, "b"), share=True).run()
    assert sorted(arm.errors for arm in summary.arms) == [0, 1]
    project.out.unlink()
    project.run(aa=True)
    assert len(server.seen) == 4


def test_a_timestamp_that_defeats_sharing_is_shown_with_the_line_that_helps(project, server):
    project.write("agent.py", AGENT)
    arms = agents(server, old='CLOCK = "1"', new='CLOCK = "1"')
    (note,) = [note for note in project.suite(arms, cases=3).run(share=True).notes if "volatile" in note]
    assert len(server.seen) == 12 and "messages[0].content" in note
    project.out.unlink()
    project.write("suite.toml", note[note.index("volatile = ") :] + "\n" + project.path.read_text())
    project.run(share=True)
    assert len(server.seen) == 12 + 6


def test_arms_that_do_not_share_are_told_what_it_would_have_saved(project, server):
    arms = model_arm(server.url, "a") + model_arm(server.url, "b")
    notes = project.suite(arms, SAYS_YES + PRICES, cases=5, repeat=2).run().notes
    assert any("--share" in note and "10 calls" in note and "$10" in note for note in notes), notes


def test_runs_can_be_added_to_one_case(project, server):
    project.suite(model_arm(server.url), cases=3, repeat=2).run()
    with ExperimentFile(project.out) as experiment:
        request(experiment, "runs", 3, case=1)
    wait_until(lambda: project.finished() == 9 and not has_runner(project.out))
    assert (project.results().trials.grid[0] == Outcome.PASS).sum(axis=1).tolist() == [2, 5, 2]
    assert flipwatch.resume(project.out, repeat=3).trials == 9  # the added runs enter no figure
    assert project.finished() == len(server.seen) == 11


def test_the_commit_is_stored(project, server):
    git = ["git", "-C", project.folder, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init", "-q"], ["commit", "-q", "--allow-empty", "-m", "first"]):
        subprocess.run([*git, *command], check=True)
    project.suite(model_arm(server.url)).run()
    assert (
        project.results().design.commit
        == subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    )


def judge(server, rubric):
    return f'[[checks]]\nkind = "judge"\nmodel = "judge"\nbase_url = "{server.url}"\nrubric = "{rubric}"\n'


def arm_or_judge(request):
    if request.body["model"] == "judge":
        return Say(json.dumps({"verdict": "fail" if "strict" in request.text else "pass", "reason": "so"}))
    if "question 2" in request.text:
        return Raw(400, {"error": {"message": "refused"}})
    return Say("YES" if "question 1" in request.text else "yes")


def test_a_mended_check_regrades_with_no_call_and_names_what_changed(project, server):
    server.answer = arm_or_judge
    arm = model_arm(server.url)
    original = stored(project.suite(arm, SAYS_YES + judge(server, "kind"), cases=3, repeat=2))
    before = original.read_bytes()
    server.seen.clear()
    project.suite(arm, SAYS_YES + "ignore_case = true\n" + judge(server, "kind"), cases=3, repeat=2)
    done = project.cli("regrade", original, "--out", project.out, "--json")
    (regraded,) = json.loads(done.stdout)["arms"]
    assert (regraded["passed"], regraded["errors"], server.seen) == (4, 2, [])
    assert project.results().design.regraded.changed == [(0, 1, run, Outcome.SEV3) for run in (1, 2)]
    assert original.read_bytes() == before and "egraded" in project.cli("report", project.out).stdout
    assert flipwatch.control(project.out).arms[0].control.failures == 0
    assert flipwatch.resume(project.out, repeat=3).arms[0].passed == 6


def test_a_mended_rubric_calls_the_judge_alone_and_a_stopped_regrade_runs_no_agent(project, server):
    server.answer = arm_or_judge
    original = stored(project.suite(model_arm(server.url), judge(server, "kind") + PRICES, cases=2, repeat=3))
    server.seen.clear()
    project.suite(
        model_arm(server.url, more='system = "edited since"'), judge(server, "strict") + PRICES, cases=2
    )
    stopped = flipwatch.regrade(original, out=project.out, spending_cap=2, concurrency=1)
    assert (stopped.status, stopped.trials) == ("stopped", 2)
    summary = flipwatch.resume(project.out, spending_cap=0)
    assert (summary.status, summary.trials, summary.arms[0].passed, summary.cost) == ("complete", 6, 0, 6)
    assert [request.body["model"] for request in server.seen] == ["judge"] * 6
    with pytest.raises(flipwatch.InputError, match=r"arms\.a\.system"):
        flipwatch.resume(project.out, repeat=4)


def test_regrade_takes_a_new_expected_answer_and_refuses_a_new_question(project, server):
    arm, check = model_arm(server.url), '[[checks]]\nkind = "equals"\n'
    original = stored(project.suite(arm, check, [{"id": "c", "input": "?", "expected": "yse"}]))
    project.suite(arm, check, [{"id": "c", "input": "!", "expected": "yes"}])
    with pytest.raises(flipwatch.InputError, match="asked has changed in c"):
        flipwatch.regrade(original, out=project.out)
    project.suite(arm, check, [{"id": "c", "input": "?", "expected": "yes"}])
    assert flipwatch.regrade(original, out=project.out).arms[0].passed == 1


def test_a_check_that_needs_the_workspace_gets_it_from_a_replay(project, server):
    project.write(
        "agent.py", AGENT + "\n    def write(text): open('out', 'w').write(ask(text)); return 'done'"
    )
    arm = python_arm("agent:write", more=f'upstream = "{server.url}"\nworkspace = true')
    check = '[[checks]]\nkind = "command"\ncommand = ["grep", "-q", "{}", "out"]\n'
    original = stored(project.suite(arm, check.format("yse"), cases=2))
    project.suite(arm, check.format("yes"), cases=2)
    assert flipwatch.regrade(original, out=project.out).arms[0].passed == 2 and len(server.seen) == 2


def test_a_partial_baseline_is_no_baseline_for_the_whole_suite(project, server):
    earlier = stored(project.suite(model_arm(server.url), cases=3), case="c1")
    with pytest.raises(flipwatch.InputError, match="did not run c0"):
        project.run(against=earlier)
    assert project.run(against=earlier, case="c1").trials == 2


@pytest.mark.parametrize("check", ["agent:grade", "checks:grade"])
def test_a_checks_helper_counts_although_the_agent_imports_its_file(project, check):
    grade = "def grade(output): return helpers.good(output)\n"
    project.write("helpers.py", "WORD = 'yes'\nSAY = 'yes'\ndef good(text): return WORD in text\n")
    project.write("agent.py", f"import helpers\ndef answer(text): return helpers.SAY\n{grade}")
    project.write("checks.py", f"import helpers\n{grade}")
    earlier = stored(project.suite(python_arm(), f'[[checks]]\nkind = "python"\nfunction = "{check}"'))
    helpers = project.folder / "helpers.py"
    helpers.write_text(helpers.read_text().replace("SAY = 'yes'", "SAY = 'yes!'"))
    assert project.run(against=earlier).trials == 2
    project.out.unlink()
    helpers.write_text(helpers.read_text().replace("WORD = 'yes'", "WORD = 'nope'"))
    for _ in range(2):  # accepting the change on resume does not make the old verdicts the new check's
        with pytest.raises(flipwatch.InputError, match="regrade"):
            project.run(against=earlier)
        flipwatch.resume(earlier, accept_code_change=True)


def test_a_stored_baseline_is_neither_regraded_without_its_files_nor_forked(project, server):
    project.write(
        "agent.py", AGENT + "\n    def write(text): open('out', 'w').write(ask(text)); return 'done'"
    )
    arm = python_arm("agent:write", more=f'upstream = "{server.url}"\nworkspace = true')
    server.script(Say("no"))
    earlier = stored(
        project.suite(arm, '[[checks]]\nkind = "command"\ncommand = ["grep", "-q", "yes", "out"]\n')
    )
    project.run(against=earlier)
    with pytest.raises(flipwatch.InputError, match="stored baseline cannot be replayed"):
        flipwatch.regrade(project.out)
    for arm, cause in ((None, "nothing to fork"), ("a (stored)", "is a stored baseline")):
        with pytest.raises(flipwatch.FlipwatchError, match=cause):
            flipwatch.fork(project.out, case="c0", arm=arm)


def test_arms_that_shared_calls_share_the_judge_in_a_regrade_and_pay_only_for_it(project, server):
    server.answer = arm_or_judge
    arms = model_arm(server.url, "a") + model_arm(server.url, "b")
    original = stored(project.suite(arms, judge(server, "kind") + PRICES, cases=2, share=True))
    assert flipwatch.regrade(original, out=project.out).trials == 4
    assert flipwatch.resume(project.out, repeat=2, spending_cap=4).cost == 4  # the original's is not counted
    server.seen.clear()
    project.suite(arms, judge(server, "strict") + PRICES, cases=2, share=True)
    assert flipwatch.regrade(original).cost == len(server.seen) == 2


def test_a_regrade_keeps_to_the_cap_and_goes_on_in_a_moved_folder(project, server, tmp_path_factory):
    server.answer = arm_or_judge
    original = stored(project.suite(model_arm(server.url), judge(server, "kind"), cases=2, repeat=2))
    project.suite(model_arm(server.url), judge(server, "strict"), cases=2, repeat=2)
    assert (
        "cost is unknown"
        in flipwatch.regrade(original, out=project.out, spending_cap=1, concurrency=1).reason
    )
    moved = project.folder.rename(tmp_path_factory.mktemp("elsewhere") / "moved")
    assert flipwatch.resume(moved / project.out.name, spending_cap=0).trials == 4


def test_a_judge_that_borrows_an_arms_model_regrades_with_the_present_one(project, server):
    server.answer = lambda request: Say('{"verdict": "pass", "reason": "so"}')
    check = '[[checks]]\nkind = "judge"\narm = "a"\nrubric = "kind"\n'
    original = stored(project.suite(model_arm(server.url), check))
    project.suite(model_arm(server.url, more="params = { temperature = 0.5 }"), check)
    flipwatch.regrade(original, out=(regraded := project.folder / "regraded.flipwatch"))
    assert server.seen[-1].body["temperature"] == 0.5 and project.run(against=regraded).trials == 2


def test_an_early_end_does_not_stand_once_its_verdicts_have_changed(project, server):
    server.answer = lambda request: Say("YES" if "new" in request.text else "yes")
    arms, rule = (
        model_arm(server.url, "a") + model_arm(server.url, "b", more='system = "new"'),
        "[rule]\nstop_early = true\n",
    )
    original = stored(project.suite(arms, SAYS_YES + rule, cases=10, repeat=30))
    project.suite(arms, SAYS_YES + "ignore_case = true\n" + rule, cases=10, repeat=30)
    assert flipwatch.regrade(original, out=project.out).status == "stopped"
    assert flipwatch.resume(project.out).decision == "pass"


def test_beside_other_results_a_stored_baseline_is_left_out(project, server):
    earlier = stored(project.suite(model_arm(server.url), cases=2, repeat=2))
    first = stored(project, "first.flipwatch", against=earlier)
    server.answer = lambda request: Say("no")
    project.run(against=earlier)
    assert [(arm.trials, arm.passed) for arm in flipwatch.report(first, project.out).arms] == [(4, 4), (4, 0)]
    outputs = [record["output"] for record in flipwatch.trials(first, project.out, traces=True)]
    assert outputs == ["yes"] * 4 + ["no"] * 4
    earlier.unlink()
    (folder := project.folder / "both").mkdir()
    for file in (first, project.out):
        file.rename(folder / file.name)
    assert [(arm.trials, arm.passed) for arm in flipwatch.report(folder).arms] == [(8, 4)]
