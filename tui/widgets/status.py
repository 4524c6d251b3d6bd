"""The top of the screen: where the run stands, the decision, and anything that needs saying."""

from collections.abc import Iterator
from math import ceil
from time import time

from textual.content import Content
from textual.widgets import Static

from flipwatch.core.model.comparison import Decision
from flipwatch.core.model.results import Progress
from flipwatch.core.model.summary import Summary
from flipwatch.core.wording import counted, duration, listed, money, one_line, rule_name
from flipwatch.tui.snapshot import Snapshot
from flipwatch.tui.widgets.grid.cells import ALARM
from flipwatch.tui.widgets.plots import meter
from flipwatch.tui.widgets.text_pane import paragraph

DECISIONS: dict[Decision, tuple[str, str]] = {
    "pass": (" ✓ PASS ", "bold reverse $pass on $background"),
    "blocked": (" ✗ BLOCKED ", "bold reverse $fail on $background"),
    "undecided": (" ? UNDECIDED ", "bold reverse $fault on $background"),
}
_STATES = {
    "live": ("▶ running", "bold $accent"),
    "paused": ("‖ paused", "bold $fault"),
    "control": ("↻ control", "bold $accent"),
    "rejudge": ("↻ rejudging", "bold $accent"),
    "running": ("▶ still being written", "bold $accent"),
    "stopped": ("■ stopped", "bold $fault"),
    "complete": ("■ complete", "bold"),
}
_SEPARATOR = Content.styled(" · ", "$pending")
_METER = 14
_NOTICE_LINES = 2
_SHORTEST_WHY = 24


class StatusBar(Static):
    """A click opens the decision view, which has every reason and note in full."""

    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__(Content("Opening…"))
        self._snapshot: Snapshot | None = None
        self._summary: Summary | None = None
        self._problem = ""
        self._lines = [Content()]

    def on_mount(self) -> None:
        self._countdown = self.set_interval(1, self._redraw, pause=True)

    def show(self, snapshot: Snapshot | None, summary: Summary | None, problem: str) -> None:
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
        lines += self._notices(width)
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
        who += [Content.styled("simulated", "italic $unclear")] * design.simulated
        who.append(Content.styled(*_STATES[progress.activity or progress.status]))
        facts = [*_progress(progress, summary), *_costs(summary)]
        badges = _badges(summary)
        room = max(1, width - badges.cell_length - 1)
        one = _SEPARATOR.join(who + facts)
        if one.cell_length <= room and (width >= 120 or progress.activity is None):
            spare = room - one.cell_length
            why = _why(summary).truncate(spare - 3, ellipsis=True) if spare > _SHORTEST_WHY else Content()
            yield one + why.right(spare) + " " + badges
        else:
            yield _SEPARATOR.join(who).truncate(room, ellipsis=True, pad=True) + " " + badges
            yield _SEPARATOR.join(facts).truncate(width, ellipsis=True)

    def _notices(self, width: int) -> list[Content]:
        """A problem and a reason for stopping are shown whole; notes are cut short."""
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
        notes = [note for note in self._summary.notes if note != progress.reason] if self._summary else []
        noted = [
            part.content for note in notes for part in paragraph(note, width, lead=("» ", "bold $fault"))
        ]
        if len(noted) > _NOTICE_LINES:
            more = Content.styled(f" d: {counted(len(notes), 'note')} in full", "$primary")
            cut = (noted[_NOTICE_LINES - 1] + " …").truncate(width - more.cell_length, ellipsis=True)
            noted[_NOTICE_LINES - 1 :] = [cut + more]
        return [part.content for part in lines] + noted


def _progress(progress: Progress, summary: Summary | None) -> Iterator[Content]:
    if progress.activity in ("control", "rejudge"):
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
    if summary.cost is not None:
        yield Content(money(summary.cost))
    elif any(arm.cost and arm.cost.unpriced for arm in summary.arms):
        yield Content.styled("cost unknown", "$muted")
    if summary.calls_saved:
        yield Content.styled(f"{counted(summary.calls_saved, 'call')} saved", "$pass")
    yield Content.styled(rule_name(summary), "$muted")


def _why(summary: Summary | None) -> Content:
    """The first reason for the decision."""
    if summary is None or summary.status == "running":
        return Content()
    if summary.decision == "pass":
        return Content.styled(one_line(_why_passed(summary)), "$muted")
    arms = summary.arms[1:] or summary.arms
    named = len(summary.arms) > 1
    reasons = (
        f"{arm.name}: " * named + reason.message
        for arm in arms
        for reason in arm.gate.reasons
        if reason.decision == summary.decision and reason.rule != "sev1"  # that has its own badge
    )
    return Content.styled(one_line(next(reasons, "")), "$muted")


def _why_passed(summary: Summary) -> str:
    if better := [one.candidate for one in summary.comparisons if one.finding == "better"]:
        return f"better: {listed(better)}"
    if summary.comparisons:
        return "no candidate is shown to be worse"
    return "nothing blocks it" + "; the rule sets no floor for the suite" * (summary.rule.floor is None)


def _badges(summary: Summary | None) -> Content:
    if summary is None:
        return Content()
    badges = []
    if sev1 := sum(arm.sev1 for arm in summary.arms):
        badges.append((f" ! {sev1:,} sev-1 ", ALARM))
    return Content(" ").join(Content.styled(*badge) for badge in [*badges, DECISIONS[summary.decision]])
