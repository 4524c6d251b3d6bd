"""Causes that several of an arm's flipping cases share."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from flipwatch.core.explain.case import read_runs
from flipwatch.core.explain.causes import CauseFinder
from flipwatch.core.explain.features import Feature, RunRecord
from flipwatch.core.explain.separators import LEAST_GAP, candidate_features
from flipwatch.core.model.records import Outcome
from flipwatch.core.model.results import Source
from flipwatch.core.stats.separation import ALPHA, shared_separation_p
from flipwatch.core.wording import listed, one_line

MOST_CASES = 60  # in all, the most evenly split first
_MOST_RUNS = 8  # passing, and as many failing, of each case
_MOST_FEATURES = 300
_MOST_CAUSES = 5  # of each arm

_Runs = tuple[list[RunRecord], list[RunRecord]]  # passing, failing


class SharedCause(NamedTuple):
    """One thing that goes with failure in several cases."""

    arm: int
    words: str
    cases: list[int]
    sentence: str  # the words, with the cases named


def shared_causes(source: Source, arms: Sequence[int]) -> list[SharedCause]:
    """Return each arm's shared causes, the widest first."""
    design, found = source.results.design, []
    for arm in arms:
        cases = _read_flipping(source, arm, max(2, MOST_CASES // len(arms)))
        shared = [*_outside_the_model(source, arm, cases), *_features(cases)]
        for words, places in sorted(shared, key=lambda one: -len(one[1]))[:_MOST_CAUSES]:
            names = listed([one_line(design.cases[place].id, 40) for place in places], 5)
            where = f"{one_line(design.arms[arm].name, 40)}: " if len(design.arms) > 1 else ""
            found.append(SharedCause(arm, words, places, f"{where}In {len(places)} cases, {words}: {names}"))
    return found


def _read_flipping(source: Source, arm: int, most: int) -> dict[int, _Runs]:
    grid = source.results.trials.grid[arm]
    split = np.minimum((grid == Outcome.PASS.value).sum(1), (grid >= Outcome.SEV3.value).sum(1))
    chosen = sorted(int(case) for case in np.argsort(-split, kind="stable")[:most] if split[case])
    cases = {case: read_runs(source, arm, case, _MOST_RUNS) for case in chosen}
    return {case: runs for case, runs in cases.items() if all(runs)}


def _outside_the_model(source: Source, arm: int, cases: dict[int, _Runs]) -> Iterator[tuple[str, list[int]]]:
    places = defaultdict(list)
    for case, (passing, failing) in cases.items():
        finder = CauseFinder(source.results, arm, case, passing, failing)
        for finding in dict.fromkeys(finder.cause_of(run, ()) for run in failing):
            if finding and finding.cause != "agent":
                places[f"runs {finding.words}"].append(case)
    return ((words, found) for words, found in places.items() if len(found) > 1)


def _features(cases: dict[int, _Runs]) -> Iterator[tuple[str, list[int]]]:
    """Pooling cases finds a feature that no one case has runs enough to star."""
    holders = {case: candidate_features([*passing, *failing]) for case, (passing, failing) in cases.items()}
    counts = Counter(feature for own in holders.values() for feature in own)
    features = [feature for feature, count in counts.most_common(_MOST_FEATURES) if count > 1]
    if not features:
        return
    tables = []
    for case, (passing, failing) in cases.items():
        failed = np.arange(len(passing) + len(failing)) >= len(passing)
        present = np.zeros((len(failed), len(features)), bool)
        for column, feature in enumerate(features):
            present[holders[case].get(feature, []), column] = True
        tables.append((present, failed))
    p = shared_separation_p(tables)
    gaps = np.array([present[failed].mean(0) - present[~failed].mean(0) for present, failed in tables])
    said = set()
    for side, column in sorted(zip(*np.nonzero(p <= ALPHA), strict=True), key=lambda at: (at[0], p[at])):
        feature, gap = features[column], -gaps[:, column] if side else gaps[:, column]
        places = [case for case, own in zip(cases, gap, strict=True) if own >= LEAST_GAP]
        if len(places) > 1 and feature[:2] not in said:
            said.add(feature[:2])
            yield _feature_words(feature, lacking=bool(side)), places


def _feature_words(feature: Feature, lacking: bool) -> str:
    what = f"a call of {feature.words()}" if feature.kind == "call" else f"“{feature.words()}”"
    return f"failing runs tend to {'lack' if lacking else 'have'} {what}"
