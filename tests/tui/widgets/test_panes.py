import numpy as np

from flipwatch.core.model.records import Flag, Outcome, Stage, Trial
from flipwatch.core.model.results import CaseInfo
from flipwatch.core.wording import Scale
from flipwatch.tui.screens.trace import TraceScreen, TrialAt
from flipwatch.tui.snapshot import take_snapshot
from flipwatch.tui.widgets.band_chart import Band, band_chart
from flipwatch.tui.widgets.plots import Axis, bar, strip
from flipwatch.tui.widgets.status import StatusBar
from tests.tui.experiments import SMALL, failing, opened, plain, running, scored, settled, text, triage, until


def words(pilot, selector):
    return " ".join(text(pilot.app, selector).replace("│", " ").replace("┃", " ").replace("║", " ").split())


async def opened_trials(pilot):
    await until(pilot, lambda: isinstance(pilot.app.screen, TraceScreen))
    return pilot.app.screen.trials


async def test_the_worked_example_is_on_the_screen():
    passes = [5] * 33 + [0] * 8 + [1, 1, 2, 2, 2, 2, 3, 3, 4]
    source = plain([f"case-{n}" for n in range(50)], 5)
    source.results.trials.add(
        Trial(0, case, run + 1, Outcome.SEV3) for case, count in enumerate(passes) for run in range(count, 5)
    )
    async with opened(source, SMALL) as pilot:
        intervals = words(pilot, "#intervals")
        assert "74%" in intervals and "61–83" in intervals and "50 cases × 5 runs" in intervals
        assert "9 of 50 (18%) 8 66%" in words(pilot, "#flips")


async def test_a_sev1_is_counted_explained_and_opens_its_trial():
    async with opened(triage()) as pilot:
        assert "1 sev-1" in words(pilot, "StatusBar")
        assert "new refund-04 run 2 policy: promised a refund" in words(pilot, "#sev1")
        await pilot.click("#sev1", offset=(6, 1))
        assert await opened_trials(pilot) == [TrialAt(1, 19, 2)]


async def test_the_control_stands_beside_the_live_errors_and_opens_a_failure():
    async with opened(triage(control=True)) as pilot:
        control = words(pilot, "#control")
        assert "old 0 of 20 replays failed live errors 1/144 (1 timeout)" in control
        assert "new 2 of 20 replays failed (2 timeout) live errors 0/144" in control
        assert "overhead 12 ms/12 ms" in control and control.count("one live failure") == 1
        assert "new 5 of 24 (21%) 1 of 10 (10%)" in words(pilot, "#flips")
        await pilot.press("shift+tab", "down", "enter")
        assert await opened_trials(pilot) == [TrialAt(1, 7, 1, Stage.CONTROL)]


async def test_overlap_and_rule_breaking_are_plain_on_a_small_screen():
    async with opened(scored(), SMALL) as pilot:
        intervals = words(pilot, "#intervals")
        assert "The arms overlap" in intervals and "The 3 best scores are non-compliant" in intervals


async def test_the_status_bar_says_why_it_stopped():
    async with opened(failing(), SMALL) as pilot:
        status = words(pilot, "StatusBar")
        assert "stopped" in status and "The quota is exhausted" in status and "another model" in status


def test_the_status_bar_wraps_nothing_before_it_has_a_width():
    status = StatusBar()
    status.show(take_snapshot(failing().results), None, "")
    assert str(status.content) == "Opening…"


async def test_a_pane_that_shrinks_to_an_exact_fit_has_no_scrollbar():
    async with opened(running()) as pilot:
        await pilot.resize_terminal(140, 41)
        await settled(pilot)
        pane = pilot.app.screen.query_one("#intervals")
        assert pane.virtual_size.height == pane.size.height and not pane.show_vertical_scrollbar


async def test_a_backoff_counts_down(monkeypatch):
    now = 1000.0
    monkeypatch.setattr("flipwatch.tui.widgets.status.time", lambda: now)
    async with opened(running(backoff_until=1030.0)) as pilot:
        assert "170/288 · 8.0/s" in words(pilot, "StatusBar")
        assert "for 30 s" in words(pilot, "StatusBar")
        now = 1031.0
        await until(pilot, lambda: "Backing off" not in words(pilot, "StatusBar"))


async def test_the_decision_names_cases_and_owners_and_a_moved_case_opens_both_arms():
    async with opened(triage()) as pilot:
        await pilot.press("d")
        assert "› refund-04 Owner: refund team." in words(pilot, "#gate")
        assert "old passed 123 4 lost old did not 6 won 10" in words(pilot, "#comparison")
        await pilot.press("tab", "down", "enter")
        assert await opened_trials(pilot) == [TrialAt(0, 19, 2), TrialAt(1, 19, 2)]


async def test_markup_and_escapes_in_names_stay_text():
    nasty = "[b]x\x1b[31m[/]"
    cases = [CaseInfo(f"{nasty}{n}", family=f"{nasty}{n % 2}", critical=True, owner=nasty) for n in range(3)]
    source = plain(cases, 2, (f"a{nasty}", f"b{nasty}"))
    source.results.design.name = source.results.progress.reason = nasty
    source.results.trials.add([Trial(1, 0, 1, Outcome.SEV1), Trial(1, 1, 1, Outcome.UNCLEAR)])
    async with opened(source, (200, 50)) as pilot:
        for keys in ([], ["d"], ["escape", "v"]):
            await pilot.press(*keys)
            assert "\x1b" not in text(pilot.app)
            assert "[b]x␛[31m[/]" in text(pilot.app)


async def test_five_arms_all_show_their_rate_on_a_small_screen():
    source = plain([f"case-{n}" for n in range(10)], 5, "abcde")
    source.results.trials.add(Trial(4, case, 1, Outcome.SEV3) for case in range(10))
    async with opened(source, SMALL) as pilot:
        assert words(pilot, "#intervals").count("100% [") == 4 and "80% [" in words(pilot, "#intervals")


async def test_a_finding_that_does_not_extend_to_similar_cases_says_so():
    source = plain([f"case-{n}" for n in range(12)], 40, ("old", "new"))
    source.results.trials.add(Trial(0, case, run + 1, Outcome.SEV3) for case in range(2) for run in range(40))
    async with opened(source, SMALL) as pilot:
        assert "better on this suite" in words(pilot, "#intervals")


async def test_costs_count_only_the_mishaps_that_were_seen():
    source = triage()
    source.results.trials.add([Trial(1, 0, 1, Outcome.PASS, flags=Flag.RETRIED)])
    async with opened(source) as pilot:
        await pilot.press("o")
        assert "retried 0 1" in words(pilot, "#costs") and "refused" not in text(pilot.app)


async def test_a_long_name_gives_way_to_its_count():
    source = plain(["long" * 40, "short"], 5)
    source.results.trials.add([Trial(0, 0, 2, Outcome.SEV1)])
    async with opened(source) as pilot:
        assert "passes 4 of 5" in words(pilot, "#flips") and "long run 2" in words(pilot, "#sev1")


async def test_one_arm_with_no_floor_shows_no_pass_and_no_comparison():
    async with opened(plain(["a", "b"], 5)) as pilot:
        assert "No minimum pass rate is set" in words(pilot, "StatusBar")
        assert "MEASURED" in text(pilot.app) and "PASS" not in text(pilot.app)
        await pilot.press("d")
        assert pilot.app.screen.query("#gate") and not pilot.app.screen.query("#comparison")


def test_the_chart_shades_the_interval_around_a_line_for_the_mean():
    band = Band("old", "this suite", [(1, 0.3, 0.0, 1.0), (2, 0.3, 0.0, 1.0), (4, 0.6, 0.5, 0.875)])
    assert [row.plain for row in band_chart([band], Scale(rates=True), 22, 4)] == [
        "100% │███████▇▇▆▆▆▅▅▄▄",
        "     │            ╭───",
        "     │────────────╯▅▆█",  # the lower edge is drawn in the background's colour, over the band
        "  0% │      ▂▃▅▆█     ",
        "     └ old ── 4 trials",
    ]


def test_a_bar_puts_its_ends_and_middle_where_the_axis_says():
    assert bar(Axis(0, 1, 11), 0.5, (0.2, 0.9), "").plain == "  ├──●───┤ "
    assert bar(Axis(-1, 1, 11), 0.6, (0.4, 1), "", zero=True).plain == "     │ ├●─┤"


def test_a_strip_plot_marks_rule_breakers_and_leaves_out_missing_scores():
    scores = np.array([0, 2, 2, 2, np.nan, 10])
    assert strip(Axis(0, 10, 11), scores, scores == 10, 1, 1).plain == "•┃●       ⊘"


async def test_an_inexact_replay_is_counted_and_opens():
    source = plain(["a", "b"], 2)
    source.results.control.add(
        [Trial(0, 0, 1, Outcome.PASS), Trial(0, 1, 1, Outcome.PASS, flags=Flag.INEXACT)]
    )
    async with opened(source) as pilot:
        control = words(pilot, "#control")
        assert "0 of 2 replays failed; 1 inexact" in control and "replay of b run 1 inexact" in control
        await pilot.press("shift+tab", "enter")
        assert await opened_trials(pilot) == [TrialAt(0, 1, 1, Stage.CONTROL)]
