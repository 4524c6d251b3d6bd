"""Each candidate against the baseline."""

from math import inf

import numpy as np

from flipwatch.core.model.comparison import Comparison, Move, Pairs, Secondary
from flipwatch.core.model.records import Outcome
from flipwatch.core.model.rule import Metric
from flipwatch.core.stats.arrays import mean_of
from flipwatch.core.stats.intervals import including
from flipwatch.core.summary.analysis import Analysis
from flipwatch.core.summary.contrast import contrast
from flipwatch.core.summary.findings import Evidence, Ruling
from flipwatch.core.summary.hunted import Suspects
from flipwatch.core.summary.sentences import NOUNS, sentence
from flipwatch.core.summary.stopping import alpha_each, deciding_step, primary_metric, stops_early


def compare(analysis: Analysis) -> list[tuple[Comparison, Ruling]]:
    design = analysis.design
    metric = primary_metric(design)
    candidates = [Evidence(analysis, metric, arm, alpha_each(design)) for arm in range(1, len(design.arms))]
    step = inf
    if (
        candidates
        and analysis.scheduled
        and stops_early(design, analysis.target)
        and not design.rule_applied_later
    ):
        # Trials that were in flight when the rule was met change nothing.
        step = deciding_step(evidence.crossings for evidence in candidates)
    compared = [_comparison(analysis, evidence, step) for evidence in candidates]
    if design.rule.hunt and candidates:
        for (comparison, _), named in zip(compared, Suspects(analysis.results).named()[1:], strict=True):
            comparison.broken_cases = analysis.ids(named)
    return compared


def _comparison(analysis: Analysis, evidence: Evidence, step: float) -> tuple[Comparison, Ruling]:
    found, ruling, arm = evidence.contrast, evidence.ruling(step), evidence.arm
    difference = found.difference
    if analysis.adaptive and evidence.sequence and evidence.sequence.steps and difference is not None:
        difference = evidence.sequence.estimate()
    comparison = Comparison(
        baseline=analysis.design.arms[0].name,
        candidate=analysis.design.arms[arm].name,
        metric=evidence.metric,
        paired=found.shape == "paired" or (analysis.scheduled and len(analysis.design.cases) > 1),
        cases=found.cases,
        runs=analysis.grid.shape[2] if analysis.adaptive else found.runs,
        difference=difference,
        interval=including(found.interval(), difference),
        suite_interval=None if difference is None else including(evidence.track.at(step), difference),
        p=ruling.p,
        test="confidence sequence" if evidence.sequential else found.test,
        finding=ruling.finding,
        extends=_extends(evidence, ruling),
        sentence="",
        pairs=_pairs(analysis, arm),
        moves=_moves(analysis, evidence),
        secondary=_secondary(analysis, arm),
    )
    running = analysis.progress.status == "running"
    added = ruling.basis is not None and ruling.basis is not found
    comparison.sentence = sentence(comparison, ruling, analysis.design.rule, running=running, added=added)
    return comparison, ruling


def _extends(evidence: Evidence, ruling: Ruling) -> bool:
    basis = ruling.basis or evidence.contrast
    if (
        ruling.finding not in ("better", "worse")
        or basis.shape == "one case"
        or not (span := basis.interval())
    ):
        return False
    higher = (ruling.finding == "better") == (evidence.sign > 0)
    return span[0] > 0 if higher else span[1] < 0


def _pairs(analysis: Analysis, arm: int) -> Pairs | None:
    before, after = analysis.outcomes[0], analysis.outcomes[arm]
    graded = np.minimum(before, after) >= Outcome.PASS.value
    old, new = (graded & (side == Outcome.PASS.value) for side in (before, after))
    counts = [
        int(np.count_nonzero(kind)) for kind in (old & new, old & ~new, new & ~old, graded & ~(old | new))
    ]
    return Pairs(*counts) if any(counts) else None


def _moves(analysis: Analysis, evidence: Evidence) -> list[Move]:
    before, after = (analysis.fold(evidence.metric, arm).mean for arm in (0, evidence.arm))
    moved = np.flatnonzero(~np.isnan(before + after) & ~np.isclose(before, after, rtol=1e-12, atol=0))
    moved = moved[np.argsort(evidence.sign * (after - before)[moved].round(12), kind="stable")]
    return list(map(Move, analysis.ids(moved), before[moved].tolist(), after[moved].tolist()))


def _secondary(analysis: Analysis, arm: int) -> list[Secondary]:
    metrics = [metric for metric in NOUNS if metric != primary_metric(analysis.design)]
    found = [other for metric in metrics if (other := _other_metric(analysis, metric, arm))]
    if analysis.tally.graded.any():
        for outcome in (Outcome.SEV1, Outcome.SEV2, Outcome.SEV3):
            before, after = (int(np.count_nonzero(analysis.grid[side] == outcome.value)) for side in (0, arm))
            found.append(Secondary(outcome.name.lower(), before, after, None))
    return found


def _other_metric(analysis: Analysis, metric: Metric, arm: int) -> Secondary | None:
    tested = set(analysis.design.rule.secondary) - {primary_metric(analysis.design)}
    if metric == "score" and not analysis.design.scoring and metric not in tested:
        return None
    found = contrast(analysis, metric, arm)
    other = Secondary(metric, mean_of(found.baseline), mean_of(found.candidate), found.interval())
    if metric not in tested:
        return None if found.difference is None else other
    ruling = Evidence(analysis, metric, arm, alpha_each(analysis.design) / len(tested)).ruling(inf)
    other.p, other.finding = ruling.p, ruling.finding
    return other
