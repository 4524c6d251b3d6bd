"""Simulated suites, run through the product's own scheduler and summary."""

import heapq
import random
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

import numpy as np

from flipwatch.core.model.records import Outcome, Stage, Trial
from flipwatch.core.model.results import ArmInfo, CaseInfo, Design, Progress, Results
from flipwatch.core.model.rule import Rule
from flipwatch.core.runner.scheduler import Scheduler, Slot
from flipwatch.core.stats.arrays import Floats

Suite = Callable[[np.random.Generator, int], Floats]
SUITES: dict[str, Suite] = {  # each case's chance of passing
    "typical": lambda rng, cases: rng.beta(0.217, 0.076, cases),
    "coin": lambda rng, cases: np.full(cases, 0.9),
    "hard": lambda rng, cases: (rng.random(cases) >= 0.1).astype(float),
    "ceiling": lambda rng, cases: rng.beta(1.94, 0.06, cases),
    "agentic": lambda rng, cases: rng.beta(0.642, 0.858, cases),
}
SLOW_FAILURE = 10  # times as long as a pass


def spoiled(chances: Floats, effect: float) -> Floats:
    """An arm that loses the same share of every case's passes, `effect` in all."""
    return chances * (1 - effect / chances.mean())


def unstarted(arms: int, cases: int, runs: int, rule: Rule, seed: int) -> Results:
    infos = [ArmInfo("AB"[arm]) for arm in range(arms)], [CaseInfo(str(case)) for case in range(cases)]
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

    def run(self, until: Callable[[Slot, Trial], bool] = lambda slot, trial: False) -> Results:
        results = unstarted(*self.chances.shape, self.runs, self.rule, self.seed)
        scheduler, luck, chances = (
            Scheduler(results, self.warm),
            random.Random(self.seed),
            self.chances.tolist(),
        )
        flying: list[tuple[float, int, Slot, Trial]] = []
        finished: dict[Stage, list[Trial]] = {Stage.LIVE: [], Stage.HUNT: [], Stage.CONFIRM: []}
        now, tickets, stop = 0.0, count(), False
        while not stop:
            while len(flying) < self.concurrency and (slot := scheduler.next()):
                passed = luck.random() < chances[slot.arm][slot.case]
                seconds = SLOW_FAILURE if self.slow_failures and not passed else 1
                trial = Trial(slot.arm, slot.case, slot.run, Outcome.PASS if passed else Outcome.SEV3)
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
        status = "stopped" if stop else "complete"
        results.progress = Progress(
            status, runs=self.runs, reason=scheduler.ended, ended_early=bool(scheduler.ended)
        )
        return results


def calls(results: Results) -> int:
    return len(results.trials) + len(results.hunt) + len(results.confirm)
