"""What the confidence sequence decides, and when. The scheduler and the summary both ask here."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import inf

import numpy as np

from flipwatch.core.model.comparison import Finding
from flipwatch.core.model.records import Outcome
from flipwatch.core.model.results import Design
from flipwatch.core.model.rule import Metric, Rule
from flipwatch.core.stats.arrays import Ints
from flipwatch.core.stats.sequence import Sequence, Track, first_step
from flipwatch.core.summary.tally import Grid

FUTILE_WEALTH = 5
COLUMNS: dict[Metric, tuple[str, ...]] = {  # the fields of a trial that add up to each numeric metric
    "score": ("score",),
    "steps": ("steps",),
    "latency": ("seconds",),
    "cost": ("cost",),
    "tokens": ("input_tokens", "output_tokens"),
}


def primary_metric(design: Design) -> Metric:
    return design.rule.metric or headline_metric(design)


def headline_metric(design: Design) -> Metric:
    return "score" if design.scoring else "pass"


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


def margin_of(design: Design, metric: Metric) -> float:
    """The rule's margin is in the primary metric's units, so another metric gets the default."""
    return design.rule.rate_margin if metric == primary_metric(design) else Rule().rate_margin


def stops_early(design: Design, target: int) -> bool:
    """Runs that someone added past the plan are all wanted."""
    return design.rule.stop_early and bool(design.cases) and target <= (design.runs or target)


def new_sequence(design: Design, cases: int, *, paired: bool) -> Sequence:
    margin = margin_of(design, "pass")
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
    futile: float
    enough: int  # the step at which `min_runs` is met

    @classmethod
    def of_verdicts(cls, sequence: Sequence, alpha: float, margin: float, enough: int) -> "Crossings":
        better, worse = sequence.ruled_out(0, 0, 2 / alpha)
        futile = max(sequence.ruled_out(-margin, margin, min(FUTILE_WEALTH, 2 / alpha)))
        equivalent = max(sequence.ruled_out(-margin, margin, 2 / alpha)) if futile < inf else inf
        return cls(better, worse, equivalent, futile, enough)

    @classmethod
    def of_numbers(cls, track: Track, sign: int, margin: float, enough: int) -> "Crossings":
        ready = track.steps >= enough  # a few runs say too little about the spread of a number
        above, below, inside = (
            first_step(track.steps, ready & shown)
            for shown in (track.low > 0, track.high < 0, (track.low > -margin) & (track.high < margin))
        )
        return cls(above, below, inside, inf, enough) if sign > 0 else cls(below, above, inside, inf, enough)

    def finding(self, step: float) -> Finding:
        if self.worse <= min(step, self.better):
            return "worse"
        if step < self.enough:
            return "unproven"
        return "better" if self.better <= step else "equivalent" if self.equivalent <= step else "unproven"


def deciding_step(candidates: Iterable[Crossings]) -> float:
    """The step after which no comparison needs more trials."""
    return max(min(c.worse, max(c.enough, min(c.better, c.equivalent, c.futile))) for c in candidates)


def narrow_step(track: Track, rule: Rule, enough: int) -> float:
    """The step after which a lone arm's interval is as narrow as the rule asks."""
    narrow = track.high - track.low <= 2 * (rule.half_width or rule.rate_margin)
    return max(enough, first_step(track.steps, narrow))
