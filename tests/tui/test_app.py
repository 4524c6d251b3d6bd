import random
import threading

import pytest

from flipwatch.core.errors import StoreError
from flipwatch.core.model.results import ArmInfo, Design, Results
from flipwatch.tui import follower
from flipwatch.tui.app import FlipwatchApp
from tests.tui.experiments import (
    PATIENCE,
    SMALL,
    Held,
    opened,
    plain,
    running,
    scored,
    summarised,
    text,
    triage,
    until,
)

TITLES = ("Cases × runs", "Pass rate", "Flips", "Sev-1", "Infrastructure control")


def commands(app):
    return {command.title for command in app.get_system_commands(app.screen)}


async def test_the_grid_is_painted_before_the_first_summary(monkeypatch):
    allowed, summarise = threading.Event(), follower.summarise
    monkeypatch.setattr(follower, "summarise", lambda results: allowed.wait(PATIENCE) and summarise(results))
    async with FlipwatchApp(triage()).run_test() as pilot:
        await until(pilot, lambda: "outage-01" in text(pilot.app))
        assert "similar cases" not in text(pilot.app)
        allowed.set()
        await summarised(pilot)
        assert "similar cases" in text(pilot.app)


async def test_a_source_that_cannot_be_read_is_reported_until_it_recovers():
    def broken():
        raise StoreError("run.flipwatch: is [damaged]")

    source = triage()
    async with opened(source) as pilot:
        source.refresh = broken
        await until(pilot, lambda: "run.flipwatch: is [damaged]" in text(pilot.app))
        assert "outage-01" in text(pilot.app)
        del source.refresh
        pilot.app.follower.wake()
        await until(pilot, lambda: "damaged" not in text(pilot.app))


async def test_results_that_are_replaced_under_an_open_view_are_followed():
    source = triage()
    async with opened(source) as pilot:
        await pilot.press("end", "right_square_bracket", "d")
        source.results, source.changed = plain(["another"], 1).results, True
        await until(pilot, lambda: "MEASURED" in text(pilot.app))
        await pilot.press("escape")
        await until(pilot, lambda: "another run 1" in text(pilot.app, "#grid"))
        assert "outage" not in text(pilot.app)


async def test_a_pane_takes_the_whole_screen_and_gives_it_back():
    async with opened(triage(), SMALL) as pilot:
        await pilot.press("tab", "m")
        assert [title for title in TITLES if title in text(pilot.app)] == ["Pass rate"]
        await pilot.press("escape")
        assert all(title in text(pilot.app) for title in TITLES)


async def test_help_follows_the_focus_and_lists_the_keys_that_work():
    async with opened(triage()) as pilot:
        await pilot.press("tab", "tab", "question_mark")
        assert "all k runs pass" in text(pilot.app) and "Open the marked entry" in text(pilot.app)
        assert "Next filter" not in text(pilot.app)


async def test_imported_results_offer_no_runner_commands():
    async with opened(running()) as pilot:
        assert {"Decision", "Review", "Filter: flipping", "Theme"} <= commands(pilot.app)
        assert not {"Pause", "Stop", "Runs", "Control", "Rejudge"} & commands(pilot.app)
        await pilot.press("ctrl+p", *"filter: hard")
        await until(pilot, lambda: "Filter: all" not in text(pilot.app) and "Filter: hard" in text(pilot.app))
        await pilot.press("enter")
        await until(pilot, lambda: "only hard" in text(pilot.app))


async def test_a_key_that_cannot_work_says_why():
    async with opened(triage()) as pilot:
        await pilot.press("slash", "c", "escape")
        assert "nothing to run" not in text(pilot.app)
        await pilot.press("c")
        await until(pilot, lambda: "nothing to run" in text(pilot.app))


async def test_the_key_bar_answers_a_click():
    async with opened(triage(), SMALL) as pilot:
        await pilot.click("KeyBar", offset=(text(pilot.app, "KeyBar").index("decision"), 0))
        await until(pilot, lambda: "Comparison" in text(pilot.app))


@pytest.mark.parametrize(
    "source",
    [triage, scored, lambda: Held(Results(Design("empty", [ArmInfo("arm")], [])))],
    ids=["verdicts", "scores", "empty"],
)
async def test_no_key_or_size_breaks_the_overview(source):
    chance = random.Random(3)
    keys = ["up", "down", "left", "right", "end", "pageup", "shift+right", "space", "tab", *"]fsgzm"]
    async with opened(source()) as pilot:
        for size in ((12, 5), (45, 14), (220, 60)):
            await pilot.resize_terminal(*size)
            await pilot.press(*chance.sample(keys, 6))
        await pilot.press("escape")
        await pilot.resize_terminal(*SMALL)
        await until(pilot, lambda: "Sev-1" in text(pilot.app))
        assert "Cases × runs" in text(pilot.app)
