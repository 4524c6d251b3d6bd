"""What the user can ask of the runner, when each is possible, and what is asked of the user first."""

from collections.abc import Callable
from typing import cast

from textual.app import App

from flipwatch.core.errors import FlipwatchError
from flipwatch.core.model.records import Review
from flipwatch.core.model.results import Progress, Source
from flipwatch.core.store.experiment import ExperimentFile
from flipwatch.core.wording import CONTROL_WARNING, printable
from flipwatch.tui.follower import Follower
from flipwatch.tui.screens.dialog import Dialog, DialogChoice, DialogScreen
from flipwatch.tui.snapshot import Snapshot

_DIALOGS = {
    "stop": Dialog("Stop the run?", "Every finished trial is kept. You can resume later.", {"stop": "Stop"}),
    "resume": Dialog(
        "Resume the run?", "Only the missing trials run, with live calls.", {"continue": "Resume"}
    ),
    "runs": Dialog(
        "How many more runs?",
        "Every case runs that many more times in every arm, with live calls.",
        {"runs": "Add runs"},
        number=5,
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
_BUSY = ("control", "rejudge")


class RunnerCommands:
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
            "rejudge": activity not in _BUSY and self._judged,
        }
        return self.experiment is not None and possible[action]

    def why_not(self, action: str) -> str:
        if self.experiment is None:
            return "These results were imported, so there is nothing to run."
        if action == "control" and not self.can_replay:
            return "A repeated command has no recorded replies to replay."
        if action == "rejudge" and not self._judged:
            return "This suite has no judge check, so there is nothing to rejudge."
        if self._progress.activity in _BUSY:
            return f"Wait until the {self._progress.activity} has ended."
        return "Nothing is running."

    def do(self, action: str) -> None:
        if (dialog := _DIALOGS.get(action)) is None:
            self._request(action)
            return
        try:
            code = self.experiment.code() if self.experiment and action != "stop" else []
        except FlipwatchError as error:
            self.complain(error)
        else:
            self._app.push_screen(DialogScreen(dialog._replace(code=code)), self._do_as_told)

    def _do_as_told(self, answer: DialogChoice | None) -> None:
        if answer:
            self._request(answer.choice, answer.number)

    def quit(self) -> None:
        if not self.allows("stop") or self._quitting:
            self._app.exit()
        elif not self._asking_to_quit:
            self._asking_to_quit = True
            self._app.push_screen(DialogScreen(_QUITTING), self._quit_as_told)

    def _quit_as_told(self, answer: DialogChoice | None) -> None:
        self._asking_to_quit = False
        if answer and answer.choice == "stop" and self.allows("stop"):
            self._quitting = True
            self._app.notify("Stopping. Press q again to go without waiting.")
            self._request("stop")
        elif answer:
            self._app.exit()

    def review(self, review: Review) -> None:
        self._send(lambda experiment: experiment.review(review))

    def complain(self, error: FlipwatchError) -> None:
        self._app.notify(printable(str(error)), severity="error", timeout=20, markup=False)

    def _request(self, action: str, count: int = 0) -> None:
        def send(experiment: ExperimentFile) -> None:
            from flipwatch.core.runner.requests import Action, request

            request(experiment, cast(Action, action), count)

        self._send(send)

    def _send(self, write: Callable[[ExperimentFile], None]) -> None:
        """On a thread, since the file may be busy or a runner may have to start."""

        def work() -> None:
            try:
                if self.experiment:
                    write(self.experiment)
            except FlipwatchError as error:
                self.complain(error)
            self._follower.wake()

        self._app.run_worker(work, thread=True)
