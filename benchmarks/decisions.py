"""How often a finding is wrong, and what `stop_early`, `adaptive` and `hunt` save.

Run it as `python -m benchmarks.decisions`. Everything here is simulated and seeded,
so the tables come out the same on any machine.
"""

import argparse
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import cache, partial
from math import inf
from statistics import fmean

import numpy as np

from benchmarks.gate import print_table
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
        Evidence(view, "pass", 1, ALPHA).ruling(inf).look.finding in ("better", "worse") for view in views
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


def print_errors(kinds: list[str], repeats: int) -> None:
    ways = (
        ("early stop, slow failures", partial(false_winners, **SLOW), 2),
        (f"watched for {WATCHED_RUNS} runs", ever_excluded, 20),
        (f"adaptive, slow failures, watched for {PLANNED_RUNS} runs", adaptively_excluded, 2),
        ("fixed design of 5 runs", fixed_winners, 20),
    )
    rows = (
        [
            f"{name}, {way} ({times * repeats:,})",
            *(f"{rate(kind, arms, times * repeats):.1%}" for kind in kinds),
        ]
        for name, arms in (("Identical arms", identical), ("Equal means", rearranged))
        for way, rate, times in ways
    )
    print_table(["False winners", *kinds], rows)


def print_calls(kinds: list[str], repeats: int) -> None:
    def rows(min_runs: int) -> Iterator[list[str]]:
        fixed = ((kind, fixed_runs(kind, repeats)) for kind in kinds)
        yield [
            "Fixed design",
            *(f"{runs} runs ({fixed_power(kind, runs, repeats):.0%})" for kind, runs in fixed),
        ]
        for margins, name in enumerate(("No effect", "One margin", "Two margins")):
            for way in ("early stop", "adaptive", "warmed"):
                cells = (spending(kind, margins, way, min_runs, repeats) for kind in kinds)
                yield [f"{name}, {way}", *(f"{spent:.2f}× ({found:.0%})" for spent, found in cells)]

    for min_runs in (1, 5):
        print_table([f"Calls (found better), `min_runs = {min_runs}`", *kinds], rows(min_runs))


def print_hunt(kinds: list[str], repeats: int) -> None:
    def row(concurrency: int) -> list[str]:
        cells = (hunting(kind, repeats, concurrency) for kind in kinds)
        return [f"{concurrency} in flight", *(f"{spent:.0f} ({share:.2f}×)" for spent, share in cells)]

    print_table(["Calls to name a broken case", *kinds], map(row, (2, 8)))


def main() -> None:
    tables = {"errors": print_errors, "calls": print_calls, "hunt": print_hunt}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=tables, help="print one table")
    parser.add_argument("--suites", choices=SUITES, nargs="+", default=["typical", "agentic"])
    parser.add_argument("--repeats", type=int, default=100, help="experiments a figure; errors use multiples")
    options = parser.parse_args()
    for name in [options.only] if options.only else tables:
        tables[name](options.suites, options.repeats)


if __name__ == "__main__":
    main()
