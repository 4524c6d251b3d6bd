"""The result, the gate's reasons, the notes and the rule."""

from collections.abc import Iterator

from flipwatch.core import wording
from flipwatch.core.model.results import Design
from flipwatch.core.model.rule import Metric, Rule
from flipwatch.core.model.summary import ArmSummary, ChangedVerdict, Summary
from flipwatch.core.reports.outline.blocks import (
    FEW_ARMS,
    MOST_NAMES,
    MOST_ROWS,
    Block,
    CaseLink,
    CaseList,
    Facts,
    Paragraph,
    Tone,
    Toned,
    facts,
    more,
    name,
    names,
    table,
)
from flipwatch.core.reports.outline.comparisons import fixes, fixes_by_status, highlights, shown_comparisons
from flipwatch.core.reports.outline.intervals import advice
from flipwatch.core.reports.outline.reliability import always_fail, flip_rate, replays_and_rejudging
from flipwatch.core.wording import METRIC_NOUNS, Scale, amount, counted
from flipwatch.core.wording.conclusion import first_reason, standing


def result(summary: Summary, arms: list[ArmSummary]) -> list[Block]:
    blocks: list[Block] = [Paragraph(wording.SIMULATED, "undecided")] if summary.simulated else []
    blocks += _why_it_ended(summary)
    comparisons = shown_comparisons(summary, arms)
    if len(arms) > FEW_ARMS:
        blocks += _arms_table(summary, arms)
        comparisons = [one for one in comparisons if one.finding in ("better", "worse")]
    else:
        scoring = wording.scoring_of(summary)
        lines = [
            facts(arm.name, wording.headline(arm, scoring), _left_out(summary, arm), *_alone(summary, arm))
            for arm in arms
        ]
        blocks.append(Facts([fact for line in lines for fact in line]))
    blocks += [Paragraph(one.sentence) for one in comparisons]
    return [*blocks, *fixes_by_status(summary), *highlights(summary, arms)]


def essentials(summary: Summary, arms: list[ArmSummary]) -> list[Block]:
    """What matters most after the opening lines, for a report of one screen."""
    said = first_reason(summary)[1]
    others = [
        reason
        for arm in arms[1:] or arms
        for reason in reasons(summary, arm)
        if not said or not reason.lead.endswith(said.message)
    ]
    chosen = [block for one in shown_comparisons(summary, arms) for block in fixes(one, MOST_NAMES)]
    measured = standing(summary) == "measured"
    alone = [Paragraph(text) for text in map(advice, arms) if text] if measured else []
    return [
        *_why_it_ended(summary),
        *(chosen or _arms_table(summary, arms)),
        *highlights(summary, arms),
        *replays_and_rejudging(arms),
        *others[:1],
        *notes(summary)[:1],
        *others[1:],
        *notes(summary)[1:],
        *alone,
    ]


def _why_it_ended(summary: Summary) -> list[Block]:
    tone: Tone = "undecided" if summary.status == "stopped" else ""
    return [Paragraph(summary.reason, tone)] if summary.reason else []


def _arms_table(summary: Summary, arms: list[ArmSummary]) -> list[Block]:
    scoring = wording.scoring_of(summary)
    flips = any(arm.flip_cases for arm in arms)

    def row(arm: ArmSummary) -> list[str]:
        counts = [*([arm.flipping] if flips else []), arm.errors, arm.sev1]
        baseline = arm is summary.arms[0] and len(summary.arms) > 1
        word = standing(summary, arm)
        gate = Toned("baseline", "quiet") if baseline else Toned(word, "" if word == "measured" else word)
        estimate = Scale(rates=not scoring).estimate(arm.mean, arm.interval)
        return [arm.name, estimate, f"{arm.compliant:,}", *(f"{count:,}" for count in counts), gate]

    subject = f"mean {scoring.primary}" if scoring else "pass rate"
    header = ["", subject, "graded", *(["flipping"] if flips else []), "errors", "sev-1", "gate"]
    return [*table(header, arms, row, "arms", most=len(arms)), *more(summary.arms, len(arms), "arms")]


def _alone(summary: Summary, arm: ArmSummary) -> list[str]:
    """With nothing to compare, the question is how steady the result is, and what would narrow it."""
    if len(summary.arms) > 1:
        return []
    return ["; ".join(filter(None, (flip_rate(arm), always_fail(arm)))), advice(arm)]


def _left_out(summary: Summary, arm: ArmSummary) -> str:
    """The trials that are not in the arm's mean."""
    parts = []
    if arm.completed < arm.trials:
        parts.append(f"{wording.out_of(arm.completed, arm.trials)} finished trials graded")
    if arm.errors:
        parts.append(f"{counted(arm.errors, 'error')} left out ({wording.by_kind(arm.error_kinds)})")
    if arm.errors and arm.bounds and not wording.scoring_of(summary):
        parts.append(f"{wording.span(arm.bounds)}% with errors as fails or as passes")
    if arm.noncompliant:
        parts.append(f"{arm.noncompliant:,} non-compliant")
    if arm.planned and arm.trials < arm.planned:
        parts.append(f"{wording.out_of(arm.planned - arm.trials, arm.planned)} planned trials not run")
    return "; ".join(parts)


def sev1(arms: list[ArmSummary]) -> list[Block]:
    lines = []
    for arm in arms:
        if arm.sev1:
            trials = [f"{name(trial.case)} run {trial.run}" for trial in arm.sev1_trials[:MOST_NAMES]]
            line = f"{counted(arm.sev1, 'trial')}: {wording.listed(trials, total=arm.sev1)}"
            lines += facts(arm.name, line, tone="blocked")
    return [Facts(lines)] if lines else []


def reasons(summary: Summary, arm: ArmSummary) -> list[CaseList]:
    """An arm's reasons. Those of a baseline are shown quietly, since they do not decide."""
    compared = len(summary.arms) > 1
    is_baseline = compared and arm.name == summary.arms[0].name
    beside = summary.arms[0].name if compared and not is_baseline else ""
    return [
        CaseList(
            reason.message if is_baseline else f"{reason.decision.capitalize()}: {reason.message}",
            reason.cases,
            arm.name,
            beside if reason.rule in ("broken_case", "broken_family", "worse", "suspect") else "",
            "quiet" if is_baseline else reason.decision,
            reason.owners,
            named=True,
        )
        for reason in arm.gate.reasons
    ]


def gate(summary: Summary, arms: list[ArmSummary]) -> list[Block]:
    judged = arms[1:] or arms
    blocks: list[Block] = []
    for arm in judged:
        found = reasons(summary, arm)
        blocks += [*found[:MOST_NAMES], *more(found, MOST_NAMES, "reasons")]
        if known := arm.gate.known_passing:
            where = f" in {name(arm.name)}" if len(arms) > 1 else ""
            blocks.append(Paragraph(f"Listed as known, but now passing{where}: {names(known)}.", "pass"))
    if len(judged) > 1 and (passing := [arm.name for arm in judged if arm.gate.decision == "pass"]):
        blocks.append(Paragraph(f"Pass: {names(passing)}.", "pass"))
    if queue := summary.review_queue:
        waiting = names([wording.trial_name(trial) for trial in queue[:MOST_NAMES]], len(queue))
        blocks.append(Paragraph(f"Waiting for a person's verdict: {waiting}."))
    if len(arms) > 1 and (own := [one for one in reasons(summary, arms[0]) if one.cases]):
        blocks += [Paragraph("In the baseline, which does not decide:", "quiet"), *own[:MOST_NAMES]]
    return blocks


def notes(summary: Summary) -> list[Block]:
    texts = [note for note in summary.notes if note != summary.reason]
    return [*map(Paragraph, texts[:MOST_ROWS]), *more(texts, MOST_ROWS, "notes")]


def regraded(summary: Summary, most: int = MOST_ROWS) -> list[Block]:
    if summary.regraded is None:
        return []

    def row(change: ChangedVerdict) -> list[str]:
        after = Toned(change.after, "pass" if change.after == "pass" else "blocked")
        return [change.arm, change.case, str(change.run), change.before, after]

    changed = summary.regraded.changed
    outcome = f"{counted(len(changed), 'verdict')} changed" if changed else "No verdict changed"
    header = ["arm", "case", "run", "before", "after"]
    return [
        Paragraph(f"These are the trials of {summary.regraded.file}, graded again. {outcome}."),
        *table(header, changed, row, "verdicts", 2, most, lambda change: CaseLink(change.case, change.arm)),
    ]


def rule(summary: Summary, design: Design) -> list[Block]:
    if summary.rule_applied_later:
        when = "was applied afterwards, to results that already existed"
    elif design.imported:
        when = (
            "is the default, since these results bring none" if summary.rule == Rule() else "came with them"
        )
    else:
        when = "was fixed before the first trial"
    commit = f" The suite was at commit {summary.commit[:12]}." if summary.commit else ""
    return [
        Paragraph(" ".join(_rule_sentences(summary))),
        Paragraph(f"Rule {summary.rule_hash} {when}.{commit}", "quiet"),
    ]


def _rule_sentences(summary: Summary) -> Iterator[str]:
    rule, scoring = summary.rule, wording.scoring_of(summary)
    metric: Metric = rule.metric or ("score" if scoring else "pass")
    if summary.comparisons:
        first = summary.comparisons[0]
        margin = amount(metric, first.margin) if first.margin else "the margin"
        if first.margin_assumed:
            margin += (
                f" ({100 * rule.default_margin:g}% of the baseline's mean, as the rule states no margin)"
            )
        noun = METRIC_NOUNS[metric]
        better = f"a better {noun} in {counted(rule.min_runs, 'run')} or more"
        demand = better if rule.require == "better" else f"that any loss of {noun} is under {margin}"
        yield f"A candidate must show {demand}, at α {rule.alpha:g}."
        if rule.secondary:
            yield f"Also tested, sharing α: {', '.join(rule.secondary)}."
    broken = "a broken case or family, " if summary.comparisons else ""
    yield f"It is blocked by a sev-1, a failed critical case, {broken}or a family with no pass."
    if floors := list(_floors(rule, Scale.of(rule.floor_metric(scoring)))):
        yield f"Floors: {'; '.join(floors)}."
    if rule.known:
        yield f"Known to fail or flip: {names(rule.known)}."
    yield f"It is undecided past {100 * rule.error_limit:g}% errors."
    yield "The run stops once it is decided." if rule.stop_early else "The whole plan runs."
    if rule.adaptive:
        yield "Flipping cases get more of the runs."
    if rule.hunt:
        yield "A case that a candidate loses is rerun at once."


def _floors(rule: Rule, scale: Scale) -> Iterator[str]:
    def exactly(floor: float) -> str:
        return (
            f"{100 * floor:g}%"
            if scale.rates
            else f"{floor:g}"
            if scale.metric == "score"
            else scale.value(floor)
        )

    scopes = {"the suite": rule.floor, "each family": rule.family_floor, "each case": rule.case_floor}
    for scope, floor in scopes.items():
        if isinstance(floor, dict):
            yield wording.listed([f"{name(key)} {exactly(value)}" for key, value in floor.items()])
        elif floor is not None:
            yield f"{scope} {exactly(floor)}"
