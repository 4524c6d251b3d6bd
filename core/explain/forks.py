"""The result of `flipwatch fork`, as it is printed in JSON."""

from msgspec import Struct

from flipwatch.core.explain.fork_batch import CAVEAT
from flipwatch.core.explain.fork_findings import ForkFindings
from flipwatch.core.explain.fork_search import Status
from flipwatch.core.explain.fork_target import find_target
from flipwatch.core.model.forks import ForkRequest
from flipwatch.core.model.results import Source
from flipwatch.core.model.trace import RequestDifference


class ForkPoint(Struct):
    """The forks that replayed the same number of calls and reached a verdict."""

    replayed: int
    forks: int
    passed: int


class FixComparison(Struct):
    """What forks from a chosen point are compared with."""

    unchanged: ForkPoint
    p: float | None  # Fisher's two-sided test; None if either side has no fork
    changes: list[str]  # to the suite and code since the experiment ran


class ForkReport(Struct, kw_only=True):
    """A trial's search. With `at`, the points, live calls, errors and sentence are those of the new forks."""

    arm: str
    case: str
    run: int
    calls: int
    deciding_call: int | None = None
    before: float | None = None  # the chance of a pass on either side of the deciding call
    after: float | None = None
    points: list[ForkPoint] = []
    live_calls: int = 0
    errors: int = 0  # forks without a verdict
    status: Status = "unfinished"
    likely_calls: tuple[int, int] | None = None  # the first and last of the calls that are left
    difference: RequestDifference | None = None  # where the agent first strayed from its recording
    comparison: FixComparison | None = None
    sentence: str = ""


def fork_report(source: Source, request: ForkRequest) -> ForkReport:
    """Return what is stored for a request that has been carried out."""
    findings = ForkFindings(source, find_target(source, request))
    design, (arm, _, run, _) = source.results.design, findings.target.at
    report = ForkReport(arm=design.arms[arm].name, case=request.case, run=run, calls=findings.target.calls)
    if search := findings.search:
        report.status, report.likely_calls = search.status, search.likely_calls
        report.deciding_call, report.difference = search.deciding_call, findings.difference
        if search.deciding_call:
            report.before, report.after = (round(x, 4) for x in search.posterior.sides(search.deciding_call))
    if request.at is None:
        forks, report.sentence = search.forks if search else [], findings.sentence
        tallies = ((point.replayed, point.tally) for point in findings.points())
        report.points = [ForkPoint(at, tally.forks, tally.passed) for at, tally in tallies if tally.forks]
    elif findings.batches and (batch := findings.batches[-1]).replayed == request.at:
        forks, report.sentence = batch.forks, f"{batch.sentence(findings.verb)} {CAVEAT}"
        report.points = [ForkPoint(request.at, batch.tally.forks, batch.tally.passed)]
        unchanged = ForkPoint(request.at, batch.unchanged.forks, batch.unchanged.passed)
        report.comparison = FixComparison(unchanged, batch.p, forks[0].changes)
    else:
        forks, report.sentence = [], "No fork has finished."
    report.live_calls = sum(fork.live_calls for fork in forks)
    report.errors = sum(fork.passed is None for fork in forks)
    return report
