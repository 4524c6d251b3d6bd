"""The trend and the case × experiment grid as rows of characters, for the text report and the screen."""

import re
from math import ceil, floor

from flipwatch.core.history.model import CaseHistory, History
from flipwatch.core.model.records import Outcome
from flipwatch.core.reports.history.outline import labels, tone_of
from flipwatch.core.reports.layout import cell_width, padded, shortened_to
from flipwatch.core.reports.outline.blocks import Tone, flat
from flipwatch.core.wording import Scale
from flipwatch.core.wording.glyphs import GLYPHS, SHADES

Piece = tuple[str, Tone]
Row = list[Piece]

EDITED, NEW_MODEL, WORSE, BETTER = "≠", "m", "↓", "↑"
_BARS = " ▁▂▃▄▅▆▇█"
_NAME_WIDTHS = (7, 28)
_WIDEST_COLUMN = 7
_LEAST_RATE_SPAN = 0.2  # of the trend's axis, so that noise does not fill it


class Chart:
    """Draws the experiments that fit in a width.

    A row is its label, then for each of `columns` a mark for what changed there, a glyph and a gap.
    """

    def __init__(self, history: History, width: int) -> None:
        self._history, self._labels = history, labels(history)
        self.scale, self._rates = Scale.of(history.metric), history.metric == "pass"
        self._changes = {(change.case, change.first): change for change in history.changes}
        self._edited = [set(each.edited_cases) for each in history.experiments]
        self.axis = self._axis()
        scores = (
            [] if self._rates else [mean for case in history.cases for mean in case.means if mean is not None]
        )
        self._range = min(scores, default=0.0), max(scores, default=1.0)
        self._longest_name = max((cell_width(case.id) for case in history.cases), default=0)
        self.columns = range(0)
        self.fit(width)

    def fit(self, width: int) -> None:
        narrowest, widest = _NAME_WIDTHS
        self.name_width = 1 + max(narrowest, min(self._longest_name, widest, width // 4))
        room, count = max(2, width - self.name_width), len(self._history.experiments)
        self.column_width = max(2, min(_WIDEST_COLUMN, room // count))
        shown = min(count, room // self.column_width)
        start = min(self.columns.start, count - shown)
        self.columns = range(start, start + shown)

    def show(self, position: int) -> None:
        """Move the columns as little as brings this experiment into view."""
        start = max(min(self.columns.start, position), position - len(self.columns) + 1)
        self.columns = range(start, start + len(self.columns))

    @property
    def legend(self) -> str:
        passes = f"{GLYPHS[Outcome.PASS]} all pass  {SHADES[1::2]} some  {GLYPHS[Outcome.SEV3]} none"
        scores = f"{SHADES[::3]} {' to '.join(map(self.scale.value, self._range))}"
        marks = f"{WORSE} worse  {BETTER} better  {EDITED} edited  {NEW_MODEL} new model"
        return f"{passes if self._rates else scores}  {marks}"

    def heading(self, trend_lines: int) -> list[Row]:
        """The trend, a row of marks, and a row of dates."""
        ends = {trend_lines - 1: self.axis[1], 0: self.axis[0]}
        trend = [
            self._row(
                self.scale.value(ends[line]) if line in ends else "",
                [self._bar(at, line, trend_lines) for at in self.columns],
            )
            for line in reversed(range(trend_lines))
        ]
        marks = self._row("suite", [(("", ""), self.suite_mark(at)) for at in self.columns])
        return [*trend, marks, self._dates()]

    def case_row(self, case: CaseHistory) -> Row:
        return self._row(
            case.id, [(self.case_mark(case, at), self.glyph(case.means[at])) for at in self.columns], ""
        )

    def suite_mark(self, at: int) -> Piece:
        models = [each.models for each in self._history.experiments[max(0, at - 1) : at + 1]]
        if change := self._changes.get((None, at)):
            return BETTER if change.kind == "better" else WORSE, tone_of(change)
        if all(models) and models[0] != models[-1]:
            return NEW_MODEL, "undecided"
        return (EDITED, "undecided") if self._edited[at] else ("", "")

    def case_mark(self, case: CaseHistory, at: int) -> Piece:
        if change := self._changes.get((case.id, at)):
            return BETTER if change.kind == "better" else WORSE, tone_of(change)
        return (EDITED, "undecided") if case.id in self._edited[at] else ("", "")

    def glyph(self, mean: float | None) -> Piece:
        if mean is None:
            return GLYPHS[Outcome.PENDING], "quiet"
        if self._rates and mean in (0, 1):
            return (GLYPHS[Outcome.PASS], "pass") if mean else (GLYPHS[Outcome.SEV3], "blocked")
        low, high = self._range
        level = int(len(SHADES) * (mean - low) / (high - low)) if high > low else 0
        return SHADES[min(level, len(SHADES) - 1)], "undecided" if self._rates else "plot"

    def height(self, mean: float) -> float:
        """From 0 at the foot of the trend's axis to 1 at its top."""
        low, high = self.axis
        return min(1.0, max(0.0, (mean - low) / (high - low)))

    def trend_tone(self, at: int) -> Tone:
        """A partial experiment's mean is of other cases, so it is dimmed."""
        if self._history.experiments[at].partial:
            return "quiet"
        change = self._changes.get((None, at))
        return tone_of(change) if change else "plot"

    def _axis(self) -> tuple[float, float]:
        known = [each for each in self._history.experiments if each.mean is not None]
        means = [each.mean or 0 for each in [each for each in known if not each.partial] or known] or [1.0]
        low, high = min(means), max(means)
        if not self._rates:
            return low - ((high - low) / 4 or abs(low) or 1), high
        top = ceil(10 * high - 1e-9) / 10
        foot = max(0.0, min(floor(10 * low - 0.2) / 10, top - _LEAST_RATE_SPAN))
        return foot, max(top, _LEAST_RATE_SPAN)

    def _bar(self, at: int, line: int, lines: int) -> tuple[Piece, Piece]:
        mean = self._history.experiments[at].mean
        eighths = 0 if mean is None else max(1, round(8 * lines * self.height(mean)))
        return ("", ""), (_BARS[min(8, max(0, eighths - 8 * line))], self.trend_tone(at))

    def _row(self, label: str, cells: list[tuple[Piece, Piece]], tone: Tone = "quiet") -> Row:
        row: Row = [(padded(shortened_to(flat(label), self.name_width - 1), self.name_width), tone)]
        for (mark, mark_tone), (glyph, glyph_tone) in cells:
            row += [(mark or " ", mark_tone), (glyph or " ", glyph_tone), (" " * (self.column_width - 2), "")]
        return row

    def _dates(self) -> Row:
        """As many labels as fit, each starting under its experiment."""
        line, end = "", len(self.columns) * self.column_width
        for place, at in enumerate(self.columns):
            start, label = place * self.column_width + 1, flat(self._labels[at])
            label = re.sub(r"^\d{4}-(?=\d\d-\d\d)", "", label)
            if not line or cell_width(line) + 2 <= start <= end - cell_width(label) + 2:
                line = padded(line, start) + label
        return [(" " * self.name_width + line, "quiet")]
