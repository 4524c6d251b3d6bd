"""Whether a change fixed the cases that were chosen from a stored baseline."""

from functools import cache

from flipwatch.core.model.comparison import CaseFix, FixStatus
from flipwatch.core.stats.case_tests import passes_to_show_fix
from flipwatch.core.summary.analysis import Analysis
from flipwatch.core.summary.stopping import alpha_each
from flipwatch.core.summary.tally import tally


def fixes(analysis: Analysis, arm: int) -> list[CaseFix]:
    """Every run counts, those added to one case too: a fix takes a set number of passes, and no fail."""
    design = analysis.design
    if not (analysis.stored and design.selection):
        return []
    counts = tally(analysis.results) if analysis.progress.case_runs else analysis.tally
    if not counts.graded.any():
        return []
    passed, graded = counts.passed[[0, arm]], counts.graded[[0, arm]]
    # The candidate's non-compliant trials are no passes, and its unclear ones await review.
    failed = counts.finished[arm] - counts.errors[arm] - counts.passed[arm] - counts.unclear[arm]
    unknown = counts.errors[arm] + counts.unclear[arm]
    alpha, chosen, whole = (
        alpha_each(design),
        int((passed[0] < graded[0]).sum()),
        design.selection.suite_cases,
    )
    needed_for = cache(
        lambda fails, runs: passes_to_show_fix(fails, runs, alpha, chosen, whole) if fails else None
    )
    found = []
    columns = (*passed, *graded, failed, unknown)
    for case, (old, new, old_runs, runs, fails, gaps) in zip(
        design.cases, zip(*(column.tolist() for column in columns), strict=True), strict=True
    ):
        needed = needed_for(old_runs - old, old_runs)
        status: FixStatus = "not shown yet"
        if old_runs and old == old_runs and (fails or new):
            status = "newly failing" if fails else "still passing"
        elif fails:
            status = "still failing"
        elif needed and new >= needed and not gaps:
            status = "fixed"
        found.append(
            CaseFix(case.id, status, old, old_runs, new, runs, needed if status == "not shown yet" else None)
        )
    return found
