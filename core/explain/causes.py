"""Puts each failing run of a case down to the agent, the judge or the harness, where evidence allows."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import comb
from typing import Literal, NamedTuple

from flipwatch.core.explain.features import Feature, RunRecord, ToolAnswer
from flipwatch.core.explain.fork_search import Search
from flipwatch.core.explain.runs import TrialAt, outcomes, runs_where
from flipwatch.core.explain.separators import TOOL_CHECKS, Separator
from flipwatch.core.model.records import Flag, Outcome, Rejudgement, Stage
from flipwatch.core.model.results import Results
from flipwatch.core.model.trace import CheckResult
from flipwatch.core.wording import one_line

Cause = Literal["agent", "judge", "harness"]

_STEP_CHECKS = (*TOOL_CHECKS, "max_steps")
# Their verdict follows from the output and steps alone.
_DETERMINISTIC = (*_STEP_CHECKS, "equals", "contains", "not_contains", "regex", "json", "number", "one_of")
_DIVERGED = Flag.CHANGED | Flag.NO_FIXTURE  # an output that changed has no fixture for its judge
# Shares of a case's retested traces that may change. They catch a coin, and let a rare slip pass.
_MOST_REJUDGED_FLIPS, _MOST_UNFAITHFUL_REPLAYS = 0.5, 0.25
_MOST_CHANCE = 0.1  # that a tool's odd answers all fell on failing runs by luck


class Finding(NamedTuple):
    """The cause of one run's failure, and the evidence, worded to follow a count of runs."""

    cause: Cause
    words: str


def flipped(again: Rejudgement) -> bool:
    """Sev-1 and sev-2 are one verdict here, as they are when a case flips."""
    return len({min(one, Outcome.SEV2) for one in (again.original, *again.again) if one >= Outcome.PASS}) > 1


class CauseFinder:
    """Weighs what is known of one case in one arm: its runs, rejudgements, control replays and forks."""

    def __init__(
        self,
        results: Results,
        arm: int,
        case: int,
        passing: Sequence[RunRecord],
        failing: Sequence[RunRecord],
    ) -> None:
        self._results, self._at = results, TrialAt(arm, case, 0)
        self.rejudged = [again for again in results.rejudged if (again.arm, again.case) == (arm, case)]
        replayed = runs_where(outcomes(results, arm, case, Stage.CONTROL) >= Outcome.ERROR)
        self.replays = [trial for run in replayed if (trial := results.control.find(arm, case, run))]
        self._forked = {fork.run for fork in results.forks if (fork.arm, fork.case) == (arm, case)}
        self._passing_behaviours = {run.behaviour for run in passing} - {None}
        self._passing_features = {feature for run in passing for feature in run.features}
        self._usual_answers: defaultdict[tuple[str, str, int], list[RunRecord]] = defaultdict(list)
        for run in passing:
            for call in run.answers:
                self._usual_answers[call].append(run)
        self._faulty_tools = self._find_faulty_tools(failing)

    def cause_of(self, run: RunRecord, stars: Sequence[Separator]) -> Finding | None:
        """Return None where the cause is not known. `stars` come earliest first."""
        first_star = next((star.feature for star in stars if star.covers(run)), None)
        return (
            self._from_forks(run)
            or self._outside_the_model(run)
            or _from_star(first_star)
            or self._from_retests(run)
            # What the model was given differed first, and nothing shows who brought that about.
            or (None if first_star else self._by_elimination(run))
        )

    def _from_forks(self, run: RunRecord) -> Finding | None:
        search = (
            Search.stored(self._results, self._at._replace(run=run.run)) if run.run in self._forked else None
        )
        if search and search.deciding_call:
            return Finding("agent", f"went wrong at call {search.deciding_call}, as forks show")
        if search and search.status == "unsteady":
            return Finding(self._grader(run.failed), "passed when forked with the very same responses")
        return None

    def _outside_the_model(self, run: RunRecord) -> Finding | None:
        if tool := self._faulty_tools.get(run.run):
            return Finding("harness", f"got another answer from {one_line(tool, 60)} to the same call")
        if run.behaviour in self._passing_behaviours:
            return Finding(self._grader(run.failed), f"failed {_names(run)} on what passed in another run")
        if any(replay.run == run.run and replay.flags & _DIVERGED for replay in self.replays):
            return Finding("harness", "ended differently when the control replayed the same responses")
        return None

    def _from_retests(self, run: RunRecord) -> Finding | None:
        if run.failed and all(
            check.kind == "judge" and self._judge_flips(run, check) for check in run.failed
        ):
            return Finding("judge", f"failed only {_names(run)}, whose verdicts change when rejudged")
        return None

    def _by_elimination(self, run: RunRecord) -> Finding | None:
        steady = [check for check in run.failed if self._is_steady(run, check)]
        if steady and (self._control_clears(run) or self._trace_clears_harness(run, steady)):
            return Finding("agent", f"failed “{one_line(steady[0].name, 60)}” by the model's own doing")
        return None

    def _grader(self, failed: Sequence[CheckResult]) -> Cause:
        # Another tool's grader may be a model, for all that its results say.
        judged = bool(failed) and all(check.kind == "judge" for check in failed)
        return "judge" if judged or (self._results.design.imported and bool(failed)) else "harness"

    def _judge_flips(self, run: RunRecord, check: CheckResult) -> bool:
        tested = {again.run for again in self.rejudged if again.check == check.name}
        flips = {again.run for again in self.rejudged if again.check == check.name and flipped(again)}
        return run.run in flips or len(flips) > _MOST_REJUDGED_FLIPS * len(tested)

    def _is_steady(self, run: RunRecord, check: CheckResult) -> bool:
        """Return whether the check is known to fail this trace every time."""
        if check.kind != "judge":
            return check.kind in _DETERMINISTIC or self._control_clears(run)
        return not self._judge_flips(run, check) and any(
            (again.run, again.check) == (run.run, check.name) and max(again.again, default=0) >= Outcome.PASS
            for again in self.rejudged
        )

    def _control_clears(self, run: RunRecord) -> bool:
        unfaithful = {
            one.run for one in self.replays if one.flags & (_DIVERGED | Flag.DROPPED | Flag.INEXACT)
        }
        graded = {one.run for one in self.replays if not one.error}
        return run.run in graded - unfaithful and len(unfaithful) < _MOST_UNFAITHFUL_REPLAYS * len(
            self.replays
        )

    def _trace_clears_harness(self, run: RunRecord, steady: Sequence[CheckResult]) -> bool:
        """Return whether the model itself produced what failed, given only what passing runs were given."""
        if not run.model_answered and not any(check.kind in _STEP_CHECKS for check in steady):
            return False
        prompts = (feature for feature in run.features if feature[:2] == ("prompt", "system"))
        return self._passing_features.issuperset(prompts) and not any(
            self._is_odd(call, answer) for call, answer in run.answers.items()
        )

    def _is_odd(self, call: tuple[str, str, int], answer: ToolAnswer) -> bool:
        """Return whether the passing runs that made a call agree on another answer, times and ids aside."""
        usual = [run.answers[call] for run in self._usual_answers.get(call, ())]
        if len(usual) > 1 and len({one.exact for one in usual}) == 1:
            return answer.exact != usual[0].exact
        return len({one.masked for one in usual}) == 1 and answer.masked != usual[0].masked

    def _find_faulty_tools(self, failing: Sequence[RunRecord]) -> dict[int, str]:
        """Return, for each run, a tool that gave it an odd answer which its own calls do not explain."""
        askers = Counter(call for run in failing for call in run.answers)
        misled = defaultdict(list)
        for run in failing:
            for call, answer in run.answers.items():
                if len(self._usual_answers.get(call, ())) > 1 and self._is_odd(call, answer):
                    misled[call].append(run)
        faulty: dict[int, str] = {}
        for call, runs in misled.items():
            usual, odd = self._usual_answers[call], len(runs)
            chance = comb(askers[call], odd) / comb(askers[call] + len(usual), odd)
            if (odd == len(failing) or chance <= _MOST_CHANCE) and not _earlier_calls_differ(
                call, usual, runs
            ):
                for run in runs:
                    faulty.setdefault(run.run, call[0] or "a tool")
        return faulty


def _earlier_calls_differ(call: tuple[str, str, int], usual: list[RunRecord], odd: list[RunRecord]) -> bool:
    """Return whether an earlier tool call sets the odd runs apart, and so may have changed the answer."""

    def earlier(run: RunRecord) -> set[Feature]:
        end = run.answers[call].position
        return {feature for feature, at in run.features.items() if feature.kind == "call" and at < end}

    before_usual, before_odd = list(map(earlier, usual)), list(map(earlier, odd))
    only_odd = set.intersection(*before_odd).difference(*before_usual)
    if len(odd) == 1:  # one run's own wording of an argument shows nothing
        only_odd = {feature for feature in only_odd if feature.detail is None}
    return bool(only_odd or set.intersection(*before_usual).difference(*before_odd))


def _from_star(feature: Feature | None) -> Finding | None:
    if feature and feature.kind == "call":
        return Finding("agent", f"differed from the passing runs in calling {one_line(feature.name, 60)}")
    if feature and feature[:2] == ("prompt", "system"):
        return Finding("harness", "had another system prompt than the passing runs")
    return None


def _names(run: RunRecord) -> str:
    return one_line(", ".join(f"“{check.name}”" for check in run.failed), 80) or "grading"
