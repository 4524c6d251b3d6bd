"""Simulated suites, run through the product's own scheduler and summary."""

import heapq
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flipwatch.core.model.records import Flag, Outcome, Stage, Trial
from flipwatch.core.model.results import ArmInfo, CaseInfo, Design, Progress, Results
from flipwatch.core.model.rule import Rule, Scoring
from flipwatch.core.runner.scheduler import Scheduler, Slot
from flipwatch.core.stats.arrays import Bools, Floats

Suite = Callable[[np.random.Generator, int], Floats]
SUITES: dict[str, Suite] = {  # each case's chance of passing
    "typical": lambda rng, cases: rng.beta(0.217, 0.076, cases),
    "coin": lambda rng, cases: np.full(cases, 0.9),
    "hard": lambda rng, cases: (rng.random(cases) >= 0.1).astype(float),
    "ceiling": lambda rng, cases: rng.beta(1.94, 0.06, cases),
    "agentic": lambda rng, cases: rng.beta(0.642, 0.858, cases),
}
Scores = Callable[[np.random.Generator, Floats], Floats]
SCORES: dict[str, Scores] = {  # a score for each trial, whose mean is its case's chance
    "normal": lambda rng, means: rng.normal(means, 0.1),
    "lognormal": lambda rng, means: means * rng.lognormal(-(1.5**2) / 2, 1.5, means.shape),
    "sometimes 0": lambda rng, means: (rng.random(means.shape) < means) * rng.normal(1, 0.02, means.shape),
}
SLOW_FAILURE = 10  # times as long as a pass


def spoiled(chances: Floats, effect: float) -> Floats:
    """An arm that loses the same share of every case's passes, `effect` in all."""
    return chances * max(0.0, 1 - effect / chances.mean())


def unstarted(arms: int, cases: int, runs: int, rule: Rule, seed: int) -> Results:
    infos = (
        [ArmInfo(chr(ord("A") + arm)) for arm in range(arms)],
        [CaseInfo(str(case)) for case in range(cases)],
    )
    return Results(
        Design("simulated", *infos, runs, seed, rule, simulated=True), Progress("running", runs=runs)
    )


def fixed_design(chances: Floats, runs: int, seed: int) -> Results:
    """Every trial of [arm, case] chances at once: with no rule to stop it, the order does not matter."""
    results = unstarted(*chances.shape, runs, Rule(min_runs=1), seed)
    passed = np.random.default_rng([seed, runs]).random((*chances.shape, runs)) < chances[:, :, None]
    arm, case, run = np.indices(passed.shape).reshape(3, -1)
    outcome = np.where(passed, Outcome.PASS, Outcome.SEV3).ravel()
    results.trials.add_columns({"arm": arm, "case": case, "run": run + 1, "outcome": outcome})
    results.progress.status = "complete"
    return results


@dataclass
class Experiment:
    """A runner with simulated arms and a simulated clock."""

    chances: Floats  # [arm, case]
    runs: int
    rule: Rule
    seed: int
    concurrency: int = 8
    slow_failures: bool = False
    warm: Results | None = None
    one_by_one: bool = False  # even where the order of the trials cannot matter
    families: int = 0
    scores: str = ""  # a key of SCORES, in place of verdicts
    stored_runs: int = 0  # of a stored baseline
    untouched: Bools | None = None  # cases that share every call, and so repeat the baseline's trials
    results: Results = field(init=False)

    def __post_init__(self) -> None:
        self.results = unstarted(*self.chances.shape, self.runs, self.rule, self.seed)
        self._rng, design = np.random.default_rng([self.seed, 1]), self.results.design
        self._drawn = np.zeros((*self.chances.shape, 0))
        self._untouched = np.zeros(len(design.cases), bool) if self.untouched is None else self.untouched
        design.scoring, design.share = Scoring("score") if self.scores else None, bool(self._untouched.any())
        for case in design.cases if self.families else ():
            case.family = f"family {int(case.id) % self.families}"
        if self.stored_runs:
            design.arms[0].stored = "earlier"
            self._fill(range(1), range(self.stored_runs))

    def run(
        self, until: Callable[[Slot, Trial], bool] = lambda slot, trial: False, *, runs: int = 0
    ) -> Results:
        """Run the plan; or, like `resume --repeat`, up to this many runs."""
        results, rule = self.results, self.rule
        results.progress = Progress("running", runs=runs or self.runs)
        if not (rule.stop_early or rule.adaptive or rule.hunt or self.slow_failures or self.one_by_one):
            made = int(results.trials["run"][results.trials["arm"] == len(self.chances) - 1].max(initial=0))
            self._fill(range(bool(self.stored_runs), len(self.chances)), range(made, results.progress.runs))
        scheduler = Scheduler(results, self.warm)
        flying: list[tuple[float, int, Slot, Trial]] = []
        finished: dict[Stage, list[Trial]] = {Stage.LIVE: [], Stage.HUNT: [], Stage.CONFIRM: []}
        now, tickets, stop = 0.0, count(), False
        while not stop:
            while len(flying) < self.concurrency and (slot := scheduler.next()):
                trial = self._trial(slot)
                seconds = SLOW_FAILURE if self.slow_failures and trial.outcome == Outcome.SEV3 else 1
                heapq.heappush(flying, (now + seconds, next(tickets), slot, trial))
            if not flying:
                break
            now = flying[0][0]
            while flying and flying[0][0] == now:
                *_, slot, trial = heapq.heappop(flying)
                scheduler.record(slot, trial)
                finished[slot.stage].append(trial)
                stop |= until(slot, trial)
        for stage, trials in finished.items():
            results.stage(stage).add(trials)
        results.chances.update(scheduler.new_chances())
        progress = results.progress
        progress.status, progress.reason = "stopped" if stop else "complete", scheduler.ended
        progress.ended_early = bool(progress.reason)
        return results

    def _draw(self, chances: Floats) -> Floats:
        if self.scores:
            return SCORES[self.scores](self._rng, chances)
        return (self._rng.random(chances.shape) < chances).astype(float)

    def _values(self, runs: int) -> Floats:
        """[arm, case, run - 1] of the live trials, for at least this many runs."""
        if runs > (have := self._drawn.shape[2]):
            more = self._draw(self.chances[:, :, None].repeat(max(runs - have, have), axis=2))
            shared = slice(max(0, self.stored_runs - have) if self.stored_runs else None)
            more[1:, self._untouched, shared] = more[0, self._untouched, shared]
            self._drawn = np.dstack((self._drawn, more))
        return self._drawn

    def _columns(self, arm: Any, case: Any, run: Any, values: Any) -> dict[str, NDArray[Any]]:
        shared = (arm > 0) & self._untouched[case] & (run <= (self.stored_runs or run))
        outcome = Outcome.SCORED.value if self.scores else np.where(values, Outcome.PASS, Outcome.SEV3)
        flags, score = shared * Flag.UNTOUCHED.value, values if self.scores else np.nan
        return {"arm": arm, "case": case, "run": run, "outcome": outcome, "flags": flags, "score": score}

    def _fill(self, arms: range, runs: range) -> None:
        """Make these trials at once: with no rule to stop them, their order does not matter."""
        arm, case, run = (each.ravel() for each in np.meshgrid(arms, range(self.chances.shape[1]), runs))
        if len(arm):
            values = self._values(runs.stop)[arm, case, run]
            self.results.trials.add_columns(self._columns(arm, case, run + 1, values))

    def _trial(self, slot: Slot) -> Trial:
        stage, arm, case, run = slot
        if stage == Stage.LIVE:
            value = self._values(run).item(arm, case, run - 1)
        else:
            value = self._draw(self.chances[arm, case : case + 1]).item()
        shared = stage == Stage.LIVE and arm and self._untouched[case] and run <= (self.stored_runs or run)
        flags = Flag.UNTOUCHED.value if shared else 0
        if self.scores:
            return Trial(arm, case, run, Outcome.SCORED, flags=flags, score=value)
        return Trial(arm, case, run, Outcome.PASS if value else Outcome.SEV3, flags=flags)


def calls(results: Results) -> int:
    return len(results.trials) + len(results.hunt) + len(results.confirm)
