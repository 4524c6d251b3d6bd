"""The flips pane: how many cases change their verdict from run to run, and which."""

from collections.abc import Iterator
from typing import ClassVar

from flipwatch.core.explain.runs import TrialAt
from flipwatch.core.model.summary import ArmSummary
from flipwatch.core.reports.outline import reliability, unnamed_if_alone
from flipwatch.core.reports.outline.blocks import MOST_ARMS, Facts, facts
from flipwatch.core.wording import NO_FIGURE, READABLE_RUNS, out_of, percent
from flipwatch.tui.glyphs import FLIPPING
from flipwatch.tui.snapshot import MOST_LISTED, SummarySnapshot
from flipwatch.tui.widgets.names import short
from flipwatch.tui.widgets.outline_pane import block_lines
from flipwatch.tui.widgets.pane import OpenCase
from flipwatch.tui.widgets.text_pane import BLANK, PaneLine, Text, TextPane, line, paragraph, table


class FlipsPane(TextPane):
    """Each arm's flip rate, and the cases that flip or always fail."""

    TITLE = "Flips"
    HELP = "Cases whose verdict changes between identical runs. Open one to see a pass beside a fail."
    WORDS: ClassVar = {
        "flip": "A case with different verdicts, out of the cases with two graded runs or more.",
        "always fail": "A case that fails the same way every time. That is a bug to fix, not noise.",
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
        hint = "enter on a ~ case: why it flips" if any(arm.flipping for arm in arms) else ""
        early = max(arm.runs for arm in arms) < READABLE_RUNS
        self.set_labels(self.TITLE, f"too early to read under {READABLE_RUNS} runs" if early else hint)
        yield from _rates(arms, width)
        yield from _cases(latest, width)
        named = unnamed_if_alone(arms)
        judged = [fact for arm in named for fact in facts(arm.name, *reliability.judge_lines(arm))]
        if more := [*([Facts(judged)] if judged else []), *reliability.pass_k(named[:MOST_ARMS])]:
            yield from (BLANK, *block_lines(more, width))


def _share(count: int, total: int) -> str:
    return f"{out_of(count, total)} ({percent(count / total)})" if total else NO_FIGURE


def _rates(arms: list[ArmSummary], width: int) -> Iterator[PaneLine]:
    """Short of room, the headings shorten from the right, and then the last columns go."""
    k = min(max(map(int, arm.pass_all), default=1) for arm in arms)
    columns = {("cases that flip", "flip"): [_share(arm.flipping, arm.flip_cases) for arm in arms]}
    if any(arm.judge for arm in arms):
        judged = [_share(arm.judge.flipping, arm.judge.traces) if arm.judge else NO_FIGURE for arm in arms]
        columns["judge alone flips", "judge alone"] = judged
    columns["always fail", "always fail"] = [f"{len(arm.hard_cases):,}" for arm in arms]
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


def _cases(latest: SummarySnapshot, width: int) -> Iterator[PaneLine]:
    snapshot, arms = latest.snapshot, list(enumerate(latest.summary.arms))

    def entry(mark: Text, arm: int, case: str, words: str) -> PaneLine:
        name = short(f"{snapshot.arms[arm]} {case}" if len(arms) > 1 else case, width - len(words) - 4)
        trial = TrialAt(arm, snapshot.index.position[case], 1)
        return line(mark, f" {name}: ", (words, "$muted"), opens=OpenCase(trial))

    flippers = [(at, case) for at, arm in arms for case in arm.worst_flippers]
    for at, case in sorted(flippers, key=lambda pair: abs(pair[1].passed / pair[1].graded - 0.5))[
        :MOST_LISTED
    ]:
        yield entry((FLIPPING, "bold $fault"), at, case.case, f"passes {out_of(case.passed, case.graded)}")
    for at, arm in arms:
        for name in arm.hard_cases[: MOST_LISTED // len(arms)]:
            yield entry(("✗", "$fail"), at, name, "always fails")
