"""Results built from a few characters, or from arrays."""

import numpy as np

from flipwatch.core.model.records import ErrorKind, Flag, Outcome, Trial
from flipwatch.core.model.results import ArmInfo, CaseInfo, Design, Progress, Results
from flipwatch.core.model.rule import Rule, Scoring

LETTERS = {
    "P": Outcome.PASS,
    "F": Outcome.SEV3,
    "2": Outcome.SEV2,
    "1": Outcome.SEV1,
    "?": Outcome.UNCLEAR,
    "E": Outcome.ERROR,
    ".": Outcome.PENDING,
    "-": Outcome.SKIPPED,
}


def from_grid(grid, *, status="complete", cases=None, arms=None, columns=None, **design):
    """Outcomes [arm, case, run]; `columns` are arrays of the same shape."""
    grid = np.asarray(grid, np.uint8)
    design.setdefault("runs", grid.shape[2])
    arms = arms or [ArmInfo(chr(ord("A") + arm)) for arm in range(len(grid))]
    cases = cases or [CaseInfo(f"c{case}") for case in range(grid.shape[1])]
    results = Results(Design("test", arms, cases, **design), Progress(status=status, runs=grid.shape[2]))
    finished = grid >= Outcome.ERROR
    arm, case, run = np.nonzero(finished)
    given = {name: np.broadcast_to(values, grid.shape)[finished] for name, values in (columns or {}).items()}
    errors = np.where(grid[finished] == Outcome.ERROR, ErrorKind.TIMEOUT, 0)
    cells = {"arm": arm, "case": case, "run": run + 1, "outcome": grid[finished], "error": errors}
    results.trials.add_columns(cells | given)
    results.trials.grid[grid == Outcome.SKIPPED] = Outcome.SKIPPED
    return results


def from_text(*arms, **options):
    """Each arm is a string of cases, such as "PPF PE?"."""
    return from_grid([[[LETTERS[run] for run in case] for case in arm.split()] for arm in arms], **options)


def from_passes(passes, **options):
    return from_grid(np.where(passes, Outcome.PASS, Outcome.SEV3), **options)


def from_scores(scores, *, noncompliant=False, columns=None, **options):
    """NaN is an error."""
    scores = np.asarray(scores, float)
    options.setdefault("scoring", Scoring("score"))
    columns = {"score": scores, "flags": np.where(noncompliant, Flag.NONCOMPLIANT, 0), **(columns or {})}
    return from_grid(np.where(np.isnan(scores), Outcome.ERROR, Outcome.SCORED), columns=columns, **options)


def blank(arms, cases, runs, *, seed=0, **rule):
    """An experiment before its first trial."""
    return from_grid(np.zeros((arms, cases, runs)), status="running", seed=seed, rule=Rule(**rule))


def worked_example():
    passes = [5] * 33 + [0] * 8 + [1, 1, 2, 2, 2, 2, 3, 3, 4]
    return from_text(" ".join("P" * count + "F" * (5 - count) for count in passes))


def rotated(text):
    """The same cases, with their runs turned so that no run number is worse than another."""
    cases = text.split()
    return " ".join(case[at % len(case) :] + case[: at % len(case)] for at, case in enumerate(cases)) + " "


def rerun(results, case, *arms):
    """Add a suspect's fresh runs; each arm's are a string such as "PPF"."""
    results.confirm.add(
        Trial(arm, case, run, LETTERS[letter])
        for arm, letters in enumerate(arms)
        for run, letter in enumerate(letters, 1)
    )
    return results
