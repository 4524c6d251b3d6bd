"""Whether an arm may ship, and every reason why not."""

from collections.abc import Iterable, Iterator

import numpy as np

from flipwatch.core.model.comparison import Comparison, Decision, Gate, Reason
from flipwatch.core.model.rule import Metric
from flipwatch.core.model.summary import ArmSummary
from flipwatch.core.stats.arrays import Bools, Floats, Ints, mean_of, ratio
from flipwatch.core.stats.significance import fisher_exact
from flipwatch.core.summary.analysis import Analysis
from flipwatch.core.summary.findings import Ruling
from flipwatch.core.summary.harness import failed_replays
from flipwatch.core.summary.sentences import NOUNS, amount
from flipwatch.core.summary.stopping import alpha_each, good_sign, headline_metric
from flipwatch.core.wording.numbers import counted


def together(decisions: Iterable[Decision]) -> Decision:
    found = set(decisions)
    return "blocked" if "blocked" in found else "pass" if found == {"pass"} else "undecided"


def gate(
    analysis: Analysis, arms: list[ArmSummary], arm: int, compared: tuple[Comparison, Ruling] | None
) -> Gate:
    keeper = _Keeper(analysis, arms, arm)
    reasons = [*keeper.certain_blocks(), *keeper.gaps()]
    if keeper.settled:
        reasons += [*keeper.families(), *keeper.floors()]
    if compared:
        reasons += [*keeper.findings(*compared), *keeper.confounds()]
    reasons.sort(key=lambda reason: reason.decision != "blocked")
    if analysis.progress.ended_early and reasons and reasons[0].decision == "blocked":
        reasons = [reason for reason in reasons if reason.rule not in ("incomplete", "not_better")]
    return Gate(together(reason.decision for reason in reasons) if reasons else "pass", reasons)


class _Keeper:
    def __init__(self, analysis: Analysis, arms: list[ArmSummary], arm: int) -> None:
        self.analysis, self.arm, self.own, self.baseline = analysis, arm, arms[arm], arms[0]
        self.rule, self.tally = analysis.design.rule, analysis.tally
        self.complete = analysis.progress.status == "complete"
        # Part of a run can miss a floor that the whole of it meets.
        rounds = analysis.steps // max(1, len(analysis.design.cases))
        self.settled = analysis.ran_out or (self.complete and rounds >= self.rule.min_runs)
        self.metric: Metric = "pass" if self.rule.metric == "pass" else headline_metric(analysis.design)

    def reason(
        self, rule: str, decision: Decision, message: str, cases: Bools | Ints | None = None
    ) -> Reason:
        if cases is None:
            return Reason(rule, decision, message)
        positions = np.flatnonzero(cases) if cases.dtype == bool else cases
        owners = {self.analysis.design.cases[case].owner for case in positions.tolist()}
        return Reason(rule, decision, message, self.analysis.ids(positions), sorted(owners - {""}))

    def certain_blocks(self) -> Iterator[Reason]:
        if self.own.sev1:
            yield self.reason(
                "sev1", "blocked", counted(self.own.sev1, "sev-1 trial"), self.tally.sev1[self.arm] > 0
            )
        failed = self.tally.failed[self.arm] * self.analysis.critical
        if failed.any():
            message = f"{counted(int(failed.sum()), 'failed trial')} of critical cases"
            yield self.reason("critical", "blocked", message, failed > 0)

    def gaps(self) -> Iterator[Reason]:
        """What is missing before the arm can pass."""
        own, errors = self.own, self.tally.errors[self.arm]
        if not self.complete:
            of = f" of {own.planned:,}" if own.planned else ""
            yield self.reason("incomplete", "undecided", f"incomplete: {own.trials:,}{of} trials finished")
        elif own.mean is None and own.pass_rate is None:
            yield self.reason("incomplete", "undecided", "no compliant trial has a verdict or a score")
        elif not self.settled:
            message = (
                f"incomplete: it ended before the rule's {counted(self.rule.min_runs, 'run')} of each case"
            )
            yield self.reason("incomplete", "undecided", message)
        if own.errors > self.rule.error_limit * own.trials + 1e-9:
            message = f"{own.errors:,} of {counted(own.trials, 'trial')} ended in errors, "
            yield self.reason(
                "errors",
                "undecided",
                f"{message}over the limit of {100 * self.rule.error_limit:g}%",
                errors > 0,
            )
        if (critical := errors * self.analysis.critical).any():
            message = f"{counted(int(critical.sum()), 'error')} on critical cases"
            yield self.reason("critical_error", "undecided", message, critical > 0)
        if own.unclear:
            message = f"{counted(own.unclear, 'unclear verdict')} awaiting review"
            yield self.reason("review", "undecided", message, self.analysis.awaiting_review(self.arm))

    def families(self) -> Iterator[Reason]:
        tally, arm = self.tally, self.arm
        hopeful = tally.passed[arm] + tally.unclear[arm]
        for name, cases in self.analysis.families.items():
            if hopeful[cases].any():
                continue
            subject = self._family_name(name)
            cases = cases[tally.finished[arm, cases] > 0]
            if graded := int(tally.graded[arm, cases].sum()):
                yield self.reason("family", "blocked", f"no pass in {subject}: 0 of {graded:,}", cases)
            elif name and len(cases) and (tally.errors[arm, cases] == tally.finished[arm, cases]).all():
                yield self.reason("errors", "undecided", f"every trial of {subject} ended in an error", cases)
            elif name and len(cases) and np.isnan(tally.mean[arm, cases]).all():
                yield self.reason("incomplete", "undecided", f"no compliant trial in {subject}", cases)

    def _family_name(self, name: str) -> str:
        if name:
            return f"family {name}"
        return "the group of cases with no family" if any(self.analysis.families) else "the suite"

    def floors(self) -> Iterator[Reason]:
        rule, means = self.rule, self._hopeful_means()
        if rule.floor is not None:
            plain, shift = mean_of(self.tally.mean[self.arm]), 0.0
            if self.analysis.adaptive and self.own.mean is not None and plain is not None:
                shift = self.own.mean - plain
            yield from self._floor("the suite", rule.floor, means + shift, np.arange(len(means)))
        families, floors = self.analysis.families, rule.family_floor
        if floors is not None:
            for name, floor in (
                floors if isinstance(floors, dict) else dict.fromkeys(families, floors)
            ).items():
                yield from self._floor(
                    self._family_name(name), floor, means, families.get(name, np.zeros(0, int))
                )
        if isinstance(rule.case_floor, dict):
            places = {case.id: [place] for place, case in enumerate(self.analysis.design.cases)}
            for name, floor in rule.case_floor.items():
                yield from self._floor(f"case {name}", floor, means, np.array(places.get(name, []), int))
        elif rule.case_floor is not None:
            yield from self._every_case(rule.case_floor, means)

    def _hopeful_means(self) -> Floats:
        """An unclear verdict may yet be reviewed as a pass, so it leaves a floor undecided and not missed."""
        if self.metric != "pass":
            return np.asarray(self.tally.mean[self.arm])
        return ratio(self.tally.passed[self.arm] + self.tally.unclear[self.arm], self.tally.graded[self.arm])

    def _misses(self, values: Floats | float, floor: float) -> Bools:
        return np.asarray(
            good_sign(self.analysis.design, self.metric) * (np.asarray(values) - floor) < -1e-12
        )

    def _figure(self, value: float) -> str:
        return f"{100 * value:.4g}%" if self.metric == "pass" else f"{value:.6g}"

    def _floor(self, subject: str, floor: float, means: Floats, cases: Ints) -> Iterator[Reason]:
        if (mean := mean_of(means[cases])) is None:
            yield self.reason(
                "floor", "undecided", f"{subject} has a floor but no {NOUNS[self.metric]}", cases
            )
        elif self._misses(mean, floor):
            message = f"{subject} is at {self._figure(mean)} and misses its floor of {self._figure(floor)}"
            yield self.reason("floor", "blocked", message, cases[self._misses(means[cases], floor)])

    def _every_case(self, floor: float, means: Floats) -> Iterator[Reason]:
        if (missed := self._misses(means, floor)).any():
            message = (
                f"the case floor of {self._figure(floor)} is missed by {counted(int(missed.sum()), 'case')}"
            )
            yield self.reason("floor", "blocked", message, missed)
        if (blank := np.isnan(means) & (self.tally.finished[self.arm] > 0)).any():
            message = (
                f"no {NOUNS[self.metric]} to hold to the case floor for {counted(int(blank.sum()), 'case')}"
            )
            yield self.reason("floor", "undecided", message, blank)

    def findings(self, comparison: Comparison, ruling: Ruling) -> Iterator[Reason]:
        old = comparison.baseline
        worse = [other.metric for other in comparison.secondary if other.finding == "worse"]
        for metric in NOUNS:
            if metric in worse or (metric == comparison.metric and comparison.finding == "worse"):
                message = f"its {NOUNS[metric]} is worse than {old}'s"
                yield self.reason("worse", "blocked", message, self._lost_cases(metric))
        if self.complete and comparison.finding != "worse" and ruling.doubt != "review":
            yield from self._unproven_loss(comparison)
        if self.baseline.unclear:
            message = f"the baseline has {counted(self.baseline.unclear, 'unclear verdict')} awaiting review"
            yield self.reason("review", "undecided", message, self.analysis.awaiting_review(0))
        if not self.complete or comparison.finding in ("better", "worse"):
            return
        if ruling.doubt in ("no data", "unfinished"):
            yield self.reason("incomplete", "undecided", f"the comparison with {old} has no finding")
        elif self.rule.require == "better":
            level = comparison.finding == "equivalent"
            message = f"it must be better than {old}, and {'is equivalent' if level else 'that is unproven'}"
            yield self.reason("not_better", "undecided", message)
        elif (
            ruling.doubt == "errors"
            and good_sign(self.analysis.design, comparison.metric) * (comparison.difference or 0) < 0
        ):
            message = f"it looks worse than {old}, but errors could account for that"
            yield self.reason("errors", "undecided", message, self._errored_cases())

    def _unproven_loss(self, comparison: Comparison) -> Iterator[Reason]:
        """The fixed test needs six cases to move and ignores added runs, so it can miss a plain loss."""
        metric = comparison.metric
        ends = [-good_sign(self.analysis.design, metric) * end for end in comparison.suite_interval or ()]
        if (least := min(ends, default=0.0)) > self.rule.rate_margin:
            message = (
                f"on this suite its {NOUNS[metric]} trails {comparison.baseline}'s by "
                f"{amount(metric, least)} or more, which the rule's test did not find"
            )
            yield self.reason("unproven_loss", "undecided", message, self._lost_cases(metric))

    def _lost_cases(self, metric: Metric) -> Ints:
        """Worst first."""
        before, after = (self.analysis.fold(metric, arm).mean for arm in (0, self.arm))
        change = good_sign(self.analysis.design, metric) * (after - before)
        return np.asarray(change.argsort(kind="stable")[: np.count_nonzero(change < -1e-12)])

    def _errored_cases(self) -> Bools:
        return np.asarray(self.tally.errors[0] + self.tally.errors[self.arm] > 0)

    def confounds(self) -> Iterator[Reason]:
        """A difference in the harness or the provider could pass for a difference between the arms."""
        old, new, pair = self.baseline, self.own, [0, self.arm]
        cases = self._errored_cases()
        yield from self._confound("live error", (old.errors, old.trials, new.errors, new.trials), cases)
        if old.control and new.control:
            counts = (old.control.failures, old.control.replays, new.control.failures, new.control.replays)
            replays = self.analysis.results.control
            failed = failed_replays(replays) & np.isin(replays["arm"], pair)
            yield from self._confound("control failure", counts, np.unique(replays["case"][failed]))

    def _confound(
        self, what: str, counts: tuple[int, int, int, int], cases: Bools | Ints
    ) -> Iterator[Reason]:
        if fisher_exact(*counts) <= alpha_each(self.analysis.design):
            rates = "{2:,} of {3:,} against the baseline's {0:,} of {1:,}".format(*counts)
            yield self.reason(
                "confounded", "undecided", f"confounded: the {what} rates differ, {rates}", cases
            )
