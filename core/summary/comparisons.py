"""Each candidate against the baseline."""

from dataclasses import dataclass
from math import inf, isfinite

import numpy as np

from flipwatch.core.model.comparison import Comparison, FamilyComparison, Move, Pairs, Secondary
from flipwatch.core.model.records import Flag, Interval, Outcome
from flipwatch.core.model.rule import Metric
from flipwatch.core.model.summary import ArmSummary
from flipwatch.core.stats.arrays import Bools, Ints, mean_of, ratio
from flipwatch.core.stats.difference import NORMAL, Difference
from flipwatch.core.stats.distributions import t_critical
from flipwatch.core.stats.intervals import ALPHA, including
from flipwatch.core.summary.analysis import Analysis
from flipwatch.core.summary.breakage import Breakage, find_breakage
from flipwatch.core.summary.contrast import contrast
from flipwatch.core.summary.findings import Evidence, Ruling
from flipwatch.core.summary.fixes import fixes
from flipwatch.core.summary.hunt import HuntTally
from flipwatch.core.summary.looks import runs_to_settle, settling_run
from flipwatch.core.summary.stopping import (
    alpha_each,
    deciding_step,
    primary_metric,
    stated_margin,
    stops_early,
)
from flipwatch.core.summary.tally import Grid
from flipwatch.core.wording import METRIC_NOUNS
from flipwatch.core.wording.findings import finding_sentence

_SECONDS_A_DAY = 86_400


@dataclass(frozen=True)
class Compared:
    """A comparison, with the workings that the gate needs."""

    comparison: Comparison
    ruling: Ruling
    breakage: Breakage
    lost: Ints  # the cases in which the candidate did worse, worst first


def compare(analysis: Analysis, arms: list[ArmSummary]) -> list[Compared]:
    design = analysis.design
    metric = primary_metric(design)
    candidates = [Evidence(analysis, metric, arm, alpha_each(design)) for arm in range(1, len(design.arms))]
    if not candidates:
        return []
    step = _stopping_step(analysis, candidates)
    hunted = np.zeros((len(design.arms), len(design.cases)), bool)
    if design.rule.hunt:
        hunted = HuntTally(analysis.results).named() & analysis.observations.comparable
    return [_compared(evidence, arms, step, hunted[evidence.arm]) for evidence in candidates]


def _stopping_step(analysis: Analysis, candidates: list[Evidence]) -> float:
    """Where the rule was met, so that trials that were then in flight change nothing."""
    design = analysis.design
    if not (analysis.scheduled and stops_early(design, analysis.target)) or design.rule_applied_later:
        return inf
    if not analysis.stored:
        return deciding_step((evidence.crossings for evidence in candidates), design.rule)
    runs = candidates[0].finished_runs[1] if analysis.progress.ended_early else 0
    settled = settling_run(analysis.observations, 0, runs)
    return settled[0] * len(design.cases) if settled else inf


def _compared(evidence: Evidence, arms: list[ArmSummary], step: float, hunted: Bools) -> Compared:
    analysis, observations, arm = evidence.analysis, evidence.observations, evidence.arm
    ruling = evidence.ruling(step)
    runs = ruling.look.runs if ruling.planned_only else observations.first_runs(arm)
    difference = observations.difference(evidence.metric, arm, runs)
    comparison = _main_figures(evidence, ruling, difference)
    breakage = Breakage(hunted & ~observations.known)
    if evidence.planned_runs or analysis.progress.status == "complete":
        breakage = find_breakage(observations, analysis.results.confirm, arm, evidence.finished_runs, hunted)
    comparison.broken_cases = analysis.ids(breakage.cases)
    comparison.broken_families = [observations.families[0][each] for each in sorted(breakage.families)]
    comparison.suspects = list(breakage.suspects.values())
    moved, kinds = moved_cases(difference), _pair_kinds(observations.outcome_pair(arm, runs))
    comparison.pairs = _pairs(kinds.sum(axis=1))
    if difference:
        before, after = (
            evidence.sign * f.mean[moved] + 0.0 for f in (difference.baseline, difference.candidate)
        )
        comparison.moves = list(map(Move, analysis.ids(moved), before.tolist(), after.tolist()))
        comparison.families = _families(evidence, difference, kinds, breakage)
    comparison.secondary, comparison.fixes = _secondary(analysis, arm), fixes(analysis, arm)
    _add_left_out(comparison, analysis, arms, arm)
    _add_provenance(comparison, analysis, arms, arm)
    comparison.runs_to_settle = _runs_to_settle(evidence, ruling)
    waiting = breakage.suspect_families or any(each.status == "waiting" for each in comparison.suspects)
    if waiting and not breakage.runs_lacking:  # twice the runs prove a case that fails them all
        comparison.runs_to_settle = max(comparison.runs_to_settle or 0, 2 * evidence.finished_runs[1])
    gains = (difference.candidate.mean - difference.baseline.mean)[moved] if difference else np.zeros(0)
    comparison.doubt = ruling.look.doubt
    comparison.sentence = finding_sentence(
        comparison,
        analysis.design.rule,
        running=analysis.progress.status == "running",
        planned_only=ruling.planned_only,
        gaining=int(np.count_nonzero(gains > 0)) if ruling.few_cases else 0,
    )
    return Compared(comparison, ruling, breakage, moved[gains < 0])


def _main_figures(evidence: Evidence, ruling: Ruling, difference: Difference | None) -> Comparison:
    analysis, across, look, sign = evidence.analysis, evidence.contrast, ruling.look, evidence.sign
    before, after, runs = mean_of(across.baseline), mean_of(across.candidate), across.runs
    if difference:
        before = sign * float(difference.baseline.mean[difference.cases].mean()) + 0.0
        after = sign * float(difference.candidate.mean[difference.cases].mean()) + 0.0
        runs = difference.runs[1] if analysis.stored else min(difference.runs)
        if analysis.adaptive and evidence.metric == "pass":  # plain means lean towards the flipping cases
            before = min(1.0, max(0.0, -difference.mean, min(before, 1 - difference.mean)))
            after, runs = min(1.0, max(0.0, before + difference.mean)), analysis.grid.shape[2]
    change = None if before is None or after is None else after - before
    span = across.interval()
    higher = (look.finding == "better") == (sign > 0)
    extends = span is not None and across.shape != "one case" and (span[0] > 0 if higher else span[1] < 0)
    return Comparison(
        baseline=analysis.design.arms[0].name,
        candidate=analysis.design.arms[evidence.arm].name,
        metric=evidence.metric,
        paired=across.shape == "paired" or (analysis.scheduled and len(analysis.design.cases) > 1),
        cases=across.cases,
        runs=runs,
        trials=int(difference.candidate.count[difference.cases].sum()) if difference else 0,
        baseline_mean=before,
        candidate_mean=after,
        difference=change,
        interval=including(span, change),
        suite_interval=including(_in_units(look.interval, evidence), change),
        p=look.p,
        test=look.test,
        finding=look.finding,
        extends=look.finding in ("better", "worse") and extends and not ruling.few_cases,
        sentence="",
        margin=evidence.margin,
        margin_assumed=stated_margin(analysis.design, evidence.metric) is None,
        possible_loss=_possible_loss(evidence, ruling),
        unsteady=look.unsteady,
    )


def _possible_loss(evidence: Evidence, ruling: Ruling) -> float | None:
    if not isfinite(ruling.possible_loss):
        return None
    return min(1.0, ruling.possible_loss) if evidence.metric == "pass" else ruling.possible_loss


def _in_units(gains: Interval | None, evidence: Evidence) -> Interval | None:
    if gains is None:
        return None
    if evidence.metric == "pass":
        return max(-1.0, gains[0]), min(1.0, gains[1])
    return gains if evidence.sign > 0 else (-gains[1], -gains[0])


def _runs_to_settle(evidence: Evidence, ruling: Ruling) -> int | None:
    look, win = ruling.look, evidence.rule.require == "better"
    settled = look.finding == "worse" or (ruling.within_margin and (look.finding == "better" or not win))
    if settled or evidence.analysis.progress.status != "complete" or look.doubt in ("review", "picked"):
        return None
    return runs_to_settle(
        evidence.observations, evidence.metric, evidence.arm, win=win and look.finding != "better"
    )


def moved_cases(difference: Difference | None) -> Ints:
    """Worst first."""
    if difference is None:
        return np.zeros(0, np.intp)
    before, after = difference.baseline.mean, difference.candidate.mean
    moved = np.flatnonzero(difference.cases & ~np.isclose(before, after, rtol=1e-12, atol=0))
    return moved[np.argsort((after - before)[moved].round(12), kind="stable")]


def _pair_kinds(pair: Grid) -> Ints:
    """[field of `Pairs`, case]"""
    before, after = pair
    graded = np.minimum(before, after) >= Outcome.PASS.value
    old, new = (graded & (side == Outcome.PASS.value) for side in (before, after))
    return np.array([kind.sum(axis=1) for kind in (old & new, old & ~new, new & ~old, graded & ~(old | new))])


def _pairs(counts: Ints) -> Pairs | None:
    return Pairs(*counts.tolist()) if counts.any() else None


def _families(
    evidence: Evidence, difference: Difference, kinds: Ints, breakage: Breakage
) -> list[FamilyComparison]:
    names, family = evidence.observations.families
    if not any(names):
        return []
    shared = difference.cases
    parts = (difference.baseline.mean, difference.candidate.mean, difference.case_variances)
    columns = (shared, *parts, difference.case_weights, np.abs(difference.by_case), *kinds)
    sizes, *sums = (np.bincount(family[shared], column[shared], len(names)) for column in columns)
    before, after, variance, weight, movement = (ratio(each, sizes, 0) for each in sums[:5])
    # As for the suite, suppose that one more trial differed.
    verdicts = evidence.metric == "pass"
    error = np.sqrt(
        ratio(variance, sizes, 0) + np.square(ratio(weight * (1 if verdicts else movement), sizes, 0))
    )
    finished, pairs = evidence.analysis.fixed_design_finished, np.array(sums[5:], int).T
    found = []
    for place in np.flatnonzero(sizes).tolist():
        cases, gain = int(sizes[place]), float(after[place] - before[place])
        critical = -NORMAL.inv_cdf(ALPHA / 2)
        if not verdicts:
            critical = t_critical(ALPHA, max(1, round(cases / weight[place]) - cases))
        half = critical * float(error[place])
        found.append(
            FamilyComparison(
                name=names[place],
                cases=cases,
                baseline=evidence.sign * float(before[place]) + 0.0,
                candidate=evidence.sign * float(after[place]) + 0.0,
                difference=evidence.sign * gain + 0.0,
                interval=_in_units((gain - half, gain + half), evidence) if finished else None,
                pairs=_pairs(pairs[place]),
                broken=place in breakage.families,
            )
        )
    return found


def _add_left_out(comparison: Comparison, analysis: Analysis, arms: list[ArmSummary], arm: int) -> None:
    design, has = analysis.design, analysis.tally.finished > 0
    comparable = analysis.observations.comparable
    comparison.incomparable = design.incomparable
    comparison.missing_cases, comparison.new_cases = design.removed_cases, design.new_cases
    if not analysis.scheduled and analysis.progress.status == "complete":
        comparison.missing_cases = design.removed_cases + analysis.ids(has[0] & ~has[arm] & comparable)
        comparison.new_cases = analysis.ids(has[arm] & ~has[0] & comparable)
    old, new = arms[0], arms[arm]
    if (old.noncompliant or new.noncompliant) and old.completed and new.completed:
        comparison.compliance = old.compliant / old.completed, new.compliant / new.completed


def _add_provenance(comparison: Comparison, analysis: Analysis, arms: list[ArmSummary], arm: int) -> None:
    design = analysis.design
    comparison.stored = design.arms[0].stored
    if design.share:
        comparison.touched = analysis.ids(_touched(analysis, arm))
    old, new = design.arms[0].started, design.arms[arm].started or design.created
    if old is not None and new is not None and old != new:
        comparison.started = old, new
        comparison.different_days = old // _SECONDS_A_DAY != new // _SECONDS_A_DAY
    models = set(arms[0].models), set(arms[arm].models)
    if (comparison.started or analysis.stored) and all(models):
        comparison.different_models = models[0] != models[1]


def _touched(analysis: Analysis, arm: int) -> Bools:
    """The cases with a run in which the arms' calls, output or verdict differed."""
    outcomes, rows, trials = analysis.grid[[0, arm]], analysis.rows[[0, arm]], analysis.results.trials
    if not len(trials):
        return np.zeros(outcomes.shape[1], bool)
    untouched = (trials["flags"][rows] & Flag.UNTOUCHED.value > 0)[analysis.stored :].any(axis=0)
    digests = trials["digest"][rows]
    alike = untouched & (outcomes[0] == outcomes[1]) & (digests[0] == digests[1])
    return np.asarray(((outcomes > Outcome.ERROR.value).all(axis=0) & ~alike).any(axis=1))


def _secondary(analysis: Analysis, arm: int) -> list[Secondary]:
    metrics = [metric for metric in METRIC_NOUNS if metric != primary_metric(analysis.design)]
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
    evidence = Evidence(analysis, metric, arm, alpha_each(analysis.design) / len(tested))
    look = evidence.ruling(inf).look
    other.p, other.finding = look.p, look.finding
    other.interval = including(_in_units(look.interval, evidence), found.difference)
    return other
