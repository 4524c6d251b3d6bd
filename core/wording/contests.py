"""Two arms set against each other. Names are as the user gave them: pass them through `printable`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from flipwatch.core.wording.numbers import NO_FIGURE, Scale, duration, money, p_value, tenths

if TYPE_CHECKING:  # the summary's package loads numpy
    from flipwatch.core.model.comparison import Secondary
    from flipwatch.core.model.summary import ArmSummary, Gap


def _whole(value: float | None) -> str:
    return NO_FIGURE if value is None else f"{value:,.0f}"


_UNITS: dict[str, Callable[[float | None], str]] = {
    "latency": duration,
    "cost": money,
    "tokens": tenths,
    "steps": tenths,
}


def contest(arms: list[ArmSummary], gap: Gap) -> str:
    """As in "small: planner > direct". What the two arms share is said once, in front."""
    if not gap.shared:
        return f"{gap.stronger} > {gap.weaker}"
    factors = {arm.name: arm.factors for arm in arms}
    stronger, weaker = (
        " ".join(level for factor, level in factors[arm].items() if factor not in gap.shared) or arm
        for arm in (gap.stronger, gap.weaker)
    )
    return f"{' '.join(gap.shared.values())}: {stronger} > {weaker}"


def secondary_row(measure: Secondary) -> list[str]:
    """Its name, each arm's figure, the interval of their difference, and its standing."""
    scale = Scale(rates=measure.metric == "pass")
    unit = _whole if measure.metric.startswith("sev") else _UNITS.get(measure.metric, scale.value)
    change = scale.change_span(measure.interval)
    if measure.interval and measure.metric in _UNITS:
        change = ", ".join(("−" if end < 0 else "+" * (end > 0)) + unit(abs(end)) for end in measure.interval)
    standing: str = measure.finding or "exploratory"
    if measure.finding and measure.p is not None:
        standing += f", {p_value(measure.p)}"
    name = measure.metric.replace("sev", "sev-")
    return [name, unit(measure.baseline), unit(measure.candidate), change, standing]
