"""The app: follows one source, and hands what it finds to whichever screens are open."""

import gc
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Literal, TypeVar

from textual.app import App, SystemCommand
from textual.binding import Binding, BindingType
from textual.screen import Screen

from flipwatch.core.errors import FlipwatchError
from flipwatch.core.explain.runs import TrialAt
from flipwatch.core.model.results import Source
from flipwatch.tui.follower import Follower, ReadFailed, Refreshed, Summarised
from flipwatch.tui.screens.base import BaseScreen, show_error
from flipwatch.tui.screens.main import MainScreen
from flipwatch.tui.screens.runner_commands import RunnerCommands
from flipwatch.tui.themes import load_themes, remember_theme, stylesheet
from flipwatch.tui.widgets.pane import OpenArms, OpenCase, OpenTrial

_Result = TypeVar("_Result")


def watch(source: Source) -> Literal["finished", "left"]:
    """Show the screen until the user quits. "left" says that a runner is still at work."""
    gc.freeze()  # a full collection over every imported module would hold up a key
    app = FlipwatchApp(source)
    try:
        app.run()
    finally:
        app.follower.stop()
    source.refresh()
    return "left" if source.results.progress.activity else "finished"


class ThemedApp(App[_Result]):
    """What every Flipwatch app shares: the stylesheet, the themes and the command palette."""

    TITLE = "Flipwatch"
    CSS = stylesheet()
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(
            "ctrl+p", "command_palette", "commands", show=False, priority=True, tooltip="Search every command"
        ),
        Binding("ctrl+c,ctrl+q", "quit", "quit", show=False),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.animation_level = "none"
        themes, chosen, self._theme_problems = load_themes()
        for theme in themes.values():
            self.register_theme(theme)
        self.theme = chosen
        for name in self.available_themes.keys() - themes.keys():  # Textual's own lack the verdict colours
            self.unregister_theme(name)

    def on_mount(self) -> None:
        self.watch(self, "theme", self._remember_theme, init=False)
        for problem in self._theme_problems:
            show_error(self, problem)

    def _remember_theme(self, name: str) -> None:
        try:
            remember_theme(name)
        except FlipwatchError as error:
            show_error(self, error)

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        if isinstance(screen, BaseScreen):
            for title, words, action in screen.commands():
                yield SystemCommand(title, words, action)
        yield SystemCommand("Theme", "Choose the colours; the choice is remembered", self.action_change_theme)
        yield SystemCommand("Screenshot", "Save this screen as an SVG file", self._save_screenshot)

    def _save_screenshot(self) -> None:
        self.set_timer(0.1, self.deliver_screenshot)  # once the palette has closed


class FlipwatchApp(ThemedApp[None]):
    """The overview of one source, and the views that open from it."""

    def __init__(self, source: Source) -> None:
        super().__init__()
        self.source = source
        self.follower = Follower(source, self.post_message)
        self.runner = RunnerCommands(self, source, self.follower)
        self.main = MainScreen(self.runner)

    def get_default_screen(self) -> MainScreen:
        return self.main

    def on_mount(self) -> None:
        self.run_worker(self.follower.run, thread=True)

    def on_unmount(self) -> None:
        self.follower.stop()

    def on_refreshed(self, message: Refreshed) -> None:
        self.runner.follow(message.snapshot)
        self.main.show_snapshot(message.snapshot)
        if not self.follower.grid_painted.is_set():
            self.call_after_refresh(self.follower.grid_painted.set)

    def on_summarised(self, message: Summarised) -> None:
        for screen in self.screen_stack:
            if isinstance(screen, BaseScreen):
                screen.show(message.latest)

    def on_read_failed(self, message: ReadFailed) -> None:
        self.main.show_problem(message.problem)

    def on_open_trial(self, message: OpenTrial) -> None:
        from flipwatch.tui.screens.trace import TraceScreen

        self._open(lambda: TraceScreen(self.source, message.trial, runner=self.runner))

    def on_open_case(self, message: OpenCase) -> None:
        from flipwatch.tui.screens.trace import case_screen

        arm, case, run, _ = message.trial
        self._open(lambda: case_screen(self.source, arm, case, run, self.runner))

    def on_open_arms(self, message: OpenArms) -> None:
        from flipwatch.tui.screens.trace import TraceScreen

        if snapshot := self.main.snapshot:
            run = snapshot.differing_run(message.case, message.baseline, message.candidate)
            left, right = (TrialAt(arm, message.case, run) for arm in (message.baseline, message.candidate))
            self._open(lambda: TraceScreen(self.source, left, right, self.runner))

    def _open(self, build: Callable[[], Screen[Any]]) -> None:
        try:
            self.push_screen(build())
        except FlipwatchError as error:
            show_error(self, error)

    async def action_quit(self) -> None:
        self.runner.quit()
