"""The sev-1 pane: a count and a list of its own, never a rate."""

from collections.abc import Iterator
from typing import ClassVar

from flipwatch.core.wording import counted
from flipwatch.tui.snapshot import SummarySnapshot
from flipwatch.tui.widgets.grid.cells import ALARM
from flipwatch.tui.widgets.names import short
from flipwatch.tui.widgets.pane import OpenTrial
from flipwatch.tui.widgets.text_pane import PaneLine, TextPane, line


class Sev1Pane(TextPane):
    """Every sev-1 trial, with the check that it failed."""

    TITLE = "Sev-1"
    HELP = "Every trial that failed at the highest severity. Open one to see what it did."
    WORDS: ClassVar = {
        "sev-1": "A failure that must never ship. One is enough to block, whatever the pass rate."
    }

    def __init__(self) -> None:
        super().__init__("sev1")

    def draw(self, latest: SummarySnapshot, width: int, height: int) -> Iterator[PaneLine]:
        snapshot, arms = latest.snapshot, latest.summary.arms
        count, graded = sum(arm.sev1 for arm in arms), sum(arm.completed for arm in arms)
        by_arm = [f"{name}: {arm.sev1:,}" for name, arm in zip(snapshot.arms, arms, strict=True) if arm.sev1]
        self.set_class(count > 0, "-alarm")
        self.set_labels(
            f"{'! ' if count else ''}{self.TITLE}: {count:,}", " · ".join(by_arm) if len(arms) > 1 else ""
        )
        if not count:
            yield line((f"None in {counted(graded, 'trial')}." if graded else "No verdict yet.", "$muted"))
        below = 2 * count <= height  # each reason has a line of its own
        for trial, reason in latest.sev1:
            name = (f" {short(snapshot.name(trial), width - 2)}", "bold")
            yield line(("!", ALARM), name, "" if below else f"  {reason}".rstrip(), opens=OpenTrial(trial))
            if below:
                yield line(f"  {reason}")
        if more := count - len(latest.sev1):
            yield line((f"{more:,} more: filter the grid by sev-1.", "$muted"))
