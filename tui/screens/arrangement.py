"""Where the five panes go. All five stay in sight down to 80 × 24."""

from textual.containers import Container
from textual.geometry import Region, Size, clamp

from flipwatch.tui.snapshot import Snapshot, SummarySnapshot
from flipwatch.tui.widgets.pane import Pane

_BORDER = 2
_ROOMY = 30  # lines


class Panes(Container):
    """Places its children where `_arrange` says, or gives one of them all the room."""

    def __init__(self, *panes: Pane) -> None:
        super().__init__(*panes)
        self.alone: Pane | None = None
        self._shown: tuple[Snapshot | None, SummarySnapshot | None] = (None, None)
        self._regions: dict[str, Region] = {}

    def on_resize(self) -> None:
        self.place(*self._shown)

    def place(self, snapshot: Snapshot | None, latest: SummarySnapshot | None) -> None:
        self._shown = (snapshot, latest)
        regions = {str(self.alone.id): self.size.region} if self.alone else _arrange(self.size, *self._shown)
        if regions != self._regions and self.size.area:
            self._regions = regions
            for pane in self.children:
                pane.display = pane.id in regions
                if region := regions.get(str(pane.id)):
                    pane.styles.offset = region.offset
                    pane.styles.width, pane.styles.height = region.size


def _arrange(size: Size, snapshot: Snapshot | None, latest: SummarySnapshot | None) -> dict[str, Region]:
    arms = max(1, len(snapshot.arms)) if snapshot else 1
    if snapshot and snapshot.design.scoring and len(snapshot.index.cases) == 1:
        return _one_scored_task(size, arms, latest)
    roomy = size.height >= _ROOMY
    body, bottom = size.region.split_horizontal(-_BORDER - min(_control_lines(latest), 6 if roomy else 2))
    left, right = body.split_vertical(_grid_width(size.width, snapshot))
    sev1 = clamp(2 * len(latest.sev1) if latest else 0, 1, 6 if roomy else 2)
    flips = clamp(arms + 4, 5, 8) if roomy else clamp(arms + 1, 2, 3)
    if snapshot and snapshot.scores and not snapshot.tally.graded.any():
        flips = 1
    grid, sev1_region = left.split_horizontal(-_BORDER - sev1)
    intervals, flips_region = right.split_horizontal(-_BORDER - flips)
    return {
        "grid": grid,
        "intervals": intervals,
        "flips": flips_region,
        "sev1": sev1_region,
        "control": bottom,
    }


def _grid_width(width: int, snapshot: Snapshot | None) -> int:
    """What it needs to show every run, within what the figures beside it can spare."""
    arms, _, runs = snapshot.grid.shape if snapshot else (0, 0, 0)
    names = snapshot.index.longest_name if snapshot else 0
    wanted = names + 8 + arms * (2 * runs + 9)
    return clamp(wanted, width * 2 // 5, max(width // 2, width - 64)) if width >= 100 else width // 2


def _control_lines(latest: SummarySnapshot | None) -> int:
    arms = latest.summary.arms if latest else []
    if latest and any(arm.control for arm in arms):
        return len(arms) + 1 + len(latest.control_failures)
    return len(arms) if any(arm.errors for arm in arms) else 1


def _one_scored_task(size: Size, arms: int, latest: SummarySnapshot | None) -> dict[str, Region]:
    """The strip plots are the point, so they take the whole width and come first."""
    roomy = size.height >= _ROOMY
    lines = max(_control_lines(latest), len(latest.sev1) if latest else 0)
    body, bottom = size.region.split_horizontal(-_BORDER - min(lines, 4 if roomy else 1))
    plots = max(arms + 3, body.height - 2 * _BORDER - (2 * arms + 1 if roomy else arms + 2))
    intervals, grid = body.split_horizontal(min(plots + _BORDER, body.height - _BORDER - 2))
    flips, rest = bottom.split_vertical(size.width * 3 // 10)
    sev1, control = rest.split_vertical(size.width * 3 // 10)
    return {"intervals": intervals, "grid": grid, "flips": flips, "sev1": sev1, "control": control}
