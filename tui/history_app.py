"""The app of `flipwatch history`. It gives way to the main app for a comparison, and then comes back."""

from contextlib import closing

from flipwatch.core.history import History
from flipwatch.core.model.results import Source
from flipwatch.core.readers import ReadOptions, open_results
from flipwatch.core.reports.history.outline import labels
from flipwatch.tui.app import ThemedApp, watch
from flipwatch.tui.screens.history import HistoryScreen


def browse(history: History, options: ReadOptions) -> None:
    """Show the history until the user quits. The cursor starts on the latest change."""
    change = history.latest_change
    cursor = change.first if change else len(history.experiments) - 1, 0
    while source := (app := HistoryApp(history, options, cursor)).run():
        cursor = app.main.grid.cursor
        with closing(source):
            watch(source)


class HistoryApp(ThemedApp[Source]):
    """Ends with the results that the user chose to open, or with None."""

    def __init__(self, history: History, options: ReadOptions, cursor: tuple[int, int]) -> None:
        super().__init__()
        self._history, self._options = history, options
        self.main = HistoryScreen(history, cursor, self._open)

    def get_default_screen(self) -> HistoryScreen:
        return self.main

    def _open(self, positions: list[int]) -> None:
        """Two experiments become two arms, named by their dates where those tell them apart."""
        dates = labels(self._history)
        paths = {self._history.experiments[at].path: dates[at] for at in positions}
        named = len(set(paths.values())) > 1 and not any("=" in date for date in paths.values())
        self.exit(
            open_results([f"{date}={path}" if named else path for path, date in paths.items()], self._options)
        )
