"""One trial, or two side by side, under a summary of all the case's runs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from threading import Lock
from typing import ClassVar

from textual import events, on, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.content import Content
from textual.message import Message
from textual.widgets import Static

from flipwatch.core.errors import FlipwatchError
from flipwatch.core.explain.case import Explanation, explain_case
from flipwatch.core.explain.fork_target import find_target
from flipwatch.core.explain.rows import Relation, Row, read_passages, side_by_side
from flipwatch.core.explain.runs import TrialAt, counterparts, finished_runs, flip_pair, outcomes
from flipwatch.core.explain.shared_causes import SharedCause, shared_causes
from flipwatch.core.model.forks import ForkRequest
from flipwatch.core.model.records import Outcome, Stage
from flipwatch.core.model.results import Source
from flipwatch.core.wording import counted, one_line, out_of
from flipwatch.tui.screens.base import BACK, HELP, BaseScreen, show_error
from flipwatch.tui.screens.forks import ForkScreen
from flipwatch.tui.screens.runner_commands import RunnerCommands
from flipwatch.tui.widgets.key_bar import KeyBar
from flipwatch.tui.widgets.trace_heading import MOST_STARS, case_summary, case_title, side_heading
from flipwatch.tui.widgets.trace_lines import is_starred
from flipwatch.tui.widgets.trace_status import TraceStatus
from flipwatch.tui.widgets.trace_view import TraceView

__all__ = ["TraceScreen", "TrialAt", "case_screen"]

_POLL_SECONDS = 0.5
_MOST_COPIED = 1_000_000  # characters; the clipboard is reached through the terminal


def case_screen(
    source: Source, arm: int, case: int, run: int, runner: RunnerCommands | None = None
) -> "TraceScreen":
    """A flipping case as a passing and a failing run side by side; any other as the one trial."""
    at = TrialAt(arm, case, run)
    pair = flip_pair(source.results, at)
    errored = run in finished_runs(source.results, at) and at not in (pair or ())
    left, right = pair if pair and not errored else (at, None)
    return TraceScreen(source, left, right, runner)


class TraceScreen(BaseScreen):
    """The drill-down."""

    DEFAULT_CSS = """
    TraceScreen {
        #trace-case {
            height: auto;
            max-height: 42%;
            padding: 0 1;
            border: round $border-blurred;
            border-title-color: $foreground;
            border-subtitle-color: $text-muted;
            scrollbar-size-vertical: 1;
            &:focus { border: heavy $primary; }
        }
        #trace-sides { height: 1; background: $panel; }
        .trace-side { width: 1fr; padding-left: 1; text-wrap: nowrap; }
    }
    """
    AUTO_FOCUS = "TraceView"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("F", "fork", "fork", tooltip="Search the failing run for the call that decides it"),
        Binding("d", "difference(1)", "diff", tooltip="Next difference"),
        Binding("D", "difference(-1)", "previous difference", show=False),
        Binding("a", "tool_difference(1)", "action", tooltip="Next tool call or result that differs"),
        Binding("A", "tool_difference(-1)", "previous tool call or result that differs", show=False),
        Binding("asterisk", "star", "starred step", show=False, tooltip="Next step marked ★"),
        Binding("right_square_bracket", "run(0, 1)", "run", tooltip="Next run on the left"),
        Binding("left_square_bracket", "run(0, -1)", "previous run on the left", show=False),
        Binding("right_curly_bracket", "run(1, 1)", "right run", show=False, tooltip="Next run on the right"),
        Binding("left_curly_bracket", "run(1, -1)", "previous run on the right", show=False),
        Binding("t", "toggle_sides", "split", tooltip="One trial, or two side by side"),
        Binding("o", "other", "other arm", show=False, tooltip="Compare with another arm, or the control"),
        Binding("slash", "search", "find", tooltip="Search every step, folded or not"),
        Binding("n", "hit(1)", "next match", show=False),
        Binding("N", "hit(-1)", "previous match", show=False),
        Binding("c", "copy(0)", "copy", tooltip="Copy this step whole"),
        Binding("C", "copy(1)", "copy this step from the right side", show=False),
        Binding("s", "summary", "summary", show=False, tooltip="Hide or show the summary"),
        Binding("r", "rejudge", "rejudge", show=False, tooltip="Judge the frozen traces again"),
        Binding("plus,equals_sign", "add_runs", "runs", show=False, tooltip="Add more runs of this case"),
        BACK,
        HELP,
    ]

    @dataclass
    class Read(Message):
        """The rows of some trials are ready."""

        trials: list[TrialAt]
        rows: list[Row]

    @dataclass
    class Explained(Message):
        """One arm's summary is ready."""

        arm: int
        explanation: Explanation

    @dataclass
    class Pooled(Message):
        """The causes that one arm's flipping cases share are ready."""

        causes: list[SharedCause]

    @dataclass
    class Failed(Message):
        """The source could not be read."""

        error: FlipwatchError

    def __init__(
        self,
        source: Source,
        left: TrialAt,
        right: TrialAt | None = None,
        runner: RunnerCommands | None = None,
    ) -> None:
        super().__init__()
        self._runner = runner
        self._shared: list[SharedCause] | None = None
        self._retests: tuple[object, ...] = ()
        self.source = source
        self.trials = [left, right] if right else [left]
        self.view = TraceView()
        self._status = TraceStatus(self.view)
        self._shown: list[TrialAt] = []  # whose rows the view holds
        self._put_aside: TrialAt | None = None
        self._explanations: dict[int, Explanation] = {}
        self._seen: list[bytes] = []
        self._reading = Lock()

    def compose(self) -> ComposeResult:
        with VerticalScroll(id="trace-case") as case:
            case.border_title = case_title(self.source.results, self.trials[0].case)
            yield Static("Reading the runs…", id="trace-summary")
        yield Horizontal(Static(classes="trace-side"), Static(classes="trace-side"), id="trace-sides")
        yield self.view
        yield self._status
        yield KeyBar()

    def on_mount(self) -> None:
        self._open(self.trials)
        self.set_interval(_POLL_SECONDS, self._follow)

    def on_resize(self) -> None:
        self._draw_headings()

    def _states(self) -> list[bytes]:
        return [outcomes(self.source.results, at.arm, at.case, at.stage).tobytes() for at in self.trials]

    def _retest_state(self) -> tuple[object, ...]:
        """Return what changes when a rejudging, a control or forks add evidence about this case."""
        results, case = self.source.results, self.trials[0].case
        replays = [outcomes(results, at.arm, case, Stage.CONTROL).tobytes() for at in self.trials]
        return len(results.rejudged), len(results.forks), replays

    def _open(self, trials: list[TrialAt]) -> None:
        self.trials = trials
        self._seen, self._retests = self._states(), self._retest_state()
        self._draw_headings()
        self.refresh_bindings()
        self._read(trials, {at.arm for at in trials} - self._explanations.keys())

    def _follow(self) -> None:
        """Take in the runs and retests of this case that finish while it is open."""
        if not self.is_current:
            return
        seen, self._seen = self._seen, self._states()
        retests, self._retests = self._retests, self._retest_state()
        if seen != self._seen or retests != self._retests:
            cells = zip((slice(at.run - 1, at.run) for at in self.trials), seen, self._seen, strict=True)
            changed = any(old[cell] != new[cell] for cell, old, new in cells)
            self._draw_headings()
            self._read(self.trials if changed else [], {at.arm for at in self.trials})

    @work(thread=True)
    def _read(self, trials: list[TrialAt], arms: set[int]) -> None:
        with self._reading:
            try:
                if trials == self.trials:
                    rows = side_by_side(*(read_passages(self.source, at) for at in trials))
                    self.post_message(self.Read(trials, rows))
                at = self.trials[-1]
                for arm in arms:
                    self.post_message(self.Explained(arm, explain_case(self.source, arm, at.case)))
                if self._shared is None and flip_pair(self.source.results, at):
                    self.post_message(self.Pooled(shared_causes(self.source, [at.arm])))
            except FlipwatchError as error:
                self.post_message(self.Failed(error))

    @on(Failed)
    def _show_problem(self, failed: Failed) -> None:
        self.query_one("#trace-summary", Static).update(
            Content.styled(one_line(str(failed.error), 500), "$fail")
        )
        if self._shown != self.trials:
            self.view.show([], 1)

    @on(Read)
    def _show_rows(self, read: Read) -> None:
        if read.trials != self.trials:
            return
        self._shown = read.trials
        self.view.show(read.rows, len(read.trials))
        self._status.search()
        steps = [row for row in read.rows if row.is_step]
        if len(read.trials) == 1:
            self._status.say(counted(len(steps), "step") if steps else "")
            return
        actions = sum(row.relation == Relation.ACTION for row in steps)
        where = f" ({counted(actions, 'step')})" if actions else ""
        self._status.say(f"≠ outcome or action{where} · ~ wording · changed words are underlined")

    @on(Explained)
    def _show_explanation(self, explained: Explained) -> None:
        self._explanations[explained.arm] = explained.explanation
        self._draw_headings()

    @on(Pooled)
    def _show_shared_causes(self, pooled: Pooled) -> None:
        self._shared = pooled.causes
        self._draw_headings()

    def _draw_headings(self) -> None:
        results, width = self.source.results, self.app.size.width
        for side, heading in enumerate(self.query(".trace-side").results(Static)):
            heading.display = side < len(self.trials)
            if heading.display:
                heading.update(side_heading(results, self.trials[side], side, width // len(self.trials) - 2))
        arms = [arm for arm in dict.fromkeys(at.arm for at in self.trials) if arm in self._explanations]
        if known := [(results.design.arms[arm].name, self._explanations[arm]) for arm in arms]:
            shared = [
                f"in {len(one.cases)} cases, {one.words}"
                for one in self._shared or ()
                if one.arm == arms[-1] and self.trials[0].case in one.cases
            ]
            summary = case_summary(known, shared, width - 5, with_keys=self._can_run)
            self.query_one("#trace-summary", Static).update(summary)
            self.query_one("#trace-case").border_subtitle = known[-1][1].caution
            self.view.stars = {star.feature for star in known[-1][1].stars[:MOST_STARS]}
            self.view.refresh()

    @property
    def _can_run(self) -> bool:
        return self._runner is not None and self._runner.experiment is not None

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "fork":
            return self.source.results.design.from_suite and self._failing_trial() is not None
        if action in ("rejudge", "add_runs"):
            return self._can_run
        return len(self.trials) > 1 or action not in ("difference", "tool_difference")

    def _jump(self, direction: int, noun: str, wanted: Callable[[Row], bool]) -> None:
        rank, count = self.view.jump(direction, wanted)
        self._status.say(f"{noun} {out_of(rank, count)}" if count else f"no {noun}")

    def action_difference(self, direction: int) -> None:
        self._jump(direction, "difference", lambda row: row.differs)

    def action_tool_difference(self, direction: int) -> None:
        self._jump(
            direction, "differing call or result", lambda row: row.is_step and row.relation == Relation.ACTION
        )

    def action_star(self) -> None:
        self._jump(1, "starred step", lambda row: any(is_starred(one, self.view.stars) for one in row[:2]))

    def _replace(self, side: int, at: TrialAt) -> None:
        self._open([*self.trials[:side], at, *self.trials[side + 1 :]])

    def action_run(self, side: int, direction: int) -> None:
        side = min(side, len(self.trials) - 1)
        at = self.trials[side]
        choices = [at._replace(run=run) for run in finished_runs(self.source.results, at)][::direction]
        choices = [choice for choice in choices if choice not in self.trials]
        if choices:
            self._replace(
                side, next((one for one in choices if (one.run - at.run) * direction > 0), choices[0])
            )
        else:
            self._status.say("no other run has finished")

    def on_click(self, event: events.Click) -> None:
        if clicked := event.style.meta.get("run"):
            side, run = clicked
            self._replace(side, self.trials[side]._replace(run=run))

    def action_toggle_sides(self) -> None:
        if len(self.trials) > 1:
            self._put_aside = self.trials[1]
            self._open(self.trials[:1])
        elif self._put_aside and self._put_aside != self.trials[0]:
            self._replace(1, self._put_aside)
        else:
            self.action_other()

    def action_other(self) -> None:
        choices = counterparts(self.source.results, self.trials[0])
        if not choices:
            self._status.say("this case has no other trial to compare with")
            return
        places = [(one.arm, one.stage) for one in choices]
        shown = [places.index(place) for at in self.trials[1:] if (place := (at.arm, at.stage)) in places]
        self._replace(1, choices[(shown[0] + 1) % len(choices) if shown else 0])

    def action_search(self) -> None:
        self._status.ask()

    def action_hit(self, direction: int) -> None:
        self._status.step(direction)

    def action_copy(self, side: int) -> None:
        if not self.view.rows:
            return
        left, right, _ = self.view.rows[self.view.cursor]
        if passage := (right or left) if side else (left or right):
            text = passage.text or passage.title
            self.app.copy_to_clipboard(text[:_MOST_COPIED].encode(errors="replace").decode())
            size = f"the first {_MOST_COPIED:,}" if len(text) > _MOST_COPIED else f"{len(text):,}"
            self._status.say(f"copied {size} characters of “{one_line(passage.title, 40)}”")

    def _failing_trial(self) -> TrialAt | None:
        """Return the worst failure on screen, else the case's. A fork stands for the trial that it forks."""
        results, shown = self.source.results, self.trials[::-1]
        runs = {(fork.arm, fork.case, fork.number, Stage.FORK): fork.run for fork in results.forks}
        if forked := next((at for at in shown if at in runs), None):
            return forked._replace(run=runs[forked], stage=Stage.LIVE)
        others = [TrialAt(at.arm, at.case, 1) for at in shown]
        others = [at._replace(run=int(outcomes(results, at.arm, at.case).argmax()) + 1) for at in others]
        for choices in ([at for at in shown if at.stage == Stage.LIVE], others):
            trials = (trial for at in choices if (trial := results.trials.find(*at[:3])))
            if (
                worst := max(trials, key=lambda trial: trial.outcome, default=None)
            ) and worst.outcome >= Outcome.SEV3:
                return TrialAt(worst.arm, worst.case, worst.run)
        return None

    def action_fork(self) -> None:
        design, at = self.source.results.design, self._failing_trial()
        if at is None:
            return
        request = ForkRequest(case=design.cases[at.case].id, arm=design.arms[at.arm].name, run=at.run)
        try:
            target = find_target(self.source, request)
        except FlipwatchError as error:
            show_error(self.app, error)
        else:
            beside = partial(TraceScreen, self.source, at, runner=self._runner)
            self.app.push_screen(ForkScreen(self.source, target, beside, self._runner))

    def action_rejudge(self) -> None:
        if self._runner and self._allowed(self._runner, "rejudge"):
            self._runner.do("rejudge")

    def action_add_runs(self) -> None:
        if self._runner and self._allowed(self._runner, "runs"):
            self._runner.add_runs(self.trials[0].case if self.source.results.design.from_suite else None)

    def _allowed(self, runner: RunnerCommands, action: str) -> bool:
        if not runner.allows(action):
            self._status.say(runner.why_not(action))
        return runner.allows(action)

    def action_summary(self) -> None:
        case = self.query_one("#trace-case")
        case.display = not case.display
