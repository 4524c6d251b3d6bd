"""How figures are printed. None and NaN are unknown, and never print as 0."""

from collections.abc import Callable
from math import floor, isfinite, log10
from typing import NamedTuple, TypeGuard

from flipwatch.core.model.records import Interval
from flipwatch.core.model.rule import Metric

NO_FIGURE = "–"
METRIC_NOUNS: dict[Metric, str] = {
    "pass": "pass rate",
    "score": "score",
    "steps": "step count",
    "latency": "latency",
    "cost": "cost",
    "tokens": "token count",
}
_MOST_RATE_DIGITS = 4
_ROUNDING_ERROR = 1e-12


def _known(value: float | None) -> TypeGuard[float]:
    return value is not None and isfinite(value)


def _fixed(value: float, digits: int, signed: bool = False) -> str:
    text = f"{abs(value):,.{digits}f}"
    if not text.strip("0."):
        return text
    return "−" + text if value < 0 else "+" + text if signed else text


def _hundredths(rate: float, digits: int, signed: bool = False) -> str:
    """Only none prints as 0 and only all as 100: 999 passes in 1,000 are 99.9."""
    while digits < _MOST_RATE_DIGITS and 0 < abs(rate) < 1 and abs(round(100 * rate, digits)) in (0, 100):
        digits += 1
    return _fixed(round(100 * rate, 9), digits, signed)


def _span_digits(ends: Interval) -> int:
    """Enough decimals of a percentage to tell an interval's ends apart."""
    width = ends[1] - ends[0]
    return sum(0 < width < 0.02 / 10**digits for digits in range(_MOST_RATE_DIGITS - 1))


def percent(rate: float | None, digits: int = 0) -> str:
    """As in "74%"."""
    return f"{_hundredths(rate, digits)}%" if _known(rate) else NO_FIGURE


def chance(rate: float | None) -> str:
    """As in "28.3%" or "<0.1%"."""
    return "<0.1%" if rate and rate < 0.001 else percent(rate, 1)


def tenths(value: float | None) -> str:
    """As in "66.2" or "18,022"."""
    return _fixed(value, int(abs(value) < 1000)) if _known(value) else NO_FIGURE


def span(ends: Interval | None) -> str:
    """An interval of rates: "61–83"."""
    return "–".join(_fixed(100 * end, _span_digits(ends)) for end in ends) if ends else NO_FIGURE


def points(difference: float | None, digits: int = 0, signed: bool = True) -> str:
    """A difference of rates in percentage points: "+5"."""
    if not _known(difference):
        return NO_FIGURE
    while digits < 2 and difference and not round(100 * difference, digits):  # keep the sign of a small one
        digits += 1
    text = _fixed(100 * difference, digits, signed)
    return text if text.strip("0.") else "0"


def points_span(ends: Interval | None) -> str:
    """An interval of a difference of rates: "−2, +12"."""
    return ", ".join(points(end, _span_digits(ends)) for end in ends) if ends else NO_FIGURE


def score(value: float | None, signed: bool = False) -> str:
    """Four decimals, fewer for large values and more for tiny ones: "0.7412", "152.3", "0.000031"."""
    if not _known(value):
        return NO_FIGURE
    if not value:
        return "0"
    size = floor(log10(abs(value)))
    if not -9 <= size <= 12:
        return f"{value:{'+' if signed else ''}.3g}".replace("-", "−")
    return _fixed(value, 1 - size if size < -4 else max(0, min(4, 3 - size)), signed)


def money(dollars: float | None) -> str:
    """As in "$0.84", "$0.0031", or "unknown"."""
    if not _known(dollars):
        return "unknown"
    digits = 1 - floor(log10(dollars)) if 0 < dollars < 0.1 else 2
    return f"${dollars:,.{digits}f}"


def duration(seconds: float | None) -> str:
    """As in "31 ms", "4.2 s", "3 min 20 s", "2 h 05 min"."""
    if not _known(seconds):
        return NO_FIGURE
    if seconds < 0.9995:
        return f"{seconds * 1000:.{int(0 < seconds < 0.00995)}f} ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest:02} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60:02} min"


def p_value(p: float | None) -> str:
    """As in "p = 0.002" or "p < 0.001"."""
    if not _known(p):
        return "no p-value"
    return "p < 0.001" if p < 0.001 else f"p = {p:.{3 if p < 0.1 else 2}f}"


def counted(count: int, noun: str, plural: str = "") -> str:
    """As in "1 case", "1,200 cases"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def out_of(count: int, total: int) -> str:
    """As in "2 of 20"."""
    return f"{count:,} of {total:,}"


_UNITS: dict[str, Callable[[float | None], str]] = {
    "latency": duration,
    "cost": money,
    "tokens": tenths,
    "steps": tenths,
}


class Scale(NamedTuple):
    """Prints a mean or a difference with its interval: as a rate, as a score, or in a metric's unit."""

    rates: bool
    metric: str = ""

    @classmethod
    def of(cls, metric: str) -> "Scale":
        return cls(metric == "pass", metric)

    def value(self, value: float | None) -> str:
        return percent(value) if self.rates else _UNITS.get(self.metric, score)(value)

    def span(self, ends: Interval | None) -> str:
        """As in "61–83", or with a comma where an end has a sign."""
        if self.rates or not ends:
            return span(ends)
        return (", " if ends[0] < 0 else "–").join(map(self.value, ends))

    def estimate(self, value: float | None, ends: Interval | None) -> str:
        """As in "74% [61–83]"."""
        if not ends:
            return self.value(value)
        middle = percent(value, _span_digits(ends)) if self.rates else self.value(value)
        return f"{middle} [{self.span(ends)}]"

    def change(self, value: float | None) -> str:
        if self.rates or not _known(value):
            return points(value)
        if abs(value) < _ROUNDING_ERROR:
            return "0"
        return ("−" if value < 0 else "+") + self.value(abs(value))

    def change_span(self, ends: Interval | None) -> str:
        return points_span(ends) if self.rates or not ends else ", ".join(map(self.change, ends))

    def difference(self, value: float | None, ends: Interval | None) -> str:
        """As in "+5 [−2, +12]"."""
        middle = points(value, _span_digits(ends)) if self.rates and ends else self.change(value)
        return f"{middle} [{self.change_span(ends)}]" if ends else middle


def amount(metric: Metric, value: float) -> str:
    """The size of a difference or a margin, with its unit: "2.5 points", "1.2 s", "40 tokens"."""
    size = abs(value)
    if metric == "pass":
        figure = points(size, 1, signed=False).removesuffix(".0")
        return f"{figure} {'point' if figure == '1' else 'points'}"
    figure = f"{size:,.0f}" if size >= 1000 else f"{size:.3g}"
    return {"latency": f"{figure} s", "cost": f"${figure}", "score": figure}.get(metric, f"{figure} {metric}")
