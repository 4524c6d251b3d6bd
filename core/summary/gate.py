"""Whether an arm may ship, and every reason why not."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from flipwatch.core.model.comparison import Comparison, Decision, Gate, Reason
from flipwatch.core.model.records import Outcome
from flipwatch.core.model.results import Design
from flipwatch.core.model.rule import Metric
from flipwatch.core.model.summary import ArmSummary, UnlikeFiles
from flipwatch.core.stats.arrays import Bools, Floats, Ints, mean_of, ratio
from flipwatch.core.stats.significance import fisher_exact
from flipwatch.core.summary.analysis import Analysis
from flipwatch.core.summary.comparisons import Compared, compare, moved_cases
from flipwatch.core.summary.harness import failed_replays
from flipwatch.core.summary.pooling import unlike_files
from flipwatch.core.summary.stopping import good_sign, is_partial, judged_arms
from flipwatch.core.wording import METRIC_NOUNS, Scale, amount, counted, listed, one_line
from flipwatch.core.wording.numbers import percent

NAMES_SHOWN = 5
_NAME_WIDTH = 40
# The order of an arm's reasons, after blocks have been put first.
_RULES = (
    *("sev1", "critical", "broken_case", "broken_family", "worse", "family", "floor", "unlike_files"),
    *("incomplete", "missing_cases", "incomparable", "noncompliant", "errors", "critical_error", "review"),
    *("confounded", "suspect", "unproven_loss", "not_better"),
)
_SETTLED_BY_RUNS = ("suspect", "unproven_loss", "not_better")
_RERUN_ERRORS = "Mend the cause, then run the trials that ended in errors again."
_COMPLY = "Look at why they do not comply."
_REVIEW = "Review the unclear verdicts."


class Decided(NamedTuple):
    """The decision that the exit status follows, and what it rests on."""

    decision: Decision
    comparisons: list[Comparison]
    unlike_files: list[UnlikeFiles]


def together(decisions: Iterable[Decision]) -> Decision:
    found = set(decisions)
    return "blocked" if "blocked" in found else "pass" if found == {"pass"} else "undecided"


def decide(analysis: Analysis, arms: list[ArmSummary]) -> Decided:
    """Set each arm's gate."""
    compared, unlike = compare(analysis, arms), unlike_files(analysis)
    for arm, summary in enumerate(arms):
        own = _ArmChecks(analysis, arms, arm)
        reasons = list(own.reasons())
        if arm:
            reasons += _ComparisonChecks(analysis, arms, arm, compared[arm - 1]).reasons()
        reasons += [
            Reason("unlike_files", "undecided", each.sentence.rstrip("."), advice="Read them as a history.")
            for each in unlike
            if each.arm in (summary.name, arms[0].name)
        ]
        reasons.sort(key=lambda reason: (reason.decision != "blocked", _RULES.index(reason.rule)))
        if reasons and reasons[0].decision == "blocked":  # more runs could not lift the block
            needless = ["unproven_loss", "not_better"]
            needless += ["incomplete", "suspect"] if analysis.progress.ended_early else []
            reasons = [reason for reason in reasons if reason.rule not in needless]
        if arm and any(reason.rule not in _SETTLED_BY_RUNS for reason in reasons):
            compared[arm - 1].comparison.runs_to_settle = None
        decision = together(reason.decision for reason in reasons) if reasons else "pass"
        summary.gate = Gate(decision, reasons, own.known_passing())
    decision = together(arms[arm].gate.decision for arm in judged_arms(analysis.design))
    return Decided(decision, [each.comparison for each in compared], unlike)


def _names(names: Sequence[str]) -> str:
    return listed([one_line(name, _NAME_WIDTH) for name in names[:NAMES_SHOWN]], total=len(names))


def _family_name(design: Design, name: str) -> str:
    if name:
        return f"family {name}"
    return "the cases with no family" if any(case.family for case in design.cases) else "the suite"


class _Checks:
    """What both kinds of check need: one arm, the baseline, and a way to write a reason."""

    def __init__(self, analysis: Analysis, arms: list[ArmSummary], arm: int) -> None:
        self.analysis, self.arm, self.own, self.baseline = analysis, arm, arms[arm], arms[0]
        self.design, self.rule, self.tally = analysis.design, analysis.design.rule, analysis.tally
        self.complete = analysis.progress.status == "complete"
        self.name = self.own.name or "it"

    def reason(
        self, rule: str, decision: Decision, message: str, advice: str, cases: Bools | Ints | None = None
    ) -> Reason:
        """A message that ends in a colon gets the first few cases after it."""
        if cases is None:
            return Reason(rule, decision, message, advice=advice)
        positions = np.flatnonzero(cases) if cases.dtype == bool else cases
        ids, owners = self.analysis.ids(positions), {self.design.cases[at].owner for at in positions.tolist()}
        if message.endswith(":"):
            message = f"{message} {_names(ids)}" if ids else message[:-1]
        return Reason(rule, decision, message, ids, sorted(owners - {""}), advice)


class _ArmChecks(_Checks):
    """The reasons that need no baseline."""

    def reasons(self) -> Iterator[Reason]:
        analysis = self.analysis
        # Part of a run can miss a floor that the whole of it meets.
        rounds = analysis.steps // max(1, len(self.design.cases))
        settled = analysis.ran_out or (self.complete and rounds >= self.rule.min_runs)
        yield from self._certain_blocks()
        yield from self._gaps(settled)
        if settled:
            yield from self._case_floors()
        if self.design.selection and (absent := self.design.selection.left_out_arms):
            message = f"{counted(len(absent), 'arm')} of the suite did not run: {_names(absent)}"
            yield self.reason("incomplete", "undecided", message, "Run every arm for a decision.")
        if is_partial(self.design) and self.design.selection:
            ran, whole = len(self.design.cases), self.design.selection.suite_cases
            message = f"only {ran:,} of the suite's {whole:,} cases ran"
            yield self.reason("missing_cases", "undecided", message, "Run the whole suite for a decision.")
        elif settled:
            yield from self._families()
            yield from self._group_floors()

    def known_passing(self) -> list[str]:
        """Known cases that passed every run, and known families in which only this arm has a pass."""
        if not self.rule.known:
            return []
        passed, finished = self.tally.passed, self.tally.finished[self.arm]
        cases = self.analysis.observations.known & (finished > 0) & (passed[self.arm] == finished)
        families = [
            name
            for name, members in self.analysis.families.items()
            if name in self.rule.known and passed[self.arm, members].any() and not passed[0, members].any()
        ]
        return families + self.analysis.ids(cases)

    def _certain_blocks(self) -> Iterator[Reason]:
        """These count in any live trial, even one that enters no figure."""
        results, cases = self.analysis.results, len(self.design.cases)
        sev1, failed = np.zeros((2, cases), int)
        for trials in (results.trials, results.hunt, results.confirm):
            if self.arm < len(trials.grid):
                outcomes = trials.grid[self.arm, :cases]
                sev1[: len(outcomes)] += (outcomes == Outcome.SEV1.value).sum(axis=1)
                failed[: len(outcomes)] += (outcomes >= Outcome.SEV3.value).sum(axis=1)
        if total := int(sev1.sum()):
            reruns = f" ({total - self.own.sev1:,} in reruns)" if total > self.own.sev1 else ""
            message = f"{self.name} has {counted(total, 'sev-1 trial')}{reruns}:"
            yield self.reason("sev1", "blocked", message, "Read those trials, and fix the cause.", sev1 > 0)
        if total := int((failed := failed * self.analysis.critical).sum()):
            message = f"{self.name} failed {counted(total, 'trial')} of critical cases:"
            yield self.reason(
                "critical", "blocked", message, "Read those trials, and fix the cause.", failed > 0
            )

    def _gaps(self, settled: bool) -> Iterator[Reason]:
        """What is missing before the arm can pass."""
        own, errors, finish = self.own, self.tally.errors[self.arm], "Let the experiment finish."
        if not self.complete:
            of = f" of {own.planned:,}" if own.planned else ""
            message = f"{self.name} is incomplete: {own.trials:,}{of} trials have finished"
            yield self.reason("incomplete", "undecided", message, finish)
        elif own.mean is None and own.pass_rate is None:
            message = f"{self.name} has no compliant trial with a verdict or a score"
            yield self.reason("incomplete", "undecided", message, "Look at why its trials have no result.")
        elif not settled:
            message = f"{self.name} ended before the rule's {counted(self.rule.min_runs, 'run')} of each case"
            yield self.reason("incomplete", "undecided", message, "Add runs.")
        if own.errors > self.rule.error_limit * own.trials + 1e-9:
            message = (
                f"{self.name} had errors in {own.errors:,} of {counted(own.trials, 'trial')}, "
                f"over the limit of {100 * self.rule.error_limit:g}%"
            )
            yield self.reason("errors", "undecided", message, _RERUN_ERRORS, errors > 0)
        if (critical := errors * self.analysis.critical).any():
            message = f"{self.name} had {counted(int(critical.sum()), 'error')} on critical cases:"
            yield self.reason("critical_error", "undecided", message, _RERUN_ERRORS, critical > 0)
        if own.unclear:
            message = f"{self.name} has {counted(own.unclear, 'unclear verdict')} awaiting review:"
            yield self.reason(
                "review", "undecided", message, _REVIEW, self.analysis.awaiting_review(self.arm)
            )

    def _families(self) -> Iterator[Reason]:
        tally, arm = self.tally, self.arm
        hopeful = tally.passed[arm] + tally.unclear[arm]
        for name, cases in self.analysis.families.items():
            if hopeful[cases].any():
                continue
            cases = cases[tally.finished[arm, cases] > 0]
            if self.analysis.observations.known[cases].all():
                continue
            if graded := int(tally.graded[arm, cases].sum()):
                if not self._floor_of_zero(name):
                    yield self._no_pass(name, cases, graded)
            elif name and (tally.errors[arm, cases] == tally.finished[arm, cases]).all():
                message = f"every trial of {self.name} in family {name} ended in an error"
                yield self.reason("errors", "undecided", message, _RERUN_ERRORS, cases)
            elif name and np.isnan(tally.mean[arm, cases]).all():
                message = f"{self.name} has no compliant trial in family {name}"
                yield self.reason("incomplete", "undecided", message, _COMPLY, cases)

    def _floor_of_zero(self, family: str) -> bool:
        floors = self.rule.family_floor
        floor = floors.get(family) if isinstance(floors, dict) else floors
        return floor == 0 or (self.rule.floor == 0 and len(self.analysis.families) == 1)

    def _no_pass(self, family: str, cases: Ints, graded: int) -> Reason:
        message = f"{self.name} has no pass in {_family_name(self.design, family)} (0 of {graded:,})"
        if self.arm and self.tally.graded[0, cases].any() and not self.tally.passed[0, cases].any():
            message += f"; {self.baseline.name} fails it too"
        subject = f'"{family}"' if family else "its cases"
        advice = f"Fix it, or if that is expected, list {subject} under `known` in the rule."
        reason = self.reason("family", "blocked", message, advice, cases)
        reason.families = [family] if family else []
        return reason

    @cached_property
    def _metric(self) -> Metric:
        return self.rule.floor_metric(self.design.scoring)

    @cached_property
    def _hopeful_means(self) -> Floats:
        """An unclear verdict may yet be reviewed as a pass, so it leaves a floor undecided and not missed."""
        if self._metric != "pass":
            return np.asarray(self.tally.mean[self.arm])
        return ratio(self.tally.passed[self.arm] + self.tally.unclear[self.arm], self.tally.graded[self.arm])

    def _group_floors(self) -> Iterator[Reason]:
        if self.rule.floor is not None:
            plain, shift = mean_of(self.tally.mean[self.arm]), 0.0
            if self.analysis.adaptive and self.own.mean is not None and plain is not None:
                shift = self.own.mean - plain
            yield from self._floor("the suite", self.rule.floor, np.arange(len(self.design.cases)), shift)
        if (floors := self.rule.family_floor) is not None:
            families = self.analysis.families
            by_name = floors if isinstance(floors, dict) else dict.fromkeys(families, floors)
            for name, floor in by_name.items():
                cases = families.get(name, np.zeros(0, int))
                yield from self._floor(_family_name(self.design, name), floor, cases)

    def _case_floors(self) -> Iterator[Reason]:
        floors = self.rule.case_floor
        if isinstance(floors, dict):
            places = {case.id: [place] for place, case in enumerate(self.design.cases)}
            for name, floor in floors.items():
                if name in places or not is_partial(self.design):
                    yield from self._floor(f"case {name}", floor, np.array(places.get(name, []), int))
        elif floors is not None:
            means, noun = self._hopeful_means, METRIC_NOUNS[self._metric]
            if (missed := self._misses(means, floors)).any():
                cases = counted(int(missed.sum()), "case")
                message = f"{self.name} misses the case floor of {self._figure(floors)} in {cases}:"
                yield self.reason("floor", "blocked", message, "Look at those cases.", missed)
            if (blank := np.isnan(means) & (self.tally.finished[self.arm] > 0)).any():
                cases = counted(int(blank.sum()), "case")
                message = f"{self.name} has no {noun} to hold to the case floor in {cases}:"
                yield self.reason("floor", "undecided", message, "Look at why they have none.", blank)

    def _floor(self, subject: str, floor: float, cases: Ints, shift: float = 0.0) -> Iterator[Reason]:
        means, noun = self._hopeful_means[cases] + shift, METRIC_NOUNS[self._metric]
        if self._metric == "pass" and not 0 <= floor <= 1:  # an earlier release stored such rules
            message = f"the floor of {floor:g} on {subject} is not a pass rate"
            yield self.reason("floor", "undecided", message, "Apply a rule whose floors lie from 0 to 1.")
        elif (mean := mean_of(means)) is None:
            message = f"{subject} has a floor, but {self.name} has no {noun} there"
            yield self.reason("floor", "undecided", message, "Look at why it has none.", cases)
        elif self._misses(mean, floor):
            figure, least = self._figure(mean), self._figure(floor)
            message = f"{self.name} is at {figure} on {subject}, and misses its floor of {least}"
            missed = cases[self._misses(means, floor)]
            yield self.reason("floor", "blocked", message, "Look at the cases that miss it.", missed)

    def _misses(self, values: Floats | float, floor: float) -> Bools:
        return np.asarray(good_sign(self.design, self._metric) * (np.asarray(values) - floor) < -1e-12)

    def _figure(self, value: float) -> str:
        return f"{100 * value:.4g}%" if self._metric == "pass" else f"{value:.6g}"


class _ComparisonChecks(_Checks):
    """The reasons that come from setting a candidate against the baseline."""

    def __init__(self, analysis: Analysis, arms: list[ArmSummary], arm: int, compared: Compared) -> None:
        super().__init__(analysis, arms, arm)
        self.comparison, self.ruling, self.breakage = compared.comparison, compared.ruling, compared.breakage
        self.lost, self.old = compared.lost, self.baseline.name
        self.scale = Scale.of(self.comparison.metric)

    def reasons(self) -> Iterator[Reason]:
        yield from self._broken()
        yield from self._worse()
        yield from self._confounds()
        if self.baseline.unclear:
            message = f"{self.old} has {counted(self.baseline.unclear, 'unclear verdict')} awaiting review:"
            yield self.reason("review", "undecided", message, _REVIEW, self.analysis.awaiting_review(0))
        if self.complete:
            yield from self._left_out()
            yield from self._suspects()
            yield from self._untested_metrics()
            if self.comparison.finding != "worse" and not is_partial(self.design):
                yield from self._unproven()

    def _broken(self) -> Iterator[Reason]:
        if (broken := self.breakage.cases).any():
            passed, graded = self.tally.passed[0, broken], self.tally.graded[0, broken]
            on_verdicts = self.comparison.metric == "pass" and (2 * passed > graded).all()
            standing = "passes" if on_verdicts else "does better on"
            message = f"{self.name} broke {counted(int(broken.sum()), 'case')} that {self.old} {standing}:"
            yield self.reason("broken_case", "blocked", message, "Look at why those cases got worse.", broken)
        figures = {family.name: family for family in self.comparison.families}
        for name in self.comparison.broken_families:
            message = f"{self.name} broke {_family_name(self.design, name)}"
            cases = self.analysis.families[name]
            before, after = (
                mean_of(self.analysis.case_stats("pass", arm).mean[cases]) for arm in (0, self.arm)
            )
            if self.comparison.metric == "pass" and (family := figures.get(name)):
                message += (
                    f": {self.scale.value(family.baseline)} became {self.scale.value(family.candidate)}"
                )
            elif before is not None and after is not None and after < before:
                message += f": its pass rate of {percent(before)} became {percent(after)}"
            yield self._about_family("broken_family", "blocked", message, name, "Look at its cases.")

    def _about_family(self, rule: str, decision: Decision, message: str, family: str, advice: str) -> Reason:
        lost = self.lost[np.isin(self.lost, self.analysis.families[family])]
        reason = self.reason(rule, decision, message, advice, lost)
        reason.families = [family] if family else []
        return reason

    def _worse(self) -> Iterator[Reason]:
        comparison, advice = self.comparison, "Look at the cases that it lost most on."
        if comparison.finding == "worse":
            size = amount(comparison.metric, comparison.difference or 0)
            message = f"{self.name}'s {METRIC_NOUNS[comparison.metric]} is {size} worse than {self.old}'s"
            yield self.reason("worse", "blocked", message, advice, self.lost)
        worse = {other.metric for other in comparison.secondary if other.finding == "worse"}
        observations = self.analysis.observations
        for metric, noun in METRIC_NOUNS.items():
            if metric in worse:
                difference = observations.difference(metric, self.arm, observations.first_runs(self.arm))
                moved = moved_cases(difference)
                lost = moved[difference.by_case[moved] < 0] if difference else moved
                yield self.reason(
                    "worse", "blocked", f"{self.name}'s {noun} is worse than {self.old}'s", advice, lost
                )

    def _left_out(self) -> Iterator[Reason]:
        comparison, known = self.comparison, self.analysis.observations.known
        places = {case.id: place for place, case in enumerate(self.design.cases)}

        def unwaived(ids: list[str]) -> list[str]:
            return [id for id in ids if not (known[places[id]] if id in places else id in self.rule.known)]

        def about(rule: str, message: str, advice: str, ids: list[str]) -> Reason:
            owners = {self.design.cases[places[id]].owner for id in ids if id in places} - {""}
            return Reason(rule, "undecided", f"{message}: {_names(ids)}", ids, sorted(owners), advice)

        if (missing := unwaived(comparison.missing_cases)) and not is_partial(self.design):
            message = f"{self.name} lacks {counted(len(missing), 'case')} that {self.old} has"
            yield about(
                "missing_cases", message, "Run them, or list them under `known` in the rule.", missing
            )
        if changed := unwaived(comparison.incomparable):
            message = f"{counted(len(changed), 'case')} cannot be compared, as a field or a check changed"
            advice = "Run the baseline on the present suite, or list them under `known` in the rule."
            yield about("incomparable", message, advice, changed)
        yield from self._cases_without_result(~known & self.analysis.observations.comparable)

    def _cases_without_result(self, wanted: Bools) -> Iterator[Reason]:
        """Those in which the candidate lacks most of the results that could have shown them broken."""
        before, after = (self.analysis.case_stats(self.comparison.metric, arm).count for arm in (0, self.arm))
        ran_before, ran = self.tally.finished[0], self.tally.finished[self.arm]
        wanted = wanted & (before > 0) & (ran > 0)
        blank = wanted & (after == 0)
        thin = wanted & ~blank & (2 * after < ran) & (2 * before > ran_before)
        usual = np.median(ran[wanted]) if wanted.any() and not self.analysis.scheduled else 0
        errored = self.tally.errors[self.arm] > 0
        noun = METRIC_NOUNS[self.comparison.metric]
        noncompliant = ~errored & self._noncompliant_cases(self.arm)
        other, why = ~errored & ~noncompliant, "Look at why they have none."
        for rule, cases, what, advice in (
            ("errors", blank & errored, "only errors", _RERUN_ERRORS),
            ("errors", thin & errored, "mostly errors", _RERUN_ERRORS),
            ("noncompliant", blank & noncompliant, "no compliant trial", _COMPLY),
            ("noncompliant", thin & noncompliant, "few compliant trials", _COMPLY),
            ("missing_cases", blank & other, f"no {noun}", why),
            ("missing_cases", thin & other, f"mostly no {noun}", why),
            (
                "missing_cases",
                wanted & (2 * ran < np.minimum(usual, ran_before)),
                "few of its runs",
                "Run the rest.",
            ),
        ):
            if cases.any():
                message = f"{self.name} has {what} in {counted(int(cases.sum()), 'case')}:"
                yield self.reason(rule, "undecided", message, advice, cases)

    def _untested_metrics(self) -> Iterator[Reason]:
        for other in self.comparison.secondary:
            if other.metric in self.rule.secondary and None in (other.baseline, other.candidate):
                message = f"the rule tests {other.metric}, which is unknown for {self.name} or {self.old}"
                yield self.reason(
                    "incomplete", "undecided", message, "Record it, or take it out of `secondary`."
                )

    def _suspects(self) -> Iterator[Reason]:
        waiting = [case for case, suspect in self.breakage.suspects.items() if suspect.status == "waiting"]
        if waiting:
            message = f"{self.name} may have broken {counted(len(waiting), 'case')}, on too few runs to tell:"
            advice = "Resume, to give them fresh runs." if self.breakage.runs_lacking else "Add runs."
            yield self.reason("suspect", "undecided", message, advice, np.array(waiting))
        for place in sorted(self.breakage.suspect_families):
            name = self.analysis.observations.families[0][place]
            message = (
                f"{self.name} may have broken {_family_name(self.design, name)}, on too few runs to tell"
            )
            yield self._about_family("suspect", "undecided", message, name, "Add runs.")

    def _unproven(self) -> Iterator[Reason]:
        comparison, doubt = self.comparison, self.ruling.look.doubt
        if comparison.difference is None or doubt in ("no data", "unfinished", "unpaired"):
            if not (comparison.incomparable and comparison.difference is None and not self.rule.known):
                message = f"{self.name} could not be compared with {self.old}"
                advice = "Give both arms results on the same cases."
                yield self.reason("incomplete", "undecided", message, advice)
            return
        if not self.ruling.within_margin and doubt != "review":
            yield self._unproven_loss()
        if self.rule.require != "better":
            return
        start = f"{self.name} must be better than {self.old}"
        if comparison.finding != "better":
            standing = "is equivalent" if comparison.finding == "equivalent" else "that is unproven"
            yield self.reason(
                "not_better", "undecided", f"{start}, and {standing}", "Improve it, or add runs."
            )
        elif self.ruling.few_cases and comparison.cases == 1 and not self.rule.stop_early:
            yield self.reason(
                "not_better", "undecided", f"{start}, and its gain rests on too few runs", "Add runs."
            )
        elif self.ruling.few_cases and not self.rule.stop_early:
            message = f"{start}, and its gain rests on too few cases"
            yield self.reason("not_better", "undecided", message, "Add cases of the kind that it gained on.")

    def _unproven_loss(self) -> Reason:
        comparison, margin = self.comparison, self.comparison.margin or 0
        metric, loss = comparison.metric, comparison.possible_loss
        limit = amount(metric, margin)
        if comparison.margin_assumed:
            limit += f" ({100 * self.rule.default_margin:g}% of {self.old}'s mean)"
        if self.ruling.unknowns_decide:
            errors = self.tally.errors[0] + self.tally.errors[self.arm]
            noncompliant = self.baseline.noncompliant + self.own.noncompliant
            if errors.sum() >= max(1, noncompliant):
                message = f"{counted(int(errors.sum()), 'error')} could hide a loss by {self.name}:"
                return self.reason("errors", "undecided", message, _RERUN_ERRORS, errors > 0)
            if not noncompliant:
                message = f"trials with no {METRIC_NOUNS[metric]} could hide a loss by {self.name}"
                return self.reason("incomplete", "undecided", message, "Look at why they have none.")
            if comparison.runs_to_settle is None:
                message = f"{counted(noncompliant, 'non-compliant trial')} could hide a loss by {self.name}:"
                cases = self._noncompliant_cases(0, self.arm)
                return self.reason("noncompliant", "undecided", message, _COMPLY, cases)
        span = self.ruling.look.interval
        if loss is not None and loss < margin:
            message = f"{self.name} looks worse than {self.old}, though that is not proven"
        elif span and span[0] > -margin and not self.ruling.unknowns_decide:
            rare = "rare failures" if metric == "pass" else f"a rare collapse of its {METRIC_NOUNS[metric]}"
            name, trials = self.name, comparison.trials
            if 2 * self.baseline.compliant < trials:
                name, trials = self.old, self.baseline.compliant
            message = f"{name} has {counted(trials, 'trial')}, too few to rule out {rare}"
        else:
            message = f"{self.name} is not yet shown to be within {limit} of {self.old}"
        advice = "Add runs."
        if not margin:
            advice = "State a `margin` in the rule."
        elif comparison.runs_to_settle is None:
            more = "Store a baseline with more runs" if self.analysis.stored else "Add cases"
            advice = f"{more}, or accept more risk with a wider `margin`."
        return self.reason("unproven_loss", "undecided", message, advice, self.lost)

    def _noncompliant_cases(self, *arms: int) -> Bools:
        chosen = list(arms)
        return np.asarray((self.analysis.outcomes[chosen] != self.analysis.grid[chosen]).any(axis=(0, 2)))

    def _confounds(self) -> Iterator[Reason]:
        """A difference in the harness, the provider or compliance could pass for one between the arms."""
        old, new, pair = self.baseline, self.own, [0, self.arm]
        if rates := self._unequal(old.errors, old.trials, new.errors, new.trials):
            cases = self.tally.errors[pair].sum(axis=0) > 0
            yield self.reason(
                "confounded", "undecided", f"the error rates differ: {rates}", _RERUN_ERRORS, cases
            )
        complies_less = new.noncompliant * old.completed > old.noncompliant * new.completed
        if complies_less and (
            rates := self._unequal(old.noncompliant, old.completed, new.noncompliant, new.completed)
        ):
            message, advice = f"more trials are non-compliant: {rates}", _COMPLY
            yield self.reason(
                "noncompliant", "undecided", message, advice, self._noncompliant_cases(self.arm)
            )
        if old.control and new.control:
            counts = (old.control.failures, old.control.replays, new.control.failures, new.control.replays)
            if rates := self._unequal(*counts):
                replays = self.analysis.results.control
                cases = np.unique(replays["case"][failed_replays(replays) & np.isin(replays["arm"], pair)])
                message = f"the control's failure rates differ: {rates}"
                yield self.reason(
                    "confounded", "undecided", message, "Look at the replays that failed.", cases
                )
        if self.analysis.stored and self.comparison.different_models:
            message = (
                f"the reported model changed: {_names(old.models)} in {self.old}, {_names(new.models)} now"
            )
            yield self.reason(
                "confounded", "undecided", message, "Run both arms live, or store a new baseline."
            )

    def _unequal(self, old_count: int, old_total: int, count: int, total: int) -> str:
        """Both rates in words if they differ significantly, else ""."""
        if fisher_exact(old_count, old_total, count, total) > self.rule.alpha:
            return ""
        return f"{count:,} of {total:,} in {self.name}, against {old_count:,} of {old_total:,} in {self.old}"
