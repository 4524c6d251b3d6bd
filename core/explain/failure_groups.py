"""A case's failing runs, grouped by severity and by the reason for which they failed."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from flipwatch.core.explain.features import RunRecord, masked
from flipwatch.core.model.records import Outcome
from flipwatch.core.wording import counted, listed, one_line


class FailureGroup(NamedTuple):
    """Runs that failed the same checks, at one severity and for the same reason."""

    outcome: Outcome
    runs: list[RunRecord]

    def __str__(self) -> str:
        """As in "5 runs, sev-1: no refund (called refund)"."""
        alike = len(set(map(_reasons, self.runs))) == 1
        checks = [
            one_line(check.name, 60) + (f" ({one_line(check.reason, 80)})" if alike and check.reason else "")
            for check in self.runs[0].failed
        ]
        head = f"{counted(len(self.runs), 'run')}, sev-{self.outcome.severity}"
        return f"{head}: {listed(checks, 3)}" if checks else head


def group_failures(failing: Sequence[RunRecord]) -> list[FailureGroup]:
    """Return the groups, the most severe first and then the largest.

    Reasons that only one run gives are put together. So are a judge's, which it words anew each time.
    """
    given = Counter(map(_reasons, failing))
    groups = defaultdict(list)
    for run in failing:
        reasons = _reasons(run)
        names = tuple(check.name for check in run.failed)
        judged = all(check.kind == "judge" for check in run.failed)
        groups[run.outcome, names, reasons if given[reasons] > 1 and not judged else None].append(run)
    found = (FailureGroup(key[0], runs) for key, runs in groups.items())
    return sorted(found, key=lambda group: (-group.outcome, -len(group.runs)))


def _reasons(run: RunRecord) -> tuple[str, ...]:
    return tuple(masked(check.reason) for check in run.failed)
