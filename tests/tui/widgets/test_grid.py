import random

import pytest
from rich.cells import cell_len

from flipwatch.core.model.records import Outcome, Stage, Trial
from flipwatch.core.model.results import ArmInfo, CaseInfo
from flipwatch.core.model.rule import Scoring
from flipwatch.tui.screens.trace import TraceScreen, TrialAt
from flipwatch.tui.widgets.names import fit
from tests.tui.experiments import (
    SMALL,
    opened,
    plain,
    running,
    scored,
    shared_with_a_suspect,
    text,
    triage,
    until,
)


def rows(pilot):
    return [line[1:-2].strip() for line in text(pilot.app, "#grid").splitlines()[1:-1]]


def shown_cases(pilot):
    return [row.split()[0].lstrip("◆") for row in rows(pilot) if "-0" in row]


def under_cursor(pilot):
    return pilot.app.main.grid.border_subtitle


async def change(pilot, *trials):
    before = pilot.app.main.snapshot
    pilot.app.source.results.trials.add(trials)
    pilot.app.source.changed = True
    await until(pilot, lambda: pilot.app.main.snapshot is not before)


async def test_a_row_shows_each_arms_runs_its_count_and_whether_it_flips():
    async with opened(running()) as pilot:
        shown = [" ".join(row.split()) for row in rows(pilot)]
        assert "outage-03 ● ✗ ● ✗ · · 2/4~ ● ✗ ● ✗ · · 2/4~" in shown
        assert "billing-06 ● ● ● ◌ · · 3/3 ● ● ● ◌ · · 3/3" in shown
        assert "◆refund-04 ● ● ● · · · 3/3 ● ! ● · · · 2/3~" in shown
        assert "▾ outage 26/32 26/32" in shown


async def test_filters_keep_the_cases_that_they_name():
    async with opened(triage(), (140, 48)) as pilot:
        found = []
        for _ in range(5):
            await pilot.press("f")
            found.append(shown_cases(pilot))
        flipping = ["outage-03", "billing-02", "billing-03", "billing-07", "refund-04", "refund-06"]
        failing = ["outage-03", "outage-06", "billing-02", "billing-07", "refund-04", "refund-06"]
        assert found == [flipping, failing, ["billing-05"], ["refund-04"], ["outage-06"]]
        await pilot.press("escape")
        assert len(shown_cases(pilot)) == 24


async def test_finding_by_text_and_finding_nothing():
    async with opened(triage(), SMALL) as pilot:
        await pilot.press("slash", *"D-07", "enter")
        assert shown_cases(pilot) == ["refund-07"]
        await pilot.press("slash", *"[/x", "enter", "down", "right", "enter", "space")
        assert "None of 24 cases" in text(pilot.app, "#grid")
        await pilot.press("slash", "escape")
        assert pilot.app.main.grid.options.text == ""


async def test_names_sort_by_their_numbers():
    async with opened(plain(["c-010", "c-09", "b-0100"], 2)) as pilot:
        await pilot.press(*"ssss")
        assert shown_cases(pilot) == ["b-0100", "c-09", "c-010"]


async def test_the_cursor_stays_on_its_case_while_rows_move():
    async with opened(plain([f"case-0{n}" for n in range(60)], 2), SMALL) as pilot:
        await pilot.press("s", "s", "end", "up")
        await change(pilot, Trial(0, 58, 1, Outcome.SEV3))
        assert shown_cases(pilot)[0] == "case-058"
        assert under_cursor(pilot) == "case-058 run 1: fail"


async def test_sorting_shows_the_top_of_the_list_and_keeps_the_cursors_case():
    async with opened(plain([f"case-0{n}" for n in range(60)], 2), SMALL) as pilot:
        await change(pilot, Trial(0, 30, 1, Outcome.SEV3))
        await pilot.press("end", "s")
        assert shown_cases(pilot)[0] == "case-030"
        assert under_cursor(pilot) == "case-059 run 1: pass"
        await pilot.press("down")
        assert under_cursor(pilot) == "case-030 run 1: fail"


async def test_the_cursor_finds_its_case_in_results_that_were_read_again():
    async with opened(plain(["b", "c"], 2)) as pilot:
        await pilot.press("down")
        pilot.app.source.results = plain(["a", "b", "c"], 2).results
        await change(pilot)
        assert under_cursor(pilot) == "c run 1: pass"


async def test_families_fold_by_key_and_by_click():
    async with opened(triage()) as pilot:
        await pilot.press("space")
        assert shown_cases(pilot)[0] == "billing-01"
        await pilot.click("#grid", offset=(5, 2))
        assert shown_cases(pilot)[0] == "outage-01"
        await pilot.press("z")
        assert shown_cases(pilot) == []


async def test_a_click_selects_a_trial_and_a_second_opens_it():
    async with opened(triage()) as pilot:
        y, line = next((y, line) for y, line in enumerate(text(pilot.app).splitlines()) if " E " in line)
        await pilot.click(offset=(line.index(" E ") + 1, y))
        assert under_cursor(pilot) == "old billing-05 run 2: error"
        await pilot.click(offset=(line.index(" E ") + 1, y))
        await until(pilot, lambda: isinstance(pilot.app.screen, TraceScreen))
        assert pilot.app.screen.trials == [TrialAt(0, 12, 2)]


async def test_enter_opens_a_flipping_case_as_a_pass_beside_a_fail():
    async with opened(triage()) as pilot:
        await pilot.press("down", "down", "enter")
        await until(pilot, lambda: isinstance(pilot.app.screen, TraceScreen))
        assert sorted(trial.run % 2 for trial in pilot.app.screen.trials) == [0, 1]


async def test_many_runs_scroll_with_the_arms_side_by_side():
    async with opened(plain(["a", "b"], 100, ("x", "y")), SMALL) as pilot:
        await change(pilot, Trial(0, 0, 100, Outcome.SEV3), Trial(1, 0, 100, Outcome.SEV2))
        await pilot.press("right_square_bracket", "left")
        assert under_cursor(pilot) == "x a run 100: fail"
        assert "–100 of 100" in rows(pilot)[1]
        assert "✗" in rows(pilot)[2] and "▲" in rows(pilot)[2]


async def test_one_case_wraps_its_runs():
    async with opened(plain(["task"], 200), SMALL) as pilot:
        assert sum(row.count("●") for row in rows(pilot) if "pass" not in row) == 200
        await pilot.press("end", "shift+right")
        assert under_cursor(pilot) == "task run 200: pass"


async def test_scores_are_shaded_and_rule_breakers_marked():
    async with opened(scored()) as pilot:
        cells = "".join(row for row in rows(pilot) if " / " in row)
        assert cells.count("⊘") == 3
        assert {"▁", "▄", "▇"} <= set(cells)


async def test_a_family_of_scores_shows_its_mean():
    source = plain([CaseInfo(name, name[0]) for name in ("a1", "a2", "b1")], 2, scoring=Scoring("auc"))
    source.results.trials.add(
        Trial(0, case, run, Outcome.SCORED, score=case + run / 10) for case in range(3) for run in (1, 2)
    )
    async with opened(source) as pilot:
        assert "▾ a mean 0.6500" in [" ".join(row.split()) for row in rows(pilot)]


async def test_wide_characters_keep_the_columns_aligned():
    async with opened(plain(["plain", "日本語のケース", "é🙂" * 30], 3), SMALL) as pilot:
        starts = {cell_len(line[: line.index("●")]) for line in text(pilot.app, "#grid").splitlines()[2:5]}
        assert len(starts) == 1


async def test_cases_arms_and_runs_may_grow():
    async with opened(plain(["first-01"], 1)) as pilot:
        design = pilot.app.source.results.design
        design.cases.append(CaseInfo("later-02"))
        design.arms.append(ArmInfo("second"))
        await change(pilot, Trial(1, 1, 3, Outcome.SEV2))
        assert shown_cases(pilot) == ["first-01", "later-02"]
        assert "second" in rows(pilot)[0] and "▲" in rows(pilot)[2]


@pytest.mark.parametrize("seed", range(3))
def test_a_fitted_name_has_exactly_its_width(seed):
    chance = random.Random(seed)
    for _ in range(300):
        name, width = "".join(chance.choices("ab 日🙂é", k=chance.randrange(30))), chance.randrange(25)
        assert cell_len(fit(name, width)) == width


async def test_untouched_trials_are_marked_and_a_suspects_fresh_runs_open():
    async with opened(shared_with_a_suspect()) as pilot:
        rows = [" ".join(row.strip("┃ ").split()) for row in text(pilot.app, "#grid").splitlines()]
        assert "↳ fresh runs ●●●●●●●●●● 10/10 ✗✗✗✗✗✗✗✗✗✗ 0/10" in rows
        assert "c1 ● ● ● ● ● 5/5 ○ ○ ○ ○ ○ 5/5" in rows
        await pilot.press("down", "right_square_bracket", "enter")
        await until(pilot, lambda: isinstance(pilot.app.screen, TraceScreen))
        assert pilot.app.screen.trials == [TrialAt(1, 0, 1, Stage.CONFIRM)]
