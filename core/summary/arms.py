"""The figures of one arm on its own."""

import numpy as np

from flipwatch.core.model.comparison import Gate
from flipwatch.core.model.records import ErrorKind, Flag, Interval, Outcome
from flipwatch.core.model.summary import ArmSummary, CaseCount, Layers, TrialRef
from flipwatch.core.stats.arrays import known, mean_of, number, ratio, sd_of
from flipwatch.core.stats.intervals import including, standard_error
from flipwatch.core.stats.reliability import CaseStats, all_of_k, disagreement, flip_interval, reached_by
from flipwatch.core.summary.analysis import Analysis
from flipwatch.core.summary.costs import arm_cost, percentiles
from flipwatch.core.summary.estimates import arm_mean, estimate, families
from flipwatch.core.summary.harness import control, judge, models, workers
from flipwatch.core.summary.stopping import good_sign, headline_metric
from flipwatch.core.summary.tally import numbers
from flipwatch.core.wording.dates import iso_time

WORST_FLIPPERS = 20
SHOWN_K = (*range(1, 11), 20, 50, 100)
NAMED_TRIALS = 100
K_SHARE = 0.9  # pass^k goes up to the k that this share of the cases has reached
FLIP_SHARE = 0.1  # the flip rate's interval holds for as many runs as this share of the cases has


def summarise_arm(analysis: Analysis, arm: int) -> ArmSummary:
    """Summarise one arm. Its gate is left undecided, since that needs the comparisons."""
    summary = gate_figures(analysis, arm)
    summary.families, summary.cost = families(analysis, arm), arm_cost(analysis, arm)
    summary.workers, summary.judge = workers(analysis, arm), judge(analysis, arm)
    completed = analysis.column("outcome", arm) != Outcome.ERROR.value
    summary.latency = percentiles(analysis.column("seconds", arm)[completed])
    for fill in (_recorded_calls, _intervals, _spread, _flips, _k_runs, _scores):
        fill(summary, analysis, arm)
    return summary


def gate_figures(analysis: Analysis, arm: int) -> ArmSummary:
    """Only the counts and means that the gate reads, which are quick to find."""
    info, tally = analysis.design.arms[arm], analysis.tally
    finished = tally.finished[arm]
    summary = ArmSummary(
        name=info.name,
        factors=info.factors,
        started_at=iso_time(info.started or analysis.design.created),
        commit=info.commit if info.started or info.stored else info.commit or analysis.design.commit,
        stored=info.stored,
        cases=int(np.count_nonzero(finished)),
        runs=int(finished.max(initial=0)),
        fewest_runs=int(finished[finished > 0].min()) if finished.any() else 0,
        trials=int(finished.sum()),
        passed=int(tally.passed[arm].sum()),
        errors=int(tally.errors[arm].sum()),
        sev1=int(tally.sev1[arm].sum()),
        sev1_trials=analysis.refs(arm, Outcome.SEV1),
        mean=arm_mean(analysis, arm),
        models=models(analysis, arm),
        control=control(analysis, arm),
        gate=Gate("undecided", []),
    )
    summary.pass_rate = (
        mean_of(analysis.case_stats("pass", arm).mean) if analysis.design.scoring else summary.mean
    )
    _counts(summary, analysis, arm)
    return summary


def _counts(summary: ArmSummary, analysis: Analysis, arm: int) -> None:
    summary.planned = summary.trials if summary.stored else _planned(analysis, summary.trials)
    running = analysis.results.trials.grid[arm : arm + 1] == Outcome.RUNNING.value
    summary.started = summary.trials + int(np.count_nonzero(running))
    summary.completed = summary.trials - summary.errors
    summary.compliant = int(np.count_nonzero(analysis.outcomes[arm] > Outcome.ERROR.value))
    summary.noncompliant = summary.completed - summary.compliant
    summary.unclear, summary.sev2, summary.sev3 = (
        int(np.count_nonzero(analysis.grid[arm] == outcome.value))
        for outcome in (Outcome.UNCLEAR, Outcome.SEV2, Outcome.SEV3)
    )
    flags = analysis.column("flags", arm)
    summary.truncated, summary.filtered, summary.refused, summary.retried = (
        int(np.count_nonzero(flags & flag.value))
        for flag in (Flag.TRUNCATED, Flag.FILTERED, Flag.REFUSED, Flag.RETRIED)
    )
    kinds = np.bincount(
        analysis.results.trials["error"][analysis.rows[arm][analysis.grid[arm] == Outcome.ERROR.value]]
    )
    summary.error_kinds = {
        ErrorKind(kind).word if kind else "unknown": count
        for kind, count in enumerate(kinds.tolist())
        if count
    }


def _recorded_calls(summary: ArmSummary, analysis: Analysis, arm: int) -> None:
    """Trials that made no recorded call, and those whose calls were all shared."""
    flags, rows, finished = (
        analysis.results.trials["flags"],
        analysis.rows,
        analysis.grid > Outcome.ERROR.value,
    )
    if (analysis.column("flags", arm) & Flag.UNRECORDED.value).any():
        cases, runs = np.nonzero(finished[arm] & (flags[rows[arm]] & Flag.UNRECORDED.value > 0))
        named = zip(analysis.ids(cases[:NAMED_TRIALS]), runs[:NAMED_TRIALS].tolist(), strict=True)
        summary.unrecorded = len(cases)
        summary.unrecorded_trials = [TrialRef(summary.name, case, run + 1) for case, run in named]
    if analysis.design.share and arm and len(flags):
        # Of two trials that share all their calls, only the later one has the flag.
        either = (flags[rows[arm]] | flags[rows[0]] * finished[0]) & Flag.UNTOUCHED.value > 0
        summary.untouched = int(np.count_nonzero(finished[arm] & either))


def _planned(analysis: Analysis, trials: int) -> int | None:
    if analysis.scheduled:
        return max(trials, len(analysis.design.cases) * analysis.target)
    if analysis.ran_out:
        return trials
    if not analysis.design.from_command and not analysis.design.runs:
        return None
    return max(trials, len(analysis.design.cases) * analysis.target) or None


def _intervals(summary: ArmSummary, analysis: Analysis, arm: int) -> None:
    found, case_means = estimate(analysis, arm, summary.mean), known(analysis.tally.mean[arm])
    summary.interval, summary.suite_interval = found.interval, found.suite_interval
    summary.band, summary.suite_interval_method = list(found.band), "fixed" if found.fixed else "sequence"
    summary.unsteady = found.unsteady
    summary.graded_cases, summary.stderr = len(case_means), standard_error(case_means)
    if not analysis.design.scoring:
        summary.bounds = _bounds(analysis, arm, summary.mean)


def _bounds(analysis: Analysis, arm: int, mean: float | None) -> Interval | None:
    """The pass rate with every error a fail, and with every error a pass."""
    passed, errors = analysis.tally.passed[arm], analysis.tally.errors[arm]
    trials = analysis.tally.graded[arm] + errors
    low, high = mean_of(ratio(passed, trials)), mean_of(ratio(passed + errors, trials))
    if low is None or high is None:
        return None
    plain = mean_of(analysis.tally.mean[arm])
    shift = 0.0 if mean is None or plain is None else mean - plain  # adaptive allocation's correction
    return max(0.0, low + shift), min(1.0, high + shift)


def _spread(summary: ArmSummary, analysis: Analysis, arm: int) -> None:
    metric = headline_metric(analysis.design)
    by_case = analysis.case_stats(metric, arm)
    run, case = by_case.run_variance(), by_case.case_variance()
    if run is not None and case is not None:
        runs = by_case.count.sum() / np.count_nonzero(by_case.count)
        share = number(ratio(run / runs, run / runs + case))
        summary.layers = Layers(run, case, "runs" if run / runs > case else "cases", share)
    if analysis.adaptive:  # its rounds hold different cases, so their means do not compare
        return
    by_run = CaseStats.of(analysis.values(metric, arm).T).mean
    summary.run_means = [None if mean != mean else mean for mean in by_run.tolist()]
    waiting = (analysis.grid[arm] < Outcome.ERROR.value).any(axis=0) & analysis.scheduled
    summary.run_sd = sd_of(by_run[~waiting])


def _flips(summary: ArmSummary, analysis: Analysis, arm: int) -> None:
    tally = analysis.tally
    passed, graded = tally.passed[arm], tally.graded[arm]
    flipping = np.flatnonzero(tally.flipping[arm])
    summary.flipping, summary.flip_cases = len(flipping), int(np.count_nonzero(graded > 1))
    if summary.flip_cases:
        summary.flip_rate = summary.flipping / summary.flip_cases
        repeated = graded > 1
        summary.flip_runs = reached_by(graded[repeated], FLIP_SHARE)
        span = flip_interval(tally.flipping[arm, repeated], graded[repeated], summary.flip_runs)
        summary.flip_interval = including(span, summary.flip_rate)
    summary.disagreement = disagreement(passed, graded)
    summary.hard_cases = analysis.ids(tally.hard[arm])
    evenness = np.abs(passed[flipping] / graded[flipping] - 0.5).round(9)
    worst = flipping[np.lexsort((passed[flipping], evenness))[:WORST_FLIPPERS]]
    summary.worst_flippers = list(
        map(CaseCount, analysis.ids(worst), passed[worst].tolist(), graded[worst].tolist())
    )


def _k_runs(summary: ArmSummary, analysis: Analysis, arm: int) -> None:
    """pass^k and pass@k, on one set of cases for every k. At least one run passes unless all k fail."""
    passed, graded = analysis.tally.passed[arm], analysis.tally.graded[arm]
    if not graded.any():
        return
    # Adaptive allocation gives flipping cases the most runs, so a larger k would speak of them alone.
    most = min(max(SHOWN_K), reached_by(graded[graded > 0], 1.0 if analysis.adaptive else K_SHARE))
    passed, graded = passed[graded >= most], graded[graded >= most]
    summary.k_cases = len(graded)
    ks = [k for k in sorted({*SHOWN_K, most}) if k <= most]
    found = zip(
        map(str, ks), all_of_k(passed, graded, ks), all_of_k(graded - passed, graded, ks), strict=True
    )
    for k, all_pass, (all_fail, (low, high)) in found:
        summary.pass_all[k], summary.pass_all_interval[k] = all_pass
        summary.pass_any[k], summary.pass_any_interval[k] = 1 - all_fail, (1 - high, 1 - low)


def _scores(summary: ArmSummary, analysis: Analysis, arm: int) -> None:
    if not analysis.design.scoring:
        return
    sign = good_sign(analysis.design, "score")
    compliant = known(analysis.values("score", arm))
    every = known(numbers(analysis.results.trials["score"], analysis.grid[arm], analysis.rows[arm]))
    summary.sd = sd_of(compliant)
    summary.best, summary.best_of_all = (
        number(sign * (sign * scores).max(initial=-np.inf)) for scores in (compliant, every)
    )
    if summary.graded_cases == 1:
        summary.stderr = standard_error(compliant)
