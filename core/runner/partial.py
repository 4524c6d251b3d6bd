"""Chooses the cases and arms of a partial run."""

from collections.abc import Sequence
from contextlib import closing
from fnmatch import fnmatchcase

import numpy as np

from flipwatch.core.errors import InputError, suggest
from flipwatch.core.model.results import Selection
from flipwatch.core.runner.job import Job
from flipwatch.core.store.run_config import Scope
from flipwatch.core.suite.model import Suite
from flipwatch.core.summary.tally import tally

_MOST_SUGGESTED = 2000


def choose(suite: Suite, job: Job) -> tuple[Scope, Selection | None]:
    """Return what to run, and a Selection if the job chose anything.

    Named cases and families add up. `flipping` and `failing` then keep those that did so in their file.
    """
    arms = _matching(job.arms, list(suite.arms), suite, "--arm", "arm")
    cases = _named_cases(suite, job)
    if earlier := job.flipping or job.failing:
        picked = _picked(job, arms or list(suite.arms))
        cases = [case for case in cases or (case.id for case in suite.cases) if case in picked]
        if not cases:
            did = " or ".join(
                verb for verb, file in (("flips", job.flipping), ("fails", job.failing)) if file
            )
            raise InputError(earlier, f"none of the chosen cases {did} there, so there is nothing to run")
    if not (arms or cases):
        return Scope(), None
    # A stored baseline takes the place of the suite's own.
    wanted = list(suite.arms)[1 if job.against else 0 :]
    left_out = [name for name in wanted if name not in arms] if arms else []
    selection = Selection(len(suite.cases), left_out_arms=left_out)
    selection.picked_by = "failing" if job.failing else "flipping" if job.flipping else "name"
    return Scope(arms, cases), selection


def _named_cases(suite: Suite, job: Job) -> list[str]:
    if not (job.cases or job.families):
        return []
    ids = set(_matching(job.cases, [case.id for case in suite.cases], suite, "--case", "case"))
    names = list(dict.fromkeys(case.family.casefold() for case in suite.cases if case.family))
    families = _matching([name.casefold() for name in job.families], names, suite, "--family", "family")
    return [case.id for case in suite.cases if case.id in ids or case.family.casefold() in families]


def _matching(patterns: Sequence[str], names: list[str], suite: Suite, option: str, noun: str) -> list[str]:
    """Return the names that a pattern equals, or else matches as a glob. Each pattern must match one."""
    known, found = set(names), set[str]()
    for pattern in patterns:
        matches = [pattern] if pattern in known else [name for name in names if fnmatchcase(name, pattern)]
        if not matches:
            hint = suggest(pattern, names[:_MOST_SUGGESTED])[:200] if names else "the suite has none"
            raise InputError(suite.file, f"no {noun} matches {pattern!r}; {hint}", option)
        found.update(matches)
    return [name for name in names if name in found]


def _picked(job: Job, arms: list[str]) -> set[str]:
    """Return the cases that flipped or failed in these arms, or in any if the file has none of them."""
    from flipwatch.core.readers import open_results

    picked: set[str] = set()
    for file, flipping in ((job.flipping, True), (job.failing, False)):
        if file:
            with closing(open_results([file])) as source:
                design, counts = source.results.design, tally(source.results)
            own = [place for place, arm in enumerate(design.arms) if not arm.stored]
            own = [place for place in own if design.arms[place].name in arms] or own
            marked = (counts.flipping if flipping else counts.failed > 0)[own].any(axis=0)
            picked.update(design.cases[case].id for case in np.flatnonzero(marked).tolist())
    return picked
