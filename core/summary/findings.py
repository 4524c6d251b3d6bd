"""Which looks a design allows at a comparison, and the finding that follows from them."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import inf

from flipwatch.core.model.comparison import Doubt
from flipwatch.core.model.records import Interval, Outcome
from flipwatch.core.model.rule import Metric
from flipwatch.core.stats.arrays import mean_of, ratio
from flipwatch.core.stats.sequence import Sequence, Track
from flipwatch.core.summary.analysis import Analysis
from flipwatch.core.summary.contrast import Contrast, contrast
from flipwatch.core.summary.looks import SEQUENCE, Look, look, look_while_running
from flipwatch.core.summary.observations import Runs
from flipwatch.core.summary.stopping import Crossings, good_sign, is_partial


@dataclass(frozen=True)
class Ruling:
    """What the looks at one comparison come to."""

    look: Look  # the one that gave the finding
    possible_loss: float = inf
    within_margin: bool = False
    unknowns_decide: bool = False  # it would be, but for errors or non-compliant trials
    planned_only: bool = False  # the finding leaves out runs that were added past the plan
    few_cases: bool = False  # a gain that the test across cases does not show


class Evidence:
    """All that bears on one candidate and one metric, at one level of α."""

    def __init__(self, analysis: Analysis, metric: Metric, arm: int, alpha: float) -> None:
        self.analysis, self.metric, self.arm, self.alpha = analysis, metric, arm, alpha
        self.observations, self.rule = analysis.observations, analysis.design.rule
        self.sign, self.margin = good_sign(analysis.design, metric), self.observations.margin(metric)
        self.contrast = contrast(analysis, metric, arm)
        self.finished_runs = finished_runs(analysis, arm)
        self.planned_runs = self.observations.planned_runs(arm) if plan_finished(analysis, arm) else None

    def ruling(self, step: float) -> Ruling:
        """`step` is where the rule ended the experiment, if it did."""
        if self.contrast.difference is None:
            return Ruling(Look("", doubt="no data"))
        if self.contrast.shape == "unpaired":
            return Ruling(self._unpaired())
        planned = self.planned_runs and self._look(self.planned_runs)
        if self.rule.stop_early:
            looks = [self._sequence_look(step)]
            if planned:  # a win has the sequence alone, so that it does not get two chances
                looks.append(planned if planned.finding == "worse" else replace(planned, finding="unproven"))
        elif not planned:
            return Ruling(Look(SEQUENCE, doubt="unfinished", interval=self._sequence_look(step).interval))
        elif self.finished_runs == planned.runs:
            looks = [planned]
        else:
            looks = [self._look(self.finished_runs, planned.runs), planned]
        return self._combined(looks, planned or None)

    def _look(self, runs: Runs, first: Runs | None = None) -> Look:
        return look(self.observations, self.metric, self.arm, self.alpha, runs, first)

    def _combined(self, looks: list[Look], planned: Look | None) -> Ruling:
        added = planned is not None and planned.runs != self.finished_runs
        if added and looks[-1].finding != "worse":
            # Added runs can take back what the planned ones allowed.
            now = self._look(self.finished_runs)
            if not now.within_margin:
                loss = max(now.possible_loss, looks[0].possible_loss)
                looks = [replace(each, within_margin=False, possible_loss=loss) for each in looks]
                looks[-1] = replace(looks[-1], finding="unproven")
        order = ("worse", "better", "equivalent", "unproven")
        chosen = min(looks, key=lambda each: order.index(each.finding))
        planned_only = added and chosen is not looks[0]
        if doubt := self._doubt(chosen):
            chosen = replace(chosen, finding="unproven", doubt=doubt)
        return Ruling(
            chosen,
            possible_loss=min(each.possible_loss for each in looks),
            within_margin=chosen.finding != "worse" and any(each.within_margin for each in looks),
            unknowns_decide=chosen.doubt == "errors" or any(each.unknowns_decide for each in looks),
            planned_only=planned_only,
            few_cases=chosen.finding == "better" and not self._shown_across_cases(chosen.runs),
        )

    def _doubt(self, found: Look) -> Doubt:
        """What else keeps a significant difference from being a finding."""
        if found.finding not in ("better", "worse"):
            return ""
        design = self.analysis.design
        # Cases picked for their results in the baseline drift back towards their usual ones.
        picked = design.selection if self.observations.stored and is_partial(design) else None
        if picked and (found.finding == "better" or picked.picked_by == "flipping"):
            return "picked"
        return "review" if self._rests_on_unclear(found) else ""

    def _rests_on_unclear(self, found: Look) -> bool:
        """Whether passing the loser's unclear verdicts on review would close the whole gap."""
        loser = found.finding == "worse"
        if self.metric != "pass" or not self.analysis.tally.unclear[self.arm if loser else 0].any():
            return False
        outcomes = self.observations.outcome_pair(self.arm, found.runs)[int(loser)]
        unclear, graded = outcomes == Outcome.UNCLEAR.value, outcomes >= Outcome.PASS.value
        share = mean_of(ratio(unclear.sum(axis=1), graded.sum(axis=1))) or 0.0
        difference = self.observations.difference(self.metric, self.arm, found.runs)
        return difference is not None and share >= abs(difference.mean) - 1e-12

    def _shown_across_cases(self, runs: Runs) -> bool:
        """Whether a gain holds with the cases taken as a sample, even if every error went against it."""
        across = Contrast.of(self.metric, *self.observations.gains(self.metric, self.arm, runs, "against"))
        p = across.p(self.analysis.design.seed)
        return p is not None and p <= self.alpha and (across.difference or 0) > 0

    def _unpaired(self) -> Look:
        """Arms with no case in common can be found worse, but never better."""
        if not self.analysis.ran_out:
            return Look("", doubt="unfinished")
        test = "two-proportion z test" if self.metric == "pass" else "Welch's t test"
        p = self.contrast.p(self.analysis.design.seed)
        worse = p is not None and p <= self.alpha and self.sign * (self.contrast.difference or 0) < 0
        return Look(test, "worse", p=p) if worse else Look(test, doubt="unpaired", p=p)

    @cached_property
    def sequence(self) -> Sequence | None:
        """The betting sequence, which is for the pass rate of interleaved arms."""
        if self.metric != "pass" or not self.observations.interleaved:
            return None
        return self.analysis.sequence(self.analysis.feed(0, self.arm))

    @cached_property
    def _track(self) -> Track:
        if self.sequence:
            return self.sequence.track(self.alpha)
        return self.analysis.number_track(self.analysis.feed(0, self.arm), self.metric, self.alpha)

    @cached_property
    def crossings(self) -> Crossings:
        if self.sequence:
            return Crossings.of_verdicts(self.sequence, self.analysis.design, self.alpha, self.margin)
        typical = self.observations.typical(self.metric)
        return Crossings.of_numbers(self._track, self.analysis.design, self.metric, self.margin, typical)

    def _sequence_look(self, step: float) -> Look:
        analysis = self.analysis
        if not self.observations.interleaved:
            runs = max(self.finished_runs) if not analysis.scheduled else self.finished_runs[1]
            runs = int(min(runs, step / len(analysis.design.cases)))
            found = look_while_running(self.observations, self.metric, self.arm, self.alpha, runs)
            waiting = found.doubt == "no data" or (found.doubt == "noise" and not self._over)
            return replace(found, doubt="unfinished") if waiting else found
        step = min(step, analysis.steps)
        crossings, interval = self.crossings, self._gains(self._track.at(step))
        within_margin, loss = crossings.within_margin <= step, -interval[0] if interval else inf
        finding = crossings.finding(step)
        doubt: Doubt = "noise" if self._over else "unfinished"
        if finding != "unproven":
            doubt = ""
        elif crossings.better <= step:
            doubt = "few runs"
        loss = min(loss, self.margin) if within_margin else max(loss, self.margin)
        runs_seen = self.observations.first_runs(self.arm)
        return Look(SEQUENCE, finding, doubt, interval, None, loss, within_margin, runs=runs_seen)

    @property
    def _over(self) -> bool:
        return self.analysis.progress.status == "complete"

    def _gains(self, span: Interval | None) -> Interval | None:
        return span if span is None or self.sign > 0 else (-span[1], -span[0])


def finished_runs(analysis: Analysis, arm: int) -> Runs:
    """The runs that have finished for every case, so that slow failures cannot bias a look at them."""
    whole = analysis.steps // max(1, len(analysis.design.cases))
    return analysis.observations.first_runs(arm, whole if analysis.scheduled else None)


def plan_finished(analysis: Analysis, arm: int) -> bool:
    design = analysis.design
    if analysis.scheduled:
        return analysis.ran_out or analysis.steps >= (design.runs or 0) * len(design.cases)
    if not design.rule.stop_early:
        return analysis.ran_out
    # Experiments that could have stopped early, read together.
    planned = [design.arms[side].planned_runs for side in (0, arm)]
    made = analysis.observations.first_runs(arm)
    return analysis.ran_out and all(runs and runs <= have for runs, have in zip(planned, made, strict=True))
