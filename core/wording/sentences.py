"""What the figures mean, in words. Names inside are as the user gave them: pass them through `printable`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from flipwatch.core.wording.numbers import Scale, counted, money, out_of, percent

if TYPE_CHECKING:  # the summary's package loads numpy
    from flipwatch.core.model.rule import Scoring
    from flipwatch.core.model.summary import ArmSummary, ControlSummary, Layers, Summary, TrialRef


class IntervalWords(NamedTuple):
    """What one kind of interval is called, and what it means."""

    label: str
    meaning: str


SIMILAR_CASES = IntervalWords(
    "similar cases", "where the result would likely land on other cases like these (95% interval)"
)
THIS_SUITE = IntervalWords(
    "this suite",
    "where it would settle if these same cases ran for ever (95% interval)",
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


def sample(cases: int, runs: int, trials: int | None = None) -> str:
    """As in "50 cases × 5 runs", or "10 cases, 59 trials" where `trials` is not their product."""
    if trials is not None and trials != cases * runs:
        return f"{counted(cases, 'case')}, {counted(trials, 'trial')}"
    return f"{counted(cases, 'case')} × {counted(runs, 'run')}"


def arm_sample(arm: ArmSummary) -> str:
    """The cases and trials behind an arm's mean."""
    return sample(arm.graded_cases, arm.runs, arm.compliant)


def trial_name(trial: TrialRef) -> str:
    return f"{trial.arm} {trial.case} run {trial.run}"


def scoring_of(summary: Summary) -> Scoring | None:
    """What the arms' means are means of; None where they are pass rates."""
    return summary.scores.scoring if summary.scores else None


def headline(arm: ArmSummary, scoring: Scoring | None = None) -> str:
    """As in "Pass rate 74% [61–83] (50 cases × 5 runs, clustered by case); sev-1 count 0"."""
    subject = f"Mean {scoring.primary}" if scoring else "Pass rate"
    if arm.mean is None:
        return f"{subject} unknown (no graded trial); sev-1 count {arm.sev1:,}"
    basis = "this one case only" if arm.graded_cases == 1 else "clustered by case"
    estimate = Scale(rates=scoring is None).estimate(arm.mean, arm.interval)
    return f"{subject} {estimate} ({arm_sample(arm)}, {basis}); sev-1 count {arm.sev1:,}"


def advice(layers: Layers | None) -> str:
    """Whether more runs or more cases would narrow the interval for similar cases more."""
    if layers is None:
        return "Too few runs to tell run noise from differences between cases."
    if layers.advice == "runs":
        return "Add runs: at this many runs, run noise outweighs case differences."
    return "Add cases: at this many runs, case differences outweigh run noise."


def noise_split(run_share: float) -> str:
    """As in "24% run noise, 76% case differences": the shares that `advice` follows."""
    share = round(run_share, 9)
    return f"{percent(share)} run noise, {percent(1 - share)} case differences"


def flip_line(arm: ArmSummary, caution: bool = True) -> str:
    """As in "9 of 50 cases flip (18%)"."""
    if not arm.flip_cases:
        return "no case has two graded runs"
    count = (
        f"{arm.flipping:,} of {counted(arm.flip_cases, 'case')} {'flips' if arm.flipping == 1 else 'flip'}"
    )
    early = f"; too early to read under {READABLE_RUNS} runs" if caution and arm.runs < READABLE_RUNS else ""
    return f"{count} ({percent(arm.flip_rate)}{early})"


def total_cost(summary: Summary) -> str:
    """As in "$0.84", "at least $0.31" or "cost unknown"; "" where the results record no spending."""
    if summary.cost is not None:
        return money(summary.cost)
    if summary.known_cost:
        return f"at least {money(summary.known_cost)}"
    unpriced = (summary.spend and summary.spend.unpriced) or any(
        arm.cost and arm.cost.unpriced for arm in summary.arms
    )
    return "cost unknown" if unpriced else ""


def by_kind(kinds: Mapping[str, int]) -> str:
    """As in "2 timeout, 1 crash", the commonest first."""
    ranked = sorted(kinds.items(), key=lambda item: -item[1])
    return ", ".join(f"{count:,} {_KIND_WORDS.get(kind, kind)}" for kind, count in ranked if count)


def control_line(control: ControlSummary | None) -> str:
    """As in "2 of 20 replays failed (2 timeout)"."""
    if control is None:
        return "not run"
    kinds = f" ({by_kind(control.kinds)})" if control.failures else ""
    inexact = f"; {control.inexact:,} inexact" if control.inexact else ""
    return f"{control.failures:,} of {counted(control.replays, 'replay')} failed{kinds}{inexact}"


def judge_line(arm: ArmSummary) -> str:
    """The judge's own flips, beside the flips from every cause."""
    if arm.judge is None or not arm.judge.traces:
        return "not rejudged"
    judge = arm.judge
    own = f"{out_of(judge.flipping, judge.traces)} frozen traces ({percent(judge.flipping / judge.traces)})"
    return f"the judge alone flips on {own}; from every cause, {flip_line(arm)}"
