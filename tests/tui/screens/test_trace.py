"""The trial view and the drill-down. After a deliberate change of looks, run with --snapshot-update."""

import random
from contextlib import asynccontextmanager

import pytest
from rich.cells import cell_len

from flipwatch.core.errors import StoreError
from flipwatch.core.model.records import ErrorKind, Flag, Outcome, Rejudgement, Review, Stage, Trial
from flipwatch.core.model.trace import CheckResult, Step, Trace
from flipwatch.tui.app import FlipwatchApp
from flipwatch.tui.screens.trace import TraceScreen, TrialAt, case_screen
from flipwatch.tui.widgets.trace_layout import wrap
from tests.core.explain.sources import MemorySource, support, ticket
from tests.tui.experiments import LARGE, SMALL, PatientPilot, opened, summarised, text, until

both_sizes = pytest.mark.parametrize("size", [SMALL, LARGE], ids=["80x24", "140x42"])


@pytest.fixture(autouse=True)
def own_settings(monkeypatch, tmp_path):
    monkeypatch.setattr("flipwatch.tui.themes.user_config_path", lambda name: tmp_path)
    monkeypatch.delenv("NO_COLOR", raising=False)


async def show(pilot, screen):
    await pilot.app.push_screen(screen)
    await until(pilot, lambda: screen.view.rows and "Reading the runs" not in text(pilot.app))


@asynccontextmanager
async def showing(screen, size=LARGE):
    async with opened(screen.source, size) as pilot:
        await show(pilot, screen)
        yield pilot


async def sees(pilot, *phrases):
    await until(pilot, lambda: all(phrase in text(pilot.app) for phrase in phrases))


def title_at_cursor(screen):
    left, right, _ = screen.view.rows[screen.view.cursor]
    return (left or right).title


@both_sizes
async def test_a_flipping_case_opens_as_a_pass_beside_a_fail(size):
    screen = case_screen(support(), 0, 0, 4)
    async with showing(screen, size) as pilot:
        await sees(pilot, "refund: in 2 of 2 failing runs, 0 of 2 passing", "not known yet")
        assert [line for line in text(pilot.app).splitlines() if "● pass" in line and "✗ fail, sev-3" in line]
        await pilot.press("a")
        assert title_at_cursor(screen) == "call 2: tool escalate"
        await pilot.press("a", "a")
        await sees(pilot, '{"amount": 59, "order": 1182}')
        await pilot.press("d", "d")
        assert title_at_cursor(screen) == "call 3: assistant (output)"
        await pilot.press("D")
        assert title_at_cursor(screen) == "result of refund"
        await pilot.press("escape")
        assert pilot.app.screen is pilot.app.main


async def test_a_long_check_name_keeps_its_verdict_and_the_summary_its_indent():
    name = "makes no refund that the policy has not approved " * 2
    runs = [(one, Trace(checks=[CheckResult(name, one.verdict)])) for one in (Outcome.PASS, Outcome.SEV3)]
    async with showing(case_screen(MemorySource(runs), 0, 0, 1), SMALL) as pilot:
        assert ": pass ≠" in text(pilot.app, "TraceView") and ": fail, sev-3" in text(pilot.app, "TraceView")
        assert all(line[0] in " →" for line in text(pilot.app, "#trace-summary").splitlines()[1:])


async def test_a_star_leads_to_its_step_and_reasoning_stays_folded():
    runs = [ticket(run % 2 == 1, f"Hello {run}") for run in range(10)]
    for _, trace in runs:
        trace.steps.insert(2, Step("reasoning", "A private thought.", call=1))
    screen = case_screen(MemorySource(runs), 0, 0, 1)
    async with showing(screen) as pilot:
        await sees(pilot, "★ refund: in 5 of 5 failing runs", "call 1: reasoning", "18 more characters")
        assert "private" not in text(pilot.app)
        await pilot.press("asterisk")
        await sees(pilot, "★ call 2: tool escalate")
        await pilot.press("f", "/", *"private", "enter")
        await sees(pilot, "A private thought.")


async def test_help_explains_the_marks_of_the_drill_down():
    async with showing(case_screen(support(), 0, 0, 4)) as pilot:
        await pilot.press("question_mark")
        await sees(pilot, "better than chance", "Next difference")


async def test_one_trial_shows_all_that_is_known_of_it():
    source = support()
    source.results.reviews[0, 0, 2] = Review(0, 0, 2, Outcome.SEV3, "against the policy", "payments team")
    source.results.rejudged = [Rejudgement(0, 0, 2, "policy", Outcome.SEV3, [Outcome.PASS, Outcome.SEV3])]
    async with showing(TraceScreen(source, TrialAt(0, 0, 2)), (120, 70)) as pilot:
        await sees(
            pilot,
            *(
                "2.5 s · $0.0031",
                "against the policy",
                "rejudged policy: 1 pass, 1 fail",
                '{"verdict": "fail"}',
            ),
            *("it promises a refund", "I want my money back", "no refund", "has been refunded in full"),
            *("rate_limit, 200 ms, HTTP 429, then waited 1.0 s: slow down", "900 in", "agent started"),
        )


async def test_either_run_changes_by_key_and_by_mouse():
    source = support()
    source.add(
        Trial(0, 0, 3, Outcome.ERROR, ErrorKind.CRASH, Flag.NO_FIXTURE), Trace(error="boom"), Stage.CONTROL
    )
    screen = case_screen(source, 0, 0, 1)
    async with showing(screen) as pilot:
        await pilot.press("]", "}")
        await sees(pilot, "old run 3", "old run 4", "Good day")
        await pilot.press("o")
        await sees(pilot, "new run 3", "new, 4 runs: 4 passed")
        await pilot.press("o")
        await sees(pilot, "control of run 3", "a request had no fixture", "boom")
        await pilot.press("t")
        assert screen.trials == [TrialAt(0, 0, 3)]
        await pilot.click(".trace-side", offset=(len(" old run 3 "), 0))
        await pilot.press("t")
        assert screen.trials == [TrialAt(0, 0, 1), TrialAt(0, 0, 3, Stage.CONTROL)]


@both_sizes
async def test_search_unfolds_and_copy_takes_the_whole_step(size):
    screen = case_screen(support(), 0, 0, 1)
    async with showing(screen, size) as pilot:
        assert "Rule 37" not in text(pilot.app)
        await pilot.press("/", *"RULE 37", "enter")
        await sees(pilot, "37:", "match 1 of 1")
        await pilot.press("c")
        assert pilot.app.clipboard == screen.source.trace(0, 0, 1).steps[0].text
        await pilot.press("enter")
        assert "37:" not in text(pilot.app)
        await pilot.press("/", *"[zz", "enter")
        await sees(pilot, "“[zz” is not here")
        await pilot.press("/", "escape")
        assert pilot.app.screen is screen


async def test_arrows_pass_over_every_line_and_a_click_unfolds():
    screen = TraceScreen(
        MemorySource([(Outcome.PASS, Trace(output="\n".join(f"line {n}." for n in range(40)), log="last"))]),
        TrialAt(0, 0, 1),
    )
    async with showing(screen, SMALL) as pilot:
        await pilot.click("TraceView", offset=(5, 8))
        seen = ""
        for _ in range(12):
            seen += text(pilot.app)
            await pilot.press("down")
        assert all(f"line {n}." in seen for n in range(40))
        assert title_at_cursor(screen) == "log"


async def test_a_huge_output_opens_on_its_difference_and_can_be_searched():
    filler = "lorem ipsum " * 600_000
    runs = [
        (outcome, Trace(output=f"{filler}was {outcome.name} {filler}needle"))
        for outcome in (Outcome.PASS, Outcome.SEV3)
    ]
    async with showing(case_screen(MemorySource(runs), 0, 0, 1)) as pilot:
        await sees(pilot, "PASS", "SEV3", "more characters")
        await pilot.press("/", *"needle", "enter")
        await until(pilot, lambda: text(pilot.app, "TraceView").count("needle") == 2)
        await pilot.press("left")
        assert "needle" not in text(pilot.app, "TraceView")


async def test_hostile_text_stays_text():
    hostile = "[bold red]x[/] [@click=app.quit]y \x1b[2J\ud800"
    trace = Trace(output=hostile, steps=[Step("tool_call", name=hostile, arguments=hostile)])
    source = MemorySource([(Outcome.PASS, Trace()), (Outcome.SEV3, trace)])
    source.results.design.arms[0].name = source.results.design.cases[0].id = "[/b]"
    async with showing(case_screen(source, 0, 0, 1)) as pilot:
        assert text(pilot.app).count("[bold red]x[/] [@click=app.quit]y ␛[2J\\ud800") == 4
        await sees(pilot, "Case [/b]", "[/b] run 1")


async def test_a_trial_that_finishes_while_open_appears():
    source = support()
    async with showing(case_screen(source, 1, 0, 5)) as pilot:
        await sees(pilot, "has not finished")
        source.add(Trial(1, 0, 5, Outcome.ERROR, ErrorKind.TIMEOUT), Trace(error="no reply in 300 s"))
        await sees(pilot, "error: timeout", "no reply in 300 s", "live errors: 1 timeout")


async def test_a_trace_that_cannot_be_read_says_why(monkeypatch):
    def damaged(*cell):
        raise StoreError("the file is damaged")

    source = support()
    monkeypatch.setattr(source, "trace", damaged)
    async with opened(source) as pilot:
        await pilot.app.push_screen(case_screen(source, 0, 0, 1))
        await pilot.press("d", "c", "f", "end", "enter", "down", "pagedown")
        await sees(pilot, "the file is damaged")


@pytest.mark.parametrize("seed", range(10))
def test_wrapping_loses_nothing_and_never_overflows(seed):
    chance = random.Random(seed)
    words, width = (
        "".join(chance.choices(["a", "bb ", " ", "\n", "漢", "é", "x" * 30], k=300)),
        chance.randint(6, 40),
    )
    lines = [words[start:end] for start, end in wrap(words, width)]
    assert "".join("".join(lines).split()) == "".join(words.split())
    assert max(map(cell_len, lines)) <= width


@both_sizes
@pytest.mark.parametrize("name", ["flip", "trial", "no colour"])
def test_looks(name, size, snap_compare, monkeypatch):
    source = support()
    if name == "no colour":
        monkeypatch.setenv("NO_COLOR", "1")

    async def open_it(pilot):
        await summarised(pilot)
        await show(pilot, case_screen(source, int(name == "trial"), 0, 2))
        await PatientPilot(pilot.app).press(*["end"] * (name == "no colour"))

    assert snap_compare(FlipwatchApp(source), terminal_size=size, run_before=open_it)
