"""Results with their tokens priced anew. The file that they came from is not changed."""

from collections.abc import Iterator

import numpy as np

from flipwatch.core.errors import InputError
from flipwatch.core.model.records import Flag, Stage, Usage
from flipwatch.core.model.results import Results, Source
from flipwatch.core.model.trace import Trace
from flipwatch.core.providers.pricing import Prices, cost_at
from flipwatch.core.wording import listed

_TOKEN_COLUMNS = [f"{name}_tokens" for name in Usage.__struct_fields__]


class Repriced:
    """A trial keeps its cost unless every model that it used has a new price."""

    def __init__(self, source: Source, prices: Prices, file: object) -> None:
        self._source, self._prices = source, prices
        models = self._reprice()
        if len(source.results.trials) and not models & prices.keys():
            source.close()
            used = f"they used: {listed(sorted(models))}" if models else "they name no model's tokens"
            raise InputError(file, f"prices no model of these results; {used}")

    @property
    def results(self) -> Results:
        return self._source.results

    def refresh(self) -> bool:
        if changed := self._source.refresh():
            self._reprice()
        return changed

    def trace(self, arm: int, case: int, run: int, stage: Stage = Stage.LIVE) -> Trace | None:
        return self._source.trace(arm, case, run, stage)

    def close(self) -> None:
        self._source.close()

    def _reprice(self) -> set[str]:
        """Returns the models that the results name."""
        stages = (Stage.LIVE, Stage.HUNT)
        return {
            model for stage in stages for model in (*self._by_columns(stage), *self._by_traces(stage))
        } - {""}

    def _by_columns(self, stage: Stage) -> Iterator[str]:
        trials = self.results.stage(stage)
        simple = (trials["input_tokens"] >= 0) & (trials["flags"] & Flag.SEVERAL_MODELS == 0)
        for label in np.unique(trials["model"][simple]):
            yield (model := self.results.labels[label])
            if price := self._prices.get(model):
                rows = simple & (trials["model"] == label)
                usage = Usage(*(trials[name][rows].clip(0) for name in _TOKEN_COLUMNS))
                trials["cost"][rows] = cost_at(price, usage)

    def _by_traces(self, stage: Stage) -> Iterator[str]:
        """For trials that used several models or a judge, whose split by model only the trace has."""
        trials = self.results.stage(stage)
        for row in np.flatnonzero((trials["flags"] & Flag.SEVERAL_MODELS > 0) | (trials["judge_cost"] != 0)):
            arm, case, run = (int(trials[name][row]) for name in ("arm", "case", "run"))
            trace = self.trace(arm, case, run, stage) or Trace()
            for column, used in (("cost", trace.usage), ("judge_cost", trace.judge_usage)):
                yield from used
                if used and used.keys() <= self._prices.keys():
                    trials[column][row] = sum(cost_at(self._prices[model], used[model]) for model in used)
