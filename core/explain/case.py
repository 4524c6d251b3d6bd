"""One summary over all of a case's runs: what separates passes from fails, and what points to which cause."""

from collections import Counter
from typing import Literal, NamedTuple

from flipwatch.core import wording
from flipwatch.core.explain.causes import Cause, CauseFinder, Finding, flipped
from flipwatch.core.explain.failure_groups import FailureGroup, group_failures
from flipwatch.core.explain.features import RunRecord
from flipwatch.core.explain.runs import outcomes, runs_where
from flipwatch.core.explain.separators import Separator, names_tool, separators
from flipwatch.core.model.records import ErrorKind, Outcome
from flipwatch.core.model.results import Design, Results, Source
from flipwatch.core.stats.separation import can_separate
from flipwatch.core.summary.harness import control_failure

MOST_TRACES = 100  # read for the passing runs, and as many again for the failing ones
NextStep = Literal["rejudge", "control", "fork", "runs"]
_ADVICE: dict[NextStep, str] = {
    "rejudge": "`flipwatch rejudge` tests the judge",
    "control": "`flipwatch control` tests the harness",
    "fork": "`flipwatch fork` finds the deciding call",
    "runs": "more runs may earn a star",
}


class CauseEvidence(NamedTuple):
    """What is known for or against one cause."""

    cause: Cause
    runs: int  # that are put down to it
    sentence: str


class Explanation(NamedTuple):
    """The summary of one case in one arm."""

    tally: str  # "4 runs: 2 passed, 2 failed"
    stars: list[Separator]
    leads: list[Separator]  # these may be chance
    caution: str  # about the counts, or ""
    groups: list[FailureGroup]
    evidence: list[CauseEvidence]  # one for each cause; none where the case neither flips nor has an error
    unexplained: int  # failing runs of a flipping case
    next_steps: list[NextStep]  # what would tell more

    @property
    def causes(self) -> list[Cause]:
        """The causes that some runs are put down to, the commonest first."""
        return [one.cause for one in sorted(self.evidence, key=lambda one: -one.runs) if one.runs]

    @property
    def advice(self) -> str:
        """The next steps, for a reader who has no keys to press."""
        return (
            f"To learn more: {'; '.join(_ADVICE[step] for step in self.next_steps)}."
            if self.next_steps
            else ""
        )

    @property
    def conclusion(self) -> str:
        runs = {one.cause: one.runs for one in self.evidence}
        if not (causes := self.causes):
            return f"{self.tally}; the cause is not known yet" if self.unexplained else self.tally
        if len(causes) == 1 and not self.unexplained:
            return f"{self.tally}; the evidence points to the {causes[0]}"
        shares = " and ".join(f"the {cause} in {runs[cause]:,}" for cause in causes)
        rest = f", and {self.unexplained:,} not known yet" if self.unexplained else ""
        return f"{self.tally}; the evidence points to {shares}{rest}"


def read_runs(source: Source, arm: int, case: int, most: int) -> tuple[list[RunRecord], list[RunRecord]]:
    """Return up to `most` of a case's passing runs and as many failing ones, the most severe first."""
    row = outcomes(source.results, arm, case).copy()
    fails = sorted(runs_where(row >= Outcome.SEV3), key=lambda run: -int(row[run - 1]))
    passing, failing = (
        [
            RunRecord.of(run, Outcome(row[run - 1]), trace)
            for run in runs[:most]
            if (trace := source.trace(arm, case, run))
        ]
        for runs in (runs_where(row == Outcome.PASS), fails)
    )
    return passing, failing


def explain_case(source: Source, arm: int, case: int) -> Explanation:
    results, design = source.results, source.results.design
    states = Counter(map(Outcome, outcomes(results, arm, case).tolist()))
    passes, fails = states[Outcome.PASS], sum(count for state, count in states.items() if state.severity)
    passing, failing = read_runs(source, arm, case, MOST_TRACES)
    groups = group_failures(failing)
    found = separators(passing, groups)
    finder = CauseFinder(results, arm, case, passing, failing)
    stars = [one for one in found if one.starred]
    findings = Counter(filter(None, (finder.cause_of(run, stars) for run in failing if passing)))
    flips = bool(passes and fails)
    unexplained = min(fails, MOST_TRACES) - findings.total() if flips else 0
    errors = _live_errors(results, arm, case)
    evidence = [
        _evidence("agent", findings, _agent_remarks(findings, passing + failing)),
        _evidence("judge", findings, _judge_remarks(design, finder, findings, failing)),
        _evidence("harness", findings, _harness_remarks(design, finder, errors, untested=flips)),
    ]
    if not flips:
        # An error has no verdict, so it can spoil a case's row but cannot make it flip.
        spoiled = errors.total() - errors[ErrorKind.GRADER.word]
        evidence = [evidence[-1]._replace(runs=spoiled)] if errors or finder.replays else []
    found = [one for one in found if not _restates_a_check(one)]
    too_few = bool(passing and failing) and not can_separate(len(passing), len(failing))
    return Explanation(
        tally=_tally(states),
        stars=[one for one in found if one.starred],
        leads=[one for one in found if not one.starred],
        caution=_caution(passes, fails, too_few),
        groups=groups,
        evidence=evidence,
        unexplained=unexplained,
        next_steps=_next_steps(design, finder, failing, unexplained > 0, flips and not stars),
    )


def _restates_a_check(separator: Separator) -> bool:
    """Return whether the user's own check already names this call. It still counts as evidence."""
    checks = (check for run in separator.failing for check in run.failed if check.kind != "judge")
    words = (text for check in checks for text in (check.name, check.reason))
    feature = separator.feature
    return feature.kind == "call" and feature.detail is None and names_tool(words, feature.name)


def _live_errors(results: Results, arm: int, case: int) -> Counter[str]:
    runs = runs_where(outcomes(results, arm, case) == Outcome.ERROR)
    trials = (results.trials.find(arm, case, run) for run in runs)
    return Counter(ErrorKind(trial.error).word for trial in trials if trial and trial.error)


def _tally(states: Counter[Outcome]) -> str:
    counts = {
        "passed": states[Outcome.PASS],
        "failed": sum(count for state, count in states.items() if state.severity),
        "unclear": states[Outcome.UNCLEAR],
        "scored": states[Outcome.SCORED],
        "ended in an error": states[Outcome.ERROR],
    }
    parts = ", ".join(f"{count:,} {word}" for word, count in counts.items() if count)
    return f"{wording.counted(sum(counts.values()), 'run')}: {parts}" if parts else "No run has finished"


def _caution(passes: int, fails: int, too_few: bool) -> str:
    if max(passes, fails) > MOST_TRACES:
        return f"Counted over {MOST_TRACES} runs of each kind."
    return "Too few runs for anything to earn a star." if too_few else ""


def _evidence(cause: Cause, findings: Counter[Finding], remarks: list[str]) -> CauseEvidence:
    own = [(finding.words, runs) for finding, runs in findings.most_common() if finding.cause == cause]
    parts = [f"{wording.counted(runs, 'run')} {words}" for words, runs in own]
    return CauseEvidence(
        cause, sum(runs for _, runs in own), wording.one_line("; ".join(parts + remarks), 300)
    )


def _agent_remarks(findings: Counter[Finding], runs: list[RunRecord]) -> list[str]:
    if any(finding.cause == "agent" for finding in findings):
        return []
    if all(run.behaviour is None for run in runs):
        return ["no output or tool call was kept to compare"]
    return ["no evidence; differences between runs alone are none"]


def _judge_remarks(
    design: Design, finder: CauseFinder, findings: Counter[Finding], failing: list[RunRecord]
) -> list[str]:
    tested = {again.run for again in finder.rejudged if max(again.again, default=0) >= Outcome.PASS}
    if tested:
        flips = len({again.run for again in finder.rejudged if flipped(again)})
        return [f"rejudged: {wording.out_of(flips, len(tested))} traces changed verdict"]
    if any(finding.cause == "judge" for finding in findings):
        return []
    if design.imported:
        return ["cannot be tested on imported results"]
    if not design.judged:
        return ["none is used"]
    return ["not tested" if _failed_a_judge(failing) else "failed none of these runs"]


def _failed_a_judge(runs: list[RunRecord]) -> bool:
    return any(check.kind == "judge" for run in runs for check in run.failed)


def _harness_remarks(design: Design, finder: CauseFinder, errors: Counter[str], untested: bool) -> list[str]:
    remarks = []
    if replays := finder.replays:
        faults = Counter(
            filter(None, (control_failure(one.outcome, one.error, one.flags) for one in replays))
        )
        kinds = f" ({wording.by_kind(faults)})" if faults else ""
        remarks.append(f"control: {wording.out_of(faults.total(), len(replays))} replays failed{kinds}")
    elif untested and design.from_suite:
        remarks.append("no control has run")
    elif untested:
        remarks.append(
            f"cannot be tested on {'a repeated command' if design.from_command else 'imported results'}"
        )
    return [*remarks, f"live errors: {wording.by_kind(errors)}"] if errors else remarks


def _next_steps(
    design: Design, finder: CauseFinder, failing: list[RunRecord], unexplained: bool, starless: bool
) -> list[NextStep]:
    wanted: dict[NextStep, bool] = {
        "rejudge": design.from_suite and unexplained and _failed_a_judge(failing) and not finder.rejudged,
        "control": design.from_suite and unexplained and not finder.replays,
        "fork": design.from_suite and any(run.calls for run in failing),
        "runs": starless and any(run.features for run in failing),
    }
    return [step for step, is_wanted in wanted.items() if is_wanted]
