"""A comparison's finding in one plain sentence."""

from flipwatch.core.model.comparison import Comparison
from flipwatch.core.model.rule import Rule
from flipwatch.core.wording.numbers import METRIC_NOUNS, amount, counted


def finding_sentence(
    comparison: Comparison, rule: Rule, *, running: bool, planned_only: bool, gaining: int = 0
) -> str:
    """`planned_only`: it leaves out added runs. `gaining`: the cases behind a gain, where they are few."""
    new, old, metric = comparison.candidate, comparison.baseline, comparison.metric
    difference, noun = comparison.difference, METRIC_NOUNS[metric]
    if difference is None or comparison.doubt == "no data":
        cause = "no case is the same in both" if comparison.incomparable else f"one has no {noun}"
        return f"{new} and {old} cannot be compared{' yet' if running else ''}: {cause}."
    moved = f"{amount(metric, difference)} {'higher' if difference > 0 else 'lower'}"
    scope = "this case" if comparison.cases == 1 else "this suite"
    scope += " over the planned runs" if planned_only else ""
    if comparison.finding == "equivalent":
        margin = amount(metric, comparison.margin or 0)
        return f"{new} and {old} are equivalent on {scope}: they differ by less than {margin}."
    if comparison.finding == "unproven":
        seen = f"{moved} than" if abs(difference) > 1e-12 else "level with"
        return f"{new}'s {noun} is {seen} {old}'s{_why_unproven(comparison, rule, running)}."
    found = f"{new} is {comparison.finding} than {old} on {scope}: its {noun} is {moved}"
    if comparison.finding == "better" and (comparison.possible_loss or 0) > (comparison.margin or 0):
        return f"{found} in the runs so far, which are too few to rule out a rare collapse."
    if comparison.cases == 1:
        return f"{found}."
    if gaining:
        return f"{found}, but that rests on {counted(gaining, 'case')}."
    reach = "and that extends" if comparison.extends else "but that may not extend"
    return f"{found}, {reach} to similar cases."


def _why_unproven(comparison: Comparison, rule: Rule, running: bool) -> str:
    match comparison.doubt:
        case "unfinished" if not running:
            return ", but the experiment ended before the test could decide"
        case "unfinished" if rule.stop_early:
            return " so far; nothing is proven yet"
        case "unfinished":
            return " so far; the test waits for the planned end"
        case "unpaired":
            return ", but they share no case, so that is unproven"
        case "few runs":
            return f", but a win needs {counted(rule.min_runs, 'run')} of each case, so that is unproven"
        case "errors":
            unknown = "errors and non-compliant trials" if comparison.compliance else "errors"
            return f", but {unknown} could account for that"
        case "review":
            return ", but the unclear verdicts awaiting review could account for that"
        case "picked":
            return ", but the cases were picked, which could account for that"
    if comparison.broken_cases or comparison.broken_families:
        return ", and the mean alone proves no difference"
    loss, margin = comparison.possible_loss, comparison.margin or 0
    if loss is None:
        return "; no difference is proven"
    if loss > margin:
        return f", and a loss of {amount(comparison.metric, loss)} is not ruled out"
    return f"; no difference is proven, and any loss is under {amount(comparison.metric, margin)}"
