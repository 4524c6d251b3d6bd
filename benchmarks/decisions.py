"""How often the rule is wrong, and what it saves: `python -m benchmarks.decisions`.

Everything here is simulated and seeded, so the table comes out the same on any machine.
"""

import argparse
from bisect import bisect_left
from collections.abc import Callable
from functools import cache, partial
from math import inf
from statistics import fmean

import numpy as np

from benchmarks.simulation import SUITES, Experiment, calls, fixed_design, spoiled
from flipwatch.core.model.records import Outcome, Stage, Trial
from flipwatch.core.model.results import Results
from flipwatch.core.model.rule import Rule
from flipwatch.core.runner.scheduler import Slot
from flipwatch.core.stats.arrays import Floats
from flipwatch.core.summary import summarise
from flipwatch.core.summary.analysis import Analysis
from flipwatch.core.summary.findings import Evidence
from flipwatch.core.summary.hunt import broken

CASES, MARGIN, ALPHA, POWER = 50, 0.05, 0.05, 0.8
MOST_CAP = 3  # a sequential design may plan up to this many times the fixed design's runs
PLANNED_RUNS, WATCHED_RUNS, WARM_RUNS, BROKEN = 20, 40, 10, 3
SLOW = {"concurrency": 32, "slow_failures": True}
Arms = Callable[[str, int], Floats]


def suite(kind: str, seed: int) -> Floats:
    return SUITES[kind](np.random.default_rng(seed), CASES)


def identical(kind: str, seed: int) -> Floats:
    return np.array([suite(kind, seed)] * 2)


def rearranged(kind: str, seed: int) -> Floats:
    """Equal means, with different cases passing."""
    return np.array([suite(kind, seed), np.roll(suite(kind, seed), 1)])


def apart(kind: str, seed: int, effect: float) -> Floats:
    return np.array([spoiled(suite(kind, seed), effect), suite(kind, seed)])


def finding(results: Results) -> str:
    return summarise(results).comparisons[0].finding


def false_winners(kind: str, arms: Arms, repeats: int, **runner: int) -> float:
    rule = Rule(stop_early=True, min_runs=1)
    experiments = (
        Experiment(arms(kind, seed), PLANNED_RUNS, rule, seed, **runner) for seed in range(repeats)
    )
    return fmean(finding(each.run()) in ("better", "worse") for each in experiments)


def left_zero(results: Results) -> bool:
    """Whether the interval of the difference left 0 out at any look. No way of stopping errs more often."""
    crossings = Evidence(Analysis(results), "pass", 1, ALPHA).crossings
    return min(crossings.better, crossings.worse) < inf


def ever_excluded(kind: str, arms: Arms, repeats: int) -> float:
    return fmean(left_zero(fixed_design(arms(kind, seed), WATCHED_RUNS, seed)) for seed in range(repeats))


def adaptively_excluded(kind: str, arms: Arms, repeats: int) -> float:
    rule = Rule(adaptive=True)
    experiments = (Experiment(arms(kind, seed), PLANNED_RUNS, rule, seed, **SLOW) for seed in range(repeats))
    return fmean(left_zero(each.run()) for each in experiments)


def fixed_winners(kind: str, arms: Arms, repeats: int) -> float:
    views = (Analysis(fixed_design(arms(kind, seed), 5, seed)) for seed in range(repeats))
    return fmean(
        Evidence(view, "pass", 1, ALPHA).ruling(inf).finding in ("better", "worse") for view in views
    )


@cache
def fixed_power(kind: str, runs: int, repeats: int) -> float:
    designs = (fixed_design(apart(kind, seed, MARGIN), runs, seed) for seed in range(repeats))
    return fmean(finding(results) == "better" for results in designs)


def fixed_runs(kind: str, repeats: int) -> int:
    """The fewest runs with which the fixed design finds an effect of one margin four times in five."""
    return bisect_left(range(32), POWER, lo=1, key=lambda runs: fixed_power(kind, runs, repeats))


@cache
def by_cap(kind: str, margins: int, way: str, min_runs: int, repeats: int) -> tuple[Floats, Floats]:
    """For a plan of 0, 1, 2… runs: the mean number of calls, and how often the candidate is better."""
    most = MOST_CAP * max(min_runs, fixed_runs(kind, repeats))
    rule = Rule(stop_early=True, min_runs=min_runs, adaptive=way != "early stop")
    spent, found = np.zeros((2, most + 1))
    for seed in range(repeats):
        arms = apart(kind, seed, margins * MARGIN)
        warm = fixed_design(arms[:1], WARM_RUNS, seed + repeats) if way == "warmed" else None
        results = Experiment(arms, most, rule, seed, warm=warm).run()
        spent += np.bincount(results.trials["run"], minlength=most + 1).cumsum()
        found[results.trials["run"].max() :] += finding(results) == "better"
    return spent / repeats, found / repeats


def spending(kind: str, margins: int, way: str, min_runs: int, repeats: int) -> tuple[float, float]:
    """Calls as a share of the fixed design's, and how often the candidate is found better.

    The plan is the shortest with the fixed design's power at one margin, or else the longest tried.
    """
    runs = fixed_runs(kind, repeats)
    _, power = by_cap(kind, 1, way, min_runs, repeats)
    cap = min(len(power) - 1, max(min_runs, int(power.searchsorted(fixed_power(kind, runs, repeats) - 1e-9))))
    spent, found = by_cap(kind, margins, way, min_runs, repeats)
    return float(spent[cap]) / (2 * CASES * runs), float(found[cap])


def calls_to_name(kind: str, seed: int, *, hunt: bool, concurrency: int) -> int:
    """The candidate always fails three of the baseline's steadiest cases. Without `hunt`, none is rerun."""
    arms = identical(kind, seed)
    victims = np.argsort(-arms[0], kind="stable")[:BROKEN].tolist()
    arms[1, victims] = 0
    losses = np.zeros(CASES, int)
    waiting: dict[tuple[Stage, int, int], int] = {}

    def named(slot: Slot, trial: Trial) -> bool:
        pair = slot.stage, slot.case, slot.run
        if slot.case not in victims or (other := waiting.pop(pair, None)) is None:
            waiting[pair] = trial.outcome
            return False
        losses[slot.case] += Outcome.PASS in (other, trial.outcome)
        return bool(broken(losses, 0 * losses, CASES, ALPHA).any())

    results = Experiment(arms, WATCHED_RUNS, Rule(hunt=hunt), seed, concurrency, one_by_one=True).run(
        until=named
    )
    assert not hunt or {*map(str, victims)} & {*summarise(results).comparisons[0].broken_cases}
    return calls(results)


def hunting(kind: str, repeats: int, concurrency: int) -> tuple[float, float]:
    """The calls that the hunt takes to name a broken case, and their share of what plain rounds take."""
    hunted, plain = (
        fmean(calls_to_name(kind, seed, hunt=hunt, concurrency=concurrency) for seed in range(repeats))
        for hunt in (True, False)
    )
    return hunted, hunted / plain


def false_alarms(kind: str, repeats: int) -> float:
    experiments = (Experiment(identical(kind, s), PLANNED_RUNS, Rule(hunt=True), s) for s in range(repeats))
    return fmean(bool(summarise(each.run()).comparisons[0].broken_cases) for each in experiments)


def print_row(name: str, cells: list[str]) -> None:
    print(f"| {' | '.join([name, *cells])} |", flush=True)


def print_head(title: str) -> None:
    print()
    print_row(title, list(SUITES))
    print("|---" * (len(SUITES) + 1) + "|")


def print_errors(repeats: int) -> None:
    print_head("False winners")
    ways = (
        ("early stop, slow failures", partial(false_winners, **SLOW), 5),
        (f"watched for {WATCHED_RUNS} runs", ever_excluded, 50),
        (f"adaptive, slow failures, watched for {PLANNED_RUNS} runs", adaptively_excluded, 10),
        ("fixed design of 5 runs", fixed_winners, 10),
    )
    for name, arms in (("Identical arms", identical), ("Equal means", rearranged)):
        for way, rate, times in ways:
            count = times * repeats
            print_row(f"{name}, {way} ({count:,})", [f"{rate(kind, arms, count):.1%}" for kind in SUITES])
    name = f"Identical arms, a case named by the hunt ({2 * repeats:,})"
    print_row(name, [f"{false_alarms(kind, 2 * repeats):.1%}" for kind in SUITES])


def print_calls(repeats: int) -> None:
    for min_runs in (1, 5):
        print_head(f"Calls (found better), `min_runs = {min_runs}`")
        fixed = ((kind, fixed_runs(kind, repeats)) for kind in SUITES)
        print_row(
            "Fixed design", [f"{runs} runs ({fixed_power(kind, runs, repeats):.0%})" for kind, runs in fixed]
        )
        for margins, name in enumerate(("No effect", "One margin", "Two margins")):
            for way in ("early stop", "adaptive", "warmed"):
                cells = (spending(kind, margins, way, min_runs, repeats) for kind in SUITES)
                print_row(f"{name}, {way}", [f"{spent:.2f}× ({found:.0%})" for spent, found in cells])


def print_hunt(repeats: int) -> None:
    print_head("Calls to name a broken case")
    for concurrency in (2, 8):
        cells = (hunting(kind, repeats, concurrency) for kind in SUITES)
        print_row(f"{concurrency} in flight", [f"{spent:.0f} ({share:.2f}×)" for spent, share in cells])


def main() -> None:
    tables = {"errors": print_errors, "calls": print_calls, "hunt": print_hunt}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=tables, help="print one table")
    parser.add_argument("--repeats", type=int, default=200, help="experiments a figure; errors use multiples")
    options = parser.parse_args()
    for name in [options.only] if options.only else tables:
        tables[name](options.repeats)


if __name__ == "__main__":
    main()
