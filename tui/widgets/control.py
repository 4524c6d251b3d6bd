"""The control pane: how often the harness fails with no model involved, beside the live errors."""

from collections.abc import Iterator
from typing import ClassVar

from flipwatch.core import wording
from flipwatch.core.model.records import Outcome
from flipwatch.core.model.summary import ArmSummary, Percentiles
from flipwatch.core.wording import duration
from flipwatch.core.wording.glyphs import GLYPHS
from flipwatch.tui.snapshot import SummarySnapshot
from flipwatch.tui.widgets.names import short
from flipwatch.tui.widgets.pane import OpenTrial
from flipwatch.tui.widgets.text_pane import PaneLine, Text, TextPane, line, paragraph, table

_CAVEAT = "the harness can fail this often; it explains no one live failure"
_WHOLE_CAVEAT = f"{_CAVEAT}, and cannot see the provider's load"
_NOT_RUN = "Not run. No live errors."
_PURPOSE = "The control replays recorded replies, to see how often the harness alone fails."


class ControlPane(TextPane):
    """Each arm's failed and inexact replays, beside its live errors."""

    TITLE = "Infrastructure control"
    HELP = f"The same harness, run again on recorded model replies. {wording.CONTROL_CAVEAT}"
    WORDS: ClassVar = {
        "harness": "Everything but the model: your agent's code, its tools, the checks, the network client.",
        "replay": "One trial run on its recorded replies. It never enters the pass rate.",
        "no fixture": "The agent asked something that it had not asked live, so no reply was on record.",
        "changed verdict": "The same replies led to another verdict.",
        "inexact": "A request differed from its recording. Open the replay to see how.",
        "live errors": "Trials of the real run that ended with no verdict.",
        "wait, overhead": "Time queued, and time outside the model: typical (p50) / slow (p95).",
    }

    def __init__(self, can_replay: bool) -> None:
        super().__init__("control")
        self._can_replay = can_replay

    def draw(self, latest: SummarySnapshot, width: int, height: int) -> Iterator[PaneLine]:
        arms = latest.summary.arms
        replayed = any(arm.control for arm in arms)
        caveat = next((words for words in (_WHOLE_CAVEAT, _CAVEAT) if len(words) + 3 < width), "")
        hint = "press c to run it" if self._can_replay else "nothing to replay"
        self.set_labels(self.TITLE, caveat if replayed else hint)
        if not replayed and not any(arm.errors for arm in arms):
            explained = self._can_replay and len(_NOT_RUN + _PURPOSE) < width
            yield from paragraph(f"{_NOT_RUN} {_PURPOSE}" if explained else _NOT_RUN, width, "$muted")
            return
        yield from _counts(arms, width)
        for trial, reason in latest.control_failures:
            mark, name = (
                ("≈" if reason == "inexact" else GLYPHS[Outcome.ERROR], "$fault"),
                latest.snapshot.name(trial),
            )
            yield line(mark, f" replay of {name}  ", (reason, "$muted"), opens=OpenTrial(trial))
        if replayed:
            yield from paragraph(_timings(arms), width, "$muted")
        if replayed and not caveat:
            yield from paragraph(wording.CONTROL_CAVEAT, width, "$muted")


def _counts(arms: list[ArmSummary], width: int) -> Iterator[PaneLine]:
    """One line for each arm. The kinds of live error follow where they do not fit beside the counts."""
    beside = table([[""] * 3, *(_row(arm, live_kinds=True) for arm in arms)], width)[1:]
    if beside[0].cell_length <= width:
        yield from map(PaneLine, beside)
        return
    yield from map(PaneLine, table([[""] * 3, *(_row(arm, live_kinds=False) for arm in arms)], width)[1:])
    for arm in arms:
        if arm.errors:
            yield from paragraph(f"{arm.name}, live: {wording.by_kind(arm.error_kinds)}", width, "$muted")


def _row(arm: ArmSummary, live_kinds: bool) -> list[Text]:
    control = arm.control
    kinds = f" ({wording.by_kind(arm.error_kinds)})" if live_kinds and arm.errors else ""
    style = (
        "$muted"
        if not control
        else "bold $fault"
        if control.failures
        else "$fault"
        if control.inexact
        else "$pass"
    )
    return [
        (short(arm.name, 24), "bold"),
        (wording.control_line(control), style),
        (f"live errors {arm.errors:,}/{arm.trials:,}{kinds}", "$fault" if arm.errors else "$muted"),
    ]


def _timings(arms: list[ArmSummary]) -> str:
    times = (
        f"{short(arm.name, 24)}: wait {_times(control.wait)}, overhead {_times(control.overhead)}"
        for arm in arms
        if (control := arm.control)
    )
    return " · ".join(["typical/slow (p50/p95)", *times])


def _times(spread: Percentiles | None) -> str:
    return f"{duration(spread.p50)}/{duration(spread.p95)}" if spread else wording.NO_FIGURE
