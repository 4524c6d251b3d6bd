"""How each screen looks. After a deliberate change: pytest tests/tui/test_snapshots.py --snapshot-update"""

import pytest

from flipwatch.tui.app import FlipwatchApp
from tests.tui.experiments import (
    LARGE,
    SMALL,
    START,
    PatientPilot,
    failing,
    running,
    scored,
    shared_with_a_suspect,
    summarised,
    triage,
)

SCREENS = {
    "empty": (lambda: running(0), "dark", []),
    "running": (lambda: running(backoff_until=START + 12), "dark", []),
    "finished": (lambda: triage(control=True), "light", []),
    "failing": (failing, "no colour", []),
    "scored": (scored, "colour-blind", []),
    "decision": (triage, "dark", ["d"]),
    "scores": (scored, "dark", ["o"]),
    "shared": (shared_with_a_suspect, "light", []),
    "review": (triage, "dark", ["v"]),
}


@pytest.mark.parametrize("size", [SMALL, LARGE], ids=["80x24", "140x42"])
@pytest.mark.parametrize("name", SCREENS)
def test_screen(name, size, snap_compare, monkeypatch, tmp_path):
    source, theme, keys = SCREENS[name]
    monkeypatch.setattr("flipwatch.tui.widgets.status.time", lambda: START)
    monkeypatch.setattr("flipwatch.tui.themes.user_config_path", lambda name: tmp_path)
    if theme == "no colour":
        monkeypatch.setenv("NO_COLOR", "1")
    else:
        monkeypatch.delenv("NO_COLOR", raising=False)
        (tmp_path / "settings.toml").write_text(f'theme = "{theme}"')

    async def open_it(pilot):
        await summarised(pilot)
        await PatientPilot(pilot.app).press(*keys)

    assert snap_compare(FlipwatchApp(source()), terminal_size=size, run_before=open_it)
