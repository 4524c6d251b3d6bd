"""One suite's experiments over time."""

from collections.abc import Callable
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Static

from flipwatch.core.errors import FlipwatchError
from flipwatch.core.history import History
from flipwatch.core.reports.history import outline
from flipwatch.core.reports.outline.blocks import flat, names
from flipwatch.core.wording import METRIC_NOUNS, Scale, counted
from flipwatch.tui.screens.base import HELP, BaseScreen, show_error
from flipwatch.tui.widgets.history import HistoryGrid
from flipwatch.tui.widgets.key_bar import KeyBar
from flipwatch.tui.widgets.outline_pane import TONES


class HistoryScreen(BaseScreen):
    """The findings, the grid, and what is under the cursor. `open` is given the experiments to show."""

    DEFAULT_CSS = """
    HistoryScreen > #opening { height: auto; max-height: 6; padding: 0 1; background: $surface; }
    HistoryScreen > HistoryGrid { height: 1fr; }
    HistoryScreen > #selected { height: auto; padding: 0 1; text-wrap: nowrap; text-overflow: ellipsis; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "compare", "compare", tooltip="Compare this experiment with the one before it"),
        Binding("o", "open", "open", tooltip="Open this experiment alone"),
        HELP,
        Binding("q", "app.quit", "quit", tooltip="Leave"),
    ]

    def __init__(self, history: History, cursor: tuple[int, int], open: Callable[[list[int]], None]) -> None:
        super().__init__()
        self._history, self._open, self._labels = history, open, outline.labels(history)
        self.grid = HistoryGrid(history, cursor)

    def compose(self) -> ComposeResult:
        history = self._history
        suite, cases, _ = outline.opening(history)
        tone = outline.tone_of(history.suite_changes[-1]) if history.suite_changes else ""
        notes = outline.notes(history)
        lines = [Content.styled(flat(suite), f"bold {TONES[tone]}"), Content(flat(cases))]
        lines += [Content.styled(flat(" ".join(notes)), "$muted")] if notes else []
        yield Static(Content("\n").join(lines), id="opening")
        yield self.grid
        yield Static(id="selected")
        yield KeyBar()

    def on_history_grid_moved(self) -> None:
        self.query_one("#selected", Static).update(Content("\n").join([self._experiment(), self._case()]))

    def _experiment(self) -> Content:
        history, at = self._history, self.grid.cursor[0]
        each, decision = history.experiments[at], outline.decision(history.experiments[at])
        figure = f"{METRIC_NOUNS[history.metric]} {Scale.of(history.metric).value(each.mean)}"
        facts = [
            outline.remarks(each),
            outline.short_commit(each),
            names(each.models),
            counted(each.trials, "trial"),
        ]
        parts = [(self._labels[at], "bold"), (figure, ""), (decision, TONES[decision.tone])]
        parts += [(fact, "$muted") for fact in facts]
        return Content(" · ").join(Content.styled(flat(text), style) for text, style in parts if text)

    def _case(self) -> Content:
        history, (at, row) = self._history, self.grid.cursor
        if not history.cases:
            return Content()
        case = history.cases[row]
        mean = "no result" if case.means[at] is None else Scale.of(history.metric).value(case.means[at])
        parts = [(case.id, "bold"), (mean, "")]
        parts += (
            [("edited here", TONES["undecided"])] if case.id in history.experiments[at].edited_cases else []
        )
        for change in sorted(history.case_changes, key=lambda change: abs(change.first - at)):
            if change.case == case.id:
                words = f"{outline.VERBS[change.kind]} at {self._labels[change.first]}"
                parts.append(
                    (f"{words}: {outline.movement(history, change)}", TONES[outline.tone_of(change)])
                )
        return Content(" · ").join(Content.styled(flat(text), style) for text, style in parts)

    def action_compare(self) -> None:
        """Where the case under the cursor has a result, the earlier side is one that has the case too."""
        history, (at, row) = self._history, self.grid.cursor
        case = history.cases[row].id if history.cases and history.cases[row].means[at] is not None else None
        earlier = outline.earlier_experiment(history, at, case)
        earlier = outline.earlier_experiment(history, at) if earlier is None else earlier
        self._show([at] if earlier is None else [earlier, at])

    def action_open(self) -> None:
        self._show([self.grid.cursor[0]])

    def _show(self, positions: list[int]) -> None:
        try:
            self._open(positions)
        except FlipwatchError as error:
            show_error(self.app, error)
