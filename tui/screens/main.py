"""The overview: the five panes under the status bar."""

from collections.abc import Iterator
from functools import partial
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Input

from flipwatch.core.wording.conclusion import conclude
from flipwatch.tui.screens.arrangement import Panes
from flipwatch.tui.screens.base import HELP, BaseScreen, Command
from flipwatch.tui.screens.runner_commands import RunnerCommands
from flipwatch.tui.snapshot import Snapshot, SummarySnapshot
from flipwatch.tui.widgets.control import ControlPane
from flipwatch.tui.widgets.flips import FlipsPane
from flipwatch.tui.widgets.grid.options import FILTERS, SORTS
from flipwatch.tui.widgets.grid.pane import GridPane
from flipwatch.tui.widgets.intervals import IntervalsPane
from flipwatch.tui.widgets.key_bar import KeyBar
from flipwatch.tui.widgets.pane import Pane
from flipwatch.tui.widgets.sev1 import Sev1Pane
from flipwatch.tui.widgets.status import StatusBar

_RUNNER_KEYS = {
    "p": "pause",
    "x": "stop",
    "plus": "runs",
    "equals_sign": "runs",
    "c": "control",
    "r": "rejudge",
}


class MainScreen(BaseScreen):
    """The status bar, the five panes, and the keys that steer the runner."""

    AUTO_FOCUS = "#grid"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("p", "runner('pause')", "pause", tooltip="Start no new trial until you continue"),
        Binding("p", "runner('continue')", "continue", tooltip="Carry on after a pause"),
        Binding("p", "runner('resume')", "resume", tooltip="Run the trials that are missing"),
        Binding("x", "runner('stop')", "stop", tooltip="Stop the runner; it can be resumed"),
        Binding("plus", "runner('runs')", "runs", tooltip="Add more runs of every case"),
        Binding("equals_sign", "case_runs", "case runs", tooltip="Add more runs of the selected case alone"),
        Binding("c", "runner('control')", "control", tooltip="Replay recorded replies to test the harness"),
        Binding("r", "runner('rejudge')", "rejudge", tooltip="Judge the frozen traces again"),
        Binding(
            "d", "decision", "decision", tooltip="The gate and its reasons, the rule, arms compared, notes"
        ),
        Binding("o", "scores", "scores", tooltip="Ranking, gains, best of k, cost and tokens"),
        Binding("o", "costs", "cost", tooltip="Cost, tokens and timing for each arm"),
        Binding("v", "review", "review", tooltip="Give a verdict to each unclear trial"),
        Binding("m", "maximise", "maximise", tooltip="Give this pane the whole screen, or give it back"),
        Binding("escape", "restore", "restore", show=False, tooltip="Show every pane, then every case"),
        HELP,
        Binding("q", "app.quit", "quit", tooltip="Leave the screen; a live run can carry on"),
    ]

    def __init__(self, runner: RunnerCommands) -> None:
        super().__init__()
        self.snapshot: Snapshot | None = None
        self.grid = GridPane()
        self._runner = runner
        self._status = StatusBar()
        self._finder = Input(
            placeholder="Find by case, family or owner. Enter keeps, Esc clears.", compact=True
        )
        control = ControlPane(can_replay=runner.can_replay)
        self._panes = Panes(self.grid, IntervalsPane(), FlipsPane(), Sev1Pane(), control)
        self._problem = ""
        self._possible: list[bool] = []

    def compose(self) -> ComposeResult:
        yield self._status
        yield self._panes
        self._finder.display = False
        yield self._finder
        yield KeyBar()

    def on_screen_resume(self) -> None:
        if self.snapshot:
            self.show_snapshot(self.snapshot)

    def show_snapshot(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        if self.is_current:
            self.grid.show(snapshot)
            self._update()

    def show(self, latest: SummarySnapshot) -> None:
        super().show(latest)
        self._update()

    def show_problem(self, problem: str) -> None:
        self._problem = problem
        self._update()

    def _update(self) -> None:
        self._status.show(self.snapshot, self.latest.summary if self.latest else None, self._problem)
        self._panes.place(self.snapshot, self.latest)
        possible = [self.check_action(view, ()) for view in ("decision", "scores", "review")]
        possible += map(self._runner.allows, ("pause", "continue", "resume", "stop", "runs", "rejudge"))
        if possible != self._possible:
            self._possible = possible
            self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "runner":
            return self._runner.allows(str(parameters[0]))
        if action == "case_runs":
            return self._runner.allows("runs") and self.grid.check_action("filter", ())
        if self.latest is None:
            return action not in ("decision", "scores", "costs", "review")
        summary = self.latest.summary
        possible = {
            "scores": summary.scores is not None,
            "costs": summary.scores is None,
            "review": bool(summary.review_queue or self.latest.snapshot.reviews),
        }
        return possible.get(action, True)

    def commands(self) -> Iterator[Command]:
        yield from super().commands()
        if self.grid.check_action("filter", ()):
            for name in FILTERS:
                yield f"Filter: {name}", "Choose the grid's cases", partial(self.grid.action_filter, name)
            for name in SORTS:
                yield f"Sort: {name}", "Order the grid's cases", partial(self.grid.action_sort, name)

    def on_key(self, event: events.Key) -> None:
        """A runner's key that is not on offer says why, rather than doing nothing."""
        action = _RUNNER_KEYS.get(event.key)
        if action and event.key not in self.active_bindings and not self._runner.allows(action):
            self.notify(self._runner.why_not(action))

    def action_runner(self, action: str) -> None:
        if action == "runs":
            self._runner.add_runs(step=conclude(self.latest.summary).step if self.latest else None)
        else:
            self._runner.do(action)

    def action_case_runs(self) -> None:
        if (case := self.grid.selected_case) is None:
            self.notify("Select a case in the grid first.")
        else:
            self._runner.add_runs(case)

    def action_decision(self) -> None:
        from flipwatch.tui.screens.reading import ReadingScreen
        from flipwatch.tui.widgets.report_panes import ComparisonPane, DecisionPane

        arms = self.latest.summary.arms if self.latest else []
        compared = [ComparisonPane()] if len(arms) > 1 or any(arm.families for arm in arms) else []
        self.app.push_screen(ReadingScreen(self.latest, DecisionPane(), *compared))

    def action_scores(self) -> None:
        from flipwatch.tui.screens.reading import ReadingScreen
        from flipwatch.tui.widgets.report_panes import CostsPane, ScoresPane

        arms = self.latest.summary.arms if self.latest else []
        costs = [CostsPane()] if any(arm.cost or arm.latency for arm in arms) else []
        self.app.push_screen(ReadingScreen(self.latest, ScoresPane(), *costs, stacked=True))

    def action_costs(self) -> None:
        from flipwatch.tui.screens.reading import ReadingScreen
        from flipwatch.tui.widgets.report_panes import CostsPane

        self.app.push_screen(ReadingScreen(self.latest, CostsPane()))

    def action_review(self) -> None:
        from flipwatch.tui.screens.review import ReviewScreen

        self.app.push_screen(ReviewScreen(self.latest, self._runner))

    def action_maximise(self) -> None:
        self._panes.alone = self.focused if not self._panes.alone and isinstance(self.focused, Pane) else None
        self._update()

    def action_restore(self) -> None:
        if self._finder.has_focus:
            self._finder.value = ""
            self.grid.focus()
        elif self._panes.alone:
            self.action_maximise()
        else:
            self.grid.reorder(filter="all", text="")

    def action_find(self) -> None:
        self._finder.value = self.grid.options.text
        self._finder.display = True
        self.set_focus(self._finder)

    def on_input_changed(self, event: Input.Changed) -> None:
        self.grid.reorder(text=event.value.strip())

    def on_input_submitted(self) -> None:
        self.set_focus(self.grid)

    def on_input_blurred(self) -> None:
        self._finder.display = False
