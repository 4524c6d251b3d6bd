"""How often the gate blocks, passes or waits: `python -m benchmarks.gate`.

Everything here is simulated and seeded, and goes through the product's scheduler and gate.
"""

import argparse
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import numpy as np

from benchmarks.simulation import SUITES, Experiment, spoiled
from flipwatch.core.model.comparison import Decision
from flipwatch.core.model.results import Results, Selection
from flipwatch.core.model.rule import Rule
from flipwatch.core.stats.arrays import Bools, Floats
from flipwatch.core.summary import summarise
from flipwatch.core.summary.analysis import Analysis
from flipwatch.core.summary.arms import gate_figures
from flipwatch.core.summary.gate import decide
from flipwatch.core.summary.tally import tally

MARGIN = 0.05
Change = Callable[[Floats, Bools], Floats]  # from each case's chance, and the cases that it may touch


def lowered(chances: Floats, touched: Bools, loss: float) -> Floats:
    """The touched cases lose the same share of their passes, so that the suite loses `loss`."""
    changed = chances.copy()
    changed[touched] = spoiled(chances[touched], loss / touched.mean())
    return changed


CHANGES: dict[str, Change] = {
    "the same": lambda chances, touched: chances,
    "1 margin worse": lambda chances, touched: lowered(chances, touched, MARGIN),
    "2 margins worse": lambda chances, touched: lowered(chances, touched, 2 * MARGIN),
    "best case broken": lambda chances, touched: chances * (np.arange(len(chances)) != chances.argmax()),
}
SIZES = (("typical", 20), ("typical", 50), ("typical", 200), ("agentic", 50), ("agentic", 200))


@dataclass(frozen=True)
class Way:
    """A way to run a comparison."""

    runs: int = 5
    cases: int = 50
    candidates: int = 1
    rule: Rule = field(default_factory=Rule)
    added: tuple[int, ...] = ()  # the totals that it is resumed to, with a look at each
    imported: bool = False
    touched: float = 1.0  # under 1, calls are shared, and the change reaches only this share of the cases
    options: dict[str, Any] = field(default_factory=dict)  # of `Experiment`


WAYS = {
    "50 cases × 5 runs": Way(),
    "20 cases × 5 runs": Way(cases=20),
    "200 cases × 1 run": Way(runs=1, cases=200),
    "10 families": Way(options={"families": 10}),
    "10 families, runs added 9 times, up to 80": Way(
        added=(6, 7, 8, 10, 14, 20, 30, 50, 80), options={"families": 10}
    ),
    "3 candidates": Way(candidates=3),
    "imported": Way(imported=True),
    "`stop_early`, 20 runs": Way(20, rule=Rule(stop_early=True)),
    "`adaptive`, 10 runs": Way(10, rule=Rule(adaptive=True)),
    "`hunt`": Way(rule=Rule(hunt=True)),
    "stored baseline of 5 runs, runs added": Way(added=(10, 20, 40), options={"stored_runs": 5}),
    "stored baseline of 50 runs, `stop_early`": Way(
        20, rule=Rule(stop_early=True), options={"stored_runs": 50}
    ),
    "shared calls, a fifth of the cases touched": Way(touched=0.2),
    "the same against a stored baseline": Way(touched=0.2, options={"stored_runs": 10}),
    "normal scores, runs added": Way(added=(10, 20), options={"scores": "normal", "families": 10}),
    "lognormal scores, runs added": Way(added=(10, 20), options={"scores": "lognormal"}),
    "scores that are sometimes 0, runs added": Way(added=(10, 20), options={"scores": "sometimes 0"}),
}


def decisions(kind: str, change: Change, way: Way, seed: int) -> Iterator[list[Decision]]:
    """The candidates' decisions at each look. A block at the planned end is final, so nothing follows it."""
    chances = SUITES[kind](np.random.default_rng(seed), way.cases)
    touched = np.arange(way.cases) < way.touched * way.cases
    arms = np.array([chances, *[change(chances, touched)] * way.candidates])
    experiment = Experiment(arms, way.runs, way.rule, seed, untouched=~touched, **way.options)
    for runs in (way.runs, *way.added):
        results = experiment.run(runs=runs)
        analysis = Analysis(_as_imported(results) if way.imported else results)
        figures = [gate_figures(analysis, arm) for arm in range(len(arms))]
        decide(analysis, figures)
        yield (found := [arm.gate.decision for arm in figures[1:]])
        if runs == way.runs and set(found) == {"blocked"}:
            return


def _as_imported(results: Results) -> Results:
    results.design.origin, results.design.runs = "table", None
    return Results(results.design, results.progress, results.trials)


def shares(kind: str, cases: int, change: str, repeats: int) -> list[float]:
    """Blocked, undecided and passed, of a fixed design of 5 runs."""
    counts = Counter(
        next(decisions(kind, CHANGES[change], Way(cases=cases), seed))[0] for seed in range(repeats)
    )
    return [counts[decision] / repeats for decision in ("blocked", "undecided", "pass")]


def false_blocks(kind: str, way: Way, repeats: int) -> float:
    """How often any of the identical candidates is blocked, at any look."""
    found = (decisions(kind, CHANGES["the same"], way, seed) for seed in range(repeats))
    return fmean(any("blocked" in look for look in looks) for looks in found)


def false_passes(kind: str, way: Way, repeats: int) -> float:
    """How often a candidate that is one margin worse passes, at any look."""

    def lose_a_margin(chances: Floats, touched: Bools) -> Floats:
        return lowered(chances, touched, MARGIN * (chances.mean() if way.options.get("scores") else 1))

    found = (decisions(kind, lose_a_margin, way, seed) for seed in range(repeats))
    return fmean(any(look[0] == "pass" for look in looks) for looks in found)


def called_fixed(kind: str, runs: int, repeats: int, *, mended: bool = False) -> tuple[float, float]:
    """Rerun the cases that failed in a stored baseline of 5 runs: how often any is called fixed, and each."""
    found = []
    for seed in range(repeats):
        chances = SUITES[kind](np.random.default_rng(seed), 50)
        whole = Experiment(
            np.array([chances, chances * 0 + 1 if mended else chances]), runs, Rule(), seed, stored_runs=5
        )
        if fixes := _failing_part(whole.run()):
            found.append([fix.status == "fixed" for fix in summarise(fixes).comparisons[0].fixes])
    return fmean(map(any, found)), fmean(each for some in found for each in some)


def _failing_part(whole: Results) -> Results | None:
    counts, trials = tally(whole), whole.trials
    picked = counts.passed[0] < counts.graded[0]
    if not picked.any():
        return None
    design = whole.design
    design.selection = Selection(len(design.cases), "failing")
    design.cases = [case for case, wanted in zip(design.cases, picked, strict=True) if wanted]
    part, kept = Results(design, whole.progress), picked[trials["case"]]
    columns = {name: trials[name][kept] for name in ("arm", "run", "outcome")}
    part.trials.add_columns(columns | {"case": (picked.cumsum() - 1)[trials["case"][kept]]})
    return part


def print_table(header: list[str], rows: Iterable[list[str]]) -> None:
    print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def print_outcomes(repeats: int) -> None:
    def cell(kind: str, cases: int, change: str) -> str:
        return " / ".join(f"{100 * share:.0f}" for share in shares(kind, cases, change, repeats))

    rows = (
        [f"{kind}, {cases} × 5", *(cell(kind, cases, change) for change in CHANGES)] for kind, cases in SIZES
    )
    print_table(["Blocked / undecided / pass, %", *CHANGES], rows)


def print_errors(repeats: int) -> None:
    """Each on the kind of suite where it is more common."""
    rows = (
        [name, f"{false_blocks('agentic', way, repeats):.1%}", f"{false_passes('typical', way, repeats):.1%}"]
        for name, way in WAYS.items()
    )
    print_table(["", "Identical arms blocked, agentic", "One margin passed, typical"], rows)


def print_fixes(repeats: int) -> None:
    def row(runs: int, mended: bool) -> list[str]:
        name = f"{'Mended agent, each case' if mended else 'Unchanged agent, any case'}, {runs} runs"
        return [name, *(f"{called_fixed(kind, runs, repeats, mended=mended)[mended]:.1%}" for kind in kinds)]

    kinds = ("typical", "coin", "agentic")
    print_table(
        ["Called fixed", *kinds], (row(runs, mended) for mended in (False, True) for runs in (10, 40))
    )


def main() -> None:
    tables = {"outcomes": print_outcomes, "errors": print_errors, "fixes": print_fixes}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=tables, help="print one table")
    parser.add_argument("--repeats", type=int, default=1000, help="experiments for each figure")
    options = parser.parse_args()
    for name in [options.only] if options.only else tables:
        tables[name](options.repeats)


if __name__ == "__main__":
    main()
