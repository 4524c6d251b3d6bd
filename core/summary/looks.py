"""What a comparison shows at one look: at the planned end, or at any time by a confidence sequence."""

from dataclasses import dataclass, replace
from math import ceil, inf

from flipwatch.core.model.comparison import Doubt, Finding
from flipwatch.core.model.records import Interval
from flipwatch.core.model.rule import Metric, Rule
from flipwatch.core.stats.difference import NORMAL, Difference, sequence_tail
from flipwatch.core.summary.observations import Observations, Runs
from flipwatch.core.summary.stopping import alpha_each, judged_arms, primary_metric

SEQUENCE = "confidence sequence"
SETTLING_CHANCE = 0.8
MOST_RUNS_ADVISED = 2000
LOOK_SPACING = 1.06  # so that many runs do not need as many looks


@dataclass(frozen=True)
class Look:
    """One test's answer. Its figures are gains: more is better, whatever the metric."""

    test: str
    finding: Finding = "unproven"
    doubt: Doubt = ""
    interval: Interval | None = None
    p: float | None = None
    possible_loss: float = inf
    within_margin: bool = False  # any loss is shown to be under the margin
    unknowns_decide: bool = False  # errors or non-compliant trials stand in the way of that
    runs: Runs = (0, 0)
    unsteady: bool = False


def look(
    observations: Observations, metric: Metric, arm: int, alpha: float, runs: Runs, first: Runs | None = None
) -> Look:
    """Test these runs once; or, given the runs of the `first` look, as one of any number of looks."""
    rule, margin = observations.design.rule, observations.margin(metric)
    seen, against = (observations.difference(metric, arm, runs, way) for way in ("left out", "against"))
    if seen is None or against is None:
        return Look(SEQUENCE if first else "", doubt="no data", runs=runs)

    def tail(level: float) -> float:
        return sequence_tail(level, _growth(runs, first)) if first else level

    def in_favour() -> Difference:
        return observations.difference(metric, arm, runs, "in favour") or seen

    low, high = seen.noise.interval(side := tail(alpha / 2))
    enough = (runs[1] if observations.chances else min(against.runs)) >= rule.min_runs
    enough |= observations.stored and against.runs[1] >= rule.min_runs
    doubt: Doubt = "noise"
    finding: Finding = "unproven"
    # A win must survive every unknown result having gone against it; a loss must at least keep its sign.
    if high < 0:
        finding, doubt = ("worse", "") if in_favour().mean < 0 else (finding, "errors")
    elif low > 0 and not enough:
        doubt = "few runs"
    elif low > 0:
        finding, doubt = ("better", "") if against.noise.interval(side)[0] > 0 else (finding, "errors")
    elif enough and -margin < against.noise.lowest(side) and in_favour().noise.highest(side) < margin:
        finding, doubt = "equivalent", ""
    # The rule's whole α, so that no candidate's pass depends on how many others there are.
    pass_tail = tail(rule.alpha / 2 if first else rule.alpha)
    loss = -against.noise.lowest(pass_tail)
    looks_worse = seen.noise.interval(tail(rule.alpha / 2))[1] < 0
    return Look(
        test=SEQUENCE if first else _test_name(seen),
        finding=finding,
        doubt=doubt,
        interval=(low, high),
        p=None if first else seen.noise.p,
        possible_loss=loss,
        within_margin=loss < margin and not looks_worse,
        unknowns_decide=loss >= margin
        and (-seen.noise.lowest(pass_tail) < margin or seen.mean - against.mean >= margin > 0),
        runs=runs,
        unsteady=seen.unsteady,
    )


def _test_name(difference: Difference) -> str:
    if difference.unsteady:
        return "t test on whole runs"
    return f"{'z' if difference.noise.freedom == inf else 't'} test on run noise"


def _growth(runs: Runs, first: Runs) -> float:
    return max(now / max(1, then) for now, then in zip(runs, first, strict=True))


def look_while_running(observations: Observations, metric: Metric, arm: int, alpha: float, runs: int) -> Look:
    """One of a series of looks that began at the first run."""
    first = observations.first_runs(arm, 1)
    return look(observations, metric, arm, alpha, observations.first_runs(arm, runs), first)


def settling_run(observations: Observations, after: int, upto: int) -> tuple[int, list[Look]] | None:
    """Against a stored baseline: the first run in this range after which no candidate needs more."""
    design, run = observations.design, 1
    metric, alpha, rule = primary_metric(design), alpha_each(design), design.rule
    while run <= upto:
        if run > after:
            looks = [look_while_running(observations, metric, arm, alpha, run) for arm in judged_arms(design)]
            if all(_settles(each, rule, run) for each in looks):
                return run, looks
        run = ceil(run * LOOK_SPACING)
    return None


def _settles(found: Look, rule: Rule, runs: int) -> bool:
    passes = rule.require == "not_worse" and runs >= rule.min_runs
    return found.finding == "worse" or (found.within_margin and (passes or found.finding != "unproven"))


def runs_to_settle(observations: Observations, metric: Metric, arm: int, *, win: bool) -> int | None:
    """The runs in all with which the gate would probably decide; with `win`, find the candidate better.

    A loss is taken at its present size and a gain at half, since either may be partly luck.
    """
    design, now = observations.design, observations.first_runs(arm)
    seen, against = (observations.difference(metric, arm, now, way) for way in ("left out", "against"))
    if seen is None or against is None:
        return None
    first = observations.first_runs(arm, 1) if design.rule.stop_early else observations.planned_runs(arm)
    margin, paired = 0.0 if win else observations.margin(metric), observations.paired(arm, now)
    had = (min(now), min(now)) if paired and observations.stored else now
    total, spare = now[1], NORMAL.inv_cdf(SETTLING_CHANCE)
    while (total := ceil(total * LOOK_SPACING)) <= max(MOST_RUNS_ADVISED, 4 * now[1]):
        runs = now[0] if observations.stored else max(now[0], total), total
        used = (min(runs), min(runs)) if paired else runs
        share = seen.baseline_share
        factors = share * had[0] / used[0] + (1 - share) * had[1] / used[1], min(used) / min(had)
        worst, plain = against.noise.grown(*factors), seen.noise.grown(*factors)
        worst = replace(worst, mean=min(worst.mean, worst.mean / 2) - spare * worst.variance**0.5)
        growth = _growth(runs, first)
        lowest = worst.lowest(sequence_tail(design.rule.alpha / 2, growth))
        highest = plain.interval(sequence_tail(alpha_each(design) / 2, growth))[1] + spare * plain.error
        if highest < 0 or (lowest > -margin and (total >= design.rule.min_runs or not win)):
            return total
    return None
