"""Assembles the summary."""

import numpy as np

from flipwatch.core.model.records import Outcome
from flipwatch.core.model.results import Results
from flipwatch.core.model.summary import ChangedVerdict, Regraded, Summary
from flipwatch.core.stats.draws import drawn
from flipwatch.core.summary.analysis import Analysis
from flipwatch.core.summary.arms import summarise_arm
from flipwatch.core.summary.costs import total_cost, trials_per_second
from flipwatch.core.summary.gate import decide
from flipwatch.core.summary.notes import notes
from flipwatch.core.summary.ranking import rank
from flipwatch.core.summary.scores import summarise_scores
from flipwatch.core.wording.dates import iso_time


def summarise(results: Results) -> Summary:
    analysis, design, progress = Analysis(results), results.design, results.progress
    arms = [summarise_arm(analysis, arm) for arm in range(len(design.arms))]
    decision, comparisons, unlike_files = decide(analysis, arms)
    trials, rate = sum(arm.trials for arm in arms), trials_per_second(analysis)
    planned = None if any(arm.planned is None for arm in arms) else sum(arm.planned or 0 for arm in arms)
    saved = _calls_saved(analysis, (planned or trials) - trials)
    left = max(0, planned - trials - saved) if planned and progress.status == "running" else None
    cost, known_cost = total_cost(analysis, arms)
    return Summary(
        name=design.name,
        origin=design.origin,
        from_suite=design.from_suite,
        imported=design.imported,
        simulated=design.simulated,
        started_at=iso_time(design.created),
        commit=design.commit,
        selection=design.selection,
        regraded=_regraded(results),
        unlike_files=unlike_files,
        status=progress.status,
        reason=progress.reason,
        decision=decision,
        rule=design.rule,
        rule_hash=design.rule.hash(),
        rule_applied_later=design.rule_applied_later,
        planned=planned,
        trials=trials,
        calls_saved=saved,
        per_second=rate,
        seconds_left=left / rate if rate and left is not None else None,
        cost=cost,
        known_cost=known_cost,
        spend=results.spend,
        arms=arms,
        comparisons=comparisons,
        ranking=rank(analysis, arms, comparisons),
        scores=summarise_scores(analysis, arms),
        review_queue=[ref for arm in range(len(arms)) for ref in analysis.refs(arm, Outcome.UNCLEAR)],
        notes=notes(analysis, arms),
    )


def _regraded(results: Results) -> Regraded | None:
    design = results.design
    if not design.regraded:
        return None
    changed = []
    for arm, case, run, before in design.regraded.changed:
        words = (_outcome_word(Outcome(each)) for each in (before, results.trials.grid[arm, case, run - 1]))
        changed.append(ChangedVerdict(design.arms[arm].name, design.cases[case].id, run, *words))
    return Regraded(design.regraded.file, changed)


def _outcome_word(outcome: Outcome) -> str:
    return outcome.name.lower().replace("sev", "sev-")


def _calls_saved(analysis: Analysis, not_run: int) -> int:
    """Planned trials that the rule has made needless."""
    if analysis.progress.ended_early:
        return not_run
    seed, chances = analysis.design.seed, analysis.results.chances
    return len(analysis.design.arms) * sum(
        int(np.count_nonzero(~drawn(seed, *each))) for each in chances.items()
    )
