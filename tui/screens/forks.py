"""One failing trial's forks: the search for its deciding call, as it runs and afterwards."""

from collections.abc import Callable
from dataclasses import dataclass
from threading import Lock
from typing import ClassVar

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, VerticalScroll
from textual.content import Content
from textual.message import Message
from textual.screen import Screen
from textual.widgets import OptionList, Static

from flipwatch.core.errors import FlipwatchError
from flipwatch.core.explain.fork_findings import CallDetails, ForkFindings, Point, fork_at
from flipwatch.core.explain.fork_target import ForkTarget
from flipwatch.core.explain.runs import TrialAt
from flipwatch.core.model.forks import ForkRequest
from flipwatch.core.model.results import Source
from flipwatch.core.wording import one_line
from flipwatch.tui.screens.base import HELP, BaseScreen, show_error
from flipwatch.tui.screens.runner_commands import RunnerCommands
from flipwatch.tui.widgets.fork_lists import CallDetailsList, CallList, ForkOption
from flipwatch.tui.widgets.key_bar import KeyBar

_POLL_SECONDS = 0.25


class ForkScreen(BaseScreen):
    """Draws the chance of a pass beside each call, and lets the user start, stop and resume the search."""

    DEFAULT_CSS = """
    ForkScreen {
        #fork-finding {
            height: auto;
            max-height: 45%;
            padding: 0 1;
            border: round $pending;
            border-title-color: $foreground;
            border-subtitle-color: $muted;
            scrollbar-size-vertical: 1;
            &:focus { border: heavy $primary; }
        }
        #fork-lists { height: 1fr; }
        CallList { height: auto; max-height: 60%; }
        CallDetailsList { height: 1fr; }
        &.-wide #fork-lists { layout: horizontal; }
        &.-wide CallList, &.-wide CallDetailsList { width: 1fr; height: 1fr; max-height: 100%; }
    }
    """
    AUTO_FOCUS = "CallList"
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (120, "-wide")]
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("F", "search", "search", tooltip="Start the search, or go on with it"),
        Binding("x", "stop", "stop", tooltip="Stop the runner; the search can be resumed"),
        Binding("tab", "app.focus_next", "next pane"),
        Binding("escape,q", "app.pop_screen", "back", tooltip="Return to the trace; a search runs on"),
        HELP,
    ]

    @dataclass
    class Read(Message):
        """The forks have been read, with the details of one place to fork."""

        findings: ForkFindings
        points: list[Point]
        remarks: list[str]
        replayed: int
        details: CallDetails | None

    def __init__(
        self,
        source: Source,
        target: ForkTarget,
        beside_trial: Callable[[TrialAt], Screen[None]],
        runner: RunnerCommands | None,
    ) -> None:
        """`beside_trial` builds the screen that shows a fork beside the trial."""
        super().__init__()
        self.findings: ForkFindings | None = None
        self._source, self._target, self._beside_trial, self._runner = source, target, beside_trial, runner
        self._calls, self._details = CallList(), CallDetailsList()
        self._seen: object = None
        self._has_asked = False  # else the runner's last complaint may be about another trial
        self._reading = Lock()

    def compose(self) -> ComposeResult:
        with VerticalScroll(id="fork-finding"):
            yield Static("Reading the forks…", id="fork-sentence")
        yield Container(self._calls, self._details, id="fork-lists")
        yield KeyBar()

    def on_mount(self) -> None:
        self._follow()
        self.set_interval(_POLL_SECONDS, self._follow)

    @property
    def _is_forking(self) -> bool:
        return self._source.results.progress.activity == "fork"

    @on(OptionList.OptionHighlighted, "CallList")
    def _follow(self) -> None:
        results, replayed = self._source.results, self._calls.highlighted or 0
        state = len(results.forks), results.progress.activity, results.progress.fork_reason, replayed
        if state != self._seen:
            self._seen = state
            self._read(state, replayed)

    @work(thread=True)
    def _read(self, state: object, replayed: int) -> None:
        with self._reading:
            if state != self._seen:
                return
            try:
                found = ForkFindings(self._source, self._target)
                details = found.details(replayed + 1) if replayed < self._target.calls else None
                self.post_message(self.Read(found, found.points(), found.remarks(), replayed, details))
            except FlipwatchError as error:
                show_error(self.app, error)

    @on(Read)
    def _draw(self, read: Read) -> None:
        earlier, findings = self.findings, read.findings
        self.findings = findings
        self._draw_finding(findings, read.remarks)
        self._calls.border_title = Content(f"Chance to {findings.verb}, going live at each call")
        self._calls.show(read.points, findings.deciding_call)
        self._details.show(findings, read.replayed, read.details)
        if findings.deciding_call and not (earlier and earlier.deciding_call == findings.deciding_call):
            self._calls.highlighted = findings.deciding_call - 1
        self.refresh_bindings()
        if earlier is None and findings.search is None and self.check_action("search", ()):
            self.action_search()

    def _draw_finding(self, findings: ForkFindings, remarks: list[str]) -> None:
        results, search = self._source.results, findings.search
        is_open = search is None or search.status == "unfinished"
        sentence = findings.sentence
        if self._is_forking and is_open:
            sentence = f"Searching. {sentence}" if search else "Searching. It starts with a full replay."
        lines = [Content.styled(sentence, "bold"), *map(Content, [*remarks, *findings.batch_lines()])]
        if (reason := results.progress.fork_reason) and is_open and (search or self._has_asked):
            lines.append(Content.styled(one_line(reason, 500), "$fail"))
        if findings.deciding_call and not findings.batches:
            experiment = self._runner and self._runner.experiment
            lines.append(
                Content.styled(findings.next_step(experiment.path if experiment else None), "$muted")
            )
        self.query_one("#fork-sentence", Static).update(Content("\n").join(lines))
        box = self.query_one("#fork-finding")
        simulated = " · simulated" if results.design.simulated else ""
        box.border_title = Content.assemble((f"Forks of {findings.name}", "bold"), (simulated, "$muted"))
        box.border_subtitle = search.effort if search else None

    def _request(self) -> ForkRequest | None:
        """Return the request that would take the search further, if any would."""
        if not (findings := self.findings):
            return None
        search = findings.search
        budget = 2 * search.settings.budget if search and search.status == "budget" else None
        return ForkRequest(case=findings.case, arm=findings.arm, run=self._target.at.run, budget=budget)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "search":
            search = self.findings and self.findings.search
            ended = bool(search and search.status in ("found", "gradual", "no_fall", "unsteady"))
            return bool(self._runner and self._runner.experiment) and not ended and not self._is_forking
        return action != "stop" or (self._runner is not None and self._is_forking)

    def action_search(self) -> None:
        runner, request = self._runner, self._request()
        if not (runner and request and self.findings):
            return
        if not runner.allows("fork"):
            self.notify(runner.why_not("fork"), severity="warning")
        elif warning := self.findings.warning(request):
            self._has_asked = True
            runner.fork(request, warning)

    def action_stop(self) -> None:
        if self._runner:
            self._runner.do("stop")

    @on(OptionList.OptionSelected)
    def _open(self, selected: OptionList.OptionSelected) -> None:
        if isinstance(selected.option, ForkOption):
            self.app.push_screen(self._beside_trial(fork_at(selected.option.fork)))
        else:
            self._details.focus()
            self._details.action_first()
