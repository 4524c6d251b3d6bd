"""The keys that reach the runner, on real experiment files."""

import numpy as np
import pytest

from flipwatch.core.errors import StoreError
from flipwatch.core.model.records import Outcome, Trial
from flipwatch.core.model.results import ArmInfo, CaseInfo, Design, Progress
from flipwatch.core.model.trace import Trace
from flipwatch.core.runner.background import Launch
from flipwatch.core.runner.job import Job
from flipwatch.core.runner.requests import request
from flipwatch.core.store.experiment import ExperimentFile
from flipwatch.core.store.lock import has_runner
from flipwatch.core.store.run_config import RunConfig
from flipwatch.core.store.writer import Writer
from flipwatch.core.summary import summarise
from tests.tui.experiments import SMALL, opened, text, until, write_triage

AGENT = """
import asyncio, pathlib

async def answer(input):
    while not pathlib.Path(__file__).with_name("go").exists():
        await asyncio.sleep(0.02)
    return "yes"
"""
SUITE = """
repeat = 2
concurrency = 1
cases = [{ id = "only", input = "Well?" }]
arms.agent = { kind = "python", function = "slow_agent:answer" }
checks = [{ kind = "equals", value = "yes" }]
"""


@pytest.fixture
def live(tmp_path):
    """The runner's writer and the screen's view of the same file."""
    writer = write_triage(tmp_path / "triage.flipwatch", 170)
    with ExperimentFile(writer.path) as experiment:
        yield writer, experiment
    writer.close()


@pytest.fixture
def abandoned(tmp_path):
    """Its runner went away without a word."""
    writer = write_triage(tmp_path / "triage.flipwatch", 170)
    writer.close()
    with ExperimentFile(writer.path) as experiment:
        yield experiment


@pytest.fixture
def requests(monkeypatch):
    """Records what is asked, for files that have no real runner behind them."""
    made = []
    monkeypatch.setattr(
        "flipwatch.core.runner.requests.request",
        lambda _, *asked, case, fork: made.append(asked if case is None else (*asked, case)),
    )
    return made


async def test_a_real_runner_is_paused_continued_and_given_more_runs(tmp_path):
    (tmp_path / "slow_agent.py").write_text(AGENT)
    (tmp_path / "suite.toml").write_text(SUITE)
    path = Launch(Job(suite=str(tmp_path / "suite.toml"), path=str(tmp_path / "run.flipwatch"))).started()
    with ExperimentFile(path) as experiment:
        try:
            async with opened(experiment, SMALL) as pilot:
                await pilot.press("p")
                await until(pilot, lambda: "paused" in text(pilot.app) and "p continue" in text(pilot.app))
                (tmp_path / "go").touch()
                await pilot.press("p")
                await until(pilot, lambda: "complete · 2 trials" in text(pilot.app))
                await pilot.press("plus", "3", "enter")
                await until(pilot, lambda: "complete · 5 trials" in text(pilot.app))
                assert "5/5 pass" in text(pilot.app)
        finally:
            if has_runner(path):
                request(experiment, "stop")


async def test_more_runs_takes_only_a_sensible_number(live, requests):
    async with opened(live[1]) as pilot:
        await pilot.press("plus", "0", "enter")
        await until(pilot, lambda: "Give a number" in text(pilot.app))
        await pilot.press("backspace", "1", "x", "2", "enter")
        await until(pilot, lambda: requests)
        assert requests == [("runs", 12)]


async def test_runs_are_added_to_the_selected_case_alone(abandoned, requests):
    async with opened(abandoned) as pilot:
        await pilot.press("down", "down", "equals_sign")
        assert "Only outage-03 runs" in text(pilot.app)
        await pilot.press("enter")
        await until(pilot, lambda: requests)
        assert requests == [("runs", 5, 2)]


async def test_more_runs_offers_the_number_that_would_settle_the_gate(tmp_path, requests):
    design = Design("small", [ArmInfo("main"), ArmInfo("pr")], [CaseInfo(f"c{n}") for n in range(4)], 5)
    writer = Writer.create(tmp_path / "small.flipwatch", design, RunConfig())
    for arm, case, run in np.ndindex(2, 4, 5):
        writer.add(Trial(arm, case, run + 1, Outcome.PASS), Trace())
    writer.set_progress(Progress(runs=5))
    writer.close()
    with ExperimentFile(writer.path) as experiment:
        more = summarise(experiment.results).comparisons[0].runs_to_settle - 5
        async with opened(experiment, SMALL) as pilot:
            assert f"{more} more runs of each case would probably settle it (press +)" in text(pilot.app)
            await pilot.press("plus", "enter")
            await until(pilot, lambda: requests)
    assert requests == [("runs", more)] and more != 5


@pytest.mark.parametrize(
    ("key", "asked"),
    [("p", ("continue", 0)), ("plus", ("runs", 5)), ("c", ("control", 0)), ("r", ("rejudge", 5))],
)
async def test_a_file_at_rest_shows_its_code_and_runs_nothing_unasked(abandoned, requests, key, asked):
    async with opened(abandoned, SMALL) as pilot:
        assert "The runner died" in text(pilot.app)
        await pilot.press(key)
        assert "python agent.py --[bold]" in text(pilot.app)
        assert ("tools again" in text(pilot.app)) == (key == "c")
        await pilot.press("escape", key)
        assert requests == []
        await pilot.press("enter")
        await until(pilot, lambda: requests)
        assert requests == [asked]


async def test_a_repeated_command_is_offered_no_control(abandoned):
    abandoned.results.design.origin = "command"
    async with opened(abandoned) as pilot:
        assert "c control" not in text(pilot.app) and "nothing to replay" in text(pilot.app)
        await pilot.press("c")
        await until(pilot, lambda: "A repeated command has no" in text(pilot.app))


async def test_a_refused_request_is_shown(abandoned, monkeypatch):
    def refuse(*_, **__):
        raise StoreError("the suite has [changed]")

    monkeypatch.setattr("flipwatch.core.runner.requests.request", refuse)
    async with opened(abandoned) as pilot:
        await pilot.press("p", "enter")
        await until(pilot, lambda: "the suite has [changed]" in text(pilot.app))


async def test_quitting_can_leave_the_run_going(live, requests):
    async with opened(live[1]) as pilot:
        await pilot.press("q")
        assert "Leave it running" in text(pilot.app)
        await pilot.press("enter")
    assert pilot.app.return_code == 0 and requests == []


async def test_quitting_can_stop_the_run_and_waits_for_it(live, requests):
    writer, experiment = live
    async with opened(experiment) as pilot:
        await pilot.press("ctrl+c", "right", "enter")
        await until(pilot, lambda: requests)
        assert requests == [("stop", 0)]
        assert pilot.app.return_code is None
        writer.set_progress(Progress("stopped", None, 6))
        await until(pilot, lambda: pilot.app.return_code == 0)


async def test_a_review_is_stored_and_leaves_the_queue(abandoned):
    async with opened(abandoned, SMALL) as pilot:
        await pilot.press("v")
        await until(pilot, lambda: "the tone is hard to judge" in text(pilot.app))
        await pilot.press("2", *"rude", "enter")
        await until(pilot, lambda: "Nothing is waiting" in text(pilot.app))
    with ExperimentFile(abandoned.path) as again:
        review = again.results.reviews[1, 10, 3]
    assert (review.outcome, review.note) == (Outcome.SEV2, "rude")
