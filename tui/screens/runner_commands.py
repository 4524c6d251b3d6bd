"""What the user can ask of the runner, when each is possible, and the dialog that comes first."""

from collections.abc import Callable
from typing import cast

from textual.app import App

from flipwatch.core.errors import FlipwatchError
from flipwatch.core.model.forks import ForkRequest
from flipwatch.core.model.records import Review
from flipwatch.core.model.request import Action
from flipwatch.core.model.results import Progress, Source
from flipwatch.core.store.experiment import ExperimentFile
from flipwatch.core.wording import CONTROL_WARNING, one_line
from flipwatch.core.wording.conclusion import NextStep
from flipwatch.tui.follower import Follower
from flipwatch.tui.screens.base import show_error
from flipwatch.tui.screens.dialog import Dialog, DialogChoice, DialogScreen
from flipwatch.tui.snapshot import Snapshot

_DIALOGS = {
    "stop": Dialog("Stop the run?", "Every finished trial is kept. You can resume later.", {"stop": "Stop"}),
    "resume": Dialog(
        "Resume the run?", "Only the missing trials run, with live calls.", {"continue": "Resume"}
    ),
    "control": Dialog("Run the infrastructure control?", CONTROL_WARNING, {"control": "Run the control"}),
    "rejudge": Dialog(
        "Judge each trace how many more times?",
        "The judge is called live on the frozen traces. The agent is not, and no verdict changes.",
        {"rejudge": "Rejudge"},
        number=5,
    ),
}
_QUITTING = Dialog(
    "The run is still going",
    "Leave it running, and `flipwatch watch` attaches again.\n"
    "Stop it, and `flipwatch resume` runs only what is missing.",
    {"leave": "Leave it running", "stop": "Stop it"},
)
_BUSY = {"control": "the control", "rejudge": "the rejudging", "fork": "the fork search"}
_USUAL_RUNS = 5


class RunnerCommands:
    """Sends the user's commands and reviews to the experiment, asking first where they run code."""

    def __init__(self, app: App[None], source: Source, follower: Follower) -> None:
        self.source = source
        self.experiment = source if isinstance(source, ExperimentFile) else None
        self._app = app
        self._follower = follower
        self._progress = Progress()
        self._judged = False
        self.can_replay = self.experiment is not None and not source.results.design.from_command
        self._quitting = False  # as soon as the runner has stopped
        self._asking_to_quit = False

    def follow(self, snapshot: Snapshot) -> None:
        self._progress, self._judged = snapshot.progress, snapshot.design.judged
        if self._quitting and snapshot.progress.activity is None:
            self._app.exit()

    def allows(self, action: str) -> bool:
        activity, status = self._progress.activity, self._progress.status
        possible = {
            "pause": activity == "live",
            "continue": activity == "paused",
            "resume": activity is None and status == "stopped",
            "stop": activity is not None,
            "runs": activity not in _BUSY,
            "control": activity not in _BUSY and self.can_replay,
            "fork": activity not in _BUSY and self.can_replay,
            "rejudge": activity not in _BUSY and self._judged,
        }
        return self.experiment is not None and possible[action]

    def why_not(self, action: str) -> str:
        if self.experiment is None:
            return "These results were imported, so there is nothing to run."
        if action in ("control", "fork") and not self.can_replay:
            return "A repeated command has no recorded replies to replay."
        if action == "rejudge" and not self._judged:
            return "This suite has no judge check, so there is nothing to rejudge."
        if self._progress.activity in _BUSY:
            return f"Wait until {_BUSY[self._progress.activity]} has ended."
        return "Nothing is running."

    def do(self, action: str) -> None:
        if action == "runs":
            self.add_runs()
        elif action in ("pause", "continue"):
            self._request(cast(Action, action))
        else:
            self._confirm(_DIALOGS[action])

    def add_runs(self, case: int | None = None, step: NextStep | None = None) -> None:
        """Of one case, or of all. Where the next step is to add runs, its number is offered."""
        cases = self.source.results.design.cases
        who = "Every case runs" if case is None else f"Only {one_line(cases[case].id, 60)} runs"
        words = f"{who} that many more times, with live calls."
        more = step.runs - self._progress.runs if step else 0
        if step and more > 0:
            words += f"\n{one_line(step.text)}."
        number = more if more > 0 else _USUAL_RUNS
        self._confirm(Dialog("How many more runs?", words, {"runs": "Add runs"}, number), case=case)

    def fork(self, request: ForkRequest, words: str) -> None:
        self._confirm(Dialog("Search for the deciding call?", words, {"fork": "Search"}), fork=request)

    def _confirm(self, dialog: Dialog, case: int | None = None, fork: ForkRequest | None = None) -> None:
        """Show what the command would run or contact, and send it if the user agrees."""

        def on_choice(answer: DialogChoice | None) -> None:
            if answer:
                self._request(cast(Action, answer.choice), answer.number, case, fork)

        try:
            live = "control" not in dialog.choices
            code = self.experiment.code(live=live) if self.experiment and "stop" not in dialog.choices else []
        except FlipwatchError as error:
            show_error(self._app, error)
        else:
            self._app.push_screen(DialogScreen(dialog._replace(code=code)), on_choice)

    def quit(self) -> None:
        if not self.allows("stop") or self._quitting:
            self._app.exit()
        elif not self._asking_to_quit:
            self._asking_to_quit = True
            self._app.push_screen(DialogScreen(_QUITTING), self._on_quit_choice)

    def _on_quit_choice(self, answer: DialogChoice | None) -> None:
        self._asking_to_quit = False
        if answer and answer.choice == "stop" and self.allows("stop"):
            self._quitting = True
            self._app.notify("Stopping. Press q again to go without waiting.")
            self._request("stop")
        elif answer:
            self._app.exit()

    def review(self, review: Review) -> None:
        self._send(lambda experiment: experiment.review(review))

    def _request(
        self, action: Action, count: int = 0, case: int | None = None, fork: ForkRequest | None = None
    ) -> None:
        def send(experiment: ExperimentFile) -> None:
            from flipwatch.core.runner.requests import request

            request(experiment, action, count, case=case, fork=fork)

        self._send(send)

    def _send(self, write: Callable[[ExperimentFile], None]) -> None:
        """On a thread, since the file may be busy or a runner may have to start."""

        def work() -> None:
            try:
                if self.experiment:
                    write(self.experiment)
            except FlipwatchError as error:
                show_error(self._app, error)
            self._follower.wake()

        self._app.run_worker(work, thread=True)
