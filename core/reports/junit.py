"""JUnit XML for CI: a suite of gates, then a suite for each arm with a test for each case."""

from collections import Counter
from collections.abc import Iterator
from html import escape
from typing import NamedTuple

import numpy as np

from flipwatch.core import wording
from flipwatch.core.explain.rows import outcome_words
from flipwatch.core.model.records import Flag, Outcome
from flipwatch.core.model.results import Source
from flipwatch.core.model.summary import ArmSummary, Summary
from flipwatch.core.reports.outline import opening
from flipwatch.core.reports.outline.decision import reasons
from flipwatch.core.summary.stopping import judged_arms
from flipwatch.core.summary.tally import Tally, tally

_MOST_QUOTED = 200  # tests of an arm whose text quotes a trace
_GATE_TAGS = {"pass": "", "blocked": "failure", "undecided": "error"}


class _TestCase(NamedTuple):
    """One `<testcase>` element."""

    classname: str
    name: str
    tag: str = ""  # failure, error or skipped
    kind: str = ""
    message: str = ""
    text: str = ""
    seconds: float = 0.0


def render(source: Source, summary: Summary) -> str:
    scoring, counts = wording.scoring_of(summary), tally(source.results)
    first_lines = opening(source, summary).lines
    rule = f"rule {summary.rule_hash}{' (applied afterwards)' if summary.rule_applied_later else ''}"
    facts = dict(zip(("conclusion", "evidence", "next"), first_lines, strict=True))
    facts |= {"decision": summary.decision, "status": summary.status, "rule": rule}
    facts |= {"simulated": "true"} if summary.simulated else {}
    totals: Counter[str] = Counter()
    gates = (_gate(summary, summary.arms[arm], first_lines) for arm in judged_arms(source.results.design))
    suites = [_suite("gate", facts, gates, totals)]
    for position, arm in enumerate(summary.arms):
        tests = _cases(source, counts, position)
        suites.append(_suite(arm.name, {"result": wording.headline(arm, scoring)}, tests, totals))
    start = f'<testsuites name="{_safe(summary.name)}" {_counts(totals)}>\n'
    return "".join(['<?xml version="1.0" encoding="UTF-8"?>\n', start, *suites, "</testsuites>\n"])


def _safe(text: str) -> str:
    return escape(wording.printable(text))


def _counts(tags: Counter[str]) -> str:
    counts = {
        "tests": tags.total(),
        "failures": tags["failure"],
        "errors": tags["error"],
        "skipped": tags["skipped"],
    }
    return " ".join(f'{name}="{count}"' for name, count in counts.items())


def _suite(name: str, facts: dict[str, str], tests: Iterator[_TestCase], totals: Counter[str]) -> str:
    tags: Counter[str] = Counter()
    written = []
    for test in tests:
        tags[test.tag] += 1
        written.append(_test(test))
    totals.update(tags)
    properties = "".join(f'<property name="{key}" value="{_safe(value)}"/>' for key, value in facts.items())
    start = f'  <testsuite name="{_safe(name)}" {_counts(tags)}>\n    <properties>{properties}</properties>\n'
    return "".join([start, *written, "  </testsuite>\n"])


def _test(test: _TestCase) -> str:
    time = f' time="{test.seconds:.3f}"' if test.seconds else ""
    if test.tag:
        kind = f' type="{test.kind}"' if test.kind else ""
        inner = f'<{test.tag}{kind} message="{_safe(test.message)}">{_safe(test.text)}</{test.tag}>'
    else:
        inner = f"<system-out>{_safe(test.message)}</system-out>"
    names = f'classname="{_safe(test.classname)}" name="{_safe(test.name)}"'
    return f"    <testcase {names}{time}>{inner}</testcase>\n"


def _gate(summary: Summary, arm: ArmSummary, first_lines: list[str]) -> _TestCase:
    decision, why = arm.gate.decision, [reason.text for reason in reasons(summary, arm)]
    figures = [wording.headline(arm, wording.scoring_of(summary))]
    figures += [one.sentence for one in summary.comparisons if one.candidate == arm.name]
    message = why[0] if why and decision != "pass" else " ".join(figures)
    text = "\n".join([*first_lines, "", *why, *figures])
    return _TestCase("gate", arm.name, _GATE_TAGS[decision], decision, message, text)


class _CaseCounts(NamedTuple):
    """The fields of `Tally` for one arm and case, and two more."""

    passed: int
    graded: int
    failed: int
    errors: int
    sev1: int
    finished: int
    flipping: bool
    mean: float
    noncompliant: int
    seconds: float

    @property
    def outcome(self) -> tuple[str, str]:
        """A test's tag and type."""
        if self.failed or self.sev1:
            return "failure", "sev1" if self.sev1 else "flipping" if self.flipping else "fail"
        if self.errors:
            return "error", ""
        return "skipped" if self.passed < self.graded or self.finished == self.noncompliant else "", ""

    def message(self, scored: bool) -> str:
        parts = (
            [f"passed {self.passed:,} of {wording.counted(self.graded, 'graded run')}"] if self.graded else []
        )
        parts += [f"mean {wording.score(self.mean)}"] if scored and self.finished else []
        others = {
            "sev-1": self.sev1,
            "unclear": self.graded - self.passed - self.failed,
            "non-compliant": self.noncompliant,
            "ended in an error": self.errors,
        }
        return (
            "; ".join(parts + [f"{count:,} {word}" for word, count in others.items() if count]) or "not run"
        )


def _cases(source: Source, counts: Tally, arm: int) -> Iterator[_TestCase]:
    design, trials = source.results.design, source.results.trials
    own = trials["arm"] == arm
    noncompliant = (trials["flags"][own] & Flag.NONCOMPLIANT > 0) & (trials["outcome"][own] > Outcome.ERROR)
    columns = [getattr(counts, field)[arm] for field in _CaseCounts._fields[:-2]]
    columns.append(np.bincount(trials["case"][own][noncompliant], minlength=len(design.cases)))
    columns.append(np.bincount(trials["case"][own], np.nan_to_num(trials["seconds"][own]), len(design.cases)))
    name, quoted = design.arms[arm].name, 0
    for position, case in enumerate(map(_CaseCounts, *(column.tolist() for column in columns))):
        info, (tag, kind), text = design.cases[position], case.outcome, ""
        if tag in ("failure", "error") and quoted < _MOST_QUOTED:
            text, quoted = _worst_run(source, arm, position), quoted + 1
        classname = f"{name}.{info.family}" if info.family else name
        yield _TestCase(classname, info.id, tag, kind, case.message(bool(design.scoring)), text, case.seconds)


def _worst_run(source: Source, arm: int, case: int) -> str:
    row = source.results.trials.grid[arm, case]
    run = int(row.argmax() if row.max() >= Outcome.SEV3 else (row == Outcome.ERROR).argmax()) + 1
    trial, trace = source.results.trials.find(arm, case, run), source.trace(arm, case, run)
    lines = [f"run {run}: {outcome_words(trial.outcome, trial.error)}"] if trial else []
    if trace:
        lines += [f"{check.name}: {check.reason[:1000]}" for check in trace.checks if check.verdict != "pass"]
        lines += [trace.error[:1000], trace.output and f"output: {trace.output[:1000]}"]
    return "\n".join(filter(None, lines))
