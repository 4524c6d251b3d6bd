"""The features that separate a case's passing runs from its failing ones, and which of them beat chance."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import median
from typing import NamedTuple

import numpy as np

from flipwatch.core.explain.failure_groups import FailureGroup
from flipwatch.core.explain.features import Feature, RunRecord
from flipwatch.core.stats.separation import ALPHA, separation_p
from flipwatch.core.wording import out_of

LEAST_GAP = 0.3  # between a lead's share of the failing runs and of the passing ones
TOOL_CHECKS = ("tool_called", "tool_not_called")
_MOST_FEATURES = 1000


class Separator(NamedTuple):
    """A feature, with its counts among the passing runs and among all the failing ones or one group."""

    feature: Feature
    in_failing: int
    failing: list[RunRecord]
    in_passing: int
    passing: int
    starred: bool  # it beats chance
    position: float  # the step at which it usually appears
    group: str = "failing"

    @property
    def gap(self) -> float:
        """1 where only and all the failing runs have it, and −1 where the passing ones do."""
        return self.in_failing / len(self.failing) - self.in_passing / self.passing

    @property
    def counts(self) -> str:
        failing = f"{out_of(self.in_failing, len(self.failing))} {self.group}"
        passing = f"{out_of(self.in_passing, self.passing)} passing"
        return f"in {failing} runs, {passing}" if self.gap > 0 else f"in {passing} runs, {failing}"

    def covers(self, run: RunRecord) -> bool:
        """Return whether a failing run is on the failing side of it."""
        return any(run is one for one in self.failing) and (self.feature in run.features) == (self.gap > 0)

    def __str__(self) -> str:
        return f"{self.feature.words()}: {self.counts}"


def separators(passing: Sequence[RunRecord], groups: Sequence[FailureGroup]) -> list[Separator]:
    """Return the starred features, earliest first, and then the leads, sharpest first."""
    failing = [run for group in groups for run in group.runs]
    runs = [*passing, *failing]
    if not passing or not (holders := candidate_features(runs)) or not failing:
        return []
    features = sorted(holders, key=lambda one: abs(len(holders[one]) - len(runs) / 2))[:_MOST_FEATURES]
    present = np.zeros((len(runs), len(features)), bool)
    for column, feature in enumerate(features):
        present[holders[feature], column] = True
    labels = np.repeat(np.arange(len(groups) + 1), [len(passing), *(len(group.runs) for group in groups)])
    p = separation_p(present, labels)
    found = []
    for column, feature in enumerate(features):
        row = int(p[:, column].argmin()) if p[0, column] > ALPHA >= p[:, column].min() else 0
        among = groups[row - 1].runs if row else failing
        separator = Separator(
            feature,
            sum(feature in run.features for run in among),
            among,
            int(present[: len(passing), column].sum()),
            len(passing),
            bool(p[row, column] <= ALPHA),
            median(runs[place].features[feature] for place in holders[feature]),
            _group_words(groups[row - 1], groups) if row else "failing",
        )
        if separator.starred or abs(separator.gap) >= LEAST_GAP:
            found.append(separator)
    found = _best_for_each_tool(found)
    stars = sorted((one for one in found if one.starred), key=lambda one: (one.position, -one.gap))
    return stars + [one for one in found if not one.starred]


def candidate_features(runs: Sequence[RunRecord]) -> dict[Feature, list[int]]:
    """Return the features that some runs have and others lack, each with the positions of those runs.

    A tool that a failed check is about is left out, as its calls would only restate the check. So is a
    feature that is in the very same runs as a more general one of its tool.
    """
    holders = defaultdict(list)
    for place, run in enumerate(runs):
        for feature in run.features:
            holders[feature].append(place)
    reasons = {check.reason for run in runs for check in run.failed if check.kind in TOOL_CHECKS}
    checked = {name for name in {feature.name for feature in holders} if names_tool(reasons, name)}
    distinct: dict[tuple[object, ...], Feature] = {}
    for feature, places in holders.items():
        if len(places) < len(runs) and (feature.kind == "prompt" or feature.name not in checked):
            distinct.setdefault((feature.name, *places), feature)
    return {feature: holders[feature] for feature in distinct.values()}


def names_tool(texts: Iterable[str], tool: str) -> bool:
    pattern = re.compile(rf"(?<![\w.-]){re.escape(tool)}(?![\w-])")
    return bool(tool) and any(pattern.search(text) for text in texts)


def _best_for_each_tool(found: list[Separator]) -> list[Separator]:
    """Keep the sharpest of each tool's calls, of its results, and of each prompt's lines."""
    best: dict[tuple[str, str], Separator] = {}
    for one in sorted(
        found, key=lambda one: (not one.starred, -round(abs(one.gap), 9), -one.gap, one.position)
    ):
        best.setdefault(one.feature[:2], one)
    return list(best.values())


def _group_words(group: FailureGroup, groups: Sequence[FailureGroup]) -> str:
    alone = sum(other.outcome == group.outcome for other in groups) == 1
    return f"sev-{group.outcome.severity}" if alone else "alike failing"
