"""Warnings about an experiment that its figures do not show."""

from collections.abc import Iterator

import numpy as np

from flipwatch.core.model.records import Outcome
from flipwatch.core.model.summary import ArmSummary
from flipwatch.core.stats.arrays import mean_of, ratio
from flipwatch.core.stats.significance import fisher_exact, trend
from flipwatch.core.summary.analysis import Analysis
from flipwatch.core.wording import READABLE_RUNS, counted, listed

ALARM = 0.001  # far below α, because these tests are watched and repeated for every arm
_REPEATS_TO_SUSPECT = 3


def notes(analysis: Analysis, arms: list[ArmSummary]) -> list[str]:
    found = list(analysis.progress.notes)
    for arm, summary in enumerate(arms):
        found += [
            *_unrecorded(summary),
            *_unvaried(analysis, arm),
            *(list(_drift(analysis, arm)) or _unsteady(summary)),
            *_model_change(summary),
        ]
    found += [
        *_bad_workers(arms),
        *_different_cases(analysis),
        *_stray_known(analysis),
        *_no_usage(analysis, arms),
    ]
    runs = max((arm.runs for arm in arms), default=0)
    if 0 < runs < READABLE_RUNS and analysis.tally.graded.any():
        found.append(f"With {counted(runs, 'run')} of each case it is too early to read the flip rate.")
    if len(analysis.design.cases) == 1 and any(arm.interval for arm in arms):
        found.append("There is one case: the interval speaks of that case alone, not of similar ones.")
    return found


def _different_cases(analysis: Analysis) -> Iterator[str]:
    if analysis.scheduled or analysis.progress.status == "running":
        return
    has = analysis.tally.finished > 0
    for arm, info in enumerate(analysis.design.arms[1:], 1):
        common, either = int((has[0] & has[arm]).sum()), int((has[0] | has[arm]).sum())
        if 0 < common < either:
            yield (
                f"{info.name} and {analysis.design.arms[0].name} have {common:,} of their {either:,} cases "
                "in common, and are compared on those alone."
            )


def _stray_known(analysis: Analysis) -> Iterator[str]:
    design = analysis.design
    if design.rule.known and not design.selection:
        names = {*analysis.families, *design.removed_cases, *(case.id for case in design.cases)}
        if stray := [name for name in design.rule.known if name not in names]:
            yield f"The rule's `known` lists what is no case or family: {listed(stray)}."


def _unrecorded(arm: ArmSummary) -> Iterator[str]:
    if arm.unrecorded:
        cases = listed(list(dict.fromkeys(trial.case for trial in arm.unrecorded_trials)), 5)
        yield (
            f"{arm.unrecorded:,} of {counted(arm.completed, 'trial')} of {arm.name} made no recorded model "
            f"call, among them runs of {cases}. If the agent caches its answers, its runs are not "
            "independent; if its client ignores the recorder's address, their cost and steps are missing."
        )


def _no_usage(analysis: Analysis, arms: list[ArmSummary]) -> Iterator[str]:
    spend = analysis.results.spend
    if spend and spend.unpriced and not any(arm.cost and arm.cost.tokens for arm in arms):
        yield f"Cost is unknown: no token counts came back from {counted(spend.unpriced, 'call')}."


def _unvaried(analysis: Analysis, arm: int) -> Iterator[str]:
    digests = analysis.results.trials["digest"]
    if not digests.any() or analysis.tally.flipping[arm].any():
        return
    outputs = digests[analysis.rows[arm]] * (analysis.grid[arm] > Outcome.ERROR.value)
    counts = np.count_nonzero(outputs, axis=1)
    # Early in a run, the few cases that have come twice agree by chance.
    running = analysis.progress.status == "running"
    repeated = np.median(counts) >= _REPEATS_TO_SUSPECT if running else counts.max(initial=0) > 1
    alike = (outputs == outputs.max(axis=1, keepdims=True, initial=0)) | (outputs == 0)
    if repeated and alike.all():
        yield (
            f"No output varied between runs of {analysis.design.arms[arm].name}. "
            "If it should sample, look for a cache or an ignored temperature."
        )


def _drift(analysis: Analysis, arm: int) -> Iterator[str]:
    outcomes = analysis.outcomes[arm]
    passed, graded = outcomes == Outcome.PASS.value, outcomes >= Outcome.PASS.value
    if analysis.adaptive or trend(passed, graded) > ALARM:
        return
    half = (int(np.flatnonzero(graded.any(axis=0))[-1]) + 1) // 2
    early, late = (
        mean_of(ratio(passed[:, runs].sum(axis=1), graded[:, runs].sum(axis=1)))
        for runs in (slice(half), slice(half, None))
    )
    if early is not None and late is not None:
        yield (
            f"The pass rate of {analysis.design.arms[arm].name} drifted: {early:.0%} up to run {half}, "
            f"{late:.0%} after it. The intervals assume that it holds still."
        )


def _unsteady(arm: ArmSummary) -> Iterator[str]:
    if arm.unsteady:
        yield (
            f"Whole runs of {arm.name} differ more than their trials explain, as when a provider has a bad "
            "hour. Its interval for this suite is widened to match."
        )


def _model_change(arm: ArmSummary) -> Iterator[str]:
    if len(arm.models) > 1:
        yield f"The model that the server reported for {arm.name} changed: {', '.join(arm.models)}."


def _bad_workers(arms: list[ArmSummary]) -> Iterator[str]:
    counts: dict[str, list[int]] = {}
    for worker in (worker for arm in arms for worker in arm.workers):
        counts[worker.name] = np.add(
            counts.get(worker.name, 0), (worker.trials, worker.errors, worker.passed)
        ).tolist()
    totals = np.sum(list(counts.values()), axis=0)
    for name, own in counts.items():
        (trials, errors, passed), (others, other_errors, other_passed) = own, (totals - own).tolist()
        graded, other_graded = trials - errors, others - other_errors
        for what, (hits, size, other_hits, other_size) in {
            "had errors in": (errors, trials, other_errors, others),
            "failed": (graded - passed, graded, other_graded - other_passed, other_graded),
        }.items():
            higher = hits * other_size > other_hits * size
            if higher and fisher_exact(hits, size, other_hits, other_size) <= ALARM / len(counts):
                yield (
                    f"Worker {name} {what} {hits:,} of {counted(size, 'trial')}, "
                    f"against {other_hits:,} of {other_size:,} on the others."
                )
