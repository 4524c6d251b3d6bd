"""One summary over all of a case's runs: what separates passes from fails, and what points to which cause."""

from collections import Counter, defaultdict
from math import comb
from typing import Literal, NamedTuple

from flipwatch.core import wording
from flipwatch.core.explain.calls import Conduct, Separator, check_failures, separators, wayward_tools
from flipwatch.core.explain.runs import outcomes, runs_where
from flipwatch.core.model.records import ErrorKind, Flag, Outcome, Rejudgement, Stage, Trial
from flipwatch.core.model.results import Results, Source
from flipwatch.core.model.summary import ControlSummary
from flipwatch.core.summary.harness import control_failure

Cause = Literal["agent", "judge", "harness"]
MOST_TRACES = 100  # read for the passing runs, and as many again for the failing ones
_FEW_SPLITS = 100  # with fewer ways to split the runs, some call is likely to match the verdicts by luck
_UNTESTABLE = "cannot be tested on imported results"
_WITHOUT_CONTROL = {  # by the results' origin
    "flipwatch": "not ruled out: `flipwatch control` tests it",
    "command": "cannot be tested on a repeated command",
}
_DIVERGED = Flag.CHANGED | Flag.NO_FIXTURE  # an output that changed has no fixture for its judge


class Evidence(NamedTuple):
    cause: Cause
    points: bool  # to this cause; False where it clears it, or has not been looked for
    sentence: str


class Explanation(NamedTuple):
    tally: str  # "4 runs: 2 passed, 2 failed"
    separators: list[Separator]
    caution: str  # about the counts, or ""
    checks: list[str]
    evidence: list[Evidence]  # one for each cause; none where the case neither flips nor has a fault

    @property
    def causes(self) -> list[Cause]:
        return [found.cause for found in self.evidence if found.points]

    @property
    def conclusion(self) -> str:
        if self.causes:
            return f"{self.tally}; the evidence points to the {' and the '.join(self.causes)}"
        return f"{self.tally}; no evidence of the cause yet" if self.evidence else self.tally


def explain_case(source: Source, arm: int, case: int) -> Explanation:
    results = source.results
    row = outcomes(results, arm, case).copy()
    passes, fails = runs_where(row == Outcome.PASS), runs_where(row >= Outcome.SEV3)
    passing, failing = (_conduct(source, arm, case, runs) for runs in (passes, fails))
    found = separators(passing, failing)
    rejudged = [again for again in results.rejudged if again.case == case and again.arm == arm]
    replays = _trials(results, arm, case, Stage.CONTROL)
    errors = Counter(ErrorKind(live.error).word for live in _trials(results, arm, case) if live.error)
    flips = bool(passes and fails)
    wavering = _wavering_checks(passing + failing)
    unsteady = {*wavering, *(again.check for again in rejudged if _flipped(again))}
    tools = wayward_tools(passing, failing)
    # Another tool's grader may be a model, for all that its results say.
    imported = results.design.imported
    judges = [name for name, kind in wavering.items() if imported or kind == "judge"]
    other_checks = [name for name in wavering if name not in judges]
    evidence = [
        _agent(passing, list(zip(failing, tools, strict=True)), found, unsteady, replays),
        _judge(results.design.judged, rejudged, judges, imported),
        _harness(replays, errors, _unsteady_parts(other_checks, tools), flips, results.design.origin),
    ]
    return Explanation(
        tally=_tally(Counter(map(Outcome, row.tolist()))),
        separators=found,
        caution=_caution(passes, fails, bool(found)),
        checks=check_failures(passing + failing),
        evidence=evidence if flips else [one for one in evidence if one.points],
    )


def _conduct(source: Source, arm: int, case: int, runs: list[int]) -> list[Conduct]:
    return [Conduct.of(trace) for run in runs[:MOST_TRACES] if (trace := source.trace(arm, case, run))]


def _trials(results: Results, arm: int, case: int, stage: Stage = Stage.LIVE) -> list[Trial]:
    """The case's control replays, or its live errors."""
    row = outcomes(results, arm, case, stage)
    runs = runs_where(row == Outcome.ERROR if stage == Stage.LIVE else row >= Outcome.ERROR)
    return [trial for run in runs if (trial := results.stage(stage).find(arm, case, run))]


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


def _caution(passes: list[int], fails: list[int], separated: bool) -> str:
    if max(len(passes), len(fails)) > MOST_TRACES:
        return f"Counted over the first {MOST_TRACES} runs of each kind."
    if separated and comb(len(passes) + len(fails), len(fails)) < _FEW_SPLITS:
        return "With so few runs, a call can separate them by chance."
    return ""


def _flipped(again: Rejudgement) -> bool:
    return len({min(one, Outcome.SEV2) for one in (again.original, *again.again) if one >= Outcome.PASS}) > 1


def _wavering_checks(runs: list[Conduct]) -> dict[str, str]:
    """Name → kind, for each check that gave two verdicts on identical conduct."""
    verdicts = defaultdict(set)
    for run in runs:
        for place, check in enumerate(run.checks):
            if run.fingerprint is not None and check.verdict:
                verdicts[run.fingerprint, place, check.name, check.kind].add(check.verdict)
    return {name: kind for (_, _, name, kind), seen in verdicts.items() if len(seen) > 1}


def _agent(
    passing: list[Conduct],
    failing: list[tuple[Conduct, str | None]],
    found: list[Separator],
    unsteady: set[str],
    replays: list[Trial],
) -> Evidence:
    """Each failing run comes with the tool that misled it, if one did."""
    as_passing = {run.fingerprint for run in passing}
    if not passing or not failing or (as_passing == {None} and not found):
        return Evidence("agent", False, "no output or tool call was kept to compare")
    different = [(run, tool) for run, tool in failing if run.fingerprint not in as_passing]
    if not different:
        return Evidence("agent", False, "every failing run said and did exactly what a passing run did")
    sharp = bool(found) and abs(found[0].gap) == 1
    sentence = f"{wording.out_of(len(different), len(failing))} failing runs"
    sentence += f" {'acted' if sharp else 'answered or acted'} as no passing run did"
    own = [run for run, tool in different if tool is None]
    if not own:
        return Evidence("agent", False, f"{sentence}, but a tool had answered differently")
    if all(run.failed_checks and run.failed_checks <= unsteady for run in own):
        return Evidence("agent", False, f"{sentence}, but failed only checks that flip by themselves")
    if not sharp and any(replay.flags & _DIVERGED for replay in replays):
        return Evidence("agent", False, f"{sentence}, but runs differ on identical responses too")
    return Evidence("agent", True, sentence)


def _judge(judged: bool, rejudged: list[Rejudgement], wavering: list[str], imported: bool) -> Evidence:
    findings = [f"{name} judged identical outputs differently" for name in wavering]
    traces = Counter(again.check for again in rejudged)
    for name, count in Counter(again.check for again in rejudged if _flipped(again)).most_common():
        findings.append(f"{name} flipped on {wording.out_of(count, traces[name])} frozen traces")
    if findings:
        return Evidence("judge", True, wording.one_line("; ".join(findings), 300))
    held = {again.run for again in rejudged if any(Outcome(one).verdict for one in again.again)}
    if held:
        return Evidence("judge", False, f"kept its verdict on {wording.counted(len(held), 'frozen trace')}")
    if judged:
        return Evidence("judge", False, "not ruled out: `flipwatch rejudge` tests it")
    return Evidence("judge", False, _UNTESTABLE if imported else "none is used")


def _unsteady_parts(checks: list[str], tools: list[str | None]) -> list[str]:
    """Checks and tools that gave different answers to the same question."""
    findings = [f"{name} gave two verdicts on identical output and calls" for name in checks]
    for tool, count in Counter(tool for tool in tools if tool is not None).most_common():
        runs = f"{wording.out_of(count, len(tools))} failing runs"
        findings.append(f"{tool or 'a tool'} answered the same calls differently in {runs}")
    return findings


def _harness(
    replays: list[Trial], errors: Counter[str], unsteady: list[str], flips: bool, origin: str
) -> Evidence:
    faults = Counter(filter(None, (control_failure(one.outcome, one.error, one.flags) for one in replays)))
    # An error has no verdict, so it can spoil a case's row but cannot make it flip.
    spoiled = not flips and bool(errors.keys() - {ErrorKind.GRADER.word})
    points = bool(faults or unsteady or spoiled)
    findings = [*unsteady]
    if replays:
        control = ControlSummary(len(replays), faults.total(), dict(faults), None, None)
        findings.append(f"control: {wording.control_line(control)}")
    elif not points:
        findings.append(_WITHOUT_CONTROL.get(origin, _UNTESTABLE))
    if errors:
        findings.append(f"live errors: {wording.by_kind(errors)}")
    return Evidence("harness", points, wording.one_line("; ".join(findings), 300))
