"""What each arm spent, and how its calls went."""

from collections.abc import Callable, Iterator
from typing import ClassVar

from flipwatch.core.model.summary import ArmSummary, Percentiles
from flipwatch.core.wording import NO_FIGURE, by_kind, duration, listed, money, one_line, out_of, percent
from flipwatch.tui.snapshot import SummarySnapshot
from flipwatch.tui.widgets.text_pane import BLANK, PaneLine, Text, TextPane, heading, line, table

_COLUMN = 22
_TOKENS = {
    "input": "input tokens",
    "cached": "  read from cache",
    "cache_write": "  written to cache",
    "output": "output tokens",
    "reasoning": "  reasoning",
}


class CostsPane(TextPane):
    TITLE = "Cost, tokens and calls"
    HELP = "What each arm spent. A price that is not known shows as unknown, never as zero."
    WORDS: ClassVar = {
        "p50 / p95": "The typical trial, and one dearer or slower than 19 in 20.",
        "cache share": "The part of the input that came from the provider's prompt cache.",
        "spend and score": "Rank correlation, −1 to +1. Near 0, dearer runs scored no better.",
        "truncated": "Replies cut off at the token limit.",
    }

    def __init__(self) -> None:
        super().__init__("costs")

    def draw(self, latest: SummarySnapshot, width: int, height: int) -> Iterator[PaneLine]:
        summary = latest.summary
        cap = latest.snapshot.design.spending_cap
        self.set_labels(
            self.TITLE, f"in all: {money(summary.cost)}" + (f" of a {money(cap)} cap" if cap else "")
        )
        facts = [_spending(arm) | _calls(arm, summary.arms) for arm in summary.arms]
        names = list(dict.fromkeys(name for known in facts for name in known))
        if not names:
            yield line(("These results record no tokens, costs or timings.", "$muted"))
            return
        across = max(1, width // (_COLUMN + 2) - 1)
        for start in range(0, len(facts), across):
            rows: list[list[Text]] = [["", *latest.snapshot.arms[start : start + across]]]
            rows += (
                [(name, "$muted"), *(known.get(name, NO_FIGURE) for known in facts[start : start + across])]
                for name in names
            )
            yield from (
                *map(PaneLine, table(rows, widest=(width - _COLUMN) // (len(rows[0]) - 1) - 2)),
                BLANK,
            )
        yield from _workers(summary.arms)


def _both(spread: Percentiles, shown: Callable[[float], str]) -> str:
    return f"{shown(spread.p50)} / {shown(spread.p95)}"


def _spending(arm: ArmSummary) -> dict[str, str]:
    if (cost := arm.cost) is None:
        return {}
    facts = {"cost": money(cost.total), "for each trial": money(cost.per_trial)}
    if arm.passed:
        facts["for each pass"] = money(cost.per_pass)
    if cost.unpriced:
        facts |= {"trials with no price": f"{cost.unpriced:,}", "the priced ones": money(cost.known)}
    if cost.spread:
        facts["cost p50 / p95"] = _both(cost.spread, money)
    if cost.judge:
        facts["judges"] = money(cost.judge)
    if cost.score_correlation is not None:
        facts["spend and score"] = f"{cost.score_correlation:+.2f}"
    if cost.tokens:
        facts |= {label: f"{getattr(cost.tokens, field):,}" for field, label in _TOKENS.items()}
        facts["cache share"] = percent(cost.cache_share)
    return facts


def _calls(arm: ArmSummary, arms: list[ArmSummary]) -> dict[str, str]:
    facts = {"time p50 / p95": _both(arm.latency, duration)} if arm.latency else {}
    for name in ("retried", "truncated", "filtered", "refused"):
        if any(getattr(one, name) for one in arms):  # many sources cannot tell, so none is not shown as 0
            facts[name] = out_of(getattr(arm, name), arm.trials)
    if arm.errors:
        facts["errors"] = by_kind(arm.error_kinds)
    if arm.models:
        facts["model reported"] = one_line(listed(arm.models))
    return facts


def _workers(arms: list[ArmSummary]) -> Iterator[PaneLine]:
    rows: list[list[Text]] = [["arm", "worker", "trials", "passed", "errors"]]
    for arm in arms:
        for worker in arm.workers:
            errors = (f"{worker.errors:,}", "$fault" if worker.errors else "")
            rows.append(
                [
                    one_line(arm.name),
                    one_line(worker.name),
                    f"{worker.trials:,}",
                    f"{worker.passed:,}",
                    errors,
                ]
            )
    if len(rows) > 1:
        yield from (heading("Workers"), *map(PaneLine, table(rows)))
