"""The page's case × run grid and its plot of scores, cut to a size that a browser opens at once."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flipwatch.core import wording
from flipwatch.core.explain.rows import outcome_words
from flipwatch.core.model.records import Flag, Outcome
from flipwatch.core.model.results import Results
from flipwatch.core.model.summary import Summary
from flipwatch.core.reports.grid_marks import fresh_count, fresh_runs, untouched_trials
from flipwatch.core.reports.outline.blocks import Bar, Plot, name
from flipwatch.core.summary.tally import Tally
from flipwatch.core.wording.glyphs import GLYPHS, NONCOMPLIANT, SHADES, UNTOUCHED

MOST_CASES = 400
MOST_CELLS = 12_000
MOST_RUNS = 200
_MOST_DOTS = 300  # for each arm


class TrialMark(NamedTuple):
    """How one trial is drawn: its CSS class, its glyph and its tooltip."""

    style: str
    glyph: str
    title: str


class ArmRuns(NamedTuple):
    """One case in one arm."""

    cells: list[TrialMark]
    total: str
    flipping: bool
    anchor: str  # of its traces on the page, or ""


class GridRow(NamedTuple):
    """One case in every arm."""

    case: str
    family: str
    critical: bool
    steady: bool  # passes every run of every arm
    arms: list[ArmRuns]
    fresh: list[ArmRuns]  # a suspect's fresh runs in each arm; none for any other case


class CaseGrid(NamedTuple):
    """The rows that fit on the page, with a legend of the marks in them."""

    arms: list[str]
    rows: list[GridRow]
    legend: dict[str, TrialMark]
    cut: str  # what was left out, or ""


class ScoreStrips(NamedTuple):
    """Each arm's scores as dots on a shared axis."""

    plot: Plot  # each bar spans one sd either side of the mean
    dots: list[list[tuple[float, bool]]]  # for each bar: a score, and whether its run was compliant


def anchor(arm: int, case: int) -> str:
    return f"trace-{arm}-{case}"


def case_grid(results: Results, counts: Tally, arms: list[int], traced: set[tuple[int, int]]) -> CaseGrid:
    design, all_runs = results.design, results.trials.grid.shape[2]
    runs = min(all_runs, MOST_RUNS)
    most = min(MOST_CASES, MOST_CELLS // max(1, runs * len(arms)))
    problems = (counts.sev1, counts.flipping, counts.errors, counts.graded - counts.passed)
    urgency = np.select([(problem[arms] > 0).any(axis=0) for problem in problems], range(len(problems)), 9)
    chosen = np.sort(urgency.argsort(kind="stable")[:most]).tolist()
    families = {family: at for at, family in enumerate(dict.fromkeys(design.cases[c].family for c in chosen))}
    builder = _MarkBuilder(results, counts, runs)
    rows, fresh = [], fresh_runs(results)
    for case in sorted(chosen, key=lambda case: families[design.cases[case].family]):
        info = design.cases[case]
        columns = [builder.runs(arm, case, (arm, case) in traced) for arm in arms]
        again = [_fresh(fresh[case][arm]) for arm in arms] if case in fresh else []
        rows.append(
            GridRow(name(info.id), name(info.family), info.critical, urgency[case] == 9, columns, again)
        )
    cuts = [f"the first {runs:,} of {all_runs:,} runs"] if runs < all_runs else []
    if len(chosen) < len(design.cases):
        cuts.append(f"{wording.out_of(len(chosen), len(design.cases))} cases, sev-1 and flipping ones first")
    cut = f"Showing {' and '.join(cuts)}. The CSV report has every trial." if cuts else ""
    return CaseGrid([name(design.arms[arm].name) for arm in arms], rows, builder.legend, cut)


def _fresh(outcomes: NDArray[np.uint8]) -> ArmRuns:
    finished = map(Outcome, outcomes[outcomes >= Outcome.ERROR].tolist())
    marks = [TrialMark(one.name.lower(), GLYPHS[one], f"fresh run: {outcome_words(one)}") for one in finished]
    return ArmRuns(marks, fresh_count(outcomes), False, "")


class _MarkBuilder:
    """Builds the marks of the grid, and collects their legend."""

    def __init__(self, results: Results, counts: Tally, runs: int) -> None:
        self._trials, self._counts, self._runs = results.trials, counts, runs
        self._scored = results.design.scoring is not None
        scores = self._trials["score"][self._trials["flags"] & Flag.NONCOMPLIANT == 0]
        scores = scores[np.isfinite(scores)]
        low, high = (scores.min(), scores.max()) if len(scores) else (0, 0)
        self._shade_ends = np.linspace(low, high, len(SHADES) + 1)[1:-1]
        self._untouched = untouched_trials(results)
        self.legend: dict[str, TrialMark] = {}

    def runs(self, arm: int, case: int, traced: bool) -> ArmRuns:
        counts = self._counts
        cells = [self._cell(arm, case, run) for run in range(self._runs)]
        total = f"{counts.passed[arm, case]}/{counts.graded[arm, case]}"
        total = wording.score(counts.mean[arm, case]) if self._scored else total
        return ArmRuns(cells, total, bool(counts.flipping[arm, case]), anchor(arm, case) if traced else "")

    def _cell(self, arm: int, case: int, run: int) -> TrialMark:
        trials = self._trials
        outcome, row = Outcome(trials.grid.item(arm, case, run)), trials.rows.item(arm, case, run)
        style, glyph, meaning = outcome.name.lower(), GLYPHS[outcome], outcome_words(outcome)
        words = meaning
        if row >= 0 and outcome == Outcome.ERROR:
            words = outcome_words(outcome, trials["error"].item(row))
        elif row >= 0 and outcome > Outcome.ERROR:
            score = trials["score"].item(row)
            if trials["flags"].item(row) & Flag.NONCOMPLIANT:
                style, glyph, meaning, words = "noncompliant", NONCOMPLIANT, "non-compliant", "non-compliant"
            elif outcome == Outcome.SCORED:
                glyph, meaning = SHADES[int(np.searchsorted(self._shade_ends, score))], "score, low to high"
            elif outcome < Outcome.SEV1 and self._untouched is not None and self._untouched[arm, case, run]:
                style, glyph = f"{style} untouched", UNTOUCHED if outcome == Outcome.PASS else glyph
                words = meaning = f"{meaning}, untouched by the change"
            words += f" {wording.score(score)}" if self._scored else ""
        self.legend.setdefault(style, TrialMark(style, SHADES[::3] if style == "scored" else glyph, meaning))
        return TrialMark(style, glyph, f"run {run + 1}: {words}")


def score_strips(results: Results, summary: Summary, arms: list[int]) -> ScoreStrips | None:
    """Every run of each arm on a shared axis. Where there are many, evenly spaced ranks stand for them."""
    trials, bars, dots = results.trials, [], []
    for arm in arms if summary.scores else ():
        own, shown = (trials["arm"] == arm) & np.isfinite(trials["score"]), summary.arms[arm]
        if shown.mean is None or not own.any():
            continue
        scores, compliant = trials["score"][own], trials["flags"][own] & Flag.NONCOMPLIANT == 0
        ranks = np.linspace(0, len(scores) - 1, min(len(scores), _MOST_DOTS)).round().astype(int)
        picked = np.sort(scores.argsort()[ranks])
        dots.append(list(zip(scores[picked].tolist(), compliant[picked].tolist(), strict=True)))
        sd, text = shown.sd or 0.0, f"{wording.score(shown.mean)}, sd {wording.score(shown.sd)}"
        bars.append(Bar(name(shown.name), "", shown.mean, (shown.mean - sd, shown.mean + sd), text))
    if not bars:
        return None
    every = [score for arm in dots for score, _ in arm]
    axis = min(every), max(every)
    return ScoreStrips(Plot(bars, axis, (wording.score(axis[0]), wording.score(axis[1]))), dots)
