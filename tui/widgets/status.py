"""The top of the screen: where the run stands, the decision, and anything that needs saying."""

from collections.abc import Iterator
from math import ceil
from time import time

from textual.content import Content
from textual.widgets import Static

from flipwatch.core.model.results import Progress
from flipwatch.core.model.summary import Summary
from flipwatch.core.wording import counted, duration, one_line, total_cost
from flipwatch.core.wording.conclusion import Conclusion, NextStep, Standing, conclude
from flipwatch.tui.snapshot import Snapshot
from flipwatch.tui.widgets.grid.cells import ALARM
from flipwatch.tui.widgets.plots import meter
from flipwatch.tui.widgets.text_pane import paragraph

BADGES: dict[Standing, Content] = {
    "pass": Content.styled(" ✓ PASS ", "bold reverse $pass on $background"),
    "blocked": Content.styled(" ✗ BLOCKED ", "bold reverse $fail on $background"),
    "undecided": Content.styled(" ? UNDECIDED ", "bold reverse $fault on $background"),
    "measured": Content.styled(" MEASURED ", "bold reverse $muted on $background"),
}
_STATES = {
    "live": ("▶ running", "bold $accent"),
    "paused": ("‖ paused", "bold $fault"),
    "control": ("↻ control", "bold $accent"),
    "rejudge": ("↻ rejudging", "bold $accent"),
    "fork": ("↻ forking", "bold $accent"),
    "running": ("▶ still being written", "bold $accent"),
    "stopped": ("■ stopped", "bold $fault"),
    "complete": ("■ complete", "bold"),
}
_SEPARATOR = Content.styled(" · ", "$pending")
_METER = 14
_ROOMY = 30  # lines of screen, from which notes get a second line


class StatusBar(Static):
    """The run's state and its conclusion. A click opens the decision, with every reason and note in full."""

    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__(Content("Opening…"))
        self._snapshot: Snapshot | None = None
        self._summary: Summary | None = None
        self._conclusion: Conclusion | None = None
        self._problem = ""
        self._lines = [Content()]

    def on_mount(self) -> None:
        self._countdown = self.set_interval(1, self._redraw, pause=True)

    def show(self, snapshot: Snapshot | None, summary: Summary | None, problem: str) -> None:
        if summary is not self._summary:
            self._conclusion = conclude(summary) if summary else None
        self._snapshot, self._summary, self._problem = snapshot, summary, problem
        self._redraw()

    def on_resize(self) -> None:
        self._redraw()

    async def on_click(self) -> None:
        await self.run_action("screen.decision")

    def _redraw(self) -> None:
        if not (width := self.size.width):
            return
        lines = [*self._status(self._snapshot, width)] if self._snapshot else [Content("Opening…")]
        lines += [*self._warnings(width), *self._why_and_next(width), *self._notes(width)]
        if len(lines) != len(self._lines) or not all(map(Content.is_same, lines, self._lines)):
            self.update(Content("\n").join(lines), layout=False)
            self.styles.height = len(lines)  # an automatic height can go stale while the screen opens
            self._lines = lines
        waiting = self._snapshot is not None and self._snapshot.progress.backoff_until > time()
        (self._countdown.resume if waiting else self._countdown.pause)()

    def _status(self, snapshot: Snapshot, width: int) -> Iterator[Content]:
        """One line on a wide screen, else two, so that the panes do not jump as figures come and go."""
        design, progress, summary = snapshot.design, snapshot.progress, self._summary
        who = [Content.styled(one_line(design.name, max(10, width // 4)), "bold $primary")]
        if design.simulated:
            who.append(Content.styled("simulated", "italic $unclear"))
        who.append(Content.styled(*_STATES[progress.activity or progress.status]))
        facts = [*_progress(progress, summary), *_costs(summary)]
        badges = self._badges()
        room = max(1, width - badges.cell_length - 1)
        if not progress.activity and _SEPARATOR.join(who + facts).cell_length > room:
            del facts[2:]  # once the run has ended, what it saved is not worth a second line
        one = _SEPARATOR.join(who + facts)
        if one.cell_length <= room and (width >= 120 or progress.activity is None):
            yield one.truncate(room, pad=True) + " " + badges
        else:
            yield _SEPARATOR.join(who).truncate(room, ellipsis=True, pad=True) + " " + badges
            yield _SEPARATOR.join(facts).truncate(width, ellipsis=True)

    def _badges(self) -> Content:
        if self._summary is None or self._conclusion is None:
            return Content()
        sev1 = sum(arm.sev1 for arm in self._summary.arms)
        alarm = Content.styled(f" ! {sev1:,} sev-1 ", ALARM) + " " if sev1 else Content()
        return alarm + BADGES[self._conclusion.standing]

    def _warnings(self, width: int) -> list[Content]:
        """A source that cannot be read, a backoff, and why the run stopped."""
        progress = self._snapshot.progress if self._snapshot else Progress()
        lines = (
            [*paragraph(self._problem, width, "bold $fail", ("✗ ", "bold $fail"))] if self._problem else []
        )
        if (wait := progress.backoff_until - time()) > 0:
            words = f"The provider is throttling. Backing off for {ceil(wait)} s."
            lines += paragraph(words, width, "$fault", ("‖ ", "$fault"))
        if progress.reason:
            style = "" if progress.ended_early else "bold $fault"
            lines += list(paragraph(progress.reason, width, style, ("■ ", style)))[:4]
        return [part.content for part in lines]

    def _why_and_next(self, width: int) -> list[Content]:
        """Until the run ends there is nothing to do, and only a block has a reason worth a line."""
        found, snapshot = self._conclusion, self._snapshot
        if found is None or snapshot is None or self._summary is None:
            return []
        status = self._summary.status
        explained = status == "complete" or found.standing == "blocked"
        why = " ".join([found.reason, *found.caveats] if explained else found.caveats)
        lines = _cut([part.content for part in paragraph(why, width)] if why else [], 2, "d: in full", width)
        if status == "running":
            return lines
        step = Content.styled(one_line(next_step(found.step, snapshot)), "$primary")
        if lines and lines[-1].cell_length + 1 + step.cell_length <= width:
            return [*lines[:-1], lines[-1] + " " + step]
        return [*lines, step.truncate(width, ellipsis=True)]

    def _notes(self, width: int) -> list[Content]:
        notes = (
            [note for note in self._summary.notes if note != self._summary.reason] if self._summary else []
        )
        lines = [
            part.content for note in notes for part in paragraph(note, width, lead=("» ", "bold $fault"))
        ]
        most = 2 if self.app.size.height >= _ROOMY else 1
        return _cut(lines, most, f"d: {counted(len(notes), 'note')} in full", width)


def _cut(lines: list[Content], most: int, hint: str, width: int) -> list[Content]:
    if len(lines) <= most:
        return lines
    last = (lines[most - 1] + " …").truncate(width - len(hint) - 1, ellipsis=True)
    return [*lines[: most - 1], last + Content.styled(f" {hint}", "$primary")]


def next_step(step: NextStep, snapshot: Snapshot, in_decision: bool = False) -> str:
    """The step with the key that takes it, from the overview or from the decision view."""
    keys = {"review": "v", "reasons": "d"}
    commands: dict[str, str] = {}
    if not snapshot.design.imported:
        keys |= {"runs": "+", "resume": "p"}
        commands |= {"errors": "resume --errors", "cap": "resume --spending-cap DOLLARS"}
    if step.action == "reasons" and in_decision:
        how = "press enter on a case"
    elif step.action == "open" and not in_decision:
        how = "f filters the grid, enter opens a case"
    elif key := keys.get(step.action):
        how = f"press esc, then {key}" if in_decision else f"press {key}"
    else:
        how = f"flipwatch {commands[step.action]}" if step.action in commands else ""
    return f"Next: {step.text} ({how})." if how else f"Next: {step.text}."


def _progress(progress: Progress, summary: Summary | None) -> Iterator[Content]:
    if progress.activity in ("control", "rejudge", "fork"):
        yield _counter(progress.side_done, progress.side_total)
    elif summary and summary.planned and progress.status != "complete":
        yield _counter(summary.trials, summary.planned)
    elif summary:
        yield Content(counted(summary.trials, "trial"))
    if summary and progress.status == "running" and progress.activity in ("live", None):
        if rate := summary.per_second:
            yield Content(
                f"{rate:,.0f}/s" if rate >= 10 else f"{rate:.1f}/s" if rate >= 1 else f"{60 * rate:.2g}/min"
            )
        if summary.seconds_left is not None:
            yield Content(f"{duration(summary.seconds_left)} left")


def _counter(done: int, total: int) -> Content:
    return meter(done / max(total, 1), _METER, "$primary") + f" {done:,}/{total:,}"


def _costs(summary: Summary | None) -> Iterator[Content]:
    if summary is None:
        return
    if cost := total_cost(summary):
        yield Content(cost)
    if summary.calls_saved:
        yield Content.styled(f"{counted(summary.calls_saved, 'trial')} saved", "$pass")
    if summary.spend and summary.spend.shared_calls:
        yield Content.styled(f"{counted(summary.spend.shared_calls, 'call')} shared", "$pass")
