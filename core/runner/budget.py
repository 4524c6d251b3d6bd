"""Stores what an experiment spends, and stops it at the spending cap."""

import math
from collections.abc import Callable

import numpy as np
from msgspec import structs

from flipwatch.core.harness.executor import TrialResult
from flipwatch.core.model.records import Outcome
from flipwatch.core.model.results import Results, Spend
from flipwatch.core.runtime.meter import Meter
from flipwatch.core.store.writer import Writer
from flipwatch.core.wording import money


class Budget:
    """Connects a meter to an experiment. At the cap no call starts; those in flight may finish."""

    def __init__(self, meter: Meter, results: Results, writer: Writer, stop: Callable[[str, float], None]):
        self.meter, self._writer, self._stop = meter, writer, stop
        meter.spend = structs.replace(results.spend) if results.spend else _spent_on_trials(results)
        meter.cap, meter.on_change = results.design.spending_cap, self._on_change

    def check(self) -> None:
        """Stop if the cap is reached. Work that makes live calls asks before it begins."""
        if self.meter.at_cap:
            cap = money(self.meter.cap)
            self._stop(
                f"The spending cap of {cap} is reached. Resume with a higher --spending-cap.", math.inf
            )

    def watch(self, result: TrialResult) -> None:
        """Count a trial's shared calls, and stop if its cost is unknown, as no cap could then be kept."""
        if result.shared_calls:
            self.meter.spend.shared_calls += result.shared_calls
            self.meter.spend.shared_dollars += result.shared_dollars
            self._writer.set_spend(self.meter.spend)
        trial = result.trial
        spend, used = self.meter.spend, result.trace.usage or result.trace.judge_usage
        # An error may have lost a call, which is no sign that its model lacks a price.
        if self.meter.cap is None or (
            trial.outcome == Outcome.ERROR and not (used and spend.unpriced == spend.calls)
        ):
            return
        if math.isnan(trial.cost + trial.judge_cost):
            model = result.model if math.isnan(trial.cost) else ", ".join(result.trace.judge_usage)
            fix = f"Add {model!r} to [prices]" if model else "Have the agent report its cost"
            unknown = "The spending cap cannot be kept, because a trial's cost is unknown."
            self._stop(f"{unknown} {fix} and resume, or resume with --spending-cap 0 for no cap.", math.inf)

    def _on_change(self) -> None:
        self._writer.set_spend(self.meter.spend)
        self.check()


def _spent_on_trials(results: Results) -> Spend:
    """For a file with no count of calls. Each trial that used a model counts as one."""
    spend = Spend(sum(each.cost or 0.0 for each in results.rejudged))
    if not (results.design.regraded or any(arm.stored for arm in results.design.arms)):  # copied trials
        for trials in (results.trials, results.hunt):
            priced, used = ~np.isnan(trials["cost"]), trials["input_tokens"] > 0
            spend.dollars += float(np.nansum(trials["cost"]) + np.nansum(trials["judge_cost"]))
            spend.calls += int(np.count_nonzero(priced | used))
            spend.unpriced += int(np.count_nonzero(used & ~priced | np.isnan(trials["judge_cost"])))
    return spend
