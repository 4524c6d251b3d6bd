"""The spending cap."""

import math

import numpy as np

from flipwatch.core.harness.executor import TrialResult
from flipwatch.core.model.records import Outcome, Stage
from flipwatch.core.runner.session import Session
from flipwatch.core.wording import money


class Budget:
    def __init__(self, session: Session) -> None:
        self._session = session
        results = session.experiment.results
        stages = (results.stage(Stage.LIVE), results.stage(Stage.HUNT))
        self._spent = sum(float(np.nansum(each[name])) for each in stages for name in ("cost", "judge_cost"))
        self._spent += sum(each.cost or 0 for each in results.rejudged)

    def charge(self, finished: TrialResult) -> None:
        if self._session.design.spending_cap is None:
            return
        trial = finished.trial
        costs = (trial.cost, trial.judge_cost)
        if trial.outcome != Outcome.ERROR and math.isnan(sum(costs)):
            model = finished.model if math.isnan(trial.cost) else ", ".join(finished.trace.judge_usage)
            fix = f"Add {model!r} to [prices]" if model else "Have the agent report its cost"
            unknown = "The spending cap cannot be kept, because a trial's cost is unknown."
            self._session.stop(
                f"{unknown} {fix} and resume, or resume with --spending-cap 0 for no cap.", math.inf
            )
        self.spend(sum(cost for cost in costs if not math.isnan(cost)))

    def spend(self, dollars: float) -> None:
        """At the cap nothing more starts. What is in flight is paid for, so it may finish."""
        self._spent += dollars
        cap = self._session.design.spending_cap
        if cap is not None and self._spent >= cap:
            reached = f"The spending cap of {money(cap)} is reached. Resume with a higher --spending-cap."
            self._session.stop(reached, math.inf)
