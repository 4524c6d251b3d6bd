"""Tokens, money and time."""

from collections.abc import Callable

from flipwatch.core import wording
from flipwatch.core.model.summary import ArmSummary, Cost, Summary
from flipwatch.core.reports.outline.blocks import Block, Paragraph, by_arm, names
from flipwatch.core.reports.outline.reliability import percentiles

_TOKENS = {
    "input tokens": "input",
    "of which cached": "cached",
    "of which written to cache": "cache_write",
    "output tokens": "output",
    "of which reasoning": "reasoning",
}


def spending(summary: Summary, arms: list[ArmSummary]) -> list[Block]:
    judge_unpriced = summary.cost is None and all(
        arm.cost and arm.cost.total is not None for arm in summary.arms
    )
    costs: dict[str, Callable[[Cost], str]] = {
        "cost": lambda cost: wording.money(cost.total),
        "priced part": lambda cost: _if(cost.unpriced and cost.known, wording.money(cost.known)),
        "trials with no price": lambda cost: _if(cost.unpriced and cost.known, f"{cost.unpriced:,}"),
        "for each trial": lambda cost: _if(cost.per_trial is not None, wording.money(cost.per_trial)),
        "for each pass": lambda cost: _if(cost.per_pass is not None, wording.money(cost.per_pass)),
        "trial cost, p50 / p95": lambda cost: percentiles(cost.spread, wording.money),
        "judge cost": lambda cost: _if(
            cost.judge or (cost.judge is None and judge_unpriced), wording.money(cost.judge)
        ),
        "rank correlation of cost and score": _correlation,
        **{label: _tokens(field) for label, field in _TOKENS.items()},
        "cache share of input": lambda cost: _if(cost.cache_share, wording.percent(cost.cache_share)),
    }
    rows = [(label, _of_cost(cell)) for label, cell in costs.items()]
    rows.append(("trial time, p50 / p95", lambda arm: percentiles(arm.latency)))
    rows.append(("model, as reported", lambda arm: names(arm.models)))
    blocks = by_arm(arms, rows)
    if summary.calls_saved:
        blocks.append(Paragraph(f"The rule saved {wording.counted(summary.calls_saved, 'planned call')}."))
    return blocks


def _if(condition: object, text: str) -> str:
    return text if condition else ""


def _of_cost(cell: Callable[[Cost], str]) -> Callable[[ArmSummary], str]:
    return lambda arm: cell(arm.cost) if arm.cost else ""


def _tokens(field: str) -> Callable[[Cost], str]:
    return lambda cost: f"{count:,}" if (count := getattr(cost.tokens, field, 0)) else ""


def _correlation(cost: Cost) -> str:
    return "" if cost.score_correlation is None else f"{cost.score_correlation:+.2f}".replace("-", "−")
