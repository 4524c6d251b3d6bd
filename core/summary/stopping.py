"""What the confidence sequence decides, and when. The scheduler and the summary both ask here."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import exp, inf, log

import numpy as np

from flipwatch.core.model.comparison import Finding
from flipwatch.core.model.records import Outcome
from flipwatch.core.model.results import Design
from flipwatch.core.model.rule import Metric, Rule
from flipwatch.core.stats.arrays import Ints
from flipwatch.core.stats.sequence import Sequence, Track, first_step
from flipwatch.core.summary.tally import Grid

FUTILE_WEALTH = 5
COLLAPSE_BET = 1.5  # each collapse divides the evidence by e to this power


def primary_metric(design: Design) -> Metric:
    return design.rule.metric or headline_metric(design)


def headline_metric(design: Design) -> Metric:
    return "score" if design.scoring else "pass"


def has_stored_baseline(design: Design) -> bool:
    return design.from_suite and len(design.arms) > 1 and bool(design.arms[0].stored)


def is_partial(design: Design) -> bool:
    """Whether only some of the suite's cases ran."""
    return design.selection is not None and design.selection.suite_cases > len(design.cases)


def good_sign(design: Design, metric: Metric) -> int:
    """1 where more is better, -1 where less is."""
    if metric == "score" and design.scoring:
        return 1 if design.scoring.direction == "higher" else -1
    return 1 if metric in ("pass", "score") else -1


def judged_arms(design: Design) -> range:
    """The arms that the exit status follows: the candidates, or the only arm."""
    return range(len(design.arms) > 1, len(design.arms))


def alpha_each(design: Design) -> float:
    return design.rule.alpha / max(1, len(design.arms) - 1)


def stated_margin(design: Design, metric: Metric) -> float | None:
    """None for a number that has to take a share of the baseline's mean.

    The rule's margin is in the primary metric's units, so it says nothing of another metric.
    """
    rule = design.rule
    stated = rule.margin if metric == primary_metric(design) else None
    return stated or (rule.default_margin if metric == "pass" else None)


def stops_early(design: Design, target: int) -> bool:
    """Runs that someone added past the plan are all wanted, and so are those that could show a case fixed."""
    if is_partial(design) and has_stored_baseline(design):
        return False
    return design.rule.stop_early and bool(design.cases) and target <= (design.runs or target)


def new_sequence(design: Design, cases: int, *, paired: bool) -> Sequence:
    margin = stated_margin(design, "pass") or design.rule.default_margin
    if len(design.arms) == 1 and primary_metric(design) == "pass":
        margin = design.rule.half_width or margin
    return Sequence(cases, margin, paired=paired, planned_steps=cases * (design.runs or 0))


def verdict_range(outcomes: Grid) -> tuple[Ints, Ints]:
    """The least and the most that Y can be, from outcomes [arm, …] of one arm or of a pair."""
    low = (outcomes == Outcome.PASS.value).view(np.int8)
    high = (outcomes <= Outcome.PASS.value).view(np.int8)
    return (low[0], high[0]) if len(outcomes) == 1 else (low[1] - high[0], high[1] - low[0])


@dataclass(frozen=True)
class Crossings:
    """The first step at which each thing was shown about a candidate; infinite if it has not been."""

    better: float
    worse: float
    equivalent: float
    within_margin: float  # that any loss is under the margin
    futile: float  # that a difference of one margin is unlikely, though not ruled out
    enough: int  # the step at which `min_runs` is met

    @classmethod
    def of_verdicts(cls, sequence: Sequence, design: Design, alpha: float, margin: float) -> "Crossings":
        better, worse = sequence.ruled_out(0, 0, 2 / alpha)
        futile = max(sequence.ruled_out(-margin, margin, min(FUTILE_WEALTH, 2 / alpha)))
        equivalent = max(sequence.ruled_out(-margin, margin, 2 / alpha)) if futile < inf else inf
        within_margin = sequence.ruled_out(-margin, margin, 2 / design.rule.alpha)[0]
        return cls(better, worse, equivalent, within_margin, futile, enough_steps(design))

    @classmethod
    def of_numbers(
        cls, track: Track, design: Design, metric: Metric, margin: float, typical: float
    ) -> "Crossings":
        """`typical` is the size of a value, which is what a trial loses if it collapses."""
        enough = enough_steps(design)
        low, high = (track.low, track.high) if good_sign(design, metric) > 0 else (-track.high, -track.low)
        ready = track.steps >= enough  # a few runs say too little about the spread of a number
        # The t sequence can miss rare collapses, so a bet that they are too rare to matter must win too.
        lost = np.maximum(0, -low / 2 - np.where(np.isfinite(low), high, 0) / 2)
        winnings = (1 - exp(-COLLAPSE_BET)) * (margin + np.maximum(low, 0)) - COLLAPSE_BET * lost
        safe = (low > -margin) & (track.steps * winnings >= typical * log(2 / design.rule.alpha))
        better, worse, equivalent, within_margin = (
            first_step(track.steps, ready & shown)
            for shown in (low > 0, high < 0, safe & (high < margin), safe)
        )
        return cls(better, worse, equivalent, within_margin, inf, enough)

    def finding(self, step: float) -> Finding:
        if self.worse <= step:
            return "worse"
        if step < self.enough:
            return "unproven"
        return "better" if self.better <= step else "equivalent" if self.equivalent <= step else "unproven"

    def settled(self, rule: Rule) -> float:
        """Futility is no pass, so it ends nothing while a pass is still open."""
        futile = self.futile if rule.require == "better" else max(self.futile, self.within_margin)
        better = max(self.better, self.within_margin)
        return min(self.worse, max(self.enough, min(better, self.equivalent, futile)))


def enough_steps(design: Design) -> int:
    return design.rule.min_runs * len(design.cases)


def deciding_step(candidates: Iterable[Crossings], rule: Rule) -> float:
    """The step after which no comparison needs more trials."""
    return max(crossings.settled(rule) for crossings in candidates)


def narrow_step(track: Track, design: Design, margin: float) -> float:
    """The step after which a lone arm's interval is as narrow as the rule asks."""
    narrow = track.high - track.low <= 2 * (design.rule.half_width or margin)
    return max(enough_steps(design), first_step(track.steps, narrow))
