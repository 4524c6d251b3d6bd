"""A comparison's finding in one plain sentence."""

from flipwatch.core.model.comparison import Comparison
from flipwatch.core.model.rule import Metric, Rule
from flipwatch.core.summary.findings import Ruling
from flipwatch.core.wording.numbers import counted

NOUNS: dict[Metric, str] = {
    "pass": "pass rate",
    "score": "score",
    "steps": "step count",
    "latency": "latency",
    "cost": "cost",
    "tokens": "token count",
}


def amount(metric: Metric, value: float) -> str:
    """The size of a difference, with its unit."""
    size = abs(value)
    if metric == "pass":
        return f"{100 * size:.1f}".removesuffix(".0") + (" point" if round(size, 3) == 0.01 else " points")
    figure = f"{size:,.0f}" if size >= 1000 else f"{size:.3g}"
    return {"latency": f"{figure} s", "cost": f"${figure}", "score": figure}.get(metric, f"{figure} {metric}")


def sentence(comparison: Comparison, ruling: Ruling, rule: Rule, *, running: bool, added: bool) -> str:
    """`added`: there are runs past the plan, which the finding leaves out."""
    new, old, metric = comparison.candidate, comparison.baseline, comparison.metric
    difference = ruling.basis.difference if ruling.basis else comparison.difference
    if difference is None or ruling.doubt == "no data":
        return f"{new} and {old} cannot be compared{' yet' if running else ''}: one has no {NOUNS[metric]}."
    moved = f"{amount(metric, difference)} {'higher' if difference > 0 else 'lower'}"
    scope = "this case" if comparison.cases == 1 else "this suite"
    if added:
        scope += " over the planned runs"
    if ruling.finding == "equivalent":
        margin = amount(metric, rule.rate_margin)
        return f"{new} and {old} are equivalent on {scope}: they differ by less than {margin}."
    if ruling.finding != "unproven":
        found = f"{new} is {ruling.finding} than {old} on {scope}: its {NOUNS[metric]} is {moved}"
        reach = "and that extends" if comparison.extends else "but that may not extend"
        return f"{found}." if comparison.cases == 1 else f"{found}, {reach} to similar cases."
    seen = f"{moved} than" if abs(difference) > 1e-12 else "level with"
    over = " over the planned runs" if added else ""
    return f"{new}'s {NOUNS[metric]} is {seen} {old}'s{over}{_doubt(comparison, ruling, rule, running)}."


def _doubt(comparison: Comparison, ruling: Ruling, rule: Rule, running: bool) -> str:
    match ruling.doubt:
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
            return ", but the trials that ended in errors could account for that"
        case "review":
            return ", but the unclear verdicts awaiting review could account for that"
        case "futile":
            return f"; a difference of {amount(comparison.metric, rule.rate_margin)} is unlikely, and none is proven"
    if abs((ruling.basis or comparison).difference or 0) <= 1e-12:
        return ", but there is too little evidence to call them equivalent"
    if ruling.p is not None and comparison.paired and 2.0 ** (1 - comparison.cases) > rule.alpha:
        return f", but the test cannot prove a difference from only {counted(comparison.cases, 'case')}"
    return ", which could be noise: no difference is proven"
