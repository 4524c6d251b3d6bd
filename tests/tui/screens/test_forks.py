"""The fork screen. After a deliberate change of looks, run with --snapshot-update."""

from contextlib import closing

import pytest

from flipwatch.core.model.forks import Fork, SearchSettings
from flipwatch.core.model.records import Stage, Trial
from flipwatch.core.model.trace import RequestDifference, Trace
from flipwatch.core.store.experiment import ExperimentFile
from flipwatch.tui.app import FlipwatchApp
from flipwatch.tui.screens.trace import case_screen
from tests.core.explain.sources import support, ticket
from tests.model_server import Say
from tests.projects import model_arm, wait_until
from tests.tui.experiments import LARGE, SMALL, PatientPilot, opened, summarised, text
from tests.tui.screens.test_trace import own_settings, sees, show, showing

__all__ = ["own_settings"]


def add_forks(source, replayed, passes, fails, trace=None, **fields):
    for passed in [True] * passes + [False] * fails:
        number, (outcome, own) = len(source.results.forks) + 1, ticket(not passed)
        source.add(Trial(0, 0, number, outcome), trace or own, Stage.FORK)
        fork = Fork(0, 0, 2, number, replayed, 3, passed, 3 - replayed, **fields)
        fork.search = SearchSettings(80, (2, 1))
        source.results.forks.append(fork)
    return source


def searched():
    return add_forks(add_forks(add_forks(support(), 3, 0, 1), 1, 6, 4), 2, 0, 20)


async def test_the_chance_sharpens_as_forks_finish_and_each_fork_opens_beside_the_trial():
    source = add_forks(support(), 3, 0, 1)
    async with showing(case_screen(source, 0, 0, 2), SMALL) as pilot:
        await pilot.press("F")
        await sees(pilot, "Calls 1 to 3 are left")
        add_forks(add_forks(source, 1, 6, 4), 2, 0, 20)
        await sees(pilot, "Call 2 decides it: 6 of 10 forks from before it pass, 0 of 21 after.")
        await sees(pilot, "get_order returned", "did  refund", '6 × escalate {"order": 1182}')
        await pilot.press("enter", "enter")
        await sees(pilot, "old run 2", "old fork 2")


async def test_a_stray_shows_the_first_request_that_differs_as_plain_text():
    difference = RequestDifference(2, "messages[3].content", "[b]delivered", "lost \x1b[2J")
    source = add_forks(support(), 3, 0, 1, Trace(differences=[difference]), strayed=True)
    async with showing(case_screen(source, 0, 0, 2), SMALL) as pilot:
        await pilot.press("F")
        await sees(pilot, "outside the model", "messages[3].content", "[b]delivered", "lost ␛[2J")


async def test_one_key_asks_and_then_searches(project, server):
    server.answer = lambda request: Say("yes" if len(server.seen) % 2 == 0 else "no")
    project.suite(model_arm(server.url), repeat=4, concurrency=1).cli(
        "run", "suite.toml", "--out", project.out
    )
    with closing(ExperimentFile(project.out)) as experiment:
        async with opened(experiment) as pilot:
            await show(pilot, case_screen(experiment, 0, 0, 1, pilot.app.runner))
            assert "F finds the deciding call" in text(pilot.app)
            await pilot.press("F")
            await sees(pilot, "Search for the deciding call?", "The trial made 1 call.")
            assert len(server.seen) == 4
            await pilot.press("enter")
            await sees(pilot, "Call 1 decides it", "To test a fix")
    wait_until(lambda: project.results().progress.activity is None)


@pytest.mark.parametrize("size", [SMALL, LARGE], ids=["80x24", "140x42"])
def test_looks(size, snap_compare):
    source = searched()

    async def open_it(pilot):
        await summarised(pilot)
        await show(pilot, case_screen(source, 0, 0, 2))
        await PatientPilot(pilot.app).press("F")
        await sees(pilot, "6 × escalate")

    assert snap_compare(FlipwatchApp(source), terminal_size=size, run_before=open_it)
