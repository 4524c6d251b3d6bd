"""The cases and families that a candidate broke, and the suspects that need fresh runs to tell."""

from dataclasses import dataclass, field

import numpy as np

from flipwatch.core.model.comparison import Suspect
from flipwatch.core.model.records import Flag, Outcome
from flipwatch.core.model.results import Trials
from flipwatch.core.model.rule import Metric
from flipwatch.core.stats import case_tests
from flipwatch.core.stats.arrays import Bools, Floats, ratio
from flipwatch.core.stats.case_tests import Counts
from flipwatch.core.summary.observations import Observations, Runs
from flipwatch.core.summary.stopping import alpha_each, good_sign, primary_metric
from flipwatch.core.summary.tally import measure

SUSPECT_RUNS = 5  # a case needs this many to be a suspect
FRESH_RUNS = 20  # for each suspect: half in each arm, or all in the candidate if the baseline is stored


@dataclass
class Breakage:
    """What the tests of single cases and families found for one candidate."""

    cases: Bools  # broken
    families: set[int] = field(default_factory=set)  # broken, by position in `Observations.families`
    suspect_families: set[int] = field(default_factory=set)  # broken but for the other candidates' share of α
    suspects: dict[int, Suspect] = field(default_factory=dict)  # by case
    runs_lacking: dict[tuple[int, int], int] = field(default_factory=dict)  # arm, case → fresh runs to make


def can_rerun(observations: Observations) -> bool:
    return observations.design.from_suite and not observations.design.regraded


def find_breakage(observations: Observations, fresh: Trials, arm: int, runs: Runs, named: Bools) -> Breakage:
    """Test the planned runs, and all of `runs` where those are more. `named` is already known as broken."""
    metrics = {primary_metric(observations.design)}
    if (observations.outcomes[arm] >= Outcome.PASS.value).any():
        metrics.add("pass")
    found = Breakage(named & ~observations.known)
    tests = [_CaseTests(observations, metric, arm, runs, 1 / len(metrics)) for metric in sorted(metrics)]
    for each in tests:
        each.add_proven(found)
    for each in tests:
        each.add_suspects(found, fresh)
    for case, suspect in list(found.suspects.items()):
        if suspect.status == "broken":
            found.cases[case] = True
        elif found.cases[case]:
            del found.suspects[case]
    return found


@dataclass(frozen=True)
class _Split:
    """Each case's runs as passes and fails. A number passes if it beats its case's mean over both arms."""

    counts: Counts
    thresholds: Floats
    clear_cut: Bools  # the passes and the fails lie in two separate clusters


class _CaseTests:
    """The tests of one candidate's cases and families on one metric, with a share of their α."""

    def __init__(
        self, observations: Observations, metric: Metric, arm: int, runs: Runs, share: float
    ) -> None:
        self._observations, self._metric, self._arm, self._runs = observations, metric, arm, runs
        self._design = design = observations.design
        self._level, self._lone_level = share * alpha_each(design) / 2, share * design.rule.alpha / 2
        self._now = self._split(runs)
        self._nearly_broken = np.zeros(len(design.cases), bool)  # a lone candidate would be blocked for them

    def _split(self, runs: Runs) -> _Split:
        observations, cases = self._observations, len(self._design.cases)
        tested = ~observations.known
        if self._metric == "pass":  # an unclear verdict waits for its review
            outcomes = observations.outcome_pair(self._arm, runs)
            passed = (outcomes == Outcome.PASS.value).sum(axis=2)
            graded = passed + (outcomes >= Outcome.SEV3.value).sum(axis=2)
            return _Split(Counts(passed * tested, graded * tested), np.full(cases, 0.5), tested)
        gains = observations.gains(self._metric, self._arm, runs)
        present = ~np.isnan(gains)
        counts = present.sum(axis=2)
        thresholds = ratio(np.nansum(gains, axis=(0, 2)), counts.sum(axis=0))
        above = gains > thresholds[:, None]
        spread = gains.max((0, 2), initial=-np.inf, where=present)
        spread -= gains.min((0, 2), initial=np.inf, where=present)
        gap = gains.min((0, 2), initial=np.inf, where=above)
        gap -= gains.max((0, 2), initial=-np.inf, where=present & ~above)
        tested &= spread > observations.margin(self._metric)
        return _Split(Counts(above.sum(axis=2) * tested, counts * tested), thresholds, gap > spread / 2)

    def add_proven(self, found: Breakage) -> None:
        planned = self._observations.planned_runs(self._arm)
        planned = min(planned[0], self._runs[0]), min(planned[1], self._runs[1])
        if planned == self._runs:
            self._test(found, self._now.counts, 1.0, latest=True)
            return
        self._test(found, self._split(planned).counts, 1.0, latest=False)
        # These shares add up to 1 over every total that added runs could reach.
        first, total = max(planned), max(planned) + max(np.subtract(self._runs, planned).tolist())
        self._test(found, self._now.counts, (first + 1) / (total * (total + 1)), latest=True)

    def _test(self, found: Breakage, counts: Counts, share: float, *, latest: bool) -> None:
        names, family = self._observations.families
        sizes = np.bincount(family, counts.runs.all(axis=0), len(names))
        selection = self._design.selection
        picked = self._observations.stored and selection is not None and selection.picked_by == "flipping"
        # A family of one case is that case, and a family of all is the suite, whose own metric has a test.
        whole = (sizes == sizes.sum()) & (self._metric == primary_metric(self._design))
        untested = (sizes < 2) | whole | picked
        family_p, least_p = (
            np.where(untested, 1, p) for p in case_tests.family_p(counts, family, len(names))
        )
        level, lone_level = share * self._level, share * self._lone_level
        cases, families = case_tests.adjusted_p(counts, (family_p, least_p), lone_level)
        found.cases |= (broken := cases <= level)
        if (families <= lone_level).any():
            # One broken case can make its whole family look worse.
            rest = case_tests.family_p(
                Counts(counts.passed * ~broken, counts.runs * ~broken), family, len(names)
            )
            mostly = 2 * np.bincount(family, broken, len(names)) > sizes
            families = np.where(mostly | (rest[0] <= self._lone_level), families, 1)
            found.families.update(np.flatnonzero(families <= level).tolist())
        if latest:
            self._nearly_broken = cases <= lone_level
            found.suspect_families.update(
                set(np.flatnonzero(families <= lone_level).tolist()) - found.families
            )

    def add_suspects(self, found: Breakage, fresh: Trials) -> None:
        observations, rule, (passed, runs) = self._observations, self._design.rule, self._now.counts
        errors = (observations.outcome_pair(self._arm, self._runs) == Outcome.ERROR.value).sum(axis=2)
        # Stopping early must not end an experiment before a broken case could be noticed.
        fewest = min(SUSPECT_RUNS, rule.min_runs) if rule.stop_early else SUSPECT_RUNS
        eligible = (runs + errors >= fewest).all(axis=0) & runs.all(axis=0) & self._now.clear_cut
        suspects = eligible & (passed[0] == runs[0]) & (passed[1] == 0) & ~found.cases
        if not can_rerun(observations):
            counts = Counts(passed[:, eligible], runs[:, eligible])
            if suspects.any() and np.count_nonzero(suspects) <= case_tests.expected_reversals(counts):
                suspects[:] = False
        suspects |= self._nearly_broken & ~found.cases
        suspects[fresh["case"][fresh["arm"] == self._arm]] = True
        cases = np.flatnonzero(suspects & runs.all(axis=0)).tolist()
        severity = ("cleared", "waiting", "broken").index
        for case in cases:
            suspect = self._judge(found, fresh, case, len(cases))
            if case not in found.suspects or severity(suspect.status) > severity(found.suspects[case].status):
                found.suspects[case] = suspect

    def _judge(self, found: Breakage, fresh: Trials, case: int, suspects: int) -> Suspect:
        stored = self._observations.stored
        wanted = FRESH_RUNS if stored else FRESH_RUNS // 2
        passed, runs, made = self._fresh_runs(fresh, self._arm, case)
        old_passed, old_runs, old_made = self._fresh_runs(fresh, 0, case)
        suspect = Suspect(self._design.cases[case].id, "waiting", old_passed, old_runs, passed, runs)
        lacking = {0: max(0, wanted - old_runs), self._arm: max(0, wanted - runs)}
        if stored:
            # The stored runs were picked for being good and the candidate's for being bad. Together they
            # are a fair sample of a case that did not change.
            old_passed, old_runs = (int(each[:, case].sum()) for each in self._now.counts)
            old_made, lacking[0] = wanted, 0
        p = case_tests.fewer_passes(old_passed, old_runs, passed, runs)
        # As if every run still lacking went against the candidate.
        worst = old_passed + lacking[0], old_runs + lacking[0], passed, runs + lacking[self._arm]
        # With very many suspects, a stored baseline's few runs cannot prove even one that never passes.
        clearable = made > 0 and (passed > 0 or not stored)
        if min(made, old_made) >= wanted and p <= self._level / suspects:
            suspect.status = "broken"
        elif clearable and case_tests.fewer_passes(*worst) > self._lone_level / suspects:
            suspect.status = "cleared"
        elif can_rerun(self._observations):
            found.runs_lacking |= {(arm, case): count for arm, count in lacking.items() if count}
        return suspect

    def _fresh_runs(self, fresh: Trials, arm: int, case: int) -> tuple[int, int, int]:
        """How many passed, had a result, and were made. A non-compliant one is a fail of its arm."""
        if arm >= fresh.rows.shape[0] or case >= fresh.rows.shape[1]:
            return 0, 0, 0
        rows = fresh.rows[arm, case][fresh.rows[arm, case] >= 0]
        outcomes = fresh["outcome"][rows]
        gains = good_sign(self._design, self._metric) * measure(fresh, self._metric, outcomes, rows)
        if self._metric == "pass":  # nobody reviews a rerun
            gains[outcomes == Outcome.UNCLEAR.value] = np.nan
        compliant = fresh["flags"][rows] & Flag.NONCOMPLIANT.value == 0
        passed = (gains > self._now.thresholds[case]) & compliant
        return int(np.count_nonzero(passed)), int(np.count_nonzero(~np.isnan(gains))), len(rows)
