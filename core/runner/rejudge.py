"""Judging frozen traces again. The agent is not called, and no verdict changes."""

import math
from collections.abc import Coroutine
from typing import Any

from flipwatch.core.arms.base import Output
from flipwatch.core.checks.verdict import outcome_of
from flipwatch.core.errors import FlipwatchError
from flipwatch.core.harness.executor import TrialRequest
from flipwatch.core.harness.trial import Harness, run_check
from flipwatch.core.model.records import Outcome, Rejudgement
from flipwatch.core.runner.circuit_breaker import LASTING_IN_A_ROW
from flipwatch.core.runner.session import Session
from flipwatch.core.suite.model import Suite

DEFAULT_TIMES = 5


class Rejudge:
    """Has each judge check grade each graded trace several more times."""

    def __init__(self, session: Session, suite: Suite, harness: Harness, times: int) -> None:
        self._session, self._suite, self._harness, self._times = session, suite, harness, times
        judged = [any(check.kind == "judge" for check in suite.checks_for(case)) for case in suite.cases]
        trials = session.experiment.results.trials
        graded = trials["outcome"] > Outcome.ERROR
        cells = zip(*(trials[name][graded].tolist() for name in ("arm", "case", "run")), strict=True)
        self._cells = [cell for cell in cells if judged[cell[1]]][::-1]
        if not self._cells:
            raise FlipwatchError("No trial here was graded by a judge check, so there is nothing to rejudge.")
        self._lasting_faults = 0
        session.budget.check()
        self.concurrency = suite.settings.concurrency
        self.done, self.total = 0, len(self._cells)

    def backoff_seconds(self) -> float:
        return self._harness.backoff_seconds()

    def next(self) -> Coroutine[Any, Any, None] | None:
        return self._rejudge(self._cells.pop()) if self._cells else None

    async def _rejudge(self, cell: tuple[int, int, int]) -> None:
        trace = self._session.experiment.trace(*cell)
        assert trace
        output = Output(trace.output, trace.own_steps, prompt=trace.prompt)
        for check, first in zip(
            self._suite.checks_for(self._suite.cases[cell[1]]), trace.checks, strict=False
        ):
            if check.kind != "judge":
                continue
            context = self._harness.context(TrialRequest(*cell))
            record = Rejudgement(*cell, check.label, outcome_of(first), [], [])
            for _ in range(self._times):
                result, remedy = await run_check(context, check, output)
                if context.capped:
                    return
                record.again.append(outcome_of(result))
                record.reasons.append(context.services.secrets.clean_text(result.reason))
                self._lasting_faults = self._lasting_faults + 1 if remedy else 0
                if self._lasting_faults >= LASTING_IN_A_ROW:
                    raise FlipwatchError(f"{remedy}, then rejudge. The last error: {result.reason}")
            record.cost = None if math.isnan(context.call_log.cost) else context.call_log.cost
            self._session.writer.add_rejudgement(record)
        self.done += 1
