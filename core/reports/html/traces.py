"""The page's traces: two runs of each flipping case, the sev-1 trials and the forks, within a budget."""

from typing import NamedTuple

import numpy as np

from flipwatch.core.explain.case import Explanation, explain_case
from flipwatch.core.explain.excerpts import Excerpt, changes, start_at_difference
from flipwatch.core.explain.fork_findings import ForkFindings, findings_for_case
from flipwatch.core.explain.rows import Passage, Relation, Row, read_passages, side_by_side
from flipwatch.core.explain.runs import TrialAt, flip_pair
from flipwatch.core.explain.words import Ranges
from flipwatch.core.model.results import Source
from flipwatch.core.reports.html.grid import anchor
from flipwatch.core.reports.outline.blocks import name
from flipwatch.core.summary.tally import Tally

MOST_CASES = 40
MOST_ROWS = 120  # for each case
MOST_CHARACTERS = 1_000_000  # of trace text, after which no further case is added
_EXCERPT = 1200
_SHARED_EXCERPT = 400


class Side(NamedTuple):
    """An excerpt of a passage, and how many characters are left out on either side."""

    passage: Passage
    pieces: list[tuple[str, bool]]  # text, and whether the other side lacks it
    before: int
    after: int


class PageRow(NamedTuple):
    """One row of a trace's table."""

    relation: str
    sides: list[Side | None]


class CaseTraces(NamedTuple):
    """One case in one arm."""

    place: tuple[int, int]
    anchor: str
    case: str
    arm: str
    runs: list[int]
    explanation: Explanation
    rows: list[PageRow]
    rows_left_out: int
    forks: list[ForkFindings]  # one for each run that was forked


class Traces(NamedTuple):
    """The page's section of traces."""

    shown: list[CaseTraces]
    left_out: int


def case_traces(source: Source, counts: Tally, arms: list[int]) -> Traces:
    sev1, passed, graded = counts.sev1[arms], counts.passed[arms], counts.graded[arms].clip(min=1)
    forked = np.zeros(counts.sev1.shape, bool)
    for fork in source.results.forks:
        forked[fork.arm, fork.case] = True
    forked = forked[arms]
    wanted = np.nonzero(counts.flipping[arms] | (sev1 > 0) | forked)
    imbalance = abs(passed[wanted] / graded[wanted] - 0.5).round(9)
    order = np.lexsort((wanted[1], imbalance, sev1[wanted] == 0, ~forked[wanted]))
    shown: list[CaseTraces] = []
    characters = 0
    for at in order[:MOST_CASES]:
        arm, case = arms[wanted[0][at]], int(wanted[1][at])
        if characters < MOST_CHARACTERS and (traces := _case(source, arm, case)):
            shown.append(traces)
            sides = (side for row in traces.rows for side in row.sides if side)
            characters += sum(len(text) + 16 for side in sides for text, _ in side.pieces)
    return Traces(shown, len(order) - len(shown))


def _case(source: Source, arm: int, case: int) -> CaseTraces | None:
    design = source.results.design
    forks = findings_for_case(source, arm, case)
    worst = TrialAt(arm, case, int(source.results.trials.grid[arm, case].argmax()) + 1)
    worst = forks[0].target.at if forks else worst
    if source.trace(*worst) is None:
        return None
    trials = flip_pair(source.results, worst) or (worst,)
    rows = side_by_side(*(read_passages(source, at) for at in trials))
    return CaseTraces(
        place=(arm, case),
        anchor=anchor(arm, case),
        case=name(design.cases[case].id),
        arm=name(design.arms[arm].name),
        runs=[at.run for at in trials],
        explanation=explain_case(source, arm, case),
        rows=[_page_row(row, len(trials)) for row in _kept_rows(rows)],
        rows_left_out=max(0, len(rows) - MOST_ROWS),
        forks=forks,
    )


def _kept_rows(rows: list[Row]) -> list[Row]:
    """Of too many rows, keep what is not a step, then the differing actions, then the differing words."""
    ranks = {Relation.ACTION: 1, Relation.WORDING: 2}

    def rank(at: int) -> int:
        return ranks.get(rows[at].relation, 3) if rows[at].is_step else 0

    return [rows[at] for at in sorted(sorted(range(len(rows)), key=rank)[:MOST_ROWS])]


def _page_row(row: Row, sides: int) -> PageRow:
    passages = (row.left, row.right)[:sides]
    texts = [passage.text if passage else "" for passage in passages]
    start = start_at_difference(texts[0], texts[1], _EXCERPT // 2) if row.compared else 0
    size = _SHARED_EXCERPT if sides > 1 and row.relation == Relation.SAME else _EXCERPT
    excerpts = [Excerpt.of(text, start, size) for text in texts]
    changed = changes(*excerpts) if row.compared else ([], [])
    return PageRow(
        row.relation.name.lower() if sides > 1 else "alone",
        [
            passage and Side(passage, _pieces(excerpt.text, ranges), excerpt.before, excerpt.after)
            for passage, excerpt, ranges in zip(passages, excerpts, changed, strict=False)
        ],
    )


def _pieces(text: str, changed: Ranges) -> list[tuple[str, bool]]:
    edges = [0, *(edge for both in changed for edge in both), len(text)]
    return [(text[edges[at] : edges[at + 1]], at % 2 == 1) for at in range(len(edges) - 1)]
