"""How often one arm's intervals hold the truth, on simulated results: python -m benchmarks.coverage"""

import sys

import numpy as np

from flipwatch.core.model.results import ArmInfo
from flipwatch.core.stats.intervals import skewed_mean
from flipwatch.core.summary import summarise
from flipwatch.core.summary.analysis import Analysis
from flipwatch.core.summary.arms import summarise_arm
from tests.core.summary.made import from_grid, from_passes, from_scores

# A name, then a way to draw values, and their mean.
SCORES = {
    "normal": (lambda rng, shape: rng.normal(0, 1, shape), 0),
    "lognormal, σ 1.5": (lambda rng, shape: rng.lognormal(0, 1.5, shape), np.exp(1.125)),
    "0 one time in nine": (
        lambda rng, shape: rng.normal(0.9, 0.05, shape) * (rng.random(shape) > 1 / 9),
        0.8,
    ),
    "70% 0, else lognormal": (
        lambda rng, shape: rng.lognormal(0, 1, shape) * (rng.random(shape) > 0.7),
        0.3 * np.exp(0.5),
    ),
}
CHANCES = {"typical": (0.217, 0.076), "agentic": (0.642, 0.858), "steady": (99, 1)}


def first_arm(results):
    return summarise_arm(Analysis(results), 0)


def held(spans, truths):
    """The share of the intervals that hold their truth, among those that are given."""
    pairs = zip(spans, np.broadcast_to(truths, len(spans)), strict=True)
    return np.mean([span[0] <= truth <= span[1] for span, truth in pairs if span])


def similar_scores(kind, cases, repeats):
    draw, mean = SCORES[kind]
    return held([skewed_mean(values) for values in draw(np.random.default_rng(0), (repeats, cases))], mean)


def suite_scores(kind, cases, runs, repeats, status="complete"):
    draw, mean = SCORES[kind]
    scores = draw(np.random.default_rng(0), (repeats, 1, cases, runs))
    return held([first_arm(from_scores(each, status=status)).suite_interval for each in scores], mean)


def suite_rate(kind, cases, runs, repeats):
    rng = np.random.default_rng(0)
    chances = rng.beta(*CHANCES[kind], (repeats, 1, cases, 1))
    passes = rng.random((repeats, 1, cases, runs)) < chances
    return held(
        [first_arm(from_passes(each)).suite_interval for each in passes], chances.mean(axis=(1, 2, 3))
    )


def ragged_flip_rate(kind, cases, repeats):
    """Each case has 1 to 8 runs, and the truth is the flip rate at 8."""
    rng = np.random.default_rng(0)
    chance = rng.beta(*CHANCES[kind], 200_000)
    grids = np.where(rng.random((repeats, 1, cases, 8)) < rng.choice(chance, (repeats, 1, cases, 1)), 5, 7)
    grids[np.arange(8) >= rng.integers(1, 9, (repeats, 1, cases, 1))] = 2
    spans = [first_arm(from_grid(grid, origin="table", runs=None)).flip_interval for grid in grids]
    return held(spans, np.mean(1 - chance**8 - (1 - chance) ** 8))


def interaction_size(runs, repeats):
    """How often three agents × two models, all alike, show an interaction at 5%."""
    arms = [ArmInfo(a + m, factors={"agent": a, "model": m}) for a in "abc" for m in "xy"]
    scores = np.random.default_rng(0).normal(size=(repeats, 6, 1, runs))
    gains = (summarise(from_scores(each, arms=arms)).scores.gains[-1] for each in scores)
    return np.mean([gain.p <= 0.05 for gain in gains])


def main(repeats):
    def row(name, shares):
        print(f"| {name} | " + " | ".join(f"{share:.0%}" for share in shares) + " |", flush=True)

    shapes = [(5, 5), (20, 2), (20, 5), (50, 5), (200, 5)]
    print("Similar cases, with 3, 5, 10, 20, 50 and 200 cases")
    for kind in SCORES:
        row(kind, [similar_scores(kind, cases, 5 * repeats) for cases in (3, 5, 10, 20, 50, 200)])
    print(f"This suite, at cases × runs of {shapes}")
    for kind in CHANCES:
        row(kind, [suite_rate(kind, *shape, repeats) for shape in shapes])
    for kind in SCORES:
        row(kind, [suite_scores(kind, *shape, repeats) for shape in shapes])
        row(f"{kind}, running", [suite_scores(kind, *shape, repeats, "running") for shape in shapes])
    print("The flip rate with 1 to 8 runs a case, with 20, 50 and 200 cases")
    for kind in ("typical", "agentic"):
        row(kind, [ragged_flip_rate(kind, cases, repeats) for cases in (20, 50, 200)])
    print("False interactions, at 3, 5, 10 and 30 runs")
    row("normal", [interaction_size(runs, repeats) for runs in (3, 5, 10, 30)])


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 400)
