"""Flips, their possible causes, and the count of what became of every trial."""

from collections.abc import Callable, Iterator
from operator import attrgetter

from flipwatch.core import wording
from flipwatch.core.model.records import Interval
from flipwatch.core.model.summary import ArmSummary, ControlSummary, Percentiles, Summary
from flipwatch.core.reports.outline.blocks import (
    MOST_NAMES,
    Block,
    Fact,
    Facts,
    Paragraph,
    by_arm,
    facts,
    name,
    names,
    table,
)

_SHOWN_K = {1, 2, 3, 4, 5, 10, 20, 50}
_RARE_COUNTS = {
    "unclear": "unclear",
    "truncated replies": "truncated",
    "filtered replies": "filtered",
    "refused": "refused",
    "retried": "retried",
    "with no recorded call": "unrecorded",
    "with every call shared": "untouched",
}


def flip_rate(arm: ArmSummary) -> str:
    if not arm.flip_cases:
        return ""
    rate = wording.Scale(rates=True).estimate(arm.flip_rate, arm.flip_interval)
    cases = f"{arm.flipping:,} of {wording.counted(arm.flip_cases, 'case')}"
    return f"Flip rate {rate} ({cases})"


def always_fail(arm: ArmSummary) -> str:
    hard = len(arm.hard_cases)
    return f"{hard:,} always {'fails' if hard == 1 else 'fail'}" if hard else ""


def flips(summary: Summary, arms: list[ArmSummary]) -> list[Block]:
    """A lone arm's flip rate stands in the result."""
    arms = [arm for arm in arms if arm.flip_cases]
    alone = len(summary.arms) == 1
    if not arms or (alone and not arms[0].flipping and not arms[0].hard_cases):
        return []
    return [Facts([fact for arm in arms for fact in _flips(arm, alone)]), *pass_k(arms)]


def pass_k(arms: list[ArmSummary]) -> list[Block]:
    """pass^k and pass@k of each arm that has a flipping case."""
    arms = [arm for arm in arms if arm.flipping]
    if not (rows := [row for arm in arms for row in _pass_k_rows(arm)]):
        return []
    header = ["", "k", "pass^k", "if like a coin", "pass@k"]
    key = (
        "pass^k: all k runs of a case pass. It holds level if the same cases always fail, and sinks to the "
        "next column if any run may. pass@k: at least one passes. Intervals are for similar cases."
    )
    subsets = [
        f"{f'{name(arm.name)}: every' if arm.name else 'Every'} row is over the "
        f"{wording.out_of(arm.k_cases, arm.graded_cases)} cases "
        f"with {max(map(int, arm.pass_all))} graded runs."
        for arm in arms
        if arm.pass_all and arm.k_cases < arm.graded_cases
    ]
    return [*table(header, rows, list, "rows", most=len(rows)), Paragraph(" ".join([key, *subsets]), "quiet")]


def _flips(arm: ArmSummary, alone: bool) -> list[Fact]:
    worst = [f"{name(case.case)} ({case.passed}/{case.graded})" for case in arm.worst_flippers[:MOST_NAMES]]
    return facts(
        arm.name,
        "" if alone else flip_rate(arm),
        f"Two runs of a case disagree {wording.percent(arm.disagreement)} of the time" if worst else "",
        f"Worst, with passes: {wording.listed(worst, total=arm.flipping)}" if worst else "",
        f"{always_fail(arm)}: {names(arm.hard_cases)}" if arm.hard_cases else "",
    )


def _pass_k_rows(arm: ArmSummary) -> list[list[str]]:
    known = [int(k) for k, rate in arm.pass_all.items() if rate is not None]
    rows: list[list[str]] = []
    if (mean := arm.pass_all.get("1")) is not None:
        for k in sorted({*known} & _SHOWN_K | {*known[-1:]}):
            every = _chance(arm.pass_all[str(k)], arm.pass_all_interval.get(str(k)))
            some = _chance(arm.pass_any.get(str(k)), arm.pass_any_interval.get(str(k)))
            rows.append(["" if rows else arm.name, str(k), every, wording.chance(mean**k), some])
    return rows


def _chance(rate: float | None, interval: Interval | None) -> str:
    return wording.chance(rate) + (f" [{wording.span(interval)}]" if interval else "")


def percentiles(both: Percentiles | None, unit: Callable[[float], str] = wording.duration) -> str:
    return f"{unit(both.p50)} / {unit(both.p95)}" if both else ""


def causes(arms: list[ArmSummary], replayable: bool) -> list[Block]:
    """What the control and the rejudging found, or a pointer to the control where it could help."""
    lines = [fact for arm in arms for fact in facts(arm.name, *_control(arm), *judge_lines(arm))]
    if any(arm.control for arm in arms):
        return [Facts(lines), Paragraph(wording.CONTROL_CAVEAT, "quiet")]
    if lines:
        return [Facts(lines)]
    if replayable and any(arm.flipping or arm.errors for arm in arms):
        return [Paragraph("Not run. `flipwatch control` shows how often the harness alone fails.", "quiet")]
    return []


def replays_and_rejudging(arms: list[ArmSummary]) -> Iterator[Block]:
    """A line for each control and rejudging that has run."""
    for arm in arms:
        of = f" of {name(arm.name)}" if len(arms) > 1 else ""
        if arm.control:
            yield Paragraph(f"Control{of}: {wording.control_line(arm.control)}.")
        if arm.judge:
            yield Paragraph(f"Rejudging{of}: {wording.judge_line(arm)}.")


def _control(arm: ArmSummary) -> list[str]:
    if (control := arm.control) is None:
        return []
    live = wording.by_kind(arm.error_kinds) or "none"
    times = {"queue wait": control.wait, "harness overhead": control.overhead}
    timing = ", ".join(f"{label} {percentiles(both)}" for label, both in times.items() if both)
    return [
        f"Control: {wording.control_line(control)}; live errors: {live}",
        *control_caveats(control),
        timing and f"p50 / p95: {timing}",
    ]


def control_caveats(control: ControlSummary) -> Iterator[str]:
    if control.inexact:
        yield (
            f"In {wording.counted(control.inexact, 'inexact replay')}, a request differed from its "
            "recording. The replay's trace shows the difference."
        )
    if control.redacted:
        yield (
            f"{wording.counted(control.redacted, 'replay')} differed after a secret was removed from the "
            "recording, which is not counted as a failure."
        )


def judge_lines(arm: ArmSummary) -> list[str]:
    if (judge := arm.judge) is None:
        return []
    checks = [
        f"{name(check.check)}: flipped on {wording.out_of(check.flipping, check.traces)}"
        + (f", {wording.counted(check.errors, 'error')}" if check.errors else "")
        for check in judge.checks[:MOST_NAMES]
    ]
    cases = f"The judge flipped on: {names(judge.cases)}" if judge.cases else ""
    left_out = wording.counted(judge.redacted, "trace")
    redacted = f"Left out: {left_out} that a secret was removed from" if judge.redacted else ""
    return [f"Rejudged: {wording.judge_line(arm)}", *checks, cases, redacted]


def trials(arms: list[ArmSummary]) -> list[Block]:
    """A count that is 0 in every arm is left out, and so is one that only repeats the next."""

    def count(field: str, unless: str = "") -> Callable[[ArmSummary], str]:
        get = attrgetter(field)
        shown = any(get(arm) != getattr(arm, unless) if unless else get(arm) for arm in arms)
        return lambda arm: f"{get(arm):,}" if shown and get(arm) is not None else ""

    def errors(kind: str) -> Callable[[ArmSummary], str]:
        return lambda arm: f"{arm.error_kinds.get(kind, 0):,}"

    kinds = dict.fromkeys(kind for arm in arms for kind in arm.error_kinds)
    rows = [
        ("planned", count("planned", unless="started")),
        ("started", count("started", unless="completed")),
        ("graded", count("completed")),
        ("passed", count("passed")),
        *((f"failed, sev-{level}", count(f"sev{level}")) for level in (1, 2, 3)),
        *((f"errors: {kind}", errors(kind)) for kind in kinds),
        ("non-compliant", count("noncompliant")),
        *((label, count(field)) for label, field in _RARE_COUNTS.items()),
    ]
    return by_arm(arms, rows) + _workers(arms)


def _workers(arms: list[ArmSummary]) -> list[Block]:
    workers = [(arm, worker) for arm in arms for worker in arm.workers if len(arm.workers) > 1]
    counts = attrgetter("trials", "passed", "errors")
    return table(
        ["worker", "arm", "trials", "passed", "errors"],
        sorted(workers, key=lambda item: -item[1].errors),
        lambda item: [item[1].name, item[0].name, *(f"{n:,}" for n in counts(item[1]))],
        "workers",
        labels=2,
    )
