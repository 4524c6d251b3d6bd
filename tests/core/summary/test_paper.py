"""docs/scores.md gives the figures of "Identical Runs, Different Results" (arXiv 2609.33812)."""

import os
import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from flipwatch.tui.cli import flipwatch

SAMPLES = os.environ.get("FLIPWATCH_SAMPLES")
PAGE = Path(__file__).parents[3] / "docs" / "scores.md"
FIGURES = {
    "report study2.csv": [
        "10 of 312 runs, among them the 7 best scores",
        "0.7695 among compliant runs, 0.8293 among all",
        "median sd within an arm 0.0107; range of the arms' means 0.0095",
        *(f" {chance}% " for chance in (28.3, 31.5, 32.9, 40.9, 41.1, 43.6)),
    ],
    "select study2.csv": [" 1 0.7412 ", " 3 0.7493 ", " 5 0.7526 ", " 10 0.7548 "],
    "plan study2.csv": ["sd 0.0107 between runs", "pi > opencode 0.0053 0.49 36.4% 28.3% 22.8% 14.5% 66.2"],
    "report study2.csv study3.csv": [
        "glm-5.3 over glm-5.3-flash: +0.0091 pooled; 21.0 runs",
        "hermes +0.0067, opencode +0.0055, pi +0.0152; interaction χ² 12.3, p = 0.002",
        "Gain retained 32.8%",
    ],
}


@pytest.mark.skipif(not SAMPLES, reason="FLIPWATCH_SAMPLES is not set")
@pytest.mark.parametrize("command", FIGURES)
def test_the_documented_commands_give_the_published_figures(command, monkeypatch):
    page = PAGE.read_text()
    assert f'flipwatch {command} "$@"' in page
    flags = shlex.split(re.search(r"^set -- ((?:.*\\\n)*.*)", page, re.MULTILINE)[1].replace("\\\n", " "))
    monkeypatch.chdir(Path(SAMPLES) / "paper")
    result = CliRunner().invoke(flipwatch, [*command.split(), *flags])
    printed = " ".join(result.stdout.split()) + " "
    assert result.exit_code == 0
    assert [figure for figure in FIGURES[command] if figure not in printed] == []
