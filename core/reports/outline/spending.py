"""Tokens, money and time."""

from collections.abc import Callable, Iterator

from flipwatch.core import wording
from flipwatch.core.model.summary import ArmSummary, Cost, Summary
from flipwatch.core.reports.outline.blocks import Block, Paragraph, by_arm, names
from flipwatch.core.reports.outline.reliability import percentiles
from flipwatch.core.wording import counted, money

_TOKENS = {
    "input tokens": "input",
    "of which cached": "cached",
    "of which written to cache": "cache_write",
    "output tokens": "output",
    "of which reasoning": "reasoning",
}


def spending(summary: Summary, arms: list[ArmSummary]) -> list[Block]:
    """A figure that no arm has is left out."""
    partly_known = summary.cost is None and summary.known_cost is not None
    judge_unpriced = partly_known and all(arm.cost and arm.cost.total is not None for arm in summary.arms)
    costs: dict[str, Callable[[Cost], str]] = {
        "cost": _total,
        "trials with no price": lambda cost: f"{cost.unpriced:,}" if cost.unpriced and cost.known else "",
        "for each trial": lambda cost: _dollars(cost.per_trial),
        "for each pass": lambda cost: _dollars(cost.per_pass),
        "trial cost, p50 / p95": lambda cost: percentiles(cost.spread, money),
        "judge cost": lambda cost: (
            money(cost.judge) if cost.judge or (cost.judge is None and judge_unpriced) else ""
        ),
        "rank correlation of cost and score": _correlation,
        **{label: _tokens(field) for label, field in _TOKENS.items()},
        "cache share of input": lambda cost: wording.percent(cost.cache_share) if cost.cache_share else "",
    }
    rows = [(label, _of_cost(cell)) for label, cell in costs.items()]
    rows.append(("trial time, p50 / p95", lambda arm: percentiles(arm.latency)))
    rows.append(("model, as reported", lambda arm: names(arm.models)))
    return [*by_arm(arms, rows), *map(Paragraph, _overall(summary))]


def _overall(summary: Summary) -> Iterator[str]:
    spend = summary.spend
    if spend and spend.calls:
        unpriced = f" The price of {spend.unpriced:,} of them is not known." if spend.unpriced else ""
        yield f"In all, {counted(spend.calls, 'live call')}: {wording.total_cost(summary)}.{unpriced}"
    if spend and spend.shared_calls:
        worth = f", worth {money(spend.shared_dollars)}" if spend.shared_dollars else ""
        yield (
            f"Sharing saved {counted(spend.shared_calls, 'call')}{worth}. "
            "Each arm's figures include a shared call; the total counts it once."
        )
    if summary.calls_saved:
        yield f"The rule saved {counted(summary.calls_saved, 'planned trial')}."


def _total(cost: Cost) -> str:
    return f"at least {money(cost.known)}" if cost.total is None and cost.known else money(cost.total)


def _dollars(dollars: float | None) -> str:
    return "" if dollars is None else money(dollars)


def _of_cost(cell: Callable[[Cost], str]) -> Callable[[ArmSummary], str]:
    return lambda arm: cell(arm.cost) if arm.cost else ""


def _tokens(field: str) -> Callable[[Cost], str]:
    return lambda cost: f"{count:,}" if (count := getattr(cost.tokens, field, 0)) else ""


def _correlation(cost: Cost) -> str:
    if cost.score_correlation is None:
        return ""
    ends = cost.score_correlation_interval
    interval = f" [{ends[0]:+.2f}, {ends[1]:+.2f}]" if ends else ""
    return f"{cost.score_correlation:+.2f}{interval}".replace("-", "−")
