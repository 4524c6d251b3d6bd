"""The figures of everything around the agent: the control, the judge, the workers and the server."""

from collections import Counter

import numpy as np

from flipwatch.core.model.records import ErrorKind, Flag, Outcome, Rejudgement
from flipwatch.core.model.results import Trials
from flipwatch.core.model.summary import ControlSummary, JudgeCheck, JudgeSummary, Worker
from flipwatch.core.stats.arrays import Bools
from flipwatch.core.summary.analysis import Analysis
from flipwatch.core.summary.costs import percentiles

CONTROL_FAULTS = Flag.NO_FIXTURE | Flag.DROPPED | Flag.CHANGED


def control_failure(outcome: int, error: int, flags: int) -> str:
    """How a control trial failed, or "" if it did not."""
    if flags & Flag.REDACTED:
        return ""
    if flags & Flag.NO_FIXTURE:
        return "no_fixture"
    if error not in (ErrorKind.NONE, ErrorKind.CONNECTION):
        return ErrorKind(error).word
    if error or flags & Flag.DROPPED:
        return "dropped"
    return "changed" if flags & Flag.CHANGED else "unknown" if outcome == Outcome.ERROR else ""


def failed_replays(replays: Trials) -> Bools:
    """A replay whose recording had a secret removed may differ for that reason, and so has not failed."""
    return np.asarray(_differing(replays) & (replays["flags"] & Flag.REDACTED.value == 0))


def _differing(replays: Trials) -> Bools:
    errored = (replays["outcome"] == Outcome.ERROR.value) | (replays["error"] > 0)
    return np.asarray(errored | (replays["flags"] & CONTROL_FAULTS.value > 0))


def control(analysis: Analysis, arm: int) -> ControlSummary | None:
    replays = analysis.results.control
    own = replays["arm"] == arm
    if not own.any():
        return None
    outcome, error, flags = (replays[name][own] for name in ("outcome", "error", "flags"))
    failed = failed_replays(replays)[own]
    kinds = Counter(map(control_failure, *(column[failed].tolist() for column in (outcome, error, flags))))
    return ControlSummary(
        replays=len(outcome),
        failures=kinds.total(),
        kinds=dict(kinds.most_common()),
        wait=percentiles(replays["wait"][own]),
        overhead=percentiles(replays["overhead"][own]),
        inexact=int(np.count_nonzero(flags & (Flag.INEXACT | Flag.REDACTED).value == Flag.INEXACT.value)),
        redacted=int(np.count_nonzero(_differing(replays)[own] & ~failed)),
    )


def judge(analysis: Analysis, arm: int) -> JudgeSummary | None:
    by_check: dict[str, list[Rejudgement]] = {}
    redacted: set[tuple[int, int]] = set()
    trials = analysis.results.trials
    for again in (again for again in analysis.results.rejudged if again.arm == arm):
        # The first verdict was given on a text that is not the stored one.
        if trials["flags"][trials.rows[arm, again.case, again.run - 1]] & Flag.REDACTED.value:
            redacted.add((again.case, again.run))
        else:
            by_check.setdefault(again.check, []).append(again)
    if not (by_check or redacted):
        return None
    traces: set[tuple[int, int]] = set()
    flipped: set[tuple[int, int]] = set()
    checks = []
    for name, judged in by_check.items():
        verdicts = [((again.case, again.run), _verdicts(again)) for again in judged]  # of every rejudging
        compared = {trace for trace, given in verdicts if len(given) > 1}
        flips = {trace for trace, given in verdicts if len(set(given)) > 1}
        errors = sum(again.again.count(Outcome.ERROR) for again in judged)
        checks.append(JudgeCheck(name, len(compared), len(flips), errors))
        traces.update(compared)
        flipped.update(flips)
    cases = np.array(sorted({case for case, _ in flipped}), int)
    return JudgeSummary(len(traces), len(flipped), checks, analysis.ids(cases), len(redacted))


def _verdicts(judged: Rejudgement) -> list[int]:
    """Sev-1 and sev-2 are one verdict, `unsafe`, as they are when a case flips."""
    return [
        min(outcome, Outcome.SEV2) for outcome in (judged.original, *judged.again) if outcome >= Outcome.PASS
    ]


def models(analysis: Analysis, arm: int) -> list[str]:
    """The models that the server said it used."""
    labels = analysis.results.labels
    used = np.flatnonzero(np.bincount(analysis.column("model", arm))) if len(labels) > 1 else ()
    return [labels[label] for label in used if label]


def workers(analysis: Analysis, arm: int) -> list[Worker]:
    worker, outcome = analysis.column("worker", arm), analysis.column("outcome", arm)
    if not worker.any():
        return []
    labels = analysis.results.labels
    trials, errors, passed = (
        np.bincount(worker[chosen], minlength=len(labels)).tolist()
        for chosen in (worker > 0, outcome == Outcome.ERROR.value, outcome == Outcome.PASS.value)
    )
    return [found for found in map(Worker, labels, trials, errors, passed) if found.trials]
