"""What the figures mean, in words. Names inside are as the user gave them: pass them through `printable`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from flipwatch.core.wording.numbers import Scale, counted, out_of, percent
from flipwatch.core.wording.text import listed

if TYPE_CHECKING:  # the summary's package loads numpy
    from flipwatch.core.model.rule import Rule, Scoring
    from flipwatch.core.model.summary import ArmSummary, ControlSummary, Layers, Summary, TrialRef


class IntervalWords(NamedTuple):
    label: str
    meaning: str


SIMILAR_CASES = IntervalWords(
    "similar cases", "where the result would likely land on other cases like these (95% interval)"
)
THIS_SUITE = IntervalWords(
    "this suite",
    "where it would settle if these same cases ran for ever (95%, however often you look)",
)
THIS_CASE = IntervalWords(
    "this case", "where it would settle on this one case (95% interval); it speaks of no other"
)
SIMULATED = "Simulated data: no real model produced these results."
CONTROL_WARNING = (
    "The control runs your agent's own code and tools again, side effects included. "
    "It makes no live model call: every model and judge reply comes from the recording."
)
CONTROL_CAVEAT = (
    "The control shows how often the harness can fail on its own. "
    "It does not explain any one live failure, and it cannot see the provider's load."
)
READABLE_RUNS = 5  # with fewer, it is too early to read the flip rate
_KIND_WORDS = {"no_fixture": "with no fixture", "dropped": "dropped", "changed": "changed verdict"}
_METRIC_WORDS = {"pass": "the pass rate", "score": "the score", "tokens": "token use", "steps": "step count"}


def sample(cases: int, runs: int) -> str:
    """As in "50 cases × 5 runs"."""
    return f"{counted(cases, 'case')} × {counted(runs, 'run')}"


def trial_name(trial: TrialRef) -> str:
    return f"{trial.arm} {trial.case} run {trial.run}"


def is_imported(origin: str) -> bool:
    """Whether another tool ran the trials, rather than a suite or a repeated command."""
    return origin not in ("flipwatch", "command")


def scoring_of(summary: Summary) -> Scoring | None:
    """What the arms' means are means of; None where they are pass rates."""
    return summary.scores.scoring if summary.scores else None


def rule_name(summary: Summary) -> str:
    """As in "rule 3fa9c1"."""
    return f"rule {summary.rule_hash}" + " (applied afterwards)" * summary.rule_applied_later


def headline(arm: ArmSummary, scoring: Scoring | None = None) -> str:
    """As in "Pass rate 74% [61–83] (50 cases × 5 runs, clustered by case); sev-1 count 0"."""
    subject = f"Mean {scoring.primary}" if scoring else "Pass rate"
    if arm.mean is None:
        return f"{subject} unknown (no graded trial); sev-1 count {arm.sev1:,}"
    basis = "this one case only" if arm.graded_cases == 1 else "clustered by case"
    estimate = Scale(rates=scoring is None).estimate(arm.mean, arm.interval)
    return f"{subject} {estimate} ({sample(arm.graded_cases, arm.runs)}, {basis}); sev-1 count {arm.sev1:,}"


def advice(layers: Layers | None) -> str:
    """Which purchase would narrow the interval for similar cases more."""
    if layers is None:
        return "Too few runs to tell run noise from differences between cases."
    if layers.advice == "runs":
        return "Add runs: at this many runs, run noise outweighs case differences."
    return "Add cases: at this many runs, case differences outweigh run noise."


def flip_line(arm: ArmSummary) -> str:
    """As in "9 of 50 cases flip (18%)"."""
    if not arm.flip_cases:
        return "no case has two graded runs"
    line = f"{arm.flipping:,} of {counted(arm.flip_cases, 'case')} {'flips' if arm.flipping == 1 else 'flip'}"
    early = f"; too early to read under {READABLE_RUNS} runs" if arm.runs < READABLE_RUNS else ""
    return f"{line} ({percent(arm.flip_rate)}{early})"


def by_kind(kinds: Mapping[str, int]) -> str:
    """As in "2 timeout, 1 crash", the commonest first."""
    ranked = sorted(kinds.items(), key=lambda item: -item[1])
    return ", ".join(f"{count:,} {_KIND_WORDS.get(kind, kind)}" for kind, count in ranked if count)


def control_line(control: ControlSummary | None) -> str:
    """As in "2 of 20 replays failed (2 timeout)"."""
    if control is None:
        return "not run"
    line = f"{control.failures:,} of {counted(control.replays, 'replay')} failed"
    return f"{line} ({by_kind(control.kinds)})" if control.failures else line


def judge_line(arm: ArmSummary) -> str:
    """The judge's own flips, beside the flips from every cause."""
    if arm.judge is None or not arm.judge.traces:
        return "not rejudged"
    judge = arm.judge
    own = f"{out_of(judge.flipping, judge.traces)} frozen traces ({percent(judge.flipping / judge.traces)})"
    return f"the judge alone flips on {own}; from every cause, {flip_line(arm)}"


def rule_words(rule: Rule, scoring: Scoring | None = None, comparing: bool = True) -> list[str]:
    """The rule as short sentences. Those about candidates are left out unless `comparing`."""
    metric = rule.metric or ("score" if scoring else "pass")
    words = []
    if comparing:
        demand = "be better" if rule.require == "better" else "not be worse"
        margin = f"{100 * rule.margin:g} points" if metric == "pass" else f"{rule.margin:g}"
        words.append(
            f"A candidate must {demand} on {_METRIC_WORDS.get(metric, metric)} "
            f"(α {rule.alpha:g}, margin {margin}, at least {counted(rule.min_runs, 'run')})."
        )
        if rule.secondary:
            words.append(f"Also tested, sharing α: {', '.join(rule.secondary)}.")
    words.append("Blocked by a sev-1, a failed critical case or a family with no pass.")
    if floors := _floors(rule, rates=scoring is None or metric == "pass"):
        words.append(f"Floors: {'; '.join(floors)}.")
    words.append(f"Undecided past {100 * rule.error_limit:g}% errors.")
    words.append("Stops once decided." if rule.stop_early else "The whole plan runs.")
    if rule.adaptive:
        words.append("Flipping cases get more of the runs.")
    if rule.hunt:
        words.append("A case that a candidate loses is rerun at once.")
    return words


def _floors(rule: Rule, rates: bool) -> list[str]:
    def exactly(floor: float) -> str:
        return f"{100 * floor:g}%" if rates else f"{floor:g}"

    floors = []
    scopes = {"the suite": rule.floor, "each family": rule.family_floor, "each case": rule.case_floor}
    for scope, floor in scopes.items():
        if isinstance(floor, dict):
            floors.append(listed([f"{name} {exactly(value)}" for name, value in floor.items()]))
        elif floor is not None:
            floors.append(f"{scope} {exactly(floor)}")
    return floors
