"""The attempt to keep: the best by the selection score among those that kept the rules."""

import numpy as np
from msgspec import Struct

from flipwatch.core.errors import FlipwatchError
from flipwatch.core.model.records import Outcome, Verdict
from flipwatch.core.model.results import Source
from flipwatch.core.model.rule import Scoring
from flipwatch.core.model.summary import BestOf
from flipwatch.core.model.trace import Trace
from flipwatch.core.stats.arrays import Floats, mean_of, number
from flipwatch.core.summary.analysis import Analysis
from flipwatch.core.summary.scores import best_of_curve, compliant, retained, selection_column
from flipwatch.core.summary.stopping import good_sign
from flipwatch.core.summary.tally import numbers


class Pick(Struct, kw_only=True):
    """The attempt that was chosen for one case."""

    arm: str
    case: str
    run: int
    selection: float
    score: float
    best_possible: float  # the best primary score of any attempt that could have been chosen
    gap: float  # how much better that is than `score`
    later: float | None
    verdict: Verdict | None
    severity: int | None
    cost: float | None
    passed_over: int  # non-compliant attempts with a better selection score
    output: str
    artifacts: list[str]


class ArmAttempts(Struct):
    """The same figures for one arm alone."""

    name: str
    best: Pick | None  # only where there is one case
    best_of: list[BestOf]
    retained: float | None


class BestAttempts(Struct, kw_only=True):
    """The attempt to keep for each case, and what choosing among more attempts buys."""

    scoring: Scoring
    simulated: bool
    complete: bool
    attempts: int
    noncompliant: int
    errors: int
    best: list[Pick]  # for each case that has a compliant attempt, from any arm
    gap: float | None  # the mean of theirs; None where the primary score itself chooses
    without: list[str]  # the cases that have none
    best_of: list[BestOf]
    retained: float | None
    arms: list[ArmAttempts]


def select(source: Source) -> BestAttempts:
    analysis = Analysis(source.results)
    design, every = analysis.design, range(len(analysis.design.arms))
    if not design.scoring:
        raise FlipwatchError(
            f"{design.name} has no score to select by: "
            "give the suite a [score] table, or name a column with --score"
        )
    picker = _Picker(source, analysis)
    picks = [picker.best(case, every) for case in range(len(design.cases))]
    return BestAttempts(
        scoring=design.scoring,
        simulated=design.simulated,
        complete=analysis.progress.status == "complete",
        attempts=int(analysis.tally.finished.sum()),
        noncompliant=int(np.count_nonzero(analysis.outcomes != analysis.grid)),
        errors=int(analysis.tally.errors.sum()),
        best=[pick for pick in picks if pick],
        gap=mean_of(np.array([pick.gap for pick in picks if pick])) if design.scoring.selection else None,
        without=[case.id for case, pick in zip(design.cases, picks, strict=True) if not pick],
        best_of=best_of_curve(analysis, every),
        retained=retained(analysis, every),
        arms=[
            ArmAttempts(
                info.name,
                picker.best(0, range(arm, arm + 1)) if len(design.cases) == 1 else None,
                best_of_curve(analysis, [arm]),
                retained(analysis, [arm]),
            )
            for arm, info in enumerate(design.arms)
        ],
    )


class _Picker:
    """Finds the best compliant attempt at a case."""

    def __init__(self, source: Source, analysis: Analysis) -> None:
        self._source, self._analysis, self._sign = source, analysis, good_sign(analysis.design, "score")
        column = analysis.results.trials[selection_column(analysis)]
        self._merit: Floats = self._sign * numbers(column, analysis.grid, analysis.rows)
        scores = self._sign * compliant(analysis, "score", range(len(analysis.grid)))
        usable = ~np.isnan(self._merit + scores)
        self._scores = np.where(usable, scores, -np.inf)
        self._eligible = np.where(usable, self._merit, -np.inf)

    def best(self, case: int, arms: range) -> Pick | None:
        """Of attempts that tie, the earliest run."""
        analysis, among = self._analysis, (slice(arms.start, arms.stop), case)
        eligible = self._eligible[among].T
        if (merit := eligible.max(initial=-np.inf)) == -np.inf:
            return None
        before, place = divmod(int(eligible.argmax()), len(arms))
        arm, run = arms[place], before + 1
        trial, trace = (
            analysis.results.trials.find(arm, case, run),
            self._source.trace(arm, case, run) or Trace(),
        )
        assert trial
        broke_rules = analysis.outcomes[among] != analysis.grid[among]
        return Pick(
            arm=analysis.design.arms[arm].name,
            case=analysis.design.cases[case].id,
            run=run,
            selection=float(self._sign * merit),
            score=trial.score,
            best_possible=float(self._sign * self._scores[among].max()),
            gap=float(self._scores[among].max() - self._scores[arm, case, before]),
            later=number(trial.later),
            verdict=Outcome(trial.outcome).verdict,
            severity=Outcome(trial.outcome).severity,
            cost=number(trial.cost),
            passed_over=int(np.count_nonzero(broke_rules & (self._merit[among] > merit))),
            output=trace.output,
            artifacts=trace.artifacts,
        )
