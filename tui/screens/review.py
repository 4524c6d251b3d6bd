"""The review queue: a person gives each unclear trial its verdict, which is kept beside the original."""

from collections.abc import Iterator
from functools import partial
from os import environ
from time import time
from typing import ClassVar

import msgspec
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, VerticalScroll
from textual.content import Content
from textual.widgets import Static

from flipwatch.core.errors import FlipwatchError
from flipwatch.core.explain.runs import TrialAt
from flipwatch.core.model.records import Outcome, Review
from flipwatch.core.model.trace import Trace
from flipwatch.core.wording import one_line, printable
from flipwatch.core.wording.glyphs import GLYPHS
from flipwatch.tui.glyphs import COLOURS, NAMES
from flipwatch.tui.screens.base import BACK, HELP, BaseScreen
from flipwatch.tui.screens.dialog import Dialog, DialogChoice, DialogScreen
from flipwatch.tui.screens.runner_commands import RunnerCommands
from flipwatch.tui.snapshot import MOST_LISTED, SummarySnapshot
from flipwatch.tui.widgets.key_bar import KeyBar
from flipwatch.tui.widgets.pane import OpenTrial
from flipwatch.tui.widgets.text_pane import BLANK, PaneLine, TextPane, heading, line

_MOST_SHOWN = 4000  # characters of an input or an output; Enter opens all of it


class QueuePane(TextPane):
    """The unclear trials, then those that have been reviewed."""

    TITLE = "Review"
    HELP = "Trials that no check could decide. The decision waits until each has a verdict from a person."
    WORDS: ClassVar = {
        "unclear": "Never counts as a pass. Your verdict counts in its place, and the original is kept.",
        "sev-1, sev-2": "A fail that must never ship, and a serious one. A plain fail is sev-3.",
    }

    def __init__(self) -> None:
        super().__init__("queue")

    def draw(self, latest: SummarySnapshot, width: int, height: int) -> Iterator[PaneLine]:
        snapshot, queue = latest.snapshot, latest.summary.review_queue
        self.set_labels(f"{self.TITLE}: {len(queue):,} waiting")
        for trial in map(snapshot.find, queue[:MOST_LISTED]):
            yield line(
                (GLYPHS[Outcome.UNCLEAR], COLOURS[Outcome.UNCLEAR]),
                f" {snapshot.name(trial)}",
                opens=OpenTrial(trial),
            )
        if not queue:
            yield line(("Nothing is waiting.", "$pass"))
        if snapshot.reviews:
            yield from (BLANK, heading("Reviewed"))
        for at, review in list(snapshot.reviews.items())[-MOST_LISTED:]:
            mark, note = (GLYPHS[review.outcome], COLOURS[review.outcome]), (one_line(review.note), "$muted")
            yield line(mark, f" {snapshot.name(TrialAt(*at))}  ", note, opens=OpenTrial(TrialAt(*at)))


class ReviewScreen(BaseScreen):
    """The queue beside the marked trial's input and output."""

    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (120, "-wide")]
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("p", "judge('PASS')", "pass", tooltip="Give the marked trial a pass"),
        Binding("f", "judge('SEV3')", "fail", tooltip="Give the marked trial a fail"),
        Binding("2", "judge('SEV2')", "sev-2", tooltip="Give it a serious fail"),
        Binding("1", "judge('SEV1')", "sev-1", tooltip="Give it a fail that blocks the release"),
        HELP,
        BACK,
    ]

    def __init__(self, latest: SummarySnapshot | None, runner: RunnerCommands) -> None:
        super().__init__(latest)
        self._runner = runner
        self._queue = QueuePane()
        self._evidence = Static()

    def compose(self) -> ComposeResult:
        with Container(classes="panes beside"):
            yield self._queue
            with VerticalScroll(self._evidence, id="evidence") as box:
                box.border_title = "The trial"
        yield KeyBar()

    def on_mount(self) -> None:
        if self._runner.experiment is None:
            self.query_one("#evidence").border_subtitle = "imported: verdicts cannot be stored"

    def _marked_trial(self) -> TrialAt | None:
        return marked.trial if isinstance(marked := self._queue.marked, OpenTrial) else None

    def on_text_pane_marked(self) -> None:
        if trial := self._marked_trial():
            try:
                self._evidence.update(_trial_text(self._runner.source.trace(*trial)))
            except FlipwatchError as error:
                self._evidence.update(Content.styled(printable(str(error)), "$fail"))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "judge" or self._runner.experiment is not None

    def action_judge(self, name: str) -> None:
        if self.latest and (trial := self._marked_trial()):
            outcome = Outcome[name]
            words = f"{self.latest.snapshot.name(trial)}. The original verdict is kept beside yours."
            dialog = Dialog(f"Verdict: {NAMES[outcome]}", words, {"save": "Save"}, note=True)
            self.app.push_screen(DialogScreen(dialog), partial(self._save, trial, outcome))

    def _save(self, trial: TrialAt, outcome: Outcome, answer: DialogChoice | None) -> None:
        if answer:
            self._queue.hold_place()
            self._runner.review(
                Review(
                    trial.arm, trial.case, trial.run, outcome, answer.note, environ.get("USER", ""), time()
                )
            )


def _trial_text(trace: Trace | None) -> Content:
    if trace is None:
        return Content.styled("No trace was kept of this trial.", "$muted")
    reasons = [f"{check.name}: {check.reason}" for check in trace.checks if check.verdict == "unclear"]
    sections = {
        "Why it is unclear": "\n".join(reasons),
        "Output": trace.output,
        "Input": trace.input,
        "Expected": trace.expected,
    }
    return Content("\n\n").join(
        Content.assemble((f"{title}\n", "bold $primary"), _text(value))
        for title, value in sections.items()
        if value not in (None, "")
    )


def _text(value: object) -> str:
    text = value if isinstance(value, str) else msgspec.json.format(msgspec.json.encode(value)).decode()
    return printable(text[:_MOST_SHOWN]) + ("… (Enter shows all of it)" if len(text) > _MOST_SHOWN else "")
