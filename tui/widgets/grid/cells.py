"""How one trial looks in the grid, and the legend that explains it."""

from itertools import groupby

import numpy as np
from numpy.typing import NDArray
from rich.cells import cell_len

from flipwatch.core.model.records import Outcome
from flipwatch.core.reports.grid_marks import fresh_count
from flipwatch.core.wording import score
from flipwatch.core.wording.glyphs import GLYPHS, NONCOMPLIANT, SHADES, UNTOUCHED
from flipwatch.tui.glyphs import COLOURS, CRITICAL, FLIPPING, NAMES, Styled
from flipwatch.tui.snapshot import Snapshot

CURSOR = "bold reverse $foreground on $background"
_CURSOR_ON_SHADE = "$foreground on $pending"  # reversed, a low bar would read as a high one
ALARM = "bold reverse $sev1 on $background"

_LOOKS: dict[int, Styled] = {outcome: (GLYPHS[outcome], COLOURS[outcome]) for outcome in Outcome}
_LOOKS[Outcome.SEV1] = (GLYPHS[Outcome.SEV1], ALARM)
_NO_RUN = (" ", "")
_SHADED = {Outcome.SCORED, Outcome.PASS}  # a fail keeps its glyph
_LEGEND = [Outcome.PASS, Outcome.SEV3, Outcome.SEV2, Outcome.SEV1, Outcome.UNCLEAR, Outcome.ERROR]


def draw_runs(
    snapshot: Snapshot, arm: int, case: int, runs: range, pitch: int, cursor: int = -1
) -> list[Styled]:
    """One arm's runs of one case, `pitch` cells apart. Runs count from 0 here."""
    at = (arm, case, slice(runs.start, runs.stop))
    outcomes = snapshot.grid[at].tolist()
    looks = [_LOOKS[outcome] for outcome in outcomes]
    if snapshot.progress.case_runs:  # the runs that were added to another case are no gap in this one
        looks = [
            _NO_RUN if run >= snapshot.progress.runs_of(case) and outcome == Outcome.SKIPPED else look
            for run, outcome, look in zip(runs, outcomes, looks, strict=True)
        ]
    if scores := snapshot.scores:
        low, high = scores.compliant_span
        shares = ((scores.values[at] - low) / (high - low or 1)).clip(0, 1)
        for run in np.flatnonzero(np.isfinite(shares)).tolist():
            if outcomes[run] in _SHADED:
                looks[run] = (SHADES[round(shares[run] * (len(SHADES) - 1))], looks[run][1])
    for run in np.flatnonzero(snapshot.untouched[at]).tolist() if snapshot.untouched is not None else ():
        glyph, style = looks[run]
        if outcomes[run] != Outcome.SEV1:
            looks[run] = (UNTOUCHED, style) if glyph == GLYPHS[Outcome.PASS] else (glyph, f"dim {style}")
    for run in np.flatnonzero(snapshot.noncompliant[at]).tolist():
        if outcomes[run] != Outcome.SEV1:
            looks[run] = (NONCOMPLIANT, "bold $fault")
    if cursor in runs:
        glyph = looks[cursor - runs.start][0]
        looks[cursor - runs.start] = (glyph, _CURSOR_ON_SHADE if glyph in SHADES else CURSOR)
    gap = " " * (pitch - 1)
    parts: list[Styled] = []
    for style, alike in groupby(looks, key=lambda look: look[1]):
        parts += [(gap.join(glyph for glyph, _ in alike), style), (gap, "")][:pitch]
    return parts


def draw_fresh_runs(outcomes: NDArray[np.uint8], width: int) -> list[Styled]:
    """A suspect's fresh runs in one arm, in exactly `width` cells. Short of room, the count goes first."""
    started = outcomes[outcomes != Outcome.PENDING].tolist()
    marks = [_LOOKS[outcome] for outcome in started] if len(started) < width else []
    count = fresh_count(outcomes) if started else ""
    gap = " " if marks else ""
    rest = f"{gap}{count}" if len(marks) + len(gap + count) < width else ""
    return [*marks, (rest.ljust(width - len(marks)), "$muted")]


def describe(snapshot: Snapshot, arm: int, case: int, run: int) -> str:
    """The state of one trial in words. Runs count from 0 here."""
    outcome = Outcome(snapshot.grid[arm, case, run])
    words = [] if outcome == Outcome.SCORED else [NAMES[outcome]]
    if snapshot.scores and np.isfinite(value := float(snapshot.scores.values[arm, case, run])):
        words.append(score(value))
    if snapshot.noncompliant[arm, case, run]:
        words.append("non-compliant")
    if snapshot.untouched is not None and snapshot.untouched[arm, case, run]:
        words.append("untouched")
    return ", ".join(words)


def legend(snapshot: Snapshot, width: int, most_lines: int) -> list[list[Styled]]:
    """The glyphs on show with their names, the most needed first, in as many lines as they take."""
    lines: list[list[Styled]] = [[]]
    used = 0
    for look, name in _legend_entries(snapshot):
        size = cell_len(look[0]) + 1 + cell_len(name)
        if used and used + size > width:
            lines.append([])
            used = 0
        lines[-1] += [look, (f" {name}  ", "$muted")]
        used += size + 2
    return lines[:most_lines]


def _legend_entries(snapshot: Snapshot) -> list[tuple[Styled, str]]:
    present = snapshot.present - {Outcome.SKIPPED} if snapshot.progress.case_runs else snapshot.present
    entries = []
    if scores := snapshot.scores:
        shades = (
            SHADES[::2],
            COLOURS[Outcome.PASS if Outcome.PASS in present else Outcome.SCORED],
        )
        entries.append((shades, " to ".join(map(score, scores.compliant_span))))
        present = present - _SHADED
    if snapshot.noncompliant.any():
        entries.append(((NONCOMPLIANT, "bold $fault"), "non-compliant"))
    entries += [(_LOOKS[outcome], NAMES[outcome]) for outcome in _LEGEND if outcome in present]
    if snapshot.untouched is not None:
        entries.append(((UNTOUCHED, COLOURS[Outcome.PASS]), "untouched"))
    if len(snapshot.index.cases) > 1 and snapshot.tally.flipping.any():
        entries.append(((FLIPPING, "bold $fault"), "flips"))
    if len(snapshot.index.cases) > 1 and snapshot.index.any_critical:
        entries.append(((CRITICAL, "$fault"), "critical"))
    waiting = (Outcome.RUNNING, Outcome.PENDING, Outcome.SKIPPED)
    return entries + [(_LOOKS[outcome], NAMES[outcome]) for outcome in waiting if outcome in present]
