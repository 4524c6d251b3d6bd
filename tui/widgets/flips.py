"""The flips pane: how many cases change their verdict from run to run, and which."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from flipwatch.core import wording
from flipwatch.core.explain.runs import TrialAt
from flipwatch.core.model.summary import ArmSummary
from flipwatch.core.wording import NO_FIGURE, READABLE_RUNS, Scale, counted, one_line, out_of, percent
from flipwatch.tui.glyphs import FLIPPING
from flipwatch.tui.snapshot import MOST_LISTED, SummarySnapshot
from flipwatch.tui.widgets.names import short
from flipwatch.tui.widgets.pane import OpenCase
from flipwatch.tui.widgets.text_pane import BLANK, PaneLine, Text, TextPane, heading, line, paragraph, table


class FlipsPane(TextPane):
    TITLE = "Flips"
    HELP = "Cases whose verdict changes between identical runs. Open one to see a pass beside a fail."
    WORDS: ClassVar = {
        "flip": "A case with different verdicts, out of the cases with two graded runs or more.",
        "hard": "A case that fails the same way every time. That is a bug to fix, not noise.",
        "pass@k": "The chance that at least one of k runs passes.",
        "pass^k": "The chance that all k runs pass: what a user who asks k times needs.",
        "judge alone": "How often the judge changes its verdict on the same trace. Rejudge measures it.",
    }

    def __init__(self) -> None:
        super().__init__("flips")

    def draw(self, latest: SummarySnapshot, width: int, height: int) -> Iterator[PaneLine]:
        arms = latest.summary.arms
        if not any(arm.flip_cases for arm in arms):
            scored = latest.snapshot.scores and not latest.snapshot.tally.graded.any()
            yield from paragraph(
                "No verdicts to flip." if scored else "No case has two graded runs.", width, "$muted"
            )
            return
        early = max(arm.runs for arm in arms) < READABLE_RUNS
        self.set_labels(self.TITLE, f"too early to read under {READABLE_RUNS} runs" if early else "")
        yield from _rates(arms, _usual_k(latest), width)
        yield from _cases(latest, width)
        yield from _judge(arms, width)
        yield from _reliability(latest, width)


def _usual_k(latest: SummarySnapshot) -> int:
    """The most runs that nine cases in ten have reached, so that pass^k does not rest on a few."""
    graded = latest.snapshot.tally.graded
    usual = np.quantile(graded[graded > 0], 0.1, method="lower")
    ks = (int(k) for arm in latest.summary.arms for k in arm.pass_all)
    return max((k for k in ks if k <= usual), default=1)


def _share(count: int, total: int) -> str:
    return f"{out_of(count, total)} ({percent(count / total)})" if total else NO_FIGURE


def _rates(arms: list[ArmSummary], k: int, width: int) -> Iterator[PaneLine]:
    """Short of room, the headings shorten from the right, and then the last columns go."""
    columns = {("cases that flip", "flip"): [_share(arm.flipping, arm.flip_cases) for arm in arms]}
    if any(arm.judge for arm in arms):
        judged = [_share(arm.judge.flipping, arm.judge.traces) if arm.judge else NO_FIGURE for arm in arms]
        columns["judge alone flips", "judge alone"] = judged
    columns["always fail", "hard"] = [f"{len(arm.hard_cases):,}" for arm in arms]
    columns[f"pass^{k} (all)", f"pass^{k}"] = [percent(arm.pass_all.get(str(k))) for arm in arms]
    columns[f"pass@{k} (any)", f"pass@{k}"] = [percent(arm.pass_any.get(str(k))) for arm in arms]
    names: list[list[Text]] = [[(short(arm.name, width // 4), "bold")] for arm in arms]
    corner, names = ([""], names) if len(arms) > 1 else ([], [[]])
    most = len(columns)
    for in_full, count in [*((n, most) for n in range(most, 0, -1)), *((0, n) for n in range(most, 0, -1))]:
        headings = [both[at >= in_full] for at, both in enumerate(columns)][:count]
        figures = zip(*list(columns.values())[:count], strict=True)
        rows = [[*name, *row] for name, row in zip(names, figures, strict=True)]
        if (drawn := table([[*corner, *headings], *rows]))[0].cell_length <= width:
            break
    return map(PaneLine, drawn)


def _judge(arms: list[ArmSummary], width: int) -> Iterator[PaneLine]:
    for arm in arms:
        if arm.judge and arm.judge.traces:
            yield BLANK
            yield from paragraph(wording.judge_line(arm), width, lead=(f"{short(arm.name, 20)} ", "bold"))
            for check in arm.judge.checks:
                broke = f", {counted(check.errors, 'error')}" if check.errors else ""
                words = f"{check.check}: flips on {out_of(check.flipping, check.traces)}{broke}"
                yield from paragraph(words, width, "$muted", "  ")


def _cases(latest: SummarySnapshot, width: int) -> Iterator[PaneLine]:
    snapshot, arms = latest.snapshot, list(enumerate(latest.summary.arms))

    def entry(mark: Text, arm: int, case: str, words: str) -> PaneLine:
        name = short(f"{snapshot.arms[arm]} " * (len(arms) > 1) + case, width - len(words) - 4)
        cell = TrialAt(arm, snapshot.index.position[case], 1)
        return line(mark, f" {name}: ", (words, "$muted"), opens=OpenCase(cell))

    flippers = [(at, case) for at, arm in arms for case in arm.worst_flippers]
    for at, case in sorted(flippers, key=lambda pair: abs(pair[1].passed / pair[1].graded - 0.5))[
        :MOST_LISTED
    ]:
        yield entry((FLIPPING, "bold $fault"), at, case.case, f"passes {out_of(case.passed, case.graded)}")
    for at, arm in arms:
        for name in arm.hard_cases[: MOST_LISTED // len(arms)]:
            yield entry(("✗", "$fail"), at, name, "always fails")


def _reliability(latest: SummarySnapshot, width: int) -> Iterator[PaneLine]:
    for arm, graded in zip(latest.summary.arms, latest.snapshot.tally.graded, strict=True):
        if ks := list(arm.pass_all)[: max(1, (width - 13) // 7)]:
            yield BLANK
            yield heading(one_line(arm.name))
            flip = Scale(rates=True).estimate(arm.flip_rate, arm.flip_interval)
            words = f"Flip rate {flip}; two runs of a case disagree {percent(arm.disagreement)} of the time."
            yield from paragraph(words, width, "$muted")
            rows: list[list[Text]] = [["k runs", *ks]]
            for label, by_k in (("any passes", arm.pass_any), ("all pass", arm.pass_all)):
                rows.append([label, *(percent(by_k.get(k)) for k in ks)])
            rows.append(["of cases", *(f"{np.count_nonzero(graded >= int(k)):,}" for k in ks)])
            yield from map(PaneLine, table(rows))
